"""Which modules are the user's own, and a stamp for the present edition of any module."""

import ast
import functools
import hashlib
import importlib.metadata
import os
import sys
import sysconfig
from pathlib import Path

_INSTALLED = tuple(
    os.path.join(sysconfig.get_path(name), "") for name in ("stdlib", "purelib", "platlib")
)


def is_users(name: str | None) -> bool:
    """Whether the module of that name is neither installed, nor Python's, nor this package."""
    top = (name or "").partition(".")[0]
    module = sys.modules.get(top)
    if module is None or top == "__main__":
        return True
    attributes = getattr(module, "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    if place is None:
        return top not in sys.stdlib_module_names
    return top != "jaxbandits" and not is_installed(place)


def is_installed(place: str) -> bool:
    in_packages = {"site-packages", "dist-packages"} & {*Path(place).parts}
    if place in ("built-in", "frozen") or place.startswith(_INSTALLED) or in_packages:
        return True
    path = Path(place).absolute()  # as after `pip install --target`
    folders = {Path(folder).absolute() for folder in sys.path} & {*path.parents}
    return any(path.relative_to(one).parts[0] in _installed_in(one) for one in folders)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """What an installer has put there. A project's own .egg-info has no RECORD."""
    return {
        file.parts[0]
        for one in importlib.metadata.distributions(path=[str(folder)])
        if one.read_text("RECORD")
        for file in one.files or ()
    }


def is_users_python(name: str | None) -> bool:
    """Whether it is the user's and not compiled, so that its contents can be read and copied."""
    path = _file(name)
    return is_users(name) and (path is None or path.suffix not in (".so", ".pyd"))


def _file(name: str | None) -> Path | None:
    path = getattr(sys.modules.get(name or ""), "__dict__", {}).get("__file__")
    return Path(path) if path else None


def stamp(name: str) -> str:
    """A hash of a user's module without its comments, or of an installed package's release.

    A script or a notebook has none: it also holds the call that runs the study.
    """
    path = _file(name)
    if name not in sys.modules or not is_users(name):
        return _release(name.partition(".")[0])
    if name == "__main__" or path is None or not path.is_file():
        return ""
    return _content(path.read_bytes(), path.suffix == ".py")


@functools.lru_cache(maxsize=256)
def _content(source: bytes, is_python: bool) -> str:
    try:
        meaning = ast.dump(ast.parse(source)).encode() if is_python else source
    except SyntaxError:  # half edited, and so not what was imported
        meaning = source
    return hashlib.sha256(meaning).hexdigest()


_distributions = functools.cache(importlib.metadata.packages_distributions)


@functools.cache
def _release(package: str) -> str:
    """With the list of its files if it came from a folder or git, where versions say little."""
    found = map(importlib.metadata.distribution, sorted({*_distributions().get(package, ())}))
    return " ".join(
        one.version + _content((one.read_text("RECORD") or "").encode(), False)
        if one.read_text("direct_url.json") and package != "jaxbandits"
        else one.version
        for one in found
    )
