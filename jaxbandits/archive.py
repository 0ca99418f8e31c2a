"""Versioned files that NumPy or any JSON reader can open, written whole or not at all."""

import contextlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT = 1


class DamagedFile(ValueError):
    """A file that is cut short, corrupt, or not one of ours."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is safely on disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Could not write {path}: {error.strerror}. What was stored before is intact. Make "
            "room or choose another folder, and run again.",
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps({"format": FORMAT, **content}, indent=1).encode())


def write_arrays(path: Path, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """An .npz file whose entry "about" is JSON text."""
    with replacing(path) as file:
        np.savez(file, about=json.dumps({"format": FORMAT, **about}), **arrays)  # type: ignore[arg-type]


def read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        content = json.loads(path.read_bytes())
    return _checked(path, content)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file, _reading(path):
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        about = json.loads(arrays.pop("about").item())
    return _checked(path, about), arrays


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFile(f"{path} is damaged, or was not written by jaxbandits: {error}") from None


def _checked(path: Path, content: Any) -> dict[str, Any]:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise DamagedFile(f"{path} has no format version, so it was not written by jaxbandits.")
    if content["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {content['format']}, and this release reads up to {FORMAT}. "
            "Upgrade jaxbandits."
        )
    return content
