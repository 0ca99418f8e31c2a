"""A function on a GPU: by the kernel once that has agreed with the CPU, and else by XLA."""

import collections
import contextlib
import functools
import math
import threading
import time
from typing import Any

import jax
import numpy as np

from jaxbandits.engine import choice, devices
from jaxbandits.engine.base import (
    DeviceFailure,
    Lanes,
    OneLane,
    OutOfMemory,
    Unsupported,
    XlaFailure,
    equal_part,
)
from jaxbandits.engine.choice import Choice, Mismatch, Request, Trial
from jaxbandits.engine.devices import Gpu
from jaxbandits.engine.llvm import cuda, driver
from jaxbandits.engine.llvm.gpu import GpuKernel
from jaxbandits.kernels.host import on_host

THREADS = 4  # of the host, for each GPU: launches run side by side, and hide their copying
# For one batch, of the limit of JAX's pool. That starts at 75% of the GPU, and from jaxlib 0.12
# may grow to all of it. XLA's batches keep within that start, with room for temporaries. The
# kernel's keep within the other 25%, beside the driver's own needs.
_XLA_SHARE, _KERNEL_SHARE = 3 / (4 * THREADS), 1 / (5 * THREADS)
_SMALL = 1 / 16  # of that: any number of such batches may run at once
_CRAMPED_SECONDS = 300  # after which a batch that was halved is tried whole again

_turns: dict[Any, threading.Semaphore] = collections.defaultdict(
    lambda: threading.Semaphore(THREADS)
)


class OnGpu:
    """A function for GPUs of one kind. Making it needs no GPU.

    Args:
        request: "auto" and "kernel" want the kernel, and "kernel" raises what stands in its way.
        shapes: Those of one lane's two arguments.
        plain: The function on XLA, which needs `plain_bytes` for each lane.
        is_brief: Whether every call ends within a second or so, as a GPU with a watchdog needs.

    Attributes:
        planned: What should run, as far as is known without a GPU.
        most: The lanes for which that has room.
    """

    def __init__(
        self,
        request: Request,
        function: OneLane,
        shapes: tuple[Any, Any],
        gpu: Gpu,
        plain: Lanes,
        plain_bytes: int,
        is_brief: bool = True,
    ) -> None:
        self._request, self._function, self._shapes, self._gpu = request, function, shapes, gpu
        self._plain = functools.partial(_FittedXla, plain, _XLA_SHARE * gpu.memory / plain_bytes)
        self._lock = threading.Lock()
        self._proven: dict[Any, Choice] = {}
        self._kernel, fallback = None, ""
        try:
            with on_host():
                if request != "xla":
                    self._kernel = GpuKernel(function, *shapes, _arch(gpu, is_brief))
        except Exception as error:
            fallback = choice.fallback_reason(request, error)
        self.planned = self._chosen(self._kernel, fallback)
        self.most: int = self.planned.lanes.most  # type: ignore[attr-defined]

    def _chosen(self, kernel: GpuKernel | None, fallback: str) -> Choice:
        if kernel is None:
            return Choice("xla", self._plain(), fallback)
        most = _KERNEL_SHARE * self._gpu.memory / kernel.lane_bytes
        return Choice("kernel", _Fitted(kernel, most))

    def proven(self, trial: Trial, turn: contextlib.AbstractContextManager[Any]) -> Choice:
        """Lanes for NumPy arrays, on the GPU that is JAX's default device.

        The kernel must launch there, and agree with the CPU, which is asked within `turn`.
        """
        with self._lock:
            if (device := devices.current()) not in self._proven:
                self._proven[device] = self._tried(trial, turn)
        return self._proven[device]

    def _tried(self, trial: Trial, turn: contextlib.AbstractContextManager[Any]) -> Choice:
        if self._kernel is None:
            return self._chosen(None, self.planned.fallback)
        lanes, name = functools.partial(_in_every_warp, self._kernel), self._gpu.name
        try:
            trial(lanes)
            key = [self._kernel.digest, name, str(driver.version())]
            with turn:
                choice.require_agreement(key, lanes, self._function, self._shapes, trial)
        except Exception as error:
            reason = choice.fallback_reason("auto", error)
            fallback = f'On the {name}: {reason} device="cpu" avoids it.'
            if self._request == "kernel" or driver.fatal:
                raise DeviceFailure(fallback) from error
            return self._chosen(None, fallback)
        return self._chosen(self._kernel, "")


class _Fitted:
    """Plays at `most` so many lanes at a time, and half as many whenever the memory runs out."""

    def __init__(self, lanes: Lanes, most: float) -> None:
        self._lanes, self.most = lanes, max(int(most), 1)
        self._cramped = self.most, -math.inf  # the size that last fitted after halving, and when

    def __call__(self, shared: Any, own: Any) -> Any:
        count, (most, since) = np.shape(jax.tree.leaves(own)[0])[-1], self._cramped
        most = first = most if time.monotonic() - since < _CRAMPED_SECONDS else self.most
        is_small = count <= _SMALL * self.most
        with contextlib.nullcontext() if is_small else _turns[devices.current()]:
            while True:
                size = equal_part(count, most)
                try:
                    results = _in_pieces(self._lanes, shared, own, count, size)
                    break
                except Exception as error:
                    is_full = isinstance(error, OutOfMemory) or "RESOURCE_EXHAUSTED" in str(error)
                    if size == 1 or not is_full:
                        raise
                    most = math.ceil(size / 2)
        if most < first:
            self._cramped = most, time.monotonic()
        return results


class _FittedXla(_Fitted):
    """After one failure it refuses at once, and does not compile again for each task."""

    _failure = ""

    def __call__(self, shared: Any, own: Any) -> Any:
        if not self._failure:
            try:
                return super().__call__(shared, own)
            except jax.errors.JaxRuntimeError as error:
                self._failure = f"XLA failed there: {str(error).splitlines()[0].rstrip('.')}."
                driver.note_if_fatal(self._failure)
        raise XlaFailure(self._failure)


def _arch(gpu: Gpu, is_brief: bool) -> str:
    if gpu.has_watchdog and not is_brief:
        raise Unsupported(
            f"The {gpu.name} drives a display, and would end a launch that plays a whole horizon."
        )
    if not gpu.arch:
        raise Unsupported(
            f"On the {gpu.name}, the kernel engine needs an NVIDIA GPU and the package "
            f"cuda-bindings, which comes with {devices.INSTALL}."
        )
    return gpu.arch


def _taken(tree: Any, lanes: np.ndarray) -> Any:
    return jax.tree.map(lambda x: np.asarray(x).take(lanes, -1, mode="wrap"), tree)


def _in_pieces(lanes: Lanes, shared: Any, own: Any, count: int, size: int) -> Any:
    """All of one size, for which XLA then compiles once."""
    if size == count:
        return jax.device_get(lanes(shared, own))
    pieces = [
        jax.device_get(lanes(shared, _taken(own, np.arange(first, first + size))))
        for first in range(0, count, size)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts, -1)[..., :count], *pieces)


def _in_every_warp(kernel: Lanes, shared: Any, own: Any) -> Any:
    """The results of a few lanes, whose copies in more than a block of threads must be equal."""
    count = np.shape(jax.tree.leaves(own)[0])[-1]
    lanes = np.arange(cuda.BLOCK + count + 1) % count
    results = kernel(shared, _taken(own, lanes))
    for x in jax.tree.leaves(results):
        if not np.array_equal(x, x[..., lanes], equal_nan=True):
            raise Mismatch(
                "Threads with equal inputs gave different results. This is a bug in jaxbandits: "
                "please report it."
            )
    return _taken(results, lanes[:count])
