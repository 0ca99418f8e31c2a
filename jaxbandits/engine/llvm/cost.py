"""A rough count of the cycles that a graph takes in each layout, to choose between them.

It uses nothing of the machine but the width of a vector, so that the choice is always the same.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxbandits.engine.llvm import plan, strips
from jaxbandits.engine.llvm.code import FEWEST_ENTRIES, Layout
from jaxbandits.engine.llvm.graph import Block, Node, Value
from jaxbandits.engine.llvm.memory import FEW_ROWS
from jaxbandits.engine.llvm.plan import Reading
from jaxbandits.engine.llvm.rules import RULES, elementwise, lapack

_USUAL_TURNS = 8  # of a loop whose length is not known
_OPERATION, _PRODUCT, _GATHERED, _SCATTERED, _LIBM = 0.4, 0.6, 1.5, 4, 20  # cycles
_SLOW = {"div": 4, "sqrt": 6, "rem": 20, "exp": 8, "log": 12}
_RAGGED = 4  # how much of their gain strips lose on a triangle
_PASS = 12  # to start a loop of vectors
# The cycles to move 64 bytes, while a loop's arrays take at most so many bytes.
_CACHES = ((2**15, 0.3), (2**20, 0.7), (2**24, 2), (math.inf, 8))
_LEAST_CYCLES = 2**18  # of a call, below which no other layout could repay its compiling
_LEANING = 1.25  # towards one seed at a time, which takes less memory and suits any number of them
_HUGE, _HUGE_TABLE = 2**18, 2**23  # entries
_DECOMPOSING, _CALL = 0.3, 2000  # cycles of LAPACK: for each n³, and for a call
_WORTH_COMPILING = 1.5  # the least gain for which a call with few seeds gets code of its own


class Forecast(NamedTuple):
    """The best `layout` for many seeds. Up to a `few` are faster in the layout `IN_ORDER`."""

    layout: Layout
    beats_xla: bool
    few: int = 0


def forecast(block: Block, is_own: Sequence[bool], lanes: int) -> Forecast:
    across = _cycles(block, is_own, lanes, Layout.ACROSS)
    huge = _Model(lanes, Layout.ACROSS, _move_cycles(block, lanes), _is_huge).block(block) / lanes
    is_faster = huge <= across / 2
    if lanes * across < _LEAST_CYCLES:
        return Forecast(Layout.ACROSS, is_faster)
    if _cycles(block, is_own, lanes, Layout.WITHIN) < _LEANING * across:
        return Forecast(Layout.WITHIN, is_faster)
    in_order = _cycles(block, is_own, lanes, Layout.IN_ORDER)
    few = int(lanes * across / in_order / _WORTH_COMPILING)
    return Forecast(Layout.ACROSS, is_faster, few)


def _is_huge(node: Node) -> bool:
    """Whether it is a product that XLA does faster, as it spreads one over the cores."""
    if node.name != "dot_general":
        return False
    has_table = any(x.size >= _HUGE_TABLE and not x.varying for x in node.inputs)
    return has_table or min(x.size for x in (*node.inputs, *node.outputs)) >= _HUGE


def _cycles(block: Block, is_own: Sequence[bool], lanes: int, layout: Layout) -> float:
    plan.mark(block, RULES, [flag and layout is Layout.ACROSS for flag in is_own])
    model = _Model(lanes, layout, _move_cycles(block, lanes))
    return model.block(block) / (lanes if layout is Layout.ACROSS else 1)


def mark_maps(block: Block, lanes: int, layout: Layout) -> None:
    """In a layout within one seed, a map's rows fill the lanes unless each can fill them itself."""
    for node in block.nodes:
        node.in_lanes = layout is not Layout.ACROSS and _Model(lanes, layout, 1).spreads(node)
        for inner in node.blocks:
            mark_maps(inner, lanes, Layout.ACROSS if node.in_lanes else layout)


def _move_cycles(block: Block, lanes: int) -> float:
    """From the largest state of a loop, and the largest array that is kept on the way."""

    def size(value: Value) -> int:
        return value.size * value.dtype.itemsize * lanes**value.varying

    nodes = list(block.every_node())
    carried = (sum(map(size, inner.inputs)) for node in nodes for inner in node.blocks)
    kept = (size(node.outputs[0]) for node in nodes if _is_kept(node) and not node.blocks)
    return _from_cache(max(carried, default=0) + 2 * max(kept, default=0))


def _from_cache(size: int) -> float:
    return next(cycles for most, cycles in _CACHES if size <= most)


def _is_kept(node: Node) -> bool:
    result = node.outputs[0]
    return not (result.fused or result.sparse or RULES[node.name].reading is Reading.VIEW)


@dataclasses.dataclass
class _Model:
    """The cycles of one group of lanes, for the nodes that it `counts`.

    `move` is what it takes to load or store 64 bytes.
    """

    lanes: int
    layout: Layout
    move: float
    counts: Callable[[Node], bool] = lambda node: True

    def block(self, block: Block) -> float:
        lazy = {node.outputs[0] for node in block.nodes if not _is_kept(node)}
        return sum(self._node(node, lazy) for node in block.nodes)

    def spreads(self, node: Node) -> bool:
        if node.name != "scan" or node.params["carried"] or not node.inputs:
            return False
        length, (body,) = node.params["length"], node.blocks
        return length > 1 and self._in_lanes(node) < length * self.block(body)

    def _in_lanes(self, node: Node) -> float:
        (body,), across = node.blocks, dataclasses.replace(self, layout=Layout.ACROSS)
        moved = _GATHERED * sum(x.size for x in node.inputs)
        moved += _SCATTERED * sum(x.size for x in node.outputs if x.size > x.shape[0])
        return math.ceil(node.params["length"] / self.lanes) * across.block(body) + moved

    def _node(self, node: Node, lazy: set[Value]) -> float:
        reading, result = RULES[node.name].reading, node.outputs[0]
        if node.name in ("scan", "while", "cond"):
            return self._control(node)
        if reading is Reading.VIEW or node.name in ("split", "unstack") or not self.counts(node):
            return 0
        if result.sparse:
            return _SLOW.get(node.name, _OPERATION)
        if node.name.startswith("scatter") or node.name == "dynamic_update_slice":
            new = node.inputs[2 if node.name.startswith("scatter") else 1]
            return self._indexed(node, new, _SCATTERED)
        if reading is Reading.LOOKUP:
            return self._indexed(node, result, _GATHERED)
        moved = [x for x in node.inputs if x not in lazy] + [result] * _is_kept(node)
        return self._arithmetic(node) + sum(map(self._moved, moved))

    def _control(self, node: Node) -> float:
        if self.layout is not Layout.ACROSS and self.spreads(node):
            return self._in_lanes(node)
        inside = sum(map(self.block, node.blocks))
        if node.name == "cond":
            return inside if node.inputs[0].varying else inside / len(node.blocks)
        return inside * node.params.get("length", _USUAL_TURNS)

    def _moved(self, value: Value) -> float:
        size = value.size * value.dtype.itemsize * self.lanes**value.varying
        return max(self.move, _from_cache(size)) * size / 64 * (value.size > 16)

    def _indexed(self, node: Node, window: Value, each_lane: float) -> float:
        table, indices = node.inputs[0], [x for x in node.inputs[1:] if x is not window]
        if any(x.varying for x in indices):
            rows = table.size // max(window.size, 1)
            if rows <= FEW_ROWS:
                return window.size * rows * _OPERATION + self._moved(table) * each_lane / 2
            return window.size * self.lanes * (each_lane + self.move * table.varying)
        rows = max((math.prod(x.shape[:-1]) for x in indices), default=1)
        steps = rows * self._vectors(window.size // max(rows, 1))
        return steps * (_OPERATION if self.layout is Layout.ACROSS else _GATHERED) + self._moved(
            window
        )

    def _vectors(self, entries: int) -> float:
        """The steps of a loop over so many entries that lie side by side."""
        if self.layout is Layout.ACROSS or entries < FEWEST_ENTRIES:
            return entries
        return math.ceil(entries / self.lanes) + bool(entries % self.lanes)  # a part is slower

    def _steps(self, shape: Sequence[int]) -> float:
        """Of a loop over an array, with strips along its last axis or, at a price, another."""
        size, lengths = math.prod(shape), [n for n in shape if n > 1] or [1]
        each = [size / max(n, 1) * self._vectors(n) for n in lengths]
        return min(each[-1], 3 * min(each), size)

    def _arithmetic(self, node: Node) -> float:
        result, reading = node.outputs[0], RULES[node.name].reading
        is_across = self.layout is Layout.ACROSS
        start = _PASS * (_is_kept(node) and not is_across and result.size >= FEWEST_ENTRIES)
        if node.name in elementwise.FROM_LIBM:
            return _LIBM * result.size * self.lanes**result.varying
        if node.name in lapack.RULES:
            *batch, m, n = node.inputs[0].shape
            each = _CALL + _DECOMPOSING * m * n * min(m, n) + 10 * m * n
            return math.prod(batch) * each * self.lanes**result.varying
        if node.name == "dot_general":
            return start + self._product(node)
        if node.name in ("cholesky", "triangular_solve"):
            n, columns = node.inputs[0].shape[-1], result.shape[-1]
            share = 6 if node.name == "cholesky" else 2
            return (
                _PRODUCT
                * result.size
                * n
                / share
                * min(_RAGGED * self._vectors(columns) / columns, 1)
            )
        if reading is Reading.ONCE and node.name.startswith(("reduce", "arg", "cum")):
            return start + self._reduction(node)
        return start + _SLOW.get(node.name, _OPERATION) * self._steps(result.shape)

    def _along(self, rows: float, length: int, may_reorder: bool) -> float:
        """The steps for so many rows, with strips along each."""
        if self.layout is Layout.ACROSS or not (may_reorder or self.layout is Layout.WITHIN):
            return rows * length
        return rows * min(self._vectors(length) + strips.COMBINING, length)

    def _reduction(self, node: Node) -> float:
        x, params = node.inputs[0], node.params
        if node.name == "reduce":
            return x.size * len(node.blocks[0].nodes) * _OPERATION
        axes = params.get("axes", [params.get("axis")])
        length = max(math.prod(x.shape[axis] for axis in axes), 1)
        is_exact = x.dtype.kind != "f" or node.name.endswith(("max", "min"))
        steps = self._along(x.size / length, length, is_exact)
        if any(n > 1 for n in x.shape[max(axes, default=0) + 1 :]):
            steps = min(steps, self._steps(x.shape))
        return steps * (_OPERATION if node.name.startswith("reduce") else 2)

    def _product(self, node: Node) -> float:
        result, (summed, batch) = node.outputs[0], node.params["dimension_numbers"]
        length = math.prod(node.inputs[0].shape[axis] for axis in summed[0])
        steps = [self._along(result.size, length, False)]
        for x, *axes in zip(node.inputs, summed, batch, strict=True):
            for axis in set(range(len(x.shape))).difference(*axes):
                is_ready = axis == len(x.shape) - 1 or x.depth < result.depth
                share = self._vectors(x.shape[axis]) / max(x.shape[axis], 1)
                steps.append(result.size * length * share + (not is_ready) * 3 * x.size)
        # A single sum waits for each of its terms.
        return min(steps) * max(_PRODUCT, 4 / max(self._vectors(result.size), 1))
