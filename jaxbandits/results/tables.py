"""Tables for a paper: LaTeX, Markdown and CSV."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from jaxbandits.support import checks, text
from jaxbandits.support.lazy import pd

Format = Literal["latex", "markdown", "csv"]


def with_interval(mean: float, ci_high: float, ci_low: float = math.nan) -> str:
    """The mean ± the half-width, rounded to the half-width's second digit, or to whole numbers.

    If `ci_low` is given, the interval is written out, as it need not be symmetric.
    """
    half = ci_high - mean if math.isnan(ci_low) else (ci_high - ci_low) / 2
    if math.isnan(mean):
        return "n/a"
    scale = half if half > 0 else abs(mean) / 100
    digits = min(6, max(0, 1 - math.floor(math.log10(scale)))) if scale > 0 else 0
    if not math.isnan(ci_low):
        return f"{mean:.{digits}f} [{ci_low:.{digits}f}, {ci_high:.{digits}f}]"
    return f"{mean:,.{digits}f}" + ("" if math.isnan(half) else f" ± {half:,.{digits}f}")


def render(table: pd.DataFrame, format: Format, note: Sequence[str] = ()) -> str:
    """`table` without its index, with the lines of a `note` below, or in CSV as a last column.

    Text stays text. The LaTeX needs the package booktabs.
    """
    if checks.one_of("format", format, ("latex", "markdown", "csv")) == "csv":
        safe = table.map(text.for_csv).rename(columns=text.for_csv)
        if note:
            safe.insert(safe.shape[1], "Cells", " ".join(note), allow_duplicates=True)
        return safe.to_csv(index=False, lineterminator="\n")
    rows = [table.columns, *table.values]
    escape = text.for_latex if format == "latex" else text.for_markdown
    cells = [[escape(x if isinstance(x, str) else str(x)) for x in row] for row in rows]
    others = len(rows[0]) - 1
    if format == "markdown":
        cells.insert(1, [":--", *["--:"] * others])
        lines = [f"| {' | '.join(row)} |" for row in cells]
        return "\n".join(lines + ["", escape(" ".join(note))] * bool(note)) + "\n"
    head, *body = (" & ".join(row) + r" \\" for row in cells)
    lines = [
        rf"\begin{{tabular}}{{l{'r' * others}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        *(rf"\multicolumn{{{others + 1}}}{{l}}{{\footnotesize {escape(x)}}} \\" for x in note),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
