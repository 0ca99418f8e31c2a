"""Products of one seed's matrices, with strips of their rows or columns in the lanes."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from jaxbandits.engine.llvm import arrays, loops, strips
from jaxbandits.engine.llvm.arrays import Array, Stored
from jaxbandits.engine.llvm.code import BOOL, Layout, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node, Value
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.rules import numbers
from jaxbandits.engine.llvm.rules.tiles import SUMS, Entry, plus_products, tile_shape

_TURNING = 3  # instructions, to move one entry into a transposed copy
_ROW_SUMS = 8  # of strips along the summed axis: as many as can be under way at once
_MOST_TURNED = 2**22  # entries


class _Side:
    """An operand as matrices of [row, summed]. Its other free axes are `outer` ones."""

    def __init__(self, frame: Frame, node: Node, array: Array, is_right: bool) -> None:
        summed, batch = (axes[is_right] for axes in node.params["dimension_numbers"])
        self.frame, self.array, self.is_right = frame, array, is_right
        self.value, self.summed = node.inputs[is_right], list(summed)
        self.free = [a for a in range(len(array.shape)) if a not in (*batch, *summed)]
        self.batch, self.axis = list(batch), max(self.free, key=self._fitness, default=None)
        self.outer = [axis for axis in self.free if axis != self.axis]
        self.rows = 1 if self.axis is None else array.shape[self.axis]
        self.long = [axis for axis in summed if array.shape[axis] > 1]
        self.length = math.prod(array.shape[axis] for axis in summed)

    def _fitness(self, axis: int) -> tuple[bool, int]:
        length = self.array.shape[axis]
        return self.frame.code.fills(length) and self.array.strides[axis] <= 1, length

    @property
    def row_stride(self) -> int:
        return 0 if self.axis is None else self.array.strides[self.axis]

    @property
    def summed_stride(self) -> int:
        return max((self.array.strides[axis] for axis in self.long), default=0)

    def turning(self, result: Value) -> float:
        """What a transposed copy adds to each multiplication."""
        if self.value.size > _MOST_TURNED:
            return math.inf
        is_outside = self.value.depth < result.depth
        return 0 if is_outside else _TURNING * self.value.size / (result.size * self.length)

    def matrix(self, batch: Place, outer: Place, dtype: np.dtype) -> Entry:
        array, fixed = self.array, dict(zip(self.batch + self.outer, batch + outer, strict=True))
        lengths = [array.shape[axis] for axis in self.summed]

        def entry(i: Index, k: Index) -> Scalar:
            along = zip(self.summed, loops.unflat(self.frame.code, k, lengths), strict=True)
            place = {self.axis: i, **fixed, **dict(along)}
            x = array.at(tuple(place[axis] for axis in range(len(array.shape))))
            return numbers.converted(x, dtype)

        return entry


def product(frame: Frame, node: Node, *operands: Array) -> Array | None:
    """By the method that takes the fewest instructions. None if that is one entry at a time."""
    code, (value,), sizes = frame.code, node.outputs, [x.size for x in operands]
    if not (code.fills(max(sizes)) and min(sizes)):
        return None
    left, right = _Side(frame, node, operands[0], False), _Side(frame, node, operands[1], True)
    length = left.length
    # Each method's instructions, for one multiplication.
    methods: list[tuple[float, Callable[[], Array | None]]] = [(1, lambda: None)]
    for wide, other in ((right, left), (left, right)):
        cost = strips.entry_cost(code, wide.rows, 1) * (1 if wide is right else 1.05)
        reading = cost * strips.read_cost(code, wide.row_stride) / min(other.rows, SUMS)
        methods.append((cost + reading, partial(_by_rows, frame, node, left, right, wide)))
        if wide.row_stride > 1:
            methods.append(
                (cost + wide.turning(value), partial(_turned, frame, node, left, right, wide))
            )
    if code.layout is Layout.WITHIN and value.dtype != BOOL:
        cost = strips.entry_cost(code, length, 1.1) + strips.COMBINING / length
        cost += sum(side.turning(value) for side in (left, right) if side.summed_stride > 1)
        if length > code.lanes // 2 and len(left.long) == 1:
            methods.append((cost, partial(_by_sums, frame, node, left, right)))
    return min(methods, key=lambda method: method[0])[1]()


def _turned(frame: Frame, node: Node, left: _Side, right: _Side, wide: _Side) -> Array:
    assert wide.axis is not None
    wide.array = frame.with_last(wide.value, wide.axis)
    return _by_rows(frame, node, left, right, wide)


def _each_matrix(
    frame: Frame,
    node: Node,
    sides: Sequence[_Side],
    fill: Callable[[Entry, Entry, Callable[[Index, Index, Scalar], None]], None],
) -> Array:
    """`fill` is given two matrices, and a function that sets an entry of their product.

    The result is stored with the rows of the second of the `sides` as its last axis.
    """
    memory, (value,), (first, second) = frame.memory, node.outputs, sides
    batch = [first.array.shape[axis] for axis in first.batch]
    outer = [*batch, *(side.array.shape[axis] for side in sides for axis in side.outer)]
    shape = *outer, first.rows, second.rows
    buffer, room = arrays.padded(memory, shape, value.dtype)
    middle = len(batch) + len(first.outer)
    for place in loops.places(frame.code, outer, loops.UNROLLED):

        def store(i: Index, j: Index, x: Scalar, place: Place = place) -> None:
            memory.store(buffer, loops.flat((*place, i, j), room), x)

        which = place[: len(batch)]
        a = first.matrix(which, place[len(batch) : middle], value.dtype)
        fill(a, second.matrix(which, place[middle:], value.dtype), store)
    names = [(side, axis) for side in sides for axis in side.outer]
    names += [(side, side.axis) for side in sides if side.axis is not None]
    lengths = (*batch, *(side.array.shape[axis] for side, axis in names))
    stored: Array = Stored(memory, buffer, lengths)
    if room != shape and second.rows < value.size:
        stored = arrays.view(Stored(memory, buffer, (*lengths[:-1], room[-1])), lengths, tuple)
    in_order = sorted(sides, key=lambda side: side.is_right)
    order = [len(batch) + names.index((side, axis)) for side in in_order for axis in side.free]
    return arrays.transposed(stored, [*range(len(batch)), *order])


def _by_rows(frame: Frame, node: Node, left: _Side, right: _Side, wide: _Side) -> Array:
    """Strips of the `wide` side's rows, times single entries of the other. Sums stay in order."""
    code, other = frame.code, left if wide is right else right
    registers = SUMS * (2 if code.lanes == 16 else 1) * 4 // max(node.outputs[0].dtype.itemsize, 4)
    vectors = strips.count(code, wide.rows)
    height, width = tile_shape(other.rows, vectors, registers)
    width = math.ceil(vectors / math.ceil(vectors / width))

    def fill(a: Entry, b: Entry, store: Callable[[Index, Index, Scalar], None]) -> None:
        for js in strips.tiles(code, wide.rows, width):
            for rows in loops.tiles(code, other.rows, height):
                pairs = itertools.product(rows, js)
                tile = {(i, j): numbers.multiply(a(i, 0), b(j, 0)) for i, j in pairs}
                for (i, j), x in plus_products(code, tile, a, b, (1, wide.length), True).items():
                    store(i, j, x)

    return _each_matrix(frame, node, (other, wide), fill)


def _by_sums(frame: Frame, node: Node, left: _Side, right: _Side) -> Array:
    """Strips along the summed axis, whose lanes are added up at the end."""
    code, zero = frame.code, frame.code.constant(0, node.outputs[0].dtype)
    for side in (left, right):
        if side.summed_stride > 1:
            side.array = frame.with_last(side.value, side.long[0])
    height, width = tile_shape(left.rows, right.rows, _ROW_SUMS)

    def fill(a: Entry, b: Entry, store: Callable[[Index, Index, Scalar], None]) -> None:
        for rows in loops.tiles(code, left.rows, height):
            for columns in loops.tiles(code, right.rows, width):
                pairs = list(itertools.product(rows, columns))
                for pair, x in zip(pairs, sums(a, b, pairs), strict=True):
                    store(*pair, x)

    def sums(a: Entry, b: Entry, pairs: list[tuple[Index, Index]]) -> list[Scalar]:
        strands = min(max(_ROW_SUMS // 2 // len(pairs), 1), strips.count(code, left.length))
        steps, rest = divmod(left.length, step := strands * code.lanes)

        def plus(ks: list[Index], totals: list[Scalar]) -> list[Scalar]:
            totals = totals.copy()
            for n, (k, (i, j)) in enumerate(itertools.product(ks, pairs)):
                added = code.multiply_add(a(i, k), b(j, k), totals[n])
                totals[n] = code.select(code.first_lanes(strips.used(k)), added, totals[n])
            return totals

        def turn(k: Index, totals: list[Scalar]) -> list[Scalar]:
            return plus(strips.at(code, k * step, step), totals)

        totals = [zero] * (strands * len(pairs))
        totals = loops.fold(code, 0, steps, totals, turn, 8 * len(totals), True)
        totals = plus(strips.at(code, steps * step, rest), totals)
        each = (sum(totals[n :: len(pairs)][1:], totals[n]) for n in range(len(pairs)))
        return [strips.combined(numbers.add, total, code) for total in each]

    return _each_matrix(frame, node, (left, right), fill)
