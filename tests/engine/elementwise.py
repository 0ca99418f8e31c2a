"""Cases for the primitives that work entry by entry."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.engine.cases import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    Case,
    Operand,
    among,
    between,
    flushed,
    pick,
    pick_dtype,
    pick_shape,
    whole,
    wild,
)


def _operands(rng, count, dtype):
    """Some may be scalars, or have axes of one entry, which a primitive broadcasts."""
    shape = pick_shape(rng, pick(rng, (0, 0, 1, 2)))
    narrow = tuple(pick(rng, (1, n)) for n in shape)
    return [wild(pick(rng, (shape, shape, narrow, ())), dtype) for _ in range(count)]


def _offered(names):
    return [(name, getattr(lax, name)) for name in names.split() if hasattr(lax, name)]


def arithmetic(rng):
    for names, count, kinds in [
        ("add sub mul div rem min max", 2, (FLOATS, INTEGERS)),
        ("eq ne lt le gt ge", 2, (FLOATS, (*INTEGERS, "bool"))),
        ("neg sign square", 1, (FLOATS, INTEGERS)),
        ("abs", 1, (FLOATS, SIGNED)),
        ("floor ceil round sqrt is_finite one_minus_square", 1, (FLOATS,)),
        ("nextafter", 2, (FLOATS,)),
        ("bitwise_and bitwise_or bitwise_xor", 2, (INTEGERS, ("bool",))),
        ("bitwise_not", 1, (INTEGERS, ("bool",))),
        ("shift_left shift_right_logical shift_right_arithmetic", 2, (INTEGERS,)),
        ("clz population_count", 1, (INTEGERS,)),
    ]:
        for name, function in _offered(names):
            for dtypes in kinds:
                yield Case(name, function, *_operands(rng, count, pick_dtype(rng, dtypes)))
    for primitive in (lax.eq_to_p, lax.le_to_p, lax.lt_to_p):
        yield Case(primitive.name, primitive.bind, *_operands(rng, 2, pick_dtype(rng, FLOATS)))
    yield Case("round to even", jnp.round, *_operands(rng, 1, pick_dtype(rng, FLOATS)))
    for name, function in _offered("min max"):
        yield Case(name, function, *_operands(rng, 2, bool))

    shape, dtype = pick_shape(rng), pick_dtype(rng, NUMBERS)
    yield Case("clamp", lax.clamp, wild((), dtype), wild(shape, dtype), wild(shape, dtype))
    for y in (int(rng.integers(-4, 0)), int(rng.integers(8))):
        operands = _operands(rng, 1, pick_dtype(rng, FLOATS if y < 0 else NUMBERS))
        yield Case(f"power {y}", functools.partial(lax.integer_pow, y=y), *operands, ulps=2)
    shape, dtype = pick_shape(rng), pick_dtype(rng, FLOATS)
    yield Case("polyval", jnp.polyval, whole((4,), dtype), whole(shape, dtype), any_zero=True)
    for name, function in _offered("fmuladd"):
        yield Case(name, function, *[whole(shape, dtype)] * 3)


def conversions(rng):
    everything = (FLOATS, INTEGERS, ("bool",))
    for old in (FLOATS, *everything):
        for new in (INTEGERS, *everything):
            dtype = pick_dtype(rng, new)
            convert = functools.partial(lax.convert_element_type, new_dtype=dtype)
            yield Case(f"convert to {dtype}", convert, *_operands(rng, 1, pick_dtype(rng, old)))
    for kinds in ("fi", "uf", "iu"):
        size = pick_dtype(rng, FLOATS).itemsize
        old, new = (np.dtype(f"{kind}{size}") for kind in kinds)
        bitcast = functools.partial(lax.bitcast_convert_type, new_dtype=new)
        yield Case(f"bitcast to {new}", bitcast, *_operands(rng, 1, old))
    for widths in ((5, 10), (8, 7), (int(rng.integers(2, 12)), int(rng.integers(1, 30)))):
        operands = _operands(rng, 1, pick_dtype(rng, FLOATS))
        yield Case(
            f"precision {widths}", lambda x, w=widths: lax.reduce_precision(x, *w), *operands
        )
    for count in (2, 2, 3, 5):
        shape, dtype = pick_shape(rng), pick_dtype(rng, DTYPES)
        which = whole(pick(rng, (shape, ())), bool if count == 2 else np.int32, 0, count - 1)
        yield Case("select_n", lax.select_n, which, *[wild(shape, dtype)] * count)


def _normal(operand):
    """Without denormals, which each maths library sees in its own way."""
    return Operand(operand.shape, operand.dtype, lambda *draw: flushed(operand.values(*draw)))


def functions(rng):
    """The tolerances are mostly XLA's errors. `test_accuracy` holds ours to tighter ones."""
    for names, count, ulps in [
        ("exp log rsqrt logistic sin cos tan asin acos atan asinh acosh cbrt erf log2", 1, 8),
        ("tanh expm1 sinpi cospi atanpi", 1, 8),
        ("log1p atanh erfc sinh cosh exp2", 1, 600),
        ("atan2 pow", 2, 8),
    ]:
        for name, function in _offered(names):
            operands = _operands(rng, count, pick_dtype(rng, FLOATS))
            yield Case(name, function, *map(_normal, operands), ulps=ulps)
    dtype = pick_dtype(rng, FLOATS)
    yield Case("pow", lax.pow, _normal(wild((3,), dtype)), whole((3,), np.int32), ulps=8)
    for dtype in map(jax.dtypes.canonicalize_dtype, FLOATS):
        yield Case("erf_inv", lax.erf_inv, between((250,), dtype, -1.01, 1.01), ulps=32)
        tails = [sign * (1 - 2.0**-k) for k in range(8, 56) for sign in (1, -1)]
        yield Case("erf_inv", lax.erf_inv, among((4,), dtype, tails), ulps=8)


def special_functions(rng):
    shape, dtype = pick(rng, ((), (3,), (210,))), pick_dtype(rng, FLOATS)
    positive, unit = between(shape, dtype, 0.05, 12), between(shape, dtype, 0, 1)
    real = among(shape, dtype, [*np.arange(-6, 12, 0.25), 1e3, np.nan])
    close = {"ulps": 300, "scale": 1.0}
    for name, function in _offered("lgamma digamma bessel_i0e"):
        yield Case(name, function, real, **close)
    for name, function in _offered("igamma igammac igamma_grad_a"):
        yield Case(name, function, positive, positive, **close)
    yield Case("betainc", lax.betainc, positive, positive, unit, **close)
    yield Case("zeta", lax.zeta, between(shape, dtype, 0.5, 9), positive, **close)
    yield Case("polygamma", lax.polygamma, whole(shape, dtype, 0, 4), positive, **close)
