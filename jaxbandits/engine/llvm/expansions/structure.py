"""Primitives that arrange or stand for values, and compute nothing."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from jaxbandits.engine.llvm.expansions.base import Family


def tile(x: Array, *, reps: Sequence[int]) -> Array:
    pairs = list(zip(reps, x.shape, strict=True))
    shape = [size for pair in pairs for size in pair]
    copies = lax.broadcast_in_dim(x, shape, range(1, len(shape), 2))
    return lax.reshape(copies, [count * size for count, size in pairs])


def empty(*, dtype: Any, shape: tuple[int, ...] = (), **_: Any) -> Array:
    return jnp.zeros(shape, dtype)


def platform_index(*, platforms: Sequence[Sequence[str] | None]) -> Int[Array, ""]:
    """The branch for the CPU, or else the default, which comes last."""
    fitting = (i for i, names in enumerate(platforms) if names is None or "cpu" in names)
    return lax.full((), next(fitting), np.int32)


def call_hi_primitive(*operands: Array, _prim: Any) -> list[Array]:
    """From JAX 0.11, a primitive may bring its own expansion."""
    return jax.tree.leaves(_prim.expand(*jax.tree.unflatten(_prim.in_tree, operands)))


EXPANSIONS: Family = {
    "call_hi_primitive": call_hi_primitive,
    "empty": empty,
    "empty2": empty,
    "platform_index": platform_index,
    "tile": tile,
}
