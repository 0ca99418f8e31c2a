"""The parameters of a learner that a gradient can move, by their paths."""

from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.gradients import scales
from jaxbandits.identity import parts
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.trees import is_data, path_name, with_constant_dropout
from jaxbandits.learners import Learner, ScheduleOf
from jaxbandits.problem import Problem
from jaxbandits.support import parameters

Point = dict[str, Any]
"""An array of floats for each parameter, by its path."""


def _is_float(leaf: Any) -> bool:
    return is_data(leaf) and jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _trees(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The values to be replaced whole. A learner or a built-in part is opened, as its `resolve`
    may derive some of its fields from others.
    """
    if isinstance(value, Learner) or (
        isinstance(value, eqx.Module) and parts.is_builtin(type(value))
    ):
        for name, child in parameters.children(value).items():
            yield from _trees(f"{path}.{name}", child)
    else:
        yield path, with_constant_dropout(value)


def _joined(path: str, keys: Any) -> str:
    return f"{path}.{path_name(keys)}" if keys else path


class Tunable:
    """The floats at or under `names` in a learner, as `problem` resolves them at first.

    Attributes:
        start: Their values.
        scales: What is known of their ranges.
        in_networks: The paths of those that are arrays within some larger tree.
    """

    @safe_jit.eagerly()
    def __init__(self, learner: Learner, names: Sequence[str] | str, problem: Problem) -> None:
        resolved = learner.resolve(problem)
        values = dict(parameters.walk(resolved))
        self.learner = learner
        self.start: dict[str, np.ndarray] = {}
        self.in_networks: set[str] = set()
        self._trees: dict[str, Any] = {}
        for name in [names] if isinstance(names, str) else names:
            found, is_fixed = parameters.find(learner, name), True
            for path, tree in _trees(found, values[found]):
                for keys, leaf in jax.tree.leaves_with_path(tree):
                    if _is_float(leaf):
                        self.start[_joined(path, keys)] = np.asarray(leaf, float)
                        self._trees[path], is_fixed = tree, False
                        if keys and np.ndim(leaf):
                            self.in_networks.add(_joined(path, keys))
            if is_fixed:
                raise ValueError(f"{name!r} {_why_fixed(values[found])}")
        if not self.start:
            raise ValueError('names is empty: list the hyperparameters, as in ["eta", "gamma"].')
        self.scales = {path: scales.of(resolved, path) for path in self.start}

    def learner_at(self, values: Point) -> Learner:
        def moved(path: str, tree: Any) -> Any:
            return jax.tree.map_with_path(lambda keys, x: values.get(_joined(path, keys), x), tree)

        trees = {path: moved(path, tree) for path, tree in self._trees.items()}
        return parameters.replaced(self.learner, trees, checked=False)

    def as_given(self, values: Point) -> Point:
        """Concrete `values`, with the types that the user gave them."""

        def like(given: Any, value: Any) -> Any:
            if isinstance(given, jax.Array) and given.ndim:
                return jnp.asarray(value, given.dtype)
            return np.asarray(value, float) if np.ndim(value) else float(value)

        return {
            _joined(path, keys): like(leaf, values[_joined(path, keys)])
            for path, tree in self._trees.items()
            for keys, leaf in jax.tree.leaves_with_path(tree)
            if _is_float(leaf)
        }


def _why_fixed(value: Any) -> str:
    if isinstance(value, int) or (eqx.is_array(value) and not _is_float(value)):
        return "is an integer, which has no gradient. Use jb.grid, or write it as a float."
    if callable(value) and not isinstance(value, ScheduleOf):
        return "is a function, whose numbers are hidden. Use jb.learners.Schedule or ScheduleOf."
    return f"is {value!r}, which holds no float to move. Give it a starting value, or use jb.grid."
