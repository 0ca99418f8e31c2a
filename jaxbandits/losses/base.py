"""What every loss process provides."""

import abc
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.contexts.base import largest_norm
from jaxbandits.kernels import randomness
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.kernels.trees import widened
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class LossProcess(eqx.Module):
    """What the environment hides: the K losses of each context in each round.

    Define `theta` if the mean losses are linear in the context, and otherwise `mean`. Set
    `stationary` to say whether the mean losses are the same in every round, which decides how
    regret is summed. `sample` must have the expectation `mean`, unless `misreports` says that it is
    corrupted on purpose. All of this is checked before a run. The bounds and `stationary` are also
    checked during the run.

    `at_most_one` names the fields that are probabilities, which gradients then keep in range.
    """

    at_most_one: ClassVar[tuple[str, ...]] = ()
    misreports: ClassVar[bool] = False
    if TYPE_CHECKING:
        stationary: ClassVar[bool]
    else:
        stationary: eqx.AbstractVar[bool]

    @property
    def adaptive(self) -> bool:
        """Whether the losses depend on past actions."""
        return type(self).update is not LossProcess.update

    @property
    def is_linear(self) -> bool:
        """Whether the mean losses are linear, that is, whether the process defines `theta`."""
        return type(self).theta is not LossProcess.theta

    @property
    def is_determined(self) -> bool:
        """Whether it is known that equal contexts always get equal realised losses."""
        return False

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        """Raise if this process does not fit the contexts and actions."""

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        """The process that an environment keeps, once `check` has passed."""
        return self

    @abc.abstractmethod
    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        """The bounds that learners are told."""

    def public(self) -> Any:
        """What else learners are told in advance, as `problem.prior`. By default, nothing."""
        return None

    def draws(self, problem: Problem) -> int:
        """How many uniforms `sample` needs."""
        return 0

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        """One seed's state, such as the instance that it drew."""
        return None

    def instance_of(self, state: Any) -> Any:
        """What `step.instance` holds."""
        return self if state is None else state

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"] | None:
        """E[Θ_t] for round t, counted from 1, or None if the losses are not linear.

        On arm features it is the one vector θ_t.
        """
        return None

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        """The expected losses."""
        theta = self.theta(state, t)
        if theta is None:
            raise TypeError(f"{type(self).__name__} must define theta or mean.")
        return context.x @ theta

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        """The realised losses."""
        return self.mean(state, t, context)

    def update(self, state: Any, context: Context, action: Float[Array, " K"]) -> Any:
        """The state after a round. Only an adaptive adversary defines this."""
        return state

    def uncorrupted(self, horizon: int) -> "tuple[LossProcess, float] | None":
        """The stationary process behind this one, if any, and the corruption spent on it."""
        return (self, 0.0) if self.stationary else None


def check_shape(name: str, shape: tuple[int, ...], contexts: Contexts, actions: ActionSet) -> None:
    """Raise unless `shape` is [d, K], or [d] on arm features."""
    if shape == (wanted := contexts.theta_shape(actions.K)):
        return
    if contexts.per_arm:
        fix = "Give it an entry for each feature." if len(shape) == 1 else "Use Shared(theta)."
        raise ValueError(
            f"{name} must be one vector of length d = {contexts.d} to fit these arm features, got "
            f"shape {shape}. {fix}"
        )
    fix = (
        f"Transpose it, as in {name}.T."
        if shape[::-1] == wanted
        else "Give it a row for each feature and a column for each sub-action."
        + " One θ for all of them needs jb.contexts.ArmFeatures." * (len(shape) == 1)
    )
    raise ValueError(
        f"{name} must have shape [d, K] = {wanted} to fit these contexts and actions, "
        f"got {shape}. {fix}"
    )


def bounds_between(
    low: Float[np.ndarray, "*thetas"],
    high: Float[np.ndarray, "*thetas"],
    contexts: Contexts,
    noise_scale: float = math.inf,
) -> LossBounds:
    """The bounds for losses xᵀΘ_t, with Θ_t between some matrix of `low` and of `high`.

    `noise_scale` is used if it is less than what the range implies.
    """
    if contexts.per_arm:
        low, high = low[..., None], high[..., None]
    xp = checks.namespace(low, high)
    lowest, highest = contexts.loss_range(
        *(xp.moveaxis(x, -2, 0).reshape(contexts.d, -1) for x in (low, high))
    )
    squares = xp.square(xp.maximum(-low, high)).sum(-2)
    norms = largest_norm(squares), largest_norm(squares.sum(-1))
    return LossBounds(lowest, highest, *norms, checks.smaller(noise_scale, (highest - lowest) / 2))


def first_state(losses: LossProcess, problem: Problem, seed: UInt32[Array, ""]) -> Any:
    """A seed's state before round 1. A Python number in it takes the type of its update."""
    key, contexts = randomness.source(seed, randomness.INSTANCE).key(), problem.contexts
    state = widened(losses.init(problem, key))
    if not any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(state)):
        return state

    def after_a_round() -> Any:
        context = contexts.sample(jnp.zeros(contexts.draws))
        return losses.update(state, context, jnp.zeros(problem.actions.K))

    def promoted(x: Array, after: Any) -> Array:
        dtype = jnp.result_type(x, after.dtype) if jax.typeof(x).weak_type else x.dtype
        return x if dtype == x.dtype else x.astype(dtype)

    return jax.tree.map(promoted, state, jax.eval_shape(after_a_round))


def summed_theta(
    losses: LossProcess, state: Any, horizon: Any, phase: Callable[[Array], Array] | None = None
) -> Float[Array, "..."] | None:
    """A positive multiple of Σ_t Θ_t, for oblivious losses. None for stationary ones with no Θ.

    If `phase(t)` marks one of several phases, the result has the sum of each along its first axis.
    """
    first = losses.theta(state, jnp.int32(1))
    if losses.stationary:
        return first
    if first is None:
        raise ValueError(
            f"The best policy for {type(losses).__name__} is not known in advance, as it defines "
            "no theta."
        )

    def term(t: Int[Array, ""]) -> Float[Array, "..."]:
        theta = jnp.asarray(losses.theta(state, t))
        return theta if phase is None else jnp.tensordot(phase(t), theta, 0)

    def add(t: Int[Array, ""], total: Float[Array, "2 ..."]) -> Float[Array, "2 ..."]:
        return compensated_add(total, term(t + 1))

    zeros = jnp.zeros((2, *jax.eval_shape(term, jnp.int32(1)).shape))
    return lax.fori_loop(jnp.int32(0), jnp.int32(horizon), add, zeros).sum(0)
