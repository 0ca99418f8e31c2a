"""What a league returns: scores, their statistics, a table and a heat map."""

from __future__ import annotations

import base64
import html
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from jaxbandits.leagues.playing import Outcome
from jaxbandits.leagues.suites import POINTS, VERSION
from jaxbandits.results import statistics, tables
from jaxbandits.results.measurements import among
from jaxbandits.results.paper import TUNED
from jaxbandits.support import labels
from jaxbandits.support.lazy import pd, xr

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "jaxbandits league"  # in every table and picture, so that a later one may replace it
_TAIL = 0.05
_METRICS = {"fixed-budget": "simple regret", "fixed-confidence": "stopping time"}


class League:
    """The standings of one suite.

    A learner's score on a problem is its mean regret divided by that of uniform play. So 0 is the
    best policy, and 1 is no better than not learning. For identification, simple regret or stopping
    time takes the place of regret.

    Attributes:
        suite: The suite's name.
        version: That of the suites. Scores of different versions cannot be compared.
        yours: For the label of each of your learners, the hyperparameters that were tuned.
        scores: The scores over (problem, learner), which are NaN where a learner cannot play or has
            failed. Learners go by their mean ranks, but those that can play under half of the
            problems come last.
    """

    def __init__(
        self,
        suite: str,
        outcomes: dict[str, dict[str, Outcome]],
        seconds: dict[str, float],
        yours: dict[str, list[str]],
    ) -> None:
        self.suite, self.version, self.yours, self._seconds = suite, VERSION, yours, seconds
        self._uniform = np.array([one.finals for one in outcomes["Uniform"].values()], float)
        self._problems, self._outcomes = list(outcomes["Uniform"]), outcomes
        means = self._by_problem(lambda label: self._ratios(label).mean(1))
        plays = self._by_problem(self._plays)
        self._ranks = means.fillna(np.inf).where(plays).rank(axis=1)
        # Or a problem that few can play would give them all good ranks.
        stretch = (len(outcomes) - 1) / np.maximum(plays.sum(axis=1) - 1, 1)
        self._mean_ranks = 1 + (self._ranks - 1).mul(stretch, axis=0).mean()
        order = pd.DataFrame({"few": plays.mean() < 0.5, "rank": self._mean_ranks})
        self._labels = labels.restored(order.sort_values(["few", "rank"]).index, outcomes)
        axes = {"problem": self._problems, "learner": self._labels}
        self.scores = xr.DataArray(means[self._labels].values, axes, list(axes), "score")

    def _by_problem(self, column: Any) -> pd.DataFrame:
        return pd.DataFrame({label: column(label) for label in self._outcomes}, self._problems)

    def _plays(self, label: str) -> np.ndarray:
        return np.array([one.finals is not None for one in self._outcomes[label].values()])

    def _ratios(self, label: str) -> Float[np.ndarray, "problems seeds"]:
        """Each seed's value, over the mean of uniform play."""
        blank = np.full(self._uniform.shape[1], np.nan)
        rows = [blank if x.finals is None else x.finals for x in self._outcomes[label].values()]
        return np.array(rows, float) / self._uniform.mean(1, keepdims=True)

    def _linearised(self, label: str) -> Float[np.ndarray, "problems seeds"]:
        """By the delta method: their mean is the score, and their spread gives its interval."""
        ratios = self._ratios(label)
        return ratios - ratios.mean(1, keepdims=True) * (self._ratios("Uniform") - 1)

    def _worst(self, label: str) -> Float[np.ndarray, " problems"]:
        ratios = np.sort(self._ratios(label))
        return ratios[:, -round(_TAIL * ratios.shape[1]) :].mean(1)

    def _untuned(self, label: str) -> Float[np.ndarray, " problems"]:
        return np.array([x.untuned for x in self._outcomes[label].values()]) / self._uniform.mean(1)

    def _baseline(self, given: str | None) -> str:
        label = given or [*self.yours, *self._labels][0]
        return among([label if label in self._labels else label.removesuffix(TUNED)], self._labels)[
            0
        ]

    def summary(self, baseline: str | None = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each learner, with its means over the `problems` that it can play.

        `difference` is its score less that of `baseline`, on the problems that both can play. The
        baseline is by default your learner, or without one the leader. Intervals are paired by
        seed, and cover the luck of the scoring seeds but not that of the tuning. `worst_5_percent`
        is the mean of the worst 5% of the seeds, `untuned` the score of the learner as it was
        given, and `seconds` the time of one seed's round on one core of this machine.
        """
        baseline, rows = self._baseline(baseline), []
        for label in self._labels:
            plays, values = self._plays(label), self._linearised(label)
            both = plays & self._plays(baseline)
            gaps = (values - self._linearised(baseline))[both].sum(0) / (both.sum() or np.nan)
            rows.append(
                {
                    "mean_rank": self._mean_ranks[label],
                    **_intervals(values[plays].mean(0), gaps, confidence),
                    "worst_5_percent": self._worst(label)[plays].mean(),
                    "untuned": self._untuned(label)[plays].mean(),
                    "tuned": any(one.tried > 1 for one in self._outcomes[label].values()),
                    "seconds": self._seconds[label],
                    "problems": int(plays.sum()),
                }
            )
        return pd.DataFrame(rows, pd.Index(self._labels, name="learner"))

    def details(self, baseline: str | None = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """As `summary`, with a row for each problem and learner.

        `settings` are those that the search chose, and are empty if the learner did best as it was
        given. `note` says why a score is missing.
        """
        reference, parts = self._linearised(self._baseline(baseline)), {}
        for label in self._labels:
            values, outcomes = self._linearised(label), self._outcomes[label].values()
            columns = {
                "rank": self._ranks[label].values,
                **_intervals(values.T, (values - reference).T, confidence),
                "worst_5_percent": self._worst(label),
                "untuned": self._untuned(label),
                "settings": [dict(one.settings) for one in outcomes],
                "note": [one.note for one in outcomes],
            }
            parts[label] = pd.DataFrame(columns, self._problems)
        rows = pd.MultiIndex.from_product(
            [self._problems, self._labels], names=["problem", "learner"]
        )
        return pd.concat(parts).swaplevel().reindex(rows)

    def _cells(self, baseline: str | None) -> tuple[pd.DataFrame, list[str]]:
        baseline = self._baseline(baseline)
        head = ["Learner", "Mean rank", "Score", "Difference", "Worst 5%", "Untuned", "ns a round"]
        body = [
            (
                labels.joined(label, TUNED * row.tuned),
                f"{row.mean_rank:.1f}",
                tables.with_interval(row.score, row.ci_high if label != "Uniform" else np.nan),
                tables.with_interval(row.difference, row.difference_high) * (label != baseline),
                _short(row.worst_5_percent),
                _short(row.untuned) * row.tuned,
                f"{float(f'{row.seconds * 1e9:.2g}'):,.0f}",
                row.problems,
            )
            for label, row in zip(self._labels, self.summary(baseline).itertuples(), strict=True)
        ]
        note = [
            f"{self.title}. Each column is a mean over the problems that a learner can play.",
            f"A score is {self._metric} divided by that of uniform play, ± half its 95% interval.",
            labels.joined("The difference is from ", baseline, ", paired by seed and problem."),
            f"Tuned: on each problem, the best of {POINTS} settings on other seeds.",
        ]
        for label, names in self.yours.items():
            tuned = f" was tuned in: {', '.join(names)}." if names else " declares nothing to tune."
            note.append(labels.joined(label, tuned))
        return pd.DataFrame(body, columns=[*head, "Problems"], dtype=object), note

    @property
    def _metric(self) -> str:
        return _METRICS.get(self.suite, "regret")

    @property
    def title(self) -> str:
        """The suite and its version, to cite."""
        return f"The {MARK}: {self.suite}, version {self.version}"

    def table(self, format: tables.Format = "latex", *, baseline: str | None = None) -> str:
        """The `summary`, as "latex", "markdown" or "csv"."""
        cells, note = self._cells(baseline)
        return tables.render(cells, format, note)

    def plot(self) -> Figure:
        """A heat map of the scores, with the best mean rank on top and your learners in bold."""
        from jaxbandits.plots import standings

        plays = self._by_problem(self._plays)[self._labels].values.T
        scores = pd.DataFrame(self.scores.values.T, columns=self._problems)
        legend = f"{self._metric.capitalize()} divided by that of uniform play"
        return standings.heatmap(scores, plays, self._labels, [*self.yours], legend)

    def __repr__(self) -> str:
        cells, note = self._cells(None)
        shown = cells.set_index("Learner").rename_axis(None).to_string()
        return "\n".join([shown, "", *note])

    def _repr_html_(self) -> str:
        from matplotlib import pyplot

        (figure := self.plot()).savefig(image := io.BytesIO(), format="png")
        pyplot.close(figure)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        cells, note = self._cells(None)
        table = cells.to_html(index=False, classes=["tex2jax_ignore", "mathjax_ignore"])
        caption = html.escape(" ".join(note))
        return f'<img alt="Heat map of the scores" src="{source}">{table}<p>{caption}</p>'


def _intervals(scores: np.ndarray, gaps: np.ndarray, confidence: float) -> dict[str, Any]:
    """Both have the seeds first."""
    own, gap = (statistics.mean_interval(one, confidence) for one in (scores, gaps))
    names = "score", "ci_low", "ci_high", "difference", "difference_low", "difference_high"
    values = (one[key][()] for one in (own, gap) for key in ("mean", "ci_low", "ci_high"))
    return dict(zip(names, values, strict=True))


def _short(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.3f}"
