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
from jaxbandits.losses.base import LossProcess
from jaxbandits.problem import LossBounds, Problem

_DEVIATIONS = 4  # below the expected number of matches: about one seed in 30,000 falls shorter


class Cursor(NamedTuple):
    """A seed is at `event`, after `passed` others, and moves on by `stride`."""

    event: Int[Array, ""]
    passed: Int[Array, ""]
    stride: Int[Array, ""]
    key: UInt32[Array, " 2"]


class Log(LossProcess):
    """What `jb.data.from_log` makes, for the replay of Li, Chu, Langford and Wang (2011).

    Event i shows the context `rows[i]`. It counts as a round if the learner plays `arms[i]`, and
    is otherwise passed over unseen. Before that it is kept only with the chance p/`propensities[i]`
    for the least propensity p, so that any learner matches any event with the chance p.

    A seed meets each event at most once: from a random one on, in steps of one of the `strides`,
    which have no factor in common with the number of events. With no strides, it goes in order.
    """

    rows: Int[np.ndarray, " n"]
    arms: Int[np.ndarray, " n"]
    losses: Float[np.ndarray, " n"]
    propensities: Float[np.ndarray, " n"]
    strides: Int[np.ndarray, " strides"] | None
    K: int
    _least: float | None  # None if all propensities are the same
    stationary: ClassVar[bool] = True

    def __init__(
        self,
        rows: Int[np.ndarray, " n"],
        arms: Int[np.ndarray, " n"],
        losses: Float[np.ndarray, " n"],
        propensities: Float[np.ndarray, " n"],
        strides: Int[np.ndarray, " strides"] | None,
        K: int,
    ) -> None:
        self.rows, self.arms, self.losses = rows.astype(np.int32), arms.astype(np.int32), losses
        self.propensities, self.K = propensities, K
        self.strides = None if strides is None else strides.astype(np.int32)
        self._least = float(propensities.min()) if np.ptp(propensities) else None

    @property
    def expected_rounds(self) -> float:
        return len(self.arms) * float(self.propensities.min())

    @property
    def rounds(self) -> int:
        """The longest horizon that it all but surely fills."""
        variance = self.expected_rounds * (1 - self.propensities.min())
        return math.floor(self.expected_rounds - _DEVIATIONS * math.sqrt(variance))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        is_listed = isinstance(contexts, FiniteContexts) and contexts.count > self.rows.max()
        if not (is_listed and (actions.K, actions.m) == (self.K, 1)):
            raise ValueError("A log keeps the contexts and the arms that from_log gave it.")

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if horizon > self.rounds:
            raise ValueError(
                f"horizon is {horizon:,}, but this log can fill only {self.rounds:,} rounds. Its "
                f"{len(self.arms):,} events each match with the least propensity, "
                f"{self.propensities.min():.3g}, less a margin for chance. Shorten the horizon."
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

    def mean(self, state: Cursor, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        """The logged loss for the logged arm, and NaN once the log is spent. The rest are 0."""
        loss = jnp.where(self.is_spent(state), jnp.nan, jnp.asarray(self.losses)[state.event])
        return loss * self._action(state)

    def tried(self, cursor: Cursor, action: Float[Array, " K"]) -> tuple[Cursor, Bool[Array, ""]]:
        """Whether the search for a match ends here; and if not, the next event."""
        ends = (action @ self._action(cursor) != 0) | (action.sum() != 1) | self.is_spent(cursor)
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
        if (least := self._least) is None:
            return cursor

        def is_rejected(at: Cursor) -> Bool[Array, ""]:
            key, event = at.key, at.event.astype(jnp.uint32)
            lot = randomness.uniforms(key[0], key[1:], event, jnp.zeros(1, jnp.uint32))[0]
            chance = least / jnp.asarray(self.propensities)[at.event]
            return (lot >= chance) & ~self.is_spent(at)

        return lax.while_loop(is_rejected, lambda at: self._moved(at), cursor)
