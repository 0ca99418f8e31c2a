"""What every estimator provides."""

import abc
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.actions import Distribution
from jaxbandits.problem import Feedback, Problem, Round


class Policy(NamedTuple):
    """π(·|x) = (1 − γ) greedy(x) + γ exploration, as a function of the context."""

    greedy: Callable[[Float[Array, " d"]], Distribution]
    exploration: Distribution
    gamma: Float[ArrayLike, ""]

    def __call__(self, x: Float[Array, " d"]) -> Distribution:
        return self.greedy(x).mix(self.exploration, self.gamma)


class Estimator(eqx.Module):
    """How the inverse covariance of a policy is applied, to estimate Θ_t from one round."""

    def resolve(self, problem: Problem) -> Self:
        """Check that the problem suits this estimator, and fill in what was left out."""
        return self

    @abc.abstractmethod
    def semi_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        """Column k is Σ_k⁻¹ x ℓ_k A_k, where Σ_k = E[A_k x xᵀ] under the policy."""

    @abc.abstractmethod
    def full_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        """Ψ⁻¹(x Aᵀ) ℓ, where Ψ = E[x xᵀ ⊗ A Aᵀ] under the policy, on the span of the actions."""
