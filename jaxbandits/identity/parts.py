"""Tells the built-in parts, which are known by their names and arguments, from the user's."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

_SCALARS = (type(None), bool, int, float, str, bytes)
_ARRAYS = (np.ndarray, np.generic, jax.Array, jax.ShapeDtypeStruct)


def is_builtin(kind: type) -> bool:
    """Whether the class is defined in this package."""
    is_inside = kind.__module__.partition(".")[0] == "jaxbandits"
    return is_inside and getattr(sys.modules[kind.__module__], kind.__name__, None) is kind


def is_builtin_field(kind: type, name: str) -> bool:
    """Whether a class has that field from one of this package's."""
    builtin = filter(is_builtin, kind.__mro__)
    return any(name in getattr(one, "__dataclass_fields__", ()) for one in builtin)


def nodes(value: Any) -> Iterator[Any]:
    """The parts in `value`, static fields too, and whatever else in it is not plain data."""
    if isinstance(value, eqx.Module):
        yield value
        children: Any = (getattr(value, field.name) for field in dataclasses.fields(value))
    elif type(value) in (tuple, list) or (isinstance(value, tuple) and is_builtin(type(value))):
        children = value
    elif type(value) is dict:
        children = [*value, *value.values()]
    else:
        if type(value) not in _SCALARS and not (
            isinstance(value, _ARRAYS) and value.dtype != object
        ):
            yield value
        return
    for child in children:
        if type(child) not in _SCALARS:
            yield from nodes(child)


def user_defined(value: Any) -> list[Any]:
    """The classes, functions and objects in `value` that are neither built in nor plain data."""
    return [
        type(node) if isinstance(node, eqx.Module) else node
        for node in nodes(value)
        if not (isinstance(node, eqx.Module) and is_builtin(type(node)))
    ]


def corrections(game: Any) -> dict[str, int]:
    """The built-in parts of a game whose `revision` is above 1.

    Whoever changes a part's results raises that number, so that no store serves the old ones. It
    may be a method that takes the problem, if the change leaves some runs as they were.
    """
    found = {}
    for part in filter(lambda node: is_builtin(type(node)), nodes(game)):
        revision: Any = getattr(part, "revision", 1)
        if (number := revision(game.problem) if callable(revision) else revision) > 1:
            found[type(part).__name__] = number
    return found
