"""Uniform play, the yardstick that learns nothing."""

from typing import ClassVar

from jaxtyping import PRNGKeyArray

from jaxbandits.learners.base import FeedbackKind, Learner
from jaxbandits.problem import Decision, Feedback, Problem, Round


class Uniform(Learner):
    """Plays each of the N actions with probability 1/N in every round."""

    feedback: ClassVar[FeedbackKind] = "full"

    def init(self, problem: Problem, key: PRNGKeyArray) -> None:
        return None

    def act(self, problem: Problem, state: None, round: Round) -> Decision:
        law = problem.actions.uniform()
        return Decision(law.sample(round.uniforms), law.mean())

    def update(self, problem: Problem, state: None, round: Round, feedback: Feedback) -> None:
        return None
