"""Where tasks run: here, in threads, in worker processes, or on an executor."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from typing import Any

import loky

from jaxbandits.kernels import interrupts
from jaxbandits.support import checks

TASK_SECONDS = 2.0
_IDLE_SECONDS = 300
_GRACE_SECONDS = 1.5  # for a chunk to end by itself, so that its work is kept
_CLOSED = "executor is closed or shut down. Open a new one, and run again before it is closed."
# A process has one core to itself, and leaves any accelerator to its parent.
_ONE_CORE = {
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


class Worker:
    """Takes one task at a time.

    Attributes:
        stop: If it is a thread, what tells its task to end.
    """

    stop: threading.Event | None = None

    def __init__(self, executor: Executor) -> None:
        self.executor, self.seconds = executor, TASK_SECONDS

    @property
    def gets_copies(self) -> bool:
        """Whether its tasks may run in another process."""
        return self is not here and self.stop is None

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        try:
            return self.executor.submit(_call, task)
        except BrokenExecutor as error:
            future: Future[Any] = Future()
            future.set_exception(error)
            return future
        except RuntimeError as error:
            raise ValueError(f"{_CLOSED} It said: {error}") from None
        except Exception:
            self.require_open()  # it may have closed during this very call
            raise

    @property
    def is_closed(self) -> bool:
        """Whether it is a closed Dask client's, whose tasks would be waited for without end."""
        return getattr(self._dask, "status", None) in ("closing", "closed")

    @property
    def _dask(self) -> Any:
        return getattr(self.executor, "_client", None)

    def fellows(self) -> list[int]:
        """The threads of each of the executor's processes, if it tells."""
        return list(self._dask.nthreads().values()) if hasattr(self._dask, "nthreads") else []

    def require_open(self) -> None:
        if self.is_closed:
            raise ValueError(_CLOSED)

    def answer(self, question: Callable[[], Any]) -> Any:
        future = self.submit(question)
        while not wait([future], 1).done:
            self.require_open()
        self.require_open()
        return future.result()

    def restart(self) -> None:
        """Drop the task in hand, if this kind of worker can, and be ready for another."""


def _call(task: Callable[[], Any]) -> Any:
    return task()


class _Inline(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _Thread(Worker):
    stop: threading.Event

    def __init__(self) -> None:
        super().__init__(ThreadPoolExecutor(1, "jaxbandits"))
        self.stop = threading.Event()


class _Process(Worker):
    def __init__(self) -> None:
        self.surroundings = _surroundings()
        super().__init__(
            loky.ProcessPoolExecutor(
                1, timeout=_IDLE_SECONDS, env=_ONE_CORE, initializer=_serve, initargs=(os.getpid(),)
            )
        )

    def restart(self) -> None:
        self.executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]
        self.__init__()  # type: ignore[misc]


def _surroundings() -> Any:
    """What a process inherits, and a user's code may read."""
    return os.getcwd(), dict(os.environ)


def _serve(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=leave_with_parent, daemon=True).start()


here = Worker(_Inline())
_processes: list[_Process] = []  # kept between studies, with their compiled programs


@contextlib.contextmanager
def threads(count: int) -> Iterator[list[Worker]]:
    """On leaving, they have ended."""
    started = [_Thread() for _ in range(count)]
    try:
        yield list(started)
    finally:
        for thread in started:
            thread.stop.set()
        idle = [thread.executor.submit(int) for thread in started]
        with interrupts.cancelling():
            while wait(idle, _GRACE_SECONDS).not_done:
                interrupts.cancel_all()
        for thread in started:
            thread.executor.shutdown()


def processes(count: int) -> list[Worker]:
    _processes.extend(_Process() for _ in range(count - len(_processes)))
    for worker in _processes[:count]:
        if worker.surroundings != _surroundings():
            worker.restart()
    return list(_processes[:count])


def slots(executor: Any, count: int) -> list[Worker]:
    """So many places in the queue of the user's executor, or of a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    checks.instance("executor", executor, Executor, "dask.distributed.Client(address)")
    Worker(executor).require_open()
    return [Worker(executor) for _ in range(count)]
