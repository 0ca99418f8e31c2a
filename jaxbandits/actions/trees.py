"""The spanning trees of a graph."""

import decimal
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions.base import ActionSet, checking_costs
from jaxbandits.actions.distributions import Distribution, Listed, recorded, safe_log
from jaxbandits.actions.edges import Edges, numbered, read
from jaxbandits.kernels import projection, spanning
from jaxbandits.support.lazy import scipy

_numbered = functools.lru_cache(maxsize=16)(numbered)


class SpanningTrees(ActionSet):
    """Choose edges that join all the nodes of a connected graph, with no cycle.

    Sub-action k is `edges[k]`. Edges may be parallel, and one from a node to itself is never
    played. `count` is exact up to 10¹⁰, and has about ten digits beyond.

    Args:
        edges: A list of K unordered pairs of nodes with any names; or a networkx Graph or
            MultiGraph, whose edges are taken in the order of its `.edges`.

    >>> triangle = SpanningTrees([("a", "b"), ("b", "c"), ("a", "c")])
    >>> triangle.count, triangle.minimise(jnp.array([0.2, 0.5, 0.1])).tolist()
    (3, [1.0, 0.0, 1.0])
    """

    edges: Edges = eqx.field(static=True)
    K: int
    m: int

    def __init__(self, edges: Iterable[Any]) -> None:
        given = read(edges)
        if given.is_directed:
            raise ValueError(
                f"edges is a networkx {type(edges).__name__}, which is directed, and the edges of "
                "a spanning tree are not. Pass graph.to_undirected()."
            )
        self.edges = given.edges
        numbers, ends = _numbered(self.edges)
        self.K, self.m = len(self.edges), len(numbers) - 1
        parts, nodes = _parts(ends, self.m + 1), list(numbers)
        joined = {node for node, part in zip(nodes, parts, strict=True) if part == parts[0]}
        if apart := [node for node in (*nodes, *given.nodes) if node not in joined]:
            raise ValueError(
                f"edges is disconnected, so it has no spanning tree: nothing leads from "
                f"{nodes[0]!r} to {apart[0]!r}. Add an edge, or keep one component."
            )
        if not self.m:
            raise ValueError("edges has only one node: a spanning tree needs at least two.")

    @property
    def ends(self) -> Int[np.ndarray, "2 K"]:
        return _numbered(self.edges)[1]

    @property
    def count(self) -> int:
        return _once(_count, self)

    @property
    def draws(self) -> int:
        return self.m + 1

    def listed(self) -> Float[np.ndarray, "N K"]:
        self.refuse_huge_listing()
        return _once(_listed, self)

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        return self.minimise_at_random(costs, jnp.zeros(self.K))

    @checking_costs
    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        return spanning.cheapest(self.m, self.ends, jnp.asarray(costs, float), lots)

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Determinantal(self, spanning.cuts(self.m, self.ends, projection.scores(costs, eta)))

    def cover(self) -> Float[np.ndarray, "E K"]:
        return _once(ActionSet.cover, self)

    def span(self) -> Float[np.ndarray, "K rank"]:
        return _once(ActionSet.span, self)

    def design(self) -> Distribution:
        return Listed(*_once(ActionSet._searched_design, self))


class Determinantal(Distribution):
    """Spanning trees, with the probabilities that `spanning.cuts` gives them."""

    actions: SpanningTrees
    cuts: Float[Array, "m K"]

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        return spanning.sample(self.actions.ends, self.cuts, uniforms[: self.actions.m])

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        factor = jnp.linalg.cholesky((self.cuts * action) @ self.cuts.T)
        return 2 * safe_log(jnp.diagonal(factor)).sum()

    def mean(self) -> Float[Array, " K"]:
        return jnp.square(self.cuts).sum(0)

    def pair_moments(self) -> Float[Array, " pairs"]:
        (e, f), mean = np.triu_indices(self.actions.K), self.mean()
        return jnp.where(e == f, mean[e], mean[e] * mean[f] - (self.cuts.T @ self.cuts)[e, f] ** 2)


@functools.lru_cache(maxsize=48)
def _once(method: Any, trees: SpanningTrees) -> Any:
    return method(trees)


def _parts(ends: Int[np.ndarray, "2 n"], nodes: int) -> Int[np.ndarray, " nodes"]:
    """A label for each node's component."""
    graph = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (nodes, nodes))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _count(trees: SpanningTrees) -> int:
    """By Kirchhoff's theorem."""
    tails, heads = np.arange(1, trees.m + 1)[:, None] == trees.ends[:, None]
    incidence = np.subtract(tails, heads, dtype=float)
    return round(decimal.Decimal(np.linalg.slogdet(incidence @ incidence.T)[1]).exp())


def _listed(trees: SpanningTrees) -> Float[np.ndarray, "N K"]:
    return np.array([np.isin(np.arange(trees.K), tree) for tree in _each_tree(trees)], float)


def _each_tree(trees: SpanningTrees) -> Iterator[list[int]]:
    """Each edge in turn is taken if it closes no cycle, and left if the later ones still span."""
    waiting: list[tuple[int, np.ndarray, list[int]]] = [(0, np.arange(trees.m + 1), [])]
    while waiting:
        k, parts, taken = waiting.pop()
        if len(taken) == trees.m:
            yield taken
            continue
        one, other = parts[trees.ends[:, k]]
        if one == other or np.ptp(_parts(parts[trees.ends[:, k + 1 :]], len(parts))[parts]) == 0:
            waiting.append((k + 1, parts, taken))
        if one != other:
            waiting.append((k + 1, np.where(parts == one, other, parts), [*taken, k]))
