"""One seed's whole run, forwards for its metric and backwards for a gradient, on any engine."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.game.endings import last_round
from jaxbandits.game.play import Carry
from jaxbandits.game.rollout import Steps, each_round, with_comparators
from jaxbandits.kernels.trees import blank_rows, either, row, with_row
from jaxbandits.metrics import COMPARATOR

Pass = Callable[[Carry, Bool[Array, ""]], tuple[Carry, list[Array]]]
"""From the first carry, and whether this pass is the last: the final carry, and any gradient."""

_KEPT_ENTRIES = 2**18  # of one seed's past states; beyond this, they are computed a second time
_FEW_ROUNDS, _MANY_ROUNDS = 2**8, 2**13
_LEAST_BLOCKS = 16


class Outcome(NamedTuple):
    """What a routine gives for one seed.

    Attributes:
        value: The metric, or a few numbers.
        gradient: An array for each array that moves.
        state: The learner's last state, for the check of a kernel.
    """

    value: Float[Array, "*few"]
    gradient: list[Array]
    state: Any = None


class Memory(NamedTuple):
    """Room for states of so many `entries`: in every round of one block, and before each block."""

    rounds: int = 0
    blocks: int = 0
    entries: int = 0


def memory(horizon: int, state: Any) -> Memory:
    """It grows as √T, in steps so coarse that most horizons share a program."""
    entries = max(1, sum(leaf.size for leaf in jax.tree.leaves(state)))
    most = _FEW_ROUNDS if horizon <= _FEW_ROUNDS else _MANY_ROUNDS
    rounds = max(_power_of_two(math.sqrt(horizon)), min(_KEPT_ENTRIES // entries, most))
    return Memory(rounds, max(_power_of_two(horizon / rounds), min(rounds, _LEAST_BLOCKS)), entries)


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


def floats(state: Any) -> Any:
    return eqx.filter(state, eqx.is_inexact_array)


def with_values(arrays: Sequence[Any], moving: Sequence[int], values: Sequence[Any]) -> list[Any]:
    moved = dict(zip(moving, values, strict=True))
    return [moved.get(i, array) for i, array in enumerate(arrays)]


def plain(steps: Steps, horizon: Int[Array, ""]) -> Pass:
    def one_round(t: Int[Array, ""], loop: tuple[Carry, Any]) -> tuple[Carry, Any]:
        return steps.play(t, loop[0])[0], []

    return lambda first, _: each_round(one_round, jnp.int32(0), horizon, (first, []))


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


def there_and_back(
    play: Callable[[Int[Array, ""], Any], Any],
    back: Callable[[Int[Array, ""], Any, Any], Any],
    first: tuple[Any, Any],
    adjoint: Any,
    horizon: Int[Array, ""],
    room: Memory,
    reverses: Bool[Array, ""],
) -> tuple[Any, Any]:
    """The last carry, and if it `reverses` the `adjoint` after all the rounds in reverse.

    A carry is a pair, of which only the first part is kept for the way back. `play(t, carry)` gives
    the next carry, and `back(t, kept, adjoint)` the adjoint before round t.

    Of n blocks, it visits 0, 1, ..., n − 1, ..., 1, 0. Every visit plays its block, and those from
    the turn on then reverse it. So the program holds a round once in each direction.
    """
    turn = (horizon - 1) // room.rounds

    def visit(i: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
        (kept, rest), starts, states, final, adjoint = loop
        block = turn - jnp.abs(turn - i)
        before = block * room.rounds
        length = jnp.minimum(room.rounds, horizon - before)

        def forward(j: Int[Array, ""], loop: tuple[Any, Any]) -> tuple[Any, Any]:
            carry, states = loop
            return play(before + j + 1, carry), with_row(states, j, carry[0])

        def backward(k: Int[Array, ""], adjoint: Any) -> Any:
            return back(before + length - k, row(states, length - 1 - k), adjoint)

        start = either(i <= turn, kept, row(starts, block))
        carry, states = lax.fori_loop(jnp.int32(0), length, forward, ((start, rest), states))
        reversed_rounds = jnp.where(reverses & (i >= turn), length, 0)
        adjoint = lax.fori_loop(jnp.int32(0), reversed_rounds, backward, adjoint)
        final = either(i == turn, carry, final)
        return carry, with_row(starts, block, start), states, final, adjoint

    starts, states = (blank_rows(count, first[0]) for count in (room.blocks, room.rounds))
    visits = 1 + turn + jnp.where(reverses, turn, 0)
    return lax.fori_loop(jnp.int32(0), visits, visit, (first, starts, states, first, adjoint))[3:]
