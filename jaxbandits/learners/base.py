"""The protocol that every learner follows."""

import abc
import inspect
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.actions import Distribution
from jaxbandits.contexts import Context
from jaxbandits.estimators import Estimator
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness, sampling
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import bounded_losses
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks, parameters

FeedbackKind = str | None
FeatureUse = Literal["used", "ignored", "refused"]


class Learner(eqx.Module):
    """An algorithm, written for one seed as three pure functions: `init`, `act` and `update`.

    Fields are hyperparameters. Those that are floats or arrays are traced, so changing them
    compiles nothing. `at_most_one` names the fields that are probabilities, and `above_zero` those
    that must stay positive. Gradients and tuning then keep them in range.

    `feedback` names what it needs from the environment: "semi" for the loss of each sub-action
    played, "full" for only their sum, "graph" for those that a feedback graph reveals,
    "full_information" for all of them, a kind of your own feedback model, or None if it needs none.

    Five attributes say where it can play. `needs` names the methods of an action set that it
    calls, among those that a set may lack. `arm_features` is "used", "ignored" or "refused".
    `handles_sleep` says that it keeps to `round.available`. `handles_delay` says that its update
    is sound when it comes late, with the round that it belongs to; if None, its trace decides.
    `inverts_covariance` says that the contexts must span their space.

    >>> import jax.numpy as jnp
    >>> import jaxbandits as jb
    >>> class Myopic(jb.learners.Learner):
    ...     feedback = "semi"
    ...
    ...     def init(self, problem, key):
    ...         return jnp.zeros(problem.actions.K)
    ...
    ...     def act(self, problem, summed, round):
    ...         return jb.learners.Decision(problem.actions.minimise(summed))
    ...
    ...     def update(self, problem, summed, round, feedback):
    ...         return summed + feedback.loss
    >>> always = jb.losses.Bernoulli([[1.0, 0.0]])
    >>> env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), always)
    >>> jb.simulate(env, Myopic(), horizon=100, seeds=1).summary()["mean"].item()
    1.0
    """

    at_most_one: ClassVar[tuple[str, ...]] = ()
    above_zero: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[tuple[str, ...]] = ()
    arm_features: ClassVar[FeatureUse] = "used"
    handles_sleep: ClassVar[bool] = True
    handles_delay: ClassVar[bool | None] = None
    inverts_covariance: ClassVar[bool] = False
    bound_source: ClassVar[str] = ""
    if TYPE_CHECKING:
        feedback: ClassVar[FeedbackKind]
    else:
        feedback: eqx.AbstractVar[FeedbackKind]

    @property
    def name(self) -> str:
        """The label used when the learner is not given one."""
        return type(self).__name__

    def resolve(self, problem: Problem) -> Self:
        """Check that the problem suits this learner, and fill in the hyperparameters left out."""
        return self

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        """The hyperparameters that `jb.search` tunes, each with the range (low, high) to try first.

        It is asked after `resolve`. By default each of your float fields goes from a hundredth to a
        hundred times its value. A learner with its own stopping rule has no default space, as any
        of its fields might buy an earlier stop with more errors.
        """
        values = parameters.fields(self)
        spaces.require_known(self.at_most_one, values, self.name)
        floats = {
            name: values[name]
            for name, kind in parameters.annotations(self).items()
            if spaces.is_real(values[name], kind)
            and not (name.startswith("_") or parts.is_builtin_field(type(self), name))
        }
        return {} if self.stops else spaces.around(floats, self.at_most_one)

    def needs_float64(self, problem: Problem) -> bool:
        """Whether it does for a reason of its own. It is asked before `resolve`."""
        return False

    def broken_assumptions(self, problem: Problem) -> list[str]:
        """One sentence for each assumption of the resolved learner's theorem that does not hold."""
        return []

    def hyperparameters(self) -> dict[str, Any]:
        """What `Result.summary` reports: the public fields that are numbers, text or parts."""
        found: dict[str, Any] = {}
        for name, value in parameters.fields(self).items():
            if name.startswith("_"):
                continue
            if isinstance(value, Learner):
                found = value.hyperparameters() | found
            elif isinstance(value, Estimator):
                found |= value.settings()
            elif isinstance(value, int | float | str) or getattr(value, "ndim", None) == 0:
                found[name] = np.asarray(value).item()
            elif isinstance(value, eqx.Module) or callable(value):
                found[name] = getattr(value, "__name__", type(value).__name__)
        return found

    def regret_bound(
        self, problem: Problem, rounds: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"] | None:
        """The theorem's bound on expected regret after each of `rounds`, if it has constants.

        It is for the theorem's own tuning. `bound_source` names the theorem in a legend.
        """
        return None

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        """Numbers to record after round t, for `simulate(..., traces=True)`."""
        return {}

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

    def stop(self, problem: Problem, state: Any, t: Int[Array, ""]) -> Any:
        """True ends this seed after round t. Defining it adds the metric "stopping_time"."""
        return False

    def recommend(self, problem: Problem, state: Any, context: Context) -> Float[Array, " K"]:
        """The action that it takes to be best. Defining it adds "simple_regret" and "error"."""
        raise TypeError(f"{self.name} defines no recommend.")

    @property
    def stops(self) -> bool:
        """Whether it has a stopping rule."""
        return overrides(self, Learner, "stop")

    @property
    def recommends(self) -> bool:
        """Whether it can recommend an action."""
        return overrides(self, Learner, "recommend")


def overrides(learner: Learner, parent: type, method: str) -> bool:
    """A field may have the name of a method, as in `stop: int = 100`."""
    own = getattr(type(learner), method, None)
    is_field = method in learner.__dataclass_fields__
    return not is_field and inspect.unwrap(own) is not inspect.unwrap(getattr(parent, method))  # type: ignore[arg-type]


class EstimatingLearner(Learner):
    """A learner that inverts a covariance, and leaves that to its `estimator`."""

    estimator: Any
    arm_features: ClassVar[FeatureUse] = "refused"
    handles_sleep: ClassVar[bool] = False  # Σ would need the distribution of the awake set
    inverts_covariance: ClassVar[bool] = True
    # Whether its marginals are smooth in its estimates, as the tangent needs.
    smooth: ClassVar[bool] = True
    solves_psi: ClassVar[bool] = False


class UnitLossLearner(Learner):
    """A learner that ignores the context, and scales each sub-action's loss into [0, 1]."""

    feedback: ClassVar[FeedbackKind] = "semi"
    arm_features: ClassVar[FeatureUse] = "ignored"

    def resolve(self, problem: Problem) -> Self:
        otherwise = "Or use NCFTRL or CombLinUCB, which do not scale them."
        problem.bounds.typical.require_finite_range(self.name, otherwise)
        return self

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return bounded_losses(problem)

    def revision(self, problem: Problem) -> int:
        """Its second revision changed only the runs with unbounded noise."""
        return 1 + (problem.bounds.usual is not None)


def checked_estimator(estimator: Estimator | None) -> Estimator | None:
    return (
        None
        if estimator is None
        else checks.instance("estimator", estimator, Estimator, "jb.estimators.MGR()")
    )


def within(learner: Learner) -> list[Learner]:
    """The learner, and then all that it holds."""
    return [learner, *(part for _, part in parameters.walk(learner) if isinstance(part, Learner))]


def drawn(distribution: Distribution, round: Round, memo: Any = None) -> Decision:
    """The decision to play a draw from `distribution`."""
    return Decision(distribution.sample(round.uniforms), distribution.mean(), memo)


def drawn_arm(problem: Problem, round: Round, p: Float[Array, " K"]) -> Decision:
    """The decision to play an arm drawn from `p`. Under a delay, its memo is that arm's p."""
    action = sampling.categorical(p, round.uniforms[0])
    return Decision(action, p, if_late(problem, action @ p))


def least_awake(
    problem: Problem,
    round: Round,
    costs: Float[Array, " K"],
    ties: Float[Array, " K"] | None = None,
) -> Float[Array, " K"]:
    """The awake action of least cost.

    `ties` holds K tie-breaking uniforms, which by default derive from the round's first uniform.
    A set that takes no negative costs gets 0 in their place.
    """
    costs = problem.actions.admissible(costs)
    ties = randomness.tie_uniforms(round.uniforms[0], problem.actions.K) if ties is None else ties
    return problem.actions.minimise_at_random(problem.among_awake(costs, round.available), ties)


def cheapest_awake(problem: Problem, round: Round, costs: Float[Array, " K"]) -> Float[Array, " K"]:
    """`least_awake` for costs that are drawn from a density, and so never tie."""
    actions = problem.actions
    return actions.minimise(problem.among_awake(actions.admissible(costs), round.available))


def if_late(problem: Problem, value: Any) -> Any:
    """As a memo: what `as_drawn` must give back under a delay."""
    return value if problem.delay else None


def as_drawn(problem: Problem, today: Any, feedback: Feedback) -> Any:
    """The value that `today` had when the feedback's action was drawn."""
    return feedback.memo if problem.delay else today
