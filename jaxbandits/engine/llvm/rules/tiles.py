"""Sums of products, a tile at a time, so that the sums stay in registers."""

import math
from collections.abc import Callable

from jaxbandits.engine.llvm import loops
from jaxbandits.engine.llvm.code import BOOL, Code, Scalar
from jaxbandits.engine.llvm.loops import Index

Entry = Callable[[Index, Index], Scalar]
Tile = dict[tuple[Index, Index], Scalar]

SUMS = 12  # in a tile: with its operands, they fill sixteen registers


def plus_products(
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

    varying = varying or loops.is_varying(*rows, *columns)
    sums = loops.fold(code, *span, list(tile.values()), step, len(tile) + 1, varying)
    return dict(zip(tile, sums, strict=True))


def tile_shape(rows: int, columns: int, sums: int = SUMS) -> tuple[int, int]:
    """The one that loads least."""

    def loads(shape: tuple[int, int]) -> int:
        return math.ceil(rows / shape[0]) * columns + math.ceil(columns / shape[1]) * rows

    widths = range(1, min(columns, sums) + 1)
    return min(((min(rows, sums // width), width) for width in widths), key=loads)
