"""The statistics over the seeds that can be an objective: the mean, CVaR, or one of the user's."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.game import probes
from jaxbandits.support import checks
from jaxbandits.support.checks import namespace

Values = Float[Any, " seeds"]

_MOST_TRIED = 512  # values with which a statistic is tried
# One seed among more than this would move a statistic by less than its rounding.
_SEEDS_FOR_ONE, _SEEDS_FOR_ONE_AMONG_TIES = 1024, 16
_RESAMPLES = 32


class Risk:
    """A statistic of the seeds' values. This one is their mean."""

    def __call__(self, values: Values) -> Any:
        return self.shares(values).mean()

    @property
    def is_mean(self) -> bool:
        return type(self) is Risk

    def shares(self, values: Values) -> Values:
        """Numbers whose mean is the statistic, and whose spread gives its standard error."""
        return values

    def contrast(self, first: Values, second: Values) -> Values:
        """For each of n seeds: n times the fall in the statistic of `first`, if that seed alone
        takes its `second` value.
        """
        return first - second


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

    def shares(self, values: Values) -> Values:
        xp = namespace(values)
        threshold = xp.sort(values)[math.floor(self.level * len(values))]
        return threshold + xp.maximum(values - threshold, 0) / (1 - self.level)

    def contrast(self, first: Values, second: Values) -> Values:
        xp, (whole, part) = namespace(first, second), divmod((1 - self.level) * len(first), 1)
        worst = xp.concatenate([xp.full(1, np.inf), xp.sort(first)[::-1], xp.full(2, -np.inf)])

        def excess(rank: int) -> Values:
            """Over the value that has this rank among the other seeds."""
            bar = xp.where(first >= worst[rank], worst[rank + 1], worst[rank])
            return xp.maximum(first, bar) - xp.maximum(second, bar)

        # A value counts in part once it is in the tail, and wholly once it is past its last seed.
        inner = (1 - part) * excess(int(whole)) if whole else 0
        return (inner + part * excess(int(whole) + 1)).astype(first.dtype) / (1 - self.level)


@dataclasses.dataclass(frozen=True)
class _Mirrored(Risk):
    """For a metric whose worst values are the lowest."""

    risk: Risk

    def shares(self, values: Values) -> Values:
        return -self.risk.shares(-values)

    def contrast(self, first: Values, second: Values) -> Values:
        return -self.risk.contrast(-first, -second)


Function = Callable[[Values], ArrayLike]


@dataclasses.dataclass(frozen=True)
class _Statistic(Risk):
    function: Function

    def __call__(self, values: Values) -> Any:
        return probes.evaluated(_value, self.function, values)

    def shares(self, values: Values) -> Values:
        return probes.evaluated(_resampled, self.function, values)

    def contrast(self, first: Values, second: Values) -> Values:
        how = _each_replaced if len(first) <= _SEEDS_FOR_ONE else _interpolated
        return probes.evaluated(how, self.function, first, second)


def _value(function: Function, values: Values) -> Float[Array, ""]:
    return jnp.asarray(function(values), float) + 0 * values.sum()  # no failed seed is passed over


def _resampled(function: Function, values: Values) -> Values:
    """Shares with the spread of the bootstrap. It is the same for any values, so they pair up."""
    count, key = len(values), jax.random.key(0, impl="threefry2x32")

    def one(number: Array) -> Float[Array, ""]:
        places = jax.random.randint(jax.random.fold_in(key, number), (count,), 0, count, jnp.int32)
        return _value(function, values[places])

    each = lax.map(one, jnp.arange(_RESAMPLES, dtype=jnp.uint32))[jnp.arange(count) % _RESAMPLES]
    each -= each[0]  # for precision
    return _value(function, values) + (each - each.mean()) * math.sqrt(count)


def _each_replaced(function: Function, first: Values, second: Values) -> Values:
    each = lax.map(lambda i: _value(function, first.at[i].set(second[i])), jnp.arange(len(first)))
    return (first != second) * len(first) * (_value(function, first) - each)


def _interpolated(function: Function, first: Values, second: Values) -> Values:
    """From the statistic's influence function, which a few of the seeds sample at some values."""
    shares = (1 - np.cos(np.linspace(0, np.pi, _MOST_TRIED))) / 2  # denser in the tails
    both = jnp.sort(jnp.concatenate([first, second]))
    tried = both[np.round(shares * (len(both) - 1)).astype(np.int32)]

    def influence(seeds_for_one: int) -> Float[Array, " tried"]:
        count = math.ceil(len(first) / seeds_for_one)
        each = lax.map(lambda one: _value(function, first.at[:count].set(one)), tried)
        return (each - each[0]) * (len(first) / count)

    fine = influence(_SEEDS_FOR_ONE)  # which ties can keep from moving a quantile
    found = lax.cond(fine.any(), lambda: fine, lambda: influence(_SEEDS_FOR_ONE_AMONG_TIES))
    return jnp.interp(first, tried, found) - jnp.interp(second, tried, found)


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
