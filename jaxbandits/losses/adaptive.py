"""Adversaries that see the past actions, but not the present context or action."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.base import bounds_between, check_shape
from jaxbandits.losses.linear import Noisy
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class Past(NamedTuple):
    """What an adversary remembers. All is zero before round 1.

    Attributes:
        last_action: The action of the round before.
        counts: How often each sub-action was played.
        recent: The mean of x Aᵀ, with weights that fall off over `memory` rounds.
    """

    last_action: Float[Array, " K"]
    counts: Int[Array, " K"]
    recent: Float[Array, "d K"]


def _blank(d: int, K: int) -> Past:
    return Past(jnp.zeros(K), jnp.zeros(K, jnp.int32), jnp.zeros((d, K)))


class _Watching(Noisy):
    memory: float
    stationary: ClassVar[bool] = False

    def init(self, problem: Problem, key: PRNGKeyArray) -> Past:
        return _blank(problem.contexts.d, problem.actions.K)

    def update(self, state: Past, context: Context, action: Float[Array, " K"]) -> Past:
        recent = state.recent + (jnp.outer(context.x, action) - state.recent) / self.memory
        return Past(action, state.counts + action.astype(jnp.int32), recent)


class Adaptive(_Watching):
    """Θ_t is `function(t, past)`, for a `Past`. `bound` must bound the norm of its columns."""

    function: Callable[[Int[Array, ""], Past], Float[Array, "d K"]]
    bound: float

    def __init__(
        self,
        function: Callable[[Int[Array, ""], Past], Float[Array, "d K"]],
        bound: float = 1.0,
        noise: float = 0.0,
        memory: float = 100.0,
    ) -> None:
        self.function, self.bound = function, checks.positive_number("bound", bound)
        self.noise = checks.real_number("noise", noise)
        self.memory = checks.real_number("memory", memory, 1)

    def _shape(self, d: int, K: int) -> tuple[int, ...]:
        example = "lambda t, past: theta * past.last_action"
        return checks.result_shape("function", self.function, example, np.int32(1), _blank(d, K))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("function(t, past)", self._shape(contexts.d, actions.K), contexts, actions)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        reach = contexts.max_norm * self.bound + self.noise
        return LossBounds(-reach, reach, self.bound)

    def theta(self, state: Past, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.asarray(self.function(t, state), float)


class Reactive(_Watching):
    """Punishes habits: Θ_t = `theta` + `strength` × the recent mean of x Aᵀ."""

    resting: Float[np.ndarray, "d K"]
    strength: float

    def __init__(
        self,
        theta: Float[ArrayLike, "d K"] | list,
        strength: float = 1.0,
        noise: float = 0.0,
        memory: float = 100.0,
    ) -> None:
        self.resting = checks.finite_array("theta", theta, "d, K")
        self.strength = checks.real_number("strength", strength)
        self.noise = checks.real_number("noise", noise)
        self.memory = checks.real_number("memory", memory, 1)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("theta", self.resting.shape, contexts, actions)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        low, high = (
            self.strength * x for x in contexts.loss_range(np.eye(contexts.d), np.eye(contexts.d))
        )
        return bounds_between(
            self.resting + min(low, 0), self.resting + max(high, 0), contexts, self.noise
        )

    def theta(self, state: Past, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return self.resting + self.strength * state.recent
