"""A kernel for a GPU as a Python function on NumPy arrays. One call is one launch."""

import functools
import hashlib
import importlib.metadata
import threading
from typing import Any

import jax
import numpy as np

from jaxbandits.engine import devices
from jaxbandits.engine.base import OneLane
from jaxbandits.engine.llvm import cache, cuda, driver, launch, threads
from jaxbandits.engine.llvm.function import as_stored, checked
from jaxbandits.engine.llvm.graph import graph
from jaxbandits.engine.llvm.rules import GPU_RULES
from jaxbandits.engine.llvm.threads import WARP


class GpuKernel:
    """A `OneLane` function for any number of lanes, on the GPU that is JAX's default device.

    Making it needs no GPU, and may raise `Unsupported`. It is loaded when a GPU first needs it.

    Attributes:
        digest: A hash of its code, the architecture and the compiler.
        lane_bytes: What each lane takes of the GPU's memory.
    """

    def __init__(self, function: OneLane, shared: Any, own: Any, arch: str) -> None:
        traced, signature = launch.trace_of(function, shared, own)
        with launch.tracing():
            block, self._structure = graph(traced, GPU_RULES), signature.structure
        self._inputs, self._outputs = block.inputs, block.outputs
        translation, self._layout = threads.translated(block, len(jax.tree.leaves(shared)))
        self.text, self._arch = cuda.module(translation, self._layout), arch
        compiler = importlib.metadata.version("llvmlite")
        self.digest = hashlib.sha256(f"{arch} {compiler}{self.text}".encode()).hexdigest()
        self._tables = [as_stored(table) for table in translation.tables]
        self._scratch_bytes = translation.scratch_bytes
        warp_bytes = self._layout.own.itemsize + self._layout.results.itemsize + self._scratch_bytes
        self.lane_bytes = warp_bytes // WARP
        self._lock = threading.Lock()
        self._loaded: dict[int, driver.Loaded] = {}

    @functools.cached_property
    def ptx(self) -> bytes:
        return cache.fetched(self.digest, lambda: cuda.ptx(self.text, self._arch).encode())

    def load(self) -> driver.Loaded:
        with self._lock:
            if (ordinal := devices.current().local_hardware_id) not in self._loaded:
                self._loaded[ordinal] = driver.Loaded(self.ptx, ordinal)
        return self._loaded[ordinal]

    def __call__(self, shared: Any, own: Any) -> Any:
        shared, own = jax.tree.leaves(shared), jax.tree.leaves(own)
        count, values = np.shape(own[0])[-1], iter(self._inputs)
        warps = -(-count // WARP)
        common = [checked(next(values), x, ()) for x in shared] + self._tables
        mine = [checked(value, x, (count,)) for value, x in zip(values, own, strict=True)]
        inputs = _packed(common, self._layout.shared, 1), _packed(mine, self._layout.own, count)
        results = np.empty(warps, self._layout.results)
        self.load().launch(inputs, results, warps * self._scratch_bytes, count, cuda.BLOCK)
        leaves = []
        for i, value in enumerate(self._outputs):
            x = np.ascontiguousarray(results[str(i)].swapaxes(0, 1), value.dtype)
            leaves.append(x.reshape(*value.shape, warps * WARP)[..., :count])
        return jax.tree.unflatten(self._structure, leaves)


def _packed(arrays: list[np.ndarray], record: np.dtype, count: int) -> np.ndarray:
    """As many records as hold `count` lanes. No thread reads the lanes to spare in the last."""
    packed = np.zeros(-(-count // WARP), record)
    for i, x in enumerate(arrays):
        records, size, width = (field := packed[str(i)]).shape
        rows, whole = x.reshape(size, count), count // width
        field[:whole] = rows[:, : whole * width].reshape(size, whole, width).swapaxes(0, 1)
        field[whole:records, :, : count % width] = rows[:, whole * width :]
    return packed
