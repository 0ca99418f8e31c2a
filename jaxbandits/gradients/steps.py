"""How far a difference moves each number."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.game import probes
from jaxbandits.gradients.runs import Runs, Traced
from jaxbandits.gradients.scales import Scale
from jaxbandits.identity import parts
from jaxbandits.support.checks import holds, namespace

SHRINKING = (1, 1 / 6, 1 / 36)
_NEAR_ZERO = (1, 1 / 8)
_LEAST_SIZE = 0.1  # of a parameter that shows no size of its own, being 0 or near it
_LEAST_GAP = 0.02  # of the spread of an environment's array
_SITUATIONS, _MOST_PROBED, _NUDGE = 32, 16, 0.01


class Interval(NamedTuple):
    """The values between which each entry of an array is compared."""

    lower: Float[Any, "*shape"]
    upper: Float[Any, "*shape"]


def interval(x: Float[Any, "*shape"], scale: Scale, step: float, reach: Any = np.inf) -> Interval:
    """A rate moves by the factor e^±step, and all else by ± step times its size or its `reach`."""
    xp = namespace(x, reach)
    if scale.is_rate:
        lower, upper = x * math.exp(-step), xp.where(x == 0, step * _LEAST_SIZE, x * math.exp(step))
        if scale.is_probability:  # one above 1/2, such as a discount, in its distance from 1
            is_high = (x > 0.5) & (x < 1)
            lower = xp.where(is_high, 1 - (1 - x) * math.exp(step), lower)
            upper = xp.where(is_high, 1 - (1 - x) * math.exp(-step), upper)
    else:
        size = abs(x) if x.size == 1 else _weights(x) if scale.is_learners else _gaps(x)
        size = xp.minimum(size, reach)
        if scale.is_probability:  # a step that is cut short on one side would not be central
            size = xp.where((x > 0) & (x < 1), xp.minimum(size, xp.minimum(x, 1 - x) / step), size)
        lower, upper = x - step * size, x + step * size
    return _within(Interval(lower, upper), scale)


def _within(given: Interval, scale: Scale) -> Interval:
    return Interval(*(x.clip(0, 1) for x in given)) if scale.is_probability else given


def _weights(x: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """Positive entries each have their own size. Others, such as a network's, share one."""
    xp = namespace(x)
    return xp.where((x > 0).all(), x, xp.maximum(xp.sqrt((x * x).mean()), _LEAST_SIZE))


def _gaps(x: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """The distance to the nearest other value in the row, as regret has a kink where means meet."""
    xp = namespace(x)
    spread = xp.ptp(x)
    spread = xp.where(spread > 0, spread, _LEAST_SIZE * xp.where(x.max() == 0, 1, abs(x).max()))
    order = xp.argsort(x, -1)
    rising, axis = xp.take_along_axis(x, order, -1), x.ndim - 1
    rises = xp.diff(rising, axis=axis, prepend=-np.inf) > 0
    falls = xp.diff(rising, axis=axis, append=np.inf) > 0
    below = xp.where(rises, xp.roll(rising, 1, axis), -np.inf)
    above = xp.where(falls, xp.roll(rising, -1, axis), np.inf)
    below = xp.maximum.accumulate(xp.where(below < rising, below, -np.inf), axis)
    above = xp.minimum.accumulate(xp.where(above > rising, above, np.inf)[..., ::-1], axis)
    nearest = xp.minimum(rising - below, above[..., ::-1] - rising)
    return xp.take_along_axis(nearest, xp.argsort(order, -1), -1).clip(_LEAST_GAP * spread, spread)


def _reach(runs: Runs, place: int, traced: Traced) -> Any:
    """How far each entry can typically move before another sub-action is the best.

    That is for an array of the losses that is not itself a table of means, such as a prior's.
    """
    program, x = runs.program, traced[place]
    is_table = x.size > 1 and not parts.user_defined(runs.outline.env.losses)
    if is_table or x.size > _MOST_PROBED or not program.paths[place].startswith("env.losses."):
        return np.inf
    xp = namespace(traced)
    nudges = -_NUDGE * xp.where(x == 0, -_LEAST_SIZE, x).ravel()

    def means(change: Any) -> Float[Any, "situations K"]:
        moved = traced | {place: (x + change).astype(x.dtype)}
        game = program.game(moved.get(i, one) for i, one in enumerate(runs.arrays))
        with program.in_its_precision():
            found = probes.mean_losses(game.problem, game.env.losses, _SITUATIONS)
        return found.astype(x.dtype)

    here, reaches = means(0), []
    best = here.argmin(1)[:, None]
    gaps = here - xp.take_along_axis(here, best, 1)
    for entry, nudge in enumerate(nudges):
        change = means(nudge * (np.arange(x.size) == entry).reshape(x.shape)) - here
        speeds = abs((change - xp.take_along_axis(change, best, 1)) / nudge)
        each = xp.where((gaps > 0) & (speeds > 0), gaps / speeds, np.inf).min(1)
        reaches.append(xp.sort(each)[xp.isfinite(each).sum() // 2])
    return xp.maximum(xp.stack(reaches).reshape(x.shape), _LEAST_GAP * abs(x))


def intervals(runs: Runs, place: int, traced: Traced) -> list[Interval]:
    """Where the size of a parameter's effect is not known: the usual step and two smaller ones.
    For a number near 0, two larger ones follow, which keep to its side of 0.
    """
    x, scale, step = traced[place], runs.scale(place), runs.method.step
    reach = _reach(runs, place, traced)
    found = [interval(x, scale, step * share, reach) for share in SHRINKING]
    has_size = scale.is_rate or (x.size > 1 and not scale.is_learners)
    if has_size or holds((abs(x) >= _LEAST_SIZE).all()):
        return found
    for share in _NEAR_ZERO:
        size = share * _LEAST_SIZE
        far = x + namespace(x).where(x < 0, -step, step) * size * (abs(x) < size)
        found.append(_within(Interval(x, far), scale))
    return found
