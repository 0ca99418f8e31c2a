"""Stores on disks that are read-only, shared or locked."""

import errno
import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.results.records import Record
from jaxbandits.results.store import Store, StoredBatch
from jaxbandits.support import disk
from tests.helpers import DATA, L, cell, run

ENV = cell(3, 1, 3, 1)
HITCHES = [errno.ESTALE, errno.EBUSY, errno.EACCES]
CALLS = [(os, "replace"), (os, "fsync"), (os, "listdir"), (Path, "unlink"), (Path, "open")]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(disk, "_WAITS", (0, 0, 0))


def fail(monkeypatch, owner, name, number, when):
    """Make a system call fail `when` a function of its arguments says so."""
    call = getattr(owner, name)

    def failing(*arguments, **options):
        if when(*arguments):
            raise OSError(number, os.strerror(number))
        return call(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


def make_read_only(monkeypatch, folder, number=errno.EROFS):
    """Root may write anywhere, so permissions would not do."""

    def writes_there(path, mode="r", *_):
        return "w" in mode and path.is_relative_to(folder)

    fail(monkeypatch, Path, "open", number, writes_there)


def on_the_store(folder, name):
    """All the calls in `folder` but those that make a file, which only a read-only one refuses."""
    return lambda first=None, *rest: (
        name == "fsync" or str(folder) in str(first) and "wb" not in rest
    )


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES])
def test_a_read_only_store_serves_what_it_has_and_refuses_more(tmp_path, monkeypatch, number):
    first = run(ENV, L.Uniform(), store=tmp_path)
    make_read_only(monkeypatch, tmp_path, number)
    assert run(ENV, L.Uniform(), store=tmp_path).regret.equals(first.regret)
    assert run(ENV, L.Uniform(), seeds=3, store=tmp_path).regret.equals(first.regret[:, :3])
    assert jb.Result.load(tmp_path).regret.equals(first.regret)
    with pytest.raises(PermissionError, match="Work remains.*read-only"):
        Store(tmp_path).require_writable()


def copy_study(folder):
    """Uses a store as a run does, and returns the regrets that it was given."""
    manifest, records = Store(DATA / "format1" / "store").load()
    store = Store(folder)
    store.register(manifest)
    store.require_writable()
    for one, record in zip(manifest.runs, records, strict=True):
        store.save(one.key, StoredBatch(manifest.seeds, 12, record.arrays, None), {})
        store.restore(one.key, manifest.seeds, Record(2))
    return jb.Result(manifest, records).regret


@pytest.mark.parametrize("number", HITCHES)
@pytest.mark.parametrize(("owner", "name"), CALLS)
def test_a_passing_hitch_goes_unnoticed(tmp_path, monkeypatch, owner, name, number):
    turns, concerned = itertools.cycle([True, True, False]), on_the_store(tmp_path, name)
    fail(monkeypatch, owner, name, number, lambda *given: concerned(*given) and next(turns))
    assert copy_study(tmp_path).equals(jb.Result.load(tmp_path).regret)


@pytest.mark.parametrize("number", HITCHES)
@pytest.mark.parametrize(("owner", "name"), CALLS)
def test_a_lasting_hitch_is_a_warning(tmp_path, monkeypatch, owner, name, number):
    regret = copy_study(tmp_path)
    fail(monkeypatch, owner, name, number, on_the_store(tmp_path, name))
    with pytest.warns(jb.RunWarning, match=os.strerror(number)):
        copy_study(tmp_path)
    monkeypatch.undo()
    assert jb.Result.load(tmp_path).regret.equals(regret)


def test_a_run_that_can_store_nothing_still_gives_its_numbers(tmp_path, monkeypatch):
    fail(monkeypatch, os, "replace", errno.ESTALE, lambda *_: True)
    with pytest.warns(jb.RunWarning, match="Could not write"):
        result = run(ENV, L.Uniform(), store=tmp_path)
    assert result.regret.equals(run(ENV, L.Uniform()).regret)


def test_an_unfinished_batch_outlives_a_failed_last_save(tmp_path, monkeypatch):
    batch = StoredBatch(np.arange(2), 5, {}, {".learner": np.zeros(2)})
    Store(tmp_path).save("key", batch, {})
    fail(monkeypatch, os, "replace", errno.ESTALE, lambda *_: True)
    with pytest.warns(jb.RunWarning, match="done.npz"):
        Store(tmp_path).save("key", batch._replace(t=9, carry=None), {})
    assert [path.suffixes for path in tmp_path.glob("runs/key/*")] == [[".part", ".npz"]]
