"""From a graph to the body of an LLVM function that runs it for each group of lanes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.llvm import arrays, cost, loops, plan
from jaxbandits.engine.llvm.code import INT32, INT64, Code, Layout, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Block
from jaxbandits.engine.llvm.memory import Buffer, Memory
from jaxbandits.engine.llvm.rules import RULES


class Translation(NamedTuple):
    """The lines of a function, the constants that it must be given, and one group's scratch."""

    body: list[str]
    declarations: list[str]
    tables: list[np.ndarray]
    scratch_bytes: int


def translated(block: Block, varying: Sequence[bool], lanes: int, layout: Layout) -> Translation:
    """A body that reads `ptr %arguments`, `ptr %scratch` and `i64 %groups`.

    `varying` says of each input whether each lane has its own. The arguments point to the stop
    flag, the inputs, the outputs and the tables, in that order. What the lanes do not share is laid
    out as [group, entry, lane]. In a `layout` within one seed, each group is a single seed.
    """
    cost.mark_maps(block, lanes, layout)
    plan.mark(block, RULES, [flag and layout is Layout.ACROSS for flag in varying])
    code = Code(lanes, layout)
    memory, groups = Memory(code), Scalar(code, "%groups", INT64, False, code.scope)
    memory.stop_flag = memory.argument(INT32, 1)
    for index in loops.count(code, 0, loops.index_of(groups)):
        group = loops.number(code, index)
        inputs = [
            memory.argument(value.dtype, value.size, group if is_own else None)
            for value, is_own in zip(block.inputs, varying, strict=True)
        ]
        outputs = [memory.argument(value.dtype, value.size, group) for value in block.outputs]
        write(block, Frame(memory, RULES), inputs, outputs)
    return finished(memory)


def write(block: Block, frame: Frame, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
    given = {
        value: arrays.Stored(frame.memory, buffer, value.shape)
        for value, buffer in zip(block.inputs, inputs, strict=True)
    }
    for buffer, array in zip(outputs, frame.run(block, given), strict=True):
        arrays.write(frame.memory, buffer, array)


def finished(memory: Memory) -> Translation:
    code, (places, size) = memory.code, memory.laid_out()
    return Translation(places + code.scope.lines, list(code.declarations), memory.tables, size)
