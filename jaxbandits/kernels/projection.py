"""Exponential weights, and their entropic projection on the hull of the m-sets.

Both take costs and η apart, and subtract before they scale, so that any finite η is safe.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.kernels.sampling import smallest_values


def softmin(costs: Float[Array, " n"], eta: Float[ArrayLike, ""]) -> Float[Array, " n"]:
    """Probabilities proportional to exp(−η costs)."""
    weights = jnp.exp(eta * (lax.stop_gradient(jnp.min(costs)) - costs))
    return weights * (1 / jnp.sum(weights))


def capped_softmin(costs: Float[Array, " K"], eta: Float[ArrayLike, ""], m: int) -> Float[Array, " K"]:
    """min(1, c·w) for w = exp(−η costs), with c such that the entries sum to m.

    With R_j the sum of all but the j largest weights, Σ min(1, c·w) = min_j (j + c·R_j), so
    c = max_j (m − j) / R_j. Weights are measured against the m-th largest; one that is K times
    that is sure to be capped, so it is clipped there and nothing overflows.
    """
    K = len(costs)
    if m == K:
        return jnp.ones_like(costs)
    if m == 1:
        return softmin(costs, eta)
    *leaders, pivot = smallest_values(costs, m)

    def weight(cost: Array) -> Array:
        return jnp.exp(jnp.minimum(eta * (lax.stop_gradient(pivot) - cost), math.log(K)))

    weights = weight(costs)
    rest = jnp.sum(weights)
    scale = m / rest
    for j, leader in enumerate(leaders, start=1):
        rest = rest - weight(leader)
        scale = jnp.maximum(scale, (m - j) / rest)
    return jnp.minimum(1, scale * weights)
