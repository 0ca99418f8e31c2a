"""GP-UCB on a finite set of points."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.contexts.arm_features import fixed_table
from jaxbandits.kernels import played
from jaxbandits.kernels.covariances import KERNELS, MOST_POINTS, Covariance
from jaxbandits.kernels.trees import row
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import light_tails, noise_scale
from jaxbandits.learners.base import FeedbackKind, Learner, least_awake
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

_LEAST_NOISE = 1e-3  # of the amplitude
# The covariance loses its digits once a point's variance has shrunk by more than this.
_MOST_SHRINKING = 1e7


class Posterior(NamedTuple):
    """Of the K mean losses. `variances` repeats the diagonal, which is slow to read."""

    means: Float[Array, " K"]
    variances: Float[Array, " K"]
    covariance: Float[Array, "K K"]


class GPUCB(Learner):
    """GP-UCB (Srinivas, Krause, Kakade and Seeger 2010), on the arms' fixed features.

    With μ and Σ the posterior mean and covariance of the K mean losses, and σ the `noise`:

        A = argmin_A Σ_k A_k (μ_k − scale √(β Σ_kk)),   β = 2 ln(K t² π² / 6δ)
        μ += Σ_k (ℓ_k − μ_k) / (Σ_kk + σ²),   Σ −= Σ_k Σ_kᵀ / (Σ_kk + σ²),   for each k played

    β is that of their Theorem 1. A round costs K², however many have passed. The prior mean is the
    middle of the losses' range. Ties are broken at random.

    The last four settings are by default those of the problem's `GaussianProcess`. Without one they
    are a fifth of the points' extent, "rbf", a quarter of the losses' range, and the noise's scale.

    Args:
        scale: A factor on the confidence width. The paper's experiments have 1/√5, and 0 is greedy.
        delta: δ, the probability with which a confidence bound may ever fail.
        lengthscale: The distance over which the function is taken to change.
        kernel: "rbf" for the squared exponential, or "matern52", "matern32" or "matern12".
        amplitude: The prior standard deviation of a mean loss.
        noise: σ. Its default is at least a thousandth of the amplitude.
    """

    scale: float
    delta: float
    lengthscale: Any
    kernel: Any
    amplitude: Any
    noise: Any
    feedback: ClassVar[FeedbackKind] = "semi"
    at_most_one: ClassVar[tuple[str, ...]] = ("delta",)
    handles_delay: ClassVar[bool | None] = True

    def __init__(
        self,
        scale: float = 1.0,
        delta: float = 0.1,
        lengthscale: float | None = None,
        kernel: str | None = None,
        amplitude: float | None = None,
        noise: float | None = None,
    ) -> None:
        self.scale = checks.real_number("scale", scale)
        self.delta = checks.positive_number("delta", delta, 1)
        self.kernel = checks.one_of("kernel", kernel, (*KERNELS, None))
        given = {"lengthscale": lengthscale, "amplitude": amplitude, "noise": noise}
        self.lengthscale, self.amplitude, self.noise = (
            None if value is None else checks.positive_number(name, value)
            for name, value in given.items()
        )

    def resolve(self, problem: Problem) -> Self:
        points, bounds = (
            fixed_table(problem.contexts, self.name, MOST_POINTS),
            problem.bounds.typical,
        )
        bounds.require_finite_range(self.name)
        if not isinstance(prior := problem.prior, Covariance):
            extent = float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
            size = checks.nonzero_or(bounds.highest - bounds.lowest, 1.0)
            prior = Covariance(extent / 5, "rbf", size / 4)
        left_out = {k: x for k, x in vars(prior).items() if getattr(self, k, 0) is None}
        filled = updated(self, **left_out)
        if self.noise is not None:
            return filled
        noise = noise_scale(problem, None, f"{self.name} a noise")
        return updated(filled, noise=checks.larger(noise, _LEAST_NOISE * filled.amplitude))

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        lengths = {"lengthscale": (self.lengthscale / 5, 5 * self.lengthscale)}
        return super().search_space(problem) | {"scale": spaces.WIDTH} | lengths

    def needs_float64(self, problem: Problem) -> bool:
        own = self.resolve(problem)
        pulls = problem.horizon * problem.actions.m
        return checks.holds(pulls * (own.amplitude / own.noise) ** 2 > _MOST_SHRINKING)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return light_tails(problem)

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Posterior:
        points = jnp.asarray(fixed_table(problem.contexts, self.name, MOST_POINTS))
        covariance = Covariance(self.lengthscale, self.kernel, self.amplitude).matrix(points)
        bounds, ones = problem.bounds.typical, jnp.ones(len(points))
        middle = (bounds.lowest + bounds.highest) / 2
        return Posterior(middle * ones, self.amplitude**2 * ones, covariance)

    def act(self, problem: Problem, state: Posterior, round: Round) -> Decision:
        union = jnp.log(problem.actions.K * math.pi**2 / (6 * self.delta))
        beta = 2 * union + 4 * jnp.log(round.t.astype(float))
        widths = jnp.sqrt(beta * jnp.maximum(state.variances, 0))
        action = least_awake(problem, round, state.means - self.scale * widths)
        return Decision(action, action)

    def update(
        self, problem: Problem, state: Posterior, round: Round, feedback: Feedback
    ) -> Posterior:
        def conditioned(prior: Posterior, chosen: Float[Array, " K"]) -> tuple[Posterior, None]:
            k = played.places(chosen[None])[0]
            # As a square, the step keeps Σ symmetric to the last bit. An empty place adds nothing.
            weight = chosen[k] * lax.rsqrt(jnp.maximum(prior.variances[k], 0) + self.noise**2)
            gains = weight * row(prior.covariance, k)
            means = prior.means + gains * (weight * (chosen @ feedback.loss - prior.means[k]))
            covariance = prior.covariance - gains[:, None] * gains
            return Posterior(means, prior.variances - gains * gains, covariance), None

        each = played.selector(feedback.action, problem.actions.m)
        return (
            conditioned(state, each[0]) if len(each) == 1 else lax.scan(conditioned, state, each)
        )[0]
