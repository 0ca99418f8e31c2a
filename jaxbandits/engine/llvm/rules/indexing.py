"""Primitives that read or write at indices from data. Every such index is clamped here."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandits.engine.llvm import arrays, loops, strips
from jaxbandits.engine.llvm.arrays import Array, Computed, Constant, Held, Stored
from jaxbandits.engine.llvm.code import BOOL, INT32, Code, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place, Sum
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers

_SCATTER_COST = 24  # of a load and a store for each lane apart


def _corner(x: Array, window: Sequence[int], starts: Sequence[Array]) -> list[Index]:
    return [
        loops.index_of(numbers.clamped(start.at(()), length - size)[0])
        for start, length, size in zip(starts, x.shape, window, strict=True)
    ]


def _moved(place: Place, corner: Sequence[Index]) -> Place:
    return tuple(i + start for i, start in zip(place, corner, strict=True))


def _lookup_cost(node: Node, first_index: int) -> int:
    indices = node.inputs[first_index:]
    if any(value.varying for value in indices):
        return 6
    return any(value.constant is None for value in indices)


def _places(
    code: Code, new: Array, cost: int, axes: Sequence[int], strides: Sequence[int] | None
) -> Iterator[Place]:
    """Those of an update that is written at these `strides`, window by window as XLA goes, so that
    the same update wins where they overlap. Given strides, vectors may run along a window's `axes`.
    """
    order = sorted(range(len(new.shape)), key=lambda axis: axis in axes)
    shape, rows = [new.shape[axis] for axis in order], len(order) - len(axes)
    along = None
    if strides is not None and code.fills(math.prod(shape[rows:])):
        along = strips.best_axis(
            code, shape[rows:], cost, [[new.strides[a] for a in axes], strides]
        )
    turns = loops.places(code, shape, cost)
    if along is not None:
        turns = itertools.chain.from_iterable(strips.bundles(code, shape, rows + along, cost))
    for turn in turns:
        yield tuple(turn[order.index(axis)] for axis in range(len(order)))


def _dynamic_slice(frame: Frame, node: Node, x: Array, *starts: Array) -> Array | list[Array]:
    """A long row that will be put back is not copied: what is computed from it may overwrite it."""
    (value,), shape = node.outputs, node.outputs[0].shape
    corner = _corner(x, shape, starts)
    is_long_row = value.size > arrays.MOST_HELD and shape[1:] == x.shape[1:]
    is_lent = is_long_row and frame.code.fills(value.size) and frame.may_overwrite(node.inputs[0])
    if is_lent and node.put_back_by and isinstance(x, Stored):
        part = frame.memory.part(x.buffer, loops.flat(tuple(corner), x.shape), value.size)
        frame.lent[node.put_back_by] = part
        return [Stored(frame.memory, part, shape)]
    return arrays.view(x, shape, lambda place: _moved(place, corner), _lookup_cost(node, 1))


def _dynamic_update_slice(frame: Frame, node: Node, x: Array, new: Array, *starts: Array) -> Array:
    (value,), corner = node.outputs, _corner(x, new.shape, starts)
    if (part := frame.lent.get(node)) and isinstance(x, Stored):
        frame.move_out_of(part, node)
        if getattr(new, "buffer", None) is not part:
            new = frame.kept(new, node.inputs[1]) if part in new.displaced else new
            arrays.write(frame.memory, part, new)
        frame.memory.pointer(x.buffer)
        return Stored(frame.memory, x.buffer, x.shape)
    is_small = arrays.is_small(frame.code, x.size, x.cost + new.cost)
    if is_small and not any(isinstance(i, Sum) for i in corner):
        result = frame.result(value, is_held=True)
        for i, entry in enumerate(x.entries()):
            result.set(i, entry)
        for place in loops.places(frame.code, new.shape, 0):
            result.set(loops.flat(_moved(place, corner), x.shape), new.at(place))
        return result.finished()
    buffer = frame.writable(node, 0, value)
    cost = new.cost + (_SCATTER_COST if _lookup_cost(node, 2) > 1 else 1)
    for place in _places(frame.code, new, cost, range(len(new.shape)), strips.row_major(x.shape)):
        frame.memory.store(buffer, loops.flat(_moved(place, corner), x.shape), new.at(place))
    return Stored(frame.memory, buffer, x.shape)


class _Windows:
    """Where the windows of a gather or a scatter lie in its operand.

    `spanned` are the axes of the result, or of the updates, that run along a window. The others
    pick a row of `indices`, whose entries give the window's start on the axes `indexed`.
    """

    def __init__(
        self, frame: Frame, x: Array, indices: Array, shape: Sequence[int], dimensions: Sequence
    ) -> None:
        self.spanned, dropped, self.indexed, batched, batched_indices = dimensions
        self.batched = list(zip(batched, batched_indices, strict=True))
        self.along = [a for a in range(len(x.shape)) if a not in (*dropped, *batched)]
        self.room = [length - 1 for length in x.shape]
        for axis, own in zip(self.along, self.spanned, strict=True):
            self.room[axis] -= shape[own] - 1
        self.indices, self.always = indices, frame.code.constant(True, BOOL)
        self.are_inside = isinstance(indices, Constant) and indices.size > 0
        if isinstance(indices, Constant) and self.are_inside:
            starts = indices.data.reshape(-1, len(self.indexed))
            self.are_inside = ((starts >= 0) & (starts <= np.take(self.room, self.indexed))).all()

    def locate(self, place: Place) -> tuple[Place, Scalar]:
        """The place in the operand, and whether its window fitted without being moved."""
        row = [i for axis, i in enumerate(place) if axis not in self.spanned]
        found: list[Index] = [0] * len(self.room)
        fits = self.always
        for column, axis in enumerate(self.indexed):
            start, inside = self.indices.at((*row, column)), self.always
            if self.are_inside:
                start = numbers.converted(start, INT32)
            else:
                start, inside = numbers.clamped(start, self.room[axis])
            found[axis], fits = loops.index_of(start), fits & inside
        for axis, own in self.batched:
            found[axis] = row[own]
        for axis, own in zip(self.along, self.spanned, strict=True):
            found[axis] += place[own]
        return tuple(found), fits


def _gather(frame: Frame, node: Node, x: Array, indices: Array) -> Array:
    shape, params = node.outputs[0].shape, node.params
    windows = _Windows(frame, x, indices, shape, params["dimension_numbers"])

    def entry(place: Place) -> Scalar:
        found, fits = windows.locate(place)
        if params["mode"] != GatherScatterMode.FILL_OR_DROP:
            return x.at(found)
        return frame.code.select(fits, x.at(found), params["fill_value"])

    def strides() -> list[int]:
        along = dict(zip(windows.spanned, windows.along, strict=True))
        return [x.strides[along[a]] if a in along else x.size for a in range(len(shape))]

    return Computed(shape, entry, [x, indices], _lookup_cost(node, 1), strides=strides)


def _scatter(frame: Frame, node: Node, x: Array, indices: Array, updates: Array) -> Array:
    memory, buffer = frame.memory, frame.writable(node, 0, node.outputs[0])
    windows = _Windows(frame, x, indices, updates.shape, node.params["dimension_numbers"])
    cost = updates.cost + (_SCATTER_COST if node.inputs[1].varying else 3)
    strides = [strips.row_major(x.shape)[axis] for axis in windows.along]
    # A combination that is more than one operation may hold loops, which take single numbers.
    is_plain = all(len(b.nodes) <= 1 and not any(n.blocks for n in b.nodes) for b in node.blocks)
    for place in _places(frame.code, updates, cost, windows.spanned, strides if is_plain else None):
        found, fits = windows.locate(place)
        index = loops.flat(found, x.shape)
        old, new = memory.peek(buffer, index), updates.at(place)
        for combine in node.blocks:
            new = frame.call(combine, [Held(memory, [one], ()) for one in (old, new)])[0].at(())
        if node.params["mode"] != GatherScatterMode.CLIP:
            new = frame.code.select(fits, new, old)
        memory.store(buffer, index, new)
    return Stored(memory, buffer, x.shape)


RULES = {
    "dynamic_slice": Rule(_dynamic_slice, Reading.LOOKUP),
    "dynamic_update_slice": Rule(_dynamic_update_slice, Reading.OFTEN),
    "gather": Rule(_gather, Reading.LOOKUP),
    **{
        f"scatter{kind}": Rule(_scatter, Reading.OFTEN)
        for kind in ("", "-add", "-sub", "-mul", "-min", "-max")
    },
}
