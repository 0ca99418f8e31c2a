"""What every estimator provides."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions import Distribution
from jaxbandits.kernels import played
from jaxbandits.problem import Feedback, Problem, Round


class Policy(NamedTuple):
    """π(·|x) = (1 − γ) greedy(x) + γ exploration, as a function of the context.

    Attributes:
        greedy: A function from a context, of shape [d], to the distribution over actions before
            exploration.
        exploration: The exploration distribution, which is the same in every context.
        gamma: γ, the weight of the exploration distribution.
        steps: This round's M for `MGR`, if the learner's theorem changes it from round to round,
            and otherwise None.
        draws: The number of uniforms that one sample needs. None means the action set's `draws`.
    """

    greedy: Callable[[Float[Array, " d"]], Distribution]
    exploration: Distribution
    gamma: Float[ArrayLike, ""]
    steps: Int[Array, ""] | None = None
    draws: int | None = None

    def __call__(self, x: Float[Array, " d"]) -> Distribution:
        return self.greedy(x).mix(self.exploration, self.gamma)


class Resampling(NamedTuple):
    """What a learner's theorem prescribes for MGR.

    Attributes:
        beta: The step size.
        steps: M, or its usual size if it `varies`.
        largest_sample: A bound on the norm of a sample P_j.
        floor: A lower bound on the smallest eigenvalue of their mean, if one is known.
        varies: Whether `Policy.steps` gives M anew in each round.
    """

    beta: float
    steps: float
    largest_sample: float
    floor: Any = None
    varies: bool = False


class Estimator(eqx.Module):
    """How the inverse covariance of a policy is applied, to estimate Θ_t from one round.

    The covariances are Σ_k = E[A_k x xᵀ] and Ψ = E[x xᵀ ⊗ A Aᵀ], under the policy.
    """

    def resolve(self, problem: Problem, theory: Callable[[], Resampling]) -> Self:
        """Check that the problem suits this estimator, and fill in what was left out."""
        return self

    def settings(self) -> dict[str, Any]:
        """What `Result.summary` reports."""
        return {"estimator": type(self).__name__}

    def turns(self) -> int:
        """How often its loop turns in a round, if a trace cannot show that. It plans the work."""
        return 0

    def cost_warning(self, run: str, rounds: int, duration: str) -> str:
        """What to tell the user if those turns, in so many rounds of all seeds, take very long."""
        return (
            f"{type(self).__name__} will take roughly {duration} of one CPU core's time for {run}."
        )

    @abc.abstractmethod
    def directions(
        self, problem: Problem, policy: Policy, round: Round, chosen: Float[Array, "n K"]
    ) -> Float[Array, "d n"]:
        """Σ_k⁻¹ x for the k that each row of `chosen` marks. A zero row gives anything finite."""

    def semi_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        """Column k is Σ_k⁻¹ x ℓ_k A_k."""
        chosen = played.selector(feedback.action, problem.actions.m)
        return self.directions(problem, policy, round, chosen) @ (chosen * feedback.loss)

    @abc.abstractmethod
    def full_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        """Ψ⁻¹(x Aᵀ) ℓ, on the span of the actions."""
