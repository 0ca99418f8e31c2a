"""Products, Cholesky factors and triangular solves, in tiles whose sums stay in registers."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxbandits.engine.llvm import arrays, loops
from jaxbandits.engine.llvm.arrays import Array, Stored
from jaxbandits.engine.llvm.code import BOOL, Code, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.memory import Buffer
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers, shapes

Entry = Callable[[Index, Index], Scalar]
Tile = dict[tuple[Index, Index], Scalar]

_SUMS = 12  # in a tile: with its operands, they fill sixteen registers
_SIDE = 3  # of a square tile
_CACHED_BYTES = 2**16
_SHORTEST_BLOCK = 32  # terms of a sum, between a load and a store of it


def _plus_products(
    code: Code, tile: Tile, left: Entry, right: Entry, span: tuple[Index, Index], varying: bool
) -> Tile:
    """Entry (i, j) gains left(i, k) · right(j, k) for each k of the span, in order."""
    rows, columns = map(dict.fromkeys, zip(*tile, strict=True))

    def step(k: Index, sums: list[Scalar]) -> list[Scalar]:
        lefts = {i: left(i, k) for i in rows}
        rights = {j: right(j, k) for j in columns}
        return [
            total | lefts[i] & rights[j]
            if total.dtype == BOOL
            else code.multiply_add(lefts[i], rights[j], total)
            for (i, j), total in zip(tile, sums, strict=True)
        ]

    sums = loops.fold(code, *span, list(tile.values()), step, len(tile) + 1, varying)
    return dict(zip(tile, sums, strict=True))


def _tile_shape(rows: int, columns: int) -> tuple[int, int]:
    """The one that loads least."""

    def loads(shape: tuple[int, int]) -> int:
        return math.ceil(rows / shape[0]) * columns + math.ceil(columns / shape[1]) * rows

    widths = range(1, min(columns, _SUMS) + 1)
    return min(((min(rows, _SUMS // width), width) for width in widths), key=loads)


def _as_rows(frame: Frame, x: Array, summed: Sequence[int], batch: Sequence[int]) -> Array:
    """With the axes [batch, row, summed]."""
    groups = batch, [a for a in range(len(x.shape)) if a not in (*batch, *summed)], summed
    ordered = arrays.transposed(x, [axis for group in groups for axis in group])
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return arrays.reshaped(frame.memory, ordered, shape)


def _matrix(x: Array, batch: Index, dtype: np.dtype) -> Entry:
    return lambda i, k: numbers.converted(x.at((batch, i, k)), dtype)


def _dot(frame: Frame, node: Node, *operands: Array) -> Array:
    """The larger operand is read once, against a block of the smaller that stays in the cache."""
    code, (value,), (summed, batch) = frame.code, node.outputs, node.params["dimension_numbers"]
    left, right = (_as_rows(frame, *one) for one in zip(operands, summed, batch, strict=True))
    (batches, rows, length), columns = left.shape, right.shape[1]
    is_held = arrays.is_small(value.size, length)
    height, width = (rows, columns) if is_held else _tile_shape(rows, columns)
    result, zero = frame.result(value, is_held), code.constant(0, value.dtype)
    left_bytes, right_bytes = (
        count * one.dtype.itemsize * code.lanes**one.varying
        for count, one in zip((rows, columns), node.inputs, strict=True)
    )
    block = max(_CACHED_BYTES // min(left_bytes, right_bytes), _SHORTEST_BLOCK)
    block = length if is_held or length < 2 * block else block

    def tiles() -> Iterator[list[tuple[Index, Index]]]:
        sides = [(rows, height), (columns, width)]
        order = 1 if left_bytes > right_bytes else -1
        for outer in loops.tiles(code, *sides[::order][0]):
            for inner in loops.tiles(code, *sides[::order][1]):
                own_rows, own_columns = (outer, inner)[::order]
                yield list(itertools.product(own_rows, own_columns))

    def add_block(b: Index, start: Index, size: int) -> None:
        a, c = (_matrix(x, b, value.dtype) for x in (left, right))
        for pairs in tiles():
            index = {(i, j): loops.flat((b, i, j), (batches, rows, columns)) for i, j in pairs}
            if start == 0:
                tile = {
                    (i, j): numbers.multiply(a(i, 0), c(j, 0)) if size else zero for i, j in pairs
                }
            else:
                tile = {pair: result.get(index[pair]) for pair in pairs}
            span = 1 if start == 0 else start, start + size
            for pair, x in _plus_products(code, tile, a, c, span, value.varying).items():
                result.set(index[pair], x)

    first = block + length % max(block, 1)
    for (b,) in loops.places(code, [batches], rows * columns * length):
        add_block(b, 0, first)
        for start in loops.count(code, first, length, max(block, 1)):
            add_block(b, start, block)
    return result.finished()


class _Factor:
    """One Cholesky factor, which is found a few columns at a time from the lower triangle."""

    def __init__(self, frame: Frame, matrix: Array, buffer: Buffer, which: Place) -> None:
        self.code, self.memory = frame.code, frame.memory
        self.matrix, self.buffer, self.which = matrix, buffer, which
        self._found: Tile = {}

    def at(self, i: Index, j: Index) -> Scalar:
        return self.memory.peek(self.buffer, loops.flat((*self.which, i, j), self.matrix.shape))

    def set(self, i: Index, j: Index, x: Scalar) -> None:
        self.memory.store(self.buffer, loops.flat((*self.which, i, j), self.matrix.shape), x)

    def find(self, pairs: list[tuple[Index, Index]], columns: list[Index]) -> None:
        """The sums are negated, so that the products are added."""
        code, found = self.code, self._found
        tile = {pair: -self.matrix.at((*self.which, *pair)) for pair in pairs}
        tile = _plus_products(code, tile, self.at, self.at, (0, columns[0]), self.buffer.varying)
        for (i, j), total in tile.items():
            for k in columns[: columns.index(j)]:
                total = code.multiply_add(found[i, k], found[j, k], total)
            if i == j:
                found[j, j] = code.intrinsic("sqrt", code.select(total < 0, -total, math.nan))
            else:
                found[i, j] = total * (-1 / found[j, j])
            self.set(i, j, found[i, j])


def _cholesky(frame: Frame, node: Node, matrix: Array) -> Array:
    """As in XLA, the upper triangle is left undefined, and a failed pivot makes all NaN."""
    code, (value,) = frame.code, node.outputs
    *batch, n, _ = value.shape
    buffer = frame.memory.new(value.dtype, value.size, value.varying)
    for which in loops.places(code, batch, loops.UNROLLED):
        factor = _Factor(frame, matrix, buffer, which)
        for js in loops.tiles(code, n, _SIDE):
            factor.find([(i, j) for a, i in enumerate(js) for j in js[: a + 1]], js)
            for first in loops.count(code, js[-1] + 1, n, _SIDE):
                factor.find([(first + a, j) for a in range(_SIDE) for j in js], js)
        last = factor.at(n - 1, n - 1)  # a failed pivot spoils all after it
        with code.when(failed := last.differs(last)):
            for i, j in loops.places(code, (n, n), loops.UNROLLED):
                factor.set(i, j, code.select(failed, last, factor.at(i, j)))
    return Stored(frame.memory, buffer, value.shape)


def _triangular_solve(frame: Frame, node: Node, matrix: Array, b: Array) -> Array:
    """Every case is turned into L x = b, which is solved from the top."""
    code, memory, (value,), params = frame.code, frame.memory, node.outputs, node.params
    *batch, row, column = range(len(b.shape))
    swapped = [*batch, column, row]
    is_transposed = params["transpose_a"] == params["left_side"]
    is_upper = params["lower"] == is_transposed
    matrix = arrays.transposed(matrix, swapped) if is_transposed else matrix
    b = b if params["left_side"] else arrays.transposed(b, swapped)
    if is_upper:
        matrix, b = shapes.reversed_along(matrix, [row, column]), shapes.reversed_along(b, [row])
    buffer = memory.new(value.dtype, value.size, value.varying)

    def solve(which: Place, js: list[Index]) -> None:
        def lower(i: Index, k: Index) -> Scalar:
            return matrix.at((*which, i, k))

        def solved(j: Index, k: Index) -> Scalar:
            return memory.peek(buffer, loops.flat((*which, k, j), b.shape))

        for own in loops.tiles(code, b.shape[row], _SUMS // _SIDE):
            tile = {(i, j): -b.at((*which, i, j)) for i in own for j in js}
            tile = _plus_products(code, tile, lower, solved, (0, own[0]), value.varying)
            for (i, j), total in tile.items():
                for k in own[: own.index(i)]:
                    total = code.multiply_add(lower(i, k), tile[k, j], total)
                tile[i, j] = -total if params["unit_diagonal"] else total * (-1 / lower(i, i))
                memory.store(buffer, loops.flat((*which, i, j), b.shape), tile[i, j])

    for which in loops.places(code, b.shape[:row], loops.UNROLLED):
        for js in loops.tiles(code, b.shape[column], _SIDE):
            solve(which, js)
    x: Array = Stored(memory, buffer, b.shape)
    x = shapes.reversed_along(x, [row]) if is_upper else x
    return x if params["left_side"] else arrays.transposed(x, swapped)


RULES = {
    "dot_general": Rule(_dot, Reading.OFTEN),
    "cholesky": Rule(_cholesky, Reading.ONCE),
    "triangular_solve": Rule(_triangular_solve, Reading.OFTEN),
}
