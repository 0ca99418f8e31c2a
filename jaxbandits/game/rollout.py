"""A chunk of rounds of one seed: the function that an engine runs for many."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbandits.game.play import Carry, Played
from jaxbandits.kernels import branches
from jaxbandits.kernels.trees import blank_rows, with_row

Metrics = dict[str, Float[Array, "..."]]


class Steps(NamedTuple):
    """One seed's game: its first carry, round t, and the metrics after round t."""

    start: Callable[[], Carry]
    play: Callable[[Int[Array, ""], Carry], tuple[Carry, Played]]
    read: Callable[[Int[Array, ""], Carry], Metrics]


class Chunk(NamedTuple):
    """The last carry, a row of metrics for each stop, and a row of history for each round."""

    carry: Carry
    metrics: Metrics
    history: Played | None


def each_round(
    one_round: Callable[[Int[Array, ""], tuple[Carry, Any]], tuple[Carry, Any]],
    first: Int[Array, ""],
    last: Int[Array, ""],
    loop: tuple[Carry, Any],
) -> tuple[Carry, Any]:
    """The rounds after `first`, up to `last` or until the seed stops."""
    if loop[0].stopped_in is None:
        return lax.fori_loop(first + 1, last + 1, one_round, loop)

    def until_stopped(*given: Any) -> Any:
        return lax.while_loop(
            lambda at: (at[0] <= last) & (at[1][0].stopped_in == 0),
            lambda at: (at[0] + 1, one_round(*at)),
            given,
        )[1]

    return branches.guarded(until_stopped)(first + 1, loop)


def advance(
    steps: Steps, carry: Carry, stops: Int[Array, " slots"], used: Int[Array, ""], history: int
) -> Chunk:
    """Play from round stops[0] + 1 to stops[used], and read the metrics at each stop on the way.

    With no stop `used`, it gives the first carry in place of this one. The bounds are traced, so
    one program serves every horizon and chunk length. No chunk may be longer than `history`, unless
    that is 0 and none is kept.
    """

    def one_round(t: Int[Array, ""], loop: tuple[Carry, Any]) -> tuple[Carry, Any]:
        carry, played = steps.play(t, loop[0])
        return carry, with_row(loop[1], t - stops[0] - 1, played) if history else None

    def one_stop(i: Int[Array, ""], chunk: Chunk) -> Chunk:
        first, last = (lax.dynamic_index_in_dim(stops, j, keepdims=False) for j in (i, i + 1))
        carry, kept = each_round(one_round, first, last, (chunk.carry, chunk.history))
        return Chunk(carry, with_row(chunk.metrics, i, steps.read(last, carry)), kept)

    blank = Chunk(
        lax.cond(used == 0, steps.start, lambda: carry),
        blank_rows(len(stops) - 1, jax.eval_shape(steps.read, used, carry)),
        blank_rows(history, jax.eval_shape(steps.play, used, carry)[1]) if history else None,
    )
    return lax.fori_loop(jnp.int32(0), used, one_stop, blank)


def with_comparators(carry: Carry, comparators: Float[Array, "recorded d ..."]) -> Carry:
    """The first carry of a second pass."""
    regret = carry.metrics["regret"]._replace(thetas=comparators)
    return carry._replace(metrics=carry.metrics | {"regret": regret})
