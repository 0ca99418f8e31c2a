"""What the learners with a learning rate η, an exploration rate γ and an estimator share."""

import abc
import dataclasses
import math
from typing import Any, NamedTuple, Self

from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits import checks
from jaxbandits.estimators import Estimator, Exact
from jaxbandits.learners.base import Learner
from jaxbandits.problem import Decision, Feedback, Problem, Round


class Tuning(NamedTuple):
    """The values that a theorem prescribes."""

    eta: float
    gamma: float


class ExploringLearner(Learner):
    """A learner whose `eta` and `gamma` come from its theorem unless they are given.

    Giving one leaves the other at the theorem's value.
    """

    eta: Any
    gamma: Any
    estimator: Any

    def __init__(
        self,
        eta: float | None = None,
        gamma: float | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        self.eta = None if eta is None else checks.real_number("eta", eta)
        self.gamma = None if gamma is None else checks.real_number("gamma", gamma, 0, 1)
        if estimator is not None:
            checks.instance("estimator", estimator, Estimator, "jb.estimators.Exact()")
        self.estimator = estimator

    @abc.abstractmethod
    def theory(self, problem: Problem) -> Tuning:
        """The theorem's tuning, for a problem with at least two actions and two rounds."""

    def estimation_problem(self, problem: Problem) -> Problem:
        """The problem as the estimator sees it."""
        return problem

    def resolve(self, problem: Problem) -> Self:
        if problem.actions.count == 1:  # nothing to learn, and the formulas divide by zero
            theory = Tuning(eta=0.0, gamma=0.0)
        else:
            theory = self.theory(dataclasses.replace(problem, horizon=max(problem.horizon, 2.0)))
        return dataclasses.replace(
            self,
            eta=theory.eta if self.eta is None else self.eta,
            gamma=theory.gamma if self.gamma is None else self.gamma,
            estimator=(self.estimator or Exact()).resolve(self.estimation_problem(problem)),
        )

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return loss_above_one("a sub-action", problem.bounds.magnitude)

    def hyperparameters(self) -> dict[str, Any]:
        return super().hyperparameters() | {"estimator": type(self.estimator).__name__}


class ContextFreeLearner(ExploringLearner):
    """A contextual learner that is always shown the context 1."""

    @abc.abstractmethod
    def contextual(self) -> Learner:
        """That learner, with this one's hyperparameters."""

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


def loss_above_one(subject: str, magnitude: float) -> list[str]:
    if magnitude <= 1 or math.isclose(magnitude, 1):
        return []
    return [f"The theorem assumes that {subject} loses at most 1; here it can reach {magnitude:.3g}."]
