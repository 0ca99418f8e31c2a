"""Indices, and the loops over them. A loop that is short and cheap is written out instead."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.llvm.code import INT32, INT64, Code, Scalar

UNROLLED = 256  # instructions, up to which a loop is written out
_BUNDLE = 4


class Sum(NamedTuple):
    """An index that is known only when the code runs: `offset` plus multiples of some numbers.

    Kept in this form, neighbouring entries share one address, and differ by a constant.
    """

    offset: int
    terms: tuple[tuple[Scalar, int], ...]

    def __add__(self, other: "Index") -> "Sum":  # type: ignore[override]
        if isinstance(other, Sum):
            return Sum(self.offset + other.offset, self.terms + other.terms)
        return Sum(self.offset + other, self.terms)

    def __mul__(self, factor: int) -> "Sum":  # type: ignore[override]
        return Sum(self.offset * factor, tuple((x, times * factor) for x, times in self.terms))

    def __radd__(self, other: int) -> "Sum":
        return self + other


Index = int | Sum
Place = tuple[Index, ...]


def index_of(x: Scalar) -> Index:
    return int(x.value) if x.value is not None else Sum(0, ((x, 1),))


def number(code: Code, index: Index, dtype: np.dtype = INT64) -> Scalar:
    """The index as a number of 32 or 64 bits."""
    if not isinstance(index, Sum):
        return code.constant(int(index), dtype)
    total = code.constant(0, dtype)
    for x, times in index.terms:
        opcode = "sext" if dtype == INT64 else "trunc"
        total += (x if x.dtype == dtype else code.cast(opcode, x, dtype)) * times
    return total + index.offset


def is_varying(*indices: Index) -> bool:
    return any(x.varying for index in indices if isinstance(index, Sum) for x, _ in index.terms)


def flat(place: Place, shape: Sequence[int]) -> Index:
    """The place's number in row-major order."""
    total: Index = 0
    for index, length in zip(place, shape, strict=True):
        total = total * length + index
    return total


def unflat(code: Code, index: Index, shape: Sequence[int]) -> Place:
    """The inverse of `flat`."""
    place: list[Index] = []
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1:
            place.append(0)
        elif math.prod(shape[:axis]) == 1:
            place.append(index)
        elif isinstance(index, Sum):
            whole = number(code, index, INT32 if is_varying(index) else INT64)
            place.append(index_of(code.binary("urem", whole, shape[axis])))
            index = index_of(code.binary("udiv", whole, shape[axis]))
        else:
            index, rest = divmod(index, shape[axis])
            place.append(rest)
    return tuple(place[::-1])


def count(code: Code, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
    """`range` as a loop: it yields once, and what the caller then writes is the loop's body."""
    if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
        yield from range(start, stop, step)
        return
    with code.loop([number(code, start)], [False]) as loop:
        (counter,) = loop.values
        loop.leave_unless(counter < number(code, stop))
        yield index_of(counter)
        loop.following = [code.binary("add nsw", counter, step)]


def is_short(turns: int, cost: int) -> bool:
    """Whether a loop of `cost` instructions a turn is written out."""
    return turns <= 1 or turns * cost <= UNROLLED


def places(code: Code, shape: Sequence[int], cost: int) -> Iterator[Place]:
    """Every place, for work of about `cost` instructions in each."""
    if is_short(math.prod(shape), cost):
        yield from itertools.product(*map(range, shape))
        return
    for first in count(code, 0, shape[0]):
        for rest in places(code, shape[1:], cost):
            yield (first, *rest)


def bundles(code: Code, shape: Sequence[int], cost: int) -> Iterator[list[Place]]:
    """`places`, a few at a time."""
    if is_short(math.prod(shape), cost):
        every: list[Place] = list(itertools.product(*map(range, shape)))
        yield from (every[i : i + _BUNDLE] for i in range(0, len(every), _BUNDLE))
    elif math.prod(shape[1:]) > 1:
        for first in count(code, 0, shape[0]):
            for rest in bundles(code, shape[1:], cost):
                yield [(first, *place) for place in rest]
    else:
        widths = [w for w in range(1, _BUNDLE + 1) if w == 1 or w * cost <= 2 * UNROLLED]
        width = max(widths, key=lambda w: w - shape[0] % w)
        for tile in tiles(code, shape[0], width):
            yield [(i, *[0] * len(shape[1:])) for i in tile]


def tiles(code: Code, length: int, width: int) -> Iterator[list[Index]]:
    """The indices below `length`, `width` at a time. What is left over comes first."""
    if odd := length % width:
        yield list(range(odd))
    for first in count(code, odd, length, width):
        yield [first + i for i in range(width)]


def fold(
    code: Code,
    start: Index,
    stop: Index,
    totals: list[Scalar],
    step: Callable[[Index, list[Scalar]], list[Scalar]],
    cost: int,
    varying: bool,
) -> list[Scalar]:
    """The totals after `step` has met each index in turn."""
    if isinstance(start, int) and isinstance(stop, int) and is_short(stop - start, cost):
        for i in range(start, stop):
            totals = step(i, totals)
        return totals
    with code.loop([number(code, start), *totals], [False] + [varying] * len(totals)) as loop:
        counter, *totals = loop.values
        loop.leave_unless(counter < number(code, stop))
        loop.following = [code.binary("add nsw", counter, 1), *step(index_of(counter), totals)]
    return loop.values[1:]
