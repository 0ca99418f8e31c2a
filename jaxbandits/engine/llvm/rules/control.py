"""Loops and branches. Where lanes disagree, all take each path, and keep what is theirs."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from jaxbandits.engine.llvm import arrays, loops
from jaxbandits.engine.llvm.arrays import Array, Computed, Held, Result, Stored
from jaxbandits.engine.llvm.code import BOOL, INT64, Loop, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules.shapes import inserting

_MOST_IN_REGISTERS = 16  # entries of a carried array


class _Carry:
    """The first `count` operands of a loop, from turn to turn. A counter goes with them."""

    def __init__(self, frame: Frame, node: Node, first: Sequence[Array]) -> None:
        self.frame, self.values = frame, node.outputs[: len(first)]
        self.buffers = {
            i: frame.writable(node, i, value)
            for i, value in enumerate(self.values)
            if value.size > _MOST_IN_REGISTERS or frame.code.fills(value.size)
        }
        self._small = [i for i in range(len(first)) if i not in self.buffers]
        self._first = [x for i in self._small for x in first[i].entries()]

    @contextlib.contextmanager
    def loop(self) -> Iterator[Loop]:
        code, values = self.frame.code, [self.values[i] for i in self._small]
        varying = [value.varying for value in values for _ in range(value.size)]
        with code.loop([code.constant(0, INT64), *self._first], [False, *varying]) as self._loop:
            yield self._loop

    def now(self) -> list[Array]:
        memory, scalars = self.frame.memory, iter(self._loop.values[1:])
        return [
            Stored(memory, self.buffers[i], value.shape)
            if i in self.buffers
            else Held(memory, list(itertools.islice(scalars, value.size)), value.shape)
            for i, value in enumerate(self.values)
        ]

    def hand_on(self, following: Sequence[Array]) -> None:
        """All is read before anything is overwritten."""
        frame, counter = self.frame, self._loop.values[0]
        scalars = [x for i in self._small for x in self._computed(following[i], i).entries()]
        self._loop.following = [frame.code.binary("add nsw", counter, 1), *scalars]
        changed = {
            i: following[i]
            for i, buffer in self.buffers.items()
            if getattr(following[i], "buffer", None) is not buffer
        }
        overwritten = {self.buffers[i] for i in changed}
        for i, array in changed.items():
            if array.displaced & overwritten or array.buffers & overwritten - {self.buffers[i]}:
                changed[i] = frame.kept(array, self.values[i])
        for i, array in changed.items():
            arrays.write(frame.memory, self.buffers[i], array)

    def _computed(self, array: Array, i: int) -> Array:
        return self.frame.kept(array, self.values[i]) if array.work else array


def _is_unanimous(tests: Array) -> bool:
    return not tests.shape and not tests.at(()).varying


def _where(tests: Array, yes: Array, no: Array) -> Array:
    """On a path that some lane has taken. `tests` has the leading axes of the others."""
    if _is_unanimous(tests):
        return yes

    def entry(place: Place) -> Scalar:
        test = tests.at(place[: len(tests.shape)])
        return test.code.select(test, yes.at(place), no.at(place))

    array = Computed(yes.shape, entry, [yes, no], 1, entrywise=True)
    array.is_flat &= not tests.shape
    return array


def _any(frame: Frame, tests: Array, varying: bool) -> Scalar:
    row = arrays.reshaped(frame.memory, tests, [tests.size])

    def step(i: Index, found: list[Scalar]) -> list[Scalar]:
        return [found[0] | row.at((i,))]

    return loops.fold(frame.code, 0, row.size, [frame.code.constant(0, BOOL)], step, 2, varying)[0]


def _set_rows(frame: Frame, stacked: Sequence[Result], row: Index, ys: Sequence[Array]) -> None:
    for result, y in zip(stacked, ys, strict=True):
        for place, x in arrays.computed(frame.memory, y):
            result.set(loops.flat((row, *place), result.shape), x)


def _map_in_lanes(
    frame: Frame, node: Node, operands: Sequence[Array], stacked: Sequence[Result]
) -> None:
    """A row in each lane. Every lane has a real one, so that a loop inside can finish it: the last
    vector overlaps the one before, and in a short map the idle lanes repeat the last row.
    """
    code, length, (body,) = frame.code, node.params["length"], node.blocks
    with code.across():
        for first in loops.count(code, 0, length, code.lanes):
            if length < code.lanes:
                row = loops.index_of(code.vector(min(i, length - 1) for i in range(code.lanes)))
            else:
                start, last = loops.number(code, first), length - code.lanes
                start = code.select(start < last, start, last)
                row = loops.index_of(start) + loops.index_of(code.ramp(code.lanes))
            rows = [
                frame.kept(arrays.view(x, x.shape[1:], inserting(0, row)), value)
                for x, value in zip(operands, body.inputs, strict=True)
            ]
            _set_rows(frame, stacked, row, frame.call(body, rows))


def _scan(frame: Frame, node: Node, *operands: Array) -> list[Array]:
    count, length, (body,) = node.params["carried"], node.params["length"], node.blocks
    stacked = [frame.result(value, is_held=False) for value in node.outputs[count:]]
    if not length:
        return [*operands[:count], *(result.finished() for result in stacked)]
    if node.in_lanes:
        _map_in_lanes(frame, node, operands, stacked)
        return [result.finished() for result in stacked]
    carry = _Carry(frame, node, operands[:count])
    with carry.loop() as loop:
        loop.leave_unless(loop.values[0] < length)
        turn = loops.index_of(loop.values[0])
        row = turn * -1 + (length - 1) if node.params["reverse"] else turn
        rows = [arrays.view(x, x.shape[1:], inserting(0, row)) for x in operands[count:]]
        results = frame.call(body, carry.now() + rows, carry.buffers.values())
        _set_rows(frame, stacked, row, results[count:])
        carry.hand_on(results[:count])
    return carry.now() + [result.finished() for result in stacked]


def _while(frame: Frame, node: Node, *operands: Array) -> list[Array]:
    """Under `vmap` the test is an array, whose entries stop one by one, as lanes do."""
    (test, body), carry = node.blocks, _Carry(frame, node, operands)
    with carry.loop() as loop:
        before = carry.now()
        going = frame.kept(frame.call(test, before)[0], test.outputs[0])
        any_goes = frame.code.any_lane(_any(frame, going, test.outputs[0].varying))
        loop.leave_unless(any_goes & frame.memory.is_wanted())
        after = frame.call(body, before, carry.buffers.values() if _is_unanimous(going) else ())
        carry.hand_on([_where(going, *pair) for pair in zip(after, before, strict=True)])
    return carry.now()


def _cond(frame: Frame, node: Node, index: Array) -> list[Array]:
    memory, which = frame.memory, index.at(())
    buffers = [memory.new(value.dtype, value.size, value.varying) for value in node.outputs]
    # An index out of range takes the last branch.
    last = len(node.blocks) - 1
    for i, branch in enumerate(node.blocks):
        taken = which.equals(i) if i < last else (which < 0) | (which >= last)
        with frame.code.when(taken):
            for buffer, new in zip(buffers, frame.call(branch, []), strict=True):
                old = Stored(memory, buffer, new.shape)
                arrays.write(memory, buffer, _where(Held(memory, [taken], ()), new, old))
    return [Stored(memory, b, value.shape) for b, value in zip(buffers, node.outputs, strict=True)]


RULES = {
    "scan": Rule(_scan, Reading.OFTEN),
    "while": Rule(_while, Reading.OFTEN),
    "cond": Rule(_cond, Reading.OFTEN),
}
