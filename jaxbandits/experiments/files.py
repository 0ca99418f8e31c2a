"""Finds and reads experiment files."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from jaxbandits.experiments import schema
from jaxbandits.support import text

LARGEST_FILE = 5 * 2**20


def bundled() -> dict[str, Path]:
    """The experiments that come with the package, by name."""
    folder = Path(str(resources.files("jaxbandits.experiments") / "bundled"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def located(name_or_file: str | Path) -> Path:
    path = bundled().get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise ValueError(
            f"{str(name_or_file)!r} is neither a file nor a bundled experiment. "
            f"{text.nearest(str(name_or_file), bundled())}"
        )
    return path


def read(path: Path, **replaced: Any) -> schema.ExperimentFile:
    """The file's checked keys, with some replaced. Nothing that it names is imported or built."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is past the limit of {LARGEST_FILE // 2**20} MiB.")
    try:
        return schema.validated(tomllib.loads(path.read_text(encoding="utf-8-sig")) | replaced)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and a Windows path "
            "single ones; numbers take a decimal point; true and false are lower case; comments "
            "start with #; spaces must be plain ones, not no-break."
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
