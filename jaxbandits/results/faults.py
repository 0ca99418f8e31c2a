"""Says what went wrong with a run's seeds, in which round, and what to try."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from jaxbandits.actions import ActionSet
from jaxbandits.game.causes import Cause
from jaxbandits.identity import parts
from jaxbandits.results.measurements import Measurements
from jaxbandits.results.records import METRICS, Record, Run

FAULT = "fault"
"""The array of a run with failed seeds that holds, for each seed, a round and a `Cause`."""

_ZERO = (
    "A uniform can be exactly 0, where log and ndtri are infinite: use jb.kernels.normals or "
    "jb.kernels.exponentials."
)
_OWN_SET = (
    "An action set of your own may have given something other than a 0/1 vector with at most m "
    "ones: try jb.testing.check_actions."
)
_OF_ENVIRONMENT = {
    Cause.CONTEXTS: f"The environment's contexts were not finite in round {{}}. {_ZERO}",
    Cause.LOSSES: f"The environment's losses were not finite in round {{}}. {_ZERO}",
    Cause.SUMS: "The environment's losses overflowed when summed, or its action set's minimise was "
    "not finite, in round {}. Scale the losses down.",
    Cause.SPENT: "The log had no event left in round {}. Shorten the horizon.",
    Cause.BOUNDS: "In round {}, a loss was outside the bounds that the loss process tells the "
    "learners. Widen its bounds.",
    Cause.NOT_STATIONARY: "The loss process has stationary = True, but by round {} its means had "
    "changed, and with them the best action. Set stationary = False.",
    Cause.INEXACT: "In round {}, the action played cost less than the one that the action set's "
    "minimise, or the cost's best, gives. So that is not exact, and regret cannot be measured "
    "against it.",
    Cause.NORM: "In round {}, a context was longer than max_norm. Raise it.",
}
_OF_LEARNER = {
    Cause.DECISION: "Its action or its marginals were not finite in round {}. Likely causes are "
    "NaN costs given to minimise, as from 0/0 or inf - inf; an overflow; or with_marginals on "
    "numbers that are no mean of actions.",
    Cause.ILLEGAL: "It played outside the action set in round {}. Take the action from "
    "problem.actions.minimise(costs), or sample one of the set's distributions.",
    Cause.ASLEEP: "It played a sleeping sub-action in round {}. Choose among round.available, as "
    "with problem.among_awake(costs, round.available).",
    Cause.STATE: "Its state held NaN from round {} on, as comes from 0/0 or inf - inf.",
}
_MAY_BE_THE_SET = (Cause.NONE, Cause.SUMS, Cause.INEXACT, Cause.DECISION, Cause.ILLEGAL)


def first(faults: Int[np.ndarray, "seeds 2"] | None) -> tuple[int, Cause]:
    """The earliest round among these seeds, and its cause; or 0 and `Cause.NONE`."""
    t, cause = min(
        (row for row in ([] if faults is None else faults.tolist()) if row[1]), default=(0, 0)
    )
    return t, Cause(cause)


def is_of_environment(cause: Cause) -> bool:
    return cause in _OF_ENVIRONMENT


def of_set(actions: ActionSet) -> str:
    """How the action set can make a seed fail, if it can."""
    return actions.failure or _OWN_SET * (not parts.is_builtin(type(actions)))


def _reported(measured: Measurements) -> Iterator[tuple[Run, Record]]:
    """A search tries wild settings, so it is at fault only if all are. Its first then speaks."""
    pairs = list(zip(measured.runs, measured.records, strict=True))
    sound = {
        run.learner
        for run, record in pairs
        if run.trial is not None
        and not (measured.failed(record) | measured.unstopped(record)).any()
    }
    return ((run, record) for run, record in pairs if not run.trial and run.learner not in sound)


def failures(measured: Measurements) -> Iterator[str]:
    for name, error in measured.errors().items():
        yield f"{name} did not finish, and the result is partial: {error}"
    for run, record in _reported(measured):
        if seeds := measured.seeds[failed := measured.failed(record)].tolist():
            others = " result.survivors() has those of the other seeds, which may be biased."
            yield (
                f"{run.name}: {len(seeds)} of {len(failed)} seeds failed: "
                f"{', '.join(map(str, seeds[:20]))}{', ...' * (len(seeds) > 20)}. "
                f"{explanation(measured, run, record)} Its mean, interval and comparisons are "
                f"missing.{others * (not failed.all())}"
            )


def cautions(measured: Measurements) -> Iterator[str]:
    """A sentence for each run with seeds that did not stop, no value, or a loop at its cap."""
    for run, record in _reported(measured):
        name, kept = run.name, record.named(METRICS)
        if (unstopped := measured.unstopped(record)).any():
            yield (
                f"{name}: {unstopped.sum():,} of {len(unstopped):,} seeds had not stopped by the "
                "horizon, so the means of what needs a stop, such as the stopping time, are "
                "missing. To get them, raise the horizon. If arms tie for the best, a search for "
                "the best one needs an epsilon to end."
            )
        for metric in sorted(kept.keys() & {"error", *measured.own_metrics}):
            bad = measured.lacking(record, metric)[:, -1] & ~(unstopped & (metric == "error"))
            why = " It recommended something outside the action set." * (metric == "error")
            if bad.any():
                yield (
                    f"{name}: {metric} is not finite for {bad.sum():,} seeds, such as "
                    f"{measured.seeds[bad][0]}, so its statistics are missing.{why}"
                )
        rounds = np.nan_to_num(kept.get("capped_rounds", [[0]])).max(1)
        if rounds.any():
            yield (
                f"{name} stopped resampling at its cap in {rounds.sum():,.0f} rounds of "
                f"{np.count_nonzero(rounds):,} seeds. Those estimates of a loss are too low. To "
                "avoid that, raise cap."
            )


def explanation(measured: Measurements, run: Run, record: Record) -> str:
    """Of the first failure in a run that has any."""
    found, by_set = record.arrays.get(FAULT), measured.failure_of_set
    t, cause = first(None if found is None else found[measured.failed(record)])
    seen_in = measured.rounds[measured.broken(record).any(0)][0]
    if not 0 < t <= seen_in:
        t, cause = seen_in, Cause.NONE
    unplaced = "Its state or its action held NaN by round {}, as comes from 0/0 or inf - inf."
    sentences = [(_OF_ENVIRONMENT | _OF_LEARNER).get(cause, unplaced).format(f"{t:,}")]
    if cause in (Cause.NONE, Cause.DECISION, Cause.STATE, Cause.SUMS):
        sentences.append(_remedies(run, of_learner=cause != Cause.SUMS))
    return " ".join(filter(None, [*sentences, by_set * (cause in _MAY_BE_THE_SET)]))


def _remedies(run: Run, of_learner: bool) -> str:
    """Beside no eta, a gamma need not be a rate of exploration."""
    names = run.hyperparameters if of_learner else {}
    remedies = {
        "a smaller eta": "eta" in names,
        "a larger gamma": "gamma" in names and "eta" in names,
        "a larger ridge": "ridge" in names,
        'precision="float64"': run.precision == "float32",
    }
    apt = [remedy for remedy, is_apt in remedies.items() if is_apt]
    return f"It may help to give {' or '.join(apt)}." * bool(apt)
