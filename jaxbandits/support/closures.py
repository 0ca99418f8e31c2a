"""Turns the traced values that functions have closed over into leaves, which a gradient reaches."""

import contextlib
import functools
import types
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax

from jaxbandits.support.checks import is_traced


class Closure(eqx.Module):
    """A `function` with new values for its default arguments and for some of its `cells`."""

    function: types.FunctionType
    cells: dict[int, Any]
    defaults: tuple[Any, ...] | None
    named_defaults: dict[str, Any] | None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        old: Any = self.function
        cells = tuple(
            types.CellType(self.cells[i]) if i in self.cells else cell
            for i, cell in enumerate(old.__closure__ or ())
        )
        new = types.FunctionType(old.__code__, old.__globals__, old.__name__, self.defaults, cells)
        new.__kwdefaults__ = self.named_defaults
        return new(*arguments, **named)


def opened(tree: Any, callers: Sequence[Any] = ()) -> Any:
    """`tree`, with a module in place of each function that holds a traced value."""
    leaves, structure = jax.tree.flatten(tree)
    new = [_opened(leaf, callers) for leaf in leaves]
    is_same = all(one is leaf for one, leaf in zip(new, leaves, strict=True))
    return tree if is_same else jax.tree.unflatten(structure, new)


def _opened(leaf: Any, callers: Sequence[Any]) -> Any:
    if not callable(leaf) or any(leaf is one for one in callers):  # a function may call itself
        return leaf
    new, callers = leaf, [*callers, leaf]
    if isinstance(leaf, functools.partial):
        new = opened(eqx.Partial(leaf.func, *leaf.args, **leaf.keywords), callers)
    elif isinstance(leaf, types.FunctionType):
        cells = {}
        for i, cell in enumerate(leaf.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell, or a dict that is no tree
                if is_traced(value := opened(cell.cell_contents, callers)):
                    cells[i] = value
        new = Closure(leaf, cells, *opened((leaf.__defaults__, leaf.__kwdefaults__), callers))
    is_held = is_traced(new) and not any(map(_is_key, jax.tree.leaves(new)))  # no run takes a key
    return new if is_held else leaf


def _is_key(leaf: Any) -> bool:
    return eqx.is_array(leaf) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
