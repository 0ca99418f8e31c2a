"""Cholesky factors and triangular solves, in tiles whose sums stay in registers."""

import math
from collections.abc import Iterator

from jaxbandits.engine.llvm import arrays, loops, strips
from jaxbandits.engine.llvm.arrays import Array, Stored
from jaxbandits.engine.llvm.code import Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.memory import Buffer
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import shapes
from jaxbandits.engine.llvm.rules.tiles import SUMS, Tile, plus_products

_SIDE = 3  # of a square tile


class _Factor:
    """One Cholesky factor, which is found a few columns at a time from the lower triangle.

    With `has_strips` it is stored column by column, so that a column's rows fill a vector.
    """

    def __init__(
        self, frame: Frame, matrix: Array, buffer: Buffer, which: Place, has_strips: bool
    ) -> None:
        self.has_strips = has_strips
        self.code, self.memory = frame.code, frame.memory
        self.matrix, self.buffer, self.which = matrix, buffer, which
        self._found: Tile = {}

    def _index(self, i: Index, j: Index) -> Index:
        return loops.flat(
            (*self.which, *((j, i) if self.has_strips else (i, j))), self.matrix.shape
        )

    def at(self, i: Index, j: Index) -> Scalar:
        return self.memory.peek(self.buffer, self._index(i, j))

    def set(self, i: Index, j: Index, x: Scalar) -> None:
        self.memory.store(self.buffer, self._index(i, j), x)

    def find_columns(self, js: list[Index]) -> None:
        self.find(corner := [(i, j) for a, i in enumerate(js) for j in js[: a + 1]], js)
        for rows in self._rows_from(js[-1] + 1):
            self.find([(i, j) for i in rows for j in js], js)
        for i, j in corner if self.has_strips else ():
            self.set(i, j, self._found[i, j])

    def _rows_from(self, start: Index) -> Iterator[list[Index]]:
        """The last strips end with the column, so may begin above `start` and spoil the corner."""
        code, n = self.code, self.matrix.shape[-1]
        step = min(2 * code.lanes, n) if self.has_strips else _SIDE
        for first in loops.count(code, start, n, step):
            if self.has_strips:
                wanted = loops.number(code, first)
                first = loops.index_of(code.select(wanted < n - step, wanted, n - step))
                yield strips.at(code, first, step)
            else:
                yield [first + a for a in range(step)]

    def find(self, pairs: list[tuple[Index, Index]], columns: list[Index]) -> None:
        """The sums are negated, so that the products are added."""
        code, found = self.code, self._found
        tile = {pair: -self.matrix.at((*self.which, *pair)) for pair in pairs}
        tile = plus_products(code, tile, self.at, self.at, (0, columns[0]), self.buffer.varying)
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
    has_strips = code.fills(n // 2)
    buffer = frame.memory.new(value.dtype, value.size, value.varying)
    for which in loops.places(code, batch, loops.UNROLLED):
        factor = _Factor(frame, matrix, buffer, which, has_strips)
        for js in loops.tiles(code, n, _SIDE):
            factor.find_columns(js)
        last = factor.at(n - 1, n - 1)  # a failed pivot spoils all after it
        with code.when(failed := last.differs(last)):
            for i, j in loops.places(code, (n, n), loops.UNROLLED):
                factor.set(i, j, code.select(failed, last, factor.at(i, j)))
    stored, rank = Stored(frame.memory, buffer, value.shape), len(batch)
    return arrays.transposed(stored, [*range(rank), rank + 1, rank]) if has_strips else stored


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

        for own in loops.tiles(code, b.shape[row], SUMS // _SIDE):
            tile = {(i, j): -b.at((*which, i, j)) for i in own for j in js}
            tile = plus_products(code, tile, lower, solved, (0, own[0]), value.varying)
            for (i, j), total in tile.items():
                for k in own[: own.index(i)]:
                    total = code.multiply_add(lower(i, k), tile[k, j], total)
                tile[i, j] = -total if params["unit_diagonal"] else total * (-1 / lower(i, i))
                memory.store(buffer, loops.flat((*which, i, j), b.shape), tile[i, j])

    for which in loops.places(code, b.shape[:row], loops.UNROLLED):
        tiles = strips.tiles if code.fills(b.shape[column]) else loops.tiles
        for js in tiles(code, b.shape[column], _SIDE):
            solve(which, js)
    x: Array = Stored(memory, buffer, b.shape)
    x = shapes.reversed_along(x, [row]) if is_upper else x
    return x if params["left_side"] else arrays.transposed(x, swapped)


RULES = {
    "cholesky": Rule(_cholesky, Reading.ONCE),
    "triangular_solve": Rule(_triangular_solve, Reading.OFTEN),
}
