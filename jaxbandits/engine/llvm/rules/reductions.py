"""Primitives that run along axes: totals, running totals, and the places of extremes."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxbandits.engine.llvm import arrays, loops
from jaxbandits.engine.llvm.arrays import Array, Held
from jaxbandits.engine.llvm.code import Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Index, Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers

Combine = Callable[[Scalar, Scalar], Scalar]

_STRANDS = 4  # partial totals of a long row, so that no step waits for the one before
_BLOCK = 1024  # steps, after which a total is set aside, so that rounding errors do not pile up


def _rows(frame: Frame, x: Array, axes: Sequence[int]) -> Array:
    """With the `axes` made into one, and put last."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = [*(x.shape[a] for a in others), math.prod(x.shape[a] for a in axes)]
    return arrays.reshaped(frame.memory, arrays.transposed(x, [*others, *sorted(axes)]), shape)


def _by_row(
    frame: Frame, node: Node, cost: int, function: Callable[[Place], list[Scalar]]
) -> list[Array]:
    shape = node.outputs[0].shape
    results = [frame.result(value, arrays.is_small(value.size, cost)) for value in node.outputs]
    for place in loops.places(frame.code, shape, cost):
        for result, x in zip(results, function(place), strict=True):
            result.set(loops.flat(place, shape), x)
    return [result.finished() for result in results]


def _pairwise(combine: Combine, terms: list[Scalar]) -> Scalar:
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return combine(_pairwise(combine, terms[:half]), _pairwise(combine, terms[half:]))


def _lowest(dtype: np.dtype) -> Any:
    return -math.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: np.dtype) -> Any:
    return math.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


def _total(
    combine: Combine, identity: Callable[[np.dtype], Any], frame: Frame, node: Node, x: Array
) -> list[Array]:
    code, (value,), rows = frame.code, node.outputs, _rows(frame, x, node.params["axes"])
    nothing, cost = code.constant(identity(value.dtype), value.dtype), rows.cost + 1

    def total(term: Callable[[Index], Scalar], length: int) -> Scalar:
        if loops.is_short(length, cost):
            return _pairwise(combine, [term(i) for i in range(length)] or [nothing])
        is_long = length > 2 * _BLOCK
        width = _BLOCK if is_long else _STRANDS if 2 * _STRANDS * cost <= loops.UNROLLED else 1

        def step(i: Index, totals: list[Scalar]) -> list[Scalar]:
            if is_long:
                return [combine(totals[0], total(lambda j: term(i * width + j), width))]
            return [combine(one, term(i * width + j)) for j, one in enumerate(totals)]

        steps, rest = divmod(length, width)
        first = [nothing] * (1 if is_long else width)
        totals = loops.fold(code, 0, steps, first, step, loops.UNROLLED, value.varying)
        if rest:
            totals.append(total(lambda j: term(j + steps * width), rest))
        return _pairwise(combine, totals)

    length = rows.shape[-1]
    return _by_row(
        frame, node, length * cost, lambda p: [total(lambda i: rows.at((*p, i)), length)]
    )


def _reduce(frame: Frame, node: Node, *operands: Array) -> list[Array]:
    count, (block,) = len(node.outputs), node.blocks
    rows = [_rows(frame, x, node.params["dimensions"]) for x in operands[:count]]
    first = [x.at(()) for x in operands[count:]]
    length, cost = rows[0].shape[-1], len(block.nodes) + sum(row.cost for row in rows)

    def reduced(place: Place) -> list[Scalar]:
        def step(i: Index, totals: list[Scalar]) -> list[Scalar]:
            operands = totals + [row.at((*place, i)) for row in rows]
            given = [Held(frame.memory, [x], ()) for x in operands]
            return [x.at(()) for x in frame.call(block, given)]

        return loops.fold(frame.code, 0, length, first, step, cost, node.outputs[0].varying)

    return _by_row(frame, node, length * cost, reduced)


def _extreme_place(is_better: Combine, frame: Frame, node: Node, x: Array) -> list[Array]:
    """The first of the best, where NaN is best of all."""
    code, (value,), rows = frame.code, node.outputs, _rows(frame, x, node.params["axes"])
    length, cost = rows.shape[-1], rows.cost + 6

    def found(place: Place) -> list[Scalar]:
        def step(i: Index, best: list[Scalar]) -> list[Scalar]:
            new, old = rows.at((*place, i)), best[1]
            wins = is_better(new, old)
            if new.dtype.kind == "f":
                wins |= new.differs(new) & old.equals(old)
            index = numbers.converted(loops.number(code, i), value.dtype)
            return [code.select(wins, index, best[0]), code.select(wins, new, old)]

        first = [code.constant(0, value.dtype), rows.at((*place, 0))]
        return loops.fold(code, 1, length, first, step, cost, value.varying)[:1]

    return _by_row(frame, node, length * cost, found)


def _running(combine: Combine, frame: Frame, node: Node, x: Array) -> Array:
    (value,), axis = node.outputs, node.params["axis"]
    length, cost = x.shape[axis], x.cost + 2
    result = frame.result(value, arrays.is_small(x.size, cost))
    for row in loops.places(frame.code, x.shape[:axis] + x.shape[axis + 1 :], length * cost):

        def step(i: Index, totals: list[Scalar], row: Place = row) -> list[Scalar]:
            along = i * -1 + (length - 1) if node.params["reverse"] else i
            place = (*row[:axis], along, *row[axis:])
            total = combine(totals[0], x.at(place)) if totals else x.at(place)
            result.set(loops.flat(place, x.shape), total)
            return [total]

        loops.fold(frame.code, 1, length, step(0, []), step, cost, value.varying)
    return result.finished()


_EMITS: dict[str, Callable[..., Any]] = {
    "reduce_sum": partial(_total, numbers.add, lambda dtype: 0),
    "reduce_prod": partial(_total, numbers.multiply, lambda dtype: 1),
    "reduce_max": partial(_total, numbers.maximum, _lowest),
    "reduce_min": partial(_total, numbers.minimum, _highest),
    "reduce_and": partial(_total, operator.and_, lambda dtype: -1),
    "reduce_or": partial(_total, operator.or_, lambda dtype: 0),
    "reduce_xor": partial(_total, operator.xor, lambda dtype: 0),
    "reduce": _reduce,
    "argmax": partial(_extreme_place, operator.gt),
    "argmin": partial(_extreme_place, operator.lt),
    "cumsum": partial(_running, numbers.add),
    "cumprod": partial(_running, numbers.multiply),
    "cummax": partial(_running, numbers.maximum),
    "cummin": partial(_running, numbers.minimum),
}
RULES = {name: Rule(emit, Reading.ONCE) for name, emit in _EMITS.items()}
