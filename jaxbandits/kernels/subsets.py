"""The subsets of a given size: listed, or weighted without listing them."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.kernels.loops import unroll
from jaxbandits.kernels.projection import IMPOSSIBLE
from jaxbandits.kernels.sampling import smallest_values

_CERTAIN = 36.0


@functools.lru_cache(maxsize=16)
def all_subsets(n: int, size: int) -> Float[np.ndarray, "count n"]:
    """The 0/1 vectors of length n with `size` ones, in lexicographic order of their positions."""
    table = np.zeros((math.comb(n, size), n))
    np.put_along_axis(table, np.array(list(itertools.combinations(range(n), size))), 1, axis=1)
    table.flags.writeable = False
    return table


def _weights(scores: Float[Array, " K"], m: int) -> Float[Array, " K"]:
    """In proportion to exp(scores), for m = 2 or 3."""
    pivot = -smallest_values(-lax.stop_gradient(scores), m)[-1]
    # Beside the m-th largest, a weight this great is certain to be taken, and no product overflows.
    return jnp.exp(jnp.minimum(scores - pivot, _CERTAIN))


def few_softmax(scores: Float[Array, " K"], m: int) -> Float[Array, " count"]:
    """Softmax of scores·A over the rows of `all_subsets`, for m = 2 or 3, by K exponentials."""
    weights, members = _weights(scores, m), np.nonzero(all_subsets(len(scores), m))[1]
    products = functools.reduce(jnp.multiply, (weights[members[j::m]] for j in range(m)))
    return products * (1 / products.sum())


def few_pair_moments(scores: Float[Array, " K"], m: int) -> Float[Array, " pairs"]:
    """The packed E[A Aᵀ] of that distribution.

    With weights w = exp(scores), entry (k, l) is in proportion to w_k w_l, times for m = 3 the sum
    of the other weights. A row sums to m times its diagonal entry. Nothing is subtracted.
    """
    K, weights = len(scores), _weights(scores, m)
    rows, columns = np.triu_indices(K, 1)
    together = weights[rows] * weights[columns]
    if m == 3:
        others = [np.delete(np.arange(K), pair) for pair in zip(rows, columns, strict=True)]
        together *= weights[np.reshape(others, (-1, K - 2))].sum(1)
    numbers = np.zeros((K, K), np.int32)
    numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
    alone = together[numbers[~np.eye(K, dtype=bool)].reshape(K, -1)].sum(1) * (1 / (m - 1))
    np.fill_diagonal(numbers, len(rows) + np.arange(K))
    return jnp.concatenate([together, alone])[numbers[np.triu_indices(K)]] * (m / alone.sum())


def chain_probabilities(scores: Float[Array, " K"], m: int) -> Float[Array, "K m"]:
    """The distribution ∝ exp(scores·A) on m-sets, as a chain that visits the entries in turn.

    Entry [k, j] is the probability of taking k with j + 1 still to take. It is a ratio of
    elementary symmetric polynomials of the later weights, which are kept as logarithms.
    """

    def step(later: Float[Array, " m"], score: Float[Array, ""]) -> tuple[Array, Array]:
        taking = score + jnp.concatenate([jnp.zeros(1), later[:-1]])
        total = jnp.maximum(taking, later) + jnp.log(1 + jnp.exp(-jnp.abs(taking - later)))
        return total, jax.nn.sigmoid(taking - later)

    return lax.scan(step, jnp.full(m, IMPOSSIBLE, float), scores, reverse=True, unroll=unroll())[1]


def chain_marginals(p: Float[Array, "K m"]) -> Float[Array, " K"]:
    """E[A] under the chain. If `p` holds only 0 and 1, this is the one action that it chooses."""
    return _visits(p).sum(1)


def chain_second_moment(p: Float[Array, "K m"]) -> Float[Array, "K K"]:
    """E[A Aᵀ] under the chain, in O(K²m)."""
    K, m = p.shape

    # Row a of `joint` is the distribution of the number still to take, jointly with taking a.
    def step(joint: Float[Array, "K m"], row: tuple[Array, ...]) -> tuple[Array, Array]:
        k, p_k, visit = row
        taken = jnp.where((jnp.arange(K) == k)[:, None], visit, joint * p_k)
        return joint * (1 - p_k) + _one_fewer(taken), taken.sum(1)

    rows = jnp.arange(K), p, _visits(p)
    lower = lax.scan(step, jnp.zeros((K, m)), rows, unroll=unroll())[1]
    return jnp.where(np.tri(K, dtype=bool), lower, lower.T)


def _visits(p: Float[Array, "K m"]) -> Float[Array, "K m"]:
    """The probability of reaching k with j + 1 still to take, and taking it."""

    def step(left: Float[Array, " m"], p_k: Float[Array, " m"]) -> tuple[Array, Array]:
        return left * (1 - p_k) + _one_fewer(left * p_k), left * p_k

    return lax.scan(step, jnp.eye(p.shape[1])[-1], p, unroll=unroll())[1]


def _one_fewer(left: Float[Array, "*rows m"]) -> Float[Array, "*rows m"]:
    return jnp.concatenate([left[..., 1:], jnp.zeros_like(left[..., :1])], axis=-1)
