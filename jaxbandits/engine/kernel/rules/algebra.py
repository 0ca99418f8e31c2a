"""Products, Cholesky factors and triangular solves, in tiles whose sums stay in registers."""

import itertools
import math
from collections.abc import Callable, Sequence

from jaxbandits.engine.kernel import arrays, loops
from jaxbandits.engine.kernel.arrays import Array, Computed, Stored
from jaxbandits.engine.kernel.code import BOOL, Code, Scalar
from jaxbandits.engine.kernel.frame import Frame
from jaxbandits.engine.kernel.graph import Node
from jaxbandits.engine.kernel.loops import Index, Place
from jaxbandits.engine.kernel.plan import Reading, Rule
from jaxbandits.engine.kernel.rules import numbers, shapes

Entry = Callable[[Index, Index], Scalar]
Tile = dict[tuple[Index, Index], Scalar]

_SUMS = 12  # in a tile: with its operands, they fill sixteen registers
_SIDE = 3  # of a square tile


def _plus_products(
    code: Code, tile: Tile, left: Entry, right: Entry, span: tuple[Index, Index], varying: bool
) -> Tile:
    """Entry (i, j) gains left(i, k) · right(j, k) for each k of the span, in order."""

    def step(k: Index, sums: list[Scalar]) -> list[Scalar]:
        lefts = {i: left(i, k) for i in dict.fromkeys(i for i, _ in tile)}
        rights = {j: right(j, k) for j in dict.fromkeys(j for _, j in tile)}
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


def _dot(frame: Frame, node: Node, *operands: Array) -> Array:
    code, (value,), (summed, batch) = frame.code, node.outputs, node.params["dimension_numbers"]
    left, right = (_as_rows(frame, *one) for one in zip(operands, summed, batch, strict=True))
    (batches, rows, length), columns = left.shape, right.shape[1]
    is_held = arrays.is_small(value.size, length)
    height, width = (rows, columns) if is_held else _tile_shape(rows, columns)
    result, zero = frame.result(value, is_held), code.constant(0, value.dtype)
    for (b,) in loops.places(code, [batches], rows * columns * length):

        def reader(x: Array, b: Index = b) -> Entry:
            return lambda i, k: numbers.converted(x.at((b, i, k)), value.dtype)

        a, c = reader(left), reader(right)
        for js in loops.tiles(code, columns, width):
            for own in loops.tiles(code, rows, height):
                tile = {
                    (i, j): numbers.multiply(a(i, 0), c(j, 0)) if length else zero
                    for i, j in itertools.product(own, js)
                }
                for (i, j), x in _plus_products(
                    code, tile, a, c, (1, length), value.varying
                ).items():
                    result.set(loops.flat((b, i, j), (batches, rows, columns)), x)
    return result.finished()


def _cholesky(frame: Frame, node: Node, matrix: Array) -> Array:
    """By columns, from the lower triangle. A matrix that is not positive definite gives NaN."""
    code, memory, (value,) = frame.code, frame.memory, node.outputs
    *batch, n, _ = value.shape
    buffer = memory.new(value.dtype, value.size, value.varying)

    def factorise(which: Place) -> None:
        def factor(i: Index, j: Index) -> Scalar:
            return memory.peek(buffer, loops.flat((*which, i, j), value.shape))

        def remaining(pairs: list[tuple[Index, Index]], done: Index) -> Tile:
            """Negated, so that the products are added."""
            tile = {pair: -matrix.at((*which, *pair)) for pair in pairs}
            return _plus_products(code, tile, factor, factor, (0, done), value.varying)

        for js in loops.tiles(code, n, _SIDE):
            found: Tile = {}
            inverses: Tile = {}

            def finish(
                tile: Tile, js: list[Index] = js, found: Tile = found, inverses: Tile = inverses
            ) -> None:
                for (i, j), total in tile.items():
                    for k in js[: js.index(j)]:
                        total = code.multiply_add(found[i, k], found[j, k], total)
                    if i == j:
                        found[j, j] = code.intrinsic(
                            "sqrt", code.select(total < 0, -total, math.nan)
                        )
                        inverses[j, j] = -1 / found[j, j]
                    else:
                        found[i, j] = total * inverses[j, j]
                    memory.store(buffer, loops.flat((*which, i, j), value.shape), found[i, j])

            finish(remaining([(i, j) for a, i in enumerate(js) for j in js[: a + 1]], js[0]))
            for first in loops.count(code, js[-1] + 1, n, _SIDE):
                finish(remaining([(first + a, j) for a in range(_SIDE) for j in js], js[0]))

    for which in loops.places(code, batch, loops.UNROLLED):
        factorise(which)
    lower = Stored(memory, buffer, value.shape)

    def entry(place: Place) -> Scalar:
        *which, i, j = place
        last = lower.at((*which, n - 1, n - 1))  # a failed pivot spoils all after it
        own = code.select(loops.number(code, j) <= loops.number(code, i), lower.at(place), 0)
        return code.select(last.equals(last), own, last)

    return Computed(value.shape, entry, [lower], 2)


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
