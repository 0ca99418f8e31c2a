"""The stochastic linear baselines: one ridge regression for each sub-action."""

import abc
from typing import Any, ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.kernels import played, randomness, ridge
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import light_tails
from jaxbandits.learners.base import FeatureUse, FeedbackKind, Learner, least_awake
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Fits(NamedTuple):
    """For each sub-action a square root of G_k⁻¹, θ_k, and in a long run its rounding error."""

    roots: Float[Array, "K d d"]
    thetas: Float[Array, "K d"]
    errors: Float[Array, "K d"] | None = None


class _LeastSquares(Learner):
    ridge: float
    # Shorter runs do without, and so keep their stored results.
    _is_long: bool = eqx.field(default=False, kw_only=True)
    feedback: ClassVar[FeedbackKind] = "semi"
    handles_delay: ClassVar[bool | None] = True
    arm_features: ClassVar[FeatureUse] = "refused"

    @abc.abstractmethod
    def choose(
        self, problem: Problem, round: Round, means: Float[Array, " K"], widths: Float[Array, " K"]
    ) -> Decision:
        """From xᵀθ_k and √(xᵀG_k⁻¹x)."""

    def revision(self, problem: Problem) -> int:
        return 2 + self._is_long

    def resolve(self, problem: Problem) -> Self:
        return updated(self, _is_long=problem.horizon > ridge.LONG_RUN)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        if problem.bounds.usual is None or (scale := problem.bounds.noise_scale) <= 0.5:
            return light_tails(problem)
        return light_tails(problem) + [
            f"Its defaults suit noise of scale 1/2, and this has {scale:.3g}. CombLinUCB and "
            "CombLinTS take the scale from the problem."
        ]

    def draws(self, problem: Problem) -> int:
        return problem.actions.K

    def init(self, problem: Problem, key: PRNGKeyArray) -> Fits:
        d, K = problem.contexts.d, problem.actions.K
        roots, zeros = jnp.zeros((K, d, d)) + jnp.eye(d) / jnp.sqrt(self.ridge), jnp.zeros((K, d))
        return Fits(roots, zeros, zeros if self._is_long else None)

    def act(self, problem: Problem, state: Fits, round: Round) -> Decision:
        x = round.context.x
        means, widths = state.thetas @ x, jnp.sqrt(jnp.square(x @ state.roots).sum(1))
        return self.choose(problem, round, means, widths)

    def update(self, problem: Problem, state: Fits, round: Round, feedback: Feedback) -> Fits:
        seen = jnp.outer(feedback.action, round.context.x)  # a zero context changes no fit
        m = problem.actions.m
        return Fits(
            *played.updated(ridge.absorb, (*state,), feedback.action, m, seen, feedback.loss)
        )


class LinUCB(_LeastSquares):
    """LinUCB with disjoint models (Li, Chu, Langford and Schapire 2010), for losses.

        G_k = ridge·I + Σ x xᵀ,   θ_k = G_k⁻¹ Σ ℓ_k x,   over the rounds that played k
        A   = argmin_A Σ_k A_k (xᵀθ_k − radius √(xᵀG_k⁻¹x))

    On a combinatorial set this is LinUCB for each sub-action, with the set's own minimiser.
    `radius="theory"` is 1 + √(d ln((1 + t) T)) / 2, after Abbasi-Yadkori et al. (2011). Ties are
    broken at random.

    Args:
        radius: The factor on the confidence width: a number, or "theory" for the value above, which
            grows with t.
        ridge: The regularisation of each ridge regression, which must be positive.
    """

    radius: Any

    def __init__(self, radius: float | Literal["theory"] = 1.0, ridge: float = 1.0) -> None:
        if isinstance(radius, str):
            self.radius = checks.one_of("radius, if text,", radius, ("theory",))
        else:
            self.radius = checks.real_number("radius", radius)
        self.ridge = checks.positive_number("ridge", ridge)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        size = spaces.loss_size(problem)
        radius = {"radius": (0.03 * size, 3 * size)}
        return super().search_space(problem) | radius | spaces.ridge(problem)

    def choose(
        self, problem: Problem, round: Round, means: Float[Array, " K"], widths: Float[Array, " K"]
    ) -> Decision:
        radius, d, T = self.radius, problem.contexts.d, problem.horizon
        if isinstance(radius, str):
            radius = 1 + jnp.sqrt(d * jnp.log((1.0 + round.t) * T)) / 2
        action = least_awake(problem, round, means - radius * widths, round.uniforms)
        return Decision(action, action)


class LinTS(_LeastSquares):
    """Linear Thompson sampling (Agrawal and Goyal 2013), with the models of `LinUCB`.

        A = argmin_A Σ_k A_k xᵀθ̃_k,   θ̃_k ~ N(θ_k, scale² G_k⁻¹)

    Ties, which come with `scale=0` or a zero context, are broken at random.

    Departure: `scale` defaults to 1/2, the largest standard deviation of a loss with range 1. The
    theorem's larger value explores far too much in practice.

    Args:
        scale: The factor on the standard deviation of the sampled θ̃_k. 0 is greedy.
        ridge: The regularisation of each ridge regression, which must be positive.
    """

    scale: float

    def __init__(self, scale: float = 0.5, ridge: float = 1.0) -> None:
        self.scale = checks.real_number("scale", scale)
        self.ridge = checks.positive_number("ridge", ridge)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        size = spaces.loss_size(problem)
        scale = {"scale": (0.01 * size, size)}
        return super().search_space(problem) | scale | spaces.ridge(problem)

    def choose(
        self, problem: Problem, round: Round, means: Float[Array, " K"], widths: Float[Array, " K"]
    ) -> Decision:
        costs = means + self.scale * widths * randomness.normals(round.uniforms)
        # Costs tie where the noise vanishes, and there its uniforms are free to break the ties.
        return Decision(least_awake(problem, round, costs, round.uniforms))

    def revision(self, problem: Problem) -> int:
        """Its second revision changed only the runs that can meet a tie."""
        can_tie = self.scale == 0 or not np.any(getattr(problem.contexts, "points", [1]), -1).all()
        return 3 if self._is_long else 1 + bool(can_tie)
