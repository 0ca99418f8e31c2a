"""Delays, and the buffer in which late feedback waits."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbandits.contexts import finite
from jaxbandits.kernels.randomness import Source
from jaxbandits.kernels.trees import blank_rows, either, row, with_row
from jaxbandits.support import checks

MOST_BYTES = 2**25  # of one seed's buffer: an engine holds several copies for each of 16 seeds


class RandomDelay(eqx.Module):
    """One of `delays`, with its probability, drawn independently for each round."""

    delays: Int[np.ndarray, " n"]
    chances: Float[np.ndarray, " n"]  # stored keys hold this name
    longest: int
    _starts: UInt32[np.ndarray, " n"] | None

    def __init__(self, delays: Int[np.ndarray, " n"], chances: Float[np.ndarray, " n"]) -> None:
        self.delays, self.chances, self.longest = delays, chances, int(delays.max())
        self._starts = finite.thresholds(chances)


Delay = int | RandomDelay
GivenDelay = Delay | range | Mapping[int, float]


def checked(delay: GivenDelay, least_bytes: int) -> Delay:
    """`least_bytes` is what a round takes in the buffer, before any memo of the learner's."""
    if isinstance(delay, list | tuple):
        raise TypeError(
            f"delay must be a number of rounds, got {delay!r}. For a random one give "
            "range(low, high + 1), or a dict from delays to their probabilities."
        )
    if isinstance(delay, range) and delay:
        require_room(max(delay[0], delay[-1]), least_bytes)
        checks.whole_number("each delay", min(delay[0], delay[-1]), 0)
        delay = dict.fromkeys(delay, 1 / len(delay))
    if isinstance(delay, Mapping | range):
        delay = _distribution(delay, least_bytes)
    elif not isinstance(delay, RandomDelay):
        delay = checks.whole_number("delay", delay, 0)
    require_room(longest(delay), least_bytes)
    return delay


def _distribution(given: Any, least_bytes: int) -> Delay:
    if not given:
        raise ValueError(f"delay is empty, {given!r}: give it at least one number of rounds.")
    name = "a delay's probability"
    p = {checks.whole_number("each delay", n, 0): given[n] for n in given}
    p = {n: checks.real_number(name, checks.fixed(name, p[n]), 0, 1) for n in p}
    if not math.isclose(total := sum(p.values()), 1, rel_tol=1e-6):
        raise ValueError(f"The probabilities in delay must sum to 1, got {total:g}.")
    delays = sorted(n for n in p if p[n] > 0)
    require_room(delays[-1], least_bytes)
    if len(delays) == 1:
        return delays[0]
    return RandomDelay(np.array(delays, np.int32), np.array([p[n] / total for n in delays]))


def require_room(delay: int, round_bytes: int) -> None:
    if delay and (size := (delay + 1) * round_bytes) > MOST_BYTES:
        raise ValueError(
            f"delay reaches {delay:,} rounds, whose feedback would take {size / 2**20:,.0f} MiB "
            f"for each seed, past the limit of {MOST_BYTES // 2**20}. Use a delay of at most "
            f"{max(MOST_BYTES // round_bytes - 1, 0):,}."
        )


def longest(delay: Delay) -> int:
    return delay.longest if isinstance(delay, RandomDelay) else delay


def drawn(delay: Delay, source: Source) -> Int[Array, ""]:
    if not isinstance(delay, RandomDelay):
        return jnp.int32(delay)
    place = finite.drawn_row(source.uniforms(2), len(delay.delays), delay._starts)
    return jnp.asarray(delay.delays)[place]


class Pending(NamedTuple):
    """A ring of the last rounds: when each is due, or 0 for never, and what is kept of it."""

    due: Int[Array, " slots"]
    kept: Any


def empty(delay: Delay, shapes: Any) -> Pending:
    slots = longest(delay) + 1
    return Pending(jnp.zeros(slots, jnp.int32), blank_rows(slots, shapes))


def post(pending: Pending, t: Int[Array, ""], due: Int[Array, ""], kept: Any) -> Pending:
    return with_row(pending, lax.rem(t, jnp.int32(len(pending.due))), Pending(due, kept))


def deliver(
    delay: Delay,
    pending: Pending,
    t: Int[Array, ""],
    state: Any,
    learn: Callable[[Any, Int[Array, ""], Any], Any],
) -> Any:
    """The state after `learn(state, s, kept)` for each round s that is due in round t."""
    slots = jnp.int32(len(pending.due))

    def entry(s: Int[Array, ""]) -> Pending:
        return row(pending, lax.rem(s, slots))

    def one_fixed() -> Any:
        due, kept = entry(s := t - longest(delay))
        return either(due == t, learn(state, s, kept), state)

    if not isinstance(delay, RandomDelay):
        return lax.cond(t > delay, one_fixed, lambda: state)

    ages = lax.rem(t, slots) - jnp.arange(len(pending.due), dtype=jnp.int32)
    arriving = jnp.where(pending.due == t, t - jnp.where(ages < 0, ages + slots, ages), 0)

    def next_after(s: Int[Array, ""]) -> Int[Array, ""]:
        return jnp.where(arriving > s, arriving, t + 1).min()

    def one_random(loop: tuple[Any, Int[Array, ""]]) -> tuple[Any, Int[Array, ""]]:
        s = jnp.minimum(loop[1], t)  # seeds that are done run on beside the others
        return learn(loop[0], s, entry(s).kept), next_after(s)

    first = state, next_after(jnp.int32(0))
    return lax.while_loop(lambda loop: loop[1] <= t, one_random, first)[0]
