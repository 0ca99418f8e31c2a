"""Routing on a real road network, under traffic."""

import math
import os
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxbandits.actions import ActionSet, Routes
from jaxbandits.contexts import MHot, Simplex
from jaxbandits.data import tntp
from jaxbandits.game.environment import Environment
from jaxbandits.losses import Linear, Proportional
from jaxbandits.support import checks
from jaxbandits.support.alerts import warn

_MOST_CONDITIONS = 200


def from_tntp(
    path: str | os.PathLike[str],
    source: int,
    target: int,
    conditions: int = 3,
    congestion: float = 2.5,
    noise: float = 0.1,
    seed: int = 0,
    flows: Float[ArrayLike, "conditions K"] | list | None = None,
    continuous: bool = False,
    acyclic: bool = False,
) -> Environment:
    """Drive from node `source` to node `target` of a `_net.tntp` file. Sub-actions are its links.

    Each round's context is one of the traffic `conditions`, one-hot. Under it a link takes

        free-flow time × (1 + B (flow / capacity)^power)

    times a factor that is uniform on 1 ± `noise`. B and the power are the link's own parameters in
    the file. The losses are these travel times, divided by a constant that keeps them within [0,
    1]. `env.about` states that constant.

    Args:
        path: The `_net.tntp` file.
        source: The number of the node at which every route starts.
        target: The number of the node at which every route ends.
        conditions: The number of traffic conditions to make up. It is not used if `flows` is given.
        congestion: The traffic is made up: for each condition and link, flow / capacity is drawn
            once from `seed`, uniformly between 0 and this.
        noise: The half-width of the random factor on each link's time, in [0, 1].
        seed: The seed from which the made-up flows are drawn.
        flows: Your own flows, of shape [conditions, K], in place of the made-up ones.
        continuous: Whether each context is a uniformly drawn mixture of the conditions. The travel
            times are then mixed in the same proportions.
        acyclic: Whether to keep only the routes that always move nearer to the target, at free
            flow. The set is then a `Paths`, on which CO2-FTRL and Exp3-Tensor run too.
    """
    links = tntp.read(path := Path(path))
    noise = checks.real_number("noise", checks.fixed("noise", noise), 0, 1)
    ends = checks.whole_number("source", source, 0), checks.whole_number("target", target, 0)
    # A closed link keeps its place as a loop at its tail, which no route takes.
    is_open = np.isfinite(links.free_flow_time)
    edges = [(u, v if is_open[k] else u) for k, (u, v) in enumerate(links.edges)]
    free_flow = np.where(is_open, links.free_flow_time, 0)
    zones = sorted({node for edge in edges for node in edge if node < links.first_thru_node})
    routes = Routes(edges, *ends, no_through=zones)
    if flows is None:
        shape = checks.whole_number("conditions", conditions, 1, _MOST_CONDITIONS), routes.K
        generator = np.random.default_rng(checks.whole_number("seed", seed, 0))
        loads = checks.real_number(
            "congestion", checks.fixed("congestion", congestion)
        ) * generator.random(shape)
        traffic = f"Flows are made up: from 0 to {congestion:g} times capacity, with seed {seed}."
    else:
        loads, traffic = _loads(flows, links), "Flows are as given."
    delays = np.where(loads > 0, links.b * loads**links.power, 0)
    times = free_flow * (1 + delays)
    if flows is None and loads.max() > 1 and 0 < delays.max() < 0.01:
        warn(
            f"This traffic slows no link of {path.name} by even 1%, so the contexts hardly matter. "
            "The file may fold each capacity into B. Give flows."
        )

    actions: ActionSet = routes
    kept = np.arange(routes.K)
    if acyclic:
        actions, kept = routes.acyclic(free_flow), routes.acyclic_edges(free_flow)
    divisor = _rounded_up(times[:, kept].max() * (1 + noise))
    losses = Linear(times[:, kept] / divisor)
    return Environment(
        Simplex(len(times)) if continuous else MHot(len(times), 1),
        actions,
        Proportional(losses, noise) if noise else losses,
        about=f"{path.name}, from node {ends[0]} to node {ends[1]}, on {len(kept):,} links. "
        f"{traffic} A link takes up to {1 + delays[:, kept].max():.3g} times as long. Losses are "
        f"link times divided by {divisor:g}.",
        names=tuple("{}→{}".format(*links.edges[k]) for k in kept),
    )


def _loads(flows: Float[ArrayLike, "d K"] | list, links: tntp.Links) -> Float[np.ndarray, "d K"]:
    flows = np.atleast_2d(checks.finite_array("flows", flows, "conditions, K", "K"))
    if flows.shape[1] != len(links.edges):
        raise ValueError(
            f"flows must have a column for each of the {len(links.edges):,} links, in the file's "
            f"order; got shape {flows.shape}."
        )
    checks.refuse_entries("flows", flows, flows < 0, "must be at least 0")
    is_blocked = (flows > 0) & (links.capacity == 0) & (links.b > 0)
    checks.refuse_entries("flows", flows, is_blocked, "must be 0 on a link of capacity 0")
    return flows / np.where(links.capacity > 0, links.capacity, np.inf)


def _rounded_up(value: float) -> float:
    """Rounds up to two digits, so that what `about` states is exact."""
    if value == 0:
        return 1.0
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.ceil(value / 10.0**exponent)}e{exponent}")
