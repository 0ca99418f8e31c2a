"""Expansions into a few exact or correctly rounded operations."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.engine.llvm.expansions.base import Family, bits, like, where


def integer_pow(x: Array, *, y: int) -> Array:
    if y < 0:
        return lax.div(like(x, 1), integer_pow(x, y=-y))
    if y < 2:
        return x if y else lax.full_like(x, 1)
    even = integer_pow(lax.mul(x, x), y=y // 2)
    return lax.mul(x, even) if y % 2 else even


def polynomial(x: Array, *coefficients: Array, **_: Any) -> Array:
    shape = jnp.broadcast_shapes(x.shape, *(c.shape for c in coefficients))
    value = jnp.broadcast_to(coefficients[-1], shape)
    for coefficient in coefficients[-2::-1]:
        value = lax.add(lax.mul(value, x), coefficient)
    return value


def nextafter(x: Float[Array, "..."], towards: Float[Array, "..."]) -> Float[Array, "..."]:
    x, towards = jnp.broadcast_arrays(x, towards)
    start, end = bits(x), bits(towards)
    limits = np.iinfo(start.dtype)
    size, end_size = start & limits.max, end & limits.max
    shrinks = (size > end_size) | ((start ^ end) < 0)
    moved = where(size == 0, (end & limits.min) | 1, where(shrinks, start - 1, start + 1))
    moved = where(lax.eq(x, towards), end, moved)
    undefined = lax.ne(x, x) | lax.ne(towards, towards)
    return where(undefined, like(x, np.nan), lax.bitcast_convert_type(moved, x.dtype))


def reduce_precision(
    x: Float[Array, "*shape"], *, exponent_bits: int, mantissa_bits: int
) -> Float[Array, "*shape"]:
    info, word = np.finfo(x.dtype), bits(x)
    limits = np.iinfo(word.dtype)
    size = word & limits.max
    if (dropped := info.nmant - mantissa_bits) > 0:
        to_even = (size >> dropped) & 1
        size = (size + ((1 << (dropped - 1)) - 1) + to_even) & -(1 << dropped)
    if exponent_bits < info.nexp:
        exponent, reach = (size >> info.nmant) - (info.maxexp - 1), (1 << (exponent_bits - 1)) - 1
        size = where(exponent > reach, like(x, np.inf).view(word.dtype), size)
        size = where(exponent <= -reach, like(word, 0), size)
    rounded = lax.bitcast_convert_type(size | (word & limits.min), x.dtype)
    return where(lax.ne(x, x), x, rounded)


def dot_general(x: Array, y: Array, *, dimension_numbers: Any, **params: Any) -> Array:
    """A product entry by entry and then a sum."""
    product = functools.partial(lax.dot_general, dimension_numbers=dimension_numbers, **params)
    result, first = jax.eval_shape(product, x, y), len(dimension_numbers[1][0])
    terms = [n for axis in dimension_numbers[0][0] if (n := x.shape[axis]) > 1]
    last, factors = range(result.ndim, result.ndim + len(terms)), []
    for one, summed, batch in zip((x, y), *dimension_numbers, strict=True):
        free = [axis for axis in range(one.ndim) if axis not in (*summed, *batch)]
        one = lax.transpose(one, [*batch, *free, *summed]).astype(result.dtype)
        one = one.reshape((*one.shape[: one.ndim - len(summed)], *terms))
        axes = [*range(len(batch)), *range(first, first := first + len(free)), *last]
        factors.append(lax.broadcast_in_dim(one, (*result.shape, *terms), axes))
    products = jnp.multiply(*factors)
    if not terms:
        return products
    return (lax.reduce_or if result.dtype == bool else lax.reduce_sum)(products, last)


EXPANSIONS: Family = {
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "dot_general": dot_general,
    "fmuladd": lambda x, y, z: lax.add(lax.mul(x, y), z),
    "integer_pow": integer_pow,
    "nextafter": nextafter,
    "one_minus_square": lambda x: lax.mul(lax.add(like(x, 1), x), lax.sub(like(x, 1), x)),
    "polynomial": polynomial,
    "reduce_precision": reduce_precision,
    "rsqrt": lambda x, **_: lax.div(like(x, 1), lax.sqrt(x)),
    "square": lambda x: lax.mul(x, x),
}
