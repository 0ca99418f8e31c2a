"""Decompositions by SciPy's LAPACK, one seed after another. They are for the CPU alone.

XLA calls the same routines, so vectors that are defined only up to their signs come out the same.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.llvm import arrays, loops, routines
from jaxbandits.engine.llvm.arrays import Array, Computed, Stored
from jaxbandits.engine.llvm.code import BOOL, INT32, INT64, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node, Value
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.memory import Buffer
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers

_BLOCK = 64  # columns of working memory, which is enough for LAPACK's blocked methods
_LEAST_LU = 32  # rows. Smaller matrices are faster with a seed in each lane.


class _Calls(NamedTuple):
    """Writes calls for one seed's matrices, which are stored column by column."""

    frame: Frame
    dtype: np.dtype

    def new(self, size: int, dtype: np.dtype | None = None) -> Buffer:
        return self.frame.memory.new(self.dtype if dtype is None else dtype, max(size, 1), False)

    def work(self, size: int, dtype: np.dtype | None = None) -> tuple[Buffer, int]:
        return self.new(size, dtype), size

    def __call__(
        self, name: str, *arguments: Buffer | int | str, finite: Buffer | None = None
    ) -> Scalar:
        """Whether it succeeded. If `finite` is not so, it is not called, as it might not end."""
        code, memory = self.frame.code, self.frame.memory
        buffers = [self._by_reference(one) for one in (*arguments, -1)]
        routine = routines.address("sd"[self.dtype.itemsize == 8] + name)
        table = memory.table(np.array([routine], INT64))  # it differs from process to process
        address = memory.peek(table, 0)
        with contextlib.nullcontext() if finite is None else code.when(self._is_finite(finite)):
            function = code.write(f"inttoptr {code.typed(address, False)} to ptr", code.scope)
            pointers = ", ".join(f"ptr {memory.pointer(buffer)}" for buffer in buffers)
            code.scope.lines.append(f"call void {function}({pointers})")
        return memory.peek(buffers[-1], 0).equals(0)

    def _by_reference(self, argument: Buffer | int | str) -> Buffer:
        if isinstance(argument, Buffer):
            return argument
        number = ord(argument) if isinstance(argument, str) else argument
        buffer = self.new(1, INT32)
        self.frame.memory.store(buffer, 0, self.frame.code.constant(number, INT32))
        return buffer

    def _is_finite(self, buffer: Buffer) -> Scalar:
        code, memory = self.frame.code, self.frame.memory

        def step(i: Index, found: list[Scalar]) -> list[Scalar]:
            return [found[0] & (numbers.absolute(memory.peek(buffer, i)) < math.inf)]

        return loops.fold(code, 0, buffer.size, [code.constant(True, BOOL)], step, 64, False)[0]


Routine = Callable[..., tuple[Sequence[Buffer], Scalar | None]]
"""From the calls, the node and a buffer of each operand, to those of the results; and whether they
are sound, unless they always are."""


def _eigh(call: _Calls, node: Node, a: Buffer) -> Any:
    n, triangle = node.inputs[0].shape[-1], "L" if node.params["lower"] else "U"
    job, values = "V" if call.frame.is_read(node.outputs[0]) else "N", call.new(n)
    room = *call.work(1 + 6 * n + 2 * n * n), *call.work(3 + 5 * n, INT32)
    return (a, values), call("syevd", job, triangle, n, a, n, values, *room)


def _svd(call: _Calls, node: Node, a: Buffer) -> Any:
    (m, n), params = node.inputs[0].shape[-2:], node.params
    job = "N" if not params["compute_uv"] else "A" if params["full_matrices"] else "S"
    least = min(m, n)
    columns, rows = {"N": (1, 1), "S": (least, least), "A": (m, n)}[job]
    values, u, vt = call.new(least), call.new(m * columns), call.new(rows * n)
    room = *call.work(4 * least**2 + _BLOCK * (m + n + 1)), call.new(8 * least, INT32)
    is_sound = call("gesdd", job, m, n, a, m, values, u, m, vt, rows, *room, finite=a)
    return (values, u, vt)[: len(node.outputs)], is_sound


def _geqrf(call: _Calls, node: Node, a: Buffer) -> Any:
    m, n = node.inputs[0].shape[-2:]
    call("geqrf", m, n, a, m, taus := call.new(min(m, n)), *call.work(_BLOCK * n))
    return (a, taus), None


def _householder_product(call: _Calls, node: Node, a: Buffer, taus: Buffer) -> Any:
    (m, n), k = node.inputs[0].shape[-2:], node.inputs[1].shape[-1]
    call("orgqr", m, n, k, a, m, taus, *call.work(_BLOCK * n))
    return (a,), None


def _lu(call: _Calls, node: Node, a: Buffer) -> Any:
    code, memory, (m, n) = call.frame.code, call.frame.memory, node.inputs[0].shape[-2:]
    pivots, order = call.new(min(m, n), INT32), call.new(m, INT32)
    call("getrf", m, n, a, m, pivots)
    for i in loops.count(code, 0, m):
        memory.store(order, i, loops.number(code, i, INT32))
    for i in loops.count(code, 0, min(m, n)):
        memory.store(pivots, i, pivot := numbers.clamped(memory.peek(pivots, i) - 1, m - 1)[0])
        here, there = memory.peek(order, i), memory.peek(order, j := loops.index_of(pivot))
        memory.store(order, i, there)
        memory.store(order, j, here)
    return (a, pivots, order), None


def _emit(routine: Routine, frame: Frame, node: Node, *operands: Array) -> list[Array]:
    """The lanes' matrices pass through tables of [entry, lane], from which each takes its turn."""
    code, memory, batch = frame.code, frame.memory, node.inputs[0].shape[:-2]
    lanes = code.lanes if node.outputs[0].varying else 1
    each_lane = loops.index_of(code.ramp(lanes)) if lanes > 1 else 0
    call = _Calls(frame, node.inputs[0].dtype)
    given, found = (
        [call.new(v.size * lanes, v.dtype) for v in vs] for vs in (node.inputs, node.outputs)
    )

    def in_columns(value: Value, place: Place) -> Index:
        rank, shape = len(batch), value.shape
        return loops.flat(place[:rank] + place[rank:][::-1], shape[:rank] + shape[rank:][::-1])

    for table, value, operand in zip(given, node.inputs, operands, strict=True):
        for place, entry in arrays.computed(memory, operand):
            memory.store(table, in_columns(value, place) * lanes + each_lane, entry)
    for matrix, lane in loops.places(code, [math.prod(batch), lanes], loops.UNROLLED):

        def entries(value: Value) -> Any:
            size = math.prod(value.shape[len(batch) :])
            return ((i, (matrix * size + i) * lanes + lane) for i in loops.count(code, 0, size))  # noqa: B023

        own = [call.new(value.size // math.prod(batch)) for value in node.inputs]
        for buffer, table, value in zip(own, given, node.inputs, strict=True):
            for i, index in entries(value):
                memory.store(buffer, i, memory.peek(table, index))
        results, is_sound = routine(call, node, *own)
        for buffer, table, value in zip(results, found, node.outputs, strict=True):
            for i, index in entries(value):
                x = memory.peek(buffer, i)
                memory.store(
                    table, index, x if is_sound is None else code.select(is_sound, x, math.nan)
                )

    def result(table: Buffer, value: Value) -> Array:
        stored = Stored(memory, table, (table.size,))

        def entry(place: Place) -> Scalar:
            return stored.entry(in_columns(value, place) * lanes + each_lane)

        return frame.kept(Computed(value.shape, entry, [stored]), value)

    return [result(table, value) for table, value in zip(found, node.outputs, strict=True)]


def _is_usual(eqn: Any) -> bool:
    """Whether it asks for the whole decomposition, by the default algorithm."""
    shape, algorithm = eqn.invars[0].aval.shape, eqn.params.get("algorithm")
    is_whole = eqn.params.get("subset_by_index") in (None, (0, min(shape[-2:])))
    is_default = algorithm is None or algorithm.name == "DEFAULT"
    return is_whole and is_default and math.prod(shape) > 0


def _is_large(eqn: Any) -> bool:
    return _is_usual(eqn) and min(eqn.invars[0].aval.shape[-2:]) >= _LEAST_LU


def _rule(routine: Routine, suits: Callable[[Any], bool] = _is_usual) -> Rule:
    return Rule(functools.partial(_emit, routine), Reading.ONCE, suits=suits)


RULES = {
    "eigh": _rule(_eigh),
    "geqrf": _rule(_geqrf),
    "householder_product": _rule(_householder_product),
    "lu": _rule(_lu, _is_large),
    "svd": _rule(_svd),
}
