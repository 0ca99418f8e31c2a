"""What a simulation returns."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float

from jaxbandits.game.play import TRACE
from jaxbandits.results import faults, result_file, statistics, tables
from jaxbandits.results.edges import on_edges
from jaxbandits.results.records import HISTORY, READINGS, STATE, Manifest, Record
from jaxbandits.results.store import Store
from jaxbandits.support import checks, disk, text
from jaxbandits.support.alerts import RunWarning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Metric = Literal["regret", "hindsight_regret", "loss"]
Band = Literal["ci", "quantiles"] | None
Rerun = Callable[[list[int], Iterable[int]], "Result"]

_HISTORY_AXES = {"context": "feature", "action": "sub_action", "loss": "sub_action"}


class Result:
    """Curves over (learner, seed, round), with a dimension after `learner` for each grid axis.

    A seed is NaN from where it went non-finite, and is then left out of all statistics. In a
    `partial` result, so is what has not been computed. A learner without some grid axis is repeated
    along it.

    Attributes:
        runs: Each learner's hyperparameters and broken assumptions, at each point of its grid.
        seeds: The seeds.
        rounds: The recorded rounds. The last is the horizon.
        provenance: The environment, the precision, the versions and the device.
    """

    def __init__(
        self, manifest: Manifest, records: list[Record], rerun: Rerun | None = None
    ) -> None:
        self.runs, self.seeds, self.rounds, self.provenance = manifest
        self._records, self._rerun = records, rerun

    @functools.cached_property
    def regret(self) -> xr.DataArray:
        """The summed mean losses, less those of the best policy for the rounds so far."""
        return self._curves("regret")

    @functools.cached_property
    def hindsight_regret(self) -> xr.DataArray | None:
        """The realised losses, less those of each context's best action. Needs finite contexts."""
        return (
            self._curves("hindsight_regret")
            if "hindsight_regret" in self._names(READINGS)
            else None
        )

    @functools.cached_property
    def loss(self) -> xr.DataArray:
        """The summed realised losses of the actions played."""
        return self._curves("loss")

    @functools.cached_property
    def traces(self) -> xr.Dataset:
        """With `traces=True`, the learners' inner quantities; NaN for a learner without one."""
        return xr.Dataset(
            {name: self._curves(TRACE + name) for name in self._names(READINGS + TRACE)}
        )

    @functools.cached_property
    def history(self) -> xr.Dataset | None:
        """With `history=True`, each round's `context`, `action` and K-vector `loss`."""
        arrays = {
            name: self._labelled(HISTORY + name, "round", _HISTORY_AXES[name])
            for name in self._names(HISTORY)
        }
        return xr.Dataset(arrays, {"round": np.arange(1, self.rounds[-1] + 1)}) if arrays else None

    @property
    def final_states(self) -> dict[str, Any] | None:
        """With `final_states=True`, each run's last state, seeds first: an array, or a dict."""
        if not self.provenance["final_states"]:
            return None
        parts = (
            {name.removeprefix("/"): array for name, array in record.named(STATE).items()}
            for record in self._records
        )
        return {run.name: state.get("", state) for run, state in zip(self.runs, parts, strict=True)}

    @property
    def partial(self) -> bool:
        """Whether some seed has yet to reach the horizon."""
        return any((record.reached < self.rounds[-1]).any() for record in self._records)

    @property
    def failed_seeds(self) -> dict[str, list[int]]:
        """The seeds that went non-finite, for each run that has any."""
        failed = zip(self.runs, map(self._failed, self._records), strict=True)
        return {run.name: self.seeds[mask].tolist() for run, mask in failed if mask.any()}

    @property
    def errors(self) -> dict[str, str]:
        """Why a task failed, for each run that is unfinished for that reason."""
        records = zip(self.runs, self._records, strict=True)
        return {run.name: record.error for run, record in records if record.error}

    def failures(self) -> list[str]:
        """A message for each run with non-finite seeds or a failed task."""
        stopped = [
            f"{name} did not finish, and the result is partial: {error}"
            for name, error in self.errors.items()
        ]
        failed = self.failed_seeds
        return stopped + [
            f"{run.name}: {len(seeds)} of {len(self.seeds)} seeds went non-finite and are left out "
            f"of the statistics: {', '.join(map(str, seeds[:20]))}{', ...' * (len(seeds) > 20)}. "
            + faults.explanation(record.arrays.get(faults.FAULT))
            for run, record in zip(self.runs, self._records, strict=True)
            if (seeds := failed.get(run.name))
        ]

    def summary(self, metric: Metric = "regret", *, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each run: statistics at the horizon, and the hyperparameters used.

        `exponent` is the slope of the mean curve on logarithmic axes, from a quarter of the horizon
        on. `loss_per_round` is the mean realised loss.
        """
        rows, late = [], self.rounds >= self.rounds[-1] / 4
        partial, reading = self.partial, self._reading_name(metric)
        for run, record in zip(self.runs, self._records, strict=True):
            curves = self._sound(record, reading)
            intervals = statistics.mean_interval(curves, confidence)
            row: dict[str, Any] = {name: values[-1].item() for name, values in intervals.items()}
            row["failed_seeds"] = int(self._failed(record).sum())
            if partial:
                row["unfinished_seeds"] = len(self.seeds) - row["seeds"] - row["failed_seeds"]
            row |= statistics.quantiles(curves[:, -1])
            row["exponent"] = statistics.exponent(self.rounds[late], intervals["mean"][late])
            row["loss_per_round"] = float(
                statistics.mean_interval(self._sound(record, "loss")[:, -1])["mean"]
                / self.rounds[-1]
            )
            taken = {*row, "notes", "learner"}
            rows.append(
                row
                | {
                    name + "_" * (name in taken): v
                    for name, v in (run.hyperparameters | run.point).items()
                }
            )
        table = pd.DataFrame(rows, pd.Index([run.learner for run in self.runs], name="learner"))
        return table.assign(notes=[" ".join(run.notes) for run in self.runs])

    def compare(
        self, baseline: str, metric: Metric = "regret", *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Each other run's final value less the `baseline`'s, seed by seed. Negative is better.

        The learners met the same draws, so these intervals are tighter than their own suggest.
        """
        finals = self.by_run(metric).isel(round=-1)
        base = finals.sel(learner=self._known([baseline])[0]).values
        others = finals.drop_sel(learner=baseline)
        intervals = statistics.mean_interval((others.values - base).T, confidence)
        table = pd.DataFrame(intervals, others.get_index("learner")).rename(
            columns={"mean": "difference"}
        )
        return table.assign(significant=(table.ci_low > 0) | (table.ci_high < 0))

    def table(
        self,
        format: tables.Format = "latex",
        metric: Metric = "regret",
        *,
        baseline: str | None = None,
        confidence: float = 0.95,
    ) -> str:
        """Final means ± half their intervals, with the paired differences from a `baseline`."""
        summary = self.summary(metric, confidence=confidence)
        names = [run.name for run in self.runs]
        heading = text.METRIC_NAMES[metric] + " (partial)" * self.partial
        table = pd.DataFrame(
            {"Learner": names, heading: map(tables.with_interval, summary["mean"], summary.ci_high)}
        )
        if baseline is not None:
            paired = self.compare(baseline, metric, confidence=confidence)
            cells = dict(
                zip(
                    paired.index,
                    map(tables.with_interval, paired.difference, paired.ci_high),
                    strict=True,
                )
            )
            table[f"Difference from {baseline}"] = [cells.get(name, "") for name in names]
        return tables.render(table.assign(Seeds=summary.seeds.values), format)

    def best_runs(self) -> list[int]:
        """Each learner's place in `runs` with the fewest lost seeds, and then the least regret."""
        ranked = statistics.best_first(self._finals("regret"))
        return sorted(ranked.drop_duplicates("learner").index)

    def edges(self) -> list[str]:
        """A line for each learner whose best point ends an axis of three or more numbers.

        A lowest value of 0 is no such end, nor is one that only ties with a point inside.
        """
        return list(on_edges(self.runs, self._finals("regret")["mean"].tolist(), self.best_runs()))

    def best(self, seeds: int | Iterable[int] | None = None) -> "Result":
        """Each learner at the best point of its grid, run again on seeds that did not choose it.

        `seeds` is a count of fresh seeds, by default as many as before, or the seeds themselves.
        A `RunWarning` names the best points that are among the `edges`.
        """
        if self._rerun is None:
            raise ValueError(
                "A loaded result holds no learners to run. Call simulate with its store, and "
                "best() on that."
            )
        if not isinstance(seeds, Iterable):
            count = len(self.seeds) if seeds is None else checks.whole_number("seeds", seeds)
            seeds = np.setdiff1d(np.arange(len(self.seeds) + count), self.seeds)[:count].tolist()
        if len(shared := np.intersect1d(seeds := list(seeds), self.seeds)):
            raise ValueError(
                f"seeds must be fresh, but {shared[0]} helped to choose the best point."
            )
        for line in self.edges():
            warnings.warn(
                f"{line}: this best point is on the edge of its grid, so a better one may lie "
                "beyond. To find out, widen the grid.",
                RunWarning,
                stacklevel=2,
            )
        return self._rerun(self.best_runs(), seeds)

    @staticmethod
    def scaling(
        results: Mapping[Any, "Result"], metric: Metric = "regret", *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Final means against the keys of `results`, such as d, K or T, with fitted exponents."""
        sizes = checks.finite_array("The keys of results", list(results), "count")
        parts = [
            result.summary(metric, confidence=confidence)[["mean", "ci_low", "ci_high"]].assign(
                size=size, learner=[run.name for run in result.runs]
            )
            for size, result in zip(sizes, results.values(), strict=True)
        ]
        table = pd.concat(parts, ignore_index=True)
        fits = {
            name: statistics.exponent(rows["size"].values, rows["mean"].values)
            for name, rows in table.groupby("learner")
        }
        return (
            table.assign(exponent=table.learner.map(fits))
            .set_index(["learner", "size"])
            .rename_axis(columns=metric)
        )

    def plot(
        self,
        metric: str = "regret",
        *,
        ax: "Axes | None" = None,
        learners: Sequence[str] | None = None,
        band: Band = "ci",
        confidence: float = 0.95,
        log: bool = False,
        bounds: bool = False,
        order: Sequence[str] | None = None,
    ) -> "Axes":
        """Mean curves of a metric or a trace.

        Args:
            metric: "regret", "hindsight_regret", "loss", or the name of a trace.
            ax: Where to draw.
            learners: Which runs to show.
            band: The mean's confidence interval, or the 5% to 95% of seeds.
            confidence: The level of that interval.
            log: Whether both axes are logarithmic.
            bounds: Whether to draw the bounds of Theorems 16 and 43, where they apply.
            order: The labels in the order that gives them their styles. Pass the same list to
                every figure of a paper.
        """
        from jaxbandits import plots

        values = self.by_run(metric, learners)
        names = set(values["learner"].values.tolist())
        shown = {
            run.name: run.bound for run in self.runs if bounds and run.bound and run.name in names
        }
        if bounds and not shown:
            raise ValueError(
                "bounds=True needs a learner with a bound, such as CO2FTRL or Exp3Tensor, and "
                "losses whose own bounds are finite."
            )
        order = order or [run.name for run in self.runs]
        return plots.curves(
            values, ax=ax, band=band, confidence=confidence, log=log, bounds=shown, order=order
        )

    def boxplot(
        self,
        metric: Metric = "regret",
        *,
        ax: "Axes | None" = None,
        learners: Sequence[str] | None = None,
        order: Sequence[str] | None = None,
    ) -> "Axes":
        """Each run's spread over seeds at the horizon."""
        from jaxbandits import plots

        return plots.boxes(
            self.by_run(metric, learners), ax=ax, order=order or [run.name for run in self.runs]
        )

    def heatmap(
        self, learner: str | None = None, metric: Metric = "regret", *, ax: "Axes | None" = None
    ) -> "Axes":
        """The final mean over a grid's first two axes. Further axes take their best values."""
        from jaxbandits import plots

        table = self._grid_table(metric, None if learner is None else [learner])
        if table.learner.nunique() > 1:
            raise ValueError(
                f"learner must say which grid to draw: {', '.join(table.learner.unique())}."
            )
        return plots.heatmap(table, ax=ax)

    def sensitivity(
        self,
        name: str,
        metric: Metric = "regret",
        *,
        ax: "Axes | None" = None,
        learners: Sequence[str] | None = None,
        order: Sequence[str] | None = None,
    ) -> "Axes":
        """The final mean against one grid axis, with the others at their best values."""
        from jaxbandits import plots

        return plots.sensitivity(
            self._grid_table(metric, learners), name, ax=ax, order=order or self._labels()
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one .npz file, for `Result.load`."""
        manifest = Manifest(self.runs, self.seeds, self.rounds, self.provenance)
        result_file.write(Path(path).expanduser(), manifest, self._records)

    @classmethod
    def load(cls, path: str | os.PathLike[str], study: str | None = None) -> "Result":
        """A file of `save`, or a study in a store, finished or not: by default the last begun."""
        path = Path(path).expanduser()
        is_store = disk.patiently(path.is_dir)
        return cls(*(Store(path).load(study) if is_store else result_file.read(path)))

    def by_run(self, metric: str = "regret", learners: Sequence[str] | None = None) -> xr.DataArray:
        """A metric or trace with a `learner` for each run. A failed seed is NaN throughout."""
        reading = self._reading_name(metric)
        values = np.stack([self._sound(record, reading) for record in self._records])
        axes = {
            "learner": [run.name for run in self.runs],
            "seed": self.seeds,
            "round": self.rounds,
        }
        array = xr.DataArray(values, axes, list(axes), name=metric, attrs={"partial": self.partial})
        return array if learners is None else array.sel(learner=self._known(learners))

    def __repr__(self) -> str:
        table = self.summary()[["mean", "ci_low", "ci_high", "seeds"]].set_axis(
            [run.name for run in self.runs]
        )
        heading = (
            f"{'Partial result: r' if self.partial else 'R'}egret after {self.rounds[-1]:,} rounds"
        )
        return f"{heading}\n{table.to_string(float_format='{:,.1f}'.format, max_rows=30)}"

    def _labels(self) -> list[str]:
        return list(dict.fromkeys(run.learner for run in self.runs))

    def _known(self, learners: Sequence[str], choices: Sequence[str] | None = None) -> list[str]:
        known = dict.fromkeys(choices or [run.name for run in self.runs])
        names = [learners] if isinstance(learners, str) else list(learners)
        for name in names:
            if name not in known:
                raise ValueError(
                    f"This result has no learner {name!r}. {text.nearest(name, known)}"
                )
        return names

    def _names(self, prefix: str) -> list[str]:
        return list(
            dict.fromkeys(name for record in self._records for name in record.named(prefix))
        )

    def _reading(self, record: Record, name: str) -> np.ndarray:
        blank = np.broadcast_to(np.nan, (len(self.seeds), len(self.rounds)))
        return record.arrays.get(READINGS + name, blank)

    def _failed(self, record: Record) -> Bool[np.ndarray, " seeds"]:
        return (
            ~np.isfinite(self._reading(record, "regret")) & (self.rounds <= record.reached[:, None])
        ).any(1)

    def _reading_name(self, metric: str) -> str:
        name = metric if metric in text.METRIC_NAMES else TRACE + metric
        if (
            name not in ("regret", "loss")
            and (known := self._names(READINGS))
            and name not in known
        ):
            raise ValueError(
                f"metric must be one of {[one.removeprefix(TRACE) for one in known]}, got "
                f"{metric!r}. Hindsight regret needs finite contexts, and traces need traces=True."
            )
        return name

    def _sound(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        return np.where(self._failed(record)[:, None], np.nan, self._reading(record, name))

    def _finals(self, metric: Metric) -> pd.DataFrame:
        """A row for each run: its `learner`, its `point` as a dict, and its final interval."""
        name = self._reading_name(metric)
        finals = np.empty((len(self.seeds), len(self.runs)))
        for i, record in enumerate(self._records):
            finals[:, i] = self._sound(record, name)[:, -1]
        return pd.DataFrame(statistics.mean_interval(finals)).assign(
            learner=[run.learner for run in self.runs], point=[run.point for run in self.runs]
        )

    def _curves(self, name: str) -> xr.DataArray:
        array = self._labelled(READINGS + name, "round").assign_coords(round=self.rounds)
        return array.rename(name.removeprefix(TRACE))

    def _labelled(self, name: str, *last_axes: str) -> xr.DataArray:
        axes: dict[str, dict[Any, int]] = {"learner": {}}  # the place of each value on each axis
        for run in self.runs:
            for axis, value in {"learner": run.learner, **run.point}.items():
                places = axes.setdefault(axis, {})
                places.setdefault(value, len(places))
        found = [
            (run, record.arrays[name])
            for run, record in zip(self.runs, self._records, strict=True)
            if name in record.arrays
        ]
        like = found[0][1] if found else self._reading(self._records[0], name)
        values = np.full((*map(len, axes.values()), *like.shape), np.nan, like.dtype)
        for run, array in found:
            point = {"learner": run.learner, **run.point}
            values[
                tuple(
                    places[point[axis]] if axis in point else slice(None)
                    for axis, places in axes.items()
                )
            ] = array
        labels = {axis: list(places) for axis, places in axes.items()} | {"seed": self.seeds}
        return xr.DataArray(values, labels, [*labels, *last_axes])

    def _grid_table(self, metric: Metric, learners: Sequence[str] | None) -> pd.DataFrame:
        """The `_finals` of the gridded runs."""
        table = self._finals(metric)
        labels = self._labels() if learners is None else self._known(learners, self._labels())
        table = table[table.learner.isin(labels) & table.point.map(bool)]
        if table.empty:
            raise ValueError(
                "This plot needs a grid: pass jb.grid(learner, eta=[...]) to simulate."
            )
        return table.rename_axis(columns=metric)
