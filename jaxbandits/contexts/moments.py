"""Sums of f(x) x xᵀ over finite contexts, by the cheapest way that stays accurate in float32."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxbandits.kernels import linalg, sparse

_LARGEST_TABLE = 20_000_000
_SMALLEST_SPARSE_TABLE = 4_000
_GATHER_COST = 4  # of one term, in terms of a dense product
_WORST_CONDITION = 16  # without whitening, a solve loses at most four more bits


class MomentTable(NamedTuple):
    """The packed triangle of w B x xᵀ Bᵀ for each context x of probability w.

    B is the whitener. If the contexts are sparse and nearly uncorrelated, it only rescales each
    feature, which keeps the table sparse.
    """

    basis: Float[np.ndarray, "d d"]
    inverse: Float[np.ndarray, "d d"]
    entries: Float[np.ndarray, "pairs C"] | tuple[sparse.Stage, ...]

    def expectation(self, factors: Float[Array, "C n"]) -> Float[Array, "pairs n"]:
        """The packed E[f(x) B x xᵀ Bᵀ], for each column f of `factors`."""
        if isinstance(self.entries, tuple):
            return sparse.multiply(self.entries, factors)
        return self.entries @ factors


def moment_table(
    points: Float[np.ndarray, "C d"],
    weights: Float[np.ndarray, " C"],
    whitener: Float[np.ndarray, "d d"],
) -> MomentTable | None:
    """None if it is too large to keep."""
    count, d = points.shape
    size, nonzero = count * d * (d + 1) // 2, np.count_nonzero(points, axis=1)
    if size > _LARGEST_TABLE:
        return None
    if size >= max(_SMALLEST_SPARSE_TABLE, _GATHER_COST * nonzero @ (nonzero + 1) // 2):
        scales = np.sqrt(weights @ points**2)
        scaled = points / scales
        if np.linalg.cond((scaled.T * weights) @ scaled) <= _WORST_CONDITION:
            chain = sparse.stages(linalg.pair_products(scaled) * weights)
            if _GATHER_COST * sparse.terms(chain) <= size:
                return MomentTable(np.diag(1 / scales), np.diag(scales), chain)
    entries = linalg.pair_products(points @ whitener.T) * weights
    return MomentTable(whitener, np.linalg.inv(whitener), entries)
