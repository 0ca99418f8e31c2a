"""Losses with a fixed Θ and additive noise."""

from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits import checks
from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.problem import LossBounds


class Linear(LossProcess):
    """Sub-action k loses xᵀ theta[:, k], plus its own uniform noise on ±`noise`. Never clipped."""

    theta: Float[np.ndarray, "d K"]
    noise: float

    def __init__(self, theta: Float[ArrayLike, "d K"] | list, noise: float = 0.0) -> None:
        self.theta = checks.finite_array("theta", theta, "d, K")
        self.noise = checks.real_number("noise", noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("theta", self.theta.shape, contexts, actions)

    def bounds(self, contexts: Contexts) -> LossBounds:
        return bounds_between(self.theta, self.theta, contexts, self.noise)

    def draws(self, contexts: Contexts) -> int:
        return self.theta.shape[1]

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return context.x @ self.theta

    def sample(
        self,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        contexts: Contexts,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        return self.mean(state, t, context) + self.noise * (2 * uniforms - 1)
