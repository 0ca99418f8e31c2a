"""Evaluates a user's function many times, as in every round, so that it can be checked."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.kernels import safe_jit
from jaxbandits.support import checks

_BLOCK_ENTRIES = 2**20


def mapped(function: Callable[[Array], Any], example: Any) -> Callable[[Any], Any]:
    """`jax.vmap(function)`, which gives NumPy floats unless the function holds traced values."""
    each = safe_jit.retraced(jax.vmap(lambda x: jnp.asarray(function(x), float)))
    if checks.is_traced(function):
        return each
    checks.refuse_hidden(jax.make_jaxpr(each)(example).consts)
    compiled = safe_jit.jit(each)

    def evaluated(rows: Any) -> np.ndarray:
        with jax.core.eval_context():
            return np.asarray(compiled(rows), float)

    return evaluated


def in_blocks(
    function: Callable[[Int[Array, ""]], Array], horizon: int
) -> Iterator[tuple[Int[np.ndarray, " n"], Float[np.ndarray, "n ..."]]]:
    """Blocks of rounds from 1 to `horizon`, and the function's values in them."""
    block = mapped(function, first_round := np.ones(1, np.int32))
    entries = math.prod(checks.result_shape("function", function, "lambda t: t", first_round[0]))
    size = max(1, min(horizon, _BLOCK_ENTRIES // entries))
    for first in range(1, horizon + 1, size):
        rounds = np.minimum(np.arange(first, first + size), horizon).astype(np.int32)
        yield rounds, block(rounds)
