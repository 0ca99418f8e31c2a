"""SciPy's LAPACK, as a kernel calls it."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_limits: list[Any] = []  # one for each call under way. The first restores the user's setting.


@functools.cache
def address(name: str) -> int:
    from scipy.linalg import cython_lapack  # slow to import

    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi  # type: ignore[attr-defined]
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return kind(("PyCapsule_GetPointer", api))(capsule, signature(capsule))


@functools.cache
def _libraries() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def in_one_thread() -> Iterator[None]:
    """The cores are busy with other seeds, and BLAS's own threads would only wait for them."""
    with _lock:
        _limits.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
