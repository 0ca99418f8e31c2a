"""The cells of a paper's table, and the note that says what they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jaxbandits.results import summaries, tables
from jaxbandits.results.measurements import Measurements
from jaxbandits.support import labels, text
from jaxbandits.support.lazy import pd

TUNED = " (tuned)"


def table(
    parts: Mapping[Any, Measurements],
    format: tables.Format,
    metric: str,
    baseline: str | None = None,
    confidence: float = 0.95,
    *,
    partial: bool,
) -> str:
    """A row for each run. Several environments go across, or down if they outnumber the runs."""
    names = list(dict.fromkeys(name for one in parts.values() for name in one.names))
    most, mark = max(len(one.seeds) for one in parts.values()), " (partial)" * partial
    means = {
        name: summaries.summary(one, metric, confidence).set_axis(one.names)
        for name, one in parts.items()
    }
    is_rate = any(metric in one.rates for one in parts.values())

    def cells(rows: pd.DataFrame, column: str = "mean") -> list[str]:
        written = {
            name: tables.with_interval(row[column], *row[["ci_high", "ci_low"][: 1 + is_rate]])
            + _count(row, most, None in parts)
            for name, row in rows.iterrows()
        }
        return [written.get(name, "") for name in names]

    heading, paired = "", []
    if baseline is not None:
        heading = labels.joined("Difference from ", *labels.restored([baseline], names))
        paired = [
            cells(summaries.paired(one, baseline, metric, confidence), "difference")
            for one in parts.values()
        ]
    counts = {
        run.name: run.chosen_from for one in parts.values() for run in one.runs if run.chosen_from
    }
    shown = [labels.joined(name, TUNED * (name in counts)) for name in names]
    columns = list(map(cells, means.values()))
    if None in parts:
        head = ["Learner", text.metric_name(metric) + mark, *[heading] * len(paired), "Seeds"]
        body = list(zip(shown, *columns, *paired, means[None].seeds, strict=True))
    elif len(parts) > len(names) and not paired:
        head = [f"Environment{mark}", *shown]
        body = [(name, *row) for name, row in zip(parts, columns, strict=True)]
    else:
        head, body = [f"Learner{mark}", *parts], list(zip(shown, *columns, strict=True))
        if paired:
            body.append((labels.joined(heading, ":"), *[""] * len(parts)))
            body += [
                tuple(row)
                for name, *row in zip(names, shown, *paired, strict=True)
                if name != baseline
            ]
    note = _note(parts, metric, confidence, most, bool(paired), is_rate)
    if counts:
        tried = " to ".join(f"{x:,}" for x in sorted({min(counts.values()), max(counts.values())}))
        note.append(f"Tuned: the best of {tried} settings on other seeds.")
    # As objects, or pandas would turn a Math into plain text.
    whole = pd.DataFrame(body, columns=pd.Index(head, dtype=object), dtype=object)
    return tables.render(whole, format, note)


def _count(row: pd.Series, most: int, has_column: bool) -> str:
    """What follows a cell that lacks some seeds."""
    if pd.isna(row.get("mean", 0)) and row.failed_seeds:
        return f" ({row.failed_seeds:,.0f} failed)"
    if pd.isna(row.get("mean", 0)) and row.get("unstopped_seeds"):
        return f" ({row.unstopped_seeds:,.0f} not stopped)"
    return f" (n = {row.seeds:,.0f})" * (not has_column and 0 < row.seeds < most)


def _note(
    parts: Mapping[Any, Measurements],
    metric: str,
    confidence: float,
    seeds: int,
    is_paired: bool,
    is_rate: bool,
) -> list[str]:
    """In short lines, which widen no table much."""
    horizon, *others = {int(one.rounds[-1]) for one in parts.values()}
    when = "each horizon" if others else f"T = {horizon:,}"
    name = text.metric_name(metric, lower=True)
    left_out = any(one.of_survivors and one.failed_seeds() for one in parts.values())
    meetings = [one.rounds[-1] / one.rows for one in parts.values() if one.rows]
    times = " to ".join(
        dict.fromkeys(f"{x:.3g}" for x in sorted(meetings)[:: max(len(meetings) - 1, 1)])
    )
    stops = any("stopping_time" in one.metrics for one in parts.values())
    has_log = any(one.log_rounds for one in parts.values())
    interval = "with its {} binomial interval." if is_rate else "± half its {} confidence interval."
    return [
        f"Mean {name} at {when} over {seeds:,} seed{'s' * (seeds > 1)}"
        + ("," if seeds > 1 else "."),
        *[interval.format(f"{100 * confidence:g}%")] * (seeds > 1),
        *["Intervals include the sampling error of the log."] * (has_log and seeds > 1),
        *["Where rows are drawn with replacement,", f"each is met {times} times on average."]
        * bool(times),
        *["A seed that stopped counts up to its last round."] * stops,
        *["Seeds that failed are left out."] * left_out,
        *["Differences are paired, seed by seed."] * is_paired,
    ]
