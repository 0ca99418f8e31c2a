"""From a graph to the body of an LLVM function that runs it for each group of lanes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.kernel import arrays, loops, plan
from jaxbandits.engine.kernel.code import INT64, Code, Scalar
from jaxbandits.engine.kernel.frame import Frame
from jaxbandits.engine.kernel.graph import Block
from jaxbandits.engine.kernel.memory import Memory
from jaxbandits.engine.kernel.rules import RULES


class Translation(NamedTuple):
    """A body that reads `ptr %arguments`, `ptr %scratch` and `i64 %groups`.

    The arguments point to the inputs, the outputs and the `tables`, in that order. What the lanes
    do not share is laid out as [group, entry, lane].
    """

    body: list[str]
    declarations: list[str]
    tables: list[np.ndarray]
    scratch_bytes: int


def translated(block: Block, varying: Sequence[bool], lanes: int) -> Translation:
    """`varying` says of each input whether each lane has its own."""
    for value, flag in zip(block.inputs, varying, strict=True):
        value.varying = flag
    plan.mark_varying(block)
    plan.mark_fused(block, RULES)
    code = Code(lanes)
    memory, groups = Memory(code), Scalar(code, "%groups", INT64, False, code.scope)
    for index in loops.count(code, 0, loops.index_of(groups)):
        group = loops.number(code, index)
        given = {
            value: arrays.Stored(
                memory,
                memory.argument(value.dtype, value.size, group if value.varying else None),
                value.shape,
            )
            for value in block.inputs
        }
        outputs = [memory.argument(value.dtype, value.size, group) for value in block.outputs]
        for buffer, array in zip(outputs, Frame(memory, RULES).run(block, given), strict=True):
            arrays.write(memory, buffer, array)
    places, size = memory.laid_out()
    return Translation(places + code.scope.lines, list(code.declarations), memory.tables, size)
