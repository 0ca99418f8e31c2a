"""Losses xᵀΘ_t with additive noise, for sequences Θ_t that are fixed in advance."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import careful
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks

_LAST_ROUND = 2**31 - 1


class Noisy(LossProcess):
    """Each sub-action gets its own uniform noise on ±`noise`. Losses are never clipped."""

    noise: float

    def draws(self, problem: Problem) -> int:
        return problem.actions.K

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        return self.mean(state, t, context) + self.noise * (2 * uniforms - 1)


class _Stacked(Noisy):
    """Θ_t is one of the matrices `thetas`, or lies between them."""

    thetas: Float[np.ndarray, "n d K"]
    _argument: eqx.AbstractClassVar[str]

    def _set(self, noise: float, **matrices: Any) -> None:
        arrays = {
            name: checks.finite_array(name, value, "d, K") for name, value in matrices.items()
        }
        if len({array.shape for array in arrays.values()}) > 1:
            shapes = " and ".join(str(array.shape) for array in arrays.values())
            raise ValueError(
                f"{' and '.join(arrays)} must have the same shape [d, K], got {shapes}."
            )
        self.thetas = np.stack(list(arrays.values()))
        self.noise = checks.real_number("noise", noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape(self._argument, self.thetas.shape[1:], contexts, actions)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return bounds_between(self.thetas, self.thetas, contexts, self.noise)


class Linear(_Stacked):
    """Sub-action k loses xᵀ theta[:, k], plus its own uniform noise on ±`noise`. Never clipped."""

    stationary: ClassVar[bool] = True
    _argument: ClassVar[str] = "theta"

    def __init__(self, theta: Float[ArrayLike, "d K"] | list, noise: float = 0.0) -> None:
        self._set(noise, theta=theta)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.asarray(self.thetas)[0]


class Sequence(_Stacked):
    """Θ_t is `thetas[t − 1]`. With `repeat` the sequence starts again when it ends."""

    repeat: bool
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "thetas[t]"

    def __init__(
        self, thetas: Float[ArrayLike, "T d K"] | list, noise: float = 0.0, repeat: bool = False
    ) -> None:
        self.thetas = checks.finite_array("thetas", thetas, "T, d, K")
        self.noise, self.repeat = checks.real_number("noise", noise), bool(repeat)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if horizon > len(self.thetas) and not self.repeat:
            raise ValueError(
                f"horizon is {horizon:,}, but the sequence of losses has only {len(self.thetas):,} "
                "rounds. Shorten the horizon, or set repeat=True."
            )
        return super().bounds(contexts, horizon)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.asarray(self.thetas)[(t - 1) % len(self.thetas)]


class Switching(_Stacked):
    """Moves to the next of `thetas` after each of the rounds `after`, or after `every` so many.

    From the last matrix it goes back to the first.
    """

    after: Int[np.ndarray, " switches"] | None
    every: Int[np.ndarray, ""] | None
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "thetas[i]"

    def __init__(
        self,
        thetas: Float[ArrayLike, "n d K"] | list,
        after: Iterable[int] | int | None = None,
        every: int | None = None,
        noise: float = 0.0,
    ) -> None:
        self.thetas = checks.finite_array("thetas", thetas, "phases, d, K")
        self.noise = checks.real_number("noise", noise)
        if (after is None) == (every is None):
            raise ValueError("Give either after=[rounds] or every=rounds, to say when to switch.")
        self.every = None if every is None else _round("every", every)
        self.after = None
        if after is not None:
            rounds = [_round("each of after", t, 0) for t in np.asarray(after).ravel()]
            self.after = np.array(rounds, np.int32)
            if np.any(np.diff(self.after) <= 0):
                raise ValueError(f"after must be in rising order, got {self.after.tolist()}.")

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        phase = (
            jnp.sum(t > jnp.asarray(self.after)) if self.every is None else (t - 1) // self.every
        )
        return jnp.asarray(self.thetas)[phase % len(self.thetas)]


class Drifting(_Stacked):
    """Moves from `start` to `end` in `over` rounds; then stays, or with `repeat` turns back."""

    over: Int[np.ndarray, ""]
    repeat: bool
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "start"

    def __init__(
        self,
        start: Float[ArrayLike, "d K"] | list,
        end: Float[ArrayLike, "d K"] | list,
        over: int,
        noise: float = 0.0,
        repeat: bool = False,
    ) -> None:
        self._set(noise, start=start, end=end)
        self.over, self.repeat = _round("over", over), bool(repeat)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        leg, share = (t - 1) // self.over, (t - 1) % self.over / self.over
        share = jnp.where(leg % 2, 1 - share, share) if self.repeat else jnp.where(leg, 1, share)
        return (1 - share) * self.thetas[0] + share * self.thetas[1]


class Corrupted(_Stacked):
    """`corrupted` stands in for `theta` from round 1, for as long as the `budget` lasts.

    As in Kuroki et al. (2023), a round costs the largest norm of a column of their difference.
    """

    rounds: Int[np.ndarray, ""]
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "theta"

    def __init__(
        self,
        theta: Float[ArrayLike, "d K"] | list,
        corrupted: Float[ArrayLike, "d K"] | list,
        budget: float,
        noise: float = 0.0,
    ) -> None:
        self._set(noise, theta=theta, corrupted=corrupted)
        affordable = checks.real_number("budget", budget) / max(self._cost(), 1e-30)
        self.rounds = np.asarray(min(math.floor(affordable * (1 + 1e-12)), _LAST_ROUND), np.int32)

    def _cost(self) -> float:
        return float(np.linalg.norm(self.thetas[1] - self.thetas[0], axis=0).max())

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.where(t <= self.rounds, self.thetas[1], self.thetas[0])

    def uncorrupted(self, horizon: int) -> tuple[LossProcess, float]:
        return Linear(self.thetas[0], self.noise), min(int(self.rounds), horizon) * self._cost()


class Function(Noisy):
    """Θ_t is `function(t)`, for t from 1. Write it with `jax.numpy`: t is a traced integer."""

    function: Callable[[Int[Array, ""]], Float[Array, "d K"]]
    stationary: ClassVar[bool] = False

    def __init__(
        self, function: Callable[[Int[Array, ""]], Float[Array, "d K"]], noise: float = 0.0
    ) -> None:
        self.function, self.noise = function, checks.real_number("noise", noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        shape = checks.result_shape(
            "function", self.function, "lambda t: jnp.sin(t) * theta", np.int32(1)
        )
        check_shape("function(t)", shape, contexts, actions)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        """Found by evaluating every round, in blocks."""
        each = careful.afresh(jax.vmap(lambda t: self.theta(None, t)))
        block = careful.jit(each)
        size = max(1, min(horizon, 2**20 // jax.eval_shape(each, np.ones(1, np.int32)).size))
        found = []
        for first in range(1, horizon + 1, size):
            rounds = np.minimum(np.arange(first, first + size), horizon).astype(np.int32)
            with jax.core.eval_context():
                thetas = np.asarray(block(rounds), float)
            if not (finite := np.isfinite(thetas).all((1, 2))).all():
                raise ValueError(
                    f"function(t) must be finite, but is not at t = {rounds[finite.argmin()]}."
                )
            one = bounds_between(thetas, thetas, contexts, self.noise)
            found.append((-one.lowest, one.highest, one.column_norm, one.matrix_norm))
        lowest, *rest = np.max(found, axis=0)
        return LossBounds(-lowest, *rest)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.asarray(self.function(t), float)


def _round(name: str, value: Any, low: int = 1) -> Int[np.ndarray, ""]:
    """A count of rounds as an array, so that changing it compiles nothing."""
    return np.asarray(checks.whole_number(name, value, low, _LAST_ROUND), np.int32)
