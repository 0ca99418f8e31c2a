"""Finds the winners of a search, and those that a wider grid might beat."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from jaxbandits.results import statistics, summaries
from jaxbandits.results.measurements import Measurements
from jaxbandits.support.lazy import pd

_CLEAR = 0.05  # the least share by which a search must gain at an end


def winners(measured: Measurements, metric: str, quantile: float | None) -> list[int]:
    """Refuses to pass over a point that lacks its value only because a seed has not stopped."""
    finals, name = summaries.finals(measured, metric, quantile), measured.name_of(metric)
    best = {finals.learner[i]: finals.score[i] for i in _winners(finals)}
    for run, record, score in zip(measured.runs, measured.records, finals.score, strict=True):
        if run.point and math.isnan(score) and measured.unstopped(record).any():
            least = measured.at_least(record, name)
            bound = least.mean() if quantile is None else statistics.quantile(least, quantile)
            if bound < best[run.learner] or math.isnan(best[run.learner]) > math.isnan(bound):
                raise ValueError(
                    f"{run.name} may have the best {metric}, but some of its seeds had not stopped "
                    "by the horizon. Raise the horizon, or leave that point out of the grid."
                )
    return _winners(finals)


def _winners(finals: pd.DataFrame) -> list[int]:
    return sorted(statistics.best_first(finals).drop_duplicates("learner").index)


def on_edges(measured: Measurements, metric: str, quantile: float | None) -> Iterator[str]:
    """A line such as "CO2-FTRL, eta = 0.1" for each winner at an open end of some axis."""
    finals = summaries.finals(measured, metric, quantile)
    runs, means = measured.runs, finals["score"].tolist()
    for place in _winners(finals):
        best = runs[place]
        if not best.point or math.isnan(means[place]):
            continue
        rivals = [
            (run.point, mean)
            for run, mean in zip(runs, means, strict=True)
            if run.learner == best.learner
        ]
        margin = max(_CLEAR * abs(means[place]), finals.ci_high[place] - finals["mean"][place])
        ends = [
            f"{axis} = {value:g}"
            for axis, value in best.point.items()
            if (
                _is_open_end(value, _means_along(axis, best.point, rivals))
                if best.trial is None
                else _still_falls(axis, value, rivals, means[place] + margin)
            )
        ]
        if ends:
            yield f"{best.learner}, {', '.join(ends)}"


def _means_along(
    axis: str, through: dict[str, Any], rivals: list[tuple[dict[str, Any], float]]
) -> dict[Any, float]:
    return {point[axis]: mean for point, mean in rivals if point | {axis: through[axis]} == through}


def _is_open_end(value: Any, means: dict[Any, float]) -> bool:
    if isinstance(value, str) or len(means) < 3 or math.isinf(value):
        return False
    values = sorted(means)
    ends = {values[-1]} if values[0] == 0 else {values[0], values[-1]}
    # A winner that only ties, as on an axis with no effect, is no sign of better beyond it.
    return value in ends and all(means[inner] != means[value] for inner in values[1:-1])


def _still_falls(
    axis: str, value: Any, rivals: list[tuple[dict[str, Any], float]], clearly_worse: float
) -> bool:
    """A search widens by itself, so its end is open only if it was still gaining there."""
    others = [(x, mean) for point, mean in rivals if (x := point[axis]) != value]
    numbers = [x for x, _ in others if not isinstance(x, str)]
    if isinstance(value, str) or value == 0 or not numbers or min(numbers) < value < max(numbers):
        return False
    return not any(mean <= clearly_worse for _, mean in others)
