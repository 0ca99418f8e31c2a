"""Estimates of a fixed policy's loss from a log, without replay."""

from typing import Any, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import stats

from jaxbandits.contexts import FiniteContexts
from jaxbandits.contexts.finite import blocks
from jaxbandits.data import columns, logging_policy
from jaxbandits.game.environment import Environment
from jaxbandits.losses.log import Log
from jaxbandits.results import statistics
from jaxbandits.support import checks

_FOLDS = 5
_DEVIATIONS, _MOST_UNSEEN = 5, 0.1  # by which the mean weight may miss 1


def evaluate(log: Environment, target: Any, *, confidence: float = 0.95) -> pd.DataFrame:
    """The mean loss of a fixed policy, estimated in three ways from every event of a log.

    Take an event with context x, whose arm a had propensity p and loss ℓ. Its weight under the
    target policy π is w = π(a|x)/p. The estimates are inverse propensity scoring, its
    self-normalised version, and the doubly robust estimate:

        ips    mean(w ℓ)                                     Horvitz and Thompson (1952)
        snips  sum(w ℓ) / sum(w)                             Swaminathan and Joachims (2015)
        dr     mean(Σ_k π(k|x) q(x, k) + w (ℓ − q(x, a)))    Dudík, Langford and Li (2011)

    q is a ridge regression for each arm. It is cross-fitted: each fifth of the events is predicted
    from the other four. The intervals are Student's t intervals, for "snips" by the delta method.
    They widen if the losses are skewed or the weights do not average 1, as docs/logs.md describes.

    Args:
        log: What `from_log` returned.
        target: The policy's probability of each arm: a row for each event, in the order given to
            `from_log`, or one row for all. Columns are matched by name, or taken in the order of
            `log.names`. The policy must not have been fitted to this log's losses.
        confidence: The level of the intervals.

    Returns:
        The rows "ips", "snips" and "dr", with the columns `mean`, `ci_low`, `ci_high` and
        `effective_sample_size`, which is sum(w)² / sum(w²).

    >>> import jaxbandits as jb
    >>> log = jb.data.from_log(None, actions=[0, 1] * 500, losses=[1.0, 0.0] * 500)
    >>> jb.data.evaluate(log, [0.25, 0.75])["mean"].round(3).to_dict()
    {'ips': 0.25, 'snips': 0.25, 'dr': 0.25}
    """
    events = checks.instance("log", log, Environment, "jb.data.from_log(...)").log
    if events is None:
        raise ValueError("log must come from jb.data.from_log. For this one, use jb.simulate.")
    policy = _policy(target, events, list(log.names))
    losses, count = events.losses, len(events.losses)
    weights = policy[np.arange(count), events.arms] / events.propensities
    unseen, excess = _imbalance(weights, confidence)
    modelled, fitted = _cross_fitted(cast(FiniteContexts, log.contexts), events, policy)
    normalised = weights @ losses / weights.sum()
    terms = {
        "ips": weights * losses,
        "snips": normalised + weights * (losses - normalised) / weights.mean(),
        "dr": modelled + weights * (losses - fitted),
    }
    found = statistics.mean_interval(np.column_stack([*terms.values()]), confidence)
    table = pd.DataFrame(found, pd.Index(terms, name="estimator"))[["mean", "ci_low", "ci_high"]]
    relative, least, most = weights / weights.max(), losses.min(), losses.max()
    size = relative.sum() ** 2 / (relative @ relative)
    # A sample may lack a rare loss altogether. For 0/1 losses, this gives Wilson's bound.
    skew = stats.norm.ppf((1 + confidence) / 2) ** 2 * (least + most - 2 * normalised) / (2 * size)
    half_width = table.ci_high - table["mean"]
    below, above = (max(x, 0) + np.hypot(half_width, max(x, 0)) for x in (-skew, skew))
    # The unseen share may lose anything in the range. IPS counts it as 0, and counts any excess.
    spare = excess * np.array([max(abs(least), abs(most)), 0, 0])
    below += spare + unseen * np.array([max(-least, 0), most - least, most - least])
    above += spare + unseen * np.array([max(most, 0), most - least, most - least])
    ends = {"ci_low": table["mean"] - below, "ci_high": table["mean"] + above}
    return table.assign(**ends, effective_sample_size=size)


def _policy(target: Any, events: Log, names: list[str]) -> Float[np.ndarray, "events K"]:
    """The target's probabilities, checked, with the events in the log's own order."""
    if isinstance(target, pd.Series | dict):  # an arm that is left out is never played
        target = {str(name): value for name, value in target.items()}
        target = pd.DataFrame([dict.fromkeys(names, 0) | target])
    is_indexed = isinstance(target, pd.DataFrame) and len(target) == events.given
    if (
        is_indexed
        and events.index is not None
        and not np.array_equal(cast(Any, columns.index_digest(target)), events.index)
    ):
        raise ValueError(
            "target and the log have different indexes. To pair rows by index, pass "
            "target.loc[frame.index]; to pair them by position, pass target.to_numpy()."
        )
    policy = logging_policy.by_arm("target", target, names)
    policy = np.atleast_2d(checks.finite_array("target", policy, "events, K", "K"))
    if policy.shape not in ((1, events.K), (events.given, events.K)):
        raise ValueError(
            f"target must have a probability for each of the {events.K} arms, in one row or in a "
            f"row for each of the {events.given:,} events given to from_log, dropped ones too; "
            f"got shape {np.shape(target)}. For a "
            "policy that picks one arm, give np.eye(K)[picks]. If the log never played some arms, "
            "list them all in from_log's argument arms."
        )
    checks.refuse_entries("target", policy, policy < 0, "must be probabilities")
    if (is_off := np.abs(policy.sum(1) - 1) > 1e-3).any():
        row = is_off.argmax()
        raise ValueError(f"target's row {row} must sum to 1, got {policy[row].sum():g}.")
    count = len(events.arms)
    policy = (
        np.broadcast_to(policy, (count, events.K)) if len(policy) == 1 else policy[events.places]
    )
    offers = events.offers
    if offers is not None and (is_absent := (policy > 0) & ~offers.sets[offers.which]).any():
        event, k = np.argwhere(is_absent)[0]
        raise ValueError(
            f"target plays arm {names[k]} in event {events.places[event]}, where it was not "
            "available. Give such arms the probability 0."
        )
    is_forced = (events.propensities == 1) & (policy[np.arange(count), events.arms] < 1 - 1e-3)
    if is_forced.mean() > 1 / np.sqrt(count) / 10:  # fewer are lost in the sampling error
        raise ValueError(
            f"In {is_forced.sum():,} events the log's propensity is 1, and target plays other "
            "arms, of which the log tells nothing. Leave those events out, or follow the log there."
        )
    return policy


def _imbalance(weights: Float[np.ndarray, " events"], confidence: float) -> tuple[float, float]:
    """How far the mean weight may be below 1, and above 1. Each is 0 unless it is significant."""
    mean, error = weights.mean(), weights.std() / np.sqrt(len(weights))
    if abs(mean - 1) > max(_DEVIATIONS * error, _MOST_UNSEEN):
        cause = "The log hardly ever played as target does, or the" if mean < 1 else "The"
        raise ValueError(
            f"The weights of target have a mean of {mean:.3g}, where 1 is expected, so this log "
            f"cannot evaluate it. {cause} propensities are wrong."
        )
    found = statistics.mean_interval(weights, confidence)
    low, high = float(found["ci_low"]), float(found["ci_high"])
    return (1 - low) * (high < 1), (high - 1) * (low > 1)


def _cross_fitted(
    contexts: FiniteContexts, events: Log, policy: Float[np.ndarray, "events K"]
) -> tuple[Float[np.ndarray, " events"], Float[np.ndarray, " events"]]:
    """For each event, the predicted loss of the policy, and that of the arm played."""
    count, d = len(events.arms), contexts.d
    spreads = np.sqrt(np.maximum(np.diag(contexts.covariance) - contexts.mean**2, 0))
    spreads = np.where(spreads > 1e-7 * contexts.max_norm, spreads, np.inf)

    def design(which: Int[np.ndarray, " n"]) -> Float[np.ndarray, "n d+1"]:
        standard = (contexts.points[events.rows[which]] - contexts.mean) / spreads
        return np.column_stack([standard, np.ones(len(which))])

    def parts(which: Int[np.ndarray, " n"]) -> list[Int[np.ndarray, " _"]]:
        return [which[rows] for rows in blocks(len(which), d + events.K)]

    folds = np.random.RandomState(0).permutation(count) % _FOLDS  # noqa: NPY002
    sums, sizes = np.bincount(folds, events.losses, _FOLDS), np.bincount(folds, minlength=_FOLDS)
    levels = (sums.sum() - sums) / (count - sizes)  # towards which each fold's fits shrink
    thetas, ridge = np.zeros((_FOLDS, d + 1, events.K)), np.diag([*[10.0 * d] * d, 1.0])
    for k in range(events.K):
        grams, moments = np.zeros((_FOLDS, d + 1, d + 1)), np.zeros((_FOLDS, d + 1))
        own = np.flatnonzero(events.arms == k)
        for fold in range(_FOLDS):
            for which in parts(own[folds[own] == fold]):
                x = design(which)
                grams[fold] += x.T @ x
                moments[fold] += events.losses[which] @ x
        grams, moments = grams.sum(0) - grams, moments.sum(0) - moments
        centred = moments - levels[:, None] * grams[:, -1]
        thetas[..., k] = np.linalg.solve(grams + ridge, centred[..., None])[..., 0]
    modelled, fitted = np.empty((2, count))
    for fold in range(_FOLDS):
        for which in parts(np.flatnonzero(folds == fold)):
            predicted = levels[fold] + design(which) @ thetas[fold]
            predicted = predicted.clip(events.losses.min(), events.losses.max())
            modelled[which] = (policy[which] * predicted).sum(1)
            fitted[which] = predicted[np.arange(len(which)), events.arms[which]]
    return modelled, fitted
