"""One step of any optax optimiser on the logarithm of the regret."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from jaxbandits.gradients.coordinates import Coordinates
from jaxbandits.gradients.tunable import Point
from jaxbandits.kernels import safe_jit

Objective = Callable[[Point, UInt32[Array, " seeds"]], Float[Array, ""]]

_FIRST_RATE, _FIRST_ADDITIVE_RATE = 0.4, 0.2


def default_optimizer(coordinates: Coordinates, stages: Sequence[tuple[int, int]]) -> Any:
    """Adam, with a rate that falls within each stage: a horizon and its number of steps.

    The n numbers that move additively share a rate as 1/√n, and take less at longer horizons.
    """
    import optax  # slow to import, and needed only here

    def rates(firsts: Sequence[float]) -> Any:
        counts = [count for _, count in stages]
        each = [optax.cosine_decay_schedule(*one, 0.05) for one in zip(firsts, counts, strict=True)]
        return optax.join_schedules(each, np.cumsum(counts[:-1]).tolist())

    is_linear = {path: axis.kind == "linear" for path, axis in coordinates.axes.items()}
    count = sum(np.size(coordinates.start[path]) for path in is_linear if is_linear[path])
    shared = _FIRST_ADDITIVE_RATE / math.sqrt(max(count, 1))
    additive = optax.adam(rates([shared * min(stages[0][0] / T, 1) for T, _ in stages]), b2=0.99)
    by_kind = {
        False: optax.adam(rates([_FIRST_RATE] * len(stages)), b1=0.5, b2=0.8),
        True: optax.chain(optax.clip_by_global_norm(1.0), additive),
    }
    return optax.partition(by_kind, is_linear)  # type: ignore[arg-type]


class _Searches(Exception):
    """The optimiser asked for the regret at a point of its own choice."""


def _unavailable(point: Point, seeds: Any) -> Any:
    raise _Searches


class Descent:
    """The logarithm lets one learning rate suit every problem."""

    def __init__(self, optimizer: Any, start: Point) -> None:
        import optax

        start = jax.device_put(start)  # in the working precision
        self._searches, self._is_compiled = False, True
        try:
            self._optimizer = optax.with_extra_args_support(optimizer)
            self._state = optimizer.init(start)
            trial = functools.partial(self._update, _unavailable, start, self._state)
            try:
                jax.eval_shape(trial, 1.0, start, None)
            except _Searches:
                self._searches = True
            except (jax.errors.JAXTypeError, TypeError):  # it may branch in Python, so run it there
                self._searches, self._is_compiled = True, False
                with contextlib.suppress(_Searches):
                    trial(jnp.ones(()), start, None)
        except (AttributeError, TypeError, ValueError) as error:
            raise TypeError(
                "optimizer must be an optax optimiser, such as optax.adam(0.2), that needs no more "
                f"than the value, the gradient and value_fn. Trying it gave: {error}"
            ) from error
        self._step = safe_jit.jit(self._update, static=1) if self._is_compiled else self._update

    def step(
        self, objective: Objective, point: Point, regret: float, gradient: Point, seeds: Any
    ) -> Point:
        """It compiles again for another `objective` only if the optimiser calls that."""
        objective = objective if self._searches else _unavailable
        point, self._state = self._step(objective, point, self._state, regret, gradient, seeds)
        return jax.tree.map(np.asarray, point)

    def _update(
        self, objective: Objective, point: Point, state: Any, *measured: Any
    ) -> tuple[Point, Any]:
        regret, gradient, seeds = measured
        slopes = jax.tree.map(lambda x: x / jnp.maximum(jnp.abs(regret), 1), gradient)
        clipped = jax.tree.map(lambda x: jnp.clip(x, -1, 1), slopes)  # they can have heavy tails
        updates, state = self._optimizer.update(
            clipped,
            state,
            point,
            value=_logarithm(regret),
            grad=slopes,
            value_fn=lambda other: _logarithm(objective(other, seeds)),
        )
        return jax.tree.map(jnp.add, point, updates), state


def _logarithm(regret: Float[Array, ""]) -> Float[Array, ""]:
    """Continued by a straight line between −1 and 1."""
    return jnp.clip(regret, -1, 1) + jnp.sign(regret) * jnp.log(jnp.maximum(jnp.abs(regret), 1))
