"""What a log says of the policy that made it, and whether its actions bear that out."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxbandits.contexts.finite import blocks
from jaxbandits.support import checks

_DEVIATIONS = 5  # by which an arm's weighted count may miss its mean
_DEVIATIONS_BY_FEATURE = 6  # there are many more of these tests
_FALSE_ALARMS = 1e-6  # the probability that a sound log goes so long without some arm
_OFFERS = "If some arms were not on offer in some events, give available."


class LoggingPolicy(NamedTuple):
    """For each event: the arm `played`, its propensity, and the arms `offered`, if not all were.

    `floors` has the least propensity of an arm on offer. If only the played arm's is known, it is
    the most that this can be.
    """

    played: Int[np.ndarray, " events"]
    propensities: Float[np.ndarray, " events"]
    floors: Float[np.ndarray, " events"]
    offered: Bool[np.ndarray, "events K"] | None

    @property
    def least(self) -> float:
        return float(self.floors.min())

    def of(self, events: Int[np.ndarray, " kept"]) -> "LoggingPolicy":
        return LoggingPolicy(*(None if one is None else one[events] for one in self))  # type: ignore[arg-type]


def require_length(name: str, given: Any, count: int) -> None:
    if len(given) != count:
        raise ValueError(
            f"{name} must have a row for each of the {count:,} actions, got {len(given):,}."
        )


def by_arm(name: str, given: Any, names: list[str]) -> Any:
    """A data frame's columns in the order of the arms. If those are numbered, it may be so."""
    if sparse.issparse(given):
        return given.toarray()
    if not isinstance(given, pd.DataFrame):
        return given
    table = given.rename(columns=lambda title: str(title).strip())
    if table.shape[1] == 1:
        return table.iloc[:, 0]
    if set(table.columns) == set(names):
        return table[names]
    if names != list(map(str, range(len(names)))) and not isinstance(given.columns, pd.RangeIndex):
        raise ValueError(
            f"{name} must have a column named for each arm, {names[:10]}; got "
            f"{list(table.columns[:10])}."
        )
    return table


def read(
    propensities: Any, available: Any, played: Int[np.ndarray, " events"], names: list[str]
) -> LoggingPolicy:
    K, events = len(names), np.arange(len(played))
    offered = None if available is None else _offered(available, played, names)
    counts = np.full(len(played), K) if offered is None else offered.sum(1)
    if propensities is None:
        return LoggingPolicy(played, 1 / counts, 1 / counts, offered)
    given = by_arm("propensities", propensities, names)
    given = checks.finite_array("propensities", given, "events", "events, K")
    require_length("propensities", given, len(played))
    checks.refuse_entries("propensities", given, given > 1, "must be probabilities, at most 1")
    if given.ndim == 1:
        checks.refuse_entries("propensities", given, given <= 0, "must be above 0")
        others = np.where(counts > 1, (1 - given) / np.maximum(counts - 1, 1), 1)
        if counts.max() > 1 and not others[counts > 1].any():
            raise ValueError(
                "propensities are all 1, so the log never explored, and tells nothing of the arms "
                "that it did not play. Only a log of randomised choices can judge another policy."
            )
        # Rounding may print 1/3 as 0.334 or the like, which leaves too little for the others.
        floors = np.where(others < 0.99 * given, others, given)
        return LoggingPolicy(played, given, floors, offered)
    if given.shape[1] != K:
        raise ValueError(
            f"propensities must have one number for each event, or a row of K = {K}; got shape "
            f"{given.shape}. If some arms were never played, list them all in arms."
        )
    if (is_off := np.abs(given.sum(1) - 1) > 0.01).any():
        row = is_off.argmax()
        raise ValueError(
            f"propensities[{row}] must be a row that sums to 1, got {given[row].sum():g}."
        )
    is_offered = np.ones(K, bool) if offered is None else offered
    if (is_zero := (given <= 0) & is_offered).any():
        raise ValueError(
            "propensities must be above 0, as a log tells nothing of an arm that it could not "
            f"play, but propensities{np.argwhere(is_zero)[0].tolist()} is not. To keep learners "
            "and targets from such arms, give available=propensities > 0."
        )
    rule = "must be 0 for an arm that is not available"
    checks.refuse_entries("propensities", given, (given != 0) & ~is_offered, rule)
    floors = given.min(1, where=is_offered, initial=1)
    return LoggingPolicy(played, given[events, played], floors, offered)


def _offered(
    available: Any, played: Int[np.ndarray, " events"], names: list[str]
) -> Bool[np.ndarray, "events K"] | None:
    table = np.asarray(by_arm("available", available, names), order="C")
    if table.shape != (wanted := (len(played), len(names))):
        raise ValueError(
            f"available must have a row for each event and a column for each arm, {wanted}; got "
            f"{table.shape}. If some arms were never played, list them all in arms."
        )
    if not ((offered := table == 1) | (table == 0)).all():
        raise ValueError("available must hold only True and False, or 1 and 0.")
    if not (was_offered := offered[np.arange(len(played)), played]).all():
        row = was_offered.argmin()
        raise ValueError(
            f"available says that arm {names[played[row]]} was not on offer in event {row}, where "
            f"it was played. Its columns must be in the order {names[:10]}."
        )
    return None if offered.all() else offered


def require_fit(
    policy: LoggingPolicy, features: Float[np.ndarray, "events d"], names: list[str], is_given: bool
) -> None:
    """A log with a tiny propensity passes, as nearly anything could happen in it."""
    if not policy.least:
        return
    if not (misfit := _misfit(policy, features, names) or _absence(policy, names)):
        return
    if is_given:
        raise ValueError(
            f"The propensities do not fit the actions: weighted by them, {misfit}. Any estimate "
            f"would be biased. Check them, and keep them and the arm out of the features. {_OFFERS}"
        )
    raise ValueError(
        f"The log is not uniform, so any estimate would be biased: {misfit}. Give propensities, "
        f"and keep the arm and its loss out of the features. {_OFFERS}"
    )


def _misfit(
    policy: LoggingPolicy, features: Float[np.ndarray, "events d"], names: list[str]
) -> str:
    """Where arm k is on offer, w = [k was played]/p has the mean 1, whatever the features, and a
    variance of at most 1/least − 1. This says where it plainly has not.
    """
    count, K = len(policy.played), len(names)
    weights = sparse.csc_array(
        (1 / policy.propensities, (policy.played, np.arange(count))), (K, count)
    )
    offers = np.full(K, count) if policy.offered is None else policy.offered.sum(0)
    totals, variance = weights.sum(1), max(1 / policy.least - 1, 1e-9)
    slack = _DEVIATIONS * np.sqrt(offers * variance) + 2 * variance
    if (excess := np.abs(totals - offers) - slack).max() > 0:
        k = excess.argmax()
        return (
            f"arm {names[k]} is played {totals[k] / offers[k]:.2f} times as often as it should be"
        )
    sums, seen, bound = np.zeros((3, K, features.shape[1]))
    mean = features.mean(0)
    for rows in blocks(np.broadcast_to(0.0, (count, max(K, features.shape[1])))):
        centred, own = features[rows] - mean, weights[:, rows]
        squares = np.square(centred)
        on_offer = (
            np.ones((1, len(centred))) if policy.offered is None else 1.0 * policy.offered[rows].T
        )
        sums += own @ centred - on_offer @ centred
        seen += (own.power(2) - 2 * own) @ squares + on_offer @ squares
        bound += variance * on_offer @ squares
    is_off = np.abs(sums) > _DEVIATIONS_BY_FEATURE * np.sqrt(np.maximum(seen, bound))
    if (is_off := (is_off & (np.ptp(features, axis=0) > 0)).any(1)).any():
        return f"whether arm {names[is_off.argmax()]} is played depends on the features"
    return ""


def _absence(policy: LoggingPolicy, names: list[str]) -> str:
    """An arm that arrived late or was withdrawn leaves a long stretch in which it is not played."""
    played, count = policy.played, len(policy.played)
    if np.count_nonzero(np.diff(played)) < len(names) or policy.least >= 1:  # sorted by arm
        return ""
    longest = math.log(_FALSE_ALARMS / count) / math.log1p(-policy.least)
    order = np.argsort(played, kind="stable")
    for k, plays in enumerate(
        np.split(order, np.bincount(played, minlength=len(names)).cumsum()[:-1])
    ):
        ends = np.concatenate([[-1], plays, [count]])
        offers = ends + 1
        if policy.offered is not None:
            offers = np.append(0, policy.offered[:, k].cumsum())[np.minimum(ends + 1, count)]
        if (lengths := np.diff(offers) - 1).max() > longest:
            i = lengths.argmax()
            return (
                f"arm {names[k]} is never played from event {ends[i] + 1:,} to event "
                f"{ends[i + 1] - 1:,} (if the rows are only sorted, shuffle them)"
            )
    return ""
