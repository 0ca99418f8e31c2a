"""Buffers: the arguments, and pieces of one scratch block on the heap.

In a buffer that differs between lanes, they lie side by side. In any other, an index that holds a
ramp reads or writes neighbouring entries as one vector.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.base import Unsupported
from jaxbandits.engine.llvm.code import BOOL, INT32, Code, Layout, Scalar, Scope
from jaxbandits.engine.llvm.loops import Index, Sum, index_of

ALIGNMENT = 64
MOST_BYTES = 2**31 - 1  # of one buffer, and of the scratch block: lanes address them in 32 bits
FEW_ROWS = 10  # up to so many, blending them all is faster than a gather
SHORT_STRIDE = 4  # up to which loading every entry between is faster than a gather


def stored_as(dtype: np.dtype) -> np.dtype:
    """A truth value is stored as 0 or −1, as vector instructions make and take it."""
    return INT32 if dtype == BOOL else dtype


@dataclasses.dataclass(eq=False)
class Buffer:
    """It is in use from the time `born` until `last`, or until the end of that scope."""

    pointer: str
    dtype: np.dtype
    varying: bool
    size: int
    scope: Scope
    born: int = -1
    last: int | Scope = -1


class _Run(NamedTuple):
    """So many lanes are `used`, and address the entries from the `first` on, a `stride` apart."""

    first: Sum
    stride: int
    used: int


class Memory:
    """Indices must lie inside their buffers: the rules clamp any that come from data."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.arguments = 0
        self.tables: list[np.ndarray] = []  # constants, which are passed after the arguments
        self.stop_flag: Buffer | None = None
        self._scratch: list[Buffer] = []

    def is_wanted(self) -> Scalar:
        """Whether the stop flag, which another thread may set, is still clear. A GPU has none."""
        code = self.code
        if self.stop_flag is None:
            return code.constant(True, BOOL)
        text = code.write(f"load volatile i32, ptr {self.stop_flag.pointer}", code.scope, None)
        return Scalar(code, text, INT32, False, code.scope).equals(0)

    def _bytes(self, buffer: Buffer) -> int:
        return buffer.size * stored_as(buffer.dtype).itemsize * self.code.lanes**buffer.varying

    def _entry(self, buffer: Buffer) -> str:
        """A type as long as the step from one entry to the next."""
        return self.code.type(stored_as(buffer.dtype), buffer.varying)

    def _is_blended(self, buffer: Buffer, index: Scalar) -> bool:
        """Whether, of a few rows, reading all is better than finding the one."""
        return index.varying

    def _store_opcode(self, x: Scalar) -> str:
        # Or LLVM makes a masked store of a blend, which AMD's processors take very slowly.
        return "store volatile" if x.text in self.code.blends else "store"

    def argument(self, dtype: np.dtype, size: int, group: Scalar | None = None) -> Buffer:
        """The next argument: shared, or else this `group` of lanes' part of it."""
        code, scope = self.code, self.code.scopes[0]
        slot = code.write(f"getelementptr ptr, ptr %arguments, i64 {self.arguments}", scope)
        self.arguments += 1
        varying = group is not None and code.layout is Layout.ACROSS
        buffer = Buffer(code.write(f"load ptr, ptr {slot}", scope), dtype, varying, size, scope)
        _require_small(self._bytes(buffer))
        if group:
            text = f"getelementptr [{self._bytes(buffer)} x i8], ptr {buffer.pointer}"
            buffer.pointer = code.write(f"{text}, i64 {group.text}", group.scope)
            buffer.scope = group.scope
        return buffer

    def table(self, data: np.ndarray) -> Buffer:
        self.tables.append(data)
        return self.argument(data.dtype, data.size)

    def new(self, dtype: np.dtype, size: int, varying: bool, scope: Scope | None = None) -> Buffer:
        """In the current scope, or in an outer one, to be filled before the inner begins."""
        code, scope = self.code, scope or self.code.scope
        born = next(code.clock) if scope is code.scope else code.scopes[scope.depth + 1].opened
        buffer = Buffer(f"%b{len(self._scratch)}", dtype, varying, size, scope, born, born)
        self._scratch.append(buffer)
        return buffer

    def part(self, buffer: Buffer, start: Index, size: int) -> Buffer:
        """So many of its entries. They stay in place only if the whole is used after them."""
        pointer = self._address(buffer, start)[0]
        return Buffer(pointer, buffer.dtype, False, size, self.code.scope, next(self.code.clock))

    def load(self, buffer: Buffer, index: Index, since: Scope, version: Any) -> Scalar:
        """The entry is unchanged `since` that scope. Loads of one `version` are shared."""
        code = self.code
        if rows := self._few_rows(buffer, index):
            (_, first), *others = rows
            entry = self.load(buffer, first, since, version)
            for is_chosen, row in others:
                entry = code.select(is_chosen, self.load(buffer, row, since, version), entry)
            return entry
        if (run := self._run(index)) and abs(run.stride) <= SHORT_STRIDE:
            entry = self._load_run(buffer, run, since, version)
            return entry < 0 if buffer.dtype == BOOL else entry
        dtype, (pointer, scope, scattered) = stored_as(buffer.dtype), self._address(buffer, index)
        varying, scope = buffer.varying or scattered, code.innermost(scope, since)
        kind = code.type(dtype, varying)
        if scattered:
            arguments = *self._each_lane(pointer, dtype), f"{kind} poison"
            text = code.call(kind, f"llvm.masked.gather.{self._suffix(dtype)}", *arguments)
        else:
            text = f"load {kind}, ptr {pointer}, align {self._alignment(buffer)}"
        entry = Scalar(code, code.write(text, scope, version), dtype, varying, scope)
        return entry < 0 if buffer.dtype == BOOL else entry

    def _run(self, index: Index) -> _Run | None:
        """The entries that the lanes address, if they are evenly spaced."""
        if not isinstance(index, Sum) or not self.code.ramps:
            return None
        own = {x for x, _ in index.terms if x.varying}
        if len(own) != 1 or (ramp := own.pop()) not in self.code.ramps:
            return None
        first = Sum(index.offset, tuple(term for term in index.terms if term[0] is not ramp))
        stride = sum(times for x, times in index.terms if x is ramp)
        return _Run(first, stride, self.code.ramps[ramp])

    def _load_run(self, buffer: Buffer, run: _Run, since: Scope, version: Any) -> Scalar:
        """It reads nothing outside the run. The lanes that are not in use get zeros, or repeat."""
        code, dtype = self.code, stored_as(buffer.dtype)
        steps = [run.stride * min(lane, run.used - 1) for lane in range(code.lanes)]
        pointer, scope, _ = self._address(buffer, run.first + min(steps))
        scope, kind = code.innermost(scope, since), code.type(dtype, True)
        if run.stride == 1 and run.used < code.lanes:
            mask, name = code.typed(code.first_lanes(run.used), True), self._suffix(dtype)
            arguments = f"ptr {pointer}", f"i32 {dtype.itemsize}", mask, f"{kind} zeroinitializer"
            text = code.call(kind, f"llvm.masked.load.{name.partition('.')[0]}.p0", *arguments)
        else:
            kind = f"<{max(steps) - min(steps) + 1} x {code.type(dtype, False)}>"
            text = f"load {kind}, ptr {pointer}, align {dtype.itemsize}"
            if run.stride != 1:
                whole = code.write(text, scope, version)
                text = code.shuffle(kind, whole, [step - min(steps) for step in steps])
        return Scalar(code, code.write(text, scope, version), dtype, True, scope)

    def _store_run(self, buffer: Buffer, run: _Run, x: Scalar) -> str:
        code, size = self.code, x.dtype.itemsize
        if run.stride != 1:
            index = run.first + index_of(code.ramp(run.used)) * run.stride
            each = self._each_lane(self._address(buffer, index)[0], x.dtype, run.used)
            name = f"llvm.masked.scatter.{self._suffix(x.dtype)}"
            return code.call("void", name, code.typed(x, True), *each)
        value = code.typed(x, True)
        if run.used < code.lanes:  # a shorter vector, as some processors are slow at masked stores
            text = code.shuffle(code.type(x.dtype, True), code.name(x, True), range(run.used))
            value = f"<{run.used} x {code.type(x.dtype, False)}> {code.write(text, code.scope)}"
        pointer = self._address(buffer, run.first)[0]
        return f"{self._store_opcode(x)} {value}, ptr {pointer}, align {size}"

    def pointer(self, buffer: Buffer) -> str:
        """It counts as a use of the buffer, such as a call that reads or writes it."""
        return self._address(buffer, 0)[0]

    def peek(self, buffer: Buffer, index: Index) -> Scalar:
        """The entry as it is now, in a buffer that is being changed."""
        return self.load(buffer, index, self.code.scope, None)

    def store(self, buffer: Buffer, index: Index, x: Scalar, scope: Scope | None = None) -> None:
        code = self.code
        if rows := self._few_rows(buffer, index):
            for is_chosen, row in rows:
                self.store(buffer, row, code.select(is_chosen, x, self.peek(buffer, row)))
            return
        x = code.cast("sext", x, INT32) if buffer.dtype == BOOL else x
        if run := self._run(index):
            text = self._store_run(buffer, run, x)
            code.scope.lines.append(text)
            return
        pointer, _, scattered = self._address(buffer, index)
        value = code.typed(x, buffer.varying or scattered)
        if scattered:
            name = f"llvm.masked.scatter.{self._suffix(x.dtype)}"
            text = code.call("void", name, value, *self._each_lane(pointer, x.dtype))
        else:
            opcode = self._store_opcode(x)
            text = f"{opcode} {value}, ptr {pointer}, align {self._alignment(buffer)}"
        (scope or code.scope).lines.append(text)

    def _few_rows(self, buffer: Buffer, index: Index) -> list[tuple[Scalar, Index]]:
        """If the lanes choose among few indices: each of them, and which lanes choose it."""
        if isinstance(index, Sum):
            own = [term for term in index.terms if self._is_blended(buffer, term[0])]
            if len(own) == 1 and (bound := own[0][0].bound) and bound <= FEW_ROWS:
                (x, times), rest = own[0], tuple(one for one in index.terms if one is not own[0])
                base = Sum(index.offset, rest) if rest else index.offset
                return [(x.equals(row), base + row * times) for row in range(bound)]
        return []

    def _alignment(self, buffer: Buffer) -> int:
        return min(ALIGNMENT, stored_as(buffer.dtype).itemsize * self.code.lanes**buffer.varying)

    def _suffix(self, dtype: np.dtype) -> str:
        lanes = self.code.lanes
        return f"v{lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}.v{lanes}p0"

    def _each_lane(self, pointers: str, dtype: np.dtype, used: int | None = None) -> list[str]:
        code = self.code
        mask = code.typed(code.first_lanes(used or code.lanes), True)
        return [f"<{code.lanes} x ptr> {pointers}", f"i32 {dtype.itemsize}", mask]

    def _address(self, buffer: Buffer, index: Index) -> tuple[str, Scope, bool]:
        """The pointer, its scope, and whether each lane has its own."""
        code, dtype = self.code, stored_as(buffer.dtype)
        is_inside = len(code.scopes) > buffer.scope.depth + 1
        if not (isinstance(buffer.last, Scope) and buffer.last.closed is None):
            buffer.last = code.scopes[buffer.scope.depth + 1] if is_inside else next(code.clock)
        offset, terms = index if isinstance(index, Sum) else (index, ())
        pointer, scope, entry = buffer.pointer, buffer.scope, self._entry(buffer)
        for x, times in sorted(terms, key=lambda term: term[0].scope.depth):
            if not x.varying:
                scope, step = code.innermost(scope, x.scope), code.typed(x * times, False)
                pointer = code.write(f"getelementptr {entry}, ptr {pointer}, {step}", scope)
        if offset:
            pointer = code.write(f"getelementptr {entry}, ptr {pointer}, i64 {offset}", scope)
        if not (own := [term for term in terms if term[0].varying]):
            return pointer, scope, False
        steps = code.vector(lane * buffer.varying for lane in range(code.lanes))
        for x, times in own:
            x = x if x.dtype == INT32 else code.cast("trunc", x, INT32)
            steps += x * (times * code.lanes**buffer.varying)
        scope, entry = code.innermost(scope, steps.scope), code.type(dtype, False)
        text = f"getelementptr {entry}, ptr {pointer}, {code.typed(steps, True)}"
        return code.write(text, scope), scope, True

    def laid_out(self) -> tuple[list[str], int]:
        """The lines that place each buffer, and the bytes of scratch in all."""
        return self._packed_into("%scratch", self._scratch, ALIGNMENT)

    def _packed_into(self, block: str, buffers: list[Buffer], step: int) -> tuple[list[str], int]:
        """Each starts at a multiple of `step` bytes. Dead buffers' room is reused."""
        lines, total = [], 0
        taken: list[tuple[int, int, int]] = []
        for buffer in sorted(buffers, key=lambda buffer: buffer.born):
            size, start = -(-self._bytes(buffer) // step) * step, 0
            taken = sorted(room for room in taken if room[2] >= buffer.born)
            for begin, end, _ in taken:
                if start + size <= begin:
                    break
                start = max(start, end)
            last = buffer.last.closed if isinstance(buffer.last, Scope) else buffer.last
            taken.append((start, start + size, last or 0))
            lines.append(f"{buffer.pointer} = getelementptr i8, ptr {block}, i64 {start}")
            total = max(total, start + size)
        _require_small(total)
        return lines, total


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise Unsupported(f"One group of lanes needs {size / 2**30:.1f} GiB, past the limit of 2.")
