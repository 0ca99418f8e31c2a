"""Logged events, in which only the played arm's loss is known, and a seed's way through them."""

import math
from typing import ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts, FiniteContexts
from jaxbandits.kernels import randomness
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.losses.base import LossProcess
from jaxbandits.problem import LossBounds, Problem

_DEVIATIONS = 4  # below the expected number of matches: about one seed in 30,000 falls shorter


BLOCKS, BY_BLOCK = 32, "loss_by_block"
"""A result keeps each seed's loss apart for so many random blocks of the events, under that name.
How the blocks differ tells how much the loss owes to the luck of the log.
"""


class Cursor(NamedTuple):
    """A seed is at `event`, after `passed` others, and moves on by `stride`.

    `totals` are compensated sums for each block: the loss of the seed's rounds, and their number.
    """

    event: Int[Array, ""]
    passed: Int[Array, ""]
    stride: Int[Array, ""]
    key: UInt32[Array, " 2"]
    totals: Float[Array, "2 2 blocks"] | None


class Offers(NamedTuple):
    """The different sets of arms that were on offer, and which of them each event had."""

    sets: Bool[np.ndarray, "different K"]
    which: Int[np.ndarray, " n"]


class Log(LossProcess):
    """What `jb.data.from_log` makes, for the replay of Li, Chu, Langford and Wang (2011).

    Event i shows the context `rows[i]`. It counts as a round if the learner plays `arms[i]`, and
    is otherwise passed over unseen. Before that it is kept only with the probability
    `least`/`propensities[i]`, so that any learner matches any event with the probability `least`.

    A seed meets each event at most once: from a random one on, in steps of one of the `strides`,
    which have no factor in common with the number of events. With no strides, it goes in order.

    Attributes:
        least: The least propensity of any arm on offer, played or not, as far as it is known.
        places: Each event's row in the user's table, which had `given` rows.
    """

    rows: Int[np.ndarray, " n"]
    arms: Int[np.ndarray, " n"]
    losses: Float[np.ndarray, " n"]
    propensities: Float[np.ndarray, " n"]
    least: float
    offers: Offers | None
    strides: Int[np.ndarray, " strides"] | None
    places: Int[np.ndarray, " n"]
    given: int
    K: int
    rejects: bool  # whether any propensity is above the least
    stationary: ClassVar[bool] = True

    @property
    def expected_rounds(self) -> float:
        return len(self.arms) * self.least

    @property
    def rounds(self) -> int:
        """The longest horizon that it all but surely fills."""
        margin = _DEVIATIONS * math.sqrt(self.expected_rounds * (1 - self.least))
        return max(0, math.floor(self.expected_rounds - margin))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        is_listed = isinstance(contexts, FiniteContexts) and contexts.count > self.rows.max()
        if not (is_listed and (actions.K, actions.m) == (self.K, 1)):
            raise ValueError("A log keeps the contexts and the arms that from_log gave it.")

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if horizon > self.rounds:
            raise ValueError(
                f"horizon is {horizon:,}, but this log can fill only {self.rounds:,} rounds. Its "
                f"{len(self.arms):,} events each match with the least propensity, "
                f"{self.least:.3g}, less a margin for chance. "
                + "Shorten the horizon. " * bool(self.rounds)
                + "To judge a fixed policy from every event, use jb.data.evaluate."
            )
        return LossBounds(self.losses.min(), self.losses.max())

    def init(self, problem: Problem, key: PRNGKeyArray) -> Cursor:
        words, first, stride = jax.random.key_data(key), jnp.int32(0), jnp.int32(1)
        if self.strides is not None:
            first = lax.rem(words[0], jnp.uint32(len(self.arms))).astype(jnp.int32)
            stride = jnp.asarray(self.strides)[lax.rem(words[1], jnp.uint32(len(self.strides)))]
        return self._kept(Cursor(first, jnp.int32(0), stride, words, jnp.zeros((2, 2, BLOCKS))))

    def is_spent(self, cursor: Cursor) -> Bool[Array, ""]:
        return cursor.passed >= len(self.arms)

    def context(self, contexts: Contexts, cursor: Cursor) -> Context:
        return cast(FiniteContexts, contexts).row(jnp.asarray(self.rows)[cursor.event])

    def available(self, cursor: Cursor) -> Bool[Array, " K"] | None:
        if self.offers is None:
            return None
        return jnp.asarray(self.offers.sets)[jnp.asarray(self.offers.which)[cursor.event]]

    def residuals(self, cursor: Cursor) -> Float[Array, " blocks"]:
        """For each block, the loss of its rounds less what as many average rounds lost."""
        losses, counts = cast(Array, cursor.totals).sum(0)
        return losses - counts * (losses.sum() / counts.sum())

    def mean(self, state: Cursor, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        """The logged loss for the logged arm, and NaN once the log is spent. The rest are 0."""
        loss = jnp.where(self.is_spent(state), jnp.nan, jnp.asarray(self.losses)[state.event])
        return loss * self._action(state)

    def tried(self, cursor: Cursor, action: Float[Array, " K"]) -> tuple[Cursor, Bool[Array, ""]]:
        """Whether the search for a match ends here; and if not, the next event."""
        ends = (action @ self._action(cursor) != 0) | (action.sum() != 1) | self.is_spent(cursor)
        if (offered := self.available(cursor)) is not None:
            ends |= action @ offered == 0  # the seed fails, as passing on would hide the fault
        return self._kept(self._moved(cursor, ~ends)), ends

    def update(self, state: Cursor, context: Context, action: Float[Array, " K"]) -> Cursor:
        block = randomness.mixed(state.event.astype(jnp.uint32)) % BLOCKS
        marks = (jnp.arange(BLOCKS, dtype=jnp.uint32) == block).astype(float)
        term = jnp.stack([marks * jnp.asarray(self.losses)[state.event], marks])
        state = state._replace(totals=compensated_add(cast(Array, state.totals), term))
        return self._kept(self._moved(state, ~self.is_spent(state)))

    def _action(self, cursor: Cursor) -> Float[Array, " K"]:
        return (jnp.arange(self.K) == jnp.asarray(self.arms)[cursor.event]).astype(float)

    def _moved(self, cursor: Cursor, moves: Bool[Array, ""] | bool = True) -> Cursor:
        event = cursor.event + moves * cursor.stride
        event = jnp.where(event < len(self.arms), event, event - len(self.arms))
        return cursor._replace(event=event, passed=cursor.passed + moves)

    def _kept(self, cursor: Cursor) -> Cursor:
        """The first event from this one on that rejection sampling keeps."""
        if not self.rejects:
            return cursor

        def is_rejected(at: Cursor) -> Bool[Array, ""]:
            key, event = at.key, at.event.astype(jnp.uint32)
            uniform = randomness.uniforms(key[0], key[1:], event, jnp.zeros(1, jnp.uint32))[0]
            kept = self.least / jnp.asarray(self.propensities)[at.event]
            return (uniform >= kept) & ~self.is_spent(at)

        found = lax.while_loop(
            is_rejected, lambda at: self._moved(at), cursor._replace(totals=None)
        )
        return found._replace(totals=cursor.totals)
