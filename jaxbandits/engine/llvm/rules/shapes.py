"""Primitives that renumber entries, or put arrays together."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxbandits.engine.llvm import arrays, loops, strips
from jaxbandits.engine.llvm.arrays import Array, Computed, view
from jaxbandits.engine.llvm.code import INT32, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers

Piece = tuple[Array, Callable[[Place], Place]]
"""An array, and the place in a result of each of its entries."""


def _iota(frame: Frame, node: Node) -> Array:
    (result,), axis = node.outputs, node.params["dimension"]

    def entry(place: Place) -> Scalar:
        return numbers.converted(loops.number(frame.code, place[axis], INT32), result.dtype)

    array = Computed(result.shape, entry, [], strides=lambda: [0] * len(result.shape))
    array.is_flat = len(result.shape) == 1
    return array


def _broadcast(frame: Frame, node: Node, x: Array) -> Array:
    kept = node.params["broadcast_dimensions"]
    if x.size == node.outputs[0].size and x.is_flat and list(kept) == sorted(kept):
        return arrays.reshaped(frame.memory, x, node.outputs[0].shape)
    axes = list(zip(kept, x.shape, strict=True))
    return view(x, node.outputs[0].shape, lambda p: tuple(0 if n == 1 else p[a] for a, n in axes))


def _reshape(frame: Frame, node: Node, x: Array) -> Array:
    if node.name == "reshape" and node.params["dimensions"] is not None:
        x = arrays.transposed(x, node.params["dimensions"])
    return frame.reshaped(x, node.outputs[0], node.outputs[0].shape)


def _transpose(frame: Frame, node: Node, x: Array) -> Array:
    return arrays.transposed(x, node.params["permutation"])


def _spaced(starts: Iterable[int], steps: Iterable[int]) -> Callable[[Place], Place]:
    pairs = [(int(start), int(step)) for start, step in zip(starts, steps, strict=False)]
    return lambda place: tuple(i * step + a for i, (a, step) in zip(place, pairs, strict=True))


def reversed_along(x: Array, axes: Sequence[int]) -> Array:
    starts = [(length - 1) * (axis in axes) for axis, length in enumerate(x.shape)]
    return view(x, x.shape, _spaced(starts, [-1 if a in axes else 1 for a in range(len(x.shape))]))


def _rev(frame: Frame, node: Node, x: Array) -> Array:
    return reversed_along(x, node.params["dimensions"])


def _slice(frame: Frame, node: Node, x: Array) -> Array:
    steps = node.params["strides"] or itertools.repeat(1)
    return view(x, node.outputs[0].shape, _spaced(node.params["start_indices"], steps))


def _offsets(axis: int, shapes: Iterable[Sequence[int]]) -> list[Callable[[Place], Place]]:
    """For pieces that lie end to end along an axis."""
    moves, start = [], 0
    for shape in shapes:
        moves.append(_spaced([start * (a == axis) for a in range(len(shape))], itertools.repeat(1)))
        start += shape[axis]
    return moves


def _split(frame: Frame, node: Node, x: Array) -> list[Array]:
    shapes = [value.shape for value in node.outputs]
    moves = _offsets(node.params["axis"], shapes)
    return [view(x, shape, move) for shape, move in zip(shapes, moves, strict=True)]


def inserting(axis: int, index: Index) -> Callable[[Place], Place]:
    return lambda place: (*place[:axis], index, *place[axis:])


def _unstack(frame: Frame, node: Node, x: Array) -> list[Array]:
    axis = node.params["axis"]
    return [view(x, value.shape, inserting(axis, i)) for i, value in enumerate(node.outputs)]


def _assembled(frame: Frame, node: Node, pieces: Sequence[Piece]) -> Array:
    (value,) = node.outputs
    are_small = all(arrays.is_small(frame.code, x.size, x.cost) for x, _ in pieces)
    result = frame.result(value, are_small and arrays.is_small(frame.code, value.size, 0))
    for x, move in pieces:
        for place, entry in arrays.computed(frame.memory, x):
            result.set(loops.flat(move(place), value.shape), entry)
    return result.finished()


def _concatenate(frame: Frame, node: Node, *xs: Array) -> Array:
    moves = _offsets(node.params["dimension"], [x.shape for x in xs])
    return _assembled(frame, node, list(zip(xs, moves, strict=True)))


def _stack(frame: Frame, node: Node, *xs: Array) -> Array:
    (value,), axis, code = node.outputs, node.params["axis"], frame.code

    def entry(place: Place) -> Scalar:
        which, rest = loops.number(code, place[axis], INT32), (*place[:axis], *place[axis + 1 :])
        chosen = xs[0].at(rest)
        for i, x in enumerate(xs[1:], start=1):
            chosen = code.select(which.equals(i), x.at(rest), chosen)
        return chosen

    if value.sparse:
        return Computed(value.shape, entry, xs, len(xs))
    is_held = arrays.is_small(code, xs[0].size, arrays.joint_cost(xs))
    result = frame.result(value, is_held and arrays.is_small(code, value.size, 0))
    strides = [n for a, n in enumerate(strips.row_major(value.shape)) if a != axis]
    for place, entries in arrays.together(frame.memory, xs, strides):
        for i, x in enumerate(entries):
            result.set(loops.flat(inserting(axis, i)(place), value.shape), x)
    return result.finished()


def _pad(frame: Frame, node: Node, x: Array, filling: Array) -> Array:
    shape, config = node.outputs[0].shape, node.params["padding_config"]
    firsts, counts, starts, steps = [], [], [], []
    for (low, _, between), length, room in zip(config, x.shape, shape, strict=True):
        targets = low + (between + 1) * np.arange(length)  # negative padding cuts some off
        (inside,) = np.nonzero((targets >= 0) & (targets < room))
        firsts.append(inside[0] if len(inside) else 0)
        counts.append(len(inside))
        starts.append(low + (between + 1) * firsts[-1])
        steps.append(between + 1)
    fill = filling.at(())
    background = Computed(shape, lambda place: fill, [], entrywise=True)
    inner = view(x, counts, _spaced(firsts, itertools.repeat(1)))
    return _assembled(frame, node, [(background, tuple), (inner, _spaced(starts, steps))])


def _wrap_key(frame: Frame, node: Node, words: Array) -> Array:
    (key,) = node.outputs

    def entry(place: Place) -> Scalar:
        low, high = (numbers.converted(words.at((*place, i)), key.dtype) for i in range(2))
        return low | frame.code.binary("shl", high, 32)

    return frame.kept(Computed(key.shape, entry, [words], 4), key)


def _unwrap_key(frame: Frame, node: Node, key: Array) -> Array:
    dtype = node.outputs[0].dtype

    def word(by: int) -> Array:
        def entry(place: Place) -> Scalar:
            return numbers.converted(frame.code.binary("lshr", key.at(place), by), dtype)

        return Computed(key.shape, entry, [key], 2)

    return _assembled(frame, node, [(word(32 * i), inserting(len(key.shape), i)) for i in range(2)])


RULES = {
    "iota": Rule(_iota, Reading.VIEW),
    "broadcast_in_dim": Rule(_broadcast, Reading.VIEW),
    "reshape": Rule(_reshape, Reading.VIEW),
    "squeeze": Rule(_reshape, Reading.VIEW),
    "transpose": Rule(_transpose, Reading.VIEW),
    "rev": Rule(_rev, Reading.VIEW),
    "slice": Rule(_slice, Reading.VIEW),
    "split": Rule(_split, Reading.OFTEN),
    "unstack": Rule(_unstack, Reading.OFTEN),
    "concatenate": Rule(_concatenate, Reading.ONCE),
    "stack": Rule(_stack, Reading.TOGETHER, lambda node: 1),
    "pad": Rule(_pad, Reading.ONCE),
    "random_wrap": Rule(_wrap_key, Reading.ONCE),
    "random_unwrap": Rule(_unwrap_key, Reading.OFTEN),
}
