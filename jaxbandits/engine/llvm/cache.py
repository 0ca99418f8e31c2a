"""Compiled kernels on disk. A fault here costs a compilation, and never fails a run."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

import platformdirs

from jaxbandits.support import disk

VARIABLE, OFF = "JAXBANDITS_CACHE", "off"
MOST_BYTES = 256 * 2**20

_FORMAT = b"jaxbandits kernel 1\n"
_HEADER_BYTES = len(_FORMAT) + hashlib.sha256().digest_size


def fetched(key: str, make: Callable[[], bytes]) -> bytes:
    """What is kept under the hex digest `key`, or else what `make` gives, which is then kept.

    No lock is needed: callers that race each make the entry, and each puts it in place whole.
    """
    if (folder := _private_folder()) is None:
        return make()
    path = folder / f"{key}.kernel"
    if (content := _read(path, key)) is not None:
        return content
    content = make()
    with contextlib.suppress(OSError):
        disk.write_bytes(path, _header(key, content) + content)
        _trim(folder)
    return content


def _private_folder() -> Path | None:
    """None unless only this user can write to it, since what it holds is run as machine code."""
    if (given := os.environ.get(VARIABLE)) == OFF:
        return None
    try:
        folder = Path(given or platformdirs.user_cache_path("jaxbandits")).expanduser() / "kernels"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # the latter for a user with no home
        return None
    is_shared = os.name == "posix" and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )
    return None if is_shared else folder


def _header(key: str, content: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(f"{key}\n".encode() + content).digest()


def _read(path: Path, key: str) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[_HEADER_BYTES:]
    if entry[:_HEADER_BYTES] != _header(key, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as used, as many disks record no reads
    return content


def _trim(folder: Path) -> None:
    """Remove the least recently used entries, and with them the drafts of killed processes."""
    found = []
    for path in (*folder.glob("*.kernel"), *folder.glob(".*.draft")):
        with contextlib.suppress(OSError):  # another process may be trimming too
            status = path.stat()
            found.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(found, reverse=True):
        if (total := total + size) > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
