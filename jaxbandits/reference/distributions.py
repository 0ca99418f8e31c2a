"""Turning scores into distributions over actions, and drawing from them."""

import numpy as np
from jaxtyping import Float


def softmax(log_weights: Float[np.ndarray, "*batch N"]) -> Float[np.ndarray, "*batch N"]:
    """Probabilities in proportion to exp(log_weights), along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def project_on_m_sets(
    log_weights: Float[np.ndarray, "*batch K"], m: int
) -> Float[np.ndarray, "*batch K"]:
    """The entropic projection of w = exp(log_weights) on the convex hull of the m-sets.

    It is min(1, c w), where c makes the sum m. With the j largest weights capped at 1, the rest
    would need c_j = (m - j) / (their sum). Capping the wrong number overstates the sum and so
    understates c, which makes c the largest of c_0, ..., c_{m-1}.
    """
    # In logarithms, as late in a run the uncapped weights underflow beside the capped ones.
    ascending = np.sort(log_weights, axis=-1)
    log_rest = np.logaddexp.accumulate(ascending, axis=-1)[..., -m:]  # for j = m - 1, ..., 0
    log_c = np.max(np.log(np.arange(1, m + 1)) - log_rest, axis=-1, keepdims=True)
    return np.exp(np.minimum(0.0, log_c + log_weights))


def draw_index(probabilities: Float[np.ndarray, " N"], rng: np.random.Generator) -> int:
    """One draw by the inverse distribution function: `rng.choice` without its costly checks."""
    cumulative = probabilities.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))


def draw_m_set(
    marginals: Float[np.ndarray, " K"], rng: np.random.Generator
) -> Float[np.ndarray, " K"]:
    """An m-set with these marginals, which sum to m, by systematic sampling.

    Lay the marginals end to end from a uniform offset, and take those that cover a whole number.
    """
    edges = np.concatenate(([rng.random()], marginals)).cumsum()
    whole = np.floor(edges)
    return whole[1:] - whole[:-1]
