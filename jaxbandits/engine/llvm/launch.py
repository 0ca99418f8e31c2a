"""A kernel as a Python function on NumPy arrays."""

import contextlib
import functools
import hashlib
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.base import OneLane, Unsupported
from jaxbandits.engine.llvm import cache, cost, cpu
from jaxbandits.engine.llvm.code import Layout
from jaxbandits.engine.llvm.graph import Block, Value, graph
from jaxbandits.engine.llvm.memory import ALIGNMENT, stored_as
from jaxbandits.engine.llvm.plan import Rule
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


def graph_of(
    function: OneLane, shared: Any, own: Any, rules: Mapping[str, Rule] = RULES
) -> tuple[Block, Any]:
    """The function's graph, and the structure of its results."""
    with tracing():
        traced, results = jax.make_jaxpr(function, return_shape=True)(shared, own)
        block = graph(traced, rules)
    for aval in (*traced.in_avals, *traced.out_avals):
        if not isinstance(aval.dtype, np.dtype) or aval.dtype.char not in "?bBhHiIlLqQfd":
            raise Unsupported(f"The kernel engine cannot take or return {aval}.")
    return block, jax.tree.structure(results)


class _Function:
    """A graph in one layout. Its machine code is made when it is first needed."""

    def __init__(self, block: Block, is_own: Sequence[bool], layout: Layout) -> None:
        self._processor, self._block, self._is_own = cpu.host(), block, is_own
        translation = translated(block, is_own, self._processor.lanes, layout)
        self.width = self._processor.lanes if layout is Layout.ACROSS else 1
        self.text = cpu.module(translation, self._processor)
        self.digest = hashlib.sha256(f"{self._processor}{self.text}".encode()).hexdigest()
        self._scratch_bytes = translation.scratch_bytes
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

    def __call__(self, arguments: Sequence[Any], count: int) -> list[np.ndarray]:
        block, width = self._block, self.width
        groups = -(-count // width)
        inputs = [
            _packed(checked(value, x, (count,)), width) if is_own else checked(value, x, ())
            for value, x, is_own in zip(block.inputs, arguments, self._is_own, strict=True)
        ]
        outputs = [_aligned((groups, v.size, width), stored_as(v.dtype)) for v in block.outputs]
        arrays = interrupts.stop_flag.get(), *inputs, *outputs, *self._tables
        pointers = np.array([x.ctypes.data for x in arrays], np.uintp)
        scratch = _aligned((self._scratch_bytes,), np.dtype(np.uint8))
        self.load()(pointers.ctypes.data, scratch.ctypes.data, groups)
        return [
            x.swapaxes(0, 1)
            .reshape(*value.shape, groups * width)[..., :count]
            .astype(value.dtype, copy=False)
            for value, x in zip(block.outputs, outputs, strict=True)
        ]


class Kernel:
    """A `OneLane` function for any number of lanes, whose results do not depend on that number.

    A program with large arrays always plays one seed at a time. Any other has a seed in each lane,
    unless a call has so few that one at a time is faster. It then keeps the order of every sum.

    Attributes:
        digest: A hash of its code, the processor and the compiler.
        beats_xla: Whether it should be the faster engine.
    """

    def __init__(self, function: OneLane, shared: Any, own: Any) -> None:
        self._block, self._structure = graph_of(function, shared, own)
        self._is_own = [False] * len(jax.tree.leaves(shared)) + [True] * len(jax.tree.leaves(own))
        self.forecast = cost.forecast(self._block, self._is_own, cpu.host().lanes)
        self._usual = _Function(self._block, self._is_own, self.forecast.layout)
        self.text, self.digest = self._usual.text, self._usual.digest
        self.beats_xla = cost.beats_xla(self._block)
        self._lock = threading.Lock()

    def load(self) -> Any:
        return self._usual.load()

    def width(self, count: int) -> int:
        """How many of so many seeds it plays at once."""
        return 1 if count <= self.forecast.most_one_by_one else self._usual.width

    @functools.cached_property
    def _in_order(self) -> _Function:
        try:
            return _Function(self._block, self._is_own, Layout.IN_ORDER)
        except Unsupported:  # it is past a limit that the usual layout keeps to
            return self._usual

    def __call__(self, shared: Any, own: Any) -> Any:
        count, function = np.shape(jax.tree.leaves(own)[0])[-1], self._usual
        if self.width(count) != function.width:
            with self._lock:
                function = self._in_order
        return jax.tree.unflatten(self._structure, function(jax.tree.leaves((shared, own)), count))


def compiled(function: OneLane, shared: Any, own: Any) -> Kernel:
    """`shared` and `own` are the shapes of one lane's arguments. It may raise `Unsupported`."""
    return Kernel(function, shared, own)


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def as_stored(x: np.ndarray) -> np.ndarray:
    return np.require(_as_numbers(x), requirements=["C", "A"])


def _as_numbers(x: np.ndarray) -> np.ndarray:
    return np.asarray(-x.astype(stored_as(x.dtype))) if x.dtype == bool else x


def checked(value: Value, x: Any, lanes: tuple[int, ...]) -> np.ndarray:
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
