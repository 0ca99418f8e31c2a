"""Primitives that run along axes: totals, running totals, and the places of extremes.

The order of a sum depends only on its length, unless the layout may reorder it.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxbandits.engine.llvm import arrays, loops, strips
from jaxbandits.engine.llvm.arrays import Array, Computed, Held
from jaxbandits.engine.llvm.code import INT32, Code, Layout, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node, Value
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers

Combine = Callable[[Scalar, Scalar], Scalar]

_MOST_PAIRED = 32  # terms, up to which a sum is a tree
_STRANDS = 4  # partial totals of a longer row, so that no step waits for the one before
_BLOCK = 1024  # steps, after which a total is set aside, so that rounding errors do not pile up


def _rows(frame: Frame, x: Array, value: Value, axes: Sequence[int]) -> Array:
    """With the `axes` made into one, and put last."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = [*(x.shape[a] for a in others), math.prod(x.shape[a] for a in axes)]
    return frame.reshaped(arrays.transposed(x, [*others, *sorted(axes)]), value, shape)


def _by_row(
    frame: Frame,
    node: Node,
    cost: int,
    function: Callable[[Place], list[Scalar]],
    axis: int | None = None,
) -> list[Array]:
    """With an `axis`, the function is given strips of rows along it."""
    code, shape = frame.code, node.outputs[0].shape
    is_held = axis is None and arrays.is_small(code, node.outputs[0].size, cost)
    results = [frame.result(value, is_held) for value in node.outputs]
    for place in _row_places(code, shape, cost, axis):
        for result, x in zip(results, function(place), strict=True):
            result.set(loops.flat(place, shape), x)
    return [result.finished() for result in results]


def _row_places(code: Code, shape: Sequence[int], cost: int, axis: int | None) -> Iterable[Place]:
    if axis is None:
        return loops.places(code, shape, cost)
    return itertools.chain.from_iterable(strips.bundles(code, shape, axis, 4 * cost))


def _strip_axis(code: Code, rows: Array, is_exact: bool) -> int | None:
    """Along which to take strips: an axis of the rows, −1 for the row itself, or None."""
    if not code.fills(rows.size):
        return None
    *shape, length = rows.shape
    cost = rows.cost + 1
    taken: dict[int | None, float] = {None: cost}
    for axis, n in enumerate(rows.shape):
        taken[axis] = strips.entry_cost(code, n, cost + strips.read_cost(code, rows.strides[axis]))
    # Strips of one row are then combined, or else written down to be summed in order.
    ending = strips.COMBINING / length if is_exact or code.layout is Layout.WITHIN else 2
    taken[-1] = taken.pop(len(shape)) + ending
    return min(taken, key=taken.__getitem__)


def _row(rows: Array, place: Place) -> Array:
    return arrays.view(rows, rows.shape[-1:], lambda own: (*place, *own))


def _pairwise(combine: Combine, terms: list[Scalar]) -> Scalar:
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return combine(_pairwise(combine, terms[:half]), _pairwise(combine, terms[half:]))


def _lowest(dtype: np.dtype) -> Any:
    return -math.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: np.dtype) -> Any:
    return math.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


def _in_order(
    code: Code, combine: Combine, nothing: Scalar, row: Array, varying: bool, most_paired: int
) -> Scalar:
    def total(start: Index, length: int) -> Scalar:
        if length <= most_paired:
            return _pairwise(combine, [row.at((start + i,)) for i in range(length)] or [nothing])
        is_long = length > 2 * _BLOCK
        width = _BLOCK if is_long else _STRANDS

        def step(i: Index, totals: list[Scalar]) -> list[Scalar]:
            if is_long:
                return [combine(totals[0], total(start + i * width, width))]
            return [combine(one, row.at((start + i * width + j,))) for j, one in enumerate(totals)]

        steps, rest = divmod(length, width)
        first = [nothing] * (1 if is_long else width)
        totals = loops.fold(code, 0, steps, first, step, loops.UNROLLED, varying)
        if rest:
            totals.append(total(start + steps * width, rest))
        return _pairwise(combine, totals)

    return total(0, row.size)


def _in_strips(code: Code, combine: Combine, nothing: Scalar, row: Array) -> Scalar:
    def strip(index: Index) -> Scalar:
        return code.select(code.first_lanes(strips.used(index)), row.at((index,)), nothing)

    whole, rest = divmod(row.size, code.lanes)
    ramp = loops.index_of(code.ramp(code.lanes))
    vectors = Computed([whole], lambda place: strip(ramp + place[0] * code.lanes), [])
    totals = [_in_order(code, combine, nothing, vectors, True, _STRANDS)] if whole else []
    totals += map(strip, strips.at(code, whole * code.lanes, rest))
    return strips.combined(combine, _pairwise(combine, totals), code)


def _is_exact(combine: Combine, dtype: np.dtype) -> bool:
    """Whether the order of its steps changes nothing."""
    return dtype.kind != "f" or combine in (numbers.maximum, numbers.minimum)


def _total(
    combine: Combine, identity: Callable[[np.dtype], Any], frame: Frame, node: Node, x: Array
) -> list[Array]:
    code, (value,), (operand,) = frame.code, node.outputs, node.inputs
    rows, is_exact = _rows(frame, x, operand, node.params["axes"]), _is_exact(combine, value.dtype)
    nothing, cost = code.constant(identity(value.dtype), value.dtype), rows.cost + 1
    length, axis = rows.shape[-1], _strip_axis(code, rows, is_exact)

    def total(place: Place) -> list[Scalar]:
        row, varying = _row(rows, place), value.varying or loops.is_varying(*place)
        if axis == -1 and (is_exact or code.layout is Layout.WITHIN):
            return [_in_strips(code, combine, nothing, row)]
        written_out = length if length <= _MOST_PAIRED else 2 * _STRANDS
        if axis == -1:
            row = frame.kept(row, operand) if row.work else row
        elif not loops.is_short(written_out, cost // 2):
            with code.across():
                row = arrays.kept(frame.memory, row, value.dtype, varying)
        return [_in_order(code, combine, nothing, row, varying, _MOST_PAIRED)]

    return _by_row(frame, node, length * cost, total, None if axis == -1 else axis)


def _reduce(frame: Frame, node: Node, *operands: Array) -> list[Array]:
    count, (block,) = len(node.outputs), node.blocks
    pairs = zip(operands[:count], node.inputs, strict=False)
    rows = [_rows(frame, x, value, node.params["dimensions"]) for x, value in pairs]
    first = [x.at(()) for x in operands[count:]]
    length, cost = rows[0].shape[-1], len(block.nodes) + sum(row.cost for row in rows)

    def reduced(place: Place) -> list[Scalar]:
        def step(i: Index, totals: list[Scalar]) -> list[Scalar]:
            operands = totals + [row.at((*place, i)) for row in rows]
            given = [Held(frame.memory, [x], ()) for x in operands]
            return [x.at(()) for x in frame.call(block, given)]

        return loops.fold(frame.code, 0, length, first, step, cost, node.outputs[0].varying)

    return _by_row(frame, node, length * cost, reduced)


def _extreme_place(is_max: bool, frame: Frame, node: Node, x: Array) -> list[Array]:
    """The first of the best, where NaN is best of all."""
    code, (value,), (operand,) = frame.code, node.outputs, node.inputs
    rows = _rows(frame, x, operand, node.params["axes"])
    length, cost, axis = rows.shape[-1], rows.cost + 6, _strip_axis(code, rows, True)

    def numbered(i: Index) -> Scalar:
        return numbers.converted(loops.number(code, i, INT32), value.dtype)

    def one_by_one(place: Place) -> list[Scalar]:
        def step(i: Index, best: list[Scalar]) -> list[Scalar]:
            new, old = rows.at((*place, i)), best[1]
            wins = new > old if is_max else new < old
            if new.dtype.kind == "f":
                wins |= new.differs(new) & old.equals(old)
            return [code.select(wins, numbered(i), best[0]), code.select(wins, new, old)]

        first, varying = [numbered(0), rows.at((*place, 0))], loops.is_varying(*place)
        return loops.fold(code, 1, length, first, step, cost, value.varying or varying)[:1]

    def in_two_passes(place: Place) -> list[Scalar]:
        row = frame.kept(_row(rows, place), operand) if rows.work else _row(rows, place)
        better, worst = (numbers.maximum, _lowest) if is_max else (numbers.minimum, _highest)
        best = _in_strips(code, better, code.constant(worst(operand.dtype), operand.dtype), row)
        beyond = code.constant(length, INT32)

        def if_best(own: Place) -> Scalar:
            is_best = (entry := row.at(own)).equals(best) | entry.differs(entry)
            return code.select(is_best, loops.number(code, own[0], INT32), beyond)

        first = _in_strips(code, numbers.minimum, beyond, Computed([length], if_best, [row], 4))
        return [numbers.converted(first, value.dtype)]

    if axis == -1:
        return _by_row(frame, node, length * cost, in_two_passes)
    return _by_row(frame, node, length * cost, one_by_one, axis)


def _running(combine: Combine, frame: Frame, node: Node, x: Array) -> Array:
    code, (value,), axis = frame.code, node.outputs, node.params["axis"]
    length, cost, is_exact = x.shape[axis], x.cost + 2, _is_exact(combine, value.dtype)
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    along = _strip_axis(code, arrays.transposed(x, order), is_exact)
    has_strips = along == -1 and (is_exact or code.layout is Layout.WITHIN)
    if along == -1 and not has_strips and x.work:
        x = frame.kept(x, value)
    result = frame.result(value, arrays.is_small(code, x.size, cost))
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    for row in _row_places(code, shape, length * cost, None if along == -1 else along):

        def step(i: Index, totals: list[Scalar], row: Place = row) -> list[Scalar]:
            i = i * -1 + (length - 1) if node.params["reverse"] else i
            place = (*row[:axis], i, *row[axis:])
            total = _running_in_lanes(combine, x.at(place), code) if has_strips else x.at(place)
            total = combine(totals[0], total) if totals else total
            result.set(loops.flat(place, x.shape), total)
            return [code.lane(total, strips.used(i) - 1) if has_strips else total]

        if has_strips:
            lanes = code.lanes
            first, ramp = (length - 1) % lanes + 1, loops.index_of(code.ramp(lanes))

            def of_strip(i: Index, totals: list[Scalar]) -> list[Scalar]:
                return step(ramp + i * lanes + first, totals)  # noqa: B023

            totals = step(strips.at(code, 0, first)[0], [])
            loops.fold(code, 0, (length - first) // lanes, totals, of_strip, 4 * cost + 32, False)
        else:
            varying = value.varying or loops.is_varying(*row)
            loops.fold(code, 1, length, step(0, []), step, cost, varying)
    return result.finished()


def _running_in_lanes(combine: Combine, x: Scalar, code: Code) -> Scalar:
    """Each lane, combined with all before it (Hillis and Steele 1986)."""
    shift = 1
    while shift < code.lanes:
        before = code.shuffled(x, [max(lane - shift, 0) for lane in range(code.lanes)])
        x, shift = code.select(code.first_lanes(shift), x, combine(before, x)), 2 * shift
    return x


_EMITS: dict[str, Callable[..., Any]] = {
    "reduce_sum": partial(_total, numbers.add, lambda dtype: 0),
    "reduce_prod": partial(_total, numbers.multiply, lambda dtype: 1),
    "reduce_max": partial(_total, numbers.maximum, _lowest),
    "reduce_min": partial(_total, numbers.minimum, _highest),
    "reduce_and": partial(_total, operator.and_, lambda dtype: -1),
    "reduce_or": partial(_total, operator.or_, lambda dtype: 0),
    "reduce_xor": partial(_total, operator.xor, lambda dtype: 0),
    "reduce": _reduce,
    "argmax": partial(_extreme_place, True),
    "argmin": partial(_extreme_place, False),
    "cumsum": partial(_running, numbers.add),
    "cumprod": partial(_running, numbers.multiply),
    "cummax": partial(_running, numbers.maximum),
    "cummin": partial(_running, numbers.minimum),
}
RULES = {name: Rule(emit, Reading.ONCE) for name, emit in _EMITS.items()}
