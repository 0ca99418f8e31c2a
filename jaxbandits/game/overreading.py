"""Finds code that reads more uniforms than its `draws` asked for.

JAX clamps an index that is past the end, and cuts a slice short. Either gives one number where the
code expects several independent ones.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import Array, Float, UInt32

from jaxbandits.game import probes
from jaxbandits.game.play import Game
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.kernels.trees import as_traced

Reader = Callable[[Game, UInt32[Array, ""], Float[Array, " draws"]], Any]
"""One part's work in the first round of a seed, on the given uniforms."""

_TRIED_SEEDS, _LEAST_MARGIN = 64, 64
_SETTINGS = {"jax_check_static_indices": True, "jax_traceback_filtering": "off"}
_SETTINGS_IN_USE = threading.Lock()


class TooFewUniforms(ValueError):
    """A part reads more than it asked for."""


def require_enough(game: Game) -> None:
    """Raise for the first of the user's parts that reads too many."""
    env, problem = game.env, game.problem
    readers: list[tuple[Any, Any, int, Reader]] = [
        (env.contexts, env.contexts, env.contexts.draws, _contexts),
        (env.losses, env.losses, env.losses.draws(problem), _losses),
        (env.feedback, env.feedback, env.feedback.draws(problem), _feedback),
        (game.learner, (game.learner, env.actions), game.learner.draws(problem), _learner),
    ]
    for part, code, count, reader in readers:
        if parts.user_defined(code) and (found := _overreading(reader, game, count)):
            raise TooFewUniforms(
                f"{type(part).__name__} has {count} uniform{'s' * (count != 1)} a round, but "
                f"{found}. JAX would repeat an entry in place of the missing ones. For more "
                "uniforms, define `draws` to return their number."
            )


def _contexts(game: Game, seed: UInt32[Array, ""], uniforms: Float[Array, " draws"]) -> Any:
    return game.env.contexts.sample(uniforms).x


def _losses(game: Game, seed: UInt32[Array, ""], uniforms: Float[Array, " draws"]) -> Any:
    t, losses = jnp.int32(1), game.env.losses
    _, state, context = probes.situation(game.problem, losses, seed, t)
    return losses.sample(game.problem, state, t, context, uniforms)


def _response(stream: int, game: Game, seed: UInt32[Array, ""], own: Float[Array, " draws"]) -> Any:
    carry, t = game.start(seed), 1 + (seed % game.problem.horizon).astype(jnp.int32)
    uniforms = game.draw(seed, t) | {stream: own}
    step = game.act(seed, carry, game.rounds.show(carry.world, t, uniforms), uniforms)
    state = game.learn(carry.learner, game.round(seed, step, uniforms), step)
    return step.decision, step.feedback, state


_feedback = functools.partial(_response, randomness.FEEDBACK)
_learner = functools.partial(_response, randomness.LEARNER)


def _overreading(reader: Reader, game: Game, count: int) -> str:
    """The code is shown far more uniforms. Then a read from just past `count` is one too many,
    unless it also reads those further on, and so goes by the vector's length.
    """
    margin = max(count, game.env.actions.K, game.env.contexts.d, _LEAST_MARGIN)
    near, length = count + margin, count + 8 * margin + 1

    def traced(size: int) -> Any:
        function = safe_jit.retraced(lambda seed, uniforms: reader(as_traced(game), seed, uniforms))
        uniforms = jax.ShapeDtypeStruct((size,), jnp.result_type(float))
        with _checking_indices():
            return jax.make_jaxpr(function)(np.uint32(0), uniforms)

    try:
        traced(count)
    except IndexError as error:
        return f"it reads past the end of an array ({error})"
    try:
        reads = list(_reads(traced(length).jaxpr, length))
    except Exception:  # it needs the very length that it asked for
        return ""
    ends = [one.params["limit_indices"][0] for one in reads if one.primitive.name == "slice"]
    if past := [end for end in ends if count < end <= near]:
        return f"it reads {max(past)}"
    if len(ends) == len(reads) or any(
        isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(game)
    ):
        return ""
    places = np.arange(length)
    zones = np.stack([places < 0, (count <= places) & (places < near), near <= places])
    changes = probes.evaluated(lambda *given: _changes(reader, *given), game, zones)
    return "an index that it computes goes past them" * bool(changes[0] and not changes[1])


@contextlib.contextmanager
def _checking_indices() -> Iterator[None]:
    """For a trace that may well fail. JAX offers these settings only for the whole process."""
    with _SETTINGS_IN_USE:
        before = {name: jax.config.values[name] for name in _SETTINGS}
        try:
            for name, value in _SETTINGS.items():
                jax.config.update(name, value)
            yield
        except Exception as error:
            safe_jit.free_unfinished_traces(error)
            raise
        finally:
            for name, value in before.items():
                jax.config.update(name, value)


def _reads(jaxpr: core.Jaxpr, length: int) -> Iterator[core.JaxprEqn]:
    """The operations that take some entries from a vector of that length."""
    for eqn in jaxpr.eqns:
        is_read = eqn.primitive.name in ("slice", "dynamic_slice", "gather")
        if is_read and eqn.invars[0].aval.shape == (length,):  # type: ignore[attr-defined]
            yield eqn
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _reads(inner, length)


def _changes(reader: Reader, game: Game, zones: Array) -> Array:
    """For each zone but the first, which is empty: whether other uniforms there change a result."""

    def one(seed: UInt32[Array, ""]) -> Array:
        uniforms = randomness.source(seed, randomness.LEARNER).uniforms(zones.shape[1])
        others = jnp.where(zones, (uniforms + 0.5) % 1, uniforms)
        results = probes.each_seed(lambda row: reader(game, seed, row), others)
        rows = [x.reshape(len(zones), -1) for x in jax.tree.leaves(results)]
        return ~jnp.hstack([jnp.isclose(x[1:], x[0], equal_nan=True) for x in rows]).all(1)

    return jax.lax.map(one, jnp.arange(_TRIED_SEEDS, dtype=jnp.uint32)).any(0)
