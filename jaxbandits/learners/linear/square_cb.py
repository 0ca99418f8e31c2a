"""SquareCB: contextual bandits by way of online regression."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxbandits.kernels import sampling
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import bounded_losses, require_arms
from jaxbandits.learners.base import FeedbackKind, Learner
from jaxbandits.learners.linear import embedding
from jaxbandits.learners.linear.embedding import Fit
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class SquareCB(Learner):
    """SquareCB (Foster and Rakhlin 2020), with the forecaster of Vovk, and Azoury and Warmuth.

    With V and θ̂ as in `CombLinUCB`, and b the arm of least prediction:

        ŷ_a = φ_aᵀθ̂ / (1 + φ_aᵀV⁻¹φ_a)
        p_a = 1 / (K + γ (ŷ_a − ŷ_b)) for a ≠ b,   and b has the rest

    By default γ = √(KT/R), where R = λS² + Y²D ln(1 + TL²/(λD)) bounds the forecaster's regret,
    for ‖θ‖ ≤ S, ‖φ‖ ≤ L and |ℓ| ≤ Y. This γ is cautious: tune it.

    Departures: arms that tie for b share its probability. If arms sleep, K counts those awake. The
    theorem's term in ln(1/δ) is left out of γ, as only expected regret is at stake.

    Args:
        gamma: γ, which makes play greedier as it grows, from uniform at 0. None takes the default
            above.
        ridge: λ, the regularisation of the ridge regression, which must be positive.
    """

    gamma: Any
    ridge: float
    feedback: ClassVar[FeedbackKind] = "semi"
    handles_delay: ClassVar[bool | None] = True

    revision: ClassVar[int] = 2

    def __init__(self, gamma: float | None = None, ridge: float = 1.0) -> None:
        self.gamma = None if gamma is None else checks.real_number("gamma", gamma)
        self.ridge = checks.positive_number("ridge", ridge)

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "CombLinUCB")
        if self.gamma is not None:
            return self
        bounds, T, D = problem.bounds.typical, problem.horizon, embedding.dimension(problem)
        bounds.require_finite_range(f"{self.name}'s tuning", "Or give gamma.")
        norm = embedding.theta_norm(problem, None, f"{self.name} a gamma")
        numbers: Any = math if isinstance(self.ridge, float) else jnp  # a gradient traces `ridge`
        growth = D * numbers.log1p(T * problem.contexts.max_norm**2 / (self.ridge * D))
        regret = self.ridge * norm**2 + checks.nonzero_or(bounds.magnitude, 1) ** 2 * growth
        return updated(self, gamma=(problem.actions.K * T / regret) ** 0.5)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        unit = math.sqrt(problem.actions.K * problem.horizon) / spaces.loss_size(problem)
        return super().search_space(problem) | {"gamma": (unit, 300 * unit)} | spaces.ridge(problem)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return bounded_losses(problem)

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Fit:
        return embedding.first_fit(problem, self.ridge)

    def act(self, problem: Problem, state: Fit, round: Round) -> Decision:
        phi = embedding.vectors(problem, round)
        means = embedding.predictions(phi, state.thetas)
        guesses = means / (1 + embedding.squared_widths(phi, state.roots))
        guesses = problem.among_awake(guesses, round.available)
        awake = jnp.asarray(round.available) if problem.sleeping else jnp.ones(len(guesses), bool)
        gaps = guesses - guesses.min()
        others = jnp.where(awake & (gaps > 0), 1 / (awake.sum() + self.gamma * gaps), 0)
        p = jnp.where(gaps > 0, others, (1 - others.sum()) / (gaps == 0).sum())
        return Decision(sampling.categorical(p, round.uniforms[0]), p)

    def update(self, problem: Problem, state: Fit, round: Round, feedback: Feedback) -> Fit:
        return embedding.absorbed(problem, state, round, feedback)
