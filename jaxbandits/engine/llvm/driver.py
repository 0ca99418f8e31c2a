"""The calls into NVIDIA's driver: the only code that needs a GPU.

They use JAX's context on the GPU, but neither its streams nor its memory pool, so they are safe in
any thread, and in a callback of a running JAX program. Each thread has a stream of its own.
"""

import contextlib
import ctypes
import importlib
import re
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.base import DeviceFailure, OutOfMemory

BINDINGS = "cuda.bindings.driver"
_OWN_STREAM = 2  # CU_STREAM_PER_THREAD
_FATAL = re.compile(
    "CUDA_ERROR_(ILLEGAL_[AI]|MISALIGNED|INVALID_(ADDRESS_SPACE|PC)|HARDWARE_STACK|ASSERT|CONTAINED"
    "|LAUNCH_(FAILED|TIMEOUT)|MPS_CLIENT_TERMINATED|EXTERNAL_DEVICE|ECC_UNCORRECTABLE"
    "|TENSOR_MEMORY_LEAK)"
)

fatal: list[str] = []
"""The failures after which NVIDIA's driver refuses this process all further work, and so XLA's."""


def note_if_fatal(message: str) -> None:
    if _FATAL.search(message):
        fatal.append(message)


def _call(name: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(importlib.import_module(BINDINGS), name)(*arguments)
    except (ImportError, RuntimeError) as error:  # no bindings, no driver, or one too old
        raise DeviceFailure(f"{name} could not be called: {error}") from error
    except (ValueError, KeyError) as error:  # from a driver that is newer than the bindings
        raise DeviceFailure(f"{name} failed with a code unknown here ({error}).") from error
    if status.name != "CUDA_SUCCESS":
        kind = OutOfMemory if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceFailure
        note_if_fatal(message := f"{name} failed with {status.name}.")
        raise kind(message)
    return results[0] if results else None


def has_watchdog(ordinal: int) -> bool:
    """Whether the GPU drives a display, so that the system ends a launch after a few seconds."""
    _call("cuInit", 0)
    names = importlib.import_module(BINDINGS).CUdevice_attribute
    attribute = names.CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT
    return bool(_call("cuDeviceGetAttribute", attribute, _call("cuDeviceGet", ordinal)))


def version() -> int:
    return _call("cuDriverGetVersion")


@contextlib.contextmanager
def _current(context: Any) -> Iterator[None]:
    _call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


def _unload(context: Any, module: Any) -> None:
    with contextlib.suppress(DeviceFailure), _current(context):
        _call("cuModuleUnload", module)


class Loaded:
    """The function `kernel` of a PTX text, which the driver compiles for the GPU `ordinal`."""

    def __init__(self, ptx: bytes, ordinal: int) -> None:
        _call("cuInit", 0)
        self._context = _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", ordinal))
        with _current(self._context):
            module = _call("cuModuleLoadData", ptx + b"\0")
            weakref.finalize(self, _unload, self._context, module).atexit = False
            self._function = _call("cuModuleGetFunction", module, b"kernel")

    def launch(
        self,
        inputs: Sequence[np.ndarray],
        results: np.ndarray,
        scratch: int,
        count: int,
        block: int,
    ) -> None:
        """Fill `results` by one launch of `count` threads, with so many bytes of `scratch`."""
        with _current(self._context), contextlib.ExitStack() as stack:
            stack.callback(_call, "cuStreamSynchronize", _OWN_STREAM)
            places = []
            for size in (*(x.nbytes for x in inputs), results.nbytes, scratch):
                places.append(_call("cuMemAllocAsync", max(size, 1), _OWN_STREAM))
                stack.callback(_call, "cuMemFreeAsync", places[-1], _OWN_STREAM)
            for place, x in zip(places, inputs, strict=False):
                _call("cuMemcpyHtoDAsync", place, x.ctypes.data, x.nbytes, _OWN_STREAM)
            values = (*map(int, places), count)
            parameters = values, (ctypes.c_uint64,) * len(values)
            shape = -(-count // block), 1, 1, block, 1, 1
            _call("cuLaunchKernel", self._function, *shape, 0, _OWN_STREAM, parameters, 0)
            _call("cuStreamSynchronize", _OWN_STREAM)  # names a fault of the kernel's as such
            _call("cuMemcpyDtoHAsync", results.ctypes.data, places[-2], results.nbytes, _OWN_STREAM)
