"""What the command prints, on a console of any encoding."""

import io
import sys
from collections.abc import Iterable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from jaxbandits.results.paper import TUNED
from jaxbandits.results.tables import with_interval

console = Console(markup=False, highlight=False, emoji=False)


def accept_any_text() -> None:
    """Make the standard streams escape what they cannot encode."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show_regrets(
    title: str, summary: pd.DataFrame, hyperparameters: Iterable[str], metric: str, is_rate: bool
) -> None:
    """The rows of a `Result.summary`, with a star for each that has notes."""
    console.print(f"\n{title}", style="bold")
    table = Table(
        "learner", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    names = [name for name in hyperparameters if name in summary][:4]
    for heading in (f"{metric.replace('_', ' ')}, 95%", "seeds", "exponent", *names):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in summary.reset_index().to_dict("records"):
        table.add_row(
            row["learner"] + TUNED * row.get("tuned", False) + " *" * bool(row["notes"]),
            with_interval(row["mean"], row["ci_high"], *[row["ci_low"]] * is_rate),
            str(row["seeds"]),
            _short(row["exponent"], ".2f"),
            *(_short(row[name], ".3g") for name in names),
        )
    console.print(table)


def _short(value: object, spec: str) -> str:
    if isinstance(value, tuple | str):
        return "varies" if isinstance(value, tuple) else value
    return format(value, spec) if isinstance(value, int | float) and not pd.isna(value) else ""
