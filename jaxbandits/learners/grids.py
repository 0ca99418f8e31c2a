"""A learner at every combination of some hyperparameter values."""

import itertools
import math
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

from jaxbandits.kernels import safe_jit
from jaxbandits.learners import Learner
from jaxbandits.support import checks, parameters

MOST_POINTS = 10_000
_TAKEN = ("learner", "seed", "round", "feature", "sub_action")

Point = tuple[dict[str, Any], Learner]
"""Some hyperparameters' values by name, and the learner that has them."""


class Grid(NamedTuple):
    """What `grid` returns. The winner of an earlier one says how many it was `chosen_from`."""

    name: str
    points: list[Point]
    chosen_from: int = 0


@safe_jit.eagerly()
def grid(learner: Learner, **values: Iterable[Any]) -> Grid:
    """`learner` at every combination of `values`, to pass to `simulate` in its place.

    Each name becomes a dimension of the result. A nested hyperparameter goes by its own name, or
    if that is ambiguous by its path, with `__` for the dots. All points meet the same draws, and
    those that differ only in floats share one compiled program.

    >>> import jaxbandits as jb
    >>> rates = jb.grid(jb.learners.CO2FTRL(), eta=[0.01, 0.1], gamma=[0.2])
    >>> [values for values, learner in rates.points]
    [{'eta': 0.01, 'gamma': 0.2}, {'eta': 0.1, 'gamma': 0.2}]
    """
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    if not values:
        raise ValueError(
            "Give at least one hyperparameter with its values, as in grid(learner, eta=[0.01, "
            "0.1])."
        )
    paths = [parameters.find(learner, name) for name in values]
    current = dict(parameters.walk(learner))
    axes = {
        name: _axis(name, given, current[path])
        for (name, given), path in zip(values.items(), paths, strict=True)
    }
    if len(set(paths)) < len(paths):
        raise ValueError(f"Two of {list(values)} name the same hyperparameter. Keep one.")
    if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
        raise ValueError(
            f"The grid has {count:,} points, past the limit of {MOST_POINTS:,}. Use fewer values, "
            "or jb.tune."
        )
    names = list(map(axis_name, axes))
    points = []
    for point in itertools.product(*axes.values()):
        varied = parameters.replaced(learner, dict(zip(paths, point, strict=True)))
        points.append((dict(zip(names, point, strict=True)), varied))
    return Grid(learner.name, points)


def axis_name(name: str) -> str:
    """That of a hyperparameter's dimension in a result."""
    return name + "_" * (name in _TAKEN)


def _axis(name: str, given: Any, current: Any) -> list[Any]:
    values = listed(name, given, "To compare parts, give simulate a dict of learners.")
    is_float = isinstance(current, float) and not isinstance(values[0], str)
    return list(map(float, values)) if is_float else values


def listed(name: str, given: Any, otherwise: str) -> list[Any]:
    """The values along one dimension: numbers or text, each once."""
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise TypeError(
            f"{name} must be a list of values, as in {name}=[0.01, 0.1]; got {given!r}."
        )
    first = itertools.islice(given, MOST_POINTS + 1)
    values = [one.item() if hasattr(one, "item") else one for one in first]
    is_numeric = all(isinstance(one, numbers.Real) for one in values)
    if not values or not (is_numeric or all(isinstance(one, str) for one in values)):
        raise ValueError(
            f"{name} must hold at least one value, and only numbers or only text. {otherwise}"
        )
    if len(set(values)) < len(values):
        raise ValueError(f"{name} repeats a value. Give each once.")
    return values
