"""A study's numbers as plain arrays, with the seeds that failed told from those unfinished."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbandits.game.play import TRACE
from jaxbandits.losses.log import BLOCKS, BY_BLOCK, TREND
from jaxbandits.results import faults
from jaxbandits.results.records import READINGS, STATE, Manifest, Record, Run
from jaxbandits.support import labels, text

Metric = Literal[
    "regret", "hindsight_regret", "dynamic_regret", "loss", "loss_per_round", "skipped_rounds"
]

_ALWAYS = ("regret", "loss", "loss_per_round")


class Curves(NamedTuple):
    """A metric or a trace of some runs. The `failed` ones have no statistics, and are all NaN.

    On a log, `by_block` is what `statistics.mean_interval` needs.
    """

    metric: str
    learners: list[str]
    rounds: Int[np.ndarray, " recorded"]
    values: Float[np.ndarray, "learners seeds recorded"]
    partial: bool
    failed: Sequence[str] = ()
    by_block: Float[np.ndarray, "learners seeds recorded blocks"] | None = None


class Readings:
    """The records of one environment's runs, in the order of its manifest.

    Attributes:
        log_rounds: If it replays a log, the most rounds that the log could give.
        rows: If it draws the rows of a data set with replacement, their number.
        of_survivors: Whether statistics leave failed seeds out, where they are otherwise missing.
    """

    def __init__(
        self, manifest: Manifest, records: list[Record], of_survivors: bool = False
    ) -> None:
        self.of_survivors = of_survivors
        self.runs, self.seeds, self.rounds, provenance = manifest
        self.records, self.stationary = records, provenance.get("stationary", False)
        self._failure_of_set = provenance.get("failure", "")
        self.rows: int | None = provenance.get("rows")
        self.log_rounds: int | None = provenance.get("log_rounds")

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

    def name_of(self, metric: str) -> str:
        """The name under which a metric or a trace is kept."""
        name = metric if metric in text.METRIC_NAMES else TRACE + metric
        if self.log_rounds and name.endswith("regret") and metric in text.METRIC_NAMES:
            raise ValueError(
                f"A log has no {metric}, as it does not tell what the other arms would have lost. "
                'Use metric="loss_per_round".'
            )
        if name == "dynamic_regret":
            if not self.has_dynamic_regret:
                raise ValueError(
                    "Some of these seeds were stored by a release that kept no dynamic regret. Run "
                    "them again, with a new store or none."
                )
            return "regret" if self.stationary else name
        known = [one for one in self.kept(READINGS) if one not in (BY_BLOCK, TREND)]
        if name not in _ALWAYS and known and name not in known:
            derived = ["loss_per_round", *["dynamic_regret"] * (not self.log_rounds)]
            names = dict.fromkeys(one.removeprefix(TRACE) for one in [*known, *derived])
            raise ValueError(
                f"metric must be one of {list(names)}, got {metric!r}. Hindsight regret needs "
                "finite contexts, no sleeping sub-actions, and on Routes no loss below 0. Traces "
                "need traces=True."
            )
        return name

    @property
    def has_dynamic_regret(self) -> bool:
        return self.stationary or not any(
            (np.isfinite(self.raw(one, "regret")) & np.isnan(self.raw(one, "dynamic_regret"))).any()
            for one in self.records
        )

    def raw(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        if name == "loss_per_round":
            return self.raw(record, "loss") / self.rounds
        blank = np.broadcast_to(np.nan, (len(self.seeds), len(self.rounds)))
        return record.arrays.get(READINGS + name, blank)

    def _broken(self, record: Record) -> Bool[np.ndarray, "seeds recorded"]:
        played = self.rounds <= record.reached[:, None]
        return ~np.isfinite(self.raw(record, "loss" if self.log_rounds else "regret")) & played

    def failed(self, record: Record) -> Bool[np.ndarray, " seeds"]:
        return self._broken(record).any(1)

    def lacks_statistics(self, record: Record) -> bool:
        """Seeds do not fail at random, so the mean of the others is biased."""
        return not self.of_survivors and bool(self.failed(record).any())

    def sound(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        """`raw`, with the failed seeds NaN throughout."""
        return np.where(self.failed(record)[:, None], np.nan, self.raw(record, name))

    def counted(self, record: Record, name: str) -> Float[np.ndarray, "seeds recorded"]:
        """What enters the statistics."""
        return self.sound(record, name) + (np.nan if self.lacks_statistics(record) else 0)

    def by_block(
        self, record: Record, name: str
    ) -> Float[np.ndarray, "seeds recorded blocks"] | None:
        """On a log, a reading's residuals in each block of events; NaN where they were not kept."""
        if not self.log_rounds:
            return None
        if name not in ("loss", "loss_per_round") or READINGS + BY_BLOCK not in record.arrays:
            return np.broadcast_to(np.nan, (len(self.seeds), len(self.rounds), BLOCKS))
        residuals = record.arrays[READINGS + BY_BLOCK]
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
        failed = [one for one in shown if self.lacks_statistics(records[one])]
        found = Curves(metric, shown, self.rounds, values.reshape(shape), self.partial, failed)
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

    def failures(self) -> list[str]:
        stopped = [
            f"{name} did not finish, and the result is partial: {error}"
            for name, error in self.errors().items()
        ]
        pairs = zip(self.runs, self.records, strict=True)
        return stopped + [self._failure(*pair) for pair in pairs if self.failed(pair[1]).any()]

    def _failure(self, run: Run, record: Record) -> str:
        failed, found = self.failed(record), record.arrays.get(faults.FAULT)
        seeds, seen_in = self.seeds[failed].tolist(), self.rounds[self._broken(record).any(0)][0]
        why = faults.explanation(
            None if found is None else found[failed], seen_in, run, self._failure_of_set
        )
        others = " result.survivors() has those of the other seeds, which may be biased."
        return (
            f"{run.name}: {len(seeds)} of {len(self.seeds)} seeds failed: "
            f"{', '.join(map(str, seeds[:20]))}{', ...' * (len(seeds) > 20)}. {why} Its mean, "
            f"interval and comparisons are missing.{others * (not failed.all())}"
        )

    def caps(self) -> list[str]:
        """A sentence for each run in which a loop of the learner stopped at its cap."""
        counts = {
            name: np.nan_to_num(self.sound(one, "capped_rounds")).max(1)
            for name, one in zip(self.names, self.records, strict=True)
            if READINGS + "capped_rounds" in one.arrays
        }
        return [
            f"{name} stopped resampling at its cap in {rounds.sum():,.0f} rounds of "
            f"{np.count_nonzero(rounds):,} seeds. Those estimates of a loss are too low. To avoid "
            "that, raise cap."
            for name, rounds in counts.items()
            if rounds.any()
        ]


def among(learners: Sequence[str], choices: Iterable[str]) -> list[str]:
    """`learners` as a list, once each is found in `choices`."""
    known = {choice: choice for choice in choices}
    names = [learners] if isinstance(learners, str) else list(learners)
    for name in names:
        if name not in known:
            raise ValueError(f"This result has no learner {name!r}. {text.nearest(name, known)}")
    return [known[name] for name in names]
