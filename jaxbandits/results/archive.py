"""Versioned files that NumPy or any JSON reader can open, and in which any change is noticed."""

import contextlib
import hashlib
import json
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxbandits.support import disk

FORMAT = 1
CHECKSUM = "checksum"  # absent from the files of release 0.1.0
_ARRAYS_CHECKSUM, _DTYPES = "arrays_checksum", "dtypes"


class DamagedFile(ValueError):
    """A file that is cut short, corrupt, or not one of ours."""


class UnreadableFile(DamagedFile):
    """A file that the system will not hand over. It may well be intact."""


class NewerFormat(ValueError):
    """A file of a later release."""


def json_text(content: dict[str, Any], indent: int | None = None) -> str:
    """`content` with the format and a checksum."""
    whole = json.loads(json.dumps({"format": FORMAT, **content}))  # as a reader will see it
    return json.dumps(whole | {CHECKSUM: _checksum(whole)}, indent=indent)


def write_json(path: Path, content: dict[str, Any]) -> None:
    disk.write_bytes(path, json_text(content, indent=1).encode())


def write_arrays(
    path: Path, about: dict[str, Any], arrays: dict[str, np.ndarray], compressed: bool = False
) -> None:
    """An .npz file whose entry "about" is JSON text."""
    # NumPy's format has no names for JAX's short floats, such as bfloat16, so their bytes are kept.
    odd = {name: x.dtype for name, x in arrays.items() if x.dtype.type.__module__ != "numpy"}
    arrays = arrays | {name: arrays[name].view(f"V{one.itemsize}") for name, one in odd.items()}
    about = about | ({_DTYPES: {name: one.name for name, one in odd.items()}} if odd else {})
    text = json_text(about | {_ARRAYS_CHECKSUM: _arrays_checksum(arrays)})
    save: Any = np.savez_compressed if compressed else np.savez
    disk.write(path, lambda file: save(file, about=text, **arrays))


def read_json(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """The object in a file, which may have no keys but these, the format and the checksum."""
    with reading(path):
        content = _verified(path, json.loads(disk.patiently(path.read_bytes)))
        if unknown := content.keys() - {"format", CHECKSUM, *keys}:
            raise ValueError(f"it has the unknown key {min(unknown)!r}")
    return content


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with reading(path):
        arrays = disk.patiently(lambda: _entries(path))
        about = _verified(path, json.loads(arrays.pop("about").item()))
        if _ARRAYS_CHECKSUM in about and about[_ARRAYS_CHECKSUM] != _arrays_checksum(arrays):
            raise ValueError("its arrays are not those that were saved")
        for name in [name for name, x in arrays.items() if x.dtype.kind == "V"]:
            arrays[name] = arrays[name].view(about.get(_DTYPES, {}).get(name, "bfloat16"))
    return about, arrays


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the file for whatever goes wrong while it is taken apart."""
    try:
        yield
    except (FileNotFoundError, DamagedFile, NewerFormat):
        raise
    except disk.Unavailable as error:
        raise UnreadableFile(f"{path} could not be read: {error.strerror}.") from error
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
        raise DamagedFile(
            f"{path} is damaged, or was not written by jaxbandits: {cause.rstrip('.')}."
        ) from error


def _entries(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, zipfile.ZipFile(file) as zipped:
        # No CRC covers the directory, where a changed length or name hides an entry.
        if len(set(zipped.namelist())) != _entry_count(file):
            raise ValueError("its directory has lost an entry")
        if (corrupt := zipped.testzip()) is not None:
            raise ValueError(f"its entry {corrupt!r} is corrupt")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(zipped.open(name))
            for name in zipped.namelist()
        }


def _entry_count(file: IO[bytes]) -> int:
    """As a zip's end record gives it, or past 16 bits its ZIP64 end record."""
    file.seek(-98, 2)
    long_mark, long_count, count = struct.unpack("<4s28xQ46xH10x", file.read())
    return long_count if count == 0xFFFF and long_mark == b"PK\6\6" else count


def _verified(path: Path, content: Any) -> dict[str, Any]:
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no format version")
    if version > FORMAT:
        raise NewerFormat(
            f"{path} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade jaxbandits."
        )
    if CHECKSUM in content and content[CHECKSUM] != _checksum(content):
        raise ValueError("it does not match its checksum")
    return content


def _checksum(content: dict[str, Any]) -> str:
    rest = {key: value for key, value in content.items() if key != CHECKSUM}
    return hashlib.sha256(json.dumps(rest).encode()).hexdigest()[:20]


def _arrays_checksum(arrays: dict[str, np.ndarray]) -> int:
    """Outlasts the zip's own checks, which a program that packs the file again makes anew."""
    crc = 0
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(array.tobytes(), zlib.crc32(f"{name}{array.shape}".encode(), crc))
    return crc
