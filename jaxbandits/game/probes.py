"""Runs a small function of a study's parts on the CPU, before the study itself."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array, Float, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.identity import parts, traces
from jaxbandits.kernels import branches, randomness, safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.trees import as_traced, as_wide_as, in_working_precision, is_data
from jaxbandits.losses import LossProcess
from jaxbandits.losses.base import first_state
from jaxbandits.problem import Problem
from jaxbandits.support import checks

_KEPT = 32  # compiled programs
_MOST_PLAYED = 64  # rounds, to reach a state of an adaptive adversary


@dataclasses.dataclass(frozen=True)
class _Trace:
    key: Any
    jaxpr: Any = dataclasses.field(compare=False)


def evaluated(function: Callable[..., Any], *arguments: Any) -> Any:
    """The results as NumPy arrays. It compiles only if the trace is new, whatever the data.

    With traced arguments, it joins the caller's trace.
    """
    if checks.is_traced(arguments):
        return function(*as_traced(arguments))
    data, rest = eqx.partition(arguments, is_data)
    data = jax.tree.map(in_working_precision, data)
    with jax.core.eval_context(), on_host(), jax.default_matmul_precision("highest"):
        safe_jit.forget_other_precision()
        if parts.user_defined(arguments):
            results = _traced_anew(lambda data: function(*eqx.combine(data, rest)), data)
        else:
            leaves, structure = jax.tree.flatten(rest)
            results = _built_in(function, structure, tuple(leaves))(data)
    return jax.tree.map(np.asarray, results)


@functools.lru_cache(maxsize=_KEPT)
def _built_in(function: Callable[..., Any], structure: Any, leaves: Any) -> Callable[[Any], Any]:
    rest = jax.tree.unflatten(structure, leaves)
    return safe_jit.jit(lambda data: function(*eqx.combine(data, rest)), 0, safe_jit.HASTY)


def _traced_anew(function: Callable[[Any], Any], data: Any) -> Any:
    with safe_jit.usual_promotion():
        traced, shapes = jax.make_jaxpr(safe_jit.retraced(function), return_shape=True)(data)
    checks.refuse_hidden(traced.consts)
    traced = safe_jit.detached(traced)
    untracked: list[str] = []
    key = traces.fingerprint(traced, untracked)
    trace = _Trace(object() if untracked else key, traced)
    results = interruptible(_compiled(trace), *jax.tree.leaves(data))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


@functools.lru_cache(maxsize=_KEPT)
def _compiled(trace: _Trace) -> Callable[..., Any]:
    return safe_jit.jit(core.jaxpr_as_fun(trace.jaxpr), 0, safe_jit.HASTY)


def spread_rounds(problem: Problem, losses: LossProcess, count: int) -> Int[np.ndarray, " count"]:
    """Early rounds and late ones, the first and the last among them."""
    last = min(problem.horizon, _MOST_PLAYED) if losses.adaptive else problem.horizon
    halves = np.geomspace(1, last, count // 2), np.linspace(1, last, count - count // 2)
    return np.sort(np.concatenate(halves).round().astype(np.int32))


def situation(
    problem: Problem, losses: LossProcess, seed: UInt32[Array, ""], t: Int[Array, ""]
) -> tuple[Any, Any, Context]:
    """A seed's first state of the losses; and after random play, round t's state and context."""
    contexts, actions = problem.contexts, problem.actions

    def context(s: Int[Array, ""]) -> Context:
        source = randomness.source(seed, randomness.CONTEXTS, s * contexts.is_fresh)
        return contexts.sample(source.uniforms(contexts.draws))

    def played(s: Int[Array, ""], state: Any) -> Any:
        # Odd seeds keep to one action, as a learner comes to do.
        source = randomness.source(seed, randomness.LEARNER, jnp.where(seed % 2, 0, s))
        action = actions.minimise(source.uniforms(actions.K))
        return as_wide_as(state, losses.update(state, context(s), action))

    first = first_state(losses, problem, seed)
    state = lax.fori_loop(jnp.int32(1), t, played, first) if losses.adaptive else first
    return first, state, context(t)


def mean_losses(problem: Problem, losses: LossProcess, count: int) -> Float[Any, "count K"]:
    """In so many situations, over the whole horizon."""
    return evaluated(_mean_losses, problem, losses, spread_rounds(problem, losses, count))


def _mean_losses(
    problem: Problem, losses: LossProcess, rounds: Int[Array, " n"]
) -> Float[Array, "n K"]:
    def one(point: tuple[Array, Array]) -> Float[Array, " K"]:
        _, state, context = situation(problem, losses, *point)
        return losses.mean(state, point[1], context)

    return lax.map(one, (jnp.arange(len(rounds), dtype=jnp.uint32), rounds))


def each_seed(function: Callable[..., Any], *rows: Any) -> Any:
    """`jax.vmap(function)(*rows)`, for a function that may hold the user's loops."""
    return jax.vmap(branches.guarded(function))(*rows)
