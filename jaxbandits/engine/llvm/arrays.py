"""The forms that an array takes while code is written. Each gives the number at a place."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.llvm import loops, strips
from jaxbandits.engine.llvm.code import Code, Scalar, Scope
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
        is_flat: Whether its last index may run on past its row, through the whole array.
    """

    shape: tuple[int, ...]
    buffers: frozenset[Buffer] = frozenset()
    displaced: frozenset[Buffer] = frozenset()
    work: dict[Any, int] = {}
    depth = 0
    is_flat = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cost(self) -> int:
        return 1 + sum(self.work.values())

    @property
    def strides(self) -> tuple[int, ...]:
        """For each axis, the longest step in memory that a step along it takes."""
        return strips.row_major(self.shape)

    def at(self, place: Place) -> Scalar:
        raise NotImplementedError

    def entries(self) -> list[Scalar]:
        return [self.at(place) for place in np.ndindex(*self.shape)]


class Dense(Array):
    """Its entries lie in row-major order, so that any shape serves."""

    is_flat = True

    def at(self, place: Place) -> Scalar:
        return self.entry(loops.flat(place, self.shape))

    def entry(self, index: Index) -> Scalar:
        raise NotImplementedError


class Stored(Dense):
    def __init__(self, memory: Memory, buffer: Buffer, shape: tuple[int, ...]) -> None:
        self.memory, self.buffer, self.shape = memory, buffer, shape
        self.buffers = frozenset([buffer])
        self.since, self._version = memory.code.scope, object()

    def entry(self, index: Index) -> Scalar:
        return self.memory.load(self.buffer, index, self.since, self._version)


class Held(Dense):
    """Each entry has a name. It is written to memory only if it is indexed at run time."""

    def __init__(self, memory: Memory, scalars: list[Scalar], shape: tuple[int, ...]) -> None:
        self.memory, self.scalars, self.shape = memory, scalars, shape
        self._copy: Buffer | None = None

    def entry(self, index: Index) -> Scalar:
        if not isinstance(index, Sum) or len(self.scalars) == 1:
            return self.scalars[0 if isinstance(index, Sum) else index]
        if self._copy is None or not self.memory.code.is_open(self._copy.scope):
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
        strides: Callable[[], Sequence[int]] | None = None,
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
        if entrywise:
            arrays = [x for x in sources if x.size > 1]
            self.is_flat = all(x.is_flat and x.shape == self.shape for x in arrays)
            strides = functools.partial(_longest_strides, self.shape, arrays)
        self._strides = strides or functools.partial(strips.row_major, self.shape)
        self._known: dict[Place, Scalar] = {}

    @functools.cached_property
    def strides(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(self._strides())

    def at(self, place: Place) -> Scalar:
        known = self._known.get(place)
        if known is None or not known.code.is_open(known.scope):
            known = self._known[place] = self.function(place)
        return known


def _longest_strides(shape: Sequence[int], arrays: Sequence[Array]) -> list[int]:
    each = [x.strides for x in arrays]
    return [max((strides[axis] for strides in each), default=0) for axis in range(len(shape))]


def view(
    source: Array, shape: Sequence[int], place_in: Callable[[Place], Place], cost: int = 0
) -> Array:
    def corner(axis: int | None) -> list[int]:
        place = place_in(tuple(int(a == axis) for a in range(len(shape))))
        return [i.offset if isinstance(i, Sum) else i for i in place]

    def strides() -> list[int]:
        steps = (np.subtract(corner(axis), corner(None)) for axis in range(len(shape)))
        lengths = zip(steps, shape, strict=True)
        return [int(np.dot(abs(step), source.strides)) * (length > 1) for step, length in lengths]

    array = Computed(
        shape, lambda place: source.at(place_in(place)), [source], cost, False, strides
    )
    array.is_flat = source.size == 1
    return array


def transposed(source: Array, order: Sequence[int]) -> Array:
    if list(order) == sorted(order):
        return source
    inverse = np.argsort(order).tolist()
    shape = [source.shape[axis] for axis in order]
    return view(source, shape, lambda place: tuple(place[axis] for axis in inverse))


def reshaped(memory: Memory, source: Array, shape: Sequence[int]) -> Array:
    if source.shape == tuple(shape):
        return source
    if isinstance(source, Stored):
        same = copy.copy(source)
        same.shape = tuple(shape)
        return same
    if source.is_flat and source.shape:
        start = (0,) * (len(source.shape) - 1)
        array = Computed(shape, lambda p: source.at((*start, loops.flat(p, shape))), [source])
        array.is_flat = True
        return array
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


def joins_axes(source: Array, shape: Sequence[int]) -> bool:
    """Whether the `reshaped` array would take a division to find an entry."""
    ends = {math.prod(shape[:stop]) for stop in range(len(shape) + 1)}
    own = {math.prod(source.shape[:stop]) for stop in range(len(source.shape) + 1)}
    return not (source.is_flat or own <= ends)


def is_small(code: Code, size: int, cost: int) -> bool:
    return size <= MOST_HELD and loops.is_short(size, cost) and not code.fills(size)


def bundles(code: Code, shape: Sequence[int], cost: int, *strides: Any) -> Iterator[list[Place]]:
    """Every place, a few at a time. `strides` are functions that give those read and written."""
    is_filled = code.fills(math.prod(shape))
    axis = strips.best_axis(code, shape, cost, [one() for one in strides]) if is_filled else None
    if axis is not None:
        return strips.bundles(code, shape, axis, cost)
    least = loops.UNROLLED // MOST_HELD  # LLVM is very slow on a long run of plain copies
    return loops.bundles(code, shape, max(cost, least))


def together(
    memory: Memory, arrays: Sequence[Array], strides: Sequence[int] | None = None
) -> Iterator[tuple[Place, list[Scalar]]]:
    """Every entry of arrays of one shape, to be written at those `strides`, or else in row-major
    order. The places are constants if the arrays together are small.
    """
    code, shape = memory.code, arrays[0].shape
    cost, written = joint_cost(arrays), strides or strips.row_major(shape)
    read = functools.partial(_longest_strides, shape, arrays)
    for places in bundles(code, shape, cost, read, lambda: written):
        with code.interleaved() if cost > _LONG_CHAIN else contextlib.nullcontext():
            entries = [[array.at(place) for array in arrays] for place in places]
        yield from zip(places, entries, strict=True)


def joint_cost(arrays: Sequence[Array]) -> int:
    return len(arrays) + sum({key: n for x in arrays for key, n in x.work.items()}.values())


def computed(memory: Memory, array: Array) -> Iterator[tuple[Place, Scalar]]:
    """Every entry. The places are constants if the array `is_small`."""
    return ((place, x) for place, (x,) in together(memory, [array]))


def write(memory: Memory, buffer: Buffer, array: Array) -> None:
    if array.is_flat and memory.code.fills(array.size):
        array = reshaped(memory, array, [array.size])
    for place, x in computed(memory, array):
        memory.store(buffer, loops.flat(place, array.shape), x)


def copied(memory: Memory, array: Array, dtype: np.dtype, varying: bool) -> Buffer:
    write(memory, buffer := memory.new(dtype, array.size, varying), array)
    return buffer


def padded(
    memory: Memory, shape: Sequence[int], dtype: np.dtype, scope: Scope | None = None
) -> tuple[Buffer, tuple[int, ...]]:
    """A buffer whose long rows each start a new vector, which is faster to load, and its shape."""
    *rows, length = shape
    if length >= 4 * memory.code.lanes:
        length += -length % memory.code.lanes
    return memory.new(dtype, math.prod(rows) * length, False, scope), (*rows, length)


def kept(memory: Memory, array: Array, dtype: np.dtype, varying: bool) -> Array:
    """The array, computed now."""
    code, axes = memory.code, range(len(array.shape))
    if is_small(code, array.size, array.cost):
        return Held(memory, [x for _, x in computed(memory, array)], array.shape)
    if code.fills(array.size) and 1 in array.strides and array.strides[-1] > 1:
        # It stays in the order of its sources, which saves turning it over.
        order = sorted(axes, key=lambda axis: array.strides[axis] == 1)
        turned = transposed(array, order)
        stored = Stored(memory, copied(memory, turned, dtype, varying), turned.shape)
        return transposed(stored, np.argsort(order).tolist())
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
