"""Sends the lanes of a plan to the device and the engine that should finish them first."""

import contextlib
import functools
import math
from typing import Any

import jax

from jaxbandits.engine import choice, devices
from jaxbandits.engine.base import Lanes, equal_part
from jaxbandits.engine.devices import Hardware, Kind
from jaxbandits.gradients import batches, programs
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.programs import Compiled, Plan, Shared
from jaxbandits.gradients.rules import Outcome
from jaxbandits.runner import forecast
from jaxbandits.runner.forecast import Site

_XLA_LANES_ON_A_CPU, _XLA_LANES_ON_A_GPU = 64, 1024
_XLA_BATCH_BYTES = 2**28
_REVERSE_COST = 4  # plain rounds, for one with its tangent


def run(plan: Plan, hardware: Hardware, calls: int, shared: Shared, own: Own) -> Outcome:
    """Every lane's outcome, without its state. So many such `calls` will share the compiling."""
    compiled = programs.compiled(plan, shared, own)
    rounds = calls * int(shared.horizon) * (_REVERSE_COST if shared.reverses else 1)
    work = forecast.Work(plan.program, math.prod(own.lanes), rounds)
    site = forecast.site(work, hardware, plan.engine, compiled.trouble)

    def run_on(kind: Kind, hindrance: str) -> Outcome:
        where = site._replace(kind=kind, hindrance=hindrance or site.hindrance)
        return _run_at(where, compiled, plan, hardware, shared, own)

    return devices.surviving(site.kind, run_on)


def _run_at(
    site: Site, compiled: Compiled, plan: Plan, hardware: Hardware, shared: Shared, own: Own
) -> Outcome:
    is_caller_on_gpu = devices.current().platform != "cpu"
    with contextlib.ExitStack() as borrowed:
        each, on_xla = {}, False
        for _ in range(hardware.gpus if site.kind == "gpu" else 1):
            card = borrowed.enter_context(devices.borrowed(hardware.wish, site.kind))
            chosen = compiled.ready(site.engine, card)
            compiled.tell(choice.warning(chosen.trouble))
            each[devices.current()] = lanes = _stateless(chosen.lanes)
            on_xla |= chosen.engine == "xla"
        compiled.tell(forecast.warning(site.hindrance))
        # A callback must not wait for XLA, so that joins the caller's program, wherever it runs.
        if on_xla and batches.is_traced(own) and (card or is_caller_on_gpu):
            joined = _stateless(compiled.few_launches)
            return batches.on_xla(joined, _xla_width(plan, own, _XLA_LANES_ON_A_GPU), shared, own)
        if on_xla and card is None:
            return batches.on_xla(lanes, _xla_width(plan, own, _XLA_LANES_ON_A_CPU), shared, own)
    real = jax.dtypes.canonicalize_dtype(float)
    if card is None:
        play = functools.partial(batches.on_cores, lanes, hardware, shared)
    else:
        play = functools.partial(batches.on_gpus, each, real.itemsize == 8, shared)
    slopes: Any = [plan.program.shapes[i] for i in (plan.tangent.moving if plan.tangent else ())]
    return batches.outside_xla(play, Outcome(jax.ShapeDtypeStruct((), real), slopes), own)  # type: ignore[arg-type]


def _stateless(lanes: Lanes) -> Lanes:
    return lambda shared, own: lanes(shared, own)._replace(state=None)


def _xla_width(plan: Plan, own: Own, most: int) -> int:
    return equal_part(math.prod(own.lanes), min(most, max(_XLA_BATCH_BYTES // plan.lane_bytes, 1)))
