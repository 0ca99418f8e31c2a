"""What is worked out once, on the host, about the paths of a directed acyclic graph."""

import functools
import graphlib
from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy as np
from jaxtyping import Float

from jaxbandits.actions.edges import Edges, require_node
from jaxbandits.kernels import dag, designs
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy

_LARGEST_LAYOUT = 2_000_000
_BEAM = 256


def grid_edges(rows: int, columns: int) -> list[tuple[int, int]]:
    """The rightward and downward edges of a grid of nodes, numbered row by row from 0.

    Args:
        rows: The number of rows of nodes.
        columns: The number of columns of nodes.
    """
    rows = checks.whole_number("rows", rows, 1, 1000)
    columns = checks.whole_number("columns", columns, 1, 1000)
    right = [(v, v + 1) for v in range(rows * columns) if (v + 1) % columns]
    return right + [(v, v + columns) for v in range((rows - 1) * columns)]


class Graph:
    """The part of a graph that lies on paths from `source` to `target`.

    Attributes:
        exits: For each node but the target, in topological order, its (edge number, head) pairs.
        depth: The most edges on a path from the source to each node.
        count: The number of paths.
        used: Whether each edge lies on a path.
    """

    def __init__(self, edges: Edges, source: Hashable, target: Hashable) -> None:
        self.K, self.source, self.target = len(edges), source, target
        tails, exits = defaultdict(list), defaultdict(list)
        for k, (tail, head) in enumerate(edges):
            tails[head].append(tail)
            exits[tail].append((k, head))
        try:
            order = list(graphlib.TopologicalSorter(tails).static_order())
        except graphlib.CycleError as error:
            cycle = " → ".join(map(repr, error.args[1]))
            raise ValueError(
                f"edges must have no cycle, but has {cycle}. Each edge is directed, (tail, head): "
                "remove or reverse one of these, or use Routes, which allows cycles."
            ) from None
        require_node("source", source, order)
        require_node("target", target, order)

        onward = {target: 1}  # the number of paths from each node
        for node in reversed(order):
            onward.setdefault(node, sum(onward[head] for _, head in exits[node]))
        if source == target or not onward[source]:
            raise ValueError(
                f"target {target!r} is unreachable from source {source!r}: no path of one edge or "
                "more leads there. Each edge is directed, (tail, head)."
            )
        self.count, self.depth = onward[source], {source: 0}
        self.exits: dict[Hashable, list[tuple[int, Hashable]]] = {}
        for node in order:
            if node in self.depth and node != target:
                self.exits[node] = [(k, head) for k, head in exits[node] if onward[head]]
                for _, head in self.exits[node]:
                    self.depth[head] = max(self.depth.get(head, 0), self.depth[node] + 1)
        # JAX remembers an int64 table as int32, and then fails on it once float64 is enabled.
        self.layout = dag.Layout(*(table.astype(np.int32) for table in self._layout()))
        self.used = self.layout.places < self.layout.edges.size

    def _layout(self) -> dag.Layout:
        levels: list[list[Hashable]] = [[] for _ in range(self.depth[self.target])]
        for node in self.exits:
            levels[self.depth[node]].append(node)
        width, most_out = max(map(len, levels)), max(map(len, self.exits.values()))
        number = {
            node: j * width + i for j, level in enumerate(levels) for i, node in enumerate(level)
        }
        nodes = number[self.target] = len(levels) * width
        arriving = defaultdict(list)
        for node, exits in self.exits.items():
            for i, (k, head) in enumerate(exits):
                arriving[number[head]].append((k, number[node] * most_out + i))
        most_in = max((len(each) for head, each in arriving.items() if head < nodes), default=1)
        if nodes * max(most_in, most_out) > _LARGEST_LAYOUT:
            raise ValueError(
                f"edges is too irregular: levels × nodes a level × edges a node is past the limit "
                f"of {_LARGEST_LAYOUT:,}. Use a smaller graph."
            )
        empty = nodes * most_out
        edges, heads = np.full(empty, self.K), np.full(empty, nodes)
        entrances, places = np.full((nodes, most_in), empty), np.full(self.K, empty)
        for head, pairs in arriving.items():
            for i, (k, place) in enumerate(pairs):
                edges[place], heads[place], places[k] = k, head, place
                if head < nodes:
                    entrances[head, i] = place
        by_level = (table.reshape(len(levels), width, -1) for table in (edges, heads, entrances))
        return dag.Layout(*by_level, places)  # type: ignore[call-arg]

    def search(
        self, prune: Callable[[Hashable, Float[np.ndarray, "n K"]], Float[np.ndarray, "kept K"]]
    ) -> Float[np.ndarray, "found K"]:
        """Extend paths from the source, keeping at each node only those that `prune` returns."""
        arrived = defaultdict(list, {self.source: [np.zeros((1, self.K))]})
        for node, exits in self.exits.items():
            paths = prune(node, np.concatenate(arrived.pop(node)))
            for k, head in exits:
                arrived[head].append(paths + (np.arange(self.K) == k))
        return prune(self.target, np.concatenate(arrived[self.target]))

    def _best(self, gains: Float[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
        return self.search(lambda _, paths: paths[[(paths @ gains).argmax()]])[0]

    @functools.cached_property
    def cover(self) -> Float[np.ndarray, "E K"]:
        """Greedily, the path with the most edges not yet covered."""
        paths, missing = [], self.used.astype(float)
        while missing.any():
            paths.append(self._best(missing))
            missing = missing * (1 - paths[-1])
        return np.array(paths)

    @functools.cached_property
    def span(self) -> Float[np.ndarray, "K rank"]:
        """The flows that every inner node conserves."""
        balance: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros(self.K))
        for node, exits in self.exits.items():
            for k, head in exits:
                balance[node][k], balance[head][k] = 1, -1
        inner = [row for node, row in balance.items() if node not in (self.source, self.target)]
        unused = np.eye(self.K)[self.cover.max(0) == 0]
        return scipy.linalg.null_space(np.vstack([np.zeros(self.K), *inner, unused]))

    @functools.cached_property
    def design(self) -> tuple[Float[np.ndarray, "n K"], Float[np.ndarray, " n"]]:
        """The paths and weights of a Kiefer-Wolfowitz design, by column generation.

        The paths of greatest leverage are sought by beam search, which is exhaustive up to 256
        paths. Beyond that it is a heuristic, as maximising a quadratic over paths is hard.
        """
        return designs.by_search(
            self._spanning_paths(), self.span, lambda _, whitener: self._longest(whitener)
        )

    def _spanning_paths(self) -> Float[np.ndarray, "rank K"]:
        """Each is the path that reaches furthest in a direction that the earlier ones miss."""
        paths, missed = [], self.span
        while missed.shape[1]:
            direction = missed[:, 0]
            extremes = self._best(direction), self._best(-direction)
            paths.append(max(extremes, key=lambda a: abs(a @ direction)))
            missed = missed @ scipy.linalg.null_space((paths[-1] @ missed)[None])
        return np.array(paths)

    def _longest(self, whitener: Float[np.ndarray, "K rank"]) -> Float[np.ndarray, "n K"]:
        """Paths of great ‖A whitener‖. A partial path is judged with the mean way to finish it."""
        ahead = {self.target: np.zeros(whitener.shape[1])}
        for node, exits in reversed(self.exits.items()):
            ahead[node] = np.mean([whitener[k] + ahead[head] for k, head in exits], axis=0)

        def prune(node: Hashable, paths: Float[np.ndarray, "n K"]) -> Float[np.ndarray, "kept K"]:
            return paths[np.argsort(np.square(paths @ whitener + ahead[node]).sum(1))[-_BEAM:]]

        return self.search(prune)
