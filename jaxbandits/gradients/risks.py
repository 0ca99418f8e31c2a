"""The statistics over the seeds that can be an objective: the mean, CVaR, or one of the user's."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.game import probes
from jaxbandits.support import checks
from jaxbandits.support.checks import namespace

Values = Float[Any, " seeds"]

_MOST_TRIED = 512  # values at which a statistic's influence is found
_SEEDS_FOR_ONE = 1024  # a smaller share of them would move a statistic by less than its rounding


class Risk:
    """A statistic of the seeds' values. This one is their mean."""

    def __call__(self, values: Values) -> Any:
        return values.mean()

    @property
    def is_mean(self) -> bool:
        return type(self) is Risk

    def influence(self, values: Values, at: Float[Any, " n"]) -> Float[Any, " n"]:
        """Up to a constant, the number of seeds times the statistic once one of them has a value
        in `at`. The statistic's gradient is that of the mean of this function.
        """
        return at

    def shares(self, values: Values) -> Values:
        """Numbers whose mean is the statistic, and whose spread gives its standard error."""
        if self.is_mean:
            return values
        influence = self.influence(values, values)
        return self(values) + influence - influence.mean()

    def contrast(self, first: Values, second: Values) -> Values:
        """The difference in influence between two runs of each seed."""
        xp = namespace(first, second)
        return xp.subtract(*self.influence(first, xp.concatenate([first, second])).reshape(2, -1))


@dataclasses.dataclass(frozen=True)
class CVaR(Risk):
    """The conditional value at risk: the mean of the worst seeds.

    Args:
        level: The share of the seeds that is left out, in [0, 1). With 0.95, it is the mean of the
            worst 5%: the highest values, or the lowest of a metric with `higher_is_better`.

    >>> CVaR(0.5)(np.array([4.0, 1.0, 2.0, 3.0])).item()
    3.5
    """

    level: float = 0.95

    def __post_init__(self) -> None:
        if checks.real_number("level", checks.fixed("level", self.level), 0, 1) == 1:
            raise ValueError("level must be below 1. For the worst 5% of seeds, write CVaR(0.95).")

    def __call__(self, values: Values) -> Any:
        return self.influence(values, values).mean()

    def influence(self, values: Values, at: Float[Any, " n"]) -> Float[Any, " n"]:
        xp = namespace(values, at)
        threshold = xp.sort(values)[math.floor(self.level * len(values))]
        return threshold + xp.maximum(at - threshold, 0) / (1 - self.level)


@dataclasses.dataclass(frozen=True)
class _Mirrored(Risk):
    """For a metric whose worst values are the lowest."""

    risk: Risk

    def __call__(self, values: Values) -> Any:
        return -self.risk(-values)

    def influence(self, values: Values, at: Float[Any, " n"]) -> Float[Any, " n"]:
        return -self.risk.influence(-values, -at)


@dataclasses.dataclass(frozen=True)
class _Statistic(Risk):
    function: Callable[[Values], ArrayLike]

    def _found(self, how: Callable[..., Any], *arrays: Any) -> Any:
        if checks.is_traced(arrays):
            return how(self.function, *arrays)
        return probes.evaluated(how, self.function, *arrays)

    def __call__(self, values: Values) -> Any:
        return self._found(_value, values)

    def influence(self, values: Values, at: Float[Any, " n"]) -> Float[Any, " n"]:
        if len(at) <= _MOST_TRIED:
            return self._found(_replacing, values, at)
        xp = namespace(values, at)
        shares = (1 - np.cos(np.linspace(0, np.pi, _MOST_TRIED))) / 2  # denser in the tails
        tried = xp.sort(at)[np.round(shares * (len(at) - 1)).astype(int)]
        return xp.interp(at, tried, self._found(_replacing, values, tried)).astype(at.dtype)


def _value(function: Callable[[Values], ArrayLike], values: Values) -> Float[Array, ""]:
    return jnp.asarray(function(values), float) + 0 * values.sum()  # no failed seed is passed over


def _replacing(function: Callable[[Values], ArrayLike], values: Values, at: Any) -> Any:
    count = math.ceil(len(values) / _SEEDS_FOR_ONE)
    each = lax.map(lambda one: _value(function, values.at[:count].set(one)), at)
    return (each - each[0]) * (len(values) / count)


def checked(risk: Any, sign: int) -> Risk:
    """`sign` is −1 for a metric of which more is better."""
    if risk is None:
        return Risk()
    if isinstance(risk, Risk | type):
        risk = checks.instance("risk", risk, Risk, "jb.gradients.CVaR(0.95)")
        return risk if sign == 1 else _Mirrored(risk)
    example = "lambda regrets: regrets.mean() + regrets.std()"
    if shape := checks.result_shape("risk", risk, example, np.zeros(_SEEDS_FOR_ONE, np.float32)):
        raise ValueError(f"risk must give one number, as {example} does; got shape {shape}.")
    return _Statistic(risk)
