"""One step of any optax optimiser on the logarithm of the regret."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from jaxbandits.gradients.tunable import Point
from jaxbandits.kernels import safe_jit

Objective = Callable[[Point, UInt32[Array, " seeds"]], Float[Array, ""]]


class _Searches(Exception):
    """The optimiser asked for the regret at a point of its own choice."""


def _unavailable(point: Point, seeds: Any) -> Any:
    raise _Searches


class Descent:
    """The logarithm lets one learning rate suit every problem."""

    def __init__(self, optimizer: Any, objective: Objective, start: Point) -> None:
        import optax  # slow to import, and needed only here

        start = jax.device_put(start)  # in the working precision
        self._step = safe_jit.jit(functools.partial(self._update, objective))
        try:
            self._optimizer = optax.with_extra_args_support(optimizer)
            self._state = optimizer.init(start)
            trial = functools.partial(self._update, _unavailable, start, self._state)
            try:
                jax.eval_shape(trial, 1.0, start, None)
            except _Searches:
                pass
            except (jax.errors.JAXTypeError, TypeError):  # it may branch in Python, so run it there
                self._step = functools.partial(self._update, objective)
                with contextlib.suppress(_Searches):
                    trial(jnp.ones(()), start, None)
        except (AttributeError, TypeError, ValueError) as error:
            raise TypeError(
                "optimizer must be an optax optimiser, such as optax.adam(0.2), that needs no more "
                f"than the value, the gradient and value_fn. Trying it gave: {error}"
            ) from error

    def step(self, point: Point, regret: float, gradient: Point, seeds: Any) -> Point:
        point, self._state = self._step(point, self._state, regret, gradient, seeds)
        return point

    def _update(
        self, objective: Objective, point: Point, state: Any, *measured: Any
    ) -> tuple[Point, Any]:
        regret, gradient, seeds = measured
        slopes = jax.tree.map(lambda x: x / jnp.maximum(jnp.abs(regret), 1), gradient)
        # Past the best η the tangent has heavy tails.
        clipped = jax.tree.map(lambda x: jnp.clip(x, -1, 1), slopes)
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
