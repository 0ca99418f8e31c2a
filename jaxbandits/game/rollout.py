"""A chunk of rounds over a batch of seeds. Every array has the seeds on its last axis."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbandits.game.play import Carry, Game, Played
from jaxbandits.kernels.lanes import vmap_last

# A GPU asks the host whether to go on after every turn of a loop whose length it cannot know.
_ACCELERATOR_STRIDE = 64


def start(game: Game, seeds: UInt32[Array, " seeds"]) -> Carry:
    with jax.default_matmul_precision("highest"):
        return vmap_last(game.start)(seeds)


def with_comparators(carry: Carry, comparators: Float[Array, "recorded d K seeds"]) -> Carry:
    """The first carry of a second pass."""
    return carry._replace(ledger=carry.ledger._replace(comparators=comparators))


def advance(
    game: Game,
    seeds: UInt32[Array, " seeds"],
    carry: Carry,
    stops: Int[Array, " slots"],
    used: Int[Array, ""],
    history_length: int = 0,
    stride: int | None = None,
) -> tuple[Carry, dict[str, Float[Array, "slots *shape seeds"]], Played | None]:
    """Play from round stops[0] + 1 to stops[used], reading the regrets at each stop on the way.

    The loop bounds are traced, so one program serves every horizon and chunk length. With a
    `history_length`, which no chunk may exceed, each round's `Played` is returned too. `stride`
    rounds at a time run in a loop of known length.
    """
    if stride is None:
        stride = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_STRIDE

    def draw(t: Int[Array, ""]) -> Float[Array, "draws seeds"]:
        return vmap_last(lambda seed: game.draw(seed, t))(seeds)

    def one_round(t: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
        carry, uniforms, history = loop
        play = vmap_last(lambda seed, carry, uniforms: game.play(seed, t, carry, uniforms))
        carry, played = play(seeds, carry, uniforms)
        if history is not None:
            history = jax.tree.map(lambda h, x: h.at[t - stops[0] - 1].set(x), history, played)
        # Drawn a round ahead: otherwise the compiler repeats the cipher inside each consumer.
        return carry, draw(t + 1), history

    def one_stride(
        first: Int[Array, ""], j: Int[Array, ""], loop: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        rounds = first + j * stride + jnp.arange(stride, dtype=jnp.int32)
        return lax.scan(lambda loop, t: (one_round(t, loop), None), loop, rounds)[0]

    def one_stop(i: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
        (inner, readings), first, end = loop, stops[i - 1] + 1, stops[i] + 1
        if stride > 1:
            strides = (end - first) // stride
            inner = lax.fori_loop(
                jnp.int32(0), strides, functools.partial(one_stride, first), inner
            )
            first += strides * stride
        inner = lax.fori_loop(first, end, one_round, inner)
        return inner, jax.tree.map(lambda r, x: r.at[i].set(x), readings, read(stops[i], inner[0]))

    @jax.jit  # noqa: TID251 (inside the caller's, so that it is traced once)
    def read(t: Int[Array, ""], carry: Carry) -> dict[str, Array]:
        return vmap_last(functools.partial(game.read, t))(carry)

    history = None
    if history_length:
        widths = (game.env.contexts.d, game.env.actions.K, game.env.actions.K)
        history = Played(*(jnp.zeros((history_length, n, len(seeds))) for n in widths))
    with jax.default_matmul_precision("highest"):
        blank = jax.tree.map(
            lambda x: jnp.zeros((len(stops), *x.shape)), read.eval_shape(stops[0], carry)
        )
        loop = (carry, draw(stops[0] + 1), history), blank
        (carry, _, history), readings = lax.fori_loop(jnp.int32(1), used + 1, one_stop, loop)
    return carry, readings, history
