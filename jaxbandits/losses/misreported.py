"""The corruption of He, Zhou, Zhang and Gu (2022), which changes only the observed losses."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.linear import Shared, round_count
from jaxbandits.losses.noise import GivenNoise, as_noise
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class Misreported(Shared):
    """In the first `rounds`, every loss is moved by `budget / rounds` against its mean's sign.

    The means, and so the regret, are those of `Shared`.
    """

    lie: float
    rounds: Int[np.ndarray, ""]
    misreports: ClassVar[bool] = True

    def __init__(
        self, theta: Float[ArrayLike, " d"], noise: GivenNoise, budget: float, rounds: int
    ) -> None:
        super().__init__(theta, noise)
        self.rounds = round_count("rounds", rounds)
        self.lie = checks.real_number("budget", budget) / rounds

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        true = self.mean_bounds(contexts, horizon)
        reach = checks.larger(true.magnitude, self.lie)
        return as_noise(self.noise).added_to(
            LossBounds(-reach, reach, true.column_norm, true.matrix_norm)
        )

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        lies = jnp.where(t <= self.rounds, self.lie, 0) * jnp.sign(self.mean(state, t, context))
        return super().sample(problem, state, t, context, uniforms) - lies

    def uncorrupted(self, horizon: int) -> tuple[Shared, float]:
        return Shared(self.vector, self.noise), self.lie * min(int(self.rounds), horizon)
