"""The progress bar."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console


@contextlib.contextmanager
def progress_bar(title: str, total: float, shown: bool | None) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances it. By default it shows in a terminal or a notebook."""
    console = Console(stderr=True)
    if not ((console.is_terminal or console.is_jupyter) if shown is None else shown):
        yield lambda _: None
        return
    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console) as bar:
        line = bar.add_task(title, total=total)
        yield functools.partial(bar.advance, line)
        bar.update(line, total=1, completed=1)
