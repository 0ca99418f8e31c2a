"""Reads a graph's edges from what a user has: pairs, an array, or a networkx graph."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxbandits.actions.base import MOST_SUBACTIONS
from jaxbandits.support import checks

Edges = tuple[tuple[Hashable, Hashable], ...]

_UNDIRECTED_VIEWS = ("EdgeView", "EdgeDataView", "MultiEdgeView", "MultiEdgeDataView")


class Given(NamedTuple):
    """The pairs in the order given. Only networkx says if they are directed, or has lone nodes."""

    edges: Edges
    is_directed: bool | None = None
    nodes: tuple[Hashable, ...] = ()


def read(edges: Any, most: int = MOST_SUBACTIONS) -> Given:
    if not any(kind.__module__.startswith("networkx.") for kind in type(edges).__mro__):
        return Given(_pairs(edges, most))
    kind, is_graph = type(edges).__name__, hasattr(edges, "is_directed")
    if not is_graph and "Edge" not in kind:
        raise TypeError(
            f"edges is a networkx {kind}: pass the DiGraph or Graph itself, or its .edges."
        )
    view = edges.edges if is_graph else edges
    pairs = _pairs(view() if callable(view) else view, most)  # called, a multigraph's has no keys
    if is_graph:
        return Given(pairs, edges.is_directed(), plain(list(edges)))
    return Given(pairs, kind not in _UNDIRECTED_VIEWS)


def _pairs(edges: Any, most: int) -> Edges:
    pairs = plain(list(checks.instance("edges", edges, Iterable, "[(0, 1), (1, 2)]")))
    checks.whole_number("The number of edges", len(pairs), 1, most)
    for k, pair in enumerate(pairs):
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"edges[{k}] must be a pair (tail, head), got {pair!r}.")
    return pairs


def numbered(edges: Edges) -> tuple[dict[Hashable, int], Int[np.ndarray, "2 K"]]:
    """A number for each node, in the order met, and those of each edge's tail and head."""
    nodes = dict.fromkeys(node for edge in edges for node in edge)
    numbers = {node: i for i, node in enumerate(nodes)}
    return numbers, np.array([[numbers[node] for node in edge] for edge in edges], np.int32).T


def require_node(name: str, node: Hashable, nodes: Iterable[Hashable]) -> None:
    if node not in nodes:
        raise ValueError(f"{name} is {node!r}, which is on none of the edges.")


def plain(value: Any) -> Any:
    """Nested lists and arrays as tuples of Python values."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value
