"""Statistics over seeds. NaN marks a seed that is left out."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from jaxbandits.support import checks
from jaxbandits.support.lazy import pd, scipy

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def mean_interval(
    values: Float[np.ndarray, "seeds *shape"], confidence: float = 0.95
) -> dict[str, np.ndarray]:
    """The mean over seeds with Student's t interval, which is NaN with fewer than two seeds."""
    if not 0 < checks.real_number("confidence", confidence, 0, 1) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence}.")
    count = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
    freedom = np.where(count > 1, count - 1, np.nan)
    deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / freedom)
    half = scipy.special.stdtrit(freedom, (1 + confidence) / 2) * deviation / np.sqrt(freedom + 1)
    return {
        "mean": mean,
        "ci_low": mean - half,
        "ci_high": mean + half,
        "std": deviation,
        "seeds": count,
    }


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
