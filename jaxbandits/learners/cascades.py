"""Learners for the cascade model: an index learner on the items, shown as an ordered list."""

import abc
from typing import ClassVar, Self, cast

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxbandits.actions import Matchings
from jaxbandits.kernels import randomness
from jaxbandits.learners import spaces
from jaxbandits.learners.arms.averages import Averages
from jaxbandits.learners.arms.indices import KLUCB, CombUCB1, IndexLearner
from jaxbandits.learners.base import FeatureUse, FeedbackKind, Learner
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks


class _Cascade(Learner):
    scale: float
    best_first: bool
    feedback: ClassVar[FeedbackKind] = "cascade"
    arm_features: ClassVar[FeatureUse] = "ignored"
    handles_sleep: ClassVar[bool] = False
    handles_delay: ClassVar[bool | None] = True

    def __init__(self, scale: float = 1.0, best_first: bool = True) -> None:
        self.scale = checks.real_number("scale", scale)
        self.best_first = checks.instance("best_first", best_first, bool, "True")

    @abc.abstractmethod
    def on_items(self) -> IndexLearner:
        """The learner whose index it takes."""

    def resolve(self, problem: Problem) -> Self:
        if not isinstance(problem.actions, Matchings):
            raise ValueError(f"{self.name} shows ordered lists. Use jb.instances.cascade.")
        problem.bounds.typical.require_finite_range(self.name)
        return self

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.01, 3)}

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Averages:
        return Averages.empty(cast(Matchings, problem.actions).columns)

    def act(self, problem: Problem, state: Averages, round: Round) -> Decision:
        lists = cast(Matchings, problem.actions)
        indices = self.on_items().indices(problem, state.means, jnp.maximum(state.plays, 1), round)
        ties = randomness.tie_uniforms(round.uniforms[0], lists.columns)
        action = lists.ranked(jnp.where(state.plays == 0, -jnp.inf, indices), ties)
        if not self.best_first:
            action = action.reshape(lists.rows, -1)[::-1].ravel()
        return Decision(action, action)

    def update(
        self, problem: Problem, state: Averages, round: Round, feedback: Feedback
    ) -> Averages:
        seen, losses = (
            jnp.asarray(x, float).reshape(problem.actions.m, -1).sum(0)
            for x in (feedback.observed, feedback.loss)
        )
        return state.after(seen, losses, problem.actions.m)


class CascadeUCB1(_Cascade):
    """CascadeUCB1 (Kveton, Szepesvári, Wen and Ashkan 2015, Algorithm 1).

    With w_e the share of clicks in the n_e observations of item e, it lists the items of largest

        U_e = w_e + scale √(1.5 ln t / n_e)

    It observes the items up to the click. Ties are broken at random.

    Departures: the paper has ln(t − 1) for ln t, and starts from a free sample of each item. Here
    an item has an infinite index until it is observed.

    Args:
        scale: A factor on the confidence width. 1 is the paper's, and 0 is greedy.
        best_first: Whether the list goes by falling index. If not, it goes by rising index.
    """

    def on_items(self) -> IndexLearner:
        return CombUCB1(self.scale)


class CascadeKLUCB(_Cascade):
    """CascadeKL-UCB (Kveton, Szepesvári, Wen and Ashkan 2015): `CascadeUCB1`, with the index

        U_e = max {q : n_e kl(w_e, q) ≤ scale (ln t + 3 ln ln t)}

    Departures: the paper starts from a free sample of each item. Here an item has an infinite index
    until it is observed. ln ln t counts as 0 while it is negative.

    Args:
        scale: A factor on the threshold. 1 is the paper's, and 0 is greedy.
        best_first: Whether the list goes by falling index. If not, it goes by rising index.
    """

    def on_items(self) -> IndexLearner:
        return KLUCB(3.0, self.scale)
