"""Whether a kernel should be faster than XLA, whose BLAS and LAPACK win on large matrices."""

import math

from jaxbandits.engine.llvm.graph import Block, Node

_LARGE = 2**21  # multiplications for one matrix of one lane: about where lanes outgrow the cache
_USUAL_TURNS = 32  # of a loop whose length is not known


def beats_xla(block: Block) -> bool:
    """It should, unless large matrices take most of the work."""
    large, other = _work(block)
    return large <= other


def _work(block: Block) -> tuple[int, int]:
    """Operations on large matrices, and all others."""
    large = other = 0
    for node in block.nodes:
        turns = _USUAL_TURNS if node.name == "while" else node.params.get("length", 1)
        for inner in map(_work, node.blocks):
            large, other = large + turns * inner[0], other + turns * inner[1]
        matrices, products = _algebra(node)
        if products >= _LARGE:
            large += matrices * products
        elif not node.blocks:
            other += matrices * products or node.outputs[0].size
    return large, other


def _algebra(node: Node) -> tuple[int, int]:
    """The number of matrices, and the multiplications for each."""
    result = node.outputs[0]
    if node.name == "dot_general":
        (summed, _), (batch, _) = node.params["dimension_numbers"]
        shape = node.inputs[0].shape
        length, count = (math.prod(shape[a] for a in axes) for axes in (summed, batch))
        return count, result.size // max(count, 1) * length
    if node.name in ("cholesky", "triangular_solve"):
        each = math.prod(result.shape[-2:]) * node.inputs[0].shape[-1]
        return math.prod(result.shape[:-2]), each // (6 if node.name == "cholesky" else 2)
    return 0, 0

import os
from typing import NamedTuple
from jaxbandits.engine.llvm.code import Layout
class Forecast(NamedTuple):
    layout: Layout
    most_one_by_one: int
    beats_xla: bool
def forecast(block, is_own, lanes):
    return Forecast(Layout[os.environ.get("LAYOUT","ACROSS")], 0, True)
def mark_maps(block, lanes, layout):
    for node in block.nodes:
        node.in_lanes = layout is not Layout.ACROSS and node.name=="scan" and not node.params["carried"] and node.params["length"]>1 and bool(node.inputs)
        for b in node.blocks: mark_maps(b, lanes, Layout.ACROSS if node.in_lanes else layout)
