"""Rates that change with the round."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.problem import Problem
from jaxbandits.support import checks


class Schedule(eqx.Module):
    """Passes through the positive `values`, spaced evenly from round 1 to the horizon.

    Between two of them it moves geometrically. `jb.tune` learns every value.

    Args:
        values: The rates at the knots, as a list of positive numbers. The first is for round 1, and
            the last for the horizon.
    """

    values: Float[ArrayLike, " knots"]
    above_zero: ClassVar[tuple[str, ...]] = ("values",)

    def __init__(self, values: Float[ArrayLike, " knots"] | list) -> None:
        self.values = values = checks.traceable_array("values", values, "knots")
        checks.refuse_entries("values", values, values <= 0, "must be above 0")

    def __call__(self, t: Int[ArrayLike, ""], horizon: Float[ArrayLike, ""]) -> Float[Array, ""]:
        logs = jnp.log(self.values)
        place = jnp.minimum((t - 1) / jnp.maximum(horizon - 1, 1), 1) * (len(logs) - 1)
        return jnp.exp(jnp.maximum(1 - jnp.abs(jnp.arange(len(logs)) - place), 0) @ logs)


class ScheduleOf(eqx.Module):
    """`factory(**parameters)`, with the floats among its parameters open to grids and tuning.

    For example `ScheduleOf(optax.linear_schedule, init_value=0.1, end_value=0.01,
    transition_steps=5000)`.

    Args:
        factory: A function that returns a schedule, which maps the number of rounds already played
            to a rate.
        **parameters: The keyword arguments with which `factory` is called.
    """

    factory: Callable[..., Callable[[Any], Any]]
    parameters: dict[str, Any]

    def __init__(self, factory: Callable[..., Callable[[Any], Any]], **parameters: Any) -> None:
        self.factory, self.parameters = factory, parameters

    def __call__(self, count: Int[ArrayLike, ""]) -> Float[ArrayLike, ""]:
        return self.factory(**self.parameters)(count)


Rate = Float[ArrayLike, ""] | Schedule | Callable[[Int[Array, ""]], Float[ArrayLike, ""]]
"""A number, a `Schedule`, or like optax's schedules a function of the rounds already played."""


def checked_rate(name: str, rate: Any, high: float | None = None) -> Any:
    return rate if rate is None or callable(rate) else checks.real_number(name, rate, 0, high)


def rate_at(rate: Any, problem: Problem, t: Int[ArrayLike, ""]) -> Float[ArrayLike, ""]:
    if isinstance(rate, Schedule):
        return rate(t, problem.horizon)
    return jnp.asarray(rate(t - 1), float) if callable(rate) else rate


def extremes(name: str, rate: Any, problem: Problem, high: float | None = None) -> tuple[Any, Any]:
    """The least and greatest value. A schedule is tried, and checked, at up to 1,000 rounds."""
    if not callable(rate):
        return rate, rate
    if isinstance(rate, Schedule):
        values: Any = rate.values
    else:
        if checks.result_shape(name, rate, "lambda count: 1 / jnp.sqrt(count + 1)", np.int32(0)):
            raise ValueError(f"The schedule for {name} must return a single number.")
        rounds = np.linspace(1, problem.horizon, 1000).astype(np.int32)
        values = jax.vmap(lambda t: rate_at(rate, problem, t))(rounds)
    subject = f"Every value of the schedule for {name}"
    least, most = values.min(), values.max()
    return checks.real_number(subject, least, 0, high), checks.real_number(subject, most, 0, high)
