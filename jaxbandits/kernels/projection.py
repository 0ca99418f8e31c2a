"""Exponential weights, and their entropic projection on the hull of m-sets or of listed actions.

Costs and η are taken apart, so that any finite η is safe.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.kernels.sampling import smallest_values

IMPOSSIBLE = -1e30  # a log-weight below every real one, and finite, so that differences are too
_HULL_STEPS, _HULL_MOMENTUM = 400, 0.9


def scores(
    costs: Float[Array, " K"], eta: Float[ArrayLike, ""], limit: float = 1e20
) -> Float[Array, " K"]:
    """−η costs, with η lowered if that would pass `limit`."""
    largest = lax.stop_gradient(jnp.abs(costs).max())
    return -jnp.minimum(eta, limit / jnp.maximum(largest, 1e-10)) * costs


def floored_log(p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The logarithm, held above −20 so that a probability of 0 cannot upset an iteration."""
    return jnp.log(jnp.maximum(p, math.exp(-20)))


def softmin(costs: Float[Array, " n"], eta: Float[ArrayLike, ""]) -> Float[Array, " n"]:
    """Probabilities proportional to exp(−η costs)."""
    weights = jnp.exp(eta * (lax.stop_gradient(jnp.min(costs)) - costs))
    return weights * (1 / jnp.sum(weights))


def capped_softmin(
    costs: Float[Array, " K"], eta: Float[ArrayLike, ""], m: int
) -> Float[Array, " K"]:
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


def hull_projection(
    table: Float[np.ndarray, "N K"], scores: Float[Array, " K"]
) -> Float[Array, " N"]:
    """A distribution on the rows whose mean a minimises Σ (a_k ln a_k − a_k) − scores·a.

    It is found to about 1e-3, by exponentiated gradient with momentum. The objective is m-smooth
    relative to the distribution's entropy.
    """
    rate = 1 / table.sum(1).max()

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        logits, velocity = state
        gradient = table @ (floored_log(table.T @ softmin(-logits, 1.0)) - scores)
        velocity = _HULL_MOMENTUM * velocity - rate * (gradient - lax.stop_gradient(gradient.min()))
        logits = logits + velocity
        return (logits - lax.stop_gradient(logits.max()), velocity), None

    zeros = jnp.zeros(len(table))
    return softmin(-lax.scan(step, (zeros, zeros), length=_HULL_STEPS)[0][0], 1.0)
