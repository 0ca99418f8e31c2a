"""What a simulation returns."""

import dataclasses
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits import statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Metric = Literal["regret", "hindsight_regret", "loss"]


class Run(NamedTuple):
    """One learner as it was really run, and the assumptions of its theorem that did not hold."""

    learner: str
    hyperparameters: dict[str, Any]
    notes: list[str]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Regret curves over (learner, seed, round). A seed is NaN once it has gone non-finite.

    Attributes:
        curves: `regret`, `loss` and, for finite contexts, `hindsight_regret`, in one dataset.
        runs: Each learner's hyperparameters and broken assumptions.
        history: With `history=True`, each round's `context`, `action` and K-vector `loss`.
        final_states: With `final_states=True`, each learner's last state, seeds first.
    """

    curves: xr.Dataset
    runs: list[Run]
    history: xr.Dataset | None = None
    final_states: dict[str, Any] | None = None

    @property
    def regret(self) -> xr.DataArray:
        """The summed mean losses, less those of the best policy for the rounds so far."""
        return self.curves["regret"]

    @property
    def hindsight_regret(self) -> xr.DataArray | None:
        """The realised losses, less those of each context's best action. Needs finite contexts."""
        return self.curves.get("hindsight_regret")

    @property
    def loss(self) -> xr.DataArray:
        """The summed realised losses of the actions played."""
        return self.curves["loss"]

    @property
    def failed_seeds(self) -> dict[str, list[int]]:
        """The seeds that went non-finite, for each learner that has any."""
        failed = ~np.isfinite(self.regret.isel(round=-1))
        seeds = {run.learner: failed.seed.values[failed.sel(learner=run.learner)] for run in self.runs}
        return {label: numbers.tolist() for label, numbers in seeds.items() if len(numbers)}

    def failures(self) -> list[str]:
        """A message for each entry of `failed_seeds`."""
        return [
            f"{label}: {len(seeds)} of {self.curves.sizes['seed']} seeds went non-finite and are "
            f"left out of the statistics: {', '.join(map(str, seeds[:20]))}"
            f"{', ...' * (len(seeds) > 20)}. A larger gamma, a smaller eta or float64 may help."
            for label, seeds in self.failed_seeds.items()
        ]

    def summary(self, metric: Metric = "regret", *, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each learner: statistics at the horizon, and the hyperparameters used."""
        final = self._metric(metric).isel(round=-1)
        rows = []
        for run in self.runs:
            values = final.sel(learner=run.learner)
            interval = statistics.mean_interval(values, confidence)
            row: dict[Any, Any] = {name: value.item() for name, value in interval.items()}
            row["failed_seeds"] = values.size - row["seeds"]
            row |= statistics.quantiles(values.values)
            taken = {*row, "notes", "learner"}
            row |= {name + "_" * (name in taken): v for name, v in run.hyperparameters.items()}
            rows.append(row)
        table = pd.DataFrame(rows, pd.Index([run.learner for run in self.runs], name="learner"))
        return table.assign(notes=[" ".join(run.notes) for run in self.runs])

    def plot(
        self,
        metric: Metric = "regret",
        *,
        ax: "Axes | None" = None,
        band: Literal["ci", "quantiles"] | None = "ci",
        confidence: float = 0.95,
        log: bool = False,
    ) -> "Axes":
        """Mean curves, with a band for the mean's confidence interval or the 5% to 95% of seeds."""
        from jaxbandits import plots

        return plots.curves(self._metric(metric), ax=ax, band=band, confidence=confidence, log=log)

    def boxplot(self, metric: Metric = "regret", *, ax: "Axes | None" = None) -> "Axes":
        """Each learner's spread over seeds at the horizon."""
        from jaxbandits import plots

        return plots.boxes(self._metric(metric), ax=ax)

    def _metric(self, metric: str) -> xr.DataArray:
        if metric not in self.curves:
            raise ValueError(
                f"metric must be one of {sorted(map(str, self.curves))}, got {metric!r}. "
                "Hindsight regret exists only for finite contexts."
            )
        return statistics.sound_seeds(self.curves[metric])

    def __repr__(self) -> str:
        table = self.summary()[["mean", "ci_low", "ci_high", "seeds"]]
        horizon = self.curves["round"].values[-1]
        return f"Regret after {horizon:,} rounds\n{table.to_string(float_format='{:,.1f}'.format)}"
