"""What the expansions share. It calls `lax`, which traces faster than `jax.numpy`."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbandits.engine.base import Unsupported

Family = dict[str, Callable[..., Any]]
"""Expansions, by the names of their primitives."""


def like(x: Array, value: float) -> np.ndarray:
    """A scalar of `x`'s dtype."""
    return np.asarray(value, x.dtype)


def where(condition: Bool[Array, "*shape"], yes: ArrayLike, no: ArrayLike) -> Array:
    """A choice between values of one dtype, each a scalar or of the condition's shape."""
    yes, no = (x if np.ndim(x) else lax.broadcast(x, condition.shape) for x in (yes, no))
    return lax.select(condition, yes, no)


def bits(x: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def horner(x: Array, coefficients: Sequence[float]) -> Array:
    """A polynomial, from its highest coefficient down."""
    value = lax.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        value = lax.add(lax.mul(value, x), like(x, coefficient))
    return value


def from_jax(name: str) -> Callable[..., Any]:
    """A private function of JAX's. If a release moves it, the programs that need it run on XLA."""
    try:
        return pkgutil.resolve_name(f"jax._src.{name}")
    except (ImportError, AttributeError) as error:
        raise Unsupported(f"this version of JAX, which has no {name}") from error
