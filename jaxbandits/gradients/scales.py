"""What is known of a parameter's range, from the part that holds it."""

from typing import Any, NamedTuple

import equinox as eqx

from jaxbandits.identity import parts
from jaxbandits.learners import Learner, ScheduleOf
from jaxbandits.support.closures import Closure


class Scale(NamedTuple):
    """A parameter that is none of these may take any value.

    Attributes:
        is_rate: Whether it is a learner's, and keeps its sign. It then moves by factors.
        is_probability: Whether it lies in [0, 1].
        is_learners: Whether it is the learner's, and not the problem's.
    """

    is_rate: bool
    is_probability: bool
    is_learners: bool


def of(root: Any, path: str) -> Scale:
    """For the array at a dotted `path`. The built-in learners' numbers are all rates."""
    node, is_learners, is_declared, is_probability, is_builtin = root, False, False, False, False
    for name in path.split("."):
        is_learners |= isinstance(node, Learner)
        if isinstance(node, eqx.Module):
            is_probability |= name in getattr(node, "at_most_one", ())
            is_declared |= name in getattr(node, "above_zero", ())
            is_builtin = parts.is_builtin_field(type(node), name)
        if isinstance(node, Closure):
            return Scale(False, False, is_learners)
        if isinstance(node, ScheduleOf):  # its other parameters, such as a decay, are no such value
            is_probability &= path.endswith(("value", "values"))
        node = _child(node, name)
    is_rate = is_declared or is_probability or (is_builtin and not getattr(node, "ndim", 0))
    return Scale(is_rate and is_learners, is_probability, is_learners)


def _child(node: Any, name: str) -> Any:
    if isinstance(node, dict):
        return node.get(name)
    if isinstance(node, list | tuple) and name.isdigit():
        return node[int(name)]
    return getattr(node, name, None)
