"""Which device and engine should finish some work first. docs/gpu.md states the model.

The GPU's constants are fitted to 15 programs on an H100.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from jaxbandits.engine.choice import Request
from jaxbandits.engine.devices import Gpu, Hardware, Kind
from jaxbandits.kernels.loops import Style
from jaxbandits.runner.program import Program

USUAL_TURNS = 3  # of a loop that stops when it has converged
THREADS_A_MULTIPROCESSOR = 160  # that run at full pace
# A thread is slower than a core, and the more so as its widest array outgrows registers and caches.
_THREAD_SLOWER, _WIDTH_EXPONENT = 20, 0.2
_XLA_SLOWER = 10  # than the kernel, on a CPU
_KERNEL_START, _XLA_START = 2.0, 5.0  # seconds more than on the CPU, to compile and to check
_ROUND, _OPERATION, _LOOPED_OPERATION = 2.5e-5, 4e-8, 2e-7  # seconds of XLA's launches
_ENTRY, _PRODUCT = 4e-11, 3e-10  # seconds of one multiprocessor under XLA
_CORE_PRODUCT = 3e-11  # seconds
_HOST_BYTE = 5e-9  # seconds, between a program of XLA's and a kernel
_XLA_GRADIENT = 2  # plain runs on a GPU, where the time is mostly launches: one way and back


class Work(NamedTuple):
    """So many `rounds` of a program for so many `lanes`. Its open loops take so many `turns`.

    Attributes:
        batches: How many it is in, if it has begun, and so cannot be shared out again.
    """

    program: Program
    lanes: int
    rounds: int
    turns: int = USUAL_TURNS
    batches: int | None = None


class Target(NamedTuple):
    """Where some work goes, with which engine, and what kept it from a faster place.

    Attributes:
        cores: How many of the CPU's would keep pace with one GPU on this work.
    """

    kind: Kind
    engine: Request
    cpu_reason: str = ""
    cores: float = 1


def warning(cpu_reason: str) -> str:
    """What follows the name of that which was kept from a GPU, if it was."""
    return cpu_reason and (
        f'runs on the CPU, and not on the GPU. {cpu_reason} With device="cpu", there is no such '
        "warning."
    )


def core_seconds(work: Work) -> float:
    """Of one lane's round."""
    size = work.program.traces().footprint
    return size.seconds(work.lanes, work.turns) / work.lanes + _CORE_PRODUCT * size.products


def on_cpu(work: Work, hardware: Hardware) -> float:
    cores = min(hardware.cores, work.batches or math.ceil(work.lanes / hardware.vector))
    return work.rounds * work.lanes * core_seconds(work) / cores


def on_gpu_kernel(work: Work, gpu: Gpu, gpus: int) -> float:
    waves = max(1, work.lanes / (gpus * gpu.multiprocessors * THREADS_A_MULTIPROCESSOR))
    slower = _THREAD_SLOWER * work.program.traces().footprint.widest ** _WIDTH_EXPONENT
    return _KERNEL_START + work.rounds * waves * slower * core_seconds(work)


def on_gpu_xla(work: Work, gpu: Gpu, gpus: int) -> float:
    size = work.program.traces(Style.FEW_LAUNCHES).footprint
    launches = (
        _OPERATION * size.operations + _LOOPED_OPERATION * work.turns * size.looped_operations
    )
    lane = _ENTRY * (size.fixed + work.turns * size.looped) + _PRODUCT * size.products
    busy = work.lanes * lane / (gpus * gpu.multiprocessors)
    return _XLA_START + work.rounds * (_ROUND + launches + busy)


def is_faster_within_xla(run: Work, cost: int, passed_bytes: int, hardware: Hardware) -> bool:
    """Whether XLA beats the kernel inside a user's compiled program, at `cost` times a plain `run`.

    A kernel passes so many bytes a lane through the host. Such a program is made to be called
    often, so the times to start do not count.
    """
    assert hardware.gpu
    kernel = cost * (on_gpu_kernel(run, hardware.gpu, hardware.gpus) - _KERNEL_START)
    plain = min(cost, _XLA_GRADIENT) * (on_gpu_xla(run, hardware.gpu, 1) - _XLA_START)
    return plain < kernel + run.lanes * passed_bytes * _HOST_BYTE


def target(
    work: Work, hardware: Hardware, engine: Request, fallback: Callable[[Gpu | None], str]
) -> Target:
    """`fallback` says why the kernel cannot run on that GPU, or with None on the CPU."""
    gpu, here = hardware.gpu, Target("cpu", engine)
    if gpu is None:
        return here
    seconds = on_cpu(work, hardware) if hardware.cpus else math.inf
    if seconds * _XLA_SLOWER < _KERNEL_START:
        return here
    fast = math.inf if engine == "xla" else on_gpu_kernel(work, gpu, hardware.gpus)
    plain = math.inf if engine == "kernel" else on_gpu_xla(work, gpu, hardware.gpus)
    playing = fast - _KERNEL_START if fast <= plain else plain - _XLA_START
    cores = work.rounds * work.lanes * core_seconds(work) / (hardware.gpus * playing)
    there = Target("gpu", engine if fast <= plain else "xla", cores=cores)
    if not hardware.cpus:
        return there
    if fast <= min(plain, seconds):
        if not (why := fallback(gpu)):
            return there
        here = here._replace(cpu_reason=why)
    if plain < seconds * _XLA_SLOWER and (engine == "xla" or fallback(None)):
        return there
    return there if plain < seconds else here
