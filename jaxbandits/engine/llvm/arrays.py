"""The forms that an array takes while code is written. Each gives the number at a place."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.llvm import loops
from jaxbandits.engine.llvm.code import Scalar
from jaxbandits.engine.llvm.loops import Index, Place, Sum
from jaxbandits.engine.llvm.memory import Buffer, Memory

MOST_HELD = 64  # entries
_LONG_CHAIN = 12  # instructions


class Array:
    """
    Attributes:
        buffers: Those that it will read, and that nothing may change while it is in use.
        displaced: Those of them that it reads at other places than the entry's own.
        work: The instructions that one entry takes, for each array that is computed on the way.
        depth: The length of the longest chain of those.
    """

    shape: tuple[int, ...]
    buffers: frozenset[Buffer] = frozenset()
    displaced: frozenset[Buffer] = frozenset()
    work: dict[Any, int] = {}
    depth = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cost(self) -> int:
        return 1 + sum(self.work.values())

    def at(self, place: Place) -> Scalar:
        raise NotImplementedError

    def entries(self) -> list[Scalar]:
        return [self.at(place) for place in np.ndindex(*self.shape)]


class Dense(Array):
    """Its entries lie in row-major order, so that any shape serves."""

    def at(self, place: Place) -> Scalar:
        return self.entry(loops.flat(place, self.shape))

    def entry(self, index: Index) -> Scalar:
        raise NotImplementedError


class Stored(Dense):
    def __init__(self, memory: Memory, buffer: Buffer, shape: tuple[int, ...]) -> None:
        self.memory, self.buffer, self.shape = memory, buffer, shape
        self.buffers = frozenset([buffer])
        self.since = memory.code.scope

    def entry(self, index: Index) -> Scalar:
        return self.memory.load(self.buffer, index, self.since, self)


class Held(Dense):
    """Each entry has a name. It is written to memory only if it is indexed at run time."""

    def __init__(self, memory: Memory, scalars: list[Scalar], shape: tuple[int, ...]) -> None:
        self.memory, self.scalars, self.shape = memory, scalars, shape
        self._copy: Buffer | None = None

    def entry(self, index: Index) -> Scalar:
        if not isinstance(index, Sum) or len(self.scalars) == 1:
            return self.scalars[0 if isinstance(index, Sum) else index]
        if self._copy is None or self._copy.scope.closed:
            scope = self.memory.code.innermost(*(x.scope for x in self.scalars))
            varying = any(x.varying for x in self.scalars)
            self._copy = self.memory.new(self.scalars[0].dtype, self.size, varying, scope)
            for i, x in enumerate(self.scalars):
                self.memory.store(self._copy, i, x, scope)
        return self.memory.load(self._copy, index, self._copy.scope, self)


class Constant(Dense):
    def __init__(self, memory: Memory, data: np.ndarray) -> None:
        self.memory, self.data, self.shape = memory, data.ravel(), data.shape
        self._table: Buffer | None = None
        self._is_level = data.dtype.kind != "f" and not (self.data != self.data[:1]).any()

    def entry(self, index: Index) -> Scalar:
        if not isinstance(index, Sum) or self._is_level:
            entry = self.data[0 if isinstance(index, Sum) else index]
            return self.memory.code.constant(entry, self.data.dtype)
        self._table = self._table or self.memory.table(self.data)
        return self.memory.load(self._table, index, self._table.scope, self)


class Computed(Array):
    """An entry is computed where it is asked for, from `sources`, in `cost` instructions."""

    def __init__(
        self,
        shape: Sequence[int],
        function: Callable[[Place], Scalar],
        sources: Sequence[Array],
        cost: int = 0,
        entrywise: bool = False,
    ) -> None:
        self.shape, self.function = tuple(shape), function
        self.buffers = frozenset().union(*(source.buffers for source in sources))
        self.displaced = frozenset().union(
            *(x.displaced if entrywise and x.shape == self.shape else x.buffers for x in sources)
        )
        self.depth = 1 + max((source.depth for source in sources), default=0)
        self.work = {object(): cost} if cost else {}
        for source in sources:
            self.work |= source.work
        self._known: dict[Place, Scalar] = {}

    def at(self, place: Place) -> Scalar:
        known = self._known.get(place)
        if known is None or known.scope.closed:
            known = self._known[place] = self.function(place)
        return known


def view(source: Array, shape: Sequence[int], place_in: Callable[[Place], Place]) -> Array:
    return Computed(shape, lambda place: source.at(place_in(place)), [source])


def transposed(source: Array, order: Sequence[int]) -> Array:
    if list(order) == sorted(order):
        return source
    inverse = np.argsort(order).tolist()
    shape = [source.shape[axis] for axis in order]
    return view(source, shape, lambda place: tuple(place[axis] for axis in inverse))


def reshaped(memory: Memory, source: Array, shape: Sequence[int]) -> Array:
    if source.shape == tuple(shape):
        return source
    if isinstance(source, Dense):
        return Computed(shape, lambda place: source.entry(loops.flat(place, shape)), [source])
    # Axes are matched in runs of equal size, so that only an axis that is split needs a division.
    runs, old, new = [], 0, 0
    for stop in range(1, len(source.shape) + 1):
        size = math.prod(source.shape[:stop])
        ends = [end for end in range(new, len(shape) + 1) if math.prod(shape[:end]) == size]
        if ends:
            runs.append((source.shape[old:stop], slice(new, ends[-1])))
            old, new = stop, ends[-1]

    def place_in(place: Place) -> Place:
        pieces = (
            loops.unflat(memory.code, loops.flat(place[axes], shape[axes]), lengths)
            for lengths, axes in runs
        )
        return sum(pieces, ())

    return view(source, shape, place_in)


def is_small(size: int, cost: int) -> bool:
    return size <= MOST_HELD and loops.is_short(size, cost)


def computed(memory: Memory, array: Array) -> Iterator[tuple[Place, Scalar]]:
    """Every entry. The places are constants if the array `is_small`."""
    least = loops.UNROLLED // MOST_HELD  # LLVM is very slow on a long run of plain copies
    for places in loops.bundles(memory.code, array.shape, max(array.cost, least)):
        with memory.code.interleaved() if array.cost > _LONG_CHAIN else contextlib.nullcontext():
            entries = [array.at(place) for place in places]
        yield from zip(places, entries, strict=True)


def write(memory: Memory, buffer: Buffer, array: Array) -> None:
    for place, x in computed(memory, array):
        memory.store(buffer, loops.flat(place, array.shape), x)


def copied(memory: Memory, array: Array, dtype: np.dtype, varying: bool) -> Buffer:
    write(memory, buffer := memory.new(dtype, array.size, varying), array)
    return buffer


def kept(memory: Memory, array: Array, dtype: np.dtype, varying: bool) -> Array:
    """The array, computed now."""
    if is_small(array.size, array.cost):
        return Held(memory, [x for _, x in computed(memory, array)], array.shape)
    return Stored(memory, copied(memory, array, dtype, varying), array.shape)


class Result:
    """An array that a rule fills entry by entry. If `is_held`, every index must be a constant."""

    def __init__(
        self, memory: Memory, shape: tuple[int, ...], dtype: np.dtype, varying: bool, is_held: bool
    ) -> None:
        self.memory, self.shape = memory, shape
        self._scalars: list[Any] = [None] * math.prod(shape) if is_held else []
        self._buffer = None if is_held else memory.new(dtype, math.prod(shape), varying)

    def set(self, index: Index, x: Scalar) -> None:
        """`index` counts in row-major order."""
        if self._buffer is None:
            self._scalars[index] = x  # type: ignore[index]
        else:
            self.memory.store(self._buffer, index, x)

    def get(self, index: Index) -> Scalar:
        if self._buffer is None:
            return self._scalars[index]  # type: ignore[index]
        return self.memory.peek(self._buffer, index)

    def finished(self) -> Array:
        if self._buffer is None:
            return Held(self.memory, self._scalars, self.shape)
        return Stored(self.memory, self._buffer, self.shape)
