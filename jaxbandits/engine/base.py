"""What the engines have in common."""

import math
from collections.abc import Callable
from typing import Any

OneLane = Callable[[Any, Any], Any]
"""A pure function of what all lanes share, and of what one lane has for itself."""

Lanes = Callable[[Any, Any], Any]
"""The same for any number of lanes, which lie along the last axis of the second argument's arrays
and of the results."""


def equal_part(count: int, most: int) -> int:
    """The size of each of the fewest equal parts, of at `most` so many, that hold `count`."""
    return math.ceil(count / math.ceil(count / most))


def hashable(setting: Any) -> Any:
    """A primitive's parameters, among which JAX lets lists pass, as a key."""
    if type(setting) is dict:
        return hashable(list(setting.items()))
    return tuple(map(hashable, setting)) if type(setting) in (list, tuple) else setting


class Unsupported(NotImplementedError):
    """The kernel engine cannot translate a program. The text says what it met, and where."""


class DeviceFailure(RuntimeError):
    """A GPU could not load or run a kernel. The text names the call and the driver's answer."""


class XlaFailure(RuntimeError):
    """XLA could not compile or run a program on a GPU, which leaves only the CPU."""


class OutOfMemory(DeviceFailure):
    """A smaller batch may fit."""
