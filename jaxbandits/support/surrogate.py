"""Bayesian optimisation of a noisy function of a few coordinates. Nothing in it is random."""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float

from jaxbandits.support.lazy import scipy

Points = Float[np.ndarray, "n D"]

_LENGTHS, _NOISES = (0.15, 0.3, 0.6, 1.2, 2.4), (0.003, 0.03)
_EDGE, _WIDENING = 0.15, 0.5  # as shares of the first range
_CANDIDATES = 256


def spread(count: int, D: int) -> Points:
    """Points that fill the unit cube evenly: a regular first coordinate, and Kronecker's others."""
    root = 2.0
    for _ in range(64):  # the generalised golden ratio
        root = (1 + root) ** (1 / max(D, 2))
    others = (0.5 + np.arange(count)[:, None] * root ** -np.arange(1.0, D)) % 1
    return np.column_stack([(np.arange(count) + 0.5) / count, others])


def proposals(
    points: Points, scores: Float[np.ndarray, " n"], is_usable: Callable[[np.ndarray], bool]
) -> Iterator[Float[np.ndarray, " D"]]:
    """The points to try next, by falling expected improvement. Less is better, and NaN is worst.

    They lie in the unit cube, which is widened wherever the best point is near or past its edge.
    Each is taken to score as predicted, so that the next lies elsewhere.
    """
    values, best = _warped(scores), points[np.argmin(np.nan_to_num(scores, nan=np.inf))]
    low = np.where(best < _EDGE, best - _WIDENING, 0)
    high = np.where(best > 1 - _EDGE, best + _WIDENING, 1)
    cube = spread(_CANDIDATES, len(best))
    near = [np.clip(best + size * (cube - 0.5), low, high) for size in (0.6, 0.15)]
    candidates = np.concatenate([low + (high - low) * cube, *near])
    lengths, noise = _fitted(points, values)
    cross = _kernel(candidates, points, lengths)
    weights = np.linalg.solve(
        _kernel(points, points, lengths) + noise * np.eye(len(points)), cross.T
    )
    mean, covariance = values @ weights, _kernel(candidates, candidates, lengths) - cross @ weights
    gap = min(len(best), 2) * 0.5 / max(len(points), 24)  # any nearer, they would differ by noise
    target, left = values.min(), np.abs(candidates[:, None] - points).max(-1).min(1) > gap
    while left.any():
        deviation = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        z = (target - mean) / deviation
        gain = deviation * (z * scipy.special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        left[i := np.argmax(np.where(left, gain, -1))] = False
        if is_usable(candidates[i]):
            yield candidates[i]
            left &= np.abs(candidates - candidates[i]).max(-1) > gap
            column, target = covariance[i], min(target, mean[i])
            covariance = covariance - np.outer(column, column) / (column[i] + noise)


def _warped(scores: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """Standardised logarithms of the excess over the best, as regrets span many decades."""
    if not (is_known := np.isfinite(scores)).any():
        return np.zeros(len(scores))
    excess = np.where(is_known, scores, scores[is_known].max()) - scores[is_known].min()
    values = np.log(excess + (np.quantile(excess, 0.25) or excess.max() or 1))
    return (values - values.mean()) / (values.std() or 1)


def _kernel(one: Points, other: Points, lengths: Float[np.ndarray, " D"]) -> np.ndarray:
    """Matérn's, of order 5/2."""
    r = np.sqrt(5 * np.square((one[:, None] - other) / lengths).sum(-1))
    return (1 + r + r * r / 3) * np.exp(-r)


def _fitted(points: Points, values: Float[np.ndarray, " n"]) -> tuple[np.ndarray, float]:
    """The most likely length of each coordinate in turn, and the variance of the noise."""

    def surprise(fit: tuple[np.ndarray, float]) -> float:
        covariance = _kernel(points, points, fit[0]) + fit[1] * np.eye(len(points))
        return values @ np.linalg.solve(covariance, values) + np.linalg.slogdet(covariance)[1]

    D = points.shape[1]
    fit = np.full(D, 0.6), _NOISES[0]
    for axis in [*range(D)] * 2:
        lengths = (np.where(np.arange(D) == axis, length, fit[0]) for length in _LENGTHS)
        fit = min(((one, noise) for one in lengths for noise in _NOISES), key=surprise)
    return fit
