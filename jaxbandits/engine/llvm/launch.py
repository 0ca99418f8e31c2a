"""A kernel: from a JAX function to the code that plays it for any number of seeds."""

import contextlib
import functools
import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.base import OneLane, Unsupported
from jaxbandits.engine.llvm import cache, cost, cpu
from jaxbandits.engine.llvm.code import Layout
from jaxbandits.engine.llvm.function import (
    Function,
    Interface,
    Signature,
    as_stored,
    digest_of,
    lane_count,
)
from jaxbandits.engine.llvm.graph import Block, graph
from jaxbandits.engine.llvm.rules import RULES, lapack
from jaxbandits.engine.llvm.translation import translated
from jaxbandits.identity import traces
from jaxbandits.identity.description import digest
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.loops import Style, style
from jaxbandits.support.version import __version__

_MOST_KEPT_BYTES = 2**16  # of constants. Larger ones are likely the user's data.
_SETTINGS = "jax_enable_x64", "jax_threefry_partitionable", "jax_accurate_erf_inv"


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


def trace_of(function: OneLane, shared: Any, own: Any) -> tuple[Any, Signature]:
    with tracing():
        traced, results = jax.make_jaxpr(function, return_shape=True)(shared, own)
    for aval in (*traced.in_avals, *traced.out_avals):
        if not isinstance(aval.dtype, np.dtype) or aval.dtype.char not in "?bBhHiIlLqQfd":
            raise Unsupported(f"The kernel engine cannot take or return {aval}.")
    is_own = [False] * len(jax.tree.leaves(shared)) + [True] * len(jax.tree.leaves(own))
    return traced, Signature(traced.in_avals, is_own, traced.out_avals, jax.tree.structure(results))


class Kernel:
    """A `OneLane` function for any number of lanes, whose results do not depend on that number.

    A program with large arrays always plays one seed at a time. Any other has a seed in each lane,
    and may be given a second `Function` for calls with few seeds, which computes the same bits.

    The outcome of translating is kept on disk under a hash of the trace, so that another process
    need only trace the function.

    Attributes:
        digest: A hash of its code, the processor and the compiler.
        beats_xla: Whether it should be the faster engine.
        for_few: That second function, once its owner has made it and is content with it.
    """

    def __init__(self, function: OneLane, shared: Any, own: Any) -> None:
        self._traced, self._signature = trace_of(function, shared, own)
        self._x64, untracked = jax.config.values["jax_enable_x64"], list[str]()
        settings = [str(jax.config.values.get(name)) for name in _SETTINGS]
        trace = traces.fingerprint(self._traced, untracked), self._signature.is_own, settings
        key = digest([trace, _translator(), cpu.host(), cpu.host().lanes])
        kept = not untracked and cache.fetched(key, lambda: _as_bytes(*self._first))
        if "_first" in vars(self) or not kept:
            self.forecast, self._usual = self._first
        else:
            self.forecast, interface = _from_bytes(kept)
            self._usual = Function(self._signature, interface, lambda: self._first[1].text())
        self.digest, self.beats_xla = self._usual.interface.digest, self.forecast.beats_xla
        self.for_few: Function | None = None

    @functools.cached_property
    def _graph(self) -> Block:
        with jax.enable_x64(self._x64), tracing():
            return graph(self._traced, RULES)

    @functools.cached_property
    def _first(self) -> tuple[cost.Forecast, Function]:
        forecast = cost.forecast(self._graph, self._signature.is_own, cpu.host().lanes)
        return forecast, self.in_layout(forecast.layout)

    def in_layout(self, layout: Layout) -> Function:
        processor = cpu.host()
        translation = translated(self._graph, self._signature.is_own, processor.lanes, layout)
        text, tables = cpu.module(translation, processor), [*map(as_stored, translation.tables)]
        width = processor.lanes if layout is Layout.ACROSS else 1
        calls = any(node.name in lapack.RULES for node in self._graph.every_node())
        interface = Interface(digest_of(text), width, translation.scratch_bytes, calls, tables)
        return Function(self._signature, interface, lambda: text)

    @property
    def text(self) -> str:
        return self._usual.text()

    def load(self) -> Any:
        return self._usual.load()

    def has_few(self, count: int) -> bool:
        """Whether so many seeds would be faster in the layout `IN_ORDER`."""
        return count <= self.forecast.few

    def width(self, count: int) -> int:
        """How many of so many seeds it should play at once."""
        return 1 if self.has_few(count) else self._usual.interface.width

    def __call__(self, shared: Any, own: Any) -> Any:
        few = self.for_few if self.has_few(lane_count(own)) else None
        return (few or self._usual)(shared, own)


def compiled(function: OneLane, shared: Any, own: Any) -> Kernel:
    """`shared` and `own` are the shapes of one lane's arguments. It may raise `Unsupported`."""
    return Kernel(function, shared, own)


@functools.cache
def _translator() -> list[str]:
    """All the code that decides what a trace becomes."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return [source, __version__, jax.__version__, np.__version__]


def _as_bytes(forecast: cost.Forecast, function: Function) -> bytes:
    """Empty if it must not be kept. LAPACK's addresses, for one, hold only in this process."""
    *numbers, tables = function.interface
    if function.interface.calls_lapack or sum(x.nbytes for x in tables) > _MOST_KEPT_BYTES:
        return b""
    about = json.dumps([forecast.layout.name, forecast[1:], numbers])
    np.savez(file := io.BytesIO(), about, *tables)
    return file.getvalue()


def _from_bytes(content: bytes) -> tuple[cost.Forecast, Interface]:
    about, *tables = np.load(io.BytesIO(content)).values()
    layout, forecast, numbers = json.loads(about.item())
    return cost.Forecast(Layout[layout], *forecast), Interface._make([*numbers, tables])
