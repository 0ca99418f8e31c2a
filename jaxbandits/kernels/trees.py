"""Trees of arrays, as the data of a part, the rows of a table and the branches of a choice."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

_TWINS = {"float32", "float64"}, {"int32", "int64"}, {"uint32", "uint64"}


class Constant(float):
    """A float that is compiled in."""


def with_constant_dropout(tree: Any) -> Any:
    """Equinox tests a dropout's probability in Python, as in every attention layer."""

    def is_dropout(node: Any) -> bool:
        return isinstance(node, eqx.nn.Dropout) and isinstance(node.p, float)

    def one(node: Any) -> Any:
        return eqx.tree_at(lambda x: x.p, node, Constant(node.p)) if is_dropout(node) else node

    has_any = any(map(is_dropout, jax.tree.leaves(tree, is_dropout)))
    return jax.tree.map(one, tree, is_leaf=is_dropout) if has_any else tree


def is_data(leaf: Any) -> bool:
    """Whether a leaf of a part is traced. Its ints, bools and texts are compiled in."""
    return (isinstance(leaf, float) and type(leaf) is not Constant) or eqx.is_array(leaf)


def as_traced(tree: Any) -> Any:
    """A part as compiled code sees it: with JAX arrays, in the working precision, for its data."""
    return jax.tree.map(lambda x: jnp.asarray(in_working_precision(x)) if is_data(x) else x, tree)


def in_working_precision(leaf: Any) -> Any:
    array = leaf if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf)
    dtype = jax.dtypes.canonicalize_dtype(float if array.dtype.kind == "f" else array.dtype)
    is_ready = array.dtype == dtype and not getattr(array, "weak_type", False)
    return array if is_ready else array.astype(dtype)


def path_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def by_path(tree: Any) -> dict[str, Any]:
    """The leaves, by dotted names such as "base.eta"."""
    return {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def size_in_bytes(shapes: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def blank_rows(count: int, shapes: Any) -> Any:
    return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), shapes)


def row(rows: Any, i: Int[Array, ""] | int) -> Any:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, i, keepdims=False), rows)


def with_row(rows: Any, i: Int[Array, ""], new: Any) -> Any:
    return jax.tree.map(lambda x, one: lax.dynamic_update_index_in_dim(x, one, i, 0), rows, new)


def either(condition: Bool[Array, ""], one: Any, other: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), one, other)


def widened(state: Any) -> Any:
    """As arrays. Code that names float32 must still gain from a run in float64."""

    def one(x: Any) -> Array:
        x = jnp.asarray(x)
        return x.astype(float) if x.dtype == np.float32 and not x.weak_type else x

    return jax.tree.map(one, state)


def as_wide_as(before: Any, after: Any) -> Any:
    """The next state, as arrays. Types that are one in float32, such as `int` and int32, are two in
    float64, and are then made one again.
    """

    def one(old: Array, new: Array) -> Array:
        return new.astype(old.dtype) if {old.dtype.name, new.dtype.name} in _TWINS else new

    after = jax.tree.map(jnp.asarray, after)
    is_alike = len({jax.tree.structure(before), jax.tree.structure(after)}) == 1
    return jax.tree.map(one, before, after) if is_alike else after
