"""A study's numbers as plain arrays, with the seeds that failed told from those unfinished."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbandits.losses.log import BLOCKS, BY_BLOCK, TREND
from jaxbandits.metrics import TRACE
from jaxbandits.results.records import METRICS, STATE, Manifest, Record
from jaxbandits.support import labels, text

_NEED_A_STOP = "stopping_time", "simple_regret", "error"

_NO_HINDSIGHT = (
    "On a large problem, and for a learner that recommends, hindsight regret must be asked for "
    "before the run: give the environment hindsight=True, or run an experiment file that names it "
    "as a metric. It also needs finite contexts, an additive cost, no sleeping sub-actions, and on "
    "Routes no loss below 0."
)
_HOW_TO_GET = {
    "hindsight_regret": _NO_HINDSIGHT,
    "stopping_time": "It needs a learner that stops, such as ChernoffStopping(learner).",
    "error": "It needs a learner that recommends, such as EmpiricalBest(learner).",
}
_HOW_TO_GET["simple_regret"] = _HOW_TO_GET["error"]


class Curves(NamedTuple):
    """A metric or a trace of some runs. Those in `missing` have no statistics, for that reason.

    `by_block` and `is_rate` are what `statistics.mean_interval` needs.
    """

    metric: str
    learners: list[str]
    rounds: Int[np.ndarray, " recorded"]
    values: Float[np.ndarray, "learners seeds recorded"]
    partial: bool
    missing: Mapping[str, str] = {}
    by_block: Float[np.ndarray, "learners seeds recorded blocks"] | None = None
    is_rate: bool = False


class Measurements:
    """The records of one environment's runs, in the order of its manifest.

    Attributes:
        metric: The default one.
        searched_for: The metric that its searches improved, if it has any.
        log_rounds: If it replays a log, the most rounds that the log could give.
        own_metrics: For each metric of the user's, whether higher is better.
        rates: The metrics that are 0 or 1 for each seed.
        rows: If it draws the rows of a data set with replacement, their number.
        of_survivors: Whether statistics leave failed seeds out, where they are otherwise missing.
    """

    def __init__(
        self, manifest: Manifest, records: list[Record], of_survivors: bool = False
    ) -> None:
        self.of_survivors = of_survivors
        self.runs, self.seeds, self.rounds, provenance = manifest
        self.records, self.stationary = records, provenance.get("stationary", False)
        self.failure_of_set = provenance.get("failure", "")
        self.rows: int | None = provenance.get("rows")
        self.log_rounds: int | None = provenance.get("log_rounds")
        usual = "loss_per_round" if self.log_rounds else "regret"
        self.metric: str = provenance.get("metric", usual)
        self.searched_for: str | None = provenance.get("searched_for")
        self.rates: list[str] = ["error", *provenance.get("rates", ())]
        self.own_metrics: dict[str, bool] = provenance.get("higher_is_better", {})

    @property
    def names(self) -> list[str]:
        """Each run's name."""
        return [run.name for run in self.runs]

    @property
    def labels(self) -> list[str]:
        """Each learner's label, which the runs of its grid share."""
        return list(dict.fromkeys(run.learner for run in self.runs))

    @property
    def partial(self) -> bool:
        return any((record.reached < self.rounds[-1]).any() for record in self.records)

    def kept(self, prefix: str) -> list[str]:
        """What follows `prefix` in the names of the arrays that any run has."""
        return list(dict.fromkeys(name for record in self.records for name in record.named(prefix)))

    @property
    def metrics(self) -> list[str]:
        """Those that any run has, or before any has a result, those that all will have."""
        kept = [x for x in self.kept(METRICS) if x not in (BY_BLOCK, TREND) and TRACE not in x]
        derived = ["loss", "loss_per_round", *["dynamic_regret"] * (not self.log_rounds)]
        return list(dict.fromkeys([self.metric, *derived, *kept, *self.own_metrics]))

    def name_of(self, metric: str, allows_arrays: bool = False) -> str:
        """The name under which a metric or a trace is kept."""
        if self.log_rounds and metric.endswith("regret") and metric in text.METRIC_NAMES:
            raise ValueError(
                f"A log has no {metric}, as it does not tell what the other arms would have lost. "
                'Use metric="loss_per_round".'
            )
        if metric == "dynamic_regret" and not self.has_dynamic_regret:
            raise ValueError(
                "Some of these seeds were stored by a release that kept no dynamic regret. Run "
                "them again, with a new store or none."
            )
        name = metric if metric in (known := self.metrics) else TRACE + metric
        if self.kept(METRICS) and metric not in (names := known + self.kept(METRICS + TRACE)):
            hint = _HOW_TO_GET.get(metric, "Traces need traces=True.")
            raise ValueError(f"metric must be one of {names}, got {metric!r}. {hint}")
        if not allows_arrays and any(self.raw(one, name).ndim > 2 for one in self.records):
            raise ValueError(
                f"{metric!r} is an array, and statistics need a single number for each seed. Read "
                f"it from result.metrics[{metric!r}], or add a metric for one of its entries."
            )
        return "regret" if name == "dynamic_regret" and self.stationary else name

    def sign(self, metric: str) -> int:
        """−1 for a metric of which more is better, and otherwise 1."""
        return -1 if self.own_metrics.get(metric) else 1

    @property
    def has_dynamic_regret(self) -> bool:
        return self.stationary or not any(
            (np.isfinite(self.raw(one, "regret")) & np.isnan(self.raw(one, "dynamic_regret"))).any()
            for one in self.records
        )

    def raw(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        if name == "loss_per_round":
            played = np.fmin(self.rounds, self.raw(record, "stopping_time"))
            return self.raw(record, "loss") / played
        blank = np.broadcast_to(np.nan, (len(self.seeds), len(self.rounds)))
        return record.arrays.get(METRICS + name, blank)

    def played(self, record: Record) -> Bool[np.ndarray, "seeds recorded"]:
        return self.rounds <= record.reached[:, None]

    def broken(self, record: Record) -> Bool[np.ndarray, "seeds recorded"]:
        return ~np.isfinite(self.raw(record, self.metric)) & self.played(record)

    def failed(self, record: Record) -> Bool[np.ndarray, " seeds"]:
        return self.broken(record).any(1)

    def lacks_statistics(self, record: Record) -> bool:
        """Seeds do not fail at random, so the mean of the others is biased."""
        return not self.of_survivors and bool(self.failed(record).any())

    def sound(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        """`raw`, with the failed seeds NaN throughout."""
        return np.where(self.failed(record)[:, None], np.nan, self.raw(record, name))

    def counted(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        """What enters the statistics. A round in which some seed has no value has none either."""
        lacks = self.lacking(record, name).any(0) | self.lacks_statistics(record)
        return np.where(lacks, np.nan, self.sound(record, name))

    def lacking(self, record: Record, name: str) -> Bool[np.ndarray, "seeds recorded"]:
        """Where a seed that has played, and not failed, has no value."""
        values = self.raw(record, name)
        is_finite = np.isfinite(values).all(tuple(range(2, values.ndim)))
        return self.played(record) & ~self.failed(record)[:, None] & ~is_finite

    def unstopped(self, record: Record) -> Bool[np.ndarray, " seeds"]:
        """The seeds that have a stopping rule, and reached the horizon without stopping."""
        if METRICS + "stopping_time" not in record.arrays:
            return np.zeros(len(self.seeds), bool)
        return self.lacking(record, "stopping_time")[:, -1]

    def _filled(self, record: Record, name: str, value: float) -> Float[np.ndarray, " seeds"]:
        """The `counted` final values, with this one where a seed lacks one as it did not stop."""
        waiting = self.unstopped(record) & self.lacking(record, name)[:, -1]
        if name not in _NEED_A_STOP or self.lacks_statistics(record) or not waiting.any():
            return self.counted(record, name)[:, -1]
        return np.where(waiting, value, self.sound(record, name)[:, -1])

    def censored(self, record: Record, name: str) -> Float[np.ndarray, " seeds"]:
        """For quantiles: a stopping time past the horizon is infinite."""
        if name != "stopping_time":
            return self.counted(record, name)[:, -1]
        return self._filled(record, name, np.inf)

    def at_least(self, record: Record, name: str) -> Float[np.ndarray, " seeds"]:
        """A seed that has not stopped gets the least value that it could end with."""
        return self._filled(record, name, self.rounds[-1] * (name == "stopping_time"))

    def why_missing(self, record: Record, name: str) -> str:
        """Why a run has no final mean, if that is worth a note."""
        if self.lacks_statistics(record):
            return "failed"
        count = np.sum(self.unstopped(record) & self.lacking(record, name)[:, -1])
        return f"{count:,} not stopped" * bool(count)

    def by_block(
        self, record: Record, name: str
    ) -> Float[np.ndarray, "seeds recorded blocks"] | None:
        """On a log, a metric's residuals in each block of events; NaN where they were not kept."""
        if not self.log_rounds:
            return None
        if name not in ("loss", "loss_per_round") or METRICS + BY_BLOCK not in record.arrays:
            return np.broadcast_to(np.nan, (len(self.seeds), len(self.rounds), BLOCKS))
        residuals = record.arrays[METRICS + BY_BLOCK]
        return residuals if name == "loss" else residuals / self.rounds[:, None]

    def trends(self, name: str) -> Float[np.ndarray, "learners seeds recorded"]:
        """On a log, by how much the loss changes if each round is weighted by its number."""
        trends = np.array([self.raw(record, TREND) for record in self.records])
        return trends if name == "loss" else trends / self.rounds

    def curves(self, metric: str, learners: Sequence[str] | None = None) -> Curves:
        name, records = self.name_of(metric), dict(zip(self.names, self.records, strict=True))
        shown = self.names if learners is None else among(learners, records)
        values = np.array([self.counted(records[one], name) for one in shown])
        shape = len(shown), len(self.seeds), len(self.rounds)
        missing = {one: why for one in shown if (why := self.why_missing(records[one], name))}
        found = Curves(metric, shown, self.rounds, values.reshape(shape), self.partial, missing)
        found = found._replace(is_rate=name in self.rates)
        if not self.log_rounds:
            return found
        return found._replace(by_block=np.array([self.by_block(records[x], name) for x in shown]))

    def bounds(
        self, learners: Sequence[str] | None
    ) -> tuple[dict[str, list[float]], dict[str, str]]:
        """The runs' bounds and their labels. Points of a grid that share one give it once."""
        shown = self.names if learners is None else among(learners, self.names)
        firsts: dict[tuple[str, tuple[float, ...]], Any] = {}
        for run in self.runs:
            if run.bound and run.name in shown:
                firsts.setdefault((run.learner, tuple(run.bound)), run)
        runs, named = list(firsts.values()), {}
        for run in runs:
            is_alone = sum(other.learner == run.learner for other in runs) == 1
            source = f": bound of {run.theorem or 'its theorem'},\nfor the theorem's own tuning"
            named[run.name] = labels.joined(run.learner if is_alone else run.name, source)
        return {run.name: run.bound for run in runs}, named

    def final_states(self) -> dict[str, Any]:
        parts = (
            {name.removeprefix("/"): array for name, array in record.named(STATE).items()}
            for record in self.records
        )
        return {name: state.get("", state) for name, state in zip(self.names, parts, strict=True)}

    def failed_seeds(self) -> dict[str, list[int]]:
        failed = zip(self.names, map(self.failed, self.records), strict=True)
        return {name: self.seeds[mask].tolist() for name, mask in failed if mask.any()}

    def errors(self) -> dict[str, str]:
        records = zip(self.names, self.records, strict=True)
        return {name: record.error for name, record in records if record.error}


def among(learners: Sequence[str], choices: Iterable[str]) -> list[str]:
    """`learners` as a list, once each is found in `choices`."""
    known = {choice: choice for choice in choices}
    names = [learners] if isinstance(learners, str) else list(learners)
    for name in names:
        if name not in known:
            raise ValueError(f"This result has no learner {name!r}. {text.nearest(name, known)}")
    return [known[name] for name in names]
