"""Distributions over the paths of a directed acyclic graph, by dynamic programming over its levels.

A distribution is a table `p[level, node, exit]` of the probability of leaving a node by each exit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.kernels import dataflow, sampling
from jaxbandits.kernels.loops import each, reduced, unroll
from jaxbandits.kernels.projection import IMPOSSIBLE, floored_log

Table = Float[Array, "levels width exits"]


class Layout(NamedTuple):
    """A graph in tables of fixed shape. Every edge leads to a later level.

    Node i of a level has the number level·width + i. The source is 0, and the target comes after
    all others. A place is an entry of a flattened `Table`; the one after the last is always empty.

    Attributes:
        edges: The edge at each exit, or K where there is none.
        heads: The node that each exit leads to.
        entrances: The places of the edges into each node.
        places: The place of each edge; the empty one if the edge lies on no path.
    """

    edges: Int[np.ndarray, "levels width exits"]
    heads: Int[np.ndarray, "levels width exits"]
    entrances: Int[np.ndarray, "levels width most_in"]
    places: Int[np.ndarray, " K"]

    def table(self, scores: Float[Array, " K"]) -> Table:
        return jnp.append(scores, IMPOSSIBLE)[self.edges]

    def by_edge(self, table: Table) -> Float[Array, " K"]:
        return jnp.append(table.ravel(), 0)[self.places]


def _backward(
    layout: Layout, scores: Table, choose: Callable[..., tuple[Array, Array]], *others: Table
) -> Table:
    """`choose` maps a node's exit scores and `others` to its value and exit probabilities."""
    levels, width, _ = layout.edges.shape
    # Only the levels that an edge can reach are carried, the nearest first.
    ahead = layout.heads - width * np.arange(1, levels + 1)[:, None, None]
    ahead = np.where(layout.edges < len(layout.places), ahead, 0)

    def step(values: Float[Array, " nodes"], row: tuple[Array, ...]) -> tuple[Array, Array]:
        own, heads, *rest = row
        value, p = jax.vmap(choose)(own + _at(values, heads), *rest)
        return jnp.concatenate([value, values])[: len(values)], p

    rows = scores, jnp.asarray(ahead), *others
    return lax.scan(step, jnp.zeros(ahead.max() + 1), rows, reverse=True, unroll=unroll())[1]


def _at(values: Float[Array, " n"], places: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _soft(scores: Float[Array, " exits"]) -> tuple[Array, Array]:
    top = lax.stop_gradient(reduced(jnp.maximum, scores))
    weights = jnp.exp(scores - top)
    total = reduced(jnp.add, weights)
    return top + jnp.log(total), weights / total


def _hard(scores: Float[Array, " exits"]) -> tuple[Array, Array]:
    return scores.max(), sampling.first(scores == scores.max())


def _hard_at_random(
    scores: Float[Array, " exits"], ties: Float[Array, " exits"]
) -> tuple[Array, Array]:
    return scores.max(), sampling.break_tie(scores == scores.max(), ties)


def flows(layout: Layout, p: Table, start: Int[Array, ""] | int = 0) -> Table:
    """The probability that a walk from the node `start` takes each exit."""
    levels, width, exits = layout.edges.shape
    starts: Bool[Array, "levels width"] = jnp.arange(levels * width).reshape(levels, width) == start

    # Likewise for the levels that an edge can come from.
    tails, within = np.divmod(layout.entrances, width * exits)
    real = tails < levels
    behind = real * ((np.arange(levels)[:, None, None] - 1 - tails) * width * exits + within)

    def step(taken: Float[Array, " places"], row: tuple[Array, ...]) -> tuple[Array, Array]:
        own, entrances, is_real, is_start = row
        leaving = (reduced(jnp.add, _at(taken, entrances) * is_real) + is_start)[:, None] * own
        return jnp.concatenate([leaving.ravel(), taken])[: len(taken)], leaving

    rows = p, behind, real, starts
    return lax.scan(step, jnp.zeros(behind.max() + 1), rows, unroll=unroll())[1]


def best_path(layout: Layout, scores: Float[Array, " K"]) -> Float[Array, " K"]:
    return layout.by_edge(flows(layout, _backward(layout, layout.table(scores), _hard)))


def best_path_at_random(
    layout: Layout, scores: Float[Array, " K"], ties: Float[Array, " K"]
) -> Float[Array, " K"]:
    """Of a node's best exits, it takes the one with the smallest tie-breaking uniform."""
    choices = _backward(layout, layout.table(scores), _hard_at_random, layout.table(ties))
    return layout.by_edge(flows(layout, choices))


def exponential_weights(layout: Layout, scores: Float[Array, " K"]) -> Table:
    """The distribution ∝ exp(scores·A)."""
    return _backward(layout, layout.table(scores), _soft)


def entropic_projection(layout: Layout, scores: Float[Array, " K"]) -> Table:
    """The distribution whose flow a minimises Σ (a_e ln a_e − a_e) − scores·a, to about 1e-4.

    That objective is the one of exponential weights plus Σ_v (a_v ln a_v − a_v) over the nodes'
    flows, so its answer is exponential weights with a toll of ln a_v at each node. Whatever the
    scores, the Jacobian of this fixed point has its eigenvalues between 1 and the depth, which
    gives the heavy-ball method's constants. Any error moves the policy, and biases no estimate:
    the marginals used are always those of the distribution returned.
    """
    table, root = layout.table(scores), math.sqrt(len(layout.edges))
    rate, momentum = 4 / (root + 1) ** 2, ((root - 1) / (root + 1)) ** 2

    def step(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], None]:
        tolls, velocity = state[:2]
        p = _backward(layout, table - tolls[:, :, None], _soft)
        error = floored_log(flows(layout, p).sum(2)) - tolls
        velocity = momentum * velocity + rate * error
        return (tolls + velocity, velocity, p), None

    zeros = jnp.zeros(table.shape[:2])
    return lax.scan(step, (zeros, zeros, table), length=math.ceil(6 * root))[0][2]


@dataflow.continuous()
def with_flow(layout: Layout, flow: Float[Array, " K"]) -> Table:
    """The distribution that leaves each node in proportion to a unit flow."""
    leaving = jnp.append(flow, 0)[layout.edges]
    through = leaving.sum(2, keepdims=True)
    return leaving / jnp.where(through > 0, through, 1)


def sample(layout: Layout, p: Table, uniforms: Float[Array, " levels"]) -> Float[Array, " K"]:
    """A path meets at most one node of a level, so the level's nodes share one uniform."""
    choices = jax.vmap(jax.vmap(sampling.categorical, (0, None)))(p, uniforms)
    return layout.by_edge(flows(layout, choices))


def second_moment(layout: Layout, p: Table) -> Float[Array, "K K"]:
    """E[A Aᵀ]: the probability of one edge, times that of the other on a walk from its head."""
    mean = layout.by_edge(flows(layout, p))
    heads = np.append(layout.heads, layout.heads.dtype.type(0))[layout.places]
    ordered = mean[:, None] * each(lambda head: layout.by_edge(flows(layout, p, head)), heads)
    return ordered + ordered.T + jnp.eye(len(mean)) * mean
