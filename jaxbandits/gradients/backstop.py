"""Holds a score-function gradient that was chosen by default to what plain runs show.

Smooth code does not make it usable. A recurrence can magnify its variance without bound, and it
misses the effect of actions that are too rare to be drawn.
"""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float

from jaxbandits.gradients import directions, steps
from jaxbandits.gradients.runs import Found, Runs, Seeds, Traced
from jaxbandits.support.checks import is_traced, namespace

_ERRORS, _CURVATURE, _ROUGH = 4, 0.1, 0.5
_NOISIER_THAN_DIFFERENCES = 16  # in variance
_NOISE_OF_DIRECTIONS, _LEAST_SPREAD = 6, 0.05  # the variance of a step's change, over the metric's
# A recurrent network's score has heavy tails, and is then still the better one to train on.
_NOISIER_THAN_DIRECTIONS = 100


def against_differences(score: Found, paired: Found) -> Found:
    """For each array the score, unless the differences contradict it or have far less noise."""
    slopes, is_replaced = {}, {}
    for i, theirs in paired.slopes.items():
        if i in score.slopes:
            is_replaced[i] = ~_stands(score.slopes[i], theirs, paired.is_rare[i])
            slopes[i] = namespace(is_replaced).where(is_replaced[i], theirs, score.slopes[i])
    return Found(None, slopes, is_replaced=is_replaced)


def _stands(
    ours: Float[Any, "seeds *shape"],
    theirs: Float[Any, "seeds *shape"],
    is_rare: Bool[Any, "*shape"],
) -> Bool[Any, ""]:
    xp, size = namespace(ours, theirs), abs(theirs.mean(0))
    allowed = _ERRORS * xp.sqrt((ours - theirs).var(0) / len(ours)) + _CURVATURE * size
    allowed = xp.where(is_rare, xp.minimum(allowed, _ROUGH * size), allowed)
    agrees = abs((ours - theirs).mean(0)) <= allowed
    is_quiet = ours.var(0) <= _NOISIER_THAN_DIFFERENCES * (theirs.var(0) + size**2)
    is_silent = ~xp.isfinite(size) | (theirs == 0).all(0)  # as when no seed has changed
    return (xp.isfinite(ours).all(0) & (is_silent | (agrees & is_quiet))).all()


def against_directions(
    runs: Runs, score: Found, moving: tuple[int, ...], traced: Traced, seeds: Seeds, values: Any
) -> Found:
    """The score, unless it is far noisier than directions would be. Only then are those run."""
    xp, shares = namespace(traced, seeds), runs.method.risk.shares(values)
    most = _NOISE_OF_DIRECTIONS * xp.maximum(shares.var(), (_LEAST_SPREAD * shares.mean()) ** 2)
    most *= _NOISIER_THAN_DIRECTIONS
    most = xp.where(most == 0, xp.finfo(most.dtype).max, most)  # directions would see nothing
    noises = []
    for i in moving:
        lower, upper = steps.interval(traced[i], runs.scale(i), runs.method.step)
        noises.append((score.slopes[i].var(0) * (upper - lower) ** 2).ravel())
    is_replaced = ~(xp.concatenate(noises).mean() <= most) & xp.isfinite(most)
    kept = {i: score.slopes[i] for i in moving}

    def other() -> Any:
        found = directions.slopes(runs, moving, traced, seeds).slopes
        return {i: x.astype(kept[i].dtype) for i, x in found.items()}

    if is_traced(is_replaced):
        slopes = lax.cond(jnp.asarray(is_replaced), other, lambda: kept)
    else:
        slopes = other() if is_replaced else kept
    return Found(None, slopes, is_replaced=dict.fromkeys(moving, is_replaced))
