"""The loop over a block's nodes, and what their rules may ask of it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxbandits.engine.llvm import arrays, loops
from jaxbandits.engine.llvm.arrays import Array, Constant, Result, Stored
from jaxbandits.engine.llvm.code import Scope
from jaxbandits.engine.llvm.graph import Block, Node, Value
from jaxbandits.engine.llvm.memory import Buffer, Memory
from jaxbandits.engine.llvm.plan import Reading, Rule

_DEEPEST_FUSION = 128  # operations: Python recurs through them


class Frame:
    """One writing of one block. It may overwrite the buffers that it makes, and those `owned`.

    Attributes:
        lent: For an update of a window, that part of its array, if it is being changed in place.
    """

    def __init__(
        self,
        memory: Memory,
        rules: Mapping[str, Rule],
        outer: "Frame | None" = None,
        owned: Iterable[Buffer] = (),
    ) -> None:
        self.memory, self.code, self._rules = memory, memory.code, rules
        self._constants: dict[Value, Array] = {} if outer is None else outer._constants
        self._scopes: list[Scope] = [*(outer._scopes if outer else []), self.code.scope]
        self._turned: dict[tuple[Array, int], Array] = {} if outer is None else outer._turned
        self._owned, self._opened = set(owned), next(self.code.clock)
        self.lent: dict[Node, Buffer] = {}
        self._live: dict[Value, Array] = {}
        self._last_reader: dict[Value, Node | None] = {}

    def _array(self, value: Value) -> Array:
        if value.constant is None:
            return self._live[value]
        if value not in self._constants:
            self._constants[value] = Constant(self.memory, value.constant)
        return self._constants[value]

    def run(self, block: Block, given: Mapping[Value, Array]) -> list[Array]:
        self._last_reader = {value: node for node in block.nodes for value in node.reads()}
        self._last_reader |= dict.fromkeys(block.outputs)
        self._live = {value: given[value] for value in given if value in self._last_reader}
        for node in block.nodes:
            for value, array in zip(node.outputs, self._results(node), strict=True):
                if value in self._last_reader:
                    self._live[value] = array
            for value in node.reads():
                if self._last_reader[value] is node:
                    self._live.pop(value, None)
        return [self._array(value) for value in block.outputs]

    def _results(self, node: Node) -> Sequence[Array]:
        if not any(value.size for value in node.outputs):
            return [Constant(self.memory, np.zeros(v.shape, v.dtype)) for v in node.outputs]
        rule = self._rules[node.name]
        results = rule.emit(self, node, *map(self._array, node.inputs))
        if isinstance(results, list):
            return results
        is_lazy = rule.reading in (Reading.ENTRYWISE, Reading.LOOKUP)
        if (is_lazy and not node.outputs[0].fused) or results.depth > _DEEPEST_FUSION:
            results = self._in_place(node, results) or self.kept(results, node.outputs[0])
        return [results]

    def _in_place(self, node: Node, array: Array) -> Array | None:
        """The array, written over one that it is computed from and that nothing else needs."""
        (value,), live = node.outputs, self._live.items()
        if array.size <= arrays.MOST_HELD:
            return None
        needed = [x.buffers for other, x in live if self._last_reader[other] is not node]
        free = [
            buffer
            for buffer in array.buffers.difference(array.displaced, *needed)
            if self._is_own(buffer)
            and (buffer.dtype, buffer.varying) == (value.dtype, value.varying)
        ]
        if not free:
            return None
        # The oldest is likely a loop's own, into which the result would be copied anyway.
        arrays.write(self.memory, buffer := min(free, key=lambda one: one.born), array)
        return Stored(self.memory, buffer, array.shape)

    def _is_own(self, buffer: Buffer) -> bool:
        return buffer in self._owned or buffer.born > self._opened

    def is_read(self, value: Value) -> bool:
        return value in self._last_reader

    def call(
        self, block: Block, inputs: Sequence[Array], owned: Iterable[Buffer] = ()
    ) -> list[Array]:
        """Write an inner block of the current node."""
        given = {value: self._array(value) for value in block.captured}
        given |= zip(block.inputs, inputs, strict=True)
        return Frame(self.memory, self._rules, self, owned).run(block, given)

    def kept(self, array: Array, value: Value) -> Array:
        return arrays.kept(self.memory, array, value.dtype, value.varying)

    def reshaped(self, array: Array, value: Value, shape: Sequence[int]) -> Array:
        """`array` holds the entries of `value`. It is copied if strips could not follow it."""
        if self.code.fills(array.size) and arrays.joins_axes(array, shape) and not value.sparse:
            buffer = arrays.copied(self.memory, array, value.dtype, value.varying)
            return Stored(self.memory, buffer, tuple(shape))
        return arrays.reshaped(self.memory, array, shape)

    def with_last(self, value: Value, axis: int) -> Array:
        """A copy that is contiguous along `axis`, made outside the loops that only read it."""
        array, memory, scope = self._array(value), self.memory, self._scopes[value.depth]
        known = self._turned.get((array, axis))
        if known is None:
            order = sorted(range(len(value.shape)), key=lambda other: other == axis)
            turned = arrays.transposed(array, order)
            buffer, shape = arrays.padded(memory, turned.shape, value.dtype, scope)
            with self.code.back_in(scope):
                for place, x in arrays.computed(memory, turned):
                    memory.store(buffer, loops.flat(place, shape), x)
                stored = arrays.view(Stored(memory, buffer, shape), turned.shape, tuple)
            known = self._turned[array, axis] = arrays.transposed(
                stored, np.argsort(order).tolist()
            )
        return known

    def result(self, value: Value, is_held: bool) -> Result:
        return Result(self.memory, value.shape, value.dtype, value.varying, is_held)

    def may_overwrite(self, value: Value) -> bool:
        """Whether it is stored in a buffer of this frame's, which no other live array reads."""
        array = self._array(value)
        return (
            isinstance(array, Stored)
            and self._is_own(array.buffer)
            and sum(array.buffer in other.buffers for other in self._live.values()) == 1
        )

    def writable(self, node: Node, operand: int, result: Value) -> Buffer:
        """A buffer for `result` that starts as the operand: its own, if nothing else needs that."""
        array, value = self._array(node.inputs[operand]), node.inputs[operand]
        is_last_read = self._last_reader[value] is node and node.reads().count(value) == 1
        is_alike = isinstance(array, Stored) and array.buffer.varying == result.varying
        if is_alike and is_last_read and self.may_overwrite(value):
            return array.buffer  # type: ignore[attr-defined]
        return arrays.copied(self.memory, array, result.dtype, result.varying)

    def move_out_of(self, buffer: Buffer, node: Node) -> None:
        """Copy what is read from the buffer after this node, which is about to change it."""
        for value, array in self._live.items():
            if buffer in array.buffers and self._last_reader[value] is not node:
                self._live[value] = self.kept(array, value)
