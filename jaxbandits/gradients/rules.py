"""One seed's final metric, and its gradient by the tangent. Any engine runs them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.game.endings import last_round
from jaxbandits.game.play import Carry, Game
from jaxbandits.game.rollout import Steps, each_round, with_comparators
from jaxbandits.kernels.trees import blank_rows, either, row, with_row
from jaxbandits.metrics import COMPARATOR
from jaxbandits.support.parameters import updated

GameAt = Callable[[Sequence[Array]], Game]
"""The game, given the hyperparameters that are being differentiated."""

PullBack = Callable[[Int[Array, ""], Carry, Any], tuple[Any, list[Array]]]
"""`pull_back` for one seed, at the hyperparameters' values."""

Pass = Callable[[Carry, Bool[Array, ""]], tuple[Carry, list[Array]]]
"""From the first carry, and whether this pass is the last: the final carry, and any gradient."""

_KEPT_ENTRIES = 2**18  # of one seed's past states; beyond this, they are computed a second time
_KEPT_ROUNDS = 2**13
_LEAST_BLOCKS = 16


class Outcome(NamedTuple):
    """A run's metric, its gradient in each array that moves, and the learner's last state."""

    value: Float[Array, ""]
    gradient: list[Array]
    state: Any = None


class Memory(NamedTuple):
    """Room for the learner's states: in every round of one block, and before each block."""

    rounds: int
    blocks: int


def memory(horizon: int, state: Any) -> Memory:
    """It grows as √T, in steps so coarse that most horizons share a program."""
    entries = max(1, sum(leaf.size for leaf in jax.tree.leaves(state)))
    rounds = max(_power_of_two(math.sqrt(horizon)), min(_KEPT_ENTRIES // entries, _KEPT_ROUNDS))
    return Memory(rounds, max(_power_of_two(horizon / rounds), min(rounds, _LEAST_BLOCKS)))


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


def plain(steps: Steps, horizon: Int[Array, ""]) -> Pass:
    def one_round(t: Int[Array, ""], loop: tuple[Carry, Any]) -> tuple[Carry, Any]:
        return steps.play(t, loop[0])[0], []

    return lambda first, _: each_round(one_round, jnp.int32(0), horizon, (first, []))


def tangent(
    steps: Steps,
    back: PullBack,
    values: Sequence[Array],
    horizon: Int[Array, ""],
    room: Memory,
    wanted: Bool[Array, ""],
) -> Pass:
    """With the regret's gradient, if it is `wanted`: reverse mode through the expected loss of
    each round, with the estimator's tangent. The comparator does not depend on the learner.

    Of n blocks, it visits 0, 1, ..., n − 1, ..., 1, 0. Every visit plays its block, and those from
    the turn on then reverse it. So the program holds a round once in each direction.
    """
    turn = (horizon - 1) // room.rounds

    def one_pass(first: Carry, is_last: Bool[Array, ""]) -> tuple[Carry, list[Array]]:
        def visit(i: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
            carry, starts, states, final, adjoint = loop
            block = turn - jnp.abs(turn - i)
            before = block * room.rounds
            length = jnp.minimum(room.rounds, horizon - before)

            def forward(j: Int[Array, ""], loop: tuple[Carry, Any]) -> tuple[Carry, Any]:
                carry, states = loop
                return steps.play(before + j + 1, carry)[0], with_row(states, j, carry.learner)

            def backward(k: Int[Array, ""], adjoint: tuple[Any, Any]) -> tuple[Any, Any]:
                (later, total), j = adjoint, length - 1 - k
                then = first._replace(learner=row(states, j))
                earlier, terms = back(before + j + 1, then, later)
                return earlier, jax.tree.map(jnp.add, total, terms)

            start = either(i <= turn, carry.learner, row(starts, block))
            carry, states = lax.fori_loop(
                jnp.int32(0), length, forward, (carry._replace(learner=start), states)
            )
            reversed_rounds = jnp.where(reverses & (i >= turn), length, 0)
            adjoint = lax.fori_loop(jnp.int32(0), reversed_rounds, backward, adjoint)
            final = either(i == turn, carry, final)
            return carry, with_row(starts, block, start), states, final, adjoint

        reverses = wanted & is_last
        starts, states = (blank_rows(count, first.learner) for count in (room.blocks, room.rounds))
        zeros = jax.tree.map(jnp.zeros_like, (floats(first.learner), list(values)))
        visits = 1 + turn + jnp.where(reverses, turn, 0)
        *_, final, (_, gradient) = lax.fori_loop(
            jnp.int32(0), visits, visit, (first, starts, states, first, zeros)
        )
        return final, gradient

    return one_pass


def pull_back(
    game_at: GameAt, values: Sequence[Array], seed: Array, t: Array, carry: Carry, later: Any
) -> tuple[Any, list[Array]]:
    """One round in reverse: from the slopes of the next state, those of this round's state, and the
    round's share of the gradient.
    """

    def step(state: Any, values: Sequence[Array]) -> tuple[Any, Float[Array, ""]]:
        game, moved = game_at(values), carry._replace(learner=eqx.combine(state, carry.learner))
        uniforms = game.draw(seed, t)
        shown = game.rounds.show(moved.world, t, uniforms)
        moved, played = updated(game, with_tangent=True).respond(seed, moved, shown, uniforms)
        return floats(moved.learner), shown.means @ played.decision.marginals

    return jax.vjp(step, floats(carry.learner), list(values))[1]((later, jnp.ones(())))


def floats(state: Any) -> Any:
    return eqx.filter(state, eqx.is_inexact_array)


def passes(steps: Steps, horizon: Int[Array, ""], one_pass: Pass, metric: str) -> Outcome:
    """One pass, or two if the regret needs a first to find the comparator."""
    first = steps.start()

    def run(carry: Carry, is_last: Bool[Array, ""]) -> tuple[Any, Outcome]:
        last, gradient = one_pass(carry, is_last)
        metrics = steps.read(horizon, last)
        metrics.setdefault("dynamic_regret", metrics.get("regret"))  # type: ignore[arg-type]
        metrics["loss_per_round"] = metrics["loss"] / last_round(horizon, last.stopped_in)
        return metrics.get(COMPARATOR), Outcome(metrics[metric], gradient, last.learner)

    def against(comparator: Array, is_last: Bool[Array, ""]) -> tuple[Any, Outcome]:
        return run(with_comparators(first, comparator[None]), is_last)

    if COMPARATOR not in first.metrics:
        return run(first, jnp.bool_(True))[1]
    both = lax.scan(against, first.metrics[COMPARATOR][0], jnp.array([False, True]))[1]
    return jax.tree.map(lambda x: x[1], both)
