"""The paths from a source to a target."""

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbandits import checks
from jaxbandits.actions.base import MOST_SUBACTIONS, ActionSet
from jaxbandits.actions.distributions import Distribution, Listed
from jaxbandits.actions.graph import Edges, Graph
from jaxbandits.kernels import dag, projection

_graph = functools.lru_cache(maxsize=16)(Graph)


class Paths(ActionSet):
    """Choose a path from `source` to `target` in a directed acyclic graph.

    Sub-action k is `edges[k]`, a pair (tail, head) of numbers, names or tuples. Edges may be
    parallel, and one that lies on no path is never played. The paths are never listed.
    """

    edges: Edges = eqx.field(static=True)
    source: Hashable = eqx.field(static=True)
    target: Hashable = eqx.field(static=True)
    K: int
    m: int

    def __init__(self, edges: Iterable[Any], source: Hashable, target: Hashable) -> None:
        pairs = _plain(list(checks.instance("edges", edges, Iterable, "[(0, 1), (1, 2)]")))
        self.K = checks.whole_number("The number of edges", len(pairs), 1, MOST_SUBACTIONS)
        for k, pair in enumerate(pairs):
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise ValueError(f"edges[{k}] must be a pair (tail, head), got {pair!r}.")
        self.edges, self.source, self.target = pairs, _plain(source), _plain(target)
        self.m = _graph(self.edges, self.source, self.target).depth[self.target]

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

    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        return dag.best_path(self.graph.layout, -costs)

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Walk(self, dag.exponential_weights(self.graph.layout, projection.scores(costs, eta)))

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Walk(self, dag.entropic_projection(self.graph.layout, projection.scores(costs, eta)))

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        return Walk(self, dag.with_flow(self.graph.layout, marginals))

    def cover(self) -> Float[np.ndarray, "E K"]:
        return self.graph.cover

    def cover_distribution(self) -> Distribution:
        return Listed(self.cover(), np.full(len(self.cover()), 1 / len(self.cover())))

    def design(self) -> Distribution:
        return Listed(*self.graph.design)

    def span(self) -> Float[np.ndarray, "K rank"]:
        return self.graph.span


class Walk(Distribution):
    """A random walk from the source."""

    actions: Paths
    chances: dag.Table

    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        return dag.sample(self.actions.graph.layout, self.chances, uniforms[: self.actions.m])

    def mean(self) -> Float[Array, " K"]:
        layout = self.actions.graph.layout
        return layout.by_edge(dag.flows(layout, self.chances))

    def pair_moments(self) -> Float[Array, " pairs"]:
        return dag.second_moment(self.actions.graph.layout, self.chances)[
            np.triu_indices(self.actions.K)
        ]


def _plain(value: Any) -> Any:
    """Nested lists and arrays as tuples of Python values."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
