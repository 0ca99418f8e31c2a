"""Tests whether a log's actions are consistent with its propensities.

Where arm k is available and has propensity p, the weight [k was played]/p has mean 1, in any group
of events that does not depend on the actions. Too much weight means that the propensities are
wrong. If only the played arms' propensities are known, too little weight may also mean that the
arm's propensity was tiny in that group.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from jaxbandits.contexts.finite import blocks
from jaxbandits.data.logging_policy import LoggingPolicy

_DEVIATIONS = 5.5  # by which a weighted count may miss its mean
_FALSE_ALARMS = 1e-6  # the probability that a sound log goes so long without some arm
_FEW_PROPENSITIES = 20  # a log with no more follows a fixed design, and lets no arm fade away
_FIXES = (
    "If some arms were not available in some events, give available. If the rows are sorted by "
    "anything but time, shuffle them. A feature that was known only after the action belongs in "
    "drop."
)


def lacking(
    policy: LoggingPolicy,
    features: Float[np.ndarray, "events d"],
    titles: Sequence[str],
    names: list[str],
    is_given: bool,
) -> str:
    """Raises if the propensities are wrong. Otherwise says where some arm is missing, if any is.

    A log with a missing arm cannot be replayed, but it can evaluate a policy that avoids that arm.
    """
    excess, shortfall = _misfits(policy, features, titles, names)
    shortfall = _absence(policy, names) or shortfall
    may_fade = len(np.unique(policy.propensities)) > _FEW_PROPENSITIES or not policy.least
    is_unplayed = len(np.unique(policy.played)) < len(names)
    if not excess and (not shortfall or (is_given and (may_fade or is_unplayed))):
        return shortfall
    if is_given:
        raise ValueError(
            f"The propensities do not fit the actions: weighted by them, {shortfall or excess}. "
            f"Any estimate would be biased. See that they are right, and not rounded. {_FIXES}"
        )
    raise ValueError(
        f"The log is not uniform, so any estimate would be biased: {shortfall or excess}. Give "
        f"propensities. {_FIXES}"
    )


def _least(policy: LoggingPolicy) -> float:
    """The smallest propensity, ignoring the zeros that a few forced events imply."""
    return policy.least or float(policy.propensities.min())


def _misfits(
    policy: LoggingPolicy,
    features: Float[np.ndarray, "events d"],
    titles: Sequence[str],
    names: list[str],
) -> tuple[str, str]:
    """Describes the worst excess and the worst shortfall of any arm's weighted count.

    It looks at all events, at each part of the log, and at the low, middle and high values of each
    feature.
    """
    count, K = len(policy.played), len(names)
    low, middle, high = np.quantile(features[:: -(-count // 10_000)], [0.25, 0.5, 0.75], axis=0)
    middle = np.where(middle < features.max(0), middle, features.min(0))  # as for a 0/1 feature
    places = ["", *(f" in part {i} of 4 of the log" for i in range(1, 5))]
    places += [f" for some values of {title}" for title in titles] * 4

    def groups(rows: slice) -> Bool[np.ndarray, "block groups"]:
        x, part = features[rows], 4 * np.arange(*rows.indices(count)) // count
        is_inner = (low <= x) & (x <= high)
        by_time = part[:, None] == np.arange(4)
        return np.column_stack([part >= 0, by_time, x > middle, x <= middle, is_inner, ~is_inner])

    # Capping can only lower the mean, and keeps one huge weight from hiding an excess.
    whole, events = 1 / policy.propensities, (policy.played, np.arange(count))
    capped = np.minimum(whole, max(count**0.5, K))
    weights = [sparse.csc_array((x, events), (K, count)) for x in (whole, capped, capped**2)]
    sums, offers = np.zeros((3, K, len(places))), np.zeros((K, len(places)))
    for rows in blocks(count, max(K, len(places))):
        members = 1.0 * groups(rows)
        sums += [one[:, rows] @ members for one in weights]
        offers += members.sum(0) if policy.offered is None else policy.offered[rows].T @ members
    totals, lower, squares = sums
    variance = max(1 / _least(policy) - 1, 1e-9)
    seen = np.maximum(squares - 2 * lower + offers, 1)
    scores = (lower - offers) / np.sqrt(seen), (offers - totals) / np.sqrt(offers * variance + 1)

    def worst(score: Float[np.ndarray, "K groups"]) -> str:
        score = score[:, :1] if score[:, 0].max() > _DEVIATIONS else score
        k, group = np.unravel_index(score.argmax(), score.shape)
        if score[k, group] <= _DEVIATIONS:
            return ""
        share = totals[k, group] / offers[k, group]
        return f"arm {names[k]} is played {share:.2f} times as often as it should be{places[group]}"

    return worst(scores[0]), worst(scores[1])


def _absence(policy: LoggingPolicy, names: list[str]) -> str:
    """An arm that arrived late or was withdrawn leaves a long stretch in which it is not played."""
    played, count = policy.played, len(policy.played)
    if (least := _least(policy)) >= 1:
        return ""
    longest = math.log(_FALSE_ALARMS / count) / math.log1p(-least)
    firsts = np.bincount(played, minlength=len(names)).cumsum()[:-1]
    for k, plays in enumerate(np.split(np.argsort(played, kind="stable"), firsts)):
        ends = np.concatenate([[-1], plays, [count]])
        offers = ends + 1
        if policy.offered is not None:
            offers = np.append(0, policy.offered[:, k].cumsum())[np.minimum(ends + 1, count)]
        if (lengths := np.diff(offers) - 1).max() > longest:
            i = lengths.argmax()
            return (
                f"arm {names[k]} is never played from event {ends[i] + 1:,} to event "
                f"{ends[i + 1] - 1:,}"
            )
    return ""
