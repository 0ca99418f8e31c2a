"""A loss process that holds another."""

from typing import Any, Self

from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.base import LossProcess
from jaxbandits.problem import Problem
from jaxbandits.support.parameters import updated


class Wrapper(LossProcess):
    """Forwards to `process` everything that a subclass does not override."""

    process: LossProcess

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return self.process.stationary

    @property
    def adaptive(self) -> bool:
        return self.process.adaptive

    @property
    def is_linear(self) -> bool:
        return self.process.is_linear

    @property
    def misreports(self) -> bool:  # type: ignore[override]
        return self.process.misreports

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        self.process.check(contexts, actions)

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        return updated(self, process=self.process.fitted_to(contexts, actions))

    def draws(self, problem: Problem) -> int:
        return self.process.draws(problem)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return self.process.init(problem, key)

    def instance_of(self, state: Any) -> Any:
        return self.process.instance_of(state)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"] | None:
        return self.process.theta(state, t)

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return self.process.mean(state, t, context)

    def update(self, state: Any, context: Context, action: Float[Array, " K"]) -> Any:
        return self.process.update(state, context, action)

    def uncorrupted(self, horizon: int) -> tuple[LossProcess, float] | None:
        clean = self.process.uncorrupted(horizon)
        return clean and (updated(self, process=clean[0]), clean[1])
