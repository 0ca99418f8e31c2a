"""A study's statistics at the horizon, as pandas' tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.results import statistics
from jaxbandits.results.readings import Readings, among
from jaxbandits.results.records import READINGS, Record
from jaxbandits.support import checks
from jaxbandits.support.lazy import pd

_RUN = ["learner", "point"]


def stacked(parts: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """Each environment's table under its name. The one part of a plain study is given as it is."""
    if None in parts:
        return parts[None]
    whole = pd.concat(parts, names=["environment"])
    whole.attrs = {"labels": [*parts, *next(iter(parts.values())).attrs.get("labels", ())]}
    return whole[sorted(whole.columns, key=lambda name: name == "notes")]


def summary(
    readings: Readings,
    metric: str,
    confidence: float,
    levels: Sequence[float] = statistics.QUANTILES,
) -> pd.DataFrame:
    runs, rounds = readings.runs, readings.rounds
    rows, late = [], rounds >= rounds[-1] / 4
    partial, reading = readings.partial, readings.name_of(metric)
    is_rate, metrics = readings.is_rate(reading), readings.metrics
    for run, record in zip(runs, readings.records, strict=True):
        curves = readings.counted(record, reading)
        intervals = statistics.mean_interval(
            curves, confidence, readings.by_block(record, reading), 0, is_rate
        )
        row: dict[str, Any] = {name: values[-1].item() for name, values in intervals.items()}
        row["seeds"] = _finished(readings, record, reading)
        row["failed_seeds"] = int(readings.failed(record).sum())
        if partial:
            is_done = (record.reached == rounds[-1]) | readings.failed(record)
            row["unfinished_seeds"] = int(np.sum(~is_done))
        if "stopping_time" in metrics:
            row["unstopped_seeds"] = int(readings.unstopped(record).sum())
        row |= statistics.quantiles(readings.censored(record, reading), levels)
        row["exponent"] = statistics.exponent(rounds[late], intervals["mean"][late])
        for other in ("loss_per_round", "skipped_rounds", "capped_rounds"):
            if other == "loss_per_round" or READINGS + other in record.arrays:
                last = readings.counted(record, other)[:, -1]
                row[other] = float(statistics.mean_interval(last)["mean"])
        if readings.log_rounds:
            row["log_rounds"] = readings.log_rounds
        taken, used = {*row, "notes", "learner"}, run.hyperparameters | run.point
        rows.append(row | {name + "_" * (name in taken): value for name, value in used.items()})
    index = pd.Index([run.learner for run in runs], name="learner")
    if any(run.point for run in runs):
        index = pd.MultiIndex.from_arrays([index, [x.values for x in runs]], names=_RUN)
    table = pd.DataFrame(rows, index).assign(notes=[" ".join(run.notes) for run in runs])
    return table.rename_axis(columns=None if metric == "regret" else metric)


def _finished(readings: Readings, record: Record, name: str) -> int:
    """How many seeds reached the horizon, and did not fail."""
    return int(np.sum(~np.isnan(readings.sound(record, name)[:, -1])))


def paired(readings: Readings, baseline: str, metric: str, confidence: float) -> pd.DataFrame:
    curves = readings.curves(metric)
    place = readings.names.index(among([baseline], readings.names)[0])

    def differences(by_run: np.ndarray) -> np.ndarray:
        last = by_run[:, :, -1]
        return (np.delete(last, place, 0) - last[place]).swapaxes(0, 1)

    values = differences(curves.values)
    if curves.by_block is None or not readings.log_rounds:
        interval = statistics.rate_difference if curves.is_rate else statistics.mean_interval
        intervals = interval(values, confidence)
    else:
        trends, by_block = readings.trends(metric), differences(curves.by_block)
        used = readings.rounds[-1] / readings.log_rounds
        runs = zip(curves.values[:, :, -1], curves.by_block[:, :, -1], strict=True)
        # A fixed policy has no trend, and nothing to decide.
        each = trends.any((1, 2)) * [statistics.indecision(*run, used) for run in runs]
        undecided = np.maximum(np.delete(each, place), each[place])
        least = statistics.variance_of_learning(values, by_block, differences(trends), undecided)
        intervals = statistics.mean_interval(values, confidence, by_block, least)
    others = pd.Index([name for name in readings.names if name != baseline], name="learner")
    table = pd.DataFrame(intervals, others).rename(columns={"mean": "difference"})
    return table.assign(significant=(table.ci_low > 0) | (table.ci_high < 0))


def scaling(by_size: Mapping[Any, Readings], metric: str, confidence: float) -> pd.DataFrame:
    sizes = checks.finite_array("The keys of results", list(by_size), "count")
    parts = [
        summary(readings, metric, confidence)[["mean", "ci_low", "ci_high"]].assign(
            size=size, learner=readings.names
        )
        for size, readings in zip(sizes, by_size.values(), strict=True)
    ]
    table = pd.concat(parts, ignore_index=True)
    fits = {
        name: statistics.exponent(rows["size"].values, rows["mean"].values)
        for name, rows in table.groupby("learner")
    }
    table = table.assign(exponent=table.learner.map(fits))
    table.attrs["labels"] = [name for one in by_size.values() for name in one.names]
    return table.set_index(["learner", "size"]).rename_axis(columns=metric)


def finals(readings: Readings, metric: str, quantile: float | None = None) -> pd.DataFrame:
    """A row for each run: its `learner`, its `point` as a dict, and its final interval.

    `score` is its mean, or that `quantile`, with the sign under which less is better.
    """
    name, runs = readings.name_of(metric), readings.runs
    last = np.empty((len(readings.seeds), len(runs)))
    for i, record in enumerate(readings.records):
        last[:, i] = readings.counted(record, name)[:, -1]
    by_block = None
    if readings.log_rounds:
        each = (readings.by_block(record, name) for record in readings.records)
        by_block = np.stack([one[:, -1] for one in each if one is not None], 1)
    table = pd.DataFrame(statistics.mean_interval(last, 0.95, by_block, 0, readings.is_rate(name)))
    scores = table["mean"].values
    if quantile is not None:
        found = (
            statistics.quantiles(readings.censored(x, name), [quantile]) for x in readings.records
        )
        scores = np.array([value for one in found for value in one.values()])
    return table.assign(
        score=readings.sign(metric) * scores,
        seeds=[
            _finished(readings, one, name if quantile is None else "loss")
            for one in readings.records
        ],
        learner=[run.learner for run in runs],
        point=[run.point for run in runs],
    )


def grid_finals(readings: Readings, metric: str, learners: Sequence[str] | None) -> pd.DataFrame:
    """The `finals` of the gridded runs."""
    table = finals(readings, metric)
    labels = readings.labels if learners is None else among(learners, readings.labels)
    table = table[table.learner.isin(labels) & table.point.map(bool)]
    if table.empty:
        raise ValueError("This plot needs a grid: pass jb.grid(learner, eta=[...]) to simulate.")
    table.attrs |= {"labels": labels, "sign": readings.sign(metric)}
    return table.rename_axis(columns=metric)
