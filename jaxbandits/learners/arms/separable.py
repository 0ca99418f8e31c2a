"""Hybrid and LBINFV: best of both worlds for semi-bandits, without a context."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.kernels.linalg import compensated_add, compensated_step
from jaxbandits.kernels.separable import Leader, Regulariser
from jaxbandits.learners import spaces
from jaxbandits.learners.base import UnitLossLearner
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Sums(NamedTuple):
    """L, compensated, and the last leader's shift, from which the next search starts."""

    losses: Float[Array, "2 K"]
    shift: Float[Array, " K"]

    def added(self, estimate: Float[Array, " K"], leader: Leader) -> "Sums":
        return Sums(compensated_add(self.losses, estimate), leader.shift)


class _Separable(UnitLossLearner):
    needs: ClassVar[tuple[str, ...]] = ("regularised_leader", "with_marginals")
    handles_sleep: ClassVar[bool] = False

    def revision(self, problem: Problem) -> int:
        """Under a delay, an earlier one could lose a seed in the search for its leader."""
        return super().revision(problem) + 2 * bool(problem.delay)

    def _no_sums(self, problem: Problem) -> Sums:
        return Sums(jnp.zeros((2, problem.actions.K)), jnp.zeros(problem.actions.K))

    def _follow(
        self, problem: Problem, round: Round, sums: Sums, hint: Any, regulariser: Regulariser
    ) -> Decision:
        """Draws from the leader for L + hint. That leader is the memo."""
        costs = (sums.losses[0] + sums.shift) + (sums.losses[1] + hint)
        leader = problem.actions.regularised_leader(costs, regulariser)
        action = problem.actions.with_marginals(leader.marginals).sample(round.uniforms)
        memo = leader._replace(shift=sums.shift + leader.shift)
        return Decision(action, leader.marginals, memo)


def _weights(feedback: Feedback, leader: Leader) -> Float[Array, " K"]:
    """A / x."""
    return feedback.action / jnp.where(feedback.action > 0, leader.marginals, 1)


class Hybrid(_Separable):
    """Algorithm 1 of Zimmert, Luo and Wei (2019), for losses scaled into [−1, 1].

        x  = argmin over the hull of  L·x + (1/η) Σ_k (−√x_k + γ (1 − x_k) ln(1 − x_k))
        L += A (ℓ + 1)/x − 1,   η = scale/√t

    By default γ = min(1, 1/√ln(K/(K − m))), which is 1 for m ≤ K/2. Losses in [0, 1] with
    L += A ℓ/x, as Tsuchiya et al. (2023) run it, are `scale=0.5`.

    Departure: the −1 is left out, as it adds the same to every action of an m-set or a product.

    Args:
        scale: The factor in the learning rate η = scale/√t.
        gamma: γ, the weight in (0, 1] of the regulariser's entropy term. None takes the default
            above.
    """

    scale: float
    gamma: Any
    at_most_one: ClassVar[tuple[str, ...]] = ("gamma",)

    def __init__(self, scale: float = 1.0, gamma: float | None = None) -> None:
        self.scale = checks.positive_number("scale", scale)
        self.gamma = None if gamma is None else checks.positive_number("gamma", gamma, 1)

    def resolve(self, problem: Problem) -> Self:
        K, m = problem.actions.K, problem.actions.m
        gamma = math.log(max(K / max(K - m, 1), math.e)) ** -0.5
        return updated(super().resolve(problem), gamma=gamma if self.gamma is None else self.gamma)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.3, 30), "gamma": (0.01, 0.9)}

    def init(self, problem: Problem, key: PRNGKeyArray) -> Sums:
        return self._no_sums(problem)

    def act(self, problem: Problem, state: Sums, round: Round) -> Decision:
        eta = self.scale / jnp.sqrt(round.t.astype(float))
        weights = jnp.full(problem.actions.K, 1 / (2 * eta))
        return self._follow(problem, round, state, 0.0, Regulariser(weights, 2 * self.gamma, 0.5))

    def update(self, problem: Problem, state: Sums, round: Round, feedback: Feedback) -> Sums:
        leader, loss = feedback.memo, problem.bounds.to_unit_interval(feedback.loss)
        return state.added(2 * loss * _weights(feedback, leader), leader)


class State(NamedTuple):
    sums: Sums
    alphas: Float[Array, " K"]
    predictions: Float[Array, " K"]
    errors: Float[Array, " K"]
    plays: Int[Array, " K"]


class LBINFV(_Separable):
    """Algorithm 1 of Tsuchiya, Ito and Honda (2023), for losses scaled into [0, 1].

    With the prediction p and γ = ln T:

        x  = argmin over the hull of  (L + p)·x + Σ_k β_k φ(x_k)
        φ(z) = z − 1 − ln z + γ (z + (1 − z) ln(1 − z))
        L += p + A (ℓ − p)/x,   β = √((1 + ε)² + Σ_s α_s/γ)
        α  = A (ℓ − p)² min(1, 2 (1 − x)/(γ x²))

    p starts at 1/2. Under `prediction="ls"` it is (1/2 + Σ A ℓ)/(1 + Σ A), and under "gd"
    p += step A (ℓ − p). The defaults, ε = 0.2 and a step of 1/4, are those of their experiments.

    Departure: γ is at least 1, which matters only for T < 3.

    Args:
        prediction: How p is updated: "ls" for least squares, or "gd" for gradient descent.
        epsilon: ε, which sets the first regularisation weight, β = 1 + ε.
        step: The step size of "gd", in (0, 1]. "ls" does not use it.
    """

    prediction: str
    epsilon: float
    step: float
    at_most_one: ClassVar[tuple[str, ...]] = ("step",)

    def __init__(self, prediction: str = "ls", epsilon: float = 0.2, step: float = 0.25) -> None:
        self.prediction = checks.one_of("prediction", prediction, ("ls", "gd"))
        self.epsilon = checks.positive_number("epsilon", epsilon)
        self.step = checks.positive_number("step", step, 1)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        step = {"step": (0.003, 0.5)} if self.prediction == "gd" else {}
        return super().search_space(problem) | {"epsilon": (0.003, 3)} | step

    @property
    def name(self) -> str:
        return f"LBINFV-{self.prediction.upper()}"

    def broken_assumptions(self, problem: Problem) -> list[str]:
        is_outside = self.epsilon > 0.5 or (self.prediction == "gd" and self.step >= 0.5)
        is_outside |= problem.horizon < max(problem.actions.K, 55)
        rule = "The theorems assume epsilon ≤ 1/2, a step below 1/2, and T ≥ max(K, 55)."
        return super().broken_assumptions(problem) + [rule] * bool(is_outside)

    def _gamma(self, problem: Problem) -> Float[Array, ""]:
        return jnp.maximum(jnp.log(problem.horizon), 1)

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        zeros = jnp.zeros(problem.actions.K)
        return State(self._no_sums(problem), zeros, zeros + 0.5, zeros, zeros.astype(jnp.int32))

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        gamma = self._gamma(problem)
        beta = jnp.sqrt((1 + self.epsilon) ** 2 + state.alphas / gamma)
        linear = state.predictions + beta  # with the term z of φ
        decision = self._follow(problem, round, state.sums, linear, Regulariser(beta, gamma, 1))
        return Decision(decision.action, decision.marginals, (decision.memo, state.predictions))

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        (leader, predicted), played = feedback.memo, feedback.action
        loss, weights = problem.bounds.to_unit_interval(feedback.loss), _weights(feedback, leader)
        share = jnp.minimum(1, 2 * leader.rest * weights**2 / self._gamma(problem))
        plays = state.plays + played.astype(jnp.int32)
        step = self.step if self.prediction == "gd" else 1 / (1 + plays)
        change = step * played * (loss - state.predictions)
        return State(
            state.sums.added(predicted + weights * (loss - predicted), leader),
            state.alphas + (loss - predicted) ** 2 * share,
            *compensated_step(state.predictions, state.errors, change),
            plays,
        )
