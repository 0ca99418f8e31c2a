"""The protocol that every learner follows."""

import abc
import dataclasses
from typing import Any, Literal, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.problem import Decision, Feedback, Problem, Round

FeedbackKind = Literal["semi", "full"]


class Learner(eqx.Module):
    """An algorithm, written for one seed as three pure functions: `init`, `act` and `update`.

    Fields are hyperparameters. Those that are floats or arrays are traced, so changing them
    compiles nothing. `feedback` is "semi" to see the loss of each played sub-action, or "full" to
    see only their sum.
    """

    feedback: eqx.AbstractVar[FeedbackKind]

    @property
    def name(self) -> str:
        """The label used when the learner is not given one."""
        return type(self).__name__

    def resolve(self, problem: Problem) -> Self:
        """Check that the problem suits this learner, and fill in the hyperparameters left out."""
        return self

    def broken_assumptions(self, problem: Problem) -> list[str]:
        """One sentence for each assumption of the resolved learner's theorem that does not hold."""
        return []

    def hyperparameters(self) -> dict[str, Any]:
        """What `Result.summary` reports: each field that is a number or text."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: np.asarray(value).item()
            for name, value in values.items()
            if isinstance(value, int | float | str) or getattr(value, "ndim", None) == 0
        }

    def draws(self, problem: Problem) -> int:
        """How many uniforms `round.uniforms` holds. The default is enough to sample one action."""
        return problem.actions.draws

    @abc.abstractmethod
    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        """The first state: any tree of arrays, whose shapes and dtypes then never change."""

    @abc.abstractmethod
    def act(self, problem: Problem, state: Any, round: Round) -> Decision:
        """Choose this round's action."""

    @abc.abstractmethod
    def update(self, problem: Problem, state: Any, round: Round, feedback: Feedback) -> Any:
        """The next state."""

    def observe(self, decision: Decision, losses: Float[Array, " K"]) -> Feedback:
        """The part of a round's losses that this learner's kind of feedback reveals."""
        played = decision.action * losses
        loss = played if self.feedback == "semi" else played.sum()
        return Feedback(decision.action, loss, decision.memo)
