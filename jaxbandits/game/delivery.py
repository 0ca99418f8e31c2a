"""How feedback reaches the learner: at once, or late."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.game import delays
from jaxbandits.game.environment import Environment
from jaxbandits.kernels import randomness
from jaxbandits.kernels.trees import either
from jaxbandits.problem import Feedback, Step

Learn = Callable[[Any, Step], Any]
"""From the learner's state and a round with its feedback, to the next state."""


class PendingFeedback(NamedTuple):
    """What `update` needs of a round. What is the same in every round is None."""

    context: Context | None
    available: Bool[Array, " K"] | None
    feedback: Feedback


class AtOnce:
    """In its own round. Nothing is learnt from a round that was skipped."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.most_at_once = 1 if isinstance(env.delay, int) else env.delay.longest + 1

    def start(self, first_step: Callable[[], Step]) -> Any:
        """What is pending before round 1."""
        return None

    def deliver(
        self, seed: UInt32[Array, ""], pending: Any, state: Any, step: Step, learn: Learn
    ) -> tuple[Any, Any]:
        """What is still pending after this round, and the learner's next state."""
        after = learn(state, step)
        return None, after if step.skipped is None else either(step.skipped, state, after)


class Delayed(AtOnce):
    """At the end of round t + delay, oldest first."""

    def _kept(self, step: Step) -> PendingFeedback:
        context = step.context if self.env.contexts.is_fresh else None
        feedback = dataclasses.replace(step.feedback, heard=None)
        return PendingFeedback(context, step.available if self.env.sleeps else None, feedback)

    def start(self, first_step: Callable[[], Step]) -> Any:
        return delays.empty(self.env.delay, jax.eval_shape(lambda: self._kept(first_step())))

    def deliver(
        self, seed: UInt32[Array, ""], pending: Any, state: Any, step: Step, learn: Learn
    ) -> tuple[Any, Any]:
        def learn_late(state: Any, s: Int[Array, ""], kept: PendingFeedback) -> Any:
            available = step.available if kept.available is None else kept.available
            then = step._replace(t=s, context=kept.context or step.context, available=available)
            feedback = dataclasses.replace(kept.feedback, heard=True)
            return learn(state, then._replace(feedback=feedback))

        delay, t = self.env.delay, step.t
        due = t + delays.drawn(delay, randomness.source(seed, randomness.DELAYS, t))
        due = due if step.skipped is None else jnp.where(step.skipped, 0, due)
        pending = delays.post(pending, t, due, self._kept(step))
        return pending, delays.deliver(delay, pending, t, state, learn_late)


def of(env: Environment) -> AtOnce:
    return (Delayed if delays.longest(env.delay) else AtOnce)(env)
