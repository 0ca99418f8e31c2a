"""Linear solves and compensated sums."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

# LAPACK takes the seeds one at a time; up to this size, eliminating across them is faster.
LARGEST_ELIMINATION = 128
_LARGEST_UNROLLED = 6


def solve_positive_definite(
    matrix: Float[Array, "n n"], b: Float[Array, " n *columns"]
) -> Float[Array, " n *columns"]:
    """Solve `matrix @ x = b` for a symmetric positive definite matrix, which needs no pivoting."""
    n = len(b)
    if n > LARGEST_ELIMINATION:
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        return jax.scipy.linalg.cho_solve((factor, True), b)
    system = jnp.concatenate([matrix, b.reshape(n, -1)], axis=1)
    return _block_elimination(system).reshape(b.shape)


def _block_elimination(system: Float[Array, "n wide"]) -> Float[Array, "n columns"]:
    """Solve [A | B] by Cholesky on the first rows, recurring on their Schur complement."""
    n = len(system)
    if n <= _LARGEST_UNROLLED:
        for j in range(n):  # Gauss-Jordan, dropping each column once it is cleared
            row = system[j, 1:] * (1 / system[j, 0])
            is_pivot = (jnp.arange(n) == j)[:, None]
            system = jnp.where(is_pivot, row, system[:, 1:] - system[:, :1] * row)
        return system
    size = math.ceil(n / math.ceil(n / (8 if n > 32 else 5)))  # equal blocks of a fast size
    inverse = _inverse_factor(system[:size, :size])
    top = inverse @ system[:size, size:]
    coupling, targets = top[:, : n - size], top[:, n - size :]
    rest = _block_elimination(system[size:, size:] - jnp.einsum("ji,jk->ik", coupling, top))
    return jnp.concatenate([jnp.einsum("ji,jk->ik", inverse, targets - coupling @ rest), rest])


def _inverse_factor(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The inverse of the lower Cholesky factor."""
    n = len(matrix)
    places = jnp.arange(n)[:, None]

    def clear(j: Int[Array, ""], rows: Float[Array, "n 2*n"]) -> Float[Array, "n 2*n"]:
        row = rows[j] * (1 / jnp.sqrt(rows[j, j]))
        return jnp.where(places == j, row, rows - jnp.where(places > j, row[:n, None], 0) * row)

    return lax.fori_loop(0, n, clear, jnp.concatenate([matrix, jnp.eye(n)], axis=1))[:, n:]


def pair_numbers(n: int) -> Int[np.ndarray, "n n"]:
    """Where each entry of a symmetric matrix stands in its packed upper triangle."""
    numbers = np.zeros((n, n), np.int32)
    rows, columns = np.triu_indices(n)
    numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
    return numbers


def pair_products(vectors: Float[np.ndarray, "count n"]) -> Float[np.ndarray, "pairs count"]:
    """The packed upper triangle of v vᵀ for each row v, as columns."""
    rows, columns = np.triu_indices(vectors.shape[1])
    return np.ascontiguousarray((vectors[:, rows] * vectors[:, columns]).T)


def packed_moments(
    vectors: Float[ArrayLike, "count d"], weights: Float[Array, "count n"]
) -> Float[Array, "pairs n"]:
    """The packed upper triangle of Σ w v vᵀ over the rows v, for each column w of `weights`."""
    vectors = jnp.asarray(vectors)
    dense = jnp.einsum("ci,cjn->ijn", vectors, vectors[:, :, None] * weights[:, None, :])
    return dense[np.triu_indices(vectors.shape[1])]


def compensated_add(
    total: Float[Array, "2 *shape"], term: Float[Array, "*shape"]
) -> Float[Array, "2 *shape"]:
    """Add to a sum kept as (value, rounding error), which has twice the precision of its dtype."""
    value, error = _two_sum(total[0], term + total[1])
    return jnp.stack([value, error])


def compensated_total(totals: Float[Array, "2 n"]) -> Float[Array, " 2"]:
    """The sum of n compensated sums, itself compensated."""

    def add(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        value, error = _two_sum(a[0], b[0])
        return value, error + a[1] + b[1]

    zero = jnp.zeros((), totals.dtype)
    return jnp.stack(lax.reduce((totals[0], totals[1]), (zero, zero), add, [0]))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    value = a + b
    from_b = value - a
    return value, (a - (value - from_b)) + (b - from_b)
