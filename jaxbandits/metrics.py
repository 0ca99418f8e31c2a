"""Metrics: what is measured in a run. The built-in regrets are in `game/regret.py`."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from jaxbandits.kernels.linalg import compensated_step
from jaxbandits.problem import Step

__all__ = ["Last", "Metric", "Pulls", "Step", "Sum"]

TRACE = "trace:"  # what marks a learner's traces among the metrics
COMPARATOR = "comparator"  # the metric that a first pass hands to the second; it is not kept

Total = tuple[Float[ArrayLike, "*shape"], Float[ArrayLike, "*shape"]]
"""A sum and its rounding error."""


class Metric(eqx.Module):
    """The base class of metrics: three pure functions, written for one seed.

    Each is given the `Environment` as `env`. Set `higher_is_better = True` for a metric such as a
    reward, so that `best`, `tune` and `worst_case` treat larger values as better.
    """

    higher_is_better = False

    @abc.abstractmethod
    def init(self, env: Any) -> Any:
        """The first state: any tree of arrays. Each is broadcast to the shape of its update."""

    @abc.abstractmethod
    def update(self, env: Any, state: Any, step: Step) -> Any:
        """The state after a round."""

    def read(self, env: Any, state: Any) -> Shaped[ArrayLike, "*shape"]:
        """The value so far, a number or an array. By default, the state itself."""
        return state


class Cumulative(Metric):
    """The sum over the rounds of `term`, with twice the precision of a plain sum."""

    @abc.abstractmethod
    def term(self, env: Any, step: Step) -> Shaped[ArrayLike, "*shape"]: ...

    def init(self, env: Any) -> Total:
        return jnp.zeros(()), jnp.zeros(())

    def update(self, env: Any, state: Any, step: Step) -> Total:
        term = jnp.asarray(self.term(env, step), float)
        return compensated_step(*jnp.broadcast_arrays(*state, term))

    def read(self, env: Any, state: Total) -> Float[ArrayLike, "*shape"]:
        return state[0] + state[1]


class Pulls(Cumulative):
    """How often each of the K sub-actions has been played."""

    def term(self, env: Any, step: Step) -> Float[Array, " K"]:
        return step.action


class _OfStep(Metric):
    function: Callable[[Step], ArrayLike]
    higher_is_better: bool = eqx.field(default=False, static=True)

    def __check_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(
                f"function must be one such as lambda step: step.action; got {self.function!r}."
            )

    def term(self, env: Any, step: Step) -> Shaped[Array, "*shape"]:
        if not eqx.is_array_like(value := self.function(step)):
            raise TypeError(
                f"A metric's function must give one number or one array, got {value!r}."
            )
        return jnp.asarray(value, bool if jnp.result_type(value) == jnp.bool_ else float)


class Sum(_OfStep, Cumulative):
    """The sum of a function of each round so far.

    Args:
        function: A JAX function of a `Step`, which returns a number or an array.
        higher_is_better: Whether a larger value is the better one.

    >>> import jaxbandits as jb
    >>> pulls = jb.metrics.Sum(lambda step: step.action)
    >>> env = jb.instances.bernoulli_arms([0.1, 0.9]).replace(metrics={"pulls": pulls})
    >>> result = jb.simulate(env, jb.learners.BestPolicy(), horizon=50, seeds=1)
    >>> result.metrics["pulls"][0, 0, -1].values.tolist()
    [50.0, 0.0]
    """


class Last(_OfStep):
    """A function of the latest round. If it returns True or False, its mean is a rate.

    Args:
        function: A JAX function of a `Step`, which returns a number or an array.
        higher_is_better: Whether a larger value is the better one.
    """

    def init(self, env: Any) -> Float[Array, ""]:
        return jnp.zeros(())

    def update(self, env: Any, state: Any, step: Step) -> Shaped[Array, "*shape"]:
        return self.term(env, step)
