"""A folder of studies, in which every file is named by what it holds. See docs/storage.md."""

import contextlib
import errno
import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxbandits.identity.description import digest
from jaxbandits.results import archive, upgrade
from jaxbandits.results.archive import DamagedFile, UnreadableFile
from jaxbandits.results.records import Makers, Manifest, Record
from jaxbandits.support import disk
from jaxbandits.support.alerts import warn

_CARRY = "carry/"
_DIGEST = "[0-9a-f]" * 20


class StoredBatch(NamedTuple):
    """Some seeds of one run after round `t`. `carry` lets them go on, and is None at the end."""

    seeds: Int[np.ndarray, " n"]
    t: int
    arrays: dict[str, np.ndarray]
    carry: dict[str, np.ndarray] | None
    makers: Makers = Makers()


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"store must be the path of a folder, got {folder!r}.")
        self.folder = Path(folder).expanduser()
        if os.path.isfile(self.folder):
            raise ValueError(f"store must be a folder, but {self.folder} is a file.")
        self._index = self.folder / "store.json"

    @property
    def read_only(self) -> bool:
        return disk.is_read_only(self.folder)

    def require_writable(self) -> None:
        """Refuse, before any work is done, a folder that could not keep it."""
        if self.read_only:
            raise disk.ReadOnly(
                errno.EACCES,
                f"Work remains, but the store {self.folder} is read-only. Choose a folder that "
                "you may write to, and copy there what is stored.",
            )

    def studies(self) -> list[str]:
        """The names of the studies here."""
        return [path.stem for path in _listed(self.folder / "studies", f"{_DIGEST}.json")]

    def latest(self) -> str | None:
        """The study that was last begun. Refuses another program's index, or a newer one."""
        try:
            with archive.reading(self._index):
                index = archive.read_json(self._index, ["latest"])
                name = index["latest"]
                if not re.fullmatch(_DIGEST, name) or (
                    archive.CHECKSUM not in index and name not in (self.studies() or [name])
                ):
                    raise ValueError("it names no study here")
        except FileNotFoundError:
            return None
        except DamagedFile as error:
            if isinstance(error, UnreadableFile) or self.studies():
                raise
            raise ValueError(
                f"{self._index} seems to be another program's, and is left as it is. Choose "
                "another folder for the store."
            ) from None
        return name

    def register(self, manifest: Manifest) -> str:
        """Note that a study has begun, unless the folder is read-only, and return its name."""
        name = _name_of(manifest)
        files = {self._study_file(name): manifest.to_json(), self._index: {"latest": name}}
        try:
            self.latest()
        except UnreadableFile as error:
            del files[self._index]  # it may not be ours
            warn(f"{error} To load this study later, give study={name!r}.")
        except DamagedFile as error:
            warn(f"{error} It holds no results{'' if self.read_only else ', and is rewritten'}.")
        for path, content in files.items():
            try:
                archive.write_json(path, content)
            except disk.Unavailable as error:
                warn(f"{error.strerror} Result.load may not find this study until it runs again.")
            except disk.ReadOnly:
                if not self.read_only:
                    raise
        return name

    def load(self, study: str | None = None) -> tuple[Manifest, list[Record]]:
        manifest = self._manifest(self._chosen(study))
        records = [Record(len(manifest.seeds)) for _ in manifest.runs]
        for run, record in zip(manifest.runs, records, strict=True):
            self.restore(run.key, manifest.seeds, record)
        return manifest.with_makers(records), records

    def _chosen(self, study: str | None) -> str | None:
        try:
            latest = self.latest()
        except DamagedFile as error:
            names = [study] if study else self.studies()
            if len(names) != 1:
                raise DamagedFile(
                    f"{error} So the study last begun is unknown. Run it again, or give study= "
                    f"one of: {', '.join(names) or 'none'}."
                ) from None
            warn(f"{error} It holds no results, and the study {names[0]} is loaded.")
            return names[0]
        return study or latest

    def _study_file(self, name: str) -> Path:
        return self.folder / "studies" / f"{name}.json"

    def _manifest(self, name: str | None) -> Manifest:
        if name and re.fullmatch(_DIGEST, name):
            with contextlib.suppress(FileNotFoundError), archive.reading(self._study_file(name)):
                content = archive.read_json(self._study_file(name), Manifest._fields)
                manifest = Manifest.from_json(content)
                if _name_of(manifest) != name:
                    raise ValueError("it is not the study that its name says")
                upgrade.verify_study(content)
                return manifest
        raise ValueError(
            f"{self.folder} holds no study{f' named {name!r}' * bool(name)}. It has: "
            f"{', '.join(self.studies()) or 'none'}."
        )

    def restore(
        self, key: str, seeds: Int[np.ndarray, " seeds"], record: Record
    ) -> list[StoredBatch]:
        """Fill `record` with what is stored of these seeds, and return the unfinished batches."""
        unfinished = []
        for batch in self._batches(key):
            _, places, rows = np.intersect1d(
                seeds, batch.seeds, assume_unique=True, return_indices=True
            )
            new = record.reached[places] == 0
            for name, values in batch.arrays.items() if new.any() else ():
                record.put(name, places[new], values[rows[new]])
            record.reach(places[new], batch.t, batch.makers)
            if batch.carry is not None and new.sum() == len(batch.seeds):
                unfinished.append(batch._replace(arrays={}))
        return unfinished

    def _batches(self, key: str) -> Iterator[StoredBatch]:
        """The finished ones first."""
        paths = _listed(self.folder / "runs" / key, "[!.]*.npz")
        for path in sorted(paths, key=lambda path: not path.name.endswith(".done.npz")):
            try:
                yield _read_batch(path, key)
            except FileNotFoundError:  # another process has just finished this batch
                continue
            except DamagedFile as error:
                warn(f"{error} It is left out, and a run computes its seeds again.")

    def save(self, key: str, batch: StoredBatch, about: dict[str, Any]) -> None:
        stem = self.folder / "runs" / key / digest(batch.seeds.tolist())
        carry = {_CARRY + path: leaf for path, leaf in (batch.carry or {}).items()}
        # Two names, so that a slower process never puts an unfinished batch over a finished one.
        done, part = stem.with_suffix(".done.npz"), stem.with_suffix(".part.npz")
        try:
            archive.write_arrays(
                part if carry else done,
                {"round": batch.t, "key": key, **batch.makers._asdict(), **about},
                {"seeds": batch.seeds, **batch.arrays, **carry},
            )
        except disk.Unavailable as error:
            warn(f"{error.strerror} The run goes on, but the store may lack this batch.")
            return
        if not carry:
            try:
                disk.patiently(lambda: part.unlink(missing_ok=True))
            except disk.Unavailable as error:
                warn(f"Could not remove {part}: {error.strerror}. It does no harm.")


def _name_of(manifest: Manifest) -> str:
    runs = [(run.name, run.key, *filter(None, [run.environment])) for run in manifest.runs]
    return digest([runs, manifest.seeds.tolist()])


def _read_batch(path: Path, key: str) -> StoredBatch:
    with archive.reading(path):
        about, arrays = archive.read_arrays(path)
        if about.get("key", key) != key:
            raise ValueError(f"it belongs to the run {about['key']}")
        names = [name for name in arrays if name.startswith(_CARRY)]
        carry = {name.removeprefix(_CARRY): arrays.pop(name) for name in names}
        about = upgrade.batch(about)
        makers = Makers(about["engines"], about["devices"])
        return StoredBatch(arrays.pop("seeds"), about["round"], arrays, carry or None, makers)


def _listed(folder: Path, pattern: str) -> list[Path]:
    try:
        names = disk.patiently(lambda: os.listdir(folder))
    except FileNotFoundError:
        return []
    except (disk.Unavailable, NotADirectoryError) as error:
        warn(f"{folder} could not be listed: {error.strerror}. What it holds is left out.")
        return []
    return [folder / name for name in sorted(fnmatch.filter(names, pattern))]
