"""Decided before any code is written: which values differ between lanes, and which are kept."""

import enum
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from jaxbandits.engine.llvm.graph import Block, Node, Value


class Reading(enum.Enum):
    """How a rule reads its operands."""

    ENTRYWISE = enum.auto()  # an entry of the result needs the same entry of each
    VIEW = enum.auto()  # it only renumbers the entries of the first
    LOOKUP = enum.auto()  # an entry of the result is one of the first, found through the others
    ONCE = enum.auto()  # each entry once
    TOGETHER = enum.auto()  # each entry once, and all operands in one pass
    OFTEN = enum.auto()


class Rule(NamedTuple):
    """`emit(frame, node, *operands)` gives the node's result, or the list of them.

    Attributes:
        entry_reads: If it can compute single entries of a sparse result: from the node, how many
            entries of each operand that takes.
        suits: Whether it is the way to translate an equation. If not, an expansion may be.
    """

    emit: Callable[..., Any]
    reading: Reading
    entry_reads: Callable[[Node], int] | None = None
    suits: Callable[[Any], bool] = lambda eqn: True


def mark(block: Block, rules: Mapping[str, Rule], varying: Iterable[bool]) -> None:
    """Set the flags of every value, given which inputs are `varying`."""
    _set_varying(block.inputs, varying)
    _mark_varying(block)
    _mark_sparse(block, rules)
    _mark_fused(block, rules)
    _mark_put_back(block)


def _mark_varying(block: Block) -> None:
    """From the block's inputs, to all that depends on them."""
    for node in block.nodes:
        if node.name in ("scan", "while"):
            _mark_loop(node)
            continue
        read = node.inputs if node.name == "cond" else node.reads()
        varying = any(value.varying for value in read)
        for inner in node.blocks:
            _set_varying(inner.inputs, [varying] * len(inner.inputs))
            _mark_varying(inner)
        for i, value in enumerate(node.outputs):
            value.varying = varying or any(inner.outputs[i].varying for inner in node.blocks)


def _set_varying(values: Iterable[Value], flags: Iterable[bool]) -> None:
    for value, flag in zip(values, flags, strict=True):
        value.varying = flag


def _mark_loop(node: Node) -> None:
    *tests, body = node.blocks
    carried = node.params.get("carried", len(node.inputs))
    flags, before = [value.varying for value in node.inputs], None
    while flags != before:
        before = flags.copy()
        for block in node.blocks:
            _set_varying(block.inputs, flags)
            _mark_varying(block)
        lanes_part = any(test.outputs[0].varying for test in tests)
        for i in range(carried):
            flags[i] |= lanes_part or body.outputs[i].varying
    if node.in_lanes:
        _set_varying(body.inputs, [True] * len(flags))
        _mark_varying(body)
        _set_varying(node.outputs, [False] * len(node.outputs))
        return
    _set_varying(
        node.outputs, flags[:carried] + [value.varying for value in body.outputs[carried:]]
    )


_OFTEN = frozenset({"once", "and again"})


_SPARSE_SHARE, _FEWEST_SPARSE = 4, 8
_LARGE = 256  # entries


def _mark_sparse(block: Block, rules: Mapping[str, Rule]) -> None:
    """A value is sparse if only a few of its entries are ever looked up."""
    reads: dict[Value, dict[Hashable, float]] = defaultdict(dict)  # entries, by each route
    for value in block.outputs:
        reads[value][None] = math.inf
    for node in reversed(block.nodes):
        rule, result = rules[node.name], node.outputs[0]
        is_lazy = rule.reading in (Reading.ENTRYWISE, Reading.VIEW, Reading.LOOKUP)
        wanted = max(_SPARSE_SHARE * sum(reads[result].values()), _FEWEST_SPARSE)
        result.sparse = (is_lazy or rule.entry_reads is not None) and wanted <= result.size
        routes: dict[Hashable, float] = {node: result.size if is_lazy else math.inf}
        routes = reads[result] if result.sparse else routes
        each = rule.entry_reads(node) if rule.entry_reads else 1
        for value in node.inputs:
            if rule.reading in (Reading.ENTRYWISE, Reading.TOGETHER):
                reads[value] |= routes
            else:
                reads[value] |= {(route, node): n * each for route, n in routes.items()}
        for inner in node.blocks:
            _mark_sparse(inner, rules)
            for value in inner.captured:
                reads[value][None] = math.inf


def _outer_products(block: Block) -> set[Value]:
    """The large results of one quick operation, on operands that are small until broadcast."""
    small: set[Value] = set()
    found = set()
    for node in block.nodes:
        result = node.outputs[0]
        if node.name == "broadcast_in_dim" and 4 * node.inputs[0].size <= result.size:
            small.add(result)
        are_small = all(x in small or 4 * x.size <= result.size for x in node.inputs)
        if node.name in ("add", "mul", "sub") and result.size >= _LARGE and are_small:
            found.add(result)
    return found


def _mark_fused(block: Block, rules: Mapping[str, Rule]) -> None:
    """A value is fused if that computes no entry twice: if one pass, by one route, reads it.
    So is one that costs less to compute again than to keep.
    """
    cheap = _outer_products(block)
    passes: dict[Value, set[Hashable]] = defaultdict(set)
    for i, value in enumerate(block.outputs):
        passes[value].add(i)
    for node in reversed(block.nodes):
        reading, result = rules[node.name].reading, node.outputs[0]
        if reading in (Reading.ENTRYWISE, Reading.LOOKUP):
            is_repeated = result in cheap and not passes[result] & _OFTEN
            result.fused = result.sparse or is_repeated or len(passes[result]) == 1
        for i, value in enumerate(node.inputs):
            if result.sparse:  # an entry may be asked for at any time, and more than once
                passes[value] |= _OFTEN
            elif reading is Reading.ENTRYWISE and value.size == result.size:
                passes[value] |= passes[result] if result.fused else {node}
            elif reading is Reading.VIEW and value.size >= result.size:
                passes[value] |= {(one, node) for one in passes[result]}
            elif reading is Reading.ONCE:
                passes[value].add((node, i))
            elif reading is Reading.TOGETHER:
                passes[value].add(node)
            else:
                passes[value] |= _OFTEN
        for inner in node.blocks:
            _mark_fused(inner, rules)
            for value in inner.captured:
                passes[value] |= _OFTEN


def _mark_put_back(block: Block) -> None:
    readers: dict[Value, list[Node]] = defaultdict(list)
    for node in block.nodes:
        for value in node.reads():
            readers[value].append(node)
        for inner in node.blocks:
            _mark_put_back(inner)
    for value, (*_, taking, putting) in ((v, ns) for v, ns in readers.items() if len(ns) > 1):
        if (
            (taking.name, putting.name) == ("dynamic_slice", "dynamic_update_slice")
            and taking.inputs == [value, *putting.inputs[2:]]
            and putting.inputs[0] is value
            and taking.outputs[0].shape == putting.inputs[1].shape
            and value not in block.outputs
        ):
            taking.put_back_by = putting
