"""Shortest paths in a graph with cycles."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.kernels import safe_jit


class Entrances(NamedTuple):
    """For each node, the edges into it and the nodes that they come from.

    Node 0 is the source, and the last is the target. The edge K fills short rows.
    """

    edges: Int[np.ndarray | Array, "nodes most"]
    tails: Int[np.ndarray | Array, "nodes most"]


class _Pass(NamedTuple):
    distances: Float[Array, " nodes"]
    ways: Int[Array, " nodes"]  # the entrance that gave each distance
    has_moved: Bool[Array, ""]
    number: Int[Array, ""]


@safe_jit.jit
def path(entrances: Entrances, costs: Float[Array, " K"]) -> Float[Array, " K"]:
    """A cheapest path by Bellman and Ford's method: a pass over the edges for each one on it.

    An entrance is kept until another is strictly better, so the path is simple where cycles cost 0.
    It is NaN if there is no finite path, or if distances still fall after as many passes as there
    are nodes, which means a negative cycle.
    """
    (nodes, most), K = entrances.edges.shape, len(costs)
    table = jnp.append(lax.stop_gradient(costs), jnp.inf)[entrances.edges]
    can_fall, slots = ~(table.min() >= 0), jnp.arange(most, dtype=jnp.int32)

    def relax(now: _Pass) -> _Pass:
        offers = now.distances[entrances.tails] + table
        best = offers.min(1)
        is_better = best < now.distances
        ways = jnp.where(offers == best[:, None], slots, most).min(1)
        # Nodes beyond the target matter only if costs can bring them back.
        has_moved = jnp.any(is_better & (can_fall | (best < now.distances[-1])))
        distances = jnp.where(is_better, best, now.distances)
        return _Pass(distances, jnp.where(is_better, ways, now.ways), has_moved, now.number + 1)

    start = jnp.where(jnp.arange(nodes) == 0, 0, jnp.inf).astype(table.dtype)
    first = _Pass(start, jnp.zeros(nodes, jnp.int32), jnp.bool_(True), jnp.int32(0))
    last = lax.while_loop(lambda now: now.has_moved & (now.number < nodes), relax, first)

    def back(node: Int[Array, ""], _: None) -> tuple[Array, Array]:
        way = last.ways[node]
        return entrances.tails[node, way], entrances.edges[node, way]

    origin, edges = lax.scan(back, jnp.int32(nodes - 1), length=nodes - 1)
    is_sound = ~last.has_moved & (origin == 0) & jnp.isfinite(last.distances[-1])
    return jnp.where(is_sound, jnp.zeros(K + 1).at[edges].set(1)[:K], jnp.nan)
