"""The pictures of best-arm identification: stopping times, errors, and shares of the pulls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import ticker
from matplotlib.axes import Axes

from jaxbandits.game.complexity import Complexity
from jaxbandits.plots import legends, looks, panels, regret, style
from jaxbandits.results import statistics, summaries
from jaxbandits.results.measurements import Measurements, among
from jaxbandits.results.records import Record, Run
from jaxbandits.support import checks, labels
from jaxbandits.support.lazy import pd

Complexities = Complexity | Mapping[str, Complexity]

_WHISKERS = 5, 95
_MOST_TICKED = 12  # arms


def stopping_times(
    result: Any,
    complexity: Complexities | None = None,
    delta: float | None = None,
    *,
    ax: Any = None,
    learners: Sequence[str] | None = None,
    order: Sequence[str] | None = None,
) -> Any:
    """A box of each run's stopping times, with their mean, and the lower bound on that mean.

    The whiskers hold 5% to 95% of the seeds. The few longest runs would squash the boxes. A run
    with seeds that did not stop has no mean, and has a box only if those all lie past the whisker.

    Args:
        result: What `simulate` returned, for learners that stop.
        complexity: `env.complexity()`; or for several environments, a dict of those by name.
            Without it there is no bound. Nor is there one for a run with an `epsilon`.
        delta: The δ of the bound T* kl(δ, 1 − δ). By default, each run's hyperparameter `delta`.
        ax: Where to draw.
        learners: Which runs to show.
        order: Labels, which then take their looks from their places in this list.
    """

    def paint(measured: Measurements, own: Complexity | None, ax: Axes | None) -> Axes:
        curves = measured.curves("stopping_time", learners)
        found = [measured.names.index(name) for name in curves.learners]
        bounds = [_lower_bound(own, measured.runs[i], delta) for i in found]
        times = np.array([_up_to_the_whisker(measured, measured.records[i]) for i in found])
        known = curves._replace(values=times[..., None])
        ax = regret.boxes(known, ax=ax, order=result._order(order, learners), whiskers=_WHISKERS)
        places, way = np.arange(len(found)) + 1, -1 if style.listed_rows(ax) else 1
        means = (places, statistics.mean_interval(curves.values[:, :, -1].T)["mean"])
        lines = ax.plot(
            *means[::way], "D", color="white", markeredgecolor="black", markersize=4, label="Mean"
        )
        if np.isfinite(bounds).any():
            steps = (np.add.outer(places, [-0.5, 0.5]).ravel(), np.repeat(bounds, 2))
            lines += ax.plot(*steps[::way], "--", color="black", linewidth=1, label="Lower bound")
        (ax.set_xlim if way < 0 else ax.set_ylim)(0, None)
        legends.add(ax, lines=lines)
        return ax

    if complexity is None:
        parts = result._parts.items()
        return panels.drawn({name: functools.partial(paint, one, None) for name, one in parts}, ax)
    return _each(result, complexity, ax, paint)


def _lower_bound(complexity: Complexity | None, run: Run, delta: float | None) -> float:
    accepts_a_near_best = "delta" in run.hyperparameters and run.hyperparameters.get("epsilon")
    if complexity is None or accepts_a_near_best:
        return np.nan
    if delta is None and (delta := run.hyperparameters.get("delta")) is None:
        raise ValueError(
            f"{run.name} has no hyperparameter delta. Give the argument delta, or choose other "
            "learners."
        )
    return complexity.lower_bound(delta)


def _up_to_the_whisker(measured: Measurements, record: Record) -> Float[np.ndarray, " seeds"]:
    """Times with the true quantiles as far as the upper whisker, or NaN if those are unknown."""
    times = measured.censored(record, "stopping_time")
    last = np.percentile(
        times[~np.isnan(times)].tolist() or [np.nan], _WHISKERS[1], method="higher"
    )
    return np.where(np.isfinite(last), measured.at_least(record, "stopping_time"), np.nan)


def shares(
    result: Any,
    complexity: Complexities,
    metric: str = "pulls",
    *,
    ax: Any = None,
    learners: Sequence[str] | None = None,
    order: Sequence[str] | None = None,
) -> Any:
    """Each arm's share of a seed's pulls, as its mean and 95% interval, beside the optimal w*.

    Args:
        result: What `simulate` returned, for an environment with the metric `jb.metrics.Pulls()`.
        complexity: `env.complexity()`; or for several environments, a dict of those by name.
        metric: The name under which the environment has that metric.
        ax: Where to draw.
        learners: Which runs to show.
        order: Labels, which then take their looks from their places in this list.
    """

    def paint(measured: Measurements, own: Complexity, ax: Axes | None) -> Axes:
        records, K = dict(zip(measured.names, measured.records, strict=True)), len(own.weights)
        shape = measured.raw(measured.records[0], metric).shape[2:]
        if len(shape) != 1:
            raise ValueError(
                f"result needs a metric {metric!r} that counts the pulls of each arm. Run it on "
                f"env.replace(metrics={{{metric!r}: jb.metrics.Pulls()}})."
            )
        if shape != (K,):
            raise ValueError(
                f"complexity is for {K} arms, and {metric!r} counts {shape[0]}. Give the "
                "complexity of the environment that was run."
            )
        shown = measured.names if learners is None else among(learners, records)
        ax, arms = style.axes_or_new(ax), np.arange(K)
        styles, lines = looks.of(shown, order or measured.names), []
        for i, name in enumerate(shown):
            pulls = measured.raw(record := records[name], metric)[:, -1]
            pulls = np.where(np.isnan(measured.counted(record, "loss")[:, -1:]), np.nan, pulls)
            found = statistics.mean_interval(pulls / np.maximum(pulls.sum(1, keepdims=True), 1))
            places, look = arms + 0.7 * ((i + 0.5) / len(shown) - 0.5), styles[name]
            look = look | {"linestyle": "none"} | ({"markersize": 2} if K > _MOST_TICKED else {})
            why = measured.why_missing(record, "stopping_time")
            label = labels.joined(name, f" ({why})" * bool(why))
            lines += ax.plot(places, found["mean"], label=label, **look)
            ax.vlines(places, found["ci_low"], found["ci_high"], color=look["color"])
        x = np.add.outer(arms, [-0.42, 0.42, np.nan]).ravel()
        lines += ax.plot(
            x,
            np.repeat(own.weights, 3),
            color="black",
            linewidth=1,
            zorder=2.1 if K > _MOST_TICKED else 1.9,
            label="Optimal, w*",
        )
        ax.set(xlabel="Arm", ylabel="Share of the pulls")
        ax.set_ylim(min(ax.get_ylim()[0], 0), None)
        if K <= _MOST_TICKED:
            ax.set_xticks(arms)
        else:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        ax.xaxis.grid(False)
        legends.add(ax, shown, lines)
        return ax

    return _each(result, complexity, ax, paint)


def _each(result: Any, given: Complexities, ax: Any, paint: Callable[..., Axes]) -> Any:
    by_name = given if isinstance(given, Mapping) else {None: given}
    if missing := [name for name in result._parts if name not in by_name]:
        form = "env.complexity()" if missing == [None] else f"a dict with the key {missing[0]!r}"
        raise ValueError(f"For this result, complexity must be {form}.")
    painters = {
        name: functools.partial(
            paint, one, checks.instance("complexity", by_name[name], Complexity, "env.complexity()")
        )
        for name, one in result._parts.items()
    }
    return panels.drawn(painters, ax)


def errors(
    results: Iterable[Any],
    *,
    ax: Any = None,
    learners: Sequence[str] | None = None,
    order: Sequence[str] | None = None,
) -> Any:
    """The probability of a wrong recommendation against the budget, on a logarithmic axis.

    The band is the 95% interval. Where no seed erred, an open triangle marks its upper end.

    Args:
        results: What `simulate` returned for each of several horizons.
        ax: Where to draw.
        learners: Which runs to show.
        order: Labels, which then take their looks from their places in this list.
    """
    if not isinstance(results, Iterable):
        raise TypeError("results must be a list, with the result of each horizon.")
    by_name: dict[Any, dict[int, Measurements]] = {}
    for result in results.values() if isinstance(results, Mapping) else results:
        for name, measured in result._parts.items():
            by_name.setdefault(name, {})[int(measured.rounds[-1])] = measured
    if not by_name or (None in by_name and len(by_name) > 1):
        raise ValueError("results must all have named environments, or none; and one at least.")
    painters = {
        name: functools.partial(_errors, summaries.scaling(one, "error", 0.95), learners, order)
        for name, one in by_name.items()
    }
    return panels.drawn(painters, ax)


def _errors(
    table: pd.DataFrame,
    learners: Sequence[str] | None,
    order: Sequence[str] | None,
    ax: Axes | None,
) -> Axes:
    names = labels.restored(table.index.unique("learner"), table.attrs["labels"])
    shown = names if learners is None else among(learners, names)
    if table.loc[shown, "mean"].isna().all():
        raise ValueError(
            "These results have no probability of error, as seeds failed or did not stop. For a "
            "fixed budget, use a learner such as SequentialHalving or EmpiricalBest(learner)."
        )
    ax, styles = style.axes_or_new(ax), looks.of(names, order)
    for i, name in enumerate(shown):
        rows, look = table.loc[name].sort_index(), styles[name]
        erred, clean = rows.where(rows["mean"] > 0), rows[rows["mean"] == 0]
        ax.plot(rows.index, erred["mean"], label=name, **look)
        style.shade(ax, rows.index, erred.ci_low, erred.ci_high, look)
        # Learners with as many seeds have the same limit, so their triangles nest.
        size = 5 + 3 * min(i, 4)
        ax.plot(clean.index, clean.ci_high, "v", color=look["color"], mfc="none", markersize=size)
    if (table.loc[shown, "mean"] == 0).any():
        ax.plot([], [], "v", color="black", mfc="none", label="No seed erred: upper limit")
    ax.set(xlabel="Budget", ylabel="Probability of error", yscale="log")
    ax.locator_params(axis="x", nbins=4)
    style.with_thousands(ax.xaxis)
    style.plain_log_ticks(ax.yaxis)
    legends.add(ax, names)
    return ax
