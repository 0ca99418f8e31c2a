"""Any change of a file gives the saved numbers, or a message that names the file."""

import json
import shutil
import warnings
import zipfile

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.results import archive
from jaxbandits.results.store import Store, StoredBatch
from tests.helpers import DATA, quick_and_long

OLD = DATA / "format1"
FILES = {
    "result": "result.npz",
    "batch": "store/runs/*/*.npz",
    "study": "store/studies/*.json",
    "index": "store/store.json",
}


@pytest.fixture(params=["first release", "this release"])
def folder(request, tmp_path):
    if request.param == "first release":
        return shutil.copytree(OLD, tmp_path / "copy")
    return written_again(tmp_path)


def written_again(folder):
    jb.Result.load(OLD / "result.npz").save(folder / "result.npz")
    manifest, records = Store(OLD / "store").load()
    store = Store(folder / "store")
    store.register(manifest)
    for run, record in zip(manifest.runs, records, strict=True):
        store.save(run.key, StoredBatch(manifest.seeds, 12, record.arrays, None), {})
    return folder


def content(result, whole):
    """Without a checksum, nothing vouches for a study's notes, bounds and versions."""
    arrays = [
        (one.reached.tolist(), {name: array.tobytes() for name, array in one.arrays.items()})
        for one in result._records
    ]
    runs = [run if whole else run._replace(notes=[], bound=None) for run in result.runs]
    return runs, result.seeds.tolist(), result.rounds.tolist(), arrays, whole and result.provenance


@pytest.mark.parametrize("thorough", quick_and_long([False, True], False))
@pytest.mark.parametrize("kind", FILES)
def test_a_flipped_bit_is_harmless_or_named(folder, kind, thorough):
    path = min(folder.glob(FILES[kind]))
    source, good = path if kind == "result" else folder / "store", path.read_bytes()
    whole = kind != "study" or b"checksum" in good
    saved = content(jb.Result.load(source), whole)
    first = 0 if thorough else max(0, good.find(b"PK\1\2"))  # no CRC covers a zip's directory
    for i in range(first, len(good), 1 if thorough or kind == "index" else 23):
        path.write_bytes(good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :])
        with warnings.catch_warnings():
            warnings.simplefilter("error", jb.RunWarning)
            try:
                told, loaded = "", content(jb.Result.load(source), whole)
            except (ValueError, jb.RunWarning) as error:
                told, loaded = str(error), None
        assert loaded == saved or path.name in told, i


def test_a_directory_that_hides_an_entry_is_noticed(folder):
    good = (path := folder / "result.npz").read_bytes()
    last = good.rindex(b"PK\1\2")
    comment_length = good.rindex(b"PK\1\2", 0, last) + 32
    name = good.rindex(b"0/readings/regret")
    for i, byte in [(comment_length, 255), (name, ord("1"))]:
        path.write_bytes(good[:i] + bytes([byte]) + good[i + 1 :])
        with pytest.raises(ValueError, match="result.npz is damaged"):
            jb.Result.load(path)


@pytest.mark.parametrize("change", [{"0/reached": np.array([12, 8])}, {"0/readings/loss": None}])
def test_a_file_that_was_changed_and_packed_again_is_noticed(tmp_path, change):
    with np.load(path := written_again(tmp_path) / "result.npz") as entries:
        arrays = {name: one for name, one in (dict(entries) | change).items() if one is not None}
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match="result.npz is damaged"):
        jb.Result.load(path)


def test_a_zip64_directory_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    archive.write_arrays(path := tmp_path / "many.npz", {}, {"a": np.arange(3)})
    good = path.read_bytes()
    path.write_bytes(good[:-14] + b"\xff" * 4 + good[-10:])
    assert archive.read_arrays(path)[1]["a"].tolist() == [0, 1, 2]


def test_a_batch_in_another_runs_folder_is_left_out(tmp_path):
    one, other, _ = written_again(tmp_path).glob(FILES["batch"])
    shutil.copy(one, other)
    with pytest.warns(jb.RunWarning, match=f"{other.name} is damaged.*{one.parent.name}"):
        assert sorted(jb.Result.load(tmp_path / "store").summary().seeds) == [0, 2, 2]


def test_other_rounds_in_a_study_file_are_noticed(folder):
    (path,) = folder.glob(FILES["study"])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"rounds": [5, 8, 12]}))
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        jb.Result.load(folder / "store")


def test_a_damaged_index_picks_none_of_several_studies(folder):
    store = Store(folder / "store")
    manifest, _ = store.load()
    fewer = store.register(manifest._replace(seeds=np.array([1])))
    (store.folder / "store.json").write_text("{")
    with pytest.raises(ValueError, match=f"store.json is damaged.*{fewer}"):
        jb.Result.load(store.folder)
    with pytest.warns(jb.RunWarning, match="store.json is damaged"):
        assert jb.Result.load(store.folder, fewer).seeds.tolist() == [1]
    with pytest.warns(jb.RunWarning, match="store.json is damaged.*rewritten"):
        store.register(manifest)
    assert jb.Result.load(store.folder).seeds.tolist() == [0, 1]


@pytest.mark.parametrize(
    "text", ['{"shop": "Main Street"}', "[1]", "", '{"format": 1, "latest": "v2"}', "a: b"]
)
def test_another_programs_index_is_left_alone(tmp_path, text):
    (tmp_path / "store.json").write_text(text)
    with pytest.raises(ValueError, match="store.json seems to be another program's"):
        Store(tmp_path).register(Store(OLD / "store").load()[0])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"store.json": text}
