"""The unbiased estimators, with covariances summed over all contexts."""

from collections.abc import Callable
from typing import Self, cast

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbandits.contexts import FiniteContexts
from jaxbandits.estimators.base import Policy, Resampling
from jaxbandits.estimators.summed import Basis, Statistic, Summed, Support, invertible_moments
from jaxbandits.kernels import linalg
from jaxbandits.kernels.loops import each
from jaxbandits.problem import Feedback, Problem, Round


class Exact(Summed):
    """Equations (2) and (7) of Zierahn et al. (2023), for finite contexts.

    When there are only d different contexts they are linearly independent, and only the policy in
    the context seen matters: Σ_k⁻¹ x = Σ⁻¹ x / p_k(x) and Ψ⁻¹(x Aᵀ) = Σ⁻¹ x (M(x)⁻¹ A)ᵀ.
    """

    def resolve(self, problem: Problem, theory: Callable[[], Resampling]) -> Self:
        if not isinstance(problem.contexts, FiniteContexts):
            raise ValueError(
                "estimator=Exact() sums over the contexts, so they must be finite. Use PlugIn() "
                "or MGR()."
            )
        problem.contexts.require_few(
            "The estimator Exact, which is the default,",
            "Give estimator=PlugIn() or MGR(), or use a sample of the rows.",
        )
        return self

    def support(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Support:
        contexts = _finite(problem)
        values = each(lambda x: statistic(policy(x)), contexts.points)
        whitened = jnp.asarray(contexts.points @ contexts.whitener.T)
        return Support(whitened, jnp.asarray(contexts.weights), values)

    def basis(self, problem: Problem) -> Basis:
        if (table := _finite(problem).moments) is None:
            return super().basis(problem)
        return jnp.asarray(table.basis), jnp.asarray(table.inverse)

    def moments(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Float[Array, "pairs n"]:
        contexts, values = _finite(problem), self.support(problem, policy, round, statistic).values
        if contexts.moments is None:
            return contexts.whitened_moments(values)
        return contexts.moments.expectation(values)

    def directions(
        self, problem: Problem, policy: Policy, round: Round, chosen: Float[Array, "n K"]
    ) -> Float[Array, "d n"]:
        if not _independent(problem):
            return super().directions(problem, policy, round, chosen)
        p = chosen @ policy(round.context.x).mean() + (1 - chosen.sum(1))
        return jnp.outer(_dual(problem, round), 1 / p)

    def column_estimate(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        if not _independent(problem):
            return super().column_estimate(problem, policy, round, feedback)
        p = jnp.where(feedback.action > 0, policy(round.context.x).mean(), 1)
        return jnp.outer(_dual(problem, round), feedback.loss / p)

    def tensor_direction(
        self, problem: Problem, policy: Policy, round: Round, action: Float[Array, " K"]
    ) -> Float[Array, "d K"]:
        if not _independent(problem):
            return super().tensor_direction(problem, policy, round, action)
        packed = invertible_moments(problem)(policy(round.context.x))
        row = linalg.solve_positive_definite(packed[linalg.pair_numbers(problem.actions.K)], action)
        return jnp.outer(_dual(problem, round), row)


def _finite(problem: Problem) -> FiniteContexts:
    return cast(FiniteContexts, problem.contexts)


def _independent(problem: Problem) -> bool:
    return _finite(problem).distinct == problem.contexts.d


def _dual(problem: Problem, round: Round) -> Float[Array, " d"]:
    """Σ⁻¹ x."""
    return problem.contexts.whitener.T @ (problem.contexts.whitener @ round.context.x)
