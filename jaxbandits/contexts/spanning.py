"""How many draws it takes for a sample of contexts to span R^d, which a rare feature makes many."""

import numpy as np
from jaxtyping import Float

MOST_SAMPLES = 100_000
EXACT_SHARE = 1e-3  # of Σ, which is added to a sample's covariance so that it can be inverted
_MOST_MISSED = 0.01
_PRODUCTS, _FEWEST_TRIALS, _MOST_TRIALS = 2e8, 4, 400


def samples_to_span(
    whitened: Float[np.ndarray, "C d"], weights: Float[np.ndarray, " C"] | None = None
) -> int:
    """For draws from these rows, whose Σ is I. It doubles from d, and stops past `MOST_SAMPLES`.

    With the covariance Ŝ of a sample and ε the `EXACT_SHARE`, the mean of ε (Ŝ + ε I)⁻¹ is the
    share of Θ that an estimate misses in each direction.
    """
    rng, d = np.random.default_rng(0), whitened.shape[1]
    count = d
    while count <= MOST_SAMPLES:
        trials = int(np.clip(_PRODUCTS / (count * (d * d + 100)), _FEWEST_TRIALS, _MOST_TRIALS))
        missed = np.zeros((d, d))
        for rows in rng.choice(len(whitened), (trials, count + 1), p=weights):
            sample = whitened[rows]
            missed += np.linalg.inv(sample.T @ sample / (len(rows) * EXACT_SHARE) + np.eye(d))
        if np.linalg.eigvalsh(missed / trials)[-1] <= _MOST_MISSED:
            break
        count *= 2
    return count
