"""A graph, with each edge's share of play."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import FancyArrowPatch

from jaxbandits.actions import Paths, Routes, SpanningTrees
from jaxbandits.actions.edges import numbered
from jaxbandits.game import environment
from jaxbandits.game.environment import Environment
from jaxbandits.identity.description import describe
from jaxbandits.plots import style
from jaxbandits.results.measurements import among
from jaxbandits.results.records import HISTORY, Manifest
from jaxbandits.support import checks, labels
from jaxbandits.support.lazy import scipy

_MOST_NAMED = 40  # nodes
_MOST_LAID_OUT = 3000
_FAINT = 0.01  # the share below which an edge is drawn as unused
_SHADES = colors.ListedColormap(colormaps["YlOrRd"](np.linspace(0.3, 1, 128)))


def network(
    result: Any,
    env: Environment,
    learner: str | None = None,
    *,
    positions: Mapping[Any, Sequence[float]] | None = None,
    context: int | None = None,
    start: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """Each edge of `env`'s graph, as thick and dark as its share of the sound seeds' rounds.

    Args:
        result: From a run with `history=True`.
        learner: A run's name, if there are several.
        positions: Each node's (x, y). By default the nodes are laid out by their distances.
        context: Count only the rounds that show this row of finite contexts.
        start: The first round to count.
    """
    if not isinstance(getattr(result, "_manifest", None), Manifest):
        raise TypeError(f"result must be what jb.simulate returns, got {type(result).__name__}.")
    if not isinstance(graph := environment.checked(env).actions, Paths | Routes | SpanningTrees):
        raise ValueError(
            f"env must be on a graph: Paths, Routes or SpanningTrees. Its actions are "
            f"{type(graph).__name__}."
        )
    name, shares = play_shares(result, env, learner, context, start)
    numbers, ends = numbered(graph.edges)
    places = _laid_out(ends) if positions is None else _given(positions, numbers)
    is_directed = isinstance(graph, Paths) or (isinstance(graph, Routes) and not graph.two_way)
    is_small = len(numbers) <= _MOST_NAMED
    ax = style.axes_or_new(ax)

    for k, bend in enumerate(_bends(ends)):
        is_used = shares[k] >= _FAINT
        arrow = FancyArrowPatch(
            *map(tuple, places[ends[:, k]]),
            arrowstyle="-|>" if is_directed and is_used else "-",
            connectionstyle=f"arc3,rad={bend}",
            color=_SHADES(shares[k]) if is_used else "0.82",
            linewidth=1 + 2.5 * shares[k] if is_used else 0.6,
            mutation_scale=8 if is_small else 3,
            shrinkA=6 * is_small,
            shrinkB=6 * is_small,
            zorder=1 + shares[k],
        )
        ax.add_artist(arrow)
    termini = () if isinstance(graph, SpanningTrees) else (graph.source, graph.target)
    for node in numbers if is_small else termini:
        face, ink = ("black", "white") if node in termini else ("white", "black")
        box = {"boxstyle": "round,pad=0.2", "facecolor": face, "edgecolor": "0.4", "linewidth": 0.6}
        look: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7, "zorder": 3}
        x, y = places[numbers[node]]
        style.as_text([ax.text(x, y, str(node), color=ink, bbox=box, **look)])
    ax.update_datalim(places)
    ax.autoscale_view()
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    title = labels.joined(name, f", context {context}" * (context is not None))
    style.as_labels([ax.set_title(title)], [title])
    scale = ScalarMappable(colors.Normalize(0, 1), _SHADES)
    percent = ticker.PercentFormatter(1)
    ax.figure.colorbar(scale, ax=ax, label="Share of rounds", format=percent, shrink=0.7)
    return ax


def play_shares(
    result: Any, env: Environment, learner: str | None, context: int | None, start: int
) -> tuple[str, Float[np.ndarray, " K"]]:
    """A run's name, and the share of the rounds counted in which it played each sub-action."""
    if result.environments:
        raise ValueError(
            f"result has several environments. Pick one: result[{result.environments[0]!r}]."
        )
    measured = result._parts[None]
    if learner is None and len(measured.names) > 1:
        raise ValueError(f"This result has several runs. Give learner as one of {measured.names}.")
    (name,) = among([learner or measured.names[0]], measured.names)
    record = measured.records[measured.names.index(name)]
    if (actions := record.arrays.get(HISTORY + "action")) is None:
        raise ValueError("result has no actions to count. Run jb.simulate with history=True.")
    if result.provenance["environment"]["actions"] != describe(env.actions):
        raise ValueError(
            "env has another graph than result, or its edges in another order. Give the "
            "environment that was run."
        )
    rounds = np.arange(1, actions.shape[1] + 1)
    start = checks.whole_number("start", start, 1, len(rounds))
    last = np.where(measured.failed(record), 0, record.reached)[:, None]
    counted = (start <= rounds) & (rounds <= last)
    if context is not None:
        if (points := getattr(env.contexts, "points", None)) is None:
            raise ValueError("context picks a row of finite contexts, and env has none: omit it.")
        point = points[checks.whole_number("context", context, 0, len(points) - 1)]
        counted &= np.isclose(record.arrays[HISTORY + "context"], point).all(-1)
    if not counted.any():
        raise ValueError(f"{name} has no such round in any sound seed. Lower start.")
    return name, actions[counted].mean(0, dtype=float)


def _bends(ends: Int[np.ndarray, "2 K"]) -> list[float]:
    """Edges between the same two nodes fan out."""
    pairs = [frozenset(pair) for pair in ends.T.tolist()]
    total, seen, bends = Counter(pairs), Counter[frozenset](), []
    for pair, (tail, head) in zip(pairs, ends.T, strict=True):
        bends.append(0.25 * (seen[pair] - (total[pair] - 1) / 2) * (1 if tail < head else -1))
        seen[pair] += 1
    return bends


def _given(
    positions: Mapping[Any, Sequence[float]], nodes: Mapping[Hashable, int]
) -> Float[np.ndarray, "nodes 2"]:
    checks.instance("positions", positions, Mapping, "{node: (x, y)}")
    if missing := [node for node in nodes if node not in positions]:
        raise ValueError(f"positions has no (x, y) for the node {missing[0]!r}. Give every node's.")
    places = checks.finite_array("positions", [positions[node] for node in nodes], "nodes, 2")
    if places.shape[1] != 2:
        raise ValueError(f"positions must give each node two numbers, got {places.shape[1]}.")
    return places


def _laid_out(ends: Int[np.ndarray, "2 K"]) -> Float[np.ndarray, "nodes 2"]:
    """Classical scaling of the numbers of edges between nodes, and then stress majorisation."""
    if (n := ends.max() + 1) > _MOST_LAID_OUT:
        raise ValueError(f"Past {_MOST_LAID_OUT:,} nodes, give positions={{node: (x, y)}}.")
    graph = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n, n)).tocsr()
    hops = scipy.sparse.csgraph.shortest_path(graph, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    centring = np.eye(n) - 1 / n
    sizes, axes = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    places = axes[:, :-3:-1] * np.sqrt(abs(sizes[:-3:-1]))
    places += np.random.default_rng(0).normal(0, 0.01, places.shape)  # to part twin nodes
    weights = (hops > 0) / np.maximum(hops, 1) ** 2
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / n)
    for _ in range(100):
        pulls = weights * hops / np.maximum(scipy.spatial.distance.cdist(places, places), 1e-9)
        places = inverse @ (pulls.sum(1)[:, None] * places - pulls @ places)
    return places
