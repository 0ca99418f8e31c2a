"""Logged events, in which only the played arm's loss is known, and how a seed replays them."""

import math
from typing import Any, ClassVar, NamedTuple, cast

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
from jaxbandits.metrics import Metric
from jaxbandits.problem import LossBounds, Problem, Step

_DEVIATIONS = 4  # below the expected number of matches: about one seed in 30,000 falls shorter


BLOCKS, BY_BLOCK, TREND = 32, "loss_by_block", "loss_trend"
"""Two metrics measure how much a seed's loss depends on which events the log happens to hold. One
is the loss in each of `BLOCKS` random blocks of events. The other is how the loss changed as the
learner learnt.
"""


class Cursor(NamedTuple):
    """A seed is at `event`, after `passed` others, and moves on by `stride`."""

    event: Int[Array, ""]
    passed: Int[Array, ""]
    stride: Int[Array, ""]
    key: UInt32[Array, " 2"]


class LossByBlock(Metric):
    """For each block of events, the loss of its rounds minus that of as many average rounds."""

    def init(self, env: Any) -> Float[Array, "2 2 blocks"]:
        return jnp.zeros((2, 2, BLOCKS))

    def update(self, env: Any, state: Array, step: Step) -> Float[Array, "2 2 blocks"]:
        block = randomness.mixed(step.instance.event.astype(jnp.uint32)) % BLOCKS
        marks = (jnp.arange(BLOCKS, dtype=jnp.uint32) == block).astype(float)
        return compensated_add(state, jnp.stack([marks * (step.losses @ step.action), marks]))

    def read(self, env: Any, state: Array) -> Float[Array, " blocks"]:
        losses, counts = state.sum(0)
        return losses - counts * (losses.sum() / counts.sum())


class LossTrend(Metric):
    """The loss with each round weighted by its number, minus the plain loss.

    It is 0 for a learner with no state, which learns nothing.
    """

    def init(self, env: Any) -> Float[Array, "2 3"]:
        return jnp.zeros((2, 3))

    def update(self, env: Any, state: Array, step: Step) -> Float[Array, "2 3"]:
        loss = (step.losses @ step.action) * bool(jax.tree.leaves(step.state))
        return compensated_add(state, jnp.stack([loss, (step.t - 1) * loss, 1.0]))

    def read(self, env: Any, state: Array) -> Float[Array, ""]:
        loss, timed, rounds = state.sum(0)
        return (2 * timed + loss) / rounds - loss


class Offers(NamedTuple):
    """The distinct sets of available arms, and which of them each event had."""

    sets: Bool[np.ndarray, "different K"]
    which: Int[np.ndarray, " n"]


class Log(LossProcess):
    """What `jb.data.from_log` makes, for the replay of Li, Chu, Langford and Wang (2011).

    Event i shows the context `rows[i]`. It counts as a round if the learner plays `arms[i]`, and is
    otherwise skipped. Before that, rejection sampling keeps the event with probability
    `least`/`propensities[i]`, so that any learner matches any event with probability `least`.

    A seed sees each event at most once. It starts at a random event, and moves in steps of one of
    the `strides`, which are coprime to the number of events. With no strides, it goes in order.

    Attributes:
        least: The smallest propensity of any available arm, played or not, as far as it is known.
        places: Each event's row in the user's table, which had `given` rows.
        index: A hash of that table's pandas index, if it had one.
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
    index: UInt32[np.ndarray, " 2"] | None
    K: int
    rejects: bool  # whether any propensity is above the least
    stationary: ClassVar[bool] = True
    revision: ClassVar[int] = 2

    @property
    def expected_rounds(self) -> float:
        return len(self.arms) * self.least

    @property
    def rounds(self) -> int:
        """The longest horizon for which the log is almost certain to have enough matches."""
        margin = _DEVIATIONS * math.sqrt(self.expected_rounds * (1 - self.least))
        return max(0, math.floor(self.expected_rounds - margin))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        is_listed = isinstance(contexts, FiniteContexts) and contexts.count > self.rows.max()
        if not (is_listed and (actions.K, actions.m) == (self.K, 1)):
            raise ValueError("A log keeps the contexts and the arms that from_log gave it.")

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if not self.least:
            raise ValueError(
                "This log cannot be replayed, as in some events it could not play some arm: see "
                "env.about. If that arm was unavailable, give from_log available. To evaluate a "
                "fixed policy that the log does cover, use jb.data.evaluate."
            )
        if horizon > self.rounds:
            raise ValueError(
                f"horizon is {horizon:,}, but this log can fill only {self.rounds:,} rounds. Its "
                f"{len(self.arms):,} events each match with the least propensity, "
                f"{self.least:.3g}, less a margin for chance. "
                + "Shorten the horizon. " * bool(self.rounds)
                + "To evaluate a fixed policy from every event, use jb.data.evaluate."
            )
        return LossBounds(self.losses.min(), self.losses.max())

    def init(self, problem: Problem, key: PRNGKeyArray) -> Cursor:
        words, first, stride = jax.random.key_data(key), jnp.int32(0), jnp.int32(1)
        if self.strides is not None:
            first = lax.rem(words[0], jnp.uint32(len(self.arms))).astype(jnp.int32)
            stride = jnp.asarray(self.strides)[lax.rem(words[1], jnp.uint32(len(self.strides)))]
        return self._kept(Cursor(first, jnp.int32(0), stride, words))

    def is_spent(self, cursor: Cursor) -> Bool[Array, ""]:
        return cursor.passed >= len(self.arms)

    def context(self, contexts: Contexts, cursor: Cursor) -> Context:
        return cast(FiniteContexts, contexts).row(jnp.asarray(self.rows)[cursor.event])

    def available(self, cursor: Cursor) -> Bool[Array, " K"] | None:
        if self.offers is None:
            return None
        return jnp.asarray(self.offers.sets)[jnp.asarray(self.offers.which)[cursor.event]]

    def mean(self, state: Cursor, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        """The logged loss for the logged arm, or NaN once the log runs out. Other arms get 0."""
        loss = jnp.where(self.is_spent(state), jnp.nan, jnp.asarray(self.losses)[state.event])
        return loss * self._action(state)

    def tried(self, cursor: Cursor, action: Float[Array, " K"]) -> tuple[Cursor, Bool[Array, ""]]:
        """Whether the search for a match ends here; and if not, the next event."""
        ends = (action @ self._action(cursor) != 0) | (action.sum() != 1) | self.is_spent(cursor)
        if (offered := self.available(cursor)) is not None:
            ends |= action @ offered == 0  # the seed fails, as passing on would hide the fault
        return self._kept(self._moved(cursor, ~ends)), ends

    def update(self, state: Cursor, context: Context, action: Float[Array, " K"]) -> Cursor:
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

        return lax.while_loop(is_rejected, lambda at: self._moved(at), cursor)
