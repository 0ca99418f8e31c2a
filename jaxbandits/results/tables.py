"""Tables for a paper: LaTeX, Markdown and CSV."""

from __future__ import annotations

import math
from typing import Literal

from jaxbandits.support import checks, text
from jaxbandits.support.lazy import pd

Format = Literal["latex", "markdown", "csv"]


def with_interval(mean: float, ci_high: float) -> str:
    """The mean ± the half-width, rounded to the half-width's second digit, or to whole numbers."""
    half = ci_high - mean
    if math.isnan(mean):
        return "n/a"
    scale = half if half > 0 else abs(mean) / 100
    digits = min(6, max(0, 1 - math.floor(math.log10(scale)))) if scale > 0 else 0
    return f"{mean:,.{digits}f}" + ("" if math.isnan(half) else f" ± {half:,.{digits}f}")


def crossed(cells: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """Each of `values` under its own two labels, which keep the order of their first use."""
    # Not unstack(sort=False), which in pandas 2 moves the values but not the labels.
    return cells.pivot(index=rows, columns=columns, values=values).reindex(
        index=cells[rows].unique(), columns=cells[columns].unique()
    )


def render(table: pd.DataFrame, format: Format) -> str:
    """`table` without its index. Text stays text; the LaTeX needs the package booktabs."""
    if checks.one_of("format", format, ("latex", "markdown", "csv")) == "csv":
        return (
            table.map(text.for_csv)
            .rename(columns=text.for_csv)
            .to_csv(index=False, lineterminator="\n")
        )
    escape = text.for_latex if format == "latex" else text.for_markdown
    rows = [[escape(str(cell)) for cell in row] for row in [table.columns, *table.values]]
    others = len(table.columns) - 1
    if format == "markdown":
        rows.insert(1, [":--", *["--:"] * others])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        rf"\begin{{tabular}}{{l{'r' * others}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
