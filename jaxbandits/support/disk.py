"""Writes files whole or not at all, on disks that may be shared, locked or read-only."""

import contextlib
import errno
import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

T = TypeVar("T")

_WAITS = (0.02, 0.08, 0.3)  # seconds


class Unavailable(OSError):
    """A file that stays locked, as on Windows, or behind a stale handle, as on NFS."""


class ReadOnly(PermissionError):
    """A folder in which no file may be made."""


def _may_pass(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno in (errno.ESTALE, errno.EBUSY)


def patiently(action: Callable[[], T]) -> T:
    """The value of `action`, which is tried again for a moment if its file is locked or stale."""
    waits = iter(_WAITS)
    while True:
        try:
            return action()
        except OSError as error:
            if not _may_pass(error) or isinstance(error, ReadOnly):
                raise
            if (wait := next(waits, None)) is None:
                raise Unavailable(error.errno, error.strerror or str(error)) from error
        time.sleep(wait)


def _new_draft(folder: Path) -> IO[bytes]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return (folder / f".{uuid.uuid4().hex}.draft").open("wb")
    except OSError as error:
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            raise ReadOnly(error.errno, error.strerror) from error
        raise


def _discard(draft: IO[bytes]) -> None:
    with contextlib.suppress(OSError):
        draft.close()
    with contextlib.suppress(OSError):
        Path(draft.name).unlink()


def is_read_only(folder: Path) -> bool:
    """Found by trying, because the permissions of a network disk need not tell."""
    try:
        _discard(patiently(lambda: _new_draft(folder)))
    except OSError as error:  # a real write reports any other kind
        return isinstance(error, ReadOnly)
    return False


def write_bytes(path: Path, content: bytes) -> None:
    write(path, lambda file: file.write(content))


def write(path: Path, fill: Callable[[IO[bytes]], object]) -> None:
    """Put what `fill` writes in the place of `path`, once it is safely on disk."""

    def attempt() -> None:
        draft = _new_draft(path.parent)
        try:
            with draft:
                fill(draft)
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            _discard(draft)

    try:
        patiently(attempt)
    except Unavailable as error:
        raise Unavailable(error.errno, f"Could not write {path}: {error.strerror}.") from error
    except OSError as error:
        raise (ReadOnly if isinstance(error, ReadOnly) else OSError)(
            error.errno,
            f"Could not write {path}: {error.strerror}. What was stored before is intact. Make "
            "room or choose another folder, and run again.",
        ) from error
