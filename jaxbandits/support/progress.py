"""The progress bar."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(title: str, total: float, shown: bool | None) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances it. By default it shows in a terminal or a notebook."""
    if not (_is_watched() if shown is None else shown):
        yield lambda _: None
        return
    from rich import console, progress  # slow to import

    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        line = bar.add_task(title, total=total)
        yield functools.partial(bar.advance, line)
        bar.update(line, total=1, completed=1)


def _is_watched() -> bool:
    if sys.stderr is not None and sys.stderr.isatty():
        return True
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")  # a notebook's
