"""Holds an environment to what its author declares: on samples before a run, and in each round."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.contexts import Contexts, Sampler
from jaxbandits.game import causes, probes
from jaxbandits.game.causes import Cause, Tests
from jaxbandits.game.environment import Environment
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness
from jaxbandits.losses import Adaptive, LossProcess, Prior
from jaxbandits.problem import LossBounds, Problem, Step
from jaxbandits.support import checks

SITUATIONS, DRAWN_LOSSES = 64, 2**19
_ROUNDING = 1e-5
# A right mean passes this test of Bernstein's form but for a probability of about 1e-9.
_SIGMAS, _RARE_EVENTS = 6.5, 20
_MOST_EXCESS_NOISE = 1.25


def _nested(part: Any, kind: type) -> list[Any]:
    return [one for one in parts.nodes(part) if isinstance(one, kind)]


def _declares(process: LossProcess) -> bool:
    return isinstance(process, Adaptive | Prior) or not parts.is_builtin(type(process))


def has_declared_losses(env: Environment) -> bool:
    """Whether the bounds, or `stationary`, rest on the user's word."""
    return any(map(_declares, _nested(env.losses, LossProcess)))


def _has_declared_norm(contexts: Contexts) -> bool:
    return any(
        one.is_bounded if isinstance(one, Sampler) else not parts.is_builtin(type(one))
        for one in _nested(contexts, Contexts)
    )


def in_round(env: Environment, problem: Problem, first_state: Any, step: Step) -> Tests:
    """`first_state` is that of the losses, before round 1."""
    tests, is_long = {}, _is_too_long(env.contexts, step.context.x)
    if _has_declared_norm(env.contexts):
        tests[Cause.NORM] = is_long
    if has_declared_losses(env):
        is_outside = _is_outside(problem.bounds, step.losses) | _is_outside(
            problem.bounds, step.means
        )
        # A context past an estimated norm excuses its losses.
        tests[Cause.BOUNDS] = is_outside.any() & ~is_long
    is_built_in = all(parts.is_builtin(type(one)) for one in _nested(env.losses, LossProcess))
    if env.losses.stationary and not is_built_in:
        first = env.losses.mean(first_state, jnp.int32(1), step.context)
        best, at_first = (env.cost.best(env.actions, means) for means in (step.means, first))
        tests[Cause.NOT_STATIONARY] = causes.beats(env.cost, step.means, best, at_first)
    return tests


def _is_too_long(contexts: Contexts, x: Float[Array, "*K d"]) -> Bool[Array, ""]:
    return jnp.square(x).sum(-1).max() > contexts.max_norm**2 * (1 + 3 * _ROUNDING)


def _is_outside(bounds: LossBounds, losses: Float[Array, "*n"]) -> Bool[Array, "*n"]:
    size = jnp.where(jnp.isfinite(bounds.magnitude), bounds.magnitude, 1 + jnp.abs(losses))
    return (losses < bounds.lowest - _ROUNDING * size) | (
        losses > bounds.highest + _ROUNDING * size
    )


class _Sample(NamedTuple):
    """Many draws of the losses, in each of some states, rounds and contexts.

    Attributes:
        first_means: Those of the same state and context, in round 1.
        linear_means: xᵀΘ.
        bias: The draws' average, less `means`.
        variance: That of the draws.
        outside: Whether the least draw, the greatest or the mean is past the bounds.
    """

    means: Float[Any, "*n K"]
    first_means: Float[Any, "*n K"]
    linear_means: Float[Any, "*n K"] | None
    column_norms: Float[Any, "*n columns"] | None
    extremes: Float[Any, "*n 3 K"]
    outside: Bool[Any, "*n 3 K"]
    bias: Float[Any, "*n K"]
    variance: Float[Any, "*n K"]


def require_true(
    env: Environment, problem: Problem, situations: int = SITUATIONS, drawn: int = DRAWN_LOSSES
) -> None:
    """Raise a `ValueError` if about so many `drawn` losses belie a declaration."""
    if not has_declared_losses(env):
        return
    losses, K = env.losses, env.actions.K
    uniforms = losses.draws(problem)
    count = max(drawn // (situations * max(K, uniforms)), 16) if uniforms else 1
    rounds = probes.spread_rounds(problem, losses, situations)
    name = next(type(x).__name__ for x in _nested(losses, LossProcess) if _declares(x))
    with checks.explaining_traces(name):
        sample = probes.evaluated(_sample, problem, losses, rounds, count)
    with np.errstate(all="ignore"):  # what is not finite passes here, and fails its seed
        for fault in _faults(sample, rounds, count, losses, problem.bounds):
            raise ValueError(f"{name} {fault}")


def _sample(problem: Problem, losses: LossProcess, rounds: Int[Array, " n"], count: int) -> _Sample:
    def one(point: tuple[Array, Array]) -> _Sample:
        seed, t = point
        _, state, context = probes.situation(problem, losses, seed, t)
        width = losses.draws(problem)
        uniforms = randomness.source(seed, randomness.LOSSES, t).uniforms(count * width)
        draws = probes.each_seed(
            lambda row: jnp.asarray(losses.sample(problem, state, t, context, row), float),
            uniforms.reshape(count, width),
        )
        means, theta = jnp.asarray(losses.mean(state, t, context), float), losses.theta(state, t)
        extremes = jnp.stack([draws.min(0), draws.max(0), means])
        outside = _is_outside(problem.bounds, extremes)
        outside = outside.at[2].set(_is_outside(problem.bounds.typical, means))
        return _Sample(
            means,
            losses.mean(state, jnp.int32(1), context),
            None if theta is None else context.x @ theta,
            None if theta is None else jnp.linalg.norm(theta.reshape(len(theta), -1), axis=0),
            extremes,
            outside & jnp.isfinite(extremes) & ~_is_too_long(problem.contexts, context.x),
            (draws - means).mean(0),
            (draws - means).var(0),
        )

    return lax.map(one, (jnp.arange(len(rounds), dtype=jnp.uint32), rounds))


def _first(mask: Bool[np.ndarray, "*n"]) -> list[list[int]]:
    """The index of the first true entry, if there is one."""
    return np.argwhere(mask)[:1].tolist()


def _faults(
    sample: _Sample,
    rounds: Int[np.ndarray, " n"],
    count: int,
    losses: LossProcess,
    bounds: LossBounds,
) -> Iterator[str]:
    """Each completes a sentence that begins with the name of the process."""
    means = sample.means
    rounding = _ROUNDING * np.abs(means).max(initial=0, where=np.isfinite(means))
    for i, row, k in _first(sample.outside):
        told = bounds.typical if row == 2 else bounds
        fix = "Raise its bound." if isinstance(losses, Adaptive) else "Widen its bounds."
        yield (
            f"gives sub-action {k} a {'mean ' * (row == 2)}loss of {sample.extremes[i, row, k]:g} "
            f"in round {rounds[i]:,}, outside the bounds [{told.lowest:g}, {told.highest:g}] that "
            f"learners are told. {fix}"
        )
    for i, k in _first(losses.stationary & (abs(means - sample.first_means) > rounding)):
        yield (
            f"has stationary = True, but the mean of sub-action {k} is "
            f"{sample.first_means[i, k]:g} in round 1 and {means[i, k]:g} in round {rounds[i]:,}. "
            "Set stationary = False."
        )
    if sample.linear_means is not None:
        for i, k in _first(abs(means - sample.linear_means) > 10 * rounding + 1e-7):
            yield (
                f"has a mean of {means[i, k]:g} for sub-action {k} in round {rounds[i]:,}, but x @ "
                f"theta is {sample.linear_means[i, k]:g}. Define theta only for linear losses."
            )
    if not losses.misreports:
        yield from _biases(sample, count, bounds, rounding)
    if _declares(losses):
        yield from _sizes(sample, bounds, isinstance(losses, Adaptive))


def _biases(sample: _Sample, count: int, bounds: LossBounds, rounding: float) -> Iterator[str]:
    """In each situation, and for each sub-action over all of them."""
    spread = np.abs(sample.extremes - sample.means[:, None])
    reach = bounds.highest - bounds.lowest
    if not math.isfinite(reach):
        reach = 2 * spread.max(initial=0.5, where=np.isfinite(spread))
    each = sample.means, sample.bias, sample.variance
    pooled = [x.mean(0, keepdims=True) for x in each]
    for (means, bias, variance), n in ((each, count), (pooled, count * len(sample.means))):
        allowed = _SIGMAS * np.sqrt(variance / n) + _RARE_EVENTS * reach / n if count > 1 else 0
        for i, k in _first(np.isfinite(bias) & (abs(bias) > allowed + rounding)):
            yield (
                f"has a sample that disagrees with its mean: for sub-action {k} the mean is "
                f"{means[i, k]:.4g}, and the samples average {means[i, k] + bias[i, k]:.4g}. "
                "Regret counts the mean, so make them agree. If the samples are corrupted on "
                "purpose, give the class misreports = True."
            )


def _sizes(sample: _Sample, bounds: LossBounds, is_adaptive: bool) -> Iterator[str]:
    """The norms of Θ and the scale of the noise, where they were given."""
    found = {}
    if (norms := sample.column_norms) is not None:
        if is_adaptive or bounds.column_norm != bounds.magnitude:
            found["column_norm"] = norms.max(), 1 + _ROUNDING
        if bounds.has_matrix_norm:
            found["matrix_norm"] = np.linalg.norm(norms, axis=1).max(), 1 + _ROUNDING
    if not (bounds.heavy_tails or is_adaptive) and sample.variance.any():
        found["noise_scale"] = math.sqrt(sample.variance.mean()), _MOST_EXCESS_NOISE
    for name, (value, slack) in found.items():
        if math.inf > value > slack * getattr(bounds, name):
            yield (
                f"tells learners that {name} is {getattr(bounds, name):g}, but it reaches "
                f"{value:.4g}. Raise its {'bound' if is_adaptive else name}."
            )
