"""The cells of a paper's table, and the note that says what they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jaxbandits.results import summaries, tables
from jaxbandits.results.readings import Metric, Readings
from jaxbandits.support import labels, text
from jaxbandits.support.lazy import pd


def table(
    parts: Mapping[Any, Readings],
    format: tables.Format,
    metric: Metric,
    baseline: str | None = None,
    confidence: float = 0.95,
    *,
    partial: bool,
) -> str:
    """A row for each run and a column for each environment, or with more of those the reverse."""
    names = list(dict.fromkeys(name for one in parts.values() for name in one.names))
    most = max(len(one.seeds) for one in parts.values())
    columns, counts, mark = [], [], " (partial)" * partial
    for environment, readings in parts.items():
        means = summaries.summary(readings, metric, confidence).set_axis(readings.names)
        counts = means.seeds.tolist()
        shown = {environment or text.METRIC_NAMES[metric] + mark: means}
        if baseline is not None:
            paired = summaries.paired(readings, baseline, metric, confidence)
            start = (environment, ", less ") if environment else ("Difference from ",)
            heading = labels.joined(*start, *labels.restored([baseline], names))
            shown[heading] = paired.rename(columns={"difference": "mean"})
        for heading, rows in shown.items():
            cells = {
                name: tables.with_interval(row["mean"], row.ci_high)
                + f" (n = {row.seeds:,.0f})" * bool(environment and row.seeds < most)
                for name, row in rows.iterrows()
            }
            columns.append([heading, *(cells.get(name, "") for name in names)])
    note = _note(parts, metric, confidence, most, baseline is not None)
    if None in parts:
        columns.append(["Seeds", *counts])
    if None not in parts and len(parts) > len(names):
        head, *body = [f"Environment{mark}", *names], *columns
    else:
        head, *body = zip(["Learner" + mark * (None not in parts), *names], *columns, strict=True)  # type: ignore[assignment]
    # As objects, or pandas would turn a Math into plain text.
    whole = pd.DataFrame(body, columns=pd.Index(list(head), dtype=object), dtype=object)
    return tables.render(whole, format, note)


def _note(
    parts: Mapping[Any, Readings], metric: Metric, confidence: float, seeds: int, is_paired: bool
) -> list[str]:
    """In short lines, which widen no table much."""
    horizon, *others = {int(one.rounds[-1]) for one in parts.values()}
    when = "each horizon" if others else f"T = {horizon:,}"
    return [
        f"Mean {text.METRIC_NAMES[metric].lower()} at {when} over {seeds:,} seed{'s' * (seeds > 1)}"
        + ("," if seeds > 1 else "."),
        *[f"± half its {100 * confidence:g}% confidence interval."] * (seeds > 1),
        *["Differences are paired, seed by seed."] * is_paired,
    ]
