"""Statistics over seeds. A seed that is not finite at the horizon is left out of every round."""

import numpy as np
import xarray as xr
from scipy import special

from jaxbandits import checks

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def sound_seeds(curves: xr.DataArray) -> xr.DataArray:
    """`curves` with NaN in every round of a seed that ends non-finite."""
    return curves.where(np.isfinite(curves.isel(round=-1, drop=True)))


def mean_interval(values: xr.DataArray, confidence: float = 0.95) -> xr.Dataset:
    """The mean over seeds with Student's t interval, which is NaN with fewer than two seeds."""
    if not 0 < checks.real_number("confidence", confidence, 0, 1) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence}.")
    count = values.count("seed")
    mean = values.sum("seed") / count.where(count > 0)
    freedom = (count - 1).where(count > 1)
    deviation = (((values - mean) ** 2).sum("seed") / freedom) ** 0.5
    half = special.stdtrit(freedom, (1 + confidence) / 2) * deviation / count**0.5
    return xr.Dataset(
        {"mean": mean, "ci_low": mean - half, "ci_high": mean + half, "std": deviation, "seeds": count}
    )


def quantiles(values: np.ndarray) -> dict[str, float]:
    """The `QUANTILES` of the finite values."""
    finite = values[np.isfinite(values)]
    return {
        name: float(np.quantile(finite, level)) if len(finite) else np.nan
        for name, level in QUANTILES.items()
    }
