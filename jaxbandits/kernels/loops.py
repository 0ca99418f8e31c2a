"""Loops that each engine runs in the way that suits it."""

import enum
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

_UNROLLED = 16  # steps
_FEW_TERMS = 4


class Style(enum.Enum):
    """What a function is being traced for."""

    KERNEL = enum.auto()
    XLA = enum.auto()
    FEW_LAUNCHES = enum.auto()  # XLA on a GPU, where each operation of each step is a launch


style = jax.make_user_context(Style.XLA)


def each(function: Callable[[Any], Any], rows: Any) -> Any:
    """`jax.vmap(function)(rows)`. A kernel takes the rows in turn, so each stays in registers."""
    return lax.map(function, rows) if style.value is Style.KERNEL else jax.vmap(function)(rows)


def paired(first: Array, second: Array, axis: int = 0) -> Array:
    """`jnp.stack` of two arrays that take long to compute, which XLA would not then vectorise."""
    if style.value is Style.KERNEL:
        return jnp.stack([first, second], axis)
    first, second = jnp.expand_dims(first, axis), jnp.expand_dims(second, axis)
    return jnp.where(np.arange(2).reshape(2, *[1] * (first.ndim - axis - 1)) == 0, first, second)


def unroll() -> int:
    """For a loop of small steps. On a GPU, steps that are written out share their launches."""
    return _UNROLLED if style.value is Style.FEW_LAUNCHES else 1


def reduced(combine: Any, x: Float[Array, "*rows n"]) -> Float[Array, "*rows"]:
    """A ufunc along the last axis. On a GPU, where that ends a launch, a few terms are unrolled."""
    if style.value is Style.FEW_LAUNCHES and x.shape[-1] <= _FEW_TERMS:
        return functools.reduce(combine, jnp.unstack(x, axis=-1))
    return combine.reduce(x, axis=-1)
