"""Keeps Ctrl-C and SIGTERM working while compiled code runs, even if that code never ends.

Python handles a signal only between its own instructions. So compiled code runs in a thread of its
own, and the caller waits. A kernel's loops watch a flag, and end when it is set. Nothing can stop
XLA or a GPU, so their threads are left behind, and end with the process.
"""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Any

import jax
import numpy as np
from jaxtyping import Int32

_POLL_SECONDS, _XLA_POLL_SECONDS = 0.1, 0.001

stop_flag = contextvars.ContextVar("stop_flag", default=np.zeros(1, np.int32))  # noqa: B039
"""It turns 1 when the call that runs in this thread is no longer wanted."""

_running: dict[threading.Thread, Int32[np.ndarray, " 1"]] = {}


def interruptible(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` for concrete values, with its results ready."""
    future: Future[Any] = Future()
    flag, config = np.zeros(1, np.int32), jax.config.values
    settings = [  # these belong to a thread
        jax.enable_x64(config["jax_enable_x64"]),
        jax.default_device(config["jax_default_device"]),
        jax.threefry_partitionable(config["jax_threefry_partitionable"]),
    ]

    def work() -> None:
        stop_flag.set(flag)
        try:
            with settings[0], settings[1], settings[2]:
                future.set_result(_ready(function(*arguments)))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, name="jaxbandits-call", daemon=True)
    _running[thread] = flag
    try:
        thread.start()
        while not (wait([future], _POLL_SECONDS).done or flag[0]):
            pass
        if flag[0]:
            raise CancelledError
        thread.join()
        return future.result()
    finally:
        flag[0] = 1
        del _running[thread]


def _ready(results: Any) -> Any:
    """A thread that is inside `block_until_ready` when Python exits aborts the process."""
    for leaf in jax.tree.leaves(results):
        while isinstance(leaf, jax.Array) and not leaf.is_ready():  # type: ignore[attr-defined]
            time.sleep(_XLA_POLL_SECONDS)
    return results


def cancel_all() -> None:
    """Every call that is running, in any thread, raises `CancelledError`."""
    for flag in list(_running.values()):
        flag[0] = 1


@contextlib.contextmanager
def cancelling() -> Iterator[None]:
    """For a thread that waits for others, which get no signals: passes an interruption on."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        cancel_all()
        raise
