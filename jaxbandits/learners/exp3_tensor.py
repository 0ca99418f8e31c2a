"""Exp3-Tensor: contextual combinatorial bandits with full-bandit feedback."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.estimators import Policy
from jaxbandits.learners.base import FeedbackKind
from jaxbandits.learners.exploring import ExploringLearner, Tuning
from jaxbandits.problem import Decision, Feedback, Problem, Round


class Exp3Tensor(ExploringLearner):
    """Algorithm 3 of Zierahn, van der Hoeven, Cesa-Bianchi and Neu (2023).

    With L the sum of the past estimates of Θ, and μ the Kiefer-Wolfowitz design:

        π(A|x) = (1 − γ) exp(−η xᵀL A) / Z(x) + γ μ(A)
        L     += Ψ⁻¹(x Aᵀ) ℓ,   Ψ = E[x xᵀ ⊗ A Aᵀ]

    The default tuning is Theorem 43's, with N actions and β = 1/(σ²m):

        γ = min(1, √(K ln T ln N / (Tβλ))),   M = max(K ln T / (βmλ), √(TK ln T / (βλ ln N))),
        η = min(1 / (m(M + 1)), √(ln N / (Tm²Kd)))

    Departure: the default estimator is the exact one, as in the paper's experiments. Ψ is the
    paper's; the authors' program uses E[A]E[A]ᵀ for E[A Aᵀ], so its regrets differ from these.
    """

    feedback: ClassVar[FeedbackKind] = "full"
    name: ClassVar[str] = "Exp3-Tensor"

    def theory(self, problem: Problem) -> Tuning:
        T, d, K, m = problem.horizon, problem.contexts.d, problem.actions.K, problem.actions.m
        beta = 1 / (problem.contexts.max_norm**2 * m)
        log_count = math.log(problem.actions.count)
        spread = K * math.log(T) / (beta * problem.contexts.smallest_eigenvalue)
        gamma = min(1.0, math.sqrt(spread * log_count / T))
        steps = max(spread / m, math.sqrt(T * spread / log_count))
        return Tuning(min(1 / (m * (steps + 1)), math.sqrt(log_count / (T * m**2 * K * d))), gamma)

    def policy(self, problem: Problem, state: Float[Array, "d K"]) -> Policy:
        actions = problem.actions
        return Policy(
            greedy=lambda x: actions.exponential_weights(x @ state, self.eta),
            exploration=actions.design(),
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
        return state + self.estimator.full_bandit(problem, policy, round, feedback)
