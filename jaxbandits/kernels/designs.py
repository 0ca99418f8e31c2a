"""Kiefer-Wolfowitz designs, computed once on the host."""

import numpy as np
from jaxtyping import Float

SLACK = 1.005  # on the largest leverage, whose least possible value is the dimension


def whitener(
    vectors: Float[np.ndarray, "N r"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, "r r"]:
    """W such that ‖v W‖² is the leverage vᵀ M⁻¹ v, for M = Σ weights v vᵀ."""
    return np.linalg.inv(np.linalg.cholesky((vectors.T * weights) @ vectors)).T


def optimal_weights(
    vectors: Float[np.ndarray, "N r"],
    start: Float[np.ndarray, " N"] | None = None,
    slack: float = SLACK,
) -> Float[np.ndarray, " N"]:
    """The D-optimal design on rows that span R^r, by Titterington's multiplicative updates."""
    count, rank = vectors.shape
    weights = np.full(count, 1 / count) if start is None else start
    while True:
        leverages = np.square(vectors @ whitener(vectors, weights)).sum(1)
        if leverages.max() <= slack * rank:
            return weights / weights.sum()
        weights = weights * leverages / rank
