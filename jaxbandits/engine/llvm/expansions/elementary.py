"""Relatives of exp and log, which stay vector code, and of sin and atan."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.engine.llvm.expansions.base import Family, horner, like, where

Floats = Float[Array, "*shape"]


def log1p(x: Floats, **_: Any) -> Floats:
    one = like(x, 1)
    rounded = lax.add(x, one)
    lost = lax.sub(x, lax.sub(rounded, one))
    value = lax.log(rounded)
    value = where(lax.is_finite(value), lax.add(value, lax.div(lost, rounded)), value)
    return where(lax.eq(rounded, one), x, value)


def expm1(x: Floats, **_: Any) -> Floats:
    terms = 8 if x.dtype == np.float32 else 14
    series = horner(x, [1 / math.factorial(k) for k in range(terms, 0, -1)])
    small = lax.lt(lax.abs(x), like(x, 0.5))
    return where(small, lax.mul(x, series), lax.sub(lax.exp(x), like(x, 1)))


def tanh(x: Floats, **_: Any) -> Floats:
    # Beyond 20 the result rounds to 1.
    held = lax.min(lax.max(x, like(x, -20)), like(x, 20))
    grown = expm1(lax.add(held, held))
    return lax.div(grown, lax.add(grown, like(x, 2)))


def logistic(x: Floats, **_: Any) -> Floats:
    return lax.div(like(x, 1), lax.add(like(x, 1), lax.exp(lax.neg(x))))


def exp2(x: Floats, **_: Any) -> Floats:
    """Exact at whole numbers, which `ldexp` needs."""
    info, word = np.finfo(x.dtype), np.dtype(f"int{8 * x.dtype.itemsize}")
    whole = lax.clamp(like(x, info.minexp), lax.floor(x), like(x, info.maxexp - 1))
    exponent = lax.convert_element_type(whole, word) + (info.maxexp - 1)
    power = lax.bitcast_convert_type(exponent << info.nmant, x.dtype)
    return lax.mul(power, lax.exp(lax.mul(lax.sub(x, whole), like(x, math.log(2)))))


def log2(x: Floats, **_: Any) -> Floats:
    """Exact at powers of two, so that its floor and ceiling count bits."""
    value = lax.mul(lax.log(x), like(x, 1 / math.log(2)))
    whole = lax.round(value, lax.RoundingMethod.TO_NEAREST_EVEN)
    return where(lax.eq(exp2(whole), x), whole, value)


def cumlogsumexp(x: Floats, *, axis: int, reverse: bool) -> Floats:
    def step(total: Array, entry: Array) -> tuple[Array, Array]:
        total = jnp.logaddexp(total, entry)
        return total, total

    entries = jnp.moveaxis(x, axis, 0)
    nothing = lax.full(entries.shape[1:], -np.inf, x.dtype)
    return jnp.moveaxis(lax.scan(step, nothing, entries, reverse=reverse)[1], 0, axis)


def sinpi(x: Floats, **_: Any) -> Floats:
    whole = jnp.round(x)
    value = lax.sin(np.pi * (x - whole))
    return where(x == whole, 0 * x, where(whole % 2 == 0, value, -value))


def cospi(x: Floats, **_: Any) -> Floats:
    whole = jnp.round(x)
    value = lax.sin(np.pi * (0.5 - lax.abs(x - whole)))
    return where((whole % 2 == 0) | (value == 0), value, -value)


EXPANSIONS: Family = {
    "atanpi": lambda x, **_: lax.atan(x) / np.pi,
    "cospi": cospi,
    "cumlogsumexp": cumlogsumexp,
    "exp2": exp2,
    "expm1": expm1,
    "log1p": log1p,
    "log2": log2,
    "logistic": logistic,
    "sinpi": sinpi,
    "tanh": tanh,
}
