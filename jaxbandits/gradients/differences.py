"""Central differences on shared draws, one number at a time."""

import itertools
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.gradients.programs import Plan
from jaxbandits.gradients.runs import Found, Runs, Seeds, Traced
from jaxbandits.gradients.scales import Scale
from jaxbandits.gradients.steps import SHRINKING, Interval, intervals
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.support.checks import holds, is_traced, namespace

_MOST_JITTERED = 64  # numbers
_ERRORS, _CURVATURE, _ENOUGH_CHANGED = 4, 0.02, 30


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


def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> Found:
    xp, scales = namespace(traced, seeds), {i: runs.scale(i) for i in moving}
    in_problem, usual = not all(scale.is_learners for scale in scales.values()), len(SHRINKING)
    each = {i: intervals(runs, i, traced) for i in moving}
    each = {i: own[:1] if scales[i].is_rate and not in_problem else own for i, own in each.items()}
    values, pairs = _at_ends(runs, each, traced, seeds)
    widths = {i: xp.array([(x.upper - x.lower).ravel() for x in own]) for i, own in each.items()}
    steps = {i: _chosen(pairs[i][:, 1] - pairs[i][:, 0], widths[i]) for i in moving}
    if in_problem:
        # Bounds and default rates follow the losses, and their slopes cancel only at a like step.
        least = xp.max(xp.concatenate([own * (own < usual) for own in steps.values()]))
        steps = {i: xp.where(own < usual, least, own) for i, own in steps.items()}
    found, is_rare = {}, {i: (own >= usual).reshape(traced[i].shape) for i, own in steps.items()}
    for i, own in steps.items():
        chosen = own, np.arange(len(own))
        below, above = (_shares(runs, pairs[i][:, side][chosen]) for side in (0, 1))
        found[i] = ((above - below).T / widths[i][chosen]).reshape(-1, *traced[i].shape)
    return Found(values, found, is_rare)


def _shares(runs: Runs, rows: Float[Any, "size seeds"]) -> Float[Any, "size seeds"]:
    """A risk is differenced as a whole."""
    shares = runs.method.risk.shares
    return jax.vmap(shares)(rows) if is_traced(rows) else np.stack([*map(shares, rows)])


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

    A larger step of a number near 0 counts only if the usual one changes few seeds.
    """
    xp, count = namespace(changes, widths), changes.shape[-1]
    each, changed = changes / widths[..., None], (changes != 0).sum(-1)
    means = each.mean(-1)

    def contradicts(small: int, large: int) -> Bool[Any, " size"]:
        # A small step's slopes have rare large values, which a sample may lack.
        variance = xp.maximum((each[small] - each[large]).var(-1), 6 * each[large].var(-1))
        allowed = _ERRORS * xp.sqrt(variance / count) + _CURVATURE * abs(means[small])
        return (changed[small] >= _ENOUGH_CHANGED) & (abs(means[small] - means[large]) > allowed)

    usual = list(range(min(len(widths), len(SHRINKING))))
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
