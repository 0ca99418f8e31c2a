"""Where tasks run: in this process, or in worker processes of one core each."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import loky

from jaxbandits.kernels.fusion import process_flags

_IDLE_SECONDS = 300
# Threads gain nothing on arrays this small, and batched Cholesky on two can hang in jax 0.10.2.
_ONE_CPU_THREAD = {
    "JAX_PLATFORMS": "cpu",
    "PJRT_NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


class _Here(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future


class Worker:
    """An executor that is given one task at a time, and the programs that it has compiled."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.compiled: set[Any] = set()


_here = Worker(_Here())
_processes: list[Worker] = []  # kept between studies, with their compiled programs


def local_workers(count: int) -> list[Worker]:
    if count == 1:
        return [_here]
    while len(_processes) < count:
        executor = loky.ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS, env=_ONE_CPU_THREAD | process_flags(), initializer=_serve, initargs=(os.getpid(),)
        )
        _processes.append(Worker(executor))
    return _processes[:count]


def stop_processes() -> None:
    """End the worker processes at once, whatever they are doing."""
    while _processes:
        _processes.pop().executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]


def _serve(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=leave_with_parent, daemon=True).start()
