"""The engine that defines what a run means, and runs any JAX code on any device."""

from typing import Any

import jax

from jaxbandits.engine.base import Lanes, OneLane
from jaxbandits.kernels import loops, safe_jit


def compiled(function: OneLane) -> Lanes:
    return safe_jit.jit(lambda shared, own: each_lane(function, shared, own))


def for_gpu(function: OneLane) -> Lanes:
    """The rounds stay in XLA's loop, though the host waits for its test at each turn.

    On an H100 that took from a quarter to all of the time of queueing each round from Python.
    """

    def lanes(shared: Any, own: Any) -> Any:
        with loops.style(loops.Style.FEW_LAUNCHES):
            return each_lane(function, shared, own)

    return safe_jit.jit(lanes)


def each_lane(function: OneLane, shared: Any, own: Any) -> Any:
    with jax.default_matmul_precision("highest"):
        return jax.vmap(lambda lane: function(shared, lane), -1, -1)(own)
