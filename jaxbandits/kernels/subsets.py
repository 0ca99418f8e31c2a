"""The subsets of a given size."""

import functools
import itertools
import math

import numpy as np
from jaxtyping import Float


@functools.lru_cache(maxsize=16)
def all_subsets(n: int, size: int) -> Float[np.ndarray, "count n"]:
    """The 0/1 vectors of length n with `size` ones, in lexicographic order of their positions."""
    table = np.zeros((math.comb(n, size), n))
    np.put_along_axis(table, np.array(list(itertools.combinations(range(n), size))), 1, axis=1)
    table.flags.writeable = False
    return table
