"""Products with a fixed sparse matrix, as a few gathers of whole rows."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_WIDEST = 12  # terms in one sum


class Stage(NamedTuple):
    """Output row i is the sum over j of weights[j, i] times input row sources[j, i]."""

    sources: Int[np.ndarray, "width rows"]
    weights: Float[np.ndarray, "width rows"]


def stages(matrix: Float[np.ndarray, "rows columns"]) -> tuple[Stage, ...]:
    """`matrix` as a chain of short sums: a long row is cut into pieces, which the next adds up."""
    rows, sources = np.nonzero(matrix)
    weights = matrix[rows, sources]
    counts, chain = np.bincount(rows, minlength=len(matrix)), []
    while True:
        width = max(int(counts.max()), 1)
        if width > _WIDEST:
            widths = range(_WIDEST // 2, _WIDEST + 1)
            width = min(widths, key=lambda n: n * _pieces(counts, n).sum())
        pieces = _pieces(counts, width)
        nth = np.arange(len(rows)) - _starts(counts)[rows]
        places, shape = (nth % width, _starts(pieces)[rows] + nth // width), (width, pieces.sum())
        stage = Stage(np.zeros(shape, np.int32), np.zeros(shape))
        stage.sources[places], stage.weights[places] = sources, weights
        chain.append(stage)
        if pieces.max() == 1:
            return tuple(chain)
        rows, counts = np.repeat(np.arange(len(matrix)), pieces), pieces
        sources, weights = np.arange(len(rows)), np.ones(len(rows))


def terms(chain: tuple[Stage, ...]) -> int:
    """How many products `multiply` takes for each column."""
    return sum(stage.weights.size for stage in chain)


def multiply(chain: tuple[Stage, ...], x: Float[Array, "columns n"]) -> Float[Array, "rows n"]:
    """`matrix @ x`, for the `stages` of the matrix."""
    for sources, weights in chain:
        gathered = (
            jnp.asarray(x).at[source].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for source in sources
        )
        x = functools.reduce(jnp.add, map(jnp.multiply, weights[:, :, None], gathered))
    return x


def _pieces(counts: Int[np.ndarray, " rows"], width: int) -> Int[np.ndarray, " rows"]:
    return np.maximum(-(-counts // width), 1)


def _starts(counts: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    return np.cumsum(counts) - counts
