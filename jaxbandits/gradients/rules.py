"""One batch's final regrets, and their gradients by the two rules. Seeds are the last axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbandits.game import rollout
from jaxbandits.game.play import Carry, Game
from jaxbandits.kernels.lanes import vmap_last

GameAt = Callable[[Sequence[Array]], Game]
"""The game, given the hyperparameters that are being differentiated."""

_KEPT_ENTRIES = 2**25  # of past states; beyond this, they are computed a second time


def regrets(game: Game, seeds: UInt32[Array, " seeds"], horizon: int) -> Float[Array, " seeds"]:
    """The plain run."""
    first, stops = rollout.start(game, seeds), jnp.array([0, horizon], jnp.int32)

    def final(carry: Carry) -> dict[str, Array]:
        return rollout.advance(game, seeds, carry, stops, jnp.int32(1))[1]

    if game.rounds is not None:
        first = rollout.with_comparators(first, final(first)["comparator"][1:])
    return final(first)["regret"][1]


def differences(
    game_at: GameAt,
    values: Sequence[Array],
    seeds: UInt32[Array, " seeds"],
    horizon: int,
    ceilings: Sequence[float],
    step: float,
) -> list[Array]:
    """Central differences on shared draws, between value·e^±step, or from 0 to step/10."""
    flat, unflatten = jax.flatten_util.ravel_pytree(list(values))
    ceiling = np.repeat(ceilings, [value.size for value in values])
    upper = jnp.minimum(jnp.where(flat == 0, step / 10, flat * math.exp(step)), ceiling)
    lower = flat * math.exp(-step)
    moved = jnp.where(jnp.eye(len(flat), dtype=bool), jnp.stack([upper, lower])[:, None], flat)
    finals = lax.map(
        lambda point: regrets(game_at(unflatten(point)), seeds, horizon),
        moved.reshape(-1, len(flat)),
    )
    above, below = jnp.split(finals, 2)
    return jax.vmap(unflatten, 1, -1)((above - below) / (upper - lower)[:, None])


def _respond(
    game: Game, seed: Array, t: Array, carry: Carry, with_tangent: bool
) -> tuple[Any, Float[Array, ""]]:
    # Stored, or the compiler repeats the cipher inside each consumer.
    uniforms = lax.optimization_barrier(game.draw(seed, t))
    shown = game.show(t, carry, uniforms)
    state, decision = game.respond(seed, t, carry, uniforms, shown, with_tangent)
    return state, shown.means @ jnp.asarray(decision.marginals)


def pull_back(
    game_at: GameAt, values: Sequence[Array], seed: Array, t: Array, carry: Carry, later: Any
) -> tuple[Any, list[Array]]:
    """One seed's round in reverse: from the slopes of its next state, those of its state, and the
    round's share of the gradient.
    """
    floats, counters = eqx.partition(carry.learner, eqx.is_inexact_array)

    def step(floats: Any, values: Sequence[Array]) -> tuple[Any, Array]:
        moved = carry._replace(learner=eqx.combine(floats, counters))
        state, loss = _respond(game_at(values), seed, t, moved, True)
        return eqx.filter(state, eqx.is_inexact_array), loss

    return jax.vjp(step, floats, list(values))[1]((later, jnp.ones(())))


def tangent(
    game_at: GameAt, values: Sequence[Array], seeds: UInt32[Array, " seeds"], horizon: int
) -> list[Array]:
    """Reverse mode through the expected loss of each round, with the estimator's tangent.

    The comparator does not depend on the learner, so it is left out. A long run keeps only every
    √T-th state, and plays each block again on the way back.
    """
    game = game_at(values)
    first = rollout.start(game, seeds)._replace(ledger=None)  # type: ignore[arg-type]

    def forward(state: Any, t: Int[Array, ""]) -> tuple[Any, Any]:
        step = vmap_last(lambda seed, carry: _respond(game, seed, t, carry, False)[0])
        return step(seeds, first._replace(learner=state)), state

    def backward(adjoint: tuple[Any, Any], row: tuple[Array, Any]) -> tuple[tuple[Any, Any], None]:
        t, state = row

        def one_seed(seed: Array, carry: Carry, later: Any, total: list[Array]) -> tuple[Any, Any]:
            earlier, terms = pull_back(game_at, values, seed, t, carry, later)
            new = earlier, jax.tree.map(jnp.add, total, terms)
            return jax.tree.map(lambda x: jnp.where(t <= horizon, x, 0), new)

        return vmap_last(one_seed)(seeds, first._replace(learner=state), *adjoint), None

    def block_backward(
        adjoint: tuple[Any, Any], block: tuple[Array, Any]
    ) -> tuple[tuple[Any, Any], None]:
        rounds, start = block
        return lax.scan(
            backward, adjoint, (rounds, lax.scan(forward, start, rounds)[1]), reverse=True
        )[0], None

    is_short = horizon * sum(leaf.size for leaf in jax.tree.leaves(first.learner)) <= _KEPT_ENTRIES
    length = horizon if is_short else math.isqrt(horizon)
    blocks = jnp.arange(1, math.ceil(horizon / length) * length + 1, dtype=jnp.int32).reshape(
        -1, length
    )
    totals = [jnp.zeros((*value.shape, len(seeds))) for value in values]
    last = jax.tree.map(jnp.zeros_like, eqx.filter(first.learner, eqx.is_inexact_array)), totals
    with jax.default_matmul_precision("highest"):
        if is_short:
            return block_backward(last, (blocks[0], first.learner))[0][1]
        starts = lax.scan(
            lambda state, rounds: (lax.scan(forward, state, rounds)[0], state),
            first.learner,
            blocks,
        )[1]
        return lax.scan(block_backward, last, (blocks, starts), reverse=True)[0][1]
