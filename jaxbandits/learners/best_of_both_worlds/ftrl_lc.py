"""FTRL-LC: best of both worlds from a learning rate that follows the entropy."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits import estimators
from jaxbandits.estimators import Estimator, Policy, Resampling
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import require_arms, unit_norms
from jaxbandits.learners.base import (
    EstimatingLearner,
    FeedbackKind,
    as_drawn,
    checked_estimator,
    drawn,
    if_late,
)
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class State(NamedTuple):
    """L, the last round's entropy, and compensated sums of the entropy and of b / c₁."""

    estimates: Float[Array, "d K"]
    entropy: Float[Array, ""]
    entropy_sum: Float[Array, " 2"]
    growth: Float[Array, " 2"]


class _EntropyLed(EstimatingLearner):
    scale: float
    beta_scale: float
    gamma_scale: float
    _c1: float
    _c2: float
    feedback: ClassVar[FeedbackKind] = "semi"
    needs: ClassVar[tuple[str, ...]] = ("entropic_projection",)

    def __init__(
        self,
        scale: float = 1.0,
        beta_scale: float = 1.0,
        gamma_scale: float = 1.0,
        estimator: Estimator | None = None,
    ) -> None:
        self.scale = checks.positive_number("scale", scale)
        self.beta_scale = checks.positive_number("beta_scale", beta_scale)
        self.gamma_scale = checks.positive_number("gamma_scale", gamma_scale)
        self.estimator = checked_estimator(estimator)
        self._c1 = self._c2 = math.nan

    def resolve(self, problem: Problem) -> Self:
        contexts, K, m = problem.contexts, problem.actions.K, problem.actions.m
        log_horizon = math.log(max(problem.horizon, 2))
        spread = problem.actions.cover_plays()[0] / contexts.smallest_eigenvalue
        per_round = 3 * K * contexts.d + 2 * m * spread * log_horizon
        c1 = math.sqrt(per_round * log_horizon / _most_entropy(problem))

        def resampling() -> Resampling:
            # β is at least c₁√t, and in the stochastic regime grows faster.
            scale = self.scale * self.beta_scale
            usual = 2 * c1 * math.sqrt(problem.horizon) * (scale if isinstance(scale, float) else 1)
            square = contexts.max_norm**2
            return Resampling(0.5 / max(1, square), usual, square, varies=True)

        estimator = estimators.resolved(self.estimator, problem, resampling)
        return updated(self, _c1=c1, _c2=8 * spread, estimator=estimator)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        ends = 1e-4 / self.scale, 1 / self.scale
        return super().search_space(problem) | {"beta_scale": ends, "gamma_scale": ends}

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return unit_norms(problem)

    def rates(
        self, problem: Problem, state: State, t: Int[Array, ""]
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """β and γ in round t."""
        c1, c2 = self.scale * self.beta_scale * self._c1, self.scale * self.gamma_scale * self._c2
        least = jnp.maximum(2, c2 * jnp.log(jnp.maximum(problem.horizon, 2)))
        beta = jnp.maximum(least, c1 * state.growth[0])
        return beta, c2 * jnp.log(t.astype(float)) / (2 * beta)

    def policy(self, problem: Problem, state: State, round: Round) -> Policy:
        beta, gamma = self.rates(problem, state, round.t)
        return Policy(
            greedy=lambda x: problem.actions.entropic_projection(x @ state.estimates, 1 / beta),
            exploration=problem.actions.cover_distribution(),
            gamma=gamma,
            steps=jnp.where(round.t == 1, 1, jnp.ceil(beta)).astype(jnp.int32),
        )

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        estimates = jnp.zeros((problem.contexts.d, problem.actions.K))
        return State(estimates, jnp.zeros(()), jnp.zeros(2), jnp.array([1.0, 0.0]))

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        pi = self.policy(problem, state, round)(round.context.x)
        return drawn(pi, round, if_late(problem, state))

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        policy = self.policy(problem, as_drawn(problem, state, feedback), round)
        leader = policy.greedy(round.context.x).mean()
        entropy = -leader @ jnp.log(jnp.maximum(leader, 1e-30))
        entropy_sum = compensated_add(state.entropy_sum, entropy)
        estimates = state.estimates + self.estimator.semi_bandit(problem, policy, round, feedback)
        step = 1 / jnp.sqrt(1 + entropy_sum[0] / _most_entropy(problem))
        return State(estimates, entropy, entropy_sum, compensated_add(state.growth, step))

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        beta, gamma = self.rates(problem, state, t + 1)
        return {"eta": 1 / beta, "gamma": gamma, "entropy": state.entropy}


class FTRLLC(_EntropyLed):
    """Algorithm 2 of Kuroki, Rumi, Tsuchiya, Vitale and Cesa-Bianchi (2023), for K arms.

    With c₁ = √((3Kd + 2K ln T / λ) ln T / ln K), c₂ = 8K/λ, and b = c₁ at first:

        β       = max(2, c₂ ln T, b),   γ = 4K ln t / (λβ)
        p(·|x)  = softmax(−xᵀL / β),    π = (1 − γ) p + γ/K
        L[:, A] += Σ_A⁻¹ x ℓ,           Σ_a = E[π(a|x) x xᵀ]
        b       += c₁ / √(1 + Σ_{s ≤ t} H(p_s(·|x_s)) / ln K)

    With all three scales at 1, the constants are the paper's. `scale=0.1` is practical, and voids
    the proof.

    Departures: the default estimator for finite contexts is the exact one. `MGR()` is Algorithm 7
    with a fresh sample in each factor, and the paper's M: 1 in round 1, and then ⌈β⌉. The entropy
    sum includes the present round, as in Equation (13) and unlike Appendix G.5.

    Args:
        scale: A factor on both c₁ and c₂, on top of the next two.
        beta_scale: A factor on c₁, which sets how fast β grows.
        gamma_scale: A factor on c₂, and so on γ and on the least value of β.
        estimator: How the inverse covariance is applied. None means `Exact()` for finite contexts,
            and `PlugIn()` for others.
    """

    name: ClassVar[str] = "FTRL-LC"

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "CombinatorialFTRLLC")
        return super().resolve(problem)


class CombinatorialFTRLLC(_EntropyLed):
    """FTRL-LC's rates on CO2-FTRL's geometry. These rates have no proof.

    The leader p is the entropic projection on the hull of any action set, exploration draws from
    the cover E, and H(p) = −Σ_k p_k ln p_k. In the equations of `FTRLLC`, ln K becomes m ln(K/m),
    K/λ becomes |E|/λ, and c₁'s exploration term gains a factor m. With m = 1 it is FTRL-LC.

    "Efficient Best-of-Both-Worlds Algorithms for Contextual Combinatorial Semi-Bandits"
    (arXiv:2508.18768) proves Õ(√T) adversarial and Õ(ln T) corrupted stochastic regret in this
    setting, also for FTRL with the Shannon entropy. This is not an implementation of that paper:
    the constants above are not taken from it, so its theorems cannot be cited for this learner,
    and the projection is the action set's own rather than that paper's root-finding.

    Args:
        scale: A factor on both c₁ and c₂, on top of the next two.
        beta_scale: A factor on c₁, which sets how fast β grows.
        gamma_scale: A factor on c₂, and so on γ and on the least value of β.
        estimator: How the inverse covariance is applied. None means `Exact()` for finite contexts,
            and `PlugIn()` for others.
    """

    name: ClassVar[str] = "Combinatorial FTRL-LC"


def _most_entropy(problem: Problem) -> float:
    K, m = problem.actions.K, problem.actions.m
    return m * math.log(K / m) if m < K else 1.0
