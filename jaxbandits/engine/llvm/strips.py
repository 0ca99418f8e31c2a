"""Loops that put neighbouring entries of one seed's array in the lanes of a vector.

Such a strip of entries is an index that holds a ramp, so the rules read it like any other place.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from jaxbandits.engine.llvm import loops
from jaxbandits.engine.llvm.code import Code, Scalar
from jaxbandits.engine.llvm.loops import Index, Place, Sum
from jaxbandits.engine.llvm.memory import SHORT_STRIDE

COMBINING = 12  # instructions, to make one number of the lanes
_BUNDLE = 4  # strips


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides. Along an axis of length 1 there is no step to take."""
    return tuple(math.prod(shape[axis + 1 :]) * (n > 1) for axis, n in enumerate(shape))


def count(code: Code, length: int) -> int:
    return -(-length // code.lanes)


def used(index: Index) -> int:
    """How many lanes of a strip hold an entry."""
    assert isinstance(index, Sum)
    return next(x.code.ramps[x] for x, _ in index.terms if x.varying)


def at(code: Code, first: Index, length: int) -> list[Index]:
    """The strips of so many entries, from the `first` on."""
    starts = range(0, length, code.lanes)
    return [loops.index_of(code.ramp(min(length - i, code.lanes))) + (first + i) for i in starts]


def tiles(code: Code, length: int, width: int) -> Iterator[list[Index]]:
    """The strips of an axis, `width` at a time."""
    step = width * code.lanes
    whole = length - length % step
    for first in loops.count(code, 0, whole, step):
        yield at(code, first, step)
    if whole < length:
        yield at(code, whole, length - whole)


def width_for(cost: int) -> int:
    """How many strips to compute side by side, at `cost` instructions each."""
    return min(max(2 * loops.UNROLLED // cost, 1), _BUNDLE)


def bundles(code: Code, shape: Sequence[int], axis: int, cost: int) -> Iterator[list[Place]]:
    """Every place, in strips along `axis`, a few at a time."""
    others = [*shape[:axis], *shape[axis + 1 :]]
    for place in loops.places(code, others, max(4 * cost * count(code, shape[axis]), 64)):
        for tile in tiles(code, shape[axis], width_for(cost)):
            yield [(*place[:axis], strip, *place[axis:]) for strip in tile]


def read_cost(code: Code, stride: int) -> float:
    """The instructions that a strip takes to read, beyond those of a contiguous one."""
    return 0 if stride <= 1 else 2 * stride if stride <= SHORT_STRIDE else 3 * code.lanes


def entry_cost(code: Code, length: int, cost: float) -> float:
    """Of one entry in a row of that `length`, at `cost` instructions a strip."""
    return cost * count(code, length) / length


def best_axis(
    code: Code, shape: Sequence[int], cost: int, strides: Sequence[Sequence[int]]
) -> int | None:
    """For a pass that reads at the first `strides`, and writes at the second. None if it is best
    made one entry at a time.
    """

    def taken(axis: int) -> float:
        read, written = (one[axis] for one in strides)
        extra = read_cost(code, read) + 4 * code.lanes * (written > 1)
        return entry_cost(code, shape[axis], cost + 1 + extra)

    best = min(reversed(range(len(shape))), key=taken)
    return best if taken(best) < cost + 1 else None


def combined(combine: Callable[[Scalar, Scalar], Scalar], x: Scalar, code: Code) -> Scalar:
    """All lanes in one number."""
    half = code.lanes
    while half := half // 2:
        x = combine(x, code.shuffled(x, [lane ^ half for lane in range(code.lanes)]))
    return code.lane(x, 0)
