"""A plain Python class as a learner."""

import inspect
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.contexts import Context
from jaxbandits.learners import spaces
from jaxbandits.learners.base import FeedbackKind, Learner
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Slot(Learner):
    """What the compiled round sees of a `FromNumPy` learner: a place for the action it chose."""

    feedback: FeedbackKind  # type: ignore[misc]
    stops: bool = False
    recommends: bool = False

    revision: ClassVar[int] = 2

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, " K"]:
        return jnp.zeros(problem.actions.K)

    def act(self, problem: Problem, state: Float[Array, " K"], round: Round) -> Decision:
        return Decision(state)

    def update(
        self, problem: Problem, state: Float[Array, " K"], round: Round, feedback: Feedback
    ) -> Float[Array, " K"]:
        return state

    def recommend(self, problem: Problem, state: Array, context: Context) -> Float[Array, " K"]:
        return state


class FromNumPy(Slot):
    """Runs a class with mutable state beside the JAX learners, on the same contexts and losses.

    For each seed the simulator builds `make(problem, rng, **parameters)`, where `rng` is a NumPy
    generator. In each round it calls `act(x)`, which returns a 0/1 vector or an arm's number, and
    then `update(x, action, loss)`. Each seed gets its own copy of the parameters, and its own
    stream from any other generator of NumPy's or Python's that the class uses. Its final state is
    the object's numerical attributes.

    On arm features `x` is the table [K, d]. If `act` has an argument `available`, it gets the mask
    of the sub-actions that are awake. If `update` has an argument `observed` or `info`, it gets
    that field of the `Feedback`. Under a delay `update` is called late, with the `x` and the
    `action` of its own round. The class may also define `stop()` and `recommend(x)`; and for a
    search, `at_most_one` or a static method `search_space(problem)`.

    It runs at Python's speed, and has no gradients or checkpoints within a run.

    Args:
        make: The class.
        feedback: The kind of feedback that it needs, as for any `Learner`. By default it is the
            class's attribute `feedback`, or else "semi".
        version: A text or a number that you change whenever the class's behaviour changes. A store
            reuses its runs only under the same version, and without one it reuses none.
        parameters: The further arguments of the class.
    """

    make: type = eqx.field(kw_only=True)
    version: str | None = eqx.field(kw_only=True)
    parameters: dict[str, Any] = eqx.field(kw_only=True)

    def __init__(
        self, make: type, feedback: FeedbackKind = None, version: Any = None, **parameters: Any
    ) -> None:
        if not (isinstance(make, type) and hasattr(make, "act") and hasattr(make, "update")):
            raise TypeError(
                "make must be a class, not an instance, with the methods act and update; got "
                f"{make!r}."
            )
        self.make, self.parameters = make, parameters
        own = kind if isinstance(kind := getattr(make, "feedback", None), str) else "semi"
        self.feedback = checks.instance("feedback", feedback or own, str, '"semi"')
        self.version = None if version is None else str(version)
        self.stops, self.recommends = (callable(getattr(make, x, 0)) for x in ("stop", "recommend"))

    def with_defaults(self) -> Self:
        """With all the floats that the class takes among its parameters, and written as floats."""
        floats = {}
        for name, one in inspect.signature(self.make).parameters.items():
            value = self.parameters.get(name, one.default)
            if spaces.is_real(value, float if isinstance(one.default, float) else one.annotation):
                floats[name] = float(value)
        return updated(self, parameters=self.parameters | floats)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        if hasattr(self.make, "search_space"):
            return spaces.under("parameters", self.make.search_space(problem))
        given, probabilities = (
            self.with_defaults().parameters,
            getattr(self.make, "at_most_one", ()),
        )
        spaces.require_known(probabilities, given, self.name)
        space = spaces.around(
            {k: x for k, x in given.items() if isinstance(x, float)}, probabilities
        )
        return {} if self.stops else spaces.under("parameters", space)

    def slot(self) -> Slot:
        return Slot(self.feedback, self.stops, self.recommends)

    @property
    def name(self) -> str:
        return self.make.__name__

    @property
    def handles_sleep(self) -> bool:  # type: ignore[override]
        return "available" in inspect.signature(self.make.act).parameters  # type: ignore[attr-defined]

    @property
    def handles_delay(self) -> bool | None:  # type: ignore[override]
        return getattr(self.make, "handles_delay", None)

    def hyperparameters(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.parameters.items()
            if isinstance(value, int | float | str)
        }
