"""CO2-FTRL: contextual combinatorial bandits with semi-bandit feedback."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.estimators import Policy
from jaxbandits.learners.base import FeedbackKind
from jaxbandits.learners.exploring import ExploringLearner, Tuning
from jaxbandits.problem import Decision, Feedback, Problem, Round


class CO2FTRL(ExploringLearner):
    """Algorithm 2 of Zierahn, van der Hoeven, Cesa-Bianchi and Neu (2023).

    With L the sum of the past estimates of Θ, and E the action set's cover:

        ā(x)   = argmin over the hull of  η xᵀL a + Σ_k (a_k ln a_k − a_k)
        E[A|x] = (1 − γ) ā(x) + γ mean(E)
        L[:,k] += Σ_k⁻¹ x ℓ_k A_k,   Σ_k = E[A_k x xᵀ]

    The default tuning is Theorem 16's, with h = 1 + ln(K/m) and β = 1/σ²:

        γ = min(1, √(h |E| ln T / (Tβλ))),   M = |E| ln T / (γβλ),
        η = min(ln 2 / (M + 1), √(mh / (3KdT)))

    Departures: the default estimator is the exact one, as in the paper's experiments. An m-set is
    drawn by systematic sampling from the mixed marginals, which are all that the analysis uses.
    """

    feedback: ClassVar[FeedbackKind] = "semi"
    name: ClassVar[str] = "CO2-FTRL"

    def theory(self, problem: Problem) -> Tuning:
        T, d, K, m = problem.horizon, problem.contexts.d, problem.actions.K, problem.actions.m
        beta = problem.contexts.max_norm**-2
        h = 1 + math.log(K / m)
        spread = len(problem.actions.cover()) * math.log(T)
        spread /= beta * problem.contexts.smallest_eigenvalue
        gamma = min(1.0, math.sqrt(h * spread / T))
        steps = spread / gamma
        return Tuning(min(math.log(2) / (steps + 1), math.sqrt(m * h / (3 * K * d * T))), gamma)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        broken = super().broken_assumptions(problem)
        if self.gamma >= 0.5:
            broken.append(
                f"Theorem 16 assumes gamma < 1/2; here gamma is {self.gamma:.3g}. "
                "Use a longer horizon, or give a smaller gamma."
            )
        return broken

    def policy(self, problem: Problem, state: Float[Array, "d K"]) -> Policy:
        actions = problem.actions
        return Policy(
            greedy=lambda x: actions.entropic_projection(x @ state, self.eta),
            exploration=actions.cover_distribution(),
            gamma=self.gamma,
        )

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "d K"]:
        return jnp.zeros((problem.contexts.d, problem.actions.K))

    def act(self, problem: Problem, state: Float[Array, "d K"], round: Round) -> Decision:
        law = self.policy(problem, state)(round.context.x)
        return Decision(law.sample(round.uniforms), law.mean())

    def update(
        self, problem: Problem, state: Float[Array, "d K"], round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        policy = self.policy(problem, state)
        return state + self.estimator.semi_bandit(problem, policy, round, feedback)
