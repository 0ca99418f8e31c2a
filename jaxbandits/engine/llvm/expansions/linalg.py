"""The LU decomposition, under `solve`, `inv` and `det`, and the QR decomposition."""

import math
from collections.abc import Callable

import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbandits.engine.llvm.expansions.base import Family, from_jax, like, where


def _each(function: Callable[[Array], list[Array]], x: Array, axes: int) -> list[Array]:
    """A function of the last `axes` axes, in a loop over the others."""
    batch, single = x.shape[:-axes], x.shape[-axes:]
    if not batch:
        return function(x)
    results = lax.map(function, x.reshape(math.prod(batch), *single))
    return [y.reshape(batch + y.shape[1:]) for y in results]


def _swapped(x: Array, i: Int[Array, ""], j: Int[Array, ""]) -> Array:
    """`x` with rows `i` and `j` exchanged."""
    rows = lax.broadcasted_iota(np.int32, x.shape, 0)
    at_i, at_j = (
        lax.broadcast(lax.dynamic_index_in_dim(x, row, keepdims=False), x.shape[:1])
        for row in (i, j)
    )
    return where(lax.eq(rows, i), at_j, where(lax.eq(rows, j), at_i, x))


def _permutation(pivots: Int[Array, " k"], size: int) -> Int[Array, " size"]:
    def swap(order: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        return _swapped(order, *pair), None

    if not len(pivots):
        return lax.iota(np.int32, size)
    return lax.scan(swap, lax.iota(np.int32, size), (lax.iota(np.int32, len(pivots)), pivots))[0]


def _factored(matrix: Float[Array, "m n"]) -> list[Array]:
    """Elimination with partial pivoting. As in LAPACK, a pivot of zero divides nothing."""
    m, n = shape = matrix.shape
    if not matrix.size:
        return [matrix, lax.iota(np.int32, 0), lax.iota(np.int32, m)]

    def eliminate(a: Float[Array, "m n"], k: Int[Array, ""]) -> tuple[Array, Array]:
        sizes = lax.abs(lax.dynamic_index_in_dim(a, k, 1, keepdims=False))
        chosen = lax.argmax(where(lax.iota(np.int32, m) >= k, sizes, like(a, -1)), 0, np.int32)
        a = _swapped(a, k, chosen)
        row, column = (lax.dynamic_index_in_dim(a, k, axis, keepdims=False) for axis in (0, 1))
        pivot = lax.dynamic_index_in_dim(row, k, keepdims=False)
        factors = lax.broadcast_in_dim(column / where(pivot == 0, like(a, 1), pivot), shape, (0,))
        rows, columns = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))
        reduced = where(columns == k, factors, a - factors * lax.broadcast(row, (m,)))
        return where((rows > k) & (columns >= k), reduced, a), chosen

    factors, pivots = lax.scan(eliminate, matrix, lax.iota(np.int32, min(m, n)))
    return [factors, pivots, _permutation(pivots, m)]


def lu_pivots_to_permutation(
    pivots: Int[Array, "*batch k"], *, permutation_size: int
) -> Int[Array, "*batch size"]:
    return _each(lambda row: [_permutation(row, permutation_size)], pivots, 1)[0]


EXPANSIONS: Family = {
    "lu": lambda matrices: _each(_factored, matrices, 2),
    "lu_pivots_to_permutation": lu_pivots_to_permutation,
    "qr": lambda x, **params: from_jax("lax.linalg:_qr_lowering")(x, **params),
}
