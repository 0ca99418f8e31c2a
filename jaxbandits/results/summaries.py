"""A study's statistics at the horizon, as pandas' tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.results import statistics
from jaxbandits.results.measurements import Measurements, among
from jaxbandits.results.records import METRICS, Record
from jaxbandits.results.statistics import QUANTILES
from jaxbandits.support import checks
from jaxbandits.support.lazy import pd

_RUN = ["learner", "point"]


def stacked(parts: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """Each environment's table under its name. The one part of a plain study is given as it is."""
    if None in parts:
        return parts[None]
    whole = pd.concat(parts, names=["environment"])
    if "tuned" in whole:
        whole["tuned"] = whole.tuned.eq(True)
    whole.attrs = {"labels": [*parts, *next(iter(parts.values())).attrs.get("labels", ())]}
    return whole[sorted(whole.columns, key=lambda name: name == "notes")]


def summary(
    measured: Measurements, metric: str, confidence: float, levels: Sequence[float] = QUANTILES
) -> pd.DataFrame:
    runs, rounds = measured.runs, measured.rounds
    rows, late = [], rounds >= rounds[-1] / 4
    partial, kept = measured.partial, measured.name_of(metric)
    is_rate, metrics = kept in measured.rates, measured.metrics
    for run, record in zip(runs, measured.records, strict=True):
        curves = measured.counted(record, kept)
        by_block = measured.by_block(record, kept)
        intervals = statistics.mean_interval(curves, confidence, by_block, is_rate=is_rate)
        row: dict[str, Any] = {name: values[-1].item() for name, values in intervals.items()}
        row["seeds"] = _finished(measured, record, kept)
        row["failed_seeds"] = int(measured.failed(record).sum())
        if partial:
            is_done = (record.reached == rounds[-1]) | measured.failed(record)
            row["unfinished_seeds"] = int(np.sum(~is_done))
        if "stopping_time" in metrics:
            row["unstopped_seeds"] = int(measured.unstopped(record).sum())
        finals = measured.censored(record, kept)
        row |= {statistics.quantile_name(q): statistics.quantile(finals, q) for q in levels}
        row["exponent"] = statistics.exponent(rounds[late], intervals["mean"][late])
        for other in ("loss_per_round", "skipped_rounds", "capped_rounds"):
            if other == "loss_per_round" or METRICS + other in record.arrays:
                last = measured.counted(record, other)[:, -1]
                row[other] = float(statistics.mean_interval(last)["mean"])
        if measured.log_rounds:
            row["log_rounds"] = measured.log_rounds
        if any(one.chosen_from for one in runs):
            row["tuned"] = bool(run.chosen_from)
        taken, used = {*row, "notes", "learner"}, run.hyperparameters | run.point
        rows.append(row | {name + "_" * (name in taken): value for name, value in used.items()})
    index = pd.Index([run.learner for run in runs], name="learner")
    if any(run.point for run in runs):
        index = pd.MultiIndex.from_arrays([index, [x.values for x in runs]], names=_RUN)
    table = pd.DataFrame(rows, index).assign(notes=[" ".join(run.notes) for run in runs])
    return table.rename_axis(columns=None if metric == "regret" else metric)


def _finished(measured: Measurements, record: Record, name: str) -> int:
    """How many seeds reached the horizon, and did not fail."""
    return int(np.sum(~np.isnan(measured.sound(record, name)[:, -1])))


def paired(measured: Measurements, baseline: str, metric: str, confidence: float) -> pd.DataFrame:
    curves = measured.curves(metric)
    place = measured.names.index(among([baseline], measured.names)[0])

    def differences(by_run: np.ndarray) -> np.ndarray:
        last = by_run[:, :, -1]
        return (np.delete(last, place, 0) - last[place]).swapaxes(0, 1)

    values = differences(curves.values)
    if curves.by_block is None or not measured.log_rounds:
        interval = statistics.rate_difference if curves.is_rate else statistics.mean_interval
        intervals = interval(values, confidence)
    else:
        trends, by_block = measured.trends(metric), differences(curves.by_block)
        used = measured.rounds[-1] / measured.log_rounds
        runs = zip(curves.values[:, :, -1], curves.by_block[:, :, -1], strict=True)
        # A fixed policy has no trend, and nothing to decide.
        each = trends.any((1, 2)) * [statistics.indecision(*run, used) for run in runs]
        undecided = np.maximum(np.delete(each, place), each[place])
        least = statistics.variance_of_learning(values, by_block, differences(trends), undecided)
        intervals = statistics.mean_interval(values, confidence, by_block, least)
    others = pd.Index([name for name in measured.names if name != baseline], name="learner")
    table = pd.DataFrame(intervals, others).rename(columns={"mean": "difference"})
    return table.assign(significant=(table.ci_low > 0) | (table.ci_high < 0))


def scaling(by_size: Mapping[Any, Measurements], metric: str, confidence: float) -> pd.DataFrame:
    is_text = all(isinstance(size, str) for size in by_size)
    sizes = by_size if is_text else checks.finite_array("The keys of results", [*by_size], "count")
    parts = [
        summary(measured, metric, confidence)[["mean", "ci_low", "ci_high"]].assign(
            size=size, learner=measured.names
        )
        for size, measured in zip(sizes, by_size.values(), strict=True)
    ]
    table = pd.concat(parts, ignore_index=True)
    fits = {
        name: np.nan if is_text else statistics.exponent(rows["size"].values, rows["mean"].values)
        for name, rows in table.groupby("learner")
    }
    table = table.assign(exponent=table.learner.map(fits))
    table.attrs["labels"] = [name for one in by_size.values() for name in one.names]
    return table.set_index(["learner", "size"]).rename_axis(columns=metric)


def finals(measured: Measurements, metric: str, quantile: float | None = None) -> pd.DataFrame:
    """A row for each run: its `learner`, its `point` as a dict, and its final interval.

    `score` is its mean, or that `quantile`, with the sign under which less is better.
    """
    name, runs = measured.name_of(metric), measured.runs
    last = np.empty((len(measured.seeds), len(runs)))
    for i, record in enumerate(measured.records):
        last[:, i] = measured.counted(record, name)[:, -1]
    by_block = None
    if measured.log_rounds:
        each = (measured.by_block(record, name) for record in measured.records)
        by_block = np.stack([one[:, -1] for one in each if one is not None], 1)
    table = pd.DataFrame(statistics.mean_interval(last, 0.95, by_block, 0, name in measured.rates))
    scores, ranked = table["mean"].values, name
    if quantile is not None:  # which is known even if some seeds have not stopped
        finals = (measured.censored(record, name) for record in measured.records)
        scores, ranked = np.array([statistics.quantile(x, quantile) for x in finals]), "loss"
    return table.assign(
        score=measured.sign(metric) * scores,
        seeds=[_finished(measured, record, ranked) for record in measured.records],
        learner=[run.learner for run in runs],
        point=[run.point for run in runs],
    )


def grid_finals(
    measured: Measurements, metric: str, learners: Sequence[str] | None
) -> pd.DataFrame:
    """The `finals` of the gridded runs."""
    is_scattered = [run.trial is not None and len(run.point) > 1 for run in measured.runs]
    table = finals(measured, metric).assign(is_scattered=is_scattered)
    labels = measured.labels if learners is None else among(learners, measured.labels)
    table = table[table.learner.isin(labels) & table.point.map(bool)]
    if table.empty:
        raise ValueError("This plot needs a grid: pass jb.grid(learner, eta=[...]) to simulate.")
    table.attrs |= {"labels": labels, "sign": measured.sign(metric)}
    return table.rename_axis(columns=metric)
