"""Evaluates a user's function of the round over a whole horizon, so that it can be checked."""

from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.kernels import safe_jit

_BLOCK_ENTRIES = 2**20


def in_blocks(
    function: Callable[[Int[Array, ""]], Array], horizon: int
) -> Iterator[tuple[Int[np.ndarray, " n"], Float[np.ndarray, "n ..."]]]:
    """Blocks of rounds from 1 to `horizon`, and the function's values in them."""
    each = safe_jit.retraced(jax.vmap(function))
    block = safe_jit.jit(each)
    size = max(1, min(horizon, _BLOCK_ENTRIES // jax.eval_shape(each, np.ones(1, np.int32)).size))
    for first in range(1, horizon + 1, size):
        rounds = np.minimum(np.arange(first, first + size), horizon).astype(np.int32)
        with jax.core.eval_context():
            values = np.asarray(block(rounds), float)
        yield rounds, values
