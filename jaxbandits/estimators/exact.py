"""The unbiased estimators, with covariances summed over all contexts."""

from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbandits.contexts import FiniteContexts
from jaxbandits.estimators.base import Estimator, Policy
from jaxbandits.kernels import linalg, sampling
from jaxbandits.problem import Feedback, Problem, Round


class Exact(Estimator):
    """Equations (2) and (7) of Zierahn et al. (2023), for finite contexts.

    Nothing is inverted. Semi-bandit feedback takes one d × d solve for each played sub-action,
    and full-bandit feedback one dK × dK solve. When there are only d different contexts they are
    linearly independent, and only the policy in the context seen matters: Σ_k⁻¹ x = Σ⁻¹ x / p_k(x)
    and Ψ⁻¹(x Aᵀ) = Σ⁻¹ x (M(x)⁻¹ A)ᵀ.
    """

    def resolve(self, problem: Problem) -> Self:
        if not isinstance(problem.contexts, FiniteContexts):
            raise ValueError("estimator=Exact() sums over the contexts, so they must be finite.")
        return self

    def semi_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        contexts, x = cast(FiniteContexts, problem.contexts), round.context.x
        whitener = contexts.whitener
        if contexts.distinct == contexts.d:
            chance = jnp.where(feedback.action > 0, policy(x).mean(), 1)
            return jnp.outer(whitener.T @ (whitener @ x), feedback.loss / chance)

        played = sampling.selector(feedback.action, problem.actions.m)
        chances = jax.vmap(lambda x: played @ policy(x).mean())(contexts.points)
        chances += 1 - played.sum(1)  # an action with fewer than m ones leaves idle rows
        covariances = contexts.whitened_moments(chances)[linalg.pair_numbers(contexts.d)]
        solve = jax.vmap(linalg.solve_positive_definite, (2, None), 1)
        return whitener.T @ solve(covariances, whitener @ x) @ (played * feedback.loss)

    def full_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        contexts, x = cast(FiniteContexts, problem.contexts), round.context.x
        whitener, d, K = contexts.whitener, contexts.d, problem.actions.K
        # Adding the projector on what no action reaches makes M invertible, and moves no solution.
        span = problem.actions.span()
        unreached = (np.eye(K) - span @ span.T)[np.triu_indices(K)]

        def moments(x: Float[Array, " d"]) -> Float[Array, " pairs"]:
            return policy(x).pair_moments() + unreached

        if contexts.distinct == d:
            second_moment = moments(x)[linalg.pair_numbers(K)]
            row = linalg.solve_positive_definite(second_moment, feedback.action)
            return jnp.outer(whitener.T @ (whitener @ x), row * feedback.loss)

        packed = contexts.whitened_moments(jax.vmap(moments)(contexts.points))
        psi = packed[linalg.pair_numbers(d)][:, :, linalg.pair_numbers(K)]
        psi = psi.transpose(0, 2, 1, 3).reshape(d * K, d * K)
        target = jnp.outer(whitener @ x, feedback.action * feedback.loss)
        return whitener.T @ linalg.solve_positive_definite(psi, target.ravel()).reshape(d, K)
