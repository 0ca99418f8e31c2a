"""Spanning trees of a connected graph: the cheapest, and exponential weights.

The probability that a tree holds some edges is a minor of QᵀQ, where Q's orthonormal rows span the
graph's cuts with each edge scaled by the root of its weight (Burton and Pemantle 1993).
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.kernels import dataflow, safe_jit, sampling

Ends = Int[Array | np.ndarray, "2 K"]


class _Growth(NamedTuple):
    """For each step of Prim's method: the edge taken, the node it joined, and that one's parent."""

    edges: Int[Array, " m"]
    nodes: Int[Array, " m"]
    parents: Int[Array, " m"]


def _grown(m: int, ends: Ends, costs: Float[Array, " K"], ties: Float[Array, " K"]) -> _Growth:
    places = jnp.arange(len(costs), dtype=jnp.int32)

    def step(inside: Bool[Array, "2 K"], _: None) -> tuple[Array, _Growth]:
        crosses = inside[0] != inside[1]
        tied = crosses & ~(costs > jnp.where(crosses, costs, jnp.inf).min())
        tied &= ties == jnp.where(tied, ties, jnp.inf).min()
        edge = jnp.where(tied, places, len(costs)).min()
        tail, head = (lax.dynamic_index_in_dim(row, edge, keepdims=False) for row in ends)
        is_outward = lax.dynamic_index_in_dim(inside[0], edge, keepdims=False)
        node = jnp.where(is_outward, head, tail)
        return inside | (ends == node), _Growth(edge, node, tail + head - node)

    return lax.scan(step, jnp.asarray(ends == 0), length=m)[1]


def _cheapest(
    m: int, ends: Ends, costs: Float[Array, " K"], ties: Float[Array, " K"]
) -> Float[Array, " K"]:
    return jnp.zeros(len(costs)).at[_grown(m, ends, costs, ties).edges].set(1)


cheapest = safe_jit.jit(_cheapest, static=1)
"""By Prim's method, in O(mK) for m + 1 nodes. Ties go to the smaller uniform, then the first."""


@dataflow.continuous()
def _cuts(m: int, ends: Ends, scores: Float[Array, " K"]) -> Float[Array, "m K"]:
    """Q, for the weights exp(scores), in O(m²K).

    The cuts are those that the edges of the heaviest tree make, each measured against that edge.
    No other edge of such a cut is heavier, so the rows are well conditioned however far the weights
    spread, as the Laplacian is not.
    """
    tree = _grown(m, ends, -lax.stop_gradient(scores), jnp.zeros_like(scores))

    def descend(above: Array, step: tuple[Array, Array, Array]) -> tuple[Array, None]:
        i, node, parent = step
        return above.at[node].set(above[parent] + (jnp.arange(m) == i)), None

    steps = jnp.arange(m), tree.nodes, tree.parents
    above = lax.scan(descend, jnp.zeros((m + 1, m)), steps)[0]  # the tree's edges over each node
    signs = (above[ends[0]] - above[ends[1]]).T
    rows = signs * jnp.exp(jnp.where(signs != 0, scores - scores[tree.edges][:, None], 0) / 2)
    factor = lax.linalg.cholesky(rows @ rows.T, symmetrize_input=False)
    return lax.linalg.triangular_solve(factor, rows, left_side=True, lower=True)


cuts = safe_jit.jit(_cuts, static=1)


@safe_jit.jit
def sample(
    ends: Ends, cuts: Float[Array, "m K"], uniforms: Float[Array, " m"]
) -> Float[Array, " K"]:
    """Draws one edge after another, each given those before it, in O(m²K)."""

    def step(now: Any, uniform: Float[Array, ""]) -> tuple[Any, None]:
        rows, parts, tree = now
        # Rounding leaves a tiny probability on an edge whose ends are joined already.
        probabilities = jnp.where(parts[0] != parts[1], jnp.square(rows).sum(0), 0)
        edge = sampling.categorical(probabilities, uniform)
        along, joined = rows @ edge, jnp.where(edge > 0, parts, 0).sum(1, dtype=parts.dtype)
        rows -= jnp.outer(along / (along @ along), along @ rows)
        return (rows, jnp.where(parts == joined[0], joined[1], parts), tree + edge), None

    first = lax.stop_gradient(cuts), jnp.asarray(ends), jnp.zeros(cuts.shape[1])
    return lax.scan(step, first, uniforms)[0][2]
