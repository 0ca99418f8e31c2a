"""The losses behind the full-bandit lower bound."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import randomness
from jaxbandits.losses.base import LossProcess, bounds_between
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support.lazy import scipy


class SharedNoise(LossProcess):
    """Θ_t = clip(1/2 − ε A* + ζ_t, 0, 1), where all entries share one ζ_t ~ N(0, std²) per round.

    Each seed draws the best action A*: one for all features if `shared`, or else one for each.
    """

    K: int
    epsilon: float
    std: float
    shared: bool
    _good_mean: float
    stationary: ClassVar[bool] = True

    def __init__(self, K: int, epsilon: float, std: float, shared: bool) -> None:
        self.K, self.epsilon, self.std, self.shared = K, epsilon, std, shared
        z = (0.5 - epsilon - np.array([0, 1])) / std  # E[clip(Y, 0, 1)] = E[Y₊] − E[(Y − 1)₊]
        parts = std * (z * scipy.special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        self._good_mean = float(parts[0] - parts[1])

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return bounds_between(
            np.zeros((contexts.d, self.K)), np.ones((contexts.d, self.K)), contexts
        )

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "d K"]:
        def best(feature: Int[Array, ""]) -> Float[Array, " K"]:
            return problem.actions.minimise(randomness.uniforms_from_key(key, self.K, feature))

        return jax.vmap(best)(jnp.arange(problem.contexts.d) * (not self.shared))

    def theta(self, state: Float[Array, "d K"], t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.where(state > 0, self._good_mean, 0.5)

    def sample(
        self,
        problem: Problem,
        state: Float[Array, "d K"],
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        noise = self.std * randomness.normals(uniforms[0])
        return context.x @ jnp.clip(0.5 - self.epsilon * state + noise, 0, 1)
