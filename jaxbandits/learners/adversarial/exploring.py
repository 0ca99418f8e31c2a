"""What the learners with a learning rate η, an exploration rate γ and an estimator share."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits import estimators
from jaxbandits.estimators import Estimator, Policy, Resampling
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import loss_above_one
from jaxbandits.learners.base import (
    EstimatingLearner,
    FeatureUse,
    checked_estimator,
    drawn,
    if_late,
)
from jaxbandits.learners.schedules import Rate, checked_rate, extremes, rate_at
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support.parameters import updated


class Tuning(NamedTuple):
    """The values that a theorem prescribes.

    Attributes:
        eta: The learning rate η.
        gamma: The exploration rate γ.
        beta: MGR's step size β.
        steps: MGR's number of ghost samples M, before it is rounded up.
    """

    eta: float
    gamma: float
    beta: float = 1.0
    steps: float = 0.0


class ExploringLearner(EstimatingLearner):
    """A learner whose `eta` and `gamma` come from its theorem unless they are given.

    Giving one leaves the other at the theorem's value. Either may be a schedule.
    """

    eta: Any
    gamma: Any
    at_most_one: ClassVar[tuple[str, ...]] = ("gamma",)

    def __init__(
        self, eta: Rate | None = None, gamma: Rate | None = None, estimator: Estimator | None = None
    ) -> None:
        self.eta, self.gamma = checked_rate("eta", eta), checked_rate("gamma", gamma, 1)
        self.estimator = checked_estimator(estimator)

    @abc.abstractmethod
    def theory(self, problem: Problem) -> Tuning:
        """The theorem's tuning, for a problem with at least two actions and two rounds."""

    @abc.abstractmethod
    def exploration_spectrum(self, problem: Problem) -> tuple[float, float]:
        """With ‖x‖ = 1 and Σ = I: λ_min of pure exploration's S, and a sample's norm."""

    def estimation_problem(self, problem: Problem) -> Problem:
        """The problem as the estimator sees it."""
        return problem

    def tuning(self, problem: Problem) -> Tuning:
        """`theory`, for any problem."""
        if problem.actions.is_single:  # nothing to learn, and the formulas divide by zero
            beta = 1 / (problem.actions.m * max(problem.contexts.max_norm, 1) ** 2)
            return Tuning(0.0, 0.0, beta)
        return self.theory(dataclasses.replace(problem, horizon=max(problem.horizon, 2.0)))

    def resolve(self, problem: Problem) -> Self:
        theory, seen = self.tuning(problem), self.estimation_problem(problem)
        eta = theory.eta if self.eta is None else self.eta
        gamma = theory.gamma if self.gamma is None else self.gamma
        extremes("eta", eta, problem)
        least_gamma = extremes("gamma", gamma, problem, 1)[0]

        def resampling() -> Resampling:
            with jax.ensure_compile_time_eval():
                least, norm = self.exploration_spectrum(seen)
            floor = least_gamma * least * seen.contexts.smallest_eigenvalue
            return Resampling(theory.beta, theory.steps, norm * seen.contexts.max_norm**2, floor)

        estimator = estimators.resolved(self.estimator, seen, resampling)
        return updated(self, eta=eta, gamma=gamma, estimator=estimator)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        size = spaces.loss_size(problem) * (problem.actions.m if self.feedback == "full" else 1)
        return super().search_space(problem) | spaces.exponential_weights(problem, size)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return loss_above_one("a sub-action", problem.bounds.magnitude)

    def regret_bound(
        self, problem: Problem, rounds: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"] | None:
        """The theorem's bound under its own tuning; None if there is none, or it is not finite."""
        bound = None if problem.actions.is_single else self._theorem_bound(problem, rounds)
        return bound if bound is not None and np.isfinite(bound).all() else None

    def _theorem_bound(
        self, problem: Problem, rounds: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"] | None:
        return None

    def rates(
        self, problem: Problem, t: Int[Array, ""]
    ) -> tuple[Float[ArrayLike, ""], Float[ArrayLike, ""]]:
        """η and γ in round t."""
        return rate_at(self.eta, problem, t), rate_at(self.gamma, problem, t)

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return dict(zip(("eta", "gamma"), self.rates(problem, t), strict=True))


class LinearLeader(ExploringLearner):
    """A learner that draws from its policy, and whose state is L, its summed estimates of Θ.

    Args:
        eta: The learning rate η: a number, a `Schedule`, or a function of the number of rounds
            already played. None takes the value from `theory`.
        gamma: The exploration rate γ, in [0, 1] and in any form that `eta` takes. None takes the
            value from `theory`.
        estimator: How the inverse covariance is applied. None means `Exact()` for finite contexts,
            and `PlugIn()` for others.
    """

    @abc.abstractmethod
    def policy(self, problem: Problem, state: Float[Array, "d K"], round: Round) -> Policy:
        """π(·|x) for every x."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "d K"]:
        return jnp.zeros((problem.contexts.d, problem.actions.K))

    def act(self, problem: Problem, state: Float[Array, "d K"], round: Round) -> Decision:
        pi = self.policy(problem, state, round)(round.context.x)
        return drawn(pi, round, if_late(problem, state))


class ContextFreeLearner(ExploringLearner):
    """A contextual learner that is always shown the context 1."""

    arm_features: ClassVar[FeatureUse] = "ignored"
    inverts_covariance: ClassVar[bool] = False

    @abc.abstractmethod
    def contextual(self) -> ExploringLearner:
        """That learner, with this one's hyperparameters."""

    def with_resampling(self, problem: Problem, eta: float, gamma: float, beta: float) -> Tuning:
        """No theorem gives these learners an M. K ln T / (γβ) makes MGR's bias about 1/T."""
        steps = problem.actions.K * math.log(problem.horizon) / (gamma * beta)
        return Tuning(eta, gamma, beta, steps)

    def exploration_spectrum(self, problem: Problem) -> tuple[float, float]:
        return self.contextual().exploration_spectrum(problem)

    def estimation_problem(self, problem: Problem) -> Problem:
        return problem.without_context()

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "1 K"]:
        return self.contextual().init(problem.without_context(), key)

    def act(self, problem: Problem, state: Float[Array, "1 K"], round: Round) -> Decision:
        return self.contextual().act(problem.without_context(), state, round.without_context())

    def update(
        self, problem: Problem, state: Float[Array, "1 K"], round: Round, feedback: Feedback
    ) -> Float[Array, "1 K"]:
        blind = round.without_context()
        return self.contextual().update(problem.without_context(), state, blind, feedback)
