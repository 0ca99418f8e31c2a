"""`vmap` with the mapped axis last in every intermediate array.

A round works on tiny arrays, so the seeds are the only axis long enough to fill a vector
register. Plain `vmap` moves them to the front at most operations. `vmap_last` traces the function
for one seed and maps it one operation at a time, keeping the seeds last. An operation without a
rule here goes through `jax.vmap`, so the rules change speed and never meaning.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

# Axes up to this length are written out term by term, which fuses with their neighbours.
UNROLL = 12

_ELEMENTWISE = frozenset(
    "abs add add_any and ceil clamp convert_element_type cos div eq exp expm1 floor ge gt "  # noqa: SIM905
    "integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem rsqrt "
    "select_n shift_left shift_right_arithmetic shift_right_logical sign sin sqrt square "
    "stop_gradient sub tanh xor".split()
)
_REDUCTIONS = {
    "reduce_sum": lax.add,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}


class _Value(NamedTuple):
    array: Any
    mapped: bool


def vmap_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function` over the last axis of every argument; results get that axis last."""

    def mapped(*args: Any) -> Any:
        leaves = jax.tree.leaves(args)
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), args)
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*one)
        lanes = _Lanes(leaves[0].shape[-1])
        results = lanes.run(traced, [_Value(leaf, True) for leaf in leaves])
        return jax.tree.unflatten(jax.tree.structure(shapes), map(lanes.spread, results))

    return mapped


def _bind(eqn: core.JaxprEqn, *arrays: Any) -> list[Any]:
    result = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
    return list(result) if eqn.primitive.multiple_results else [result]


def _fold(operation: Callable[[Any, Any], Any], array: Any, axis: int) -> Any:
    terms = (lax.slice_in_dim(array, i, i + 1, axis=axis) for i in range(array.shape[axis]))
    return lax.squeeze(functools.reduce(operation, terms), [axis])


class _Lanes:
    """Evaluates a one-seed program on `count` seeds. A rule returns None to decline."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.rules: dict[str, Callable[..., Any]] = {
            **dict.fromkeys(_ELEMENTWISE, self._elementwise),
            **dict.fromkeys(_REDUCTIONS, self._reduce),
            "broadcast_in_dim": self._broadcast_in_dim,
            "concatenate": self._concatenate,
            "dot_general": self._dot_general,
            "dynamic_slice": self._dynamic_slice,
            "dynamic_update_slice": self._dynamic_update_slice,
            "gather": self._gather,
            "reshape": self._reshape,
            "squeeze": self._squeeze,
            "stack": self._stack,
            "transpose": self._transpose,
        }

    def run(self, program: Any, inputs: Sequence[_Value]) -> list[_Value]:
        jaxpr = program.jaxpr
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        values.update(
            (v, _Value(c, False)) for v, c in zip(jaxpr.constvars, program.consts, strict=True)
        )

        def read(atom: Any) -> _Value:
            return _Value(atom.val, False) if isinstance(atom, core.Literal) else values[atom]

        for eqn in jaxpr.eqns:
            results = self.apply(eqn, [read(atom) for atom in eqn.invars])
            values.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def apply(self, eqn: core.JaxprEqn, args: list[_Value]) -> list[_Value]:
        name = eqn.primitive.name
        if not any(arg.mapped for arg in args):
            return [_Value(x, False) for x in _bind(eqn, *(arg.array for arg in args))]
        if name == "jit":
            return self.run(eqn.params["jaxpr"], args)
        rule = self.rules.get(name)
        if rule is not None and (result := rule(eqn, *args)) is not None:
            return [_Value(result, True)]
        axes = [-1 if arg.mapped else None for arg in args]
        general = jax.vmap(functools.partial(_bind, eqn), in_axes=axes, out_axes=-1)
        return [_Value(x, True) for x in general(*(arg.array for arg in args))]

    def spread(self, value: _Value, shape: tuple[int, ...] | None = None) -> Any:
        """`value` with a seed axis, its other axes broadcast to `shape`."""
        own = np.shape(value.array)[: -1 if value.mapped else None]
        shape = own if shape is None else shape
        if value.mapped and own == shape:
            return value.array
        axes = [*range(len(own)), *([len(shape)] if value.mapped else [])]
        return lax.broadcast_in_dim(value.array, (*shape, self.count), axes)

    def _elementwise(self, eqn: Any, *args: _Value) -> Any:
        return _bind(eqn, *(self.spread(arg, eqn.outvars[0].aval.shape) for arg in args))[0]

    def _broadcast_in_dim(self, eqn: Any, x: _Value) -> Any:
        shape, axes = eqn.params["shape"], eqn.params["broadcast_dimensions"]
        return lax.broadcast_in_dim(x.array, (*shape, self.count), (*axes, len(shape)))

    def _squeeze(self, eqn: Any, x: _Value) -> Any:
        return lax.squeeze(x.array, eqn.params["dimensions"])

    def _reshape(self, eqn: Any, x: _Value) -> Any:
        if eqn.params["dimensions"] is not None:
            return None
        return lax.reshape(x.array, (*eqn.params["new_sizes"], self.count))

    def _transpose(self, eqn: Any, x: _Value) -> Any:
        return lax.transpose(x.array, (*eqn.params["permutation"], x.array.ndim - 1))

    def _concatenate(self, eqn: Any, *args: _Value) -> Any:
        return lax.concatenate([self.spread(arg) for arg in args], eqn.params["dimension"])

    def _stack(self, eqn: Any, *args: _Value) -> Any:
        return jnp.stack([self.spread(arg) for arg in args], eqn.params["axis"])

    def _reduce(self, eqn: Any, x: _Value) -> Any:
        axes, array = sorted(eqn.params["axes"], reverse=True), x.array
        if not all(0 < array.shape[axis] <= UNROLL for axis in axes):
            return None
        for axis in axes:
            array = _fold(_REDUCTIONS[eqn.primitive.name], array, axis)
        return array

    def _dot_general(self, eqn: Any, left: _Value, right: _Value) -> Any:
        contracted, batch = eqn.params["dimension_numbers"]
        out = eqn.outvars[0].aval
        shapes = [atom.aval.shape for atom in eqn.invars]
        length = math.prod(shapes[0][axis] for axis in contracted[0])
        if length == 0 or not jnp.issubdtype(out.dtype, jnp.number):
            return None
        free = [
            [axis for axis in range(len(shape)) if axis not in (*summed, *shared)]
            for shape, summed, shared in zip(shapes, contracted, batch, strict=True)
        ]
        if not (left.mapped and right.mapped) and length > UNROLL:
            # One matrix product with the shared table on the left, so that the seeds stay last.
            if right.mapped:
                return _bind(eqn, left.array, right.array)[0]
            product = lax.dot_general(
                right.array,
                left.array,
                (contracted[::-1], batch[::-1]),
                precision=eqn.params["precision"],
                preferred_element_type=out.dtype,
            )
            start = len(batch[0])
            moved = range(start, start + len(free[1]))
            return jnp.moveaxis(product, moved, [axis + len(free[0]) for axis in moved])
        if left.mapped and right.mapped and length > UNROLL and all(free):
            return None

        def aligned(side: int, value: _Value) -> Any:
            """The operand as [contracted, *out.shape, seeds]."""
            order = [*contracted[side], *batch[side], *free[side]]
            array = lax.transpose(value.array, order + [len(order)] * value.mapped)
            array = array.reshape(length, *array.shape[len(contracted[side]) :]).astype(out.dtype)
            start = 1 + len(batch[0])
            first_free = start + side * len(free[0])
            axes = [*range(start), *range(first_free, first_free + len(free[side]))]
            axes += [out.ndim + 1] * value.mapped
            return lax.broadcast_in_dim(array, (length, *out.shape, self.count), axes)

        terms = aligned(0, left) * aligned(1, right)
        return _fold(lax.add, terms, 0) if length <= UNROLL else terms.sum(0, dtype=out.dtype)

    def _gather(self, eqn: Any, table: _Value, indices: _Value) -> Any:
        if indices.mapped:
            return None
        numbers = eqn.params["dimension_numbers"]
        last = eqn.outvars[0].aval.ndim
        widened = {
            "dimension_numbers": numbers._replace(offset_dims=(*numbers.offset_dims, last)),
            "slice_sizes": (*eqn.params["slice_sizes"], self.count),
        }
        return eqn.primitive.bind(table.array, indices.array, **{**eqn.params, **widened})

    def _row(self, eqn: Any, sizes: tuple[int, ...], start: _Value) -> Any:
        """Each seed's row number, if the slice is one whole row of the table."""
        shape = eqn.invars[0].aval.shape
        if not start.mapped or sizes != (1, *shape[1:]) or math.prod(shape) * self.count >= 2**31:
            return None
        return jnp.clip(start.array.astype(jnp.int32), 0, shape[0] - 1)

    def _flat_places(self, row: Any, row_shape: tuple[int, ...]) -> Any:
        width = math.prod(row_shape) * self.count
        return row * width + lax.iota(jnp.int32, width).reshape(*row_shape, self.count)

    def _dynamic_slice(self, eqn: Any, table: _Value, start: _Value, *_: _Value) -> Any:
        sizes = tuple(eqn.params["slice_sizes"])
        if (row := self._row(eqn, sizes, start)) is None:
            return None
        if len(table.array) <= UNROLL:
            rows = self.spread(table)
            chosen = lax.slice_in_dim(rows, 0, 1)
            for i in range(1, len(rows)):
                here = jnp.broadcast_to(row == i, chosen.shape)
                chosen = lax.select(here, lax.slice_in_dim(rows, i, i + 1), chosen)
            return chosen
        if not table.mapped:
            return None
        places = self._flat_places(row, sizes)
        return table.array.ravel().at[places].get(mode="promise_in_bounds")

    def _dynamic_update_slice(
        self, eqn: Any, table: _Value, new: _Value, start: _Value | None = None, *_: _Value
    ) -> Any:
        sizes = eqn.invars[1].aval.shape
        if start is None or (row := self._row(eqn, sizes, start)) is None:
            return None
        rows = self.spread(table)
        if len(rows) <= UNROLL:
            here = lax.broadcasted_iota(jnp.int32, rows.shape, 0) == row
            return lax.select(here, self.spread(new, rows.shape[:-1]), rows)
        entries = rows.ravel().at[self._flat_places(row, sizes)]
        updated = entries.set(self.spread(new), mode="promise_in_bounds", unique_indices=True)
        return updated.reshape(rows.shape)
