"""A translation's machine code, as a Python function on NumPy arrays."""

import contextlib
import hashlib
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine.llvm import cache, cpu, routines
from jaxbandits.engine.llvm.memory import ALIGNMENT, stored_as
from jaxbandits.kernels import interrupts


class Signature(NamedTuple):
    """The shapes and dtypes of one lane's arrays, which of the inputs are its own, and the
    `structure` of the outputs.
    """

    inputs: Sequence[Any]
    is_own: Sequence[bool]
    outputs: Sequence[Any]
    structure: Any


class Interface(NamedTuple):
    """All that a call must know of the code.

    Attributes:
        digest: A hash of its text, the processor and the compiler.
        width: How many seeds it plays at once.
        tables: The constants that it must be given.
    """

    digest: str
    width: int
    scratch_bytes: int
    calls_lapack: bool
    tables: list[np.ndarray]


def digest_of(text: str) -> str:
    return hashlib.sha256(f"{cpu.host()}{text}".encode()).hexdigest()


def lane_count(own: Any) -> int:
    return np.shape(jax.tree.leaves(own)[0])[-1]


class Function:
    """Its machine code is loaded when first needed, and made from `text()` if not on disk."""

    def __init__(self, signature: Signature, interface: Interface, text: Callable[[], str]) -> None:
        self._signature, self.interface, self.text = signature, interface, text
        self._processor, self._lock, self._function = cpu.host(), threading.Lock(), None

    def load(self) -> Any:
        with self._lock:
            if self._function is None:
                code = cache.fetched(
                    self.interface.digest, lambda: cpu.machine_code(self.text(), self._processor)
                )
                self._function = cpu.loaded(code)
        return self._function

    def __call__(self, shared: Any, own: Any) -> Any:
        (shapes, are_own, wanted, structure), count = self._signature, lane_count(own)
        _, width, scratch_bytes, calls_lapack, tables = self.interface
        groups, arguments = -(-count // width), jax.tree.leaves((shared, own))
        inputs = [
            _packed(checked(value, x, (count,)), width) if is_own else checked(value, x, ())
            for value, x, is_own in zip(shapes, arguments, are_own, strict=True)
        ]
        outputs = [_aligned((groups, v.size, width), stored_as(v.dtype)) for v in wanted]
        arrays = interrupts.stop_flag.get(), *inputs, *outputs, *tables
        pointers = np.array([x.ctypes.data for x in arrays], np.uintp)
        scratch = _aligned((scratch_bytes,), np.dtype(np.uint8))
        with routines.in_one_thread() if calls_lapack else contextlib.nullcontext():
            self.load()(pointers.ctypes.data, scratch.ctypes.data, groups)
        results = [
            x.swapaxes(0, 1)
            .reshape(*value.shape, groups * width)[..., :count]
            .astype(value.dtype, copy=False)
            for value, x in zip(wanted, outputs, strict=True)
        ]
        return jax.tree.unflatten(structure, results)


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def as_stored(x: np.ndarray) -> np.ndarray:
    return np.require(_as_numbers(x), requirements=["C", "A"])


def _as_numbers(x: np.ndarray) -> np.ndarray:
    return np.asarray(-x.astype(stored_as(x.dtype))) if x.dtype == bool else x


def checked(value: Any, x: Any, lanes: tuple[int, ...]) -> np.ndarray:
    """The code trusts the size of each argument, so a wrong one is refused here."""
    if (x := np.asarray(x)).shape != (wanted := value.shape + lanes):
        raise TypeError(f"The kernel takes an array of shape {wanted} here, and got {x.shape}.")
    return (_as_numbers if lanes else as_stored)(x.astype(value.dtype, copy=False))


def _packed(x: np.ndarray, width: int) -> np.ndarray:
    """From [..., lane] to [group, entry, lane]. It copies nothing that a call has just given."""
    count = x.shape[-1]
    rows = x.reshape(math.prod(x.shape[:-1]), count)
    if width == 1:
        return np.require(rows.T, requirements=["C", "A"])
    packed, whole = _aligned((-(-count // width), len(rows), width), x.dtype), count // width
    packed[:whole] = rows[:, : whole * width].reshape(len(rows), whole, width).swapaxes(0, 1)
    # Idle lanes repeat the last, so that they hold nothing that a loop could not finish.
    packed[whole:] = rows[:, np.minimum(np.arange(whole * width, (whole + 1) * width), count - 1)]
    return packed
