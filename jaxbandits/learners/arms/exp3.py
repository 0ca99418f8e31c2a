"""The adversarial multi-armed baselines, which ignore the context."""

import abc
import math
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.kernels import projection, weights
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import require_arms
from jaxbandits.learners.base import UnitLossLearner, as_drawn, drawn_arm, if_late
from jaxbandits.learners.schedules import Rate, checked_rate, extremes, rate_at
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

_NEVER = 1e15  # a sum of losses whose square is still finite


class _ImportanceWeighted(UnitLossLearner):
    """L_A += ℓ / p_A, with the loss scaled into [0, 1] by the problem's bounds.

    If arms sleep, p is over those awake, and each sleeping arm is charged ℓ, the learner's own
    loss, so that it neither gains nor falls behind.
    """

    @abc.abstractmethod
    def probabilities(
        self, problem: Problem, state: Float[Array, " K"], round: Round
    ) -> Float[Array, " K"]:
        """p, from L."""

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "NCFTRL")
        return super().resolve(problem)

    def _policy(
        self, problem: Problem, state: Float[Array, " K"], round: Round
    ) -> Float[Array, " K"]:
        if not problem.sleeping:
            return self.probabilities(problem, state, round)
        awake = jnp.asarray(round.available)
        p = awake * self.probabilities(problem, jnp.where(awake, state, _NEVER), round)
        return p / p.sum()

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, " K"]:
        return jnp.zeros(problem.actions.K)

    def act(self, problem: Problem, state: Float[Array, " K"], round: Round) -> Decision:
        return drawn_arm(problem, round, self._policy(problem, state, round))

    def _estimate(
        self,
        problem: Problem,
        p: Float[Array, " K"],
        round: Round,
        feedback: Feedback,
        loss: Float[Array, ""],
    ) -> Float[Array, " K"]:
        return feedback.action * loss / as_drawn(problem, feedback.action @ p, feedback)

    def update(
        self, problem: Problem, state: Float[Array, " K"], round: Round, feedback: Feedback
    ) -> Float[Array, " K"]:
        loss = problem.bounds.to_unit_interval(feedback.loss.sum())
        state += self._estimate(problem, self._policy(problem, state, round), round, feedback, loss)
        if problem.sleeping:
            state += jnp.where(jnp.asarray(round.available), 0, loss)
        return state - state.min()  # changes no probability, and keeps float32 precise


class Exp3(_ImportanceWeighted):
    """Exp3 (Auer, Cesa-Bianchi, Freund and Schapire 2002) in its form for losses, with no mixing.

        p = softmax(−η L),   L_A += ℓ / p_A,   by default η = √(2 ln K / (KT))

    Losses are scaled into [0, 1] by the problem's bounds, or by its usual ones, and never clipped.

    Args:
        eta: The learning rate η: a number, a `Schedule`, or a function of the number of rounds
            already played. None takes the default tuning above.
    """

    eta: Any

    def __init__(self, eta: Rate | None = None) -> None:
        self.eta = checked_rate("eta", eta)

    def resolve(self, problem: Problem) -> Self:
        K = problem.actions.K
        eta = math.sqrt(2 * math.log(K) / (K * problem.horizon)) if self.eta is None else self.eta
        extremes("eta", eta, problem)
        return updated(super().resolve(problem), eta=eta)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {
            "eta": spaces.exponential_weights(problem, 1)["eta"]
        }

    def probabilities(
        self, problem: Problem, state: Float[Array, " K"], round: Round
    ) -> Float[Array, " K"]:
        return projection.softmin(state, rate_at(self.eta, problem, round.t))


class TsallisINF(_ImportanceWeighted):
    """Tsallis-INF (Zimmert and Seldin 2021), with α = 1/2.

        p_a = 4 / (η (L_a − z))²,  with z such that they sum to 1,   η = 2/√t,   L_A += ℓ / p_A

    With `reduced_variance`, η = 4/√t, and with B_a = 1/2 where p_a ≥ η² and 0 elsewhere:

        L += B + A (ℓ − B) / p

    Losses are scaled into [0, 1] by the problem's bounds, or by its usual ones, and never clipped.

    Args:
        reduced_variance: Whether to use the reduced-variance estimate and its rate, in place of
            plain importance weighting.
    """

    reduced_variance: bool = eqx.field(default=False, kw_only=True, static=True)

    def __check_init__(self) -> None:
        checks.one_of("reduced_variance", self.reduced_variance, (False, True))

    @property
    def name(self) -> str:
        return "Tsallis-INF" + "-RV" * self.reduced_variance

    def hyperparameters(self) -> dict[str, Any]:
        """Stored keys hash these, so the default stays out."""
        found = super().hyperparameters()
        return {k: v for k, v in found.items() if k != "reduced_variance" or v}

    def probabilities(
        self, problem: Problem, state: Float[Array, " K"], round: Round
    ) -> Float[Array, " K"]:
        scaled = 2 * state if self.reduced_variance else state
        return weights.tsallis(scaled / jnp.sqrt(round.t.astype(float)))

    def act(self, problem: Problem, state: Float[Array, " K"], round: Round) -> Decision:
        decision = super().act(problem, state, round)
        if not self.reduced_variance:
            return decision
        return Decision(decision.action, decision.marginals, if_late(problem, decision.marginals))

    def _estimate(
        self,
        problem: Problem,
        p: Float[Array, " K"],
        round: Round,
        feedback: Feedback,
        loss: Float[Array, ""],
    ) -> Float[Array, " K"]:
        if not self.reduced_variance:
            return super()._estimate(problem, p, round, feedback, loss)
        p = as_drawn(problem, p, feedback)
        baseline = jnp.where(p * round.t >= 16, 0.5, 0)
        return baseline + feedback.action * (loss - baseline) / (feedback.action @ p)
