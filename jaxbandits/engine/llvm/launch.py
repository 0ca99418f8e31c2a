"""A kernel as a Python function on NumPy arrays."""

import contextlib
import hashlib
import math
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.base import OneLane, Unsupported
from jaxbandits.engine.llvm import cache, cost, cpu
from jaxbandits.engine.llvm.graph import Block, Value, graph
from jaxbandits.engine.llvm.memory import ALIGNMENT, stored_as
from jaxbandits.engine.llvm.rules import RULES
from jaxbandits.engine.llvm.translation import translated
from jaxbandits.kernels import interrupts, safe_jit
from jaxbandits.kernels.loops import Style, style


def LANES() -> int:
    """How many seeds this processor plays at once."""
    try:
        return cpu.host().lanes
    except Exception:  # LLVM does not load: making a kernel will say so, and XLA will run
        return 1


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """The settings under which a kernel's function is traced."""
    safe_jit.forget_other_precision()
    with jax.default_matmul_precision("highest"), safe_jit.usual_promotion(), style(Style.KERNEL):
        yield


def graph_of(function: OneLane, shared: Any, own: Any) -> tuple[Block, Any]:
    """The function's graph, and the structure of its results."""
    with tracing():
        traced, results = jax.make_jaxpr(function, return_shape=True)(shared, own)
        block = graph(traced, RULES)
    for aval in (*traced.in_avals, *traced.out_avals):
        if not isinstance(aval.dtype, np.dtype) or aval.dtype.char not in "?bBhHiIlLqQfd":
            raise Unsupported(f"The kernel engine cannot take or return {aval}.")
    return block, jax.tree.structure(results)


class Kernel:
    """A `OneLane` function for any number of lanes. It is compiled when it is first needed.

    Attributes:
        digest: A hash of its code, the processor and the compiler.
        scratch_bytes: The working memory of one call.
        beats_xla: Whether it should be the faster engine.
    """

    def __init__(self, function: OneLane, shared: Any, own: Any) -> None:
        self._processor = cpu.host()
        block, self._structure = graph_of(function, shared, own)
        self._inputs, self._outputs = block.inputs, block.outputs
        varying = [False] * len(jax.tree.leaves(shared)) + [True] * len(jax.tree.leaves(own))
        translation = translated(block, varying, self._processor.lanes)
        self.text = cpu.module(translation, self._processor)
        self.digest = hashlib.sha256(f"{self._processor}{self.text}".encode()).hexdigest()
        self.scratch_bytes, self.beats_xla = translation.scratch_bytes, cost.beats_xla(block)
        self._tables = [as_stored(table) for table in translation.tables]
        self._lock, self._function = threading.Lock(), None

    def load(self) -> Any:
        with self._lock:
            if self._function is None:
                code = cache.fetched(
                    self.digest, lambda: cpu.machine_code(self.text, self._processor)
                )
                self._function = cpu.loaded(code)
        return self._function

    def __call__(self, shared: Any, own: Any) -> Any:
        count, width = np.shape(jax.tree.leaves(own)[0])[-1], self._processor.lanes
        # Idle lanes repeat the last, so that they hold nothing that a loop could not finish.
        lanes = np.minimum(np.arange(-(-count // width) * width), count - 1).reshape(-1, width)
        given = zip(self._inputs, jax.tree.leaves((shared, own)), strict=True)
        inputs = [_packed(value, x, lanes, count) for value, x in given]
        outputs = [
            _aligned((len(lanes), value.size, width), stored_as(value.dtype))
            for value in self._outputs
        ]
        arrays = interrupts.stop_flag.get(), *inputs, *outputs, *self._tables
        pointers = np.array([x.ctypes.data for x in arrays], np.uintp)
        scratch = _aligned((self.scratch_bytes,), np.dtype(np.uint8))
        self.load()(pointers.ctypes.data, scratch.ctypes.data, len(lanes))
        results = [
            x.swapaxes(0, 1).reshape(*value.shape, lanes.size)[..., :count].astype(value.dtype)
            for value, x in zip(self._outputs, outputs, strict=True)
        ]
        return jax.tree.unflatten(self._structure, results)


def compiled(function: OneLane, shared: Any, own: Any) -> Kernel:
    """`shared` and `own` are the shapes of one lane's arguments. It may raise `Unsupported`."""
    return Kernel(function, shared, own)


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def as_stored(x: np.ndarray) -> np.ndarray:
    stored = -x.astype(stored_as(x.dtype)) if x.dtype == bool else x
    return np.require(stored, requirements=["C", "A"])


def checked(value: Value, x: Any, lanes: tuple[int, ...]) -> np.ndarray:
    """The code trusts the size of each argument, so a wrong one is refused here."""
    if (x := np.asarray(x)).shape != (wanted := value.shape + lanes):
        raise TypeError(f"The kernel takes an array of shape {wanted} here, and got {x.shape}.")
    return as_stored(x.astype(value.dtype, copy=False))


def _packed(value: Value, x: Any, lanes: np.ndarray, count: int) -> np.ndarray:
    x = checked(value, x, (count,) * value.varying)
    if not value.varying:
        return x
    packed = _aligned((len(lanes), value.size, lanes.shape[1]), x.dtype)
    packed[...] = x.reshape(value.size, count)[:, lanes].swapaxes(0, 1)
    return packed
