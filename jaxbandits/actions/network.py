"""What is worked out once, on the host, about the simple paths of a graph with cycles."""

import functools
import graphlib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.actions.base import MOST_LISTED_ACTIONS
from jaxbandits.actions.edges import Edges, require_node
from jaxbandits.kernels.shortest import Entrances

_LARGEST_TABLE = 2_000_000
_MOST_STEPS = 300_000  # of the search that lists the paths


class Arc(NamedTuple):
    """One way to travel an edge."""

    edge: int
    tail: Hashable
    head: Hashable


Exits = dict[Hashable, list[Arc]]


class Network:
    """The arcs that lie on a walk from `source` to `target` which passes through neither.

    Attributes:
        nodes: The source, those that such arcs touch, and the target.
    """

    def __init__(
        self, edges: Edges, source: Hashable, target: Hashable, two_way: bool, closed: tuple
    ) -> None:
        self.K, self.source, self.target = len(edges), source, target
        known = {node for edge in edges for node in edge}
        require_node("source", source, known)
        require_node("target", target, known)
        for node in closed:
            require_node("One of no_through", node, known)
        no_exit, no_entry = {target, *closed} - {source}, {source, *closed} - {target}
        arcs = [
            Arc(k, tail, head)
            for k, edge in enumerate(edges)
            for tail, head in (edge, edge[::-1])[: 1 + two_way]
            if not (tail in no_exit or head in no_entry or tail == head)
        ]
        after, before = _tree(_exits(arcs), source), _tree(_exits(_reversed(arcs)), target)
        if source == target or target not in after:
            rules = " Each edge is directed, (tail, head)." * (not two_way)
            rules += " A zone, in no_through, may only start or end a route." * bool(closed)
            raise ValueError(
                f"target {target!r} is unreachable from source {source!r}: no path of one edge or "
                "more leads there." + rules
            )
        self.arcs = [arc for arc in arcs if arc.tail in after and arc.head in before]
        self.exits, self.entries = _exits(self.arcs), _exits(_reversed(self.arcs))
        self.nodes = [*(node for node in after if node in before and node != target), target]
        self.entrances = self._entrances()

    def _entrances(self) -> Entrances:
        shape = len(self.nodes), max(map(len, self.entries.values()))
        if shape[0] * shape[1] > _LARGEST_TABLE:
            raise ValueError(
                f"edges is too irregular: nodes × the most edges into a node is past the limit of "
                f"{_LARGEST_TABLE:,}. Use a smaller graph."
            )
        number = {node: i for i, node in enumerate(self.nodes)}
        edges, tails = np.full(shape, self.K, np.int32), np.zeros(shape, np.int32)
        for node, arcs in self.entries.items():
            for i, arc in enumerate(arcs):
                edges[number[node], i], tails[number[node], i] = arc.edge, number[arc.head]
        return Entrances(edges, tails)

    @functools.cached_property
    def has_cycle(self) -> bool:
        heads = {node: [arc.head for arc in arcs] for node, arcs in self.exits.items()}
        try:
            graphlib.TopologicalSorter(heads).prepare()
        except graphlib.CycleError:
            return True
        return False

    def _actions(self, paths: list[list[Arc]]) -> Float[np.ndarray, "n K"]:
        table = np.zeros((len(paths), self.K))
        for row, path in zip(table, paths, strict=True):
            row[[arc.edge for arc in path]] = 1
        return table

    @functools.cached_property
    def paths(self) -> list[list[Arc]] | None:
        """All of them, or None if there are too many to list, or the search is too long."""
        found: list[list[Arc]] = []
        path: list[Arc] = []
        visited: set[Hashable] = set()
        untried = [iter(self.exits[self.source])]
        for _ in range(_MOST_STEPS):
            if (arc := next(untried[-1], None)) is None:
                if not path:
                    return found
                untried.pop()
                visited.remove(path.pop().head)
            elif arc.head == self.target:
                found.append([*path, arc])
                if len(found) > MOST_LISTED_ACTIONS:
                    break
            elif arc.head not in visited:
                path.append(arc)
                visited.add(arc.head)
                untried.append(iter(self.exits[arc.head]))
        return None

    @functools.cached_property
    def listed(self) -> Float[np.ndarray, "N K"]:
        return self._actions(self.paths or [])

    @functools.cached_property
    def cover(self) -> Float[np.ndarray, "E K"]:
        """For each edge not yet covered, the path with the fewest edges that is found through it.

        To find such a path is NP-hard. Unless all are listed, two searches try, and may both fail.
        """
        paths: list[list[Arc]] = []
        covered: set[int] = set()
        listed = {arc: path for path in sorted(self.paths or [], key=len)[::-1] for arc in path}
        for arc in self.arcs:
            if arc.edge in covered:
                continue
            if path := listed.get(arc) if self.paths else self._through(arc):
                paths.append(path)
                covered.update(one.edge for one in path)
        return self._actions(paths)

    def _through(self, arc: Arc) -> list[Arc] | None:
        legs = [(self.source, arc.tail), (arc.head, self.target)]
        for (start, end), (later, last) in (legs, legs[::-1]):
            if (first := _way(self.exits, start, end, {later, last})) is not None:
                taken = {start, *(one.head for one in first)}
                if (second := _way(self.exits, later, last, taken)) is not None:
                    return [*first, arc, *second]
        return None

    def nearer(self, lengths: Float[np.ndarray, " K"]) -> list[Arc]:
        """The arcs that paths use if they always move nearer to the target.

        Along an edge of length 0 nothing is nearer, so there the fewer edges to go decide.
        """
        far: dict[Hashable, tuple[float, int]] = {}
        order = itertools.count()  # nodes need not be comparable
        waiting = [(0.0, 0, next(order), self.target)]
        while waiting:
            distance, steps, _, node = heapq.heappop(waiting)
            if node not in far:
                far[node] = distance, steps
                for arc in self.entries.get(node, ()):
                    further = distance + lengths[arc.edge]
                    heapq.heappush(waiting, (further, steps + 1, next(order), arc.head))

        def is_nearer(arc: Arc) -> bool:
            (tail, _), (head, _) = ends = far[arc.tail], far[arc.head]
            return head < tail if head + lengths[arc.edge] > head else ends[1] < ends[0]

        kept = list(filter(is_nearer, self.arcs))
        reached = _tree(_exits(kept), self.source)
        return [arc for arc in kept if arc.tail in reached]


def _reversed(arcs: Iterable[Arc]) -> list[Arc]:
    return [Arc(arc.edge, arc.head, arc.tail) for arc in arcs]


def _exits(arcs: Iterable[Arc]) -> Exits:
    exits = defaultdict(list)
    for arc in arcs:
        exits[arc.tail].append(arc)
    return dict(exits)


def _tree(exits: Exits, start: Hashable, avoided: Collection = ()) -> dict[Hashable, Arc | None]:
    """Breadth first: the nodes reached, each with the arc that led to it."""
    reached: dict[Hashable, Arc | None] = {start: None}
    queue = [start]
    for node in queue:
        for arc in exits.get(node, ()):
            if arc.head not in reached and arc.head not in avoided:
                reached[arc.head] = arc
                queue.append(arc.head)
    return reached


def _way(exits: Exits, start: Hashable, end: Hashable, avoided: Collection) -> list[Arc] | None:
    if start in avoided or end not in (reached := _tree(exits, start, avoided)):
        return None
    way = []
    while (arc := reached[end]) is not None:
        way.append(arc)
        end = arc.tail
    return way
