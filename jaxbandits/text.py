"""Users' text, made safe for the places that would read it as something else."""

import difflib
import re
from collections.abc import Iterable
from typing import Any


def for_csv(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def for_file_name(name: str) -> str:
    """`name` as one part of a path, on any system."""
    return re.sub(r"[^\w.\-]+", "_", name).strip(".")[:100] or "_"


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to a mistyped one, or else all of them."""
    by_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Choose from: {', '.join(by_case.values())}." if by_case else "There are none."
