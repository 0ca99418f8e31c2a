"""Sorting and selecting, with comparisons that are the same for every seed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped

from jaxbandits.engine.llvm.expansions.base import Family, bits, like, where

_MOST_COUNTED = 16
"""Up to this length, all pairs of entries are compared."""

_MOST_PICKED = 64
"""Up to this k, `top_k` finds one maximum after another."""

Rows = Shaped[Array, "*batch n"]


def _mirrored(word: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """From sign and magnitude to two's complement, or back."""
    limits = np.iinfo(word.dtype)
    sign = lax.shift_right_arithmetic(word, like(word, limits.bits - 1))
    return lax.bitwise_xor(word, lax.bitwise_and(sign, like(word, limits.max)))


def _ordinal(x: Array) -> Array:
    """Integers in the total order of `x`: -NaN < -inf < -0 < 0 < inf < NaN."""
    if x.dtype == bool:
        return lax.convert_element_type(x, np.int32)
    return _mirrored(bits(x)) if x.dtype.kind == "f" else x


def _from_ordinal(ordinal: Array, dtype: np.dtype) -> Array:
    if dtype.kind == "f":
        return lax.bitcast_convert_type(_mirrored(ordinal), dtype)
    return lax.convert_element_type(ordinal, dtype)


def _sort_key(x: Array) -> Array:
    """For `sort` the zeros are equal, and so are all NaNs, which come last."""
    if x.dtype.kind == "f":
        x = where(lax.eq(x, like(x, 0)), like(x, 0), x)
        x = where(lax.ne(x, x), like(x, np.nan), x)
    return _ordinal(x)


def _precedes(these: Sequence[Array], those: Sequence[Array]) -> Bool[Array, "..."]:
    before = lax.lt(these[-1], those[-1])
    for this, that in zip(these[-2::-1], those[-2::-1], strict=True):
        before = lax.bitwise_or(lax.lt(this, that), lax.bitwise_and(lax.eq(this, that), before))
    return before


def _positions(x: Rows) -> Int[Array, "*batch n"]:
    return lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)


def _by_counting(keys: list[Rows], operands: list[Rows]) -> list[Rows]:
    """An entry's place is the number of entries that precede it."""
    last, square = keys[0].ndim - 1, keys[0].shape + keys[0].shape[-1:]

    def spread(x: Rows, axis: int) -> Shaped[Array, "*batch n n"]:
        return lax.broadcast_in_dim(x, square, (*range(last), axis))

    before = _precedes([spread(k, last + 1) for k in keys], [spread(k, last) for k in keys])
    places = lax.reduce_sum(lax.convert_element_type(before, np.int32), (last + 1,))
    lands = lax.eq(spread(places, last + 1), lax.broadcasted_iota(np.int32, square, last))

    def placed(x: Rows) -> Rows:
        word = bits(x) if x.dtype.kind == "f" else x
        word = lax.reduce_or(where(lands, spread(word, last + 1), like(word, 0)), (last + 1,))
        return lax.bitcast_convert_type(word, x.dtype) if x.dtype.kind == "f" else word

    return [placed(x) for x in operands]


def _by_network(keys: list[Rows], operands: list[Rows]) -> list[Rows]:
    """Batcher's bitonic network. Every exchange ascends, so entries past the end can be absent."""
    n = keys[0].shape[-1]
    here = lax.iota(np.int32, n)
    masks = []
    for level in range((n - 1).bit_length()):
        masks += [(2 << level) - 1, *(1 << lower for lower in reversed(range(level)))]

    def exchange(mine: list[Rows], mask: Int[Array, ""]) -> tuple[list[Rows], None]:
        there = lax.bitwise_xor(here, mask)
        there = where(lax.lt(there, np.int32(n)), there, here)
        theirs = [jnp.take(k, there, axis=-1, mode="clip") for k in mine]
        stays = _precedes(mine, theirs) == jnp.broadcast_to(lax.lt(here, there), mine[0].shape)
        return [lax.select(stays, a, b) for a, b in zip(mine, theirs, strict=True)], None

    order = lax.scan(exchange, keys, jnp.array(masks, np.int32))[0][-1]
    return [jnp.take_along_axis(x, order, -1, mode="clip") for x in operands]


def _sorted(keys: list[Rows], operands: list[Rows]) -> list[Rows]:
    if keys[0].size == 0:
        return operands
    method = _by_counting if keys[0].shape[-1] <= _MOST_COUNTED else _by_network
    return method([*keys, _positions(keys[0])], operands)


def sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    rows = [jnp.moveaxis(x, dimension, -1) for x in operands]
    rows = _sorted([_sort_key(x) for x in rows[:num_keys]], rows)
    return [jnp.moveaxis(x, -1, dimension) for x in rows]


def _picked(keys: Rows, k: int) -> list[Shaped[Array, "k *batch"]]:
    last, positions = keys.ndim - 1, _positions(keys)
    lowest, beyond = like(keys, np.iinfo(keys.dtype).min), np.int32(keys.shape[-1])

    def spread(x: Shaped[Array, "*batch"]) -> Rows:
        return lax.broadcast_in_dim(x, keys.shape, tuple(range(last)))

    def pick(free: Bool[Array, "*batch n"], _: None) -> tuple[Array, list[Array]]:
        best = lax.reduce_max(where(free, keys, lowest), (last,))
        ties = lax.bitwise_and(free, lax.eq(keys, spread(best)))
        first = lax.reduce_min(where(ties, positions, beyond), (last,))
        return lax.bitwise_and(free, lax.ne(positions, spread(first))), [best, first]

    return lax.scan(pick, lax.full(keys.shape, True), length=k)[1]


def top_k(x: Array, *, k: int, axis: int, **_: Any) -> list[Array]:
    keys = _ordinal(jnp.moveaxis(x, axis, -1))
    if k <= _MOST_PICKED:
        best, indices = (jnp.moveaxis(y, 0, axis) for y in _picked(keys, k))
    else:
        descending = _sorted([lax.bitwise_not(keys)], [keys, _positions(keys)])
        best, indices = (jnp.moveaxis(y[..., :k], -1, axis) for y in descending)
    return [_from_ordinal(best, x.dtype), indices]


def _in_total_order(compare: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda x, y: compare(_ordinal(x), _ordinal(y))


EXPANSIONS: Family = {
    "eq_to": _in_total_order(lax.eq),
    "le_to": _in_total_order(lax.le),
    "lt_to": _in_total_order(lax.lt),
    "sort": sort,
    "top_k": top_k,
}
