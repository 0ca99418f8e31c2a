"""The distribution on the simplex with density in proportion to exp(-costsᵀ r)."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import expm


def moments(
    costs: Float[np.ndarray, "*batch k"],
) -> tuple[Float[np.ndarray, "*batch k"], Float[np.ndarray, "*batch k"]]:
    """E[r_a] and E[r_a²] for each a.

    With z = -costs, and exp[...] a divided difference (the Hermite-Genocchi formula):

        E[r_a] = exp[z, z_a] / exp[z],   E[r_a²] = 2 exp[z, z_a, z_a] / exp[z]

    All three lie in the first row of the exponential of the matrix with (z, z_a, z_a) on its
    diagonal and ones just above (Opitz's formula), so ties need no special case.
    """
    k = costs.shape[-1]
    z = costs.min(axis=-1, keepdims=True) - costs
    nodes = z[..., [[*range(k), a, a] for a in range(k)]]
    matrices = nodes[..., None] * np.eye(k + 2) + np.eye(k + 2, k=1)
    # SciPy treats a triangular matrix with difference quotients, which cancel at near ties.
    # Swapping the first two coordinates, and swapping them back, keeps it on its general method.
    swap = [1, 0, *range(2, k + 2)]
    first_row = expm(matrices[..., swap, :][..., swap])[..., 1, swap]
    normaliser = first_row[..., k - 1]
    return first_row[..., k] / normaliser, 2 * first_row[..., k + 1] / normaliser


def draw(costs: Float[np.ndarray, " k"], rng: np.random.Generator) -> Float[np.ndarray, " k"]:
    """An exact draw, by rejection.

    Independent exponentials with rates costs + b, divided by their sum, have density in proportion
    to s^-k, where s = (costs + b)ᵀ r. The target is exp(-s), and the ratio peaks at s = k.
    """
    k = len(costs)
    rates = costs - costs.min() + 1
    # Any b is exact. Newton's method moves it to Σ 1 / rates = 1, where few draws are rejected.
    for _ in range(4):
        total = (1 / rates).sum()
        rates = rates + total * (total - 1) / (rates**-2).sum()
    while True:
        point = rng.exponential(1 / rates)
        point /= point.sum()
        s = rates @ point
        if rng.random() < np.exp(k * np.log(s / k) + k - s):
            return point
