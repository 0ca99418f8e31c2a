"""Statistics over seeds. NaN marks a seed that is left out."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from jaxbandits.support import checks
from jaxbandits.support.lazy import pd, scipy

_MOST_AMPLIFIED = 3  # for one learner, the most that was measured is about 2
_SECOND_ORDER = 1.25  # chosen by experiment, on two nearly equal arms
QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95


def mean_interval(
    values: Float[np.ndarray, "seeds *shape"],
    confidence: float = 0.95,
    by_block: Float[np.ndarray, "seeds *shape blocks"] | None = None,
    least: Float[np.ndarray, "*shape"] | float = 0,
    is_rate: bool = False,
) -> dict[str, np.ndarray]:
    """The mean over seeds with Student's t interval, which is NaN with fewer than two seeds.

    If the seeds replay one log, `by_block` has their residuals in random blocks of its events, and
    the interval covers the luck of that log too. The variance that this adds is at `least` so much.
    If the mean `is_rate`, that of values 0 and 1, the interval is Clopper and Pearson's (1934).
    """
    if not 0 < checks.real_number("confidence", confidence, 0, 1) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence}.")
    count = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
    freedom = np.where(count > 1, count - 1, np.nan)
    deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / freedom)
    error = deviation / np.sqrt(freedom + 1)
    if by_block is not None:
        own, shared = error**2, np.maximum(_variance_of_log(values, by_block, deviation**2), least)
        error = np.sqrt(own + shared)
        spread = own**2 / freedom + shared**2 / np.minimum(by_block.shape[-1] - 1, 2 * freedom)
        freedom = np.where(spread > 0, error**4 / np.where(spread > 0, spread, 1), freedom)  # Welch
    half = scipy.special.stdtrit(freedom, (1 + confidence) / 2) * error
    low, high = mean - half, mean + half
    if is_rate and by_block is None:
        ones, beta = np.nansum(values, axis=0) + 0 * mean, scipy.special.betaincinv
        low = np.where(ones == 0, 0, beta(ones, count - ones + 1, (1 - confidence) / 2))
        high = np.where(ones == count, 1, beta(ones + 1, count - ones, (1 + confidence) / 2))
    return {"mean": mean, "ci_low": low, "ci_high": high, "std": deviation, "seeds": count}


def rate_difference(
    differences: Float[np.ndarray, "seeds *shape"], confidence: float
) -> dict[str, np.ndarray]:
    """`mean_interval` for paired values 0 and 1, by Bonett and Price (2012).

    It adds a pair in favour of each side, so that no interval has zero width.
    """
    found = mean_interval(differences, confidence)
    count = found["seeds"] + 2 + 0 * found["mean"]
    centre, unequal = np.nansum(differences, 0) / count, (np.nansum(differences**2, 0) + 2) / count
    half = scipy.special.ndtri((1 + confidence) / 2) * np.sqrt((unequal - centre**2) / count)
    low, high = np.clip([centre - half, centre + half], -1, 1)
    return found | {"ci_low": low, "ci_high": high}


def _moments(
    values: Float[np.ndarray, "seeds *shape"], by_block: Float[np.ndarray, "seeds *shape blocks"]
) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
    """The variance of one seed's logged losses, and the covariance of two seeds'."""
    residuals, blocks = np.where(np.isnan(values)[..., None], 0, by_block), by_block.shape[-1]
    count = np.maximum(np.sum(~np.isnan(values), axis=0), 2)
    squares = np.square(residuals).sum((0, -1)) * blocks / (blocks - 1)
    products = np.square(residuals.sum(0)).sum(-1) * blocks / (blocks - 1) - squares
    return squares / count, np.maximum(products / (count * (count - 1)), 0)


def _variance_of_log(
    values: Float[np.ndarray, "seeds *shape"],
    by_block: Float[np.ndarray, "seeds *shape blocks"],
    between_seeds: Float[np.ndarray, "*shape"],
) -> Float[np.ndarray, "*shape"]:
    """How the mean of very many seeds would vary from log to log. docs/logs.md has the method."""
    variance, covariance = _moments(values, by_block)
    # A learner also acts on the losses, and so amplifies their luck. Its seeds then vary by more
    # than their own events explain. If they all met the same events, that cannot be seen.
    explained = variance - covariance
    is_seen = explained > 0.01 * variance
    ratio = np.where(is_seen, between_seeds / np.where(is_seen, explained, 1), np.inf)
    return covariance * np.clip(ratio**2, 1, _MOST_AMPLIFIED)


def indecision(
    values: Float[np.ndarray, " seeds"], by_block: Float[np.ndarray, "seeds blocks"], used: float
) -> float:
    """The share of their events that two seeds have in common, times how far they disagree.

    Seeds that play alike have as much in common as each has `used` of the log.
    """
    variance, covariance = _moments(values, by_block)
    overlap = float(covariance / np.maximum(variance, 1e-300))
    return overlap * max(1 - overlap / used, 0)


def variance_of_learning(
    differences: Float[np.ndarray, "seeds *shape"],
    by_block: Float[np.ndarray, "seeds *shape blocks"],
    trends: Float[np.ndarray, "seeds *shape"],
    undecided: Float[np.ndarray, "*shape"],
) -> Float[np.ndarray, "*shape"]:
    """The least variance that a log gives the difference D of two learners.

    A log that widens the gaps also speeds up learning. If D depends on a gap Δ as Δ g(Δ² T), and
    grows like T^β, that multiplies Δ's effect by 1 + 2β, which is 2 at first and 1 in the end. The
    trend of such a D is about 0.4 β D. It is taken at the upper end of its standard error.

    At first D is quadratic in Δ, so a log that shows no gap shows no slope either. The error is
    then of second order, and grows with the larger `indecision` of the two, `undecided`.
    """
    own, trend = mean_interval(differences), mean_interval(trends, 0.68)
    growth = np.maximum(-trend["ci_low"], trend["ci_high"]) / np.maximum(
        0.4 * np.abs(own["mean"]), 1e-300
    )
    first = (1 + 2 * np.minimum(growth, 0.5)) ** 2 * _moments(differences, by_block)[1]
    return np.maximum(first, (_SECOND_ORDER * undecided * own["std"]) ** 2)


def best_first(finals: pd.DataFrame) -> pd.DataFrame:
    """Rows of `summaries.finals`, by the fewest lost seeds and then the best score."""
    return finals.sort_values(["seeds", "score"], ascending=[False, True], kind="stable")


def quantile_name(level: float) -> str:
    return "median" if level == 0.5 else f"q{100 * level:02.10g}"


@np.errstate(invalid="ignore")
def quantile(values: Float[np.ndarray, " seeds"], level: float) -> float:
    """An infinite value stands for one that is larger than the rest, but unknown."""
    level, known = checks.real_number("A quantile", level, 0, 1), values[~np.isnan(values)]
    value = np.quantile(known, level) if len(known) else np.nan
    return float(value if np.isfinite(value) else np.nan)


def exponent(x: Float[np.ndarray, " n"], y: Float[np.ndarray, " n"]) -> float:
    """The least-squares slope of ln y on ln x. It takes two or more points, all positive."""
    if len(np.unique(x)) < 2 or not (np.all(x > 0) and np.all(y > 0)):
        return np.nan
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
