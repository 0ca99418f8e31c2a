"""Whether frequencies could have come from stated probabilities."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

DRAWS = 4000
_MOST_EXPONENT = 20  # a correct entry fails with probability near e^−20


def disagree(
    drawn: Float[np.ndarray, "*n"], stated: Float[np.ndarray, "*n"]
) -> Bool[np.ndarray, "*n"]:
    """Which frequencies over `DRAWS` draws contradict `stated`, by a Chernoff bound."""
    p = np.clip(stated, 1e-5, 1 - 1e-5)
    exponent = DRAWS * (special.rel_entr(drawn, p) + special.rel_entr(1 - drawn, 1 - p))
    return (exponent > _MOST_EXPONENT) | (np.abs(stated - p) > 1e-3)
