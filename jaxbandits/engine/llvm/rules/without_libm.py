"""The sine, cosine and power, for a GPU: with these, no built-in part needs NVIDIA's libdevice."""

import math

import numpy as np

from jaxbandits.engine.llvm.code import INT32, Scalar
from jaxbandits.engine.llvm.rules import numbers

_DOUBLE = np.dtype(np.float64)
_HALF_PI = (math.pi / 2, math.cos(math.pi / 2))  # the second is what the first leaves out
_LARGEST_ANGLE = 2.0**40


def sine(quarters: int, x: Scalar) -> Scalar:
    """sin(x + quarters·π/2), by Taylor's series about the nearest multiple of π/2. Past 2⁴⁰, where
    that is not found accurately, it is NaN.
    """
    code, rounder = x.code, 1.5 * 2.0**52  # adding it leaves the multiple in the last bits
    wide = numbers.converted(x, _DOUBLE)
    rounded = code.multiply_add(wide, 2 / math.pi, rounder)
    for part in _HALF_PI:
        wide = code.intrinsic("fma", rounded - rounder, wide.like(-part), wide)
    rest, terms = numbers.converted(wide, x.dtype), 9 if x.dtype == _DOUBLE else 6
    series = [[(-1) ** k / math.factorial(2 * k + j) for k in range(terms)] for j in (0, 1)]
    even, odd = (numbers.polynomial(rest * rest, coefficients) for coefficients in series)
    quadrant = numbers.converted(numbers.bits(rounded), INT32) + quarters
    value = code.select((quadrant & 1).equals(0), rest * odd, even)
    value = code.select((quadrant & 2).equals(0), value, -value)
    return code.select(numbers.absolute(x) < _LARGEST_ANGLE, value, math.nan)


def power(x: Scalar, y: Scalar) -> Scalar:
    """exp(y ln |x|) in double precision, with C's special cases. That is too coarse for doubles."""
    if x.dtype == _DOUBLE:
        return numbers.from_libm("pow", x, y)
    code, size = x.code, numbers.absolute(x)
    exponent = numbers.converted(y, _DOUBLE) * numbers.log(numbers.converted(size, _DOUBLE))
    value = numbers.converted(numbers.exp(exponent), x.dtype)
    value = code.select(y.equals(0) | size.equals(1) & (y.equals(y) | (x > 0)), 1, value)
    is_whole, is_even = (code.intrinsic("floor", z).equals(z) for z in (y, y * 0.5))
    value = code.select(is_whole & ~is_even, code.intrinsic("copysign", value, x), value)
    return code.select((x < 0) & (size < math.inf) & ~is_whole, math.nan, value)
