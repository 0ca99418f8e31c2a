"""The translation for a GPU, in which a thread plays one lane, and so takes only its own branches.

What a thread has in the GPU's memory is laid out as [warp, entry, thread], so that neighbouring
threads touch neighbouring words.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.llvm import plan, translation
from jaxbandits.engine.llvm.arrays import MOST_HELD
from jaxbandits.engine.llvm.code import Code, Scalar, Scope
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Block
from jaxbandits.engine.llvm.loops import Index, Sum
from jaxbandits.engine.llvm.memory import Buffer, Memory, stored_as
from jaxbandits.engine.llvm.rules import GPU_RULES
from jaxbandits.engine.llvm.translation import Translation

WARP = 32
_MOST_LOCAL_BYTES = 2048  # of one array: the driver sets local memory aside for a full GPU
_WORD = 8  # bytes: every array starts at a multiple


class Records(NamedTuple):
    """NumPy records for the shared inputs and tables, a warp's inputs, and its results."""

    shared: np.dtype
    own: np.dtype
    results: np.dtype


@dataclasses.dataclass
class _Record:
    """Arrays one after another. Each has `width` threads' entries side by side."""

    name: str
    width: int
    formats: list[tuple[np.dtype, tuple[int, int]]] = dataclasses.field(default_factory=list)
    offsets: list[int] = dataclasses.field(default_factory=list)
    size: int = 0

    def add(self, dtype: np.dtype, entries: int) -> int:
        self.formats.append((dtype, (entries, self.width)))
        self.offsets.append(self.size)
        self.size += self.width * _WORD * -(-entries * dtype.itemsize // _WORD)
        return self.offsets[-1]

    @property
    def dtype(self) -> np.dtype:
        names = [str(i) for i in range(len(self.offsets))]
        fields = {"names": names, "formats": self.formats, "offsets": self.offsets}
        return np.dtype(fields | {"itemsize": self.size})  # type: ignore[call-overload]


class _Memory(Memory):
    """A scratch array is in registers if all its indices are constants, and else in the thread's
    local memory, which the GPU interleaves. A large one is in the warp's scratch block.
    """

    def __init__(self) -> None:
        super().__init__(Code(1))
        self.shared, self.own = _Record("shared", 1), _Record("own", WARP)
        self.results = _Record("results", WARP)
        self._interleaved: set[Buffer] = set()
        self._indexed: set[Buffer] = set()

    def field(self, record: _Record, dtype: np.dtype, size: int) -> Buffer:
        scope, stored = self.code.scopes[0], stored_as(dtype)
        text = f"getelementptr i8, ptr %{record.name}, i64 {record.add(stored, size)}"
        buffer = Buffer(self.code.write(text, scope), dtype, False, size, scope)
        if record.width > 1:
            self._interleaved.add(buffer)
        return buffer

    def table(self, data: np.ndarray) -> Buffer:
        self.tables.append(data)
        return self.field(self.shared, data.dtype, data.size)

    def new(self, dtype: np.dtype, size: int, varying: bool, scope: Scope | None = None) -> Buffer:
        buffer = super().new(dtype, size, varying, scope)
        if self._bytes(buffer) > _MOST_LOCAL_BYTES:
            self._interleaved.add(buffer)
        return buffer

    def _bytes(self, buffer: Buffer) -> int:
        return super()._bytes(buffer) * WARP ** (buffer in self._interleaved)

    def _entry(self, buffer: Buffer) -> str:
        one = super()._entry(buffer)
        return f"[{WARP} x {one}]" if buffer in self._interleaved else one

    def _is_blended(self, buffer: Buffer, index: Scalar) -> bool:
        return buffer.born >= 0 and index.bound is not None and buffer.size <= MOST_HELD

    def _store_opcode(self, x: Scalar) -> str:
        return "store"

    def _address(self, buffer: Buffer, index: Index) -> tuple[str, Scope, bool]:
        if isinstance(index, Sum):
            self._indexed.add(buffer)
        pointer, scope, _ = super()._address(buffer, index)
        if buffer in self._interleaved:
            text = f"getelementptr {super()._entry(buffer)}, ptr {pointer}, i64 %lane"
            pointer = self.code.write(text, scope)
        return pointer, scope, False

    def laid_out(self) -> tuple[list[str], int]:
        large = [one for one in self._scratch if one in self._interleaved]
        small = [one for one in self._scratch if one not in self._interleaved]
        far, scratch_bytes = self._packed_into("%scratch", large, WARP * _WORD)
        near, size = self._packed_into("%local", [b for b in small if b in self._indexed], _WORD)
        # LLVM turns each of these into registers.
        held = [(one.pointer, self._bytes(one)) for one in small if one not in self._indexed]
        blocks = [f"{name} = alloca [{n} x i8], align 8" for name, n in [*held, ("%local", size)]]
        return blocks + near + far, scratch_bytes


def translated(block: Block, shared: int) -> tuple[Translation, Records]:
    """The body reads `ptr %shared`, its warp's `%own`, `%results` and `%scratch`, and its place in
    the warp, `i64 %lane`. So many of the block's first inputs are `shared`.
    """
    plan.mark(block, GPU_RULES, [False] * len(block.inputs))
    memory = _Memory()
    inputs = [
        memory.field(memory.shared if i < shared else memory.own, value.dtype, value.size)
        for i, value in enumerate(block.inputs)
    ]
    outputs = [memory.field(memory.results, value.dtype, value.size) for value in block.outputs]
    translation.write(block, Frame(memory, GPU_RULES), inputs, outputs)
    records = memory.shared, memory.own, memory.results
    return translation.finished(memory), Records(*(one.dtype for one in records))
