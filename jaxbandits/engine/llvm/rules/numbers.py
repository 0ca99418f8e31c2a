"""Operations on single numbers, with XLA's answers where LLVM leaves them undefined."""

import dataclasses
import functools
import math
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from jaxbandits.engine.llvm.code import BOOL, INT32, Scalar

_LN2 = Decimal(2).ln()


def bits(x: Scalar) -> Scalar:
    """The signed integer with the same bits."""
    return x.code.cast("bitcast", x, np.dtype(f"i{x.dtype.itemsize}"))


def _from_bits(x: Scalar, like: Scalar) -> Scalar:
    return x.code.cast("bitcast", x, like.dtype)


def add(x: Scalar, y: Scalar) -> Scalar:
    return x | y if x.dtype == BOOL else x + y


def multiply(x: Scalar, y: Scalar) -> Scalar:
    return x & y if x.dtype == BOOL else x * y


def _extreme(is_max: bool, x: Scalar, y: Scalar) -> Scalar:
    """NaN wins, and −0 is below 0."""
    code = x.code
    x, y = (y, x) if x.value is not None else (x, y)

    def better(a: Scalar, b: Scalar) -> Scalar:  # one instruction, which gives b on a tie or NaN
        return code.select(a > b if is_max else a < b, a, b)

    if x.dtype.kind != "f" or (y.value is not None and abs(y.value) > 0):
        return better(y, x)
    if is_max and y.value == 0 and not np.signbit(y.value):
        return code.select(x <= y, y, x)
    one, other = bits(better(x, y)), bits(better(y, x))
    if not is_max:
        return _from_bits(one | other, x)
    unordered = code.cast("sext", code.binary("fcmp uno", x, y, BOOL), one.dtype)
    return _from_bits(one & other | unordered, x)


maximum, minimum = functools.partial(_extreme, True), functools.partial(_extreme, False)


def _divide(opcode: str, by_zero: Callable[[Scalar], Scalar], x: Scalar, y: Scalar) -> Scalar:
    code = x.code
    if x.dtype.kind == "f":  # a GPU's own remainder is not exact
        return x / y if opcode == "div" else from_libm("fmod", x, y)
    traps = y.equals(0)
    if x.dtype.kind == "i":
        traps |= y.equals(-1) & x.equals(np.iinfo(x.dtype).min)
    result = code.binary("us"[x.dtype.kind == "i"] + opcode, x, code.select(traps, 1, y))
    return code.select(y.equals(0), by_zero(x), result)


divide = functools.partial(_divide, "div", lambda x: x.like(-1))
remainder = functools.partial(_divide, "rem", lambda x: x)


def shift(opcode: str, x: Scalar, by: Scalar) -> Scalar:
    code, width = x.code, 8 * x.dtype.itemsize
    fits = (by >= 0) & (by < width) if by.dtype.kind == "i" else by < width
    if opcode == "ashr":
        return code.binary(opcode, x, code.select(fits, by, width - 1))
    # For a GPU, LLVM drops a test made after the shift, and then reads only 32 bits of `by`.
    return code.binary(opcode, code.select(fits, x, 0), by & (width - 1))


def absolute(x: Scalar) -> Scalar:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else x.code.select(x < 0, -x, x)


def sign(x: Scalar) -> Scalar:
    code = x.code
    if x.dtype.kind == "f":
        zero_or_nan = code.select(x.equals(0), code.intrinsic("copysign", x.like(0), x), x)
        return code.select(x > 0, 1, code.select(x < 0, -1, zero_or_nan))
    return code.select(x > 0, 1, code.select(x < 0, -1, x))


def converted(x: Scalar, dtype: np.dtype) -> Scalar:
    """From float to integer it saturates, and NaN gives 0."""
    code, old, new = x.code, x.dtype, dtype
    if old == new:
        return x
    if new == BOOL:
        return x.differs(0)
    if old.kind == "f" and new.kind != "f":
        limits = np.iinfo(new)
        inside = code.cast("fptosi" if new.kind == "i" else "fptoui", x, new)
        below = code.select(x.equals(x), inside.like(limits.min), 0)
        capped = code.select(x >= float(limits.max + 1), limits.max, inside)
        return code.select(x > float(limits.min), capped, below)
    if x.value is not None:
        with np.errstate(all="ignore"):
            return code.constant(x.value, new)
    if old == BOOL:
        return code.select(x, code.constant(1, new), 0)
    if new.kind == "f" and old.kind != "f":
        return code.cast("sitofp" if old.kind == "i" else "uitofp", x, new)
    if old.itemsize == new.itemsize:
        return dataclasses.replace(x, dtype=new)
    if old.itemsize > new.itemsize:
        return code.cast("fptrunc" if old.kind == "f" else "trunc", x, new)
    return code.cast({"f": "fpext", "i": "sext", "u": "zext"}[old.kind], x, new)


def clamped(x: Scalar, highest: int) -> tuple[Scalar, Scalar]:
    """An index from 0 to `highest`, and whether `x` was one."""
    code = x.code
    top = min(highest, np.iinfo(x.dtype).max)
    inside = (x >= 0) & (x <= top)
    if highest == 0:
        return code.constant(0, INT32), inside
    index = converted(minimum(maximum(x, x.like(0)), x.like(top)), INT32)
    if index.value is None:
        index.bound = min(index.bound or highest + 1, highest + 1)
    return index, inside


def polynomial(x: Scalar, coefficients: list[float]) -> Scalar:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = x.code.multiply_add(x, total, coefficient)
    return total


def _split_ln2(dtype: np.dtype) -> tuple[float, float]:
    """ln 2 as a sum, of which the first part is short enough to multiply by an exponent exactly."""
    scale = 2 ** (np.finfo(dtype).nmant - 11)
    high = round(_LN2 * scale) / scale
    return high, float(_LN2 - Decimal(high))


def exp(x: Scalar) -> Scalar:
    """2ⁿ eʳ with |r| ≤ ln 2 / 2, and Taylor's series for eʳ."""
    code, kind = x.code, np.finfo(x.dtype)
    rounder = 1.5 * 2.0**kind.nmant  # adding it leaves n in the last bits
    rounded = code.multiply_add(x, 1 / math.log(2), rounder)
    rest = x
    for part in _split_ln2(x.dtype):
        rest = code.multiply_add(rounded - rounder, -part, rest)
    series = polynomial(rest, [1 / math.factorial(k) for k in range(8 if kind.bits == 32 else 14)])
    power = _from_bits(bits(series) + code.binary("shl", bits(rounded), kind.nmant), x)
    low, high = (x.dtype.type(math.log(end)) for end in (kind.tiny, kind.max))
    power = code.select(x <= low, 0, power)
    return code.select(x < high, power, x + math.inf)


def log(x: Scalar) -> Scalar:
    """n ln 2 + ln(1 + f) with 1 + f between √½ and √2, and the series of 2 artanh(f / (2 + f))."""
    code, kind = x.code, np.finfo(x.dtype)
    root = int(x.dtype.type(0.5**0.5).view(f"i{x.dtype.itemsize}"))
    n = code.binary("ashr", bits(x) - root, kind.nmant)
    f = _from_bits(bits(x) - code.binary("shl", n, kind.nmant), x) - 1
    s = f / (f + 2)
    terms = [2 / (2 * k + 3) for k in range(4 if kind.bits == 32 else 10)]
    total = code.multiply_add(s, code.multiply_add(s * s, polynomial(s * s, terms), -f), f)
    for part in reversed(_split_ln2(x.dtype)):
        total = code.multiply_add(converted(converted(n, INT32), x.dtype), part, total)
    below = code.select(x > -kind.tiny, x.like(-math.inf), math.nan)  # a denormal counts as 0
    return code.select(x >= kind.tiny, code.select(x < math.inf, total, x), below)


def from_libm(name: str, *operands: Scalar) -> Scalar:
    """A function of C's maths library, called for each lane in turn."""
    code, dtype = operands[0].code, operands[0].dtype
    one, vector = code.type(dtype, False), code.type(dtype, True)
    varying, scope = any(x.varying for x in operands), code.innermost(*(x.scope for x in operands))

    def call(*arguments: str) -> str:
        function = name + "f" * (dtype.itemsize == 4)
        return code.write(code.call(one, function, *(f"{one} {a}" for a in arguments)), scope)

    if not varying:
        return Scalar(code, call(*(x.text for x in operands)), dtype, False, scope)
    result = "poison"
    for lane in range(code.lanes):
        entry = call(*(code.lane(x, lane).text for x in operands))
        result = code.write(f"insertelement {vector} {result}, {one} {entry}, i32 {lane}", scope)
    return Scalar(code, result, dtype, True, scope)
