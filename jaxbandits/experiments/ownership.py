"""Tells the files of our reports from other programs' files with the same names."""

import json
import re
from pathlib import Path

from jaxbandits.experiments.outline import FILE_NAME, Outline
from jaxbandits.results import archive
from jaxbandits.results.archive import DamagedFile, UnreadableFile
from jaxbandits.results.store import Store
from jaxbandits.support import disk
from jaxbandits.support.alerts import warn

FIGURE_MARK = "jaxbandits report"  # in each figure's metadata
_CSV_HEADER = rb"\A\W*cell\b.*\bformat_version\b"
_UNMARKED = ("table.tex", "table.md", "settings.json")


def refuse_others_files(store: Store, outline: Outline) -> Outline | None:
    """Raise if this report would replace a file that is not ours. Returns the earlier outline."""
    folder, earlier = store.folder, None
    try:
        earlier = Outline.read(folder)
    except FileNotFoundError:
        had_report = _has_our_settings(folder)
    except DamagedFile as error:
        had_report = bool(store.studies()) and (
            isinstance(error, UnreadableFile) or not _is_other_json(folder / FILE_NAME)
        )
        if not had_report:
            raise _refusal([folder / FILE_NAME]) from None
        warn(f"{error} It holds no results, and a run writes it anew.")
    else:
        had_report = True
    ours = earlier.file_names() if earlier else _UNMARKED * had_report
    may_be_unmarked = had_report and not (earlier and earlier.checksum)  # as by release 0.1.0
    figure = b"Matplotlib" if may_be_unmarked else FIGURE_MARK.encode()
    marks = {".csv": _CSV_HEADER, ".png": figure, ".pdf": figure}
    new = (path for path in map(folder.joinpath, outline.file_names()) if path.name not in ours)
    refuse_unmarked({path: marks.get(path.suffix) for path in new})
    return earlier


def refuse_unmarked(marks: dict[Path, bytes | None]) -> None:
    """Raise if any of these files exists, and lacks its mark or can have none."""
    if others := [path for path, mark in marks.items() if _exists_without(path, mark)]:
        raise _refusal(others)


def _exists_without(path: Path, mark: bytes | None) -> bool:
    try:
        with archive.reading(path):
            content = disk.patiently(path.read_bytes)
    except FileNotFoundError:
        return False
    return mark is None or not re.search(mark, content)


def _has_our_settings(folder: Path) -> bool:
    try:
        return "cells" in archive.read_json(folder / "settings.json", ["cells"])
    except (FileNotFoundError, ValueError):
        return False


def _is_other_json(path: Path) -> bool:
    """Damage seldom leaves well-formed JSON, and then spares most of our keys."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return False
    keys = content.keys() if isinstance(content, dict) else set()
    return bool(content) and len(keys & {"format", "file", "cells"}) < 2


def _refusal(paths: list[Path]) -> FileExistsError:
    return FileExistsError(
        f"The report would replace {', '.join(map(str, paths))}, which jaxbandits does not seem "
        "to have written. Choose another folder with --out, or move what is in the way."
    )
