"""A learner that holds another."""

from typing import Any, Self

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.contexts import Context
from jaxbandits.learners import spaces
from jaxbandits.learners.base import Learner, overrides
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import children, updated


def _of_base(name: str) -> Any:
    return property(lambda self: getattr(self.base, name))


class Wrapper(Learner):
    """It is `base` in all that a subclass does not change.

    A subclass with a state of its own defines `init` and `update`, and `base_state` to find the
    base's state in it. One that shows its base another problem defines `base_problem`.

    Args:
        base: The learner to wrap.

    >>> import jaxbandits as jb
    >>> class Brief(jb.learners.Wrapper):
    ...     def stop(self, problem, state, t):
    ...         return t == 5
    >>> env = jb.instances.bernoulli_arms([0.1, 0.9])
    >>> result = jb.simulate(env, Brief(jb.learners.Exp3()), horizon=100, seeds=1)
    >>> result.summary("stopping_time")["mean"].item()
    5.0
    """

    base: Learner

    feedback = _of_base("feedback")
    arm_features = _of_base("arm_features")
    needs = _of_base("needs")
    handles_sleep = _of_base("handles_sleep")
    handles_delay = _of_base("handles_delay")
    inverts_covariance = _of_base("inverts_covariance")
    bound_source = _of_base("bound_source")

    def __check_init__(self) -> None:
        checks.instance("base", self.base, Learner, "jb.learners.Exp3()")

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.base.name})"

    @property
    def stops(self) -> bool:
        return overrides(self, Wrapper, "stop") or self.base.stops

    @property
    def recommends(self) -> bool:
        return overrides(self, Wrapper, "recommend") or self.base.recommends

    def base_problem(self, problem: Problem) -> Problem:
        """The problem that `base` is shown."""
        return problem

    def base_state(self, state: Any) -> Any:
        """The state of `base`, taken from this learner's."""
        return state

    def resolve(self, problem: Problem) -> Self:
        return updated(self, base=self.base.resolve(self.base_problem(problem)))

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        field = next((k for k, x in children(self).items() if x is self.base), "base")
        inner = self.base.search_space(self.base_problem(problem))
        return super().search_space(problem) | spaces.under(field, inner)

    def needs_float64(self, problem: Problem) -> bool:
        return self.base.needs_float64(problem)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return self.base.broken_assumptions(self.base_problem(problem))

    def regret_bound(
        self, problem: Problem, rounds: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"] | None:
        """That of `base`, as long as the wrapper leaves its play alone."""
        if any(overrides(self, Wrapper, name) for name in ("act", "update", "base_problem")):
            return None
        return self.base.regret_bound(problem, rounds)

    def draws(self, problem: Problem) -> int:
        return self.base.draws(self.base_problem(problem))

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return self.base.init(self.base_problem(problem), key)

    def act(self, problem: Problem, state: Any, round: Round) -> Decision:
        return self.base.act(self.base_problem(problem), self.base_state(state), round)

    def update(self, problem: Problem, state: Any, round: Round, feedback: Feedback) -> Any:
        return self.base.update(self.base_problem(problem), self.base_state(state), round, feedback)

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return self.base.trace(self.base_problem(problem), self.base_state(state), t)

    def stop(self, problem: Problem, state: Any, t: Int[Array, ""]) -> Any:
        return self.base.stop(self.base_problem(problem), self.base_state(state), t)

    def recommend(self, problem: Problem, state: Any, context: Context) -> Float[Array, " K"]:
        return self.base.recommend(self.base_problem(problem), self.base_state(state), context)
