"""Estimators that form the covariances as sums over contexts, and their gradient rule."""

import abc
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.actions import Distribution
from jaxbandits.estimators.base import Estimator, Policy
from jaxbandits.kernels import linalg, psi
from jaxbandits.kernels.loops import each
from jaxbandits.problem import Feedback, Problem, Round

Statistic = Callable[[Distribution], Float[Array, " n"]]
Basis = tuple[Float[Array, "d d"], Float[Array, "d d"]]


class Support(NamedTuple):
    """Whitened contexts with weights, and a statistic of the policy in each.

    Attributes:
        points: The whitened contexts, of shape [C, d].
        weights: The weight of each context in the sum, of shape [C].
        values: The n entries of the policy's statistic in each context, of shape [C, n].
    """

    points: Float[Array, "C d"]
    weights: Float[Array, " C"]
    values: Float[Array, "C n"]


class Summed(Estimator):
    """The base of `Exact` and `PlugIn`. A subclass says in `support` which contexts to sum over.

    Nothing is inverted: a played sub-action takes one d × d solve, and Ψ one of size dK.

    While regret is differentiated, each estimate gets the variance-matched tangent

        d estimate = −½ S⁻¹ dS (estimate − E[Θ_t]),   S = Σ_k or Ψ

    with the drawn action held fixed. The estimate's mean is Θ under every policy and its
    covariance scales as S⁻¹, so this moves the variance as a change of policy would, and the mean
    not at all.
    """

    @abc.abstractmethod
    def support(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Support:
        """A sum that stands for the expectation over contexts."""

    def basis(self, problem: Problem) -> Basis:
        """B and B⁻¹, for the coordinates B x in which covariances are formed and solved."""
        whitener = jnp.asarray(problem.contexts.whitener)
        return whitener, jnp.asarray(problem.contexts.covariance) @ whitener.T

    def moments(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Float[Array, "pairs n"]:
        """The packed triangle of E[f B x xᵀ Bᵀ], for each entry f of the statistic."""
        points, weights, values = self.support(problem, policy, round, statistic)
        return linalg.packed_moments(points, values * weights[:, None])

    def _covariances(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Float[Array, "d d n"]:
        packed = self.moments(problem, policy, round, statistic)
        return packed[linalg.pair_numbers(problem.contexts.d)]

    def _packed_psi(
        self, problem: Problem, policy: Policy, round: Round
    ) -> Float[Array, "d_pairs K_pairs"]:
        return self.moments(problem, policy, round, invertible_moments(problem))

    def directions(
        self, problem: Problem, policy: Policy, round: Round, chosen: Float[Array, "n K"]
    ) -> Float[Array, "d n"]:
        (basis, _), idle = self.basis(problem), 1 - chosen.sum(1)
        covariances = self._covariances(
            problem, policy, round, lambda pi: chosen @ pi.mean() + idle
        )
        solve = functools.partial(linalg.solve_positive_definite, b=basis @ round.context.x)
        return basis.T @ each(solve, covariances.transpose(2, 0, 1)).T

    def tensor_direction(
        self, problem: Problem, policy: Policy, round: Round, action: Float[Array, " K"]
    ) -> Float[Array, "d K"]:
        """Ψ⁻¹(x Aᵀ)."""
        x, whitener = round.context.x, problem.contexts.whitener
        if x.size * action.size <= psi.LARGEST_FACTORED:
            (basis, _), packed = self.basis(problem), self._packed_psi(problem, policy, round)
            return basis.T @ psi.solve_packed(packed, jnp.outer(basis @ x, action))
        target = jnp.outer(whitener @ x, action)
        points, weights, packed = self.support(problem, policy, round, invertible_moments(problem))
        moments = packed[:, linalg.pair_numbers(problem.actions.K)]
        return whitener.T @ psi.conjugate_gradients(points, weights, moments, target)[0]

    def column_estimate(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        """`semi_bandit`, without the tangent."""
        return super().semi_bandit(problem, policy, round, feedback)

    def semi_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        estimate = self.column_estimate(problem, policy, round, feedback)
        if round.truth is None:
            return estimate
        idle = 1.0 - problem.actions.playable()
        covariances = self._covariances(problem, policy, round, lambda pi: pi.mean() + idle)

        def change(error: Float[Array, "d K"]) -> Float[Array, "d K"]:
            return each(lambda pair: _relative_change(*pair), (covariances.T, error.T)).T

        return _with_tangent(self.basis(problem), estimate, round.truth.theta, change)

    def full_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        estimate = self.tensor_direction(problem, policy, round, feedback.action) * feedback.loss
        if round.truth is None:
            return estimate
        matrix = psi.unpacked(self._packed_psi(problem, policy, round), *estimate.shape)

        def change(error: Float[Array, "d K"]) -> Float[Array, "d K"]:
            return _relative_change(matrix, error.ravel()).reshape(error.shape)

        return _with_tangent(self.basis(problem), estimate, round.truth.theta, change)


def invertible_moments(problem: Problem) -> Statistic:
    """E[A Aᵀ] plus the projector on what no action reaches, which moves no solution."""
    unreached = problem.actions.unreached()[np.triu_indices(problem.actions.K)]
    return lambda pi: pi.pair_moments() + unreached


def _with_tangent(
    basis: Basis,
    estimate: Float[Array, "d K"],
    theta: Float[Array, "d K"],
    change: Callable[[Array], Array],
) -> Float[Array, "d K"]:
    (matrix, inverse), estimate = basis, lax.stop_gradient(estimate)
    return estimate - 0.5 * matrix.T @ change(inverse.T @ (estimate - theta))


@jax.custom_vjp
def _relative_change(matrix: Float[Array, "n n"], vector: Float[Array, " n"]) -> Float[Array, " n"]:
    """Zero, with the tangent S⁻¹ dS vector. Its transpose, written out below, takes one solve."""
    return 0 * vector  # a constant would be shared under vmap, and its adjoints summed


def _pull_back(kept: tuple[Array, Array], adjoint: Float[Array, " n"]) -> tuple[Array, None]:
    matrix, vector = kept
    return jnp.outer(linalg.solve_positive_definite(matrix, adjoint), vector), None


_relative_change.defvjp(lambda *kept: (_relative_change(*kept), kept), _pull_back)
