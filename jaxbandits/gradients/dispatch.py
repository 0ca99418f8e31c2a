"""Sends the lanes of a plan to the device and the engine that should finish them first."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from jaxbandits.engine import choice, devices
from jaxbandits.engine.base import Lanes, equal_part
from jaxbandits.engine.devices import Gpu, Hardware, Kind
from jaxbandits.gradients import batches
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.programs import Plan, Shared
from jaxbandits.gradients.rollouts import Outcome
from jaxbandits.runner import executables, forecast
from jaxbandits.runner.executables import Executable
from jaxbandits.runner.forecast import Target
from jaxbandits.runner.program import Data
from jaxbandits.support.alerts import warn
from jaxbandits.support.checks import is_traced

_XLA_BATCH_ON_A_CPU, _XLA_BATCH_ON_A_GPU = (64, 2**28), (2**14, 2**31)  # the most lanes and bytes


def run(
    plan: Plan, engine: choice.Request, hardware: Hardware, calls: int, shared: Shared, own: Own
) -> Outcome:
    """Every lane's outcome, without its state. So many such `calls` will share the compiling."""
    sample = Data(
        [_example(x, 0) for x in shared.arrays],
        [_example(x, own.seed.ndim)[..., None] for x in own.arrays],
    )

    def fallback(gpu: Gpu | None) -> str:
        return executables.compiled(plan, "auto", sample, gpu).planned.fallback

    def run_on(kind: Kind, cpu_reason: str) -> Outcome:
        where = target._replace(kind=kind, cpu_reason=cpu_reason or target.cpu_reason)
        return _run_at(where, plan, sample, hardware, shared, own)

    rounds = calls * int(shared.horizon) * plan.cost
    work = forecast.Work(plan.program, math.prod(own.lanes), rounds)
    target = forecast.target(work, hardware, engine, fallback)
    joins_gpu_program = is_traced(shared, own) and devices.current().platform != "cpu"
    if joins_gpu_program and (target.kind, engine) == ("gpu", "auto"):
        one_run = work._replace(rounds=int(shared.horizon))
        if forecast.is_faster_within_xla(one_run, plan.cost, plan.passed_bytes, hardware):
            target = target._replace(engine="xla")
    return devices.surviving(target.kind, run_on)


def _example(rows: Any, lane_axes: int) -> np.ndarray:
    """The first lane's value, or if that is traced one that suits a rate and a probability."""
    if is_traced(rows):
        return np.full(rows.shape[lane_axes:], 0.25).astype(rows.dtype)
    return np.asarray(rows[(0,) * lane_axes])


def _run_at(
    target: Target, plan: Plan, sample: Data, hardware: Hardware, shared: Shared, own: Own
) -> Outcome:
    is_caller_on_gpu = devices.current().platform != "cpu"
    with contextlib.ExitStack() as borrowed:
        each, on_xla = {}, False
        for _ in range(hardware.gpus if target.kind == "gpu" else 1):
            gpu = borrowed.enter_context(devices.borrowed(hardware.wanted, target.kind))
            compiled = executables.compiled(plan, target.engine, sample, gpu)
            chosen = compiled.ready(sample, math.ceil(math.prod(own.lanes) / hardware.cores))
            _warn_once(compiled, choice.warning(chosen.fallback))
            each[devices.current()] = lanes = _stateless(chosen.lanes)
            on_xla |= chosen.engine == "xla"
        _warn_once(compiled, forecast.warning(target.cpu_reason))
        # A callback must not wait for XLA, so that joins the caller's program, wherever it runs.
        if on_xla and is_traced(shared, own) and (gpu or is_caller_on_gpu):
            joined = _stateless(compiled.for_gpu)
            return batches.on_xla(joined, _xla_width(plan, own, *_XLA_BATCH_ON_A_GPU), shared, own)
        if on_xla and gpu is None:
            return batches.on_xla(lanes, _xla_width(plan, own, *_XLA_BATCH_ON_A_CPU), shared, own)
    if gpu is None:
        play = functools.partial(batches.on_cores, lanes, compiled.width, hardware.cores)
    else:
        play = functools.partial(batches.on_gpus, each, plan.program.x64)
    return batches.outside_xla(play, plan.outcome_shapes(), shared, own)


def _warn_once(compiled: Executable, warning: str) -> None:
    if warning not in compiled.warned:
        compiled.warned.add(warning)
        warn(f"expected_regret {warning}")


def _stateless(lanes: Lanes) -> Lanes:
    return lambda shared, own: lanes(shared, own)._replace(state=None)


def _xla_width(plan: Plan, own: Own, most: int, most_bytes: int) -> int:
    return equal_part(math.prod(own.lanes), min(most, max(most_bytes // plan.lane_bytes, 1)))
