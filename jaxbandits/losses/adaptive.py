"""Adversaries that see the past actions, but not the present context or action."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.base import bounds_between, check_shape
from jaxbandits.losses.linear import Noisy
from jaxbandits.losses.noise import GivenNoise, checked_noise
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Past(NamedTuple):
    """What an adversary remembers. Every field is zero before round 1.

    Attributes:
        last_action: The action of the round before.
        counts: How often each sub-action was played.
        recent: A moving average of x Aᵀ, for context x and action A, with weights that decay over
            `memory` rounds. On arm features, it averages the sum of the feature vectors played.
    """

    last_action: Float[Array, " K"]
    counts: Int[Array, " K"]
    recent: Float[Array, "d *K"]


def _blank(contexts: Contexts, K: int) -> Past:
    return Past(jnp.zeros(K), jnp.zeros(K, jnp.int32), jnp.zeros(contexts.theta_shape(K)))


class _Watching(Noisy):
    memory: float
    stationary: ClassVar[bool] = False

    def init(self, problem: Problem, key: PRNGKeyArray) -> Past:
        return _blank(problem.contexts, problem.actions.K)

    def update(self, state: Past, context: Context, action: Float[Array, " K"]) -> Past:
        played = jnp.outer(context.x, action) if context.features is None else action @ context.x
        recent = state.recent + (played - state.recent) / self.memory
        return Past(action, state.counts + action.astype(jnp.int32), recent)


class Adaptive(_Watching):
    """An adaptive adversary of your own: Θ_t is `function(t, past)`.

    Args:
        function: A JAX function from the round t, counted from 1, and a `Past` to Θ_t, of shape [d,
            K], or [d] on arm features.
        bound: A bound on the norm of every column of Θ_t, which learners are told.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
        memory: The number of rounds, at least 1, over which `Past.recent` averages: each new round
            has the weight 1/memory.
    """

    function: Callable[[Int[Array, ""], Past], Float[Array, "d *K"]]
    bound: float

    def __init__(
        self,
        function: Callable[[Int[Array, ""], Past], Float[Array, "d *K"]],
        bound: float = 1.0,
        noise: GivenNoise = 0.0,
        memory: float = 100.0,
    ) -> None:
        self.function, self.bound = function, checks.positive_number("bound", bound)
        self.noise = checked_noise(noise)
        self.memory = checks.real_number("memory", memory, 1)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        example, past = "lambda t, past: theta * past.last_action", _blank(contexts, actions.K)
        shape = checks.result_shape("function", self.function, example, np.int32(1), past)
        check_shape("function(t, past)", shape, contexts, actions)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        reach = contexts.max_norm * self.bound
        return LossBounds(-reach, reach, self.bound)

    def theta(self, state: Past, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.asarray(self.function(t, state), float)


class Reactive(_Watching):
    """An adversary that raises the losses of the sub-actions that were played recently.

    Θ_t = `theta` + `strength` × the recent mean of x Aᵀ, for context x and action A.

    Args:
        theta: Θ before anything has been played, of shape [d, K], or [d] on arm features.
        strength: How much recent play adds to the losses. It must be at least 0.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
        memory: The number of rounds, at least 1, over which `Past.recent` averages: each new round
            has the weight 1/memory.
    """

    resting: Float[np.ndarray, "d *K"]
    strength: float
    _most_played: int  # how many vectors can add up in an entry of `recent`

    def __init__(
        self,
        theta: Float[ArrayLike, "d *K"] | list,
        strength: float = 1.0,
        noise: GivenNoise = 0.0,
        memory: float = 100.0,
    ) -> None:
        self.resting = checks.traceable_array("theta", theta, "d, K", "d")
        self.strength, self._most_played = checks.real_number("strength", strength), 1
        self.noise = checked_noise(noise)
        self.memory = checks.real_number("memory", memory, 1)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("theta", self.resting.shape, contexts, actions)

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        return updated(self, _most_played=actions.m if contexts.per_arm else 1)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        entries = contexts.loss_range(np.eye(contexts.d), np.eye(contexts.d))
        low, high = (self.strength * self._most_played * x for x in entries)
        low, high = checks.smaller(low, 0), checks.larger(high, 0)
        return bounds_between(self.resting + low, self.resting + high, contexts)

    def theta(self, state: Past, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return self.resting + self.strength * state.recent
