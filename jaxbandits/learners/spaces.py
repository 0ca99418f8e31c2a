"""Search spaces: the ranges from which `jb.search` starts, and the scales that they follow."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jaxbandits.problem import Problem
from jaxbandits.support import text

SearchSpace = dict[str, tuple[float, float]]
"""The two ends of a range for each hyperparameter, by its name or its dotted path."""

WIDTH = 0.03, 3.0  # for a factor on a confidence width, or on the spread of a posterior


def is_real(value: Any, annotation: Any) -> bool:
    """Whether it is one float, or a whole number that stands for one, as in `scale: float = 1`."""
    if type(value) is int:
        return annotation in (float, "float")
    is_array = getattr(value, "ndim", None) == 0 and value.dtype.kind == "f"
    return isinstance(value, float) or is_array


def is_near_one(value: Any) -> bool:
    """Such a number is nearly always a discount or a probability."""
    return isinstance(value, float) and 0.9 <= value < 1


def require_known(probabilities: Collection[str], names: Collection[str], who: str) -> None:
    for name in (name for name in probabilities if name not in names):
        hint = (
            f'Write ("{probabilities}",).'
            if isinstance(probabilities, str)
            else text.nearest(name, names)
        )
        raise ValueError(f"{who}.at_most_one names {name!r}, which it does not have. {hint}")


def around(values: Mapping[str, Any], probabilities: Collection[str] = ()) -> SearchSpace:
    """From a hundredth to a hundred times each number, or for a probability its odds."""
    space = {}
    for name, value in values.items():
        if not np.isfinite(value):
            continue
        if name in probabilities or is_near_one(value):
            odds = 1 / (1 / min(max(float(value), 1e-4), 1 - 1e-4) - 1)
            space[name] = odds / (odds + 100), odds / (odds + 0.01)
        else:
            ends = [float(value or 0.1) * factor for factor in (0.01, 100)]
            space[name] = min(ends), max(ends)
    return space


def under(field: str, space: SearchSpace) -> SearchSpace:
    """The space of a part, as its holder names it."""
    return {f"{field}.{path}": ends for path, ends in space.items()}


def loss_size(problem: Problem) -> float:
    """The width of the range of the losses, or 1 if that is not known."""
    bounds = problem.bounds.typical
    return float(bounds.highest - bounds.lowest or 1) if bounds.has_finite_range else 1.0


def exponential_weights(problem: Problem, size: float) -> SearchSpace:
    """η and γ, for losses of this `size`. They reach from the theorems' values to greedy play."""
    unit = 1 / (size * math.sqrt(problem.horizon))
    return {"eta": (unit, 200 * unit), "gamma": (0.03 / problem.horizon, 0.1)}


def ridge(problem: Problem) -> SearchSpace:
    """A ridge counts as so many observations of the largest context."""
    square = float(problem.contexts.max_norm) ** 2 or 1.0
    return {"ridge": (0.03 * square, 30 * square)}
