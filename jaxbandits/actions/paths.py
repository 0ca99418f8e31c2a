"""The paths from a source to a target."""

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.actions.base import ActionSet, checked_marginals, checking_costs
from jaxbandits.actions.distributions import Distribution, Listed, recorded, safe_log
from jaxbandits.actions.edges import Edges, plain, read
from jaxbandits.actions.graph import Graph
from jaxbandits.kernels import dag, projection
from jaxbandits.support.alerts import warn

_MOST_NAMED = 10

_graph = functools.lru_cache(maxsize=16)(Graph)


class Paths(ActionSet):
    """Choose a path from `source` to `target` in a directed acyclic graph.

    Sub-action k is `edges[k]`, which a path follows only from its tail to its head. Edges may be
    parallel. Those on no path are never played, and a `RunWarning` names them. The paths are never
    listed.

    Args:
        edges: A list of K pairs (tail, head), whose nodes are numbers, names or tuples; or a
            networkx DiGraph or MultiDiGraph, whose edges are taken in the order of its `.edges`.
        source: The node at which every path starts.
        target: The node at which every path ends.
    """

    edges: Edges = eqx.field(static=True)
    source: Hashable = eqx.field(static=True)
    target: Hashable = eqx.field(static=True)
    K: int
    m: int

    def __init__(self, edges: Iterable[Any], source: Hashable, target: Hashable) -> None:
        given = read(edges)
        if given.is_directed is False:
            raise ValueError(
                f"edges is a networkx {type(edges).__name__}, which is undirected, and a path here "
                "follows each edge one way only. Give every edge a direction, with no cycle, and "
                "pass the DiGraph or its pairs (tail, head). To use edges both ways, take Routes."
            )
        self.edges, self.source, self.target = given.edges, plain(source), plain(target)
        self.K = len(self.edges)
        self.m = self.graph.depth[self.target]
        if unused := self.unused:
            named = ", ".join(map(repr, unused[:_MOST_NAMED])) + ", …" * (len(unused) > _MOST_NAMED)
            warn(
                f"No path from {self.source!r} to {self.target!r} uses {len(unused):,} of the "
                f"{self.K:,} edges, so they are never played: {named}. Each edge is directed, "
                "(tail, head): reverse any that is written backwards, or leave them out. The "
                "property `unused` lists them all."
            )

    @property
    def unused(self) -> Edges:
        """The edges that lie on no path from the source to the target."""
        return tuple(self.edges[k] for k in np.flatnonzero(~self.graph.used))

    @property
    def graph(self) -> Graph:
        return _graph(self.edges, self.source, self.target)

    @property
    def count(self) -> int:
        return self.graph.count

    @property
    def draws(self) -> int:
        return self.m + 1

    def listed(self) -> Float[np.ndarray, "N K"]:
        self.refuse_huge_listing()
        return self.graph.search(lambda _, paths: paths)

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        return dag.best_path(self.graph.layout, -costs)

    @checking_costs
    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        return dag.best_path_at_random(self.graph.layout, -costs, lots)

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Walk(self, dag.exponential_weights(self.graph.layout, projection.scores(costs, eta)))

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Walk(self, dag.entropic_projection(self.graph.layout, projection.scores(costs, eta)))

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        marginals = checked_marginals(marginals, 0, self.m)
        return Walk(self, dag.with_flow(self.graph.layout, marginals))

    def cover(self) -> Float[np.ndarray, "E K"]:
        return self.graph.cover

    def cover_distribution(self) -> Distribution:
        return Listed.evenly(self.cover())

    def design(self) -> Distribution:
        return Listed(*self.graph.design)

    def span(self) -> Float[np.ndarray, "K rank"]:
        return self.graph.span


class Walk(Distribution):
    """A random walk from the source."""

    actions: Paths
    chances: dag.Table

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        return dag.sample(self.actions.graph.layout, self.chances, uniforms[: self.actions.m])

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        return action @ safe_log(self.actions.graph.layout.by_edge(self.chances))

    def mean(self) -> Float[Array, " K"]:
        layout = self.actions.graph.layout
        return layout.by_edge(dag.flows(layout, self.chances))

    def pair_moments(self) -> Float[Array, " pairs"]:
        moment = dag.second_moment(self.actions.graph.layout, self.chances)
        return moment[np.triu_indices(self.actions.K)]
