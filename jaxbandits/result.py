"""What a simulation returns."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxbandits.results import (
    edges,
    faults,
    labelled,
    paper,
    result_file,
    statistics,
    summaries,
    sweeps,
    tables,
)
from jaxbandits.results.measurements import Measurements, among
from jaxbandits.results.records import INSTANCE, Manifest, Record
from jaxbandits.results.store import Store
from jaxbandits.support import checks, disk, text
from jaxbandits.support.alerts import warn
from jaxbandits.support.lazy import pd, xr

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    Where = Axes | Iterable[Axes] | None

Band = Literal["ci", "quantiles"] | None
Rerun = Callable[[list[int], Iterable[int]], "Result"]


class Result:
    """Curves over (learner, seed, round), with a dimension after `learner` for each grid axis.

    A seed is NaN from where it failed, and its run then has no statistics, but see `survivors`. In
    a `partial` result, what has not been computed is NaN too, and is left out of the statistics. A
    learner without some grid axis is repeated along it. The settings of a search lie along one
    dimension, `point`, in the order of their `runs`.

    A study of several environments has `environment` as the first dimension of its arrays, and the
    first level of its tables' rows. Its plots are figures with a panel for each, and take as `ax`
    as many axes. `result[name]` is one of them alone. A sweep has its own dimensions and levels in
    place of `environment`. If it sweeps the horizon, each curve is NaN at the rounds that only
    other horizons recorded, and `final` gives the values at each one's own horizon.

    A `metric` may be any of the `metrics` that is a single number. By default it is "regret". It is
    "dynamic_regret" where the best policy is not known, and "loss_per_round" on a log.

    Attributes:
        runs: Each learner's hyperparameters and broken assumptions, at each point of its grid.
        seeds: The seeds.
        rounds: The recorded rounds. The last is the horizon.
        provenance: The environment, the precision, the versions and the device.

    Of two arms that lose 0.25 and 0.75 on average, a coin picks the worse half the time:

    >>> import jaxbandits as jb
    >>> losses = jb.losses.Bernoulli([[0.25, 0.75]])
    >>> env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), losses)
    >>> result = jb.simulate(env, jb.learners.Uniform(), horizon=1000, seeds=32, record=10)
    >>> dict(result.regret.sizes)
    {'learner': 1, 'seed': 32, 'round': 10}
    >>> round(result.summary()["mean"].item() / 1000, 2)
    0.25
    """

    def __init__(
        self,
        manifest: Manifest,
        records: list[Record],
        rerun: Rerun | None = None,
        of_survivors: bool = False,
    ) -> None:
        self.runs, self.seeds, self.rounds, self.provenance = manifest
        self._records, self._rerun, self._of_survivors = records, rerun, of_survivors
        self._manifest, self._places = manifest, manifest.places()
        self._parts = {
            name: Measurements(manifest.part(name), [records[i] for i in places], of_survivors)
            for name, places in self._places.items()
        }
        named = self.provenance.get("environments", {})
        self._swept = {name: one["sweep"] for name, one in named.items() if "sweep" in one}

    @property
    def environments(self) -> list[str]:
        """Their names, if `simulate` was given a dict."""
        return [name for name in self._parts if name is not None]

    __iter__ = None

    def __getitem__(self, environment: str) -> Result:
        if environment not in self.environments:
            hint = text.nearest(str(environment), self.environments)
            raise KeyError(f"This result has no environment {environment!r}. {hint}")
        places, rerun = self._places[environment], self._rerun
        again = rerun and (lambda chosen, at: rerun([places[i] for i in chosen], at)[environment])
        records = self._parts[environment].records
        return Result(self._manifest.part(environment), records, again, self._of_survivors)

    def survivors(self) -> Result:
        """This result, with statistics over the seeds that did not fail.

        They are biased whenever failing has to do with how well a seed was doing.
        """
        return Result(self._manifest, self._records, self._rerun, of_survivors=True)

    def _each(self, function: Callable[..., Any], *arguments: Any) -> dict[Any, Any]:
        return {name: function(one, *arguments) for name, one in self._parts.items()}

    def _array(self, parts: Mapping[Any, Any]) -> Any:
        return sweeps.unstacked(labelled.stacked(parts), self._swept)

    def _table(self, parts: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
        return sweeps.with_levels(summaries.stacked(parts), self._swept)

    def _curves(self, name: str) -> Any:
        """None if no environment keeps that metric."""
        return self._array(self._each(labelled.kept_curves, name))

    def _named(self, function: Callable[[Measurements], dict[str, Any]]) -> dict[str, Any]:
        parts = self._each(function).items()
        return {_within(name, run): value for name, one in parts for run, value in one.items()}

    def _said(self, function: Callable[[Measurements], Iterable[str]]) -> list[str]:
        return [_within(name, line) for name, one in self._each(function).items() for line in one]

    def _metric(self, given: Any) -> Any:
        """By default, the first that every environment has."""
        own = {one.metric for one in self._parts.values()}
        return given or max(own, key=["regret", "dynamic_regret", "loss_per_round"].index)

    def _goal(self, given: str | None, part: Measurements) -> str:
        """The metric by which points are ranked."""
        return self._metric(given or part.searched_for)

    @functools.cached_property
    def metrics(self) -> dict[str, xr.DataArray]:
        """Every metric, built in or your own, by its name. An array has further dimensions."""
        names = dict.fromkeys(name for one in self._parts.values() for name in one.metrics)
        if not all(one.has_dynamic_regret for one in self._parts.values()):
            del names["dynamic_regret"]
        return {name: self._curves(name) for name in names}

    @functools.cached_property
    def instances(self) -> dict[str, xr.DataArray] | None:
        """Under a `Prior`, the arrays of the loss process that each seed drew, by their names."""
        names = dict.fromkeys(name for one in self._parts.values() for name in one.kept(INSTANCE))
        return {x: self._array(self._each(labelled.instance, x)) for x in names} or None

    @functools.cached_property
    def regret(self) -> xr.DataArray:
        """The summed mean losses, less those of the best policy for the rounds so far.

        It is None where that policy is not known, and on a log, which has no regret of any kind.
        """
        return self._curves("regret")

    @functools.cached_property
    def hindsight_regret(self) -> xr.DataArray | None:
        """The realised losses, less those of each context's best action.

        It is None unless the contexts are finite and no sub-action sleeps. With many contexts or
        sub-actions, the environment must also have `hindsight=True`.
        """
        return self._curves("hindsight_regret")

    @functools.cached_property
    def dynamic_regret(self) -> xr.DataArray:
        """The summed mean losses, less those of each round's best action."""
        return self._curves("dynamic_regret")

    @functools.cached_property
    def skipped_rounds(self) -> xr.DataArray | None:
        """If sub-actions can sleep, the number of rounds so far in which no action was awake."""
        return self._curves("skipped_rounds")

    @functools.cached_property
    def loss(self) -> xr.DataArray:
        """The summed realised costs of the actions played."""
        return self._curves("loss")

    @functools.cached_property
    def loss_per_round(self) -> xr.DataArray:
        """`loss`, divided by the rounds played so far."""
        return self._curves("loss_per_round")

    @functools.cached_property
    def traces(self) -> xr.Dataset:
        """With `traces=True`, the learners' inner quantities; NaN for a learner without one."""
        return self._array(self._each(labelled.traces))

    @functools.cached_property
    def history(self) -> xr.Dataset | None:
        """With `history=True`, each round's `context`, `action` and K-vector `loss`, and
        `available` if sub-actions can sleep.
        """
        return self._array(self._each(labelled.history))

    def final(self, metric: str | None = None) -> xr.DataArray:
        """A metric at the horizon, for each learner and seed."""
        name = self._metric(metric)
        if (array := self._array(self._each(labelled.final, name))) is None:
            raise ValueError(f"metric must be one of {list(self.metrics)}, got {name!r}.")
        return array

    @property
    def final_states(self) -> dict[str, Any] | None:
        """With `final_states=True`, each run's last state, seeds first: an array, or a dict."""
        return self._named(Measurements.final_states) if self.provenance["final_states"] else None

    @property
    def partial(self) -> bool:
        """Whether some seed has yet to reach the horizon."""
        return any(one.partial for one in self._parts.values())

    @property
    def failed_seeds(self) -> dict[str, list[int]]:
        """The seeds that failed, for each run that has any."""
        return self._named(Measurements.failed_seeds)

    @property
    def errors(self) -> dict[str, str]:
        """Why a task failed, for each run that is unfinished for that reason."""
        return self._named(Measurements.errors)

    def failures(self) -> list[str]:
        """A message for each run with failed seeds or a failed task."""
        return self._said(faults.failures)

    def cautions(self) -> list[str]:
        """A sentence for each run with seeds that did not stop, no value, or a loop at its cap."""
        return self._said(faults.cautions)

    def summary(
        self,
        metric: str | None = None,
        *,
        confidence: float = 0.95,
        quantiles: Sequence[float] = statistics.QUANTILES,
    ) -> pd.DataFrame:
        """A row for each run: statistics at the horizon, and the hyperparameters used.

        Rows go by `learner`, and with a grid by its `point` too. `exponent` is the slope of the
        mean curve on logarithmic axes, from a quarter of the horizon on. `loss_per_round` is the
        mean realised loss. Each of the `quantiles` over the seeds has a column, such as `q95`
        for 0.95 and `median` for 0.5.
        """
        options = self._metric(metric), confidence, np.ravel(quantiles).tolist()
        return self._table(self._each(summaries.summary, *options))

    def compare(
        self, baseline: str, metric: str | None = None, *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Each other run's final value less the `baseline`'s, seed by seed.

        Negative is better, unless the metric has `higher_is_better`. The learners met the same
        draws, so these intervals are tighter than their own suggest.
        """
        metric = self._metric(metric)
        return self._table(self._each(summaries.paired, baseline, metric, confidence))

    def table(
        self,
        format: tables.Format = "latex",
        metric: str | None = None,
        *,
        baseline: str | None = None,
        confidence: float = 0.95,
    ) -> str:
        """Final means and their intervals, with the paired differences from a `baseline`."""
        metric = self._metric(metric)
        return paper.table(self._parts, format, metric, baseline, confidence, partial=self.partial)

    def best_runs(self, metric: str | None = None, *, quantile: float | None = None) -> list[int]:
        """Each learner's place in `runs` with the fewest lost seeds, and then the best value.

        Each environment has its own. If a point whose seeds have not all stopped could be the best,
        it raises a `ValueError`.
        """
        best = self._each(lambda one: edges.winners(one, self._goal(metric, one), quantile))
        return [self._places[name][i] for name, own in best.items() for i in own]

    def edges(self, metric: str | None = None, *, quantile: float | None = None) -> list[str]:
        """A line for each learner whose best point ends an axis of three or more numbers.

        A lowest value of 0 is no such end, nor is one that only ties with a point inside. The end
        of a search counts only if it is clearly better than all the other values.
        """
        return self._said(lambda one: edges.on_edges(one, self._goal(metric, one), quantile))

    def best(
        self,
        seeds: int | Iterable[int] | None = None,
        metric: str | None = None,
        *,
        quantile: float | None = None,
    ) -> Result:
        """Each learner at the best point of its grid or search, run again on fresh seeds.

        The best has the least mean `metric`, or the greatest if that has `higher_is_better`. By
        default that is the metric of the search, if there was one. With
        a `quantile`, such as 0.95, that quantile over the seeds takes the place of the mean.
        `seeds` is a count of fresh seeds, by default as many as before, or the seeds themselves.
        A `RunWarning` names the best points that are among the `edges`.
        """
        if self._rerun is None:
            raise ValueError(
                "A loaded result holds no learners to run. Call simulate with its store, and "
                "best() on that. Or simulate the settings in runs[i].point, for i in best_runs()."
            )
        if not isinstance(seeds, Iterable):
            count = len(self.seeds) if seeds is None else checks.whole_number("seeds", seeds)
            seeds = np.setdiff1d(np.arange(len(self.seeds) + count), self.seeds)[:count].tolist()
        if len(shared := np.intersect1d(seeds := list(seeds), self.seeds)):
            raise ValueError(
                f"seeds must be fresh, but {shared[0]} helped to choose the best point."
            )
        for line in self.edges(metric, quantile=quantile):
            warn(
                f"{line}: this best point is on the edge of its grid or search, so a better one "
                "may lie beyond. To find out, widen the grid, or give the search more points."
            )
        best = self._rerun(self.best_runs(metric, quantile=quantile), seeds)
        return best.survivors() if self._of_survivors else best

    @staticmethod
    def scaling(
        results: Mapping[Any, Result], metric: str | None = None, *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Final means against the keys of `results`, such as d, K or T, with fitted exponents."""
        by_name: dict[Any, dict[Any, Measurements]] = {}
        for size, result in results.items():
            for name, measured in result._parts.items():
                by_name.setdefault(name, {})[size] = measured
        if not by_name or (None in by_name and len(by_name) > 1):
            raise ValueError("results must all have named environments, or none; and one at least.")
        chosen = next(iter(results.values()))._metric(metric)
        return summaries.stacked(
            {name: summaries.scaling(one, chosen, confidence) for name, one in by_name.items()}
        )

    def _order(self, given: Sequence[str] | None, learners: Any) -> Sequence[str] | None:
        """So that a run looks the same when only some `learners` are drawn."""
        return given or (learners and list(dict.fromkeys(run.name for run in self.runs)))

    def _drawn(self, ax: Where, paint: Callable[..., Axes]) -> Any:
        from jaxbandits.plots import panels

        sizes = list(map(len, sweeps.axes(self._swept).values()))
        columns = sizes[-1] if len(sizes) > 1 and 1 < sizes[-1] <= 4 else None
        painters = self._each(lambda one: functools.partial(paint, one))
        return panels.drawn(painters, ax, columns=columns)

    def plot(
        self,
        metric: str | None = None,
        *,
        ax: Where = None,
        learners: Sequence[str] | None = None,
        band: Band = "ci",
        confidence: float = 0.95,
        log: bool = False,
        bounds: bool = False,
        order: Sequence[str] | None = None,
    ) -> Any:
        """Mean curves of a metric or a trace, as axes; or for several environments, a figure.

        Args:
            metric: The name of a metric that is a single number, or of a trace.
            ax: Where to draw.
            learners: Which runs to show.
            band: The mean's confidence interval, or the 5% to 95% of seeds.
            confidence: The level of that interval.
            log: Whether both axes are logarithmic.
            bounds: Whether to draw the bounds of Theorems 16 and 43, where they apply.
            order: Labels, which then take their looks from their places in this list. By default,
                the runs' own order.
        """
        from jaxbandits import plots

        if bounds and not any(self._each(lambda one: one.bounds(learners)[0]).values()):
            raise ValueError(
                "bounds=True needs a learner with a bound, such as CO2FTRL or Exp3Tensor, and "
                "losses whose own bounds are finite."
            )

        def paint(one: Measurements, ax: Axes | None) -> Axes:
            lines, named = one.bounds(learners) if bounds else ({}, {})
            values = one.curves(self._metric(metric), learners)
            options: dict[str, Any] = {"band": band, "confidence": confidence, "log": log}
            return plots.curves(
                values,
                ax=ax,
                bounds=lines,
                order=self._order(order, learners),
                bound_labels=named,
                **options,
            )

        return self._drawn(ax, paint)

    def boxplot(
        self,
        metric: str | None = None,
        *,
        ax: Where = None,
        learners: Sequence[str] | None = None,
        order: Sequence[str] | None = None,
    ) -> Any:
        """Each run's spread over seeds at the horizon."""
        from jaxbandits import plots

        def paint(one: Measurements, ax: Axes | None) -> Axes:
            return plots.boxes(
                one.curves(self._metric(metric), learners),
                ax=ax,
                order=self._order(order, learners),
            )

        return self._drawn(ax, paint)

    def heatmap(
        self, learner: str | None = None, metric: str | None = None, *, ax: Where = None
    ) -> Any:
        """The final mean over a grid's first two axes. Further axes take their best values."""
        from jaxbandits import plots

        def paint(one: Measurements, ax: Axes | None) -> Axes:
            chosen = None if learner is None else [learner]
            table = summaries.grid_finals(one, self._metric(metric), chosen)
            if table.learner.nunique() > 1:
                raise ValueError(
                    f"learner must say which grid to draw: {', '.join(table.learner.unique())}."
                )
            return plots.heatmap(table, ax=ax)

        return self._drawn(ax, paint)

    def sensitivity(
        self,
        name: str,
        metric: str | None = None,
        *,
        ax: Where = None,
        learners: Sequence[str] | None = None,
        order: Sequence[str] | None = None,
    ) -> Any:
        """The final mean against one grid axis, with the others at their best values.

        For a search of several hyperparameters, it has a marker for each setting and no line.
        """
        from jaxbandits import plots

        def paint(one: Measurements, ax: Axes | None) -> Axes:
            table = summaries.grid_finals(one, self._metric(metric), learners)
            return plots.sensitivity(table, name, ax=ax, order=order)

        return self._drawn(ax, paint)

    def plot_sweep(
        self,
        name: str | None = None,
        metric: str | None = None,
        *,
        ax: Where = None,
        learners: Sequence[str] | None = None,
        confidence: float = 0.95,
        log: bool = False,
        order: Sequence[str] | None = None,
    ) -> Any:
        """The final mean against a dimension of the sweep, by default its first.

        It gives axes, or with further dimensions a figure with a panel for each of their values.
        With `log`, both axes are logarithmic, and the legend has each learner's fitted slope.
        """
        from jaxbandits.plots import studies

        if not self._swept:
            raise ValueError("This plot needs a sweep: pass jb.sweep(make, gap=[...]) to simulate.")
        if any(run.trial is not None for run in self.runs):
            raise ValueError("A search tries other settings at each point. Plot result.best().")
        name = name or next(iter(sweeps.axes(self._swept)))
        found = sweeps.against(self._parts, self._swept, name, self._metric(metric), confidence)
        shown = slice(None) if learners is None else among(learners, (x.name for x in self.runs))
        chosen = {title: table.loc[shown] for title, table in found.items()}
        return studies.sweep(chosen, name, ax=ax, log=log, order=self._order(order, learners))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one .npz file, for `Result.load`."""
        manifest = Manifest(self.runs, self.seeds, self.rounds, self.provenance)
        result_file.write(Path(path).expanduser(), manifest, self._records)

    @classmethod
    def load(cls, path: str | os.PathLike[str], study: str | None = None) -> Result:
        """A file of `save`, or a study in a store, finished or not: by default the last begun."""
        path = Path(path).expanduser()
        is_store = disk.patiently(path.is_dir)
        return cls(*(Store(path).load(study) if is_store else result_file.read(path)))

    def by_run(
        self, metric: str | None = None, learners: Sequence[str] | None = None
    ) -> xr.DataArray:
        """A metric or trace with a `learner` for each run. A failed seed is NaN throughout."""
        return self._array(self._each(labelled.by_run, self._metric(metric), learners))

    def __repr__(self) -> str:
        every = [set(one.metrics) for one in self._parts.values()]
        answers = [x for x in ("stopping_time", "error") if all(x in one for one in every)]
        limit = "at most " * any("stopping_time" in one for one in every)
        shown = dict.fromkeys([self._metric(None), *answers])
        return "\n\n".join(self._printed(metric, limit) for metric in shown)

    def _printed(self, metric: str, limit: str) -> str:
        failures = ["failed_seeds"] * bool(self.failed_seeds)

        def rows(one: Measurements) -> pd.DataFrame:
            columns = ["mean", "ci_low", "ci_high", "seeds", *failures]
            table = summaries.summary(one, metric, 0.95)[columns]
            names = [run.name + paper.TUNED * bool(run.chosen_from) for run in one.runs]
            return table.set_axis(
                pd.Index(names, name="learner" * bool(self._swept) or None)
            ).rename_axis(columns=None)

        what = text.metric_name(metric)
        heading = f"Partial result: {what.lower()}" if self.partial else what
        number = "{:,.1f}" if metric in ("regret", "stopping_time") else "{:,.4g}"
        table = self._table(self._each(rows)).to_string(float_format=number.format, max_rows=30)
        rounds = f"after {limit}{self.rounds[-1]:,} rounds"
        when = "at each horizon" if "horizon" in sweeps.axes(self._swept) else rounds
        return f"{heading} {when}\n{table}"


def _within(environment: str | None, words: str) -> str:
    return words if environment is None else f"{environment}: {words}"
