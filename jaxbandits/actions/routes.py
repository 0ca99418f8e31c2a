"""The simple paths of a graph that may have cycles."""

import functools
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions.base import MOST_SUBACTIONS, ActionSet, NotOffered, checking_costs
from jaxbandits.actions.edges import Edges, plain, read
from jaxbandits.actions.network import Arc, Network
from jaxbandits.actions.paths import Paths
from jaxbandits.kernels import shortest
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy

MOST_EDGES = 200_000
_DENSE = ("cover", "span")  # tables of up to K × K numbers

_network = functools.lru_cache(maxsize=16)(Network)


class Routes(ActionSet):
    """Choose a path from `source` to `target` that meets no node twice. The graph may have cycles.

    Sub-action k is `edges[k]`. `m` is a bound: one less than the number of nodes in reach.

    With cycles, the cheapest route under negative costs is NP-hard to find, so learners raise their
    costs to 0. `minimise` itself is exact unless a cycle has a negative total.

    Args:
        edges: A list of K pairs (tail, head), whose nodes have any names; or a networkx graph,
            whose edges are taken in the order of its `.edges`.
        source: The node at which every path starts.
        target: The node at which every path ends.
        two_way: Whether an edge may be travelled either way, while still being one sub-action. This
            always holds for an undirected networkx graph.
        no_through: The nodes at which a route may start or end, but through which it may not pass.
            By default there are none.

    >>> roads = Routes([("a", "b"), ("b", "c"), ("c", "b"), ("a", "c"), ("b", "d")], "a", "d")
    >>> roads.minimise(jnp.array([5.0, 0.0, 0.0, 1.0, 1.0])).tolist()
    [0.0, 0.0, 1.0, 1.0, 1.0]
    """

    edges: Edges = eqx.field(static=True)
    source: Hashable = eqx.field(static=True)
    target: Hashable = eqx.field(static=True)
    two_way: bool = eqx.field(static=True)
    no_through: tuple[Hashable, ...] = eqx.field(static=True)
    K: int
    m: int
    failure: ClassVar[str] = (
        "Routes gives NaN for costs with a negative cycle. Keep the mean losses at least 0, and in "
        "a learner of your own minimise actions.admissible(costs)."
    )

    def __init__(
        self,
        edges: Iterable[Any],
        source: Hashable,
        target: Hashable,
        two_way: bool = False,
        no_through: Iterable[Hashable] = (),
    ) -> None:
        given = read(edges, MOST_EDGES)
        self.edges, self.source, self.target = given.edges, plain(source), plain(target)
        self.two_way = bool(two_way) or given.is_directed is False
        if isinstance(no_through, str):
            raise TypeError(f"no_through must be a list of nodes, as in [{no_through!r}].")
        self.no_through = plain(list(checks.instance("no_through", no_through, Iterable, "[1, 2]")))
        self.K, self.m = len(self.edges), len(self.network.nodes) - 1

    @property
    def network(self) -> Network:
        return _network(self.edges, self.source, self.target, self.two_way, self.no_through)

    @property
    def negative_costs(self) -> bool:
        return not self.network.has_cycle

    def offers(self, geometry: str) -> bool:
        """Counting routes is hard, so they have a number and a list only where they are few."""
        if geometry in ("count", "listed"):
            return self.K <= MOST_SUBACTIONS and self.network.paths is not None
        return super().offers(geometry) and (geometry not in _DENSE or self.K <= MOST_SUBACTIONS)

    @property
    def count(self) -> int:
        self._require("count")
        return len(self.network.paths or ())

    def _require(self, geometry: str) -> None:
        if not self.offers(geometry):
            raise self.lack(geometry)

    def lack(self, geometry: str) -> NotOffered:
        if geometry in _DENSE:
            return NotOffered(f"Routes has a {geometry} only up to {MOST_SUBACTIONS:,} edges.")
        fix = " routes.acyclic(lengths) does." * (geometry != "regularised_leader")
        return NotOffered(f"{super().lack(geometry)}{fix}")

    def listed(self) -> Float[np.ndarray, "N K"]:
        self._require("listed")
        return self.network.listed

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        route = shortest.path(self.network.entrances, costs := jnp.asarray(costs, float))
        if not isinstance(route, jax.core.Tracer) and np.isnan(route[0]):
            least = int(np.argmin(costs))
            if costs[least] < 0:
                raise ValueError(
                    f"costs has a negative cycle, and the cheapest route is then NP-hard to find: "
                    f"the edge {self.edges[least]!r} costs {costs[least]:g}. Give costs of at "
                    "least 0, or use routes.acyclic(lengths), which takes any."
                )
            raise ValueError("costs leaves no route with a finite total. Give finite costs.")
        return route

    def cover(self) -> Float[np.ndarray, "E K"]:
        """Where the routes are too many to list, it may miss an edge that only long ones use."""
        self._require("cover")
        return self.network.cover

    def span(self) -> Float[np.ndarray, "K rank"]:
        """Where the routes are too many to list, it may miss a direction that few of them take."""
        self._require("span")
        if self.network.paths is None:
            return scipy.linalg.orth(np.hstack([super().span(), self.cover().T]))
        return scipy.linalg.orth(self.listed().T)

    def acyclic(self, lengths: Float[ArrayLike, " K"] | list) -> Paths:
        """The routes that always move nearer to the target, by these lengths of the edges.

        Its sub-actions are the edges that they use, in this set's order: `acyclic_edges` numbers
        them. It holds a shortest route, takes any costs, and offers what `Paths` does.
        """
        arcs = self._nearer(lengths)
        return Paths([(arc.tail, arc.head) for arc in arcs], self.source, self.target)

    def acyclic_edges(self, lengths: Float[ArrayLike, " K"] | list) -> Int[np.ndarray, " kept"]:
        """For each sub-action of `acyclic(lengths)`, its number in this set."""
        return np.array([arc.edge for arc in self._nearer(lengths)])

    def _nearer(self, lengths: Float[ArrayLike, " K"] | list) -> list[Arc]:
        lengths = checks.finite_array("lengths", lengths, "K")
        if len(lengths) != self.K:
            raise ValueError(
                f"lengths must have a number for each of the {self.K} edges, got {len(lengths)}."
            )
        checks.refuse_entries("lengths", lengths, lengths < 0, "must be at least 0")
        return self.network.nearer(lengths)
