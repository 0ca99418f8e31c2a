"""A smooth function of the arms' features, which each seed draws."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.contexts.arm_features import fixed_table
from jaxbandits.kernels import randomness
from jaxbandits.kernels.covariances import MOST_POINTS, Covariance
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.noise import Gaussian
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy
from jaxbandits.support.parameters import updated

_NEGLIGIBLE = 1e-12  # of the prior's variance


class GaussianProcess(LossProcess):
    """Each seed draws the arms' mean losses from a Gaussian process with mean 0, on their features.

    The contexts must be `ArmFeatures(points)`. Learners are told the covariance, as
    `problem.prior`, and a metric finds the draw in `step.means`.

    Args:
        lengthscale: The distance over which the function changes.
        kernel: "rbf" for the squared exponential, or "matern52", "matern32" or "matern12".
        amplitude: The standard deviation of the function at each point.
        noise: The standard deviation of the Gaussian noise on each loss.
    """

    covariance: Covariance
    noise: float
    _root: Float[np.ndarray, "K rank"] | None
    stationary: ClassVar[bool] = True

    def __init__(
        self,
        lengthscale: float = 0.2,
        kernel: str = "rbf",
        amplitude: float = 1.0,
        noise: float = 0.1,
    ) -> None:
        checks.fixed("lengthscale", lengthscale)
        self.covariance, self._root = Covariance(lengthscale, kernel, amplitude), None
        self.noise = checks.real_number("noise", noise)

    @property
    def lengthscale(self) -> float:
        return self.covariance.lengthscale

    @property
    def kernel(self) -> str:
        return self.covariance.kernel

    @property
    def amplitude(self) -> float:
        return self.covariance.amplitude

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        """Uses a pivoted Cholesky factor, as a smooth kernel's matrix is nearly singular."""
        points = fixed_table(contexts, "GaussianProcess", MOST_POINTS)
        matrix = Covariance(self.lengthscale, self.kernel, 1.0).matrix(points)
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(matrix, _NEGLIGIBLE, lower=True)
        return updated(self, _root=np.tril(factor)[np.argsort(order), :rank])

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        reach = 3 * (self.amplitude**2 + self.noise**2) ** 0.5
        usual = LossBounds(-reach, reach, noise_scale=self.noise)
        return LossBounds(-math.inf, math.inf, reach, noise_scale=self.noise, usual=usual)

    def public(self) -> Covariance:
        return self.covariance

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, " K"]:
        root = jnp.asarray(self._root)
        normals = randomness.normals(randomness.uniforms_from_key(key, root.shape[1]))
        return self.amplitude * (root @ normals)

    def draws(self, problem: Problem) -> int:
        return Gaussian(self.noise).draws(problem.actions.K)

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return state

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        return state + Gaussian(self.noise).sample(uniforms, problem.actions.K)
