"""Central differences on shared draws, one number at a time."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.gradients.programs import Plan
from jaxbandits.gradients.runs import Runs, Seeds, Slopes, Traced
from jaxbandits.gradients.scales import Scale
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.support.checks import holds, is_traced, namespace

_SHRINKING = (1, 1 / 6, 1 / 36)
_LEAST_SIZE = 0.1  # of a parameter that shows no size of its own, being 0 or near it
_LEAST_GAP = 0.02  # of the spread of an environment's array
_MOST_JITTERED = 64  # numbers
_ERRORS, _CURVATURE, _ENOUGH_CHANGED = 4, 0.02, 30


class Interval(NamedTuple):
    """The values between which each entry of an array is compared."""

    lower: Float[Any, "*shape"]
    upper: Float[Any, "*shape"]


def interval(x: Float[Any, "*shape"], scale: Scale, step: float) -> Interval:
    """A rate moves by the factor e^±step, and all else by ± step times its size."""
    xp = namespace(x)
    if scale.is_rate:
        lower, upper = x * math.exp(-step), xp.where(x == 0, step * _LEAST_SIZE, x * math.exp(step))
        if scale.is_probability:  # one above 1/2, such as a discount, in its distance from 1
            is_high = (x > 0.5) & (x < 1)
            lower = xp.where(is_high, 1 - (1 - x) * math.exp(step), lower)
            upper = xp.where(is_high, 1 - (1 - x) * math.exp(-step), upper)
    else:
        size = abs(x) if x.size == 1 else _weights(x) if scale.is_learners else _gaps(x)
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


def _intervals(x: Float[Any, "*shape"], scale: Scale, step: float) -> list[Interval]:
    """Where the size of a parameter's effect is not known: the usual step, two smaller ones, and
    for a number near 0 a last and larger one, which keeps to its side of 0.
    """
    found = [interval(x, scale, step * share) for share in _SHRINKING]
    has_size = scale.is_rate or (x.size > 1 and not scale.is_learners)
    if has_size or holds((abs(x) >= _LEAST_SIZE).all()):
        return found
    far = x + namespace(x).where(x < 0, -step, step) * _LEAST_SIZE * (abs(x) < _LEAST_SIZE)
    return [*found, _within(Interval(x, far), scale)]


def _at_ends(
    runs: Runs, each: dict[int, list[Interval]], traced: Traced, seeds: Seeds
) -> tuple[Float[Any, " seeds"], dict[int, Float[Any, "steps 2 size seeds"]]]:
    """The values where nothing moves, and where one entry is at one end. All run side by side."""
    xp = namespace(traced, seeds)
    ends = {i: xp.array(own).ravel() for i, own in each.items()}
    firsts = 1 + np.cumsum([0, *map(len, ends.values())])
    spans = dict(zip(ends, itertools.pairwise(firsts), strict=True))
    points, numbers = {}, np.arange(firsts[-1])[:, None, None]
    for i, (first, last) in spans.items():
        x = traced[i]
        is_moved = (first <= numbers) & (numbers < last)
        is_moved = is_moved & ((numbers - first) % x.size == np.arange(x.size))
        rest = x.ravel() + (numbers > 0) * _jitter(x, runs.scale(i), each[i][-1], i, seeds)
        rows = xp.where(
            is_moved, xp.pad(ends[i], (first, len(numbers) - last))[:, None, None], rest
        )
        points[i] = rows.reshape(*rows.shape[:2], *x.shape)
    plan = Plan(runs.program.owning(each), runs.method.metric)
    values = runs.at(plan, traced, seeds, points=points).value
    return values[0], {
        i: values[slice(*span)].reshape(len(each[i]), 2, traced[i].size, -1)
        for i, span in spans.items()
    }


def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> tuple[Any, Slopes]:
    """Each seed's value, and its slopes."""
    xp, scales = namespace(traced, seeds), {i: runs.scale(i) for i in moving}
    in_problem = not all(scale.is_learners for scale in scales.values())
    each = {i: _intervals(traced[i], scales[i], runs.method.step) for i in moving}
    each = {i: own[:1] if scales[i].is_rate and not in_problem else own for i, own in each.items()}
    values, pairs = _at_ends(runs, each, traced, seeds)
    widths = {i: xp.array([(x.upper - x.lower).ravel() for x in own]) for i, own in each.items()}
    steps = {i: _chosen(pairs[i][:, 1] - pairs[i][:, 0], widths[i]) for i in moving}
    if in_problem:
        # Bounds and default rates follow the losses, and their slopes cancel only at a like step.
        usual = len(_SHRINKING)
        least = xp.max(xp.concatenate([own % usual for own in steps.values()]))
        steps = {i: xp.where(own < usual, least, own) for i, own in steps.items()}
    found = {}
    for i, own in steps.items():
        chosen = own, np.arange(len(own))
        below, above = (_shares(runs, pairs[i][:, side][chosen]) for side in (0, 1))
        found[i] = ((above - below).T / widths[i][chosen]).reshape(-1, *traced[i].shape)
    return values, found


def _shares(runs: Runs, rows: Float[Any, "size seeds"]) -> Float[Any, "size seeds"]:
    """A risk is differenced as a whole."""
    risk, xp = runs.method.risk, namespace(rows)
    if risk.is_mean:
        return rows
    share = risk.shares if runs.method.wants_errors else lambda row: risk(row) + 0 * row
    return jax.vmap(share)(rows) if is_traced(rows) else xp.stack([*map(share, rows)])


def _jitter(
    x: Float[Any, "*shape"], scale: Scale, around: Interval, place: int, seeds: Seeds
) -> Any:
    """Moves the tied means of an environment apart, in each seed's own way, by up to a step.

    Otherwise each of three best arms would get half of the slope that they have together.
    """
    if scale.is_learners or not 2 < x.size <= _MOST_JITTERED:
        return 0
    is_tied = ((x[..., None] == x[..., None, :]).sum(-1) > 2).ravel()
    if holds(~is_tied.any()):
        return 0
    uniforms = _uniforms(x.size, np.uint32(place), seeds)
    uniforms = uniforms if is_traced(uniforms) else np.asarray(uniforms)
    return is_tied * ((around.lower - x).ravel() + (around.upper - around.lower).ravel() * uniforms)


def _drawn(count: int, place: Any, seeds: Seeds) -> Float[Array, "seeds count"]:
    source = jax.vmap(randomness.source, (0, None, None))(seeds, randomness.DIRECTIONS, place)
    return jax.vmap(lambda one: one.uniforms(count))(source)


_uniforms = safe_jit.jit(_drawn, static=1)


def _chosen(changes: Float[Any, "steps size seeds"], widths: Any) -> Int[Any, " size"]:
    """For each number, the largest step whose slope no smaller step contradicts.

    The larger step of a number near 0 counts only if the usual one changes few seeds.
    """
    xp, count = namespace(changes, widths), changes.shape[-1]
    each, changed = changes / widths[..., None], (changes != 0).sum(-1)
    means = each.mean(-1)

    def contradicts(small: int, large: int) -> Bool[Any, " size"]:
        # A small step's slopes have rare large values, which a sample may lack.
        variance = xp.maximum((each[small] - each[large]).var(-1), 6 * each[large].var(-1))
        allowed = _ERRORS * xp.sqrt(variance / count) + _CURVATURE * abs(means[small])
        return (changed[small] >= _ENOUGH_CHANGED) & (abs(means[small] - means[large]) > allowed)

    usual = list(range(min(len(widths), len(_SHRINKING))))
    order = [*range(len(usual), len(widths)), *usual]
    chosen = xp.zeros(widths.shape[1], int)
    for place, step in reversed(list(enumerate(order))):
        is_sound = xp.isfinite(means[step])
        if step not in usual:
            is_sound &= changed[0] < count / 4
        for smaller in order[place + 1 :]:
            is_sound &= ~contradicts(smaller, step)
        chosen = xp.where(is_sound, step, chosen)
    return chosen
