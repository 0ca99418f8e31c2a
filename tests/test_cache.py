"""The disk cache of compiled kernels."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxbandits.engine.llvm import cache
from tests.helpers import python

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBANDITS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


def fetch(key, fresh):
    return cache.fetched(key, lambda: fresh)


def test_an_entry_is_made_once(folder):
    assert [fetch("a1", b"x"), fetch("b2", b""), fetch("a1", b"y"), fetch("b2", b"y")] == [
        b"x",
        b"",
    ] * 2


def test_any_damage_is_repaired(folder):
    fetch("a1", b"first")
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    cut = [whole[:i] for i in range(len(whole))]
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in [*cut, *flipped, whole + b"\0"]:
        path.write_bytes(damaged)
        assert (fetch("a1", b"second"), fetch("a1", b"third")) == (b"second", b"second")


def test_an_entry_is_not_served_under_another_key(folder):
    fetch("a1", b"of a1")
    shutil.copy(folder / "a1.kernel", folder / "b2.kernel")
    assert fetch("b2", b"of b2") == b"of b2"


def test_the_least_recently_used_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    for key in "abc":
        fetch(key, bytes(1000))
    (folder / "notes.txt").write_bytes(bytes(9000))
    (folder / ".killed.draft").write_bytes(bytes(1000))
    for age, name in enumerate(["notes.txt", ".killed.draft", "a.kernel", "b.kernel", "c.kernel"]):
        os.utime(folder / name, (age, age))
    fetch("a", b"")
    fetch("d", bytes(1000))
    assert sorted(os.listdir(folder)) == ["a.kernel", "c.kernel", "d.kernel", "notes.txt"]


def test_a_full_disk_fails_nothing_and_leaves_nothing(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert fetch("a1", b"x") == b"x"
    assert not os.listdir(folder)


def test_a_folder_that_cannot_be_made_fails_nothing(folder):
    folder.parent.write_text("a file")
    assert (fetch("a1", b"x"), fetch("a1", b"y")) == (b"x", b"y")


def test_an_error_in_making_is_not_hidden(folder):
    def make():
        raise OSError("from make")

    with pytest.raises(OSError, match="from make"):
        cache.fetched("a1", make)


def test_it_can_be_turned_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXBANDITS_CACHE", "off")
    assert (fetch("a1", b"x"), fetch("a1", b"y")) == (b"x", b"y")
    assert not os.listdir(tmp_path)


@posix
def test_only_a_private_folder_is_trusted(folder, monkeypatch):
    fetch("a1", b"kept")
    assert folder.stat().st_mode & 0o077 == 0
    folder.chmod(0o770)
    assert fetch("a1", b"fresh") == b"fresh"
    folder.chmod(0o700)
    assert fetch("a1", b"fresh") == b"kept"
    monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    assert fetch("a1", b"fresh") == b"fresh"


def race(start):
    """Fetches eight keys from a cache with room for three, and counts the wrong answers."""
    keys = [f"{(start + i) % 8:x}" for i in range(60)]
    return sum(fetch(key, key.encode() * 10_000) != key.encode() * 10_000 for key in keys)


def test_threads_may_race(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 35_000)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(race, range(4))) == 0
    assert 0 < len(os.listdir(folder)) < 8


@pytest.mark.long
def test_processes_may_race_and_share_entries(folder):
    script = """
from jaxbandits.engine.llvm import cache
from tests.test_cache import race
cache.MOST_BYTES = 35_000
print(sum(map(race, range(20))))
"""
    with ThreadPoolExecutor(2) as pool:
        assert [run.stdout for run in pool.map(python, ["-c"] * 2, [script] * 2)] == ["0\n"] * 2
    key = next(folder.glob("*.kernel")).stem
    assert fetch(key, b"") == key.encode() * 10_000
