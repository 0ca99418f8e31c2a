"""The hyperparameters that a gradient can move, on the scales where any real number is in range."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxbandits.kernels import safe_jit
from jaxbandits.learners import Learner, ScheduleOf
from jaxbandits.problem import Problem
from jaxbandits.support import parameters
from jaxbandits.support.checks import namespace

Point = dict[str, Any]
"""An array of floats for each hyperparameter, by its path."""


def ceilings(learner: Learner, paths: Collection[str]) -> list[float]:
    """1 for a probability or the values of its schedule. Nothing else has an upper limit."""
    parts = [("", learner), *parameters.walk(learner)]
    named = (f"{path}.{x}" for path, one in parts for x in getattr(one, "at_most_one", ()))
    # The argument `corral` of Epochs is its field `base`.
    probabilities = {x.lstrip(".") for one in named for x in (one, one.replace("corral.", "base."))}
    schedules = tuple(f"{path}." for path in probabilities)
    values = [path for path in paths if path.endswith(("value", "values"))]
    probabilities |= {x for x in values if x.startswith(schedules)}
    return [1.0 if path in probabilities else math.inf for path in paths]


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or eqx.is_inexact_array(leaf)


class Tunable:
    """The floats at or under `names` in a learner, as `problem` resolves them at first."""

    @safe_jit.eagerly()
    def __init__(self, learner: Learner, names: Sequence[str] | str, problem: Problem) -> None:
        resolved = dict(parameters.walk(learner.resolve(problem)))
        self.learner = learner
        self.start: dict[str, np.ndarray] = {}
        for name in [names] if isinstance(names, str) else names:
            path = parameters.find(learner, name)
            floats = {
                p: np.asarray(v, float)
                for p, v in resolved.items()
                if f"{p}.".startswith(f"{path}.") and _is_float(v)
            }
            if not floats:
                raise ValueError(f"{name!r} {_why_fixed(resolved[path])}")
            if zeros := [p for p, value in floats.items() if (value == 0).any()]:
                raise ValueError(
                    f"{zeros[0]!r} is 0, and gradients move on a logarithmic scale. Start it from "
                    "another value."
                )
            self.start |= floats
        if not self.start:
            raise ValueError('names is empty: list the hyperparameters, as in ["eta", "gamma"].')
        self._ceilings = dict(zip(self.start, ceilings(learner, self.start), strict=True))

    def learner_at(self, values: dict[str, Any]) -> Learner:
        return parameters.replaced(self.learner, values, checked=False)

    def unbounded(self) -> Point:
        """The start as logits for probabilities, and as logarithms of the size for the rest."""

        def free(value: np.ndarray, ceiling: float) -> np.ndarray:
            capped = np.minimum(value, 0.95)
            return np.log(capped / (1 - capped) if ceiling == 1 else np.abs(value))

        return jax.tree.map(free, self.start, self._ceilings)

    @np.errstate(over="ignore")
    def bounded(self, free: Point) -> Point:
        xp = namespace(free)
        return {
            path: xp.exp(-xp.logaddexp(0, -xp.asarray(free[path])))
            if self._ceilings[path] == 1
            else np.sign(value) * xp.exp(free[path])
            for path, value in self.start.items()
        }

    def unbounded_gradient(self, values: Point, gradient: Point) -> Point:
        """The gradient on the unbounded scales, from that in the bounded `values`."""
        return {
            path: np.asarray(gradient[path]) * value * (1 - value / self._ceilings[path])
            for path, value in values.items()
        }


def _why_fixed(value: Any) -> str:
    if isinstance(value, int) or (eqx.is_array(value) and not _is_float(value)):
        return "is an integer, which has no gradient. Use jb.grid, or write it as a float."
    if callable(value) and not isinstance(value, ScheduleOf):
        return "is a function, whose numbers are hidden. Use jb.learners.Schedule or ScheduleOf."
    return f"is {value!r}, which holds no float to move. Give it a starting value, or use jb.grid."
