"""Products of matrices."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.llvm import arrays, loops
from jaxbandits.engine.llvm.arrays import Array, Computed
from jaxbandits.engine.llvm.code import Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers, strip_products
from jaxbandits.engine.llvm.rules.tiles import Entry, plus_products, tile_shape

_LONG = 64  # entries
_CACHED_BYTES = 2**16
_SHORTEST_BLOCK = 32  # terms of a sum, between a load and a store of it


def _as_rows(frame: Frame, x: Array, summed: Sequence[int], batch: Sequence[int]) -> Array:
    """With the axes [batch, row, summed]."""
    groups = batch, [a for a in range(len(x.shape)) if a not in (*batch, *summed)], summed
    ordered = arrays.transposed(x, [axis for group in groups for axis in group])
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return arrays.reshaped(frame.memory, ordered, shape)


def _matrix(x: Array, batch: Index, dtype: np.dtype) -> Entry:
    return lambda i, k: numbers.converted(x.at((batch, i, k)), dtype)


def _summed_length(node: Node) -> int:
    (summed, _), _ = node.params["dimension_numbers"]
    return math.prod(node.inputs[0].shape[axis] for axis in summed)


def _on_demand(frame: Frame, node: Node, left: Array, right: Array) -> Array:
    code, (value,) = frame.code, node.outputs
    shape = *left.shape[:2], right.shape[1]

    def entry(place: Place) -> Scalar:
        (b, i, j), length = place, left.shape[2]
        a, c = (_matrix(x, b, value.dtype) for x in (left, right))
        first = numbers.multiply(a(i, 0), c(j, 0)) if length else code.constant(0, value.dtype)
        varying = value.varying or loops.is_varying(b)
        return plus_products(code, {(i, j): first}, a, c, (1, length), varying)[i, j]

    products = Computed(shape, entry, [left, right], left.shape[2])
    return arrays.reshaped(frame.memory, products, value.shape)


def _dot(frame: Frame, node: Node, *operands: Array) -> Array:
    """The larger operand is read once, against a block of the smaller that stays in the cache."""
    code, (value,), (summed, batch) = frame.code, node.outputs, node.params["dimension_numbers"]
    if not value.sparse and (found := strip_products.product(frame, node, *operands)):
        return found
    left, right = (_as_rows(frame, *one) for one in zip(operands, summed, batch, strict=True))
    if value.sparse:
        return _on_demand(frame, node, left, right)
    (batches, rows, length), columns = left.shape, right.shape[1]
    is_held = arrays.is_small(code, value.size, length)
    height, width = (rows, columns) if is_held else tile_shape(rows, columns)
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
            for pair, x in plus_products(code, tile, a, c, span, value.varying).items():
                result.set(index[pair], x)

    first = block + length % max(block, 1)
    for (b,) in loops.places(code, [batches], rows * columns * length):
        add_block(b, 0, first)
        for start in loops.count(code, first, length, max(block, 1)):
            add_block(b, start, block)
    return result.finished()


def _is_for_tiles(eqn: Any) -> bool:
    """A large outer product is not: entry by entry, it needs no array of its own. Nor is a long
    inner product, as in a plain sum no term waits for the one before.
    """
    (summed, _), _ = eqn.params["dimension_numbers"]
    sizes = math.prod(eqn.invars[0].aval.shape[axis] for axis in summed), eqn.outvars[0].aval.size
    return min(sizes) != 1 or max(sizes) < _LONG


RULES = {"dot_general": Rule(_dot, Reading.OFTEN, _summed_length, _is_for_tiles)}
