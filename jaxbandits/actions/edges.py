"""Reads a graph's directed edges from what a user has: pairs, an array, or a networkx graph."""

from collections.abc import Hashable, Iterable
from typing import Any

from jaxbandits.actions.base import MOST_SUBACTIONS
from jaxbandits.support import checks

Edges = tuple[tuple[Hashable, Hashable], ...]

_UNDIRECTED_VIEWS = ("EdgeView", "EdgeDataView", "MultiEdgeView", "MultiEdgeDataView")


def directed_edges(edges: Any) -> Edges:
    """The pairs (tail, head), in the order given."""
    if any(kind.__module__.startswith("networkx.") for kind in type(edges).__mro__):
        edges = _from_networkx(edges)
    pairs = plain(list(checks.instance("edges", edges, Iterable, "[(0, 1), (1, 2)]")))
    checks.whole_number("The number of edges", len(pairs), 1, MOST_SUBACTIONS)
    for k, pair in enumerate(pairs):
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"edges[{k}] must be a pair (tail, head), got {pair!r}.")
    return pairs


def _from_networkx(given: Any) -> Iterable[Any]:
    kind, is_graph = type(given).__name__, hasattr(given, "is_directed")
    if kind in _UNDIRECTED_VIEWS or (is_graph and not given.is_directed()):
        raise ValueError(
            f"edges is a networkx {kind}, which is undirected, and a path here follows each edge "
            "one way only. Give every edge a direction, with no cycle, and pass the DiGraph or its "
            "pairs (tail, head). To use edges both ways, list the routes as the rows of Explicit."
        )
    if not is_graph and "Edge" not in kind:
        raise TypeError(f"edges is a networkx {kind}: pass the DiGraph itself, or its .edges.")
    view = given.edges if is_graph else given
    return view() if callable(view) else view  # called, a multigraph's view leaves out its keys


def plain(value: Any) -> Any:
    """Nested lists and arrays as tuples of Python values."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value
