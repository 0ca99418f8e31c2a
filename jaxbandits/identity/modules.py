"""Which modules are the user's own."""

import functools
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


def is_users_file(name: str) -> bool:
    return is_users(name) and _file(name) is not None
