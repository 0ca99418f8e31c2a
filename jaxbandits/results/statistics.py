"""Statistics over seeds. NaN marks a seed that is left out."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from jaxbandits.support import checks
from jaxbandits.support.lazy import pd, scipy

_MOST_AMPLIFIED = 3  # the most that was measured is about 2
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def mean_interval(
    values: Float[np.ndarray, "seeds *shape"],
    confidence: float = 0.95,
    by_block: Float[np.ndarray, "seeds *shape blocks"] | None = None,
) -> dict[str, np.ndarray]:
    """The mean over seeds with Student's t interval, which is NaN with fewer than two seeds.

    If the seeds replay one log, `by_block` has their residuals in random blocks of its events, and
    the interval covers the luck of that log too.
    """
    if not 0 < checks.real_number("confidence", confidence, 0, 1) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence}.")
    count = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
    freedom = np.where(count > 1, count - 1, np.nan)
    deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / freedom)
    error = deviation / np.sqrt(freedom + 1)
    if by_block is not None:
        own, shared = error**2, _variance_of_log(values, by_block, deviation**2)
        error = np.sqrt(own + shared)
        spread = own**2 / freedom + shared**2 / (by_block.shape[-1] - 1)
        freedom = np.where(spread > 0, error**4 / np.where(spread > 0, spread, 1), freedom)  # Welch
    half = scipy.special.stdtrit(freedom, (1 + confidence) / 2) * error
    return {
        "mean": mean,
        "ci_low": mean - half,
        "ci_high": mean + half,
        "std": deviation,
        "seeds": count,
    }


def _variance_of_log(
    values: Float[np.ndarray, "seeds *shape"],
    by_block: Float[np.ndarray, "seeds *shape blocks"],
    between_seeds: Float[np.ndarray, "*shape"],
) -> Float[np.ndarray, "*shape"]:
    """How the mean of very many seeds would vary from log to log. docs/logs.md has the method."""
    residuals, blocks = np.where(np.isnan(values)[..., None], 0, by_block), by_block.shape[-1]
    count = np.maximum(np.sum(~np.isnan(values), axis=0), 2)
    squares = np.square(residuals).sum((0, -1)) * blocks / (blocks - 1)
    products = np.square(residuals.sum(0)).sum(-1) * blocks / (blocks - 1) - squares
    # The variance of one seed's logged losses, and the covariance of two seeds'.
    variance, covariance = squares / count, np.maximum(products / (count * (count - 1)), 0)
    # A learner also acts on the losses, and so amplifies their luck. Its seeds then vary by more
    # than their own events explain. If they all met the same events, that cannot be seen.
    explained = variance - covariance
    is_seen = explained > 0.01 * variance
    ratio = np.where(is_seen, between_seeds / np.where(is_seen, explained, 1), np.inf)
    return covariance * np.clip(ratio**2, 1, _MOST_AMPLIFIED)


def best_first(intervals: pd.DataFrame) -> pd.DataFrame:
    """Rows of `mean_interval`, by the fewest lost seeds and then the least mean."""
    return intervals.sort_values(["seeds", "mean"], ascending=[False, True], kind="stable")


def quantiles(values: Float[np.ndarray, " seeds"]) -> dict[str, float]:
    """The `QUANTILES` of the finite values."""
    finite = values[np.isfinite(values)]
    levels = (
        np.quantile(finite, list(QUANTILES.values())) if len(finite) else [np.nan] * len(QUANTILES)
    )
    return dict(zip(QUANTILES, map(float, levels), strict=True))


def exponent(x: Float[np.ndarray, " n"], y: Float[np.ndarray, " n"]) -> float:
    """The least-squares slope of ln y on ln x. It takes two or more points, all positive."""
    if len(np.unique(x)) < 2 or not (np.all(x > 0) and np.all(y > 0)):
        return np.nan
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
