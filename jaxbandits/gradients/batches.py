"""Runs a compiled function of one seed for an array of lanes, with concrete or traced values.

The lanes have as many axes as the seeds. Each of a lane's own arrays starts with those axes, at
full length or at length 1, so a value that many lanes share is not copied for them all.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, Shaped, UInt32

from jaxbandits.engine.base import Lanes
from jaxbandits.kernels.interrupts import cancelling, interruptible
from jaxbandits.support.checks import is_traced, namespace

_MOST_IN_A_CALL = 256  # lanes of a kernel, unless a core would then make over so many calls:
_MOST_CALLS = 64


class Own(NamedTuple):
    """What each lane has for itself."""

    seed: UInt32[Any, "*lanes"]
    arrays: list[Shaped[Any, "*lanes_and_more"]]

    @property
    def lanes(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(x.shape[: self.seed.ndim] for x in jax.tree.leaves(self)))

    def at(self, numbers: Int[Array | np.ndarray, " n"]) -> "Own":
        """The lanes with these flat `numbers`, along the last axis."""
        xp, lanes = namespace(self, numbers), self.lanes
        index = xp.unravel_index(numbers, lanes)

        def taken(x: Any) -> Any:
            within = tuple(i % size for i, size in zip(index, x.shape, strict=False))
            return xp.moveaxis(xp.asarray(x)[within], 0, -1)

        return jax.tree.map(taken, self)


def on_xla(function: Lanes, width: int, shared: Any, own: Own) -> Any:
    """Batches of `width` lanes, one after another."""
    count = math.prod(own.lanes)
    batches = np.resize(np.arange(count, dtype=np.int32), (math.ceil(count / width), width))
    if not is_traced(shared, own):
        with jax.core.eval_context():
            results = [interruptible(function, shared, own.at(numbers)) for numbers in batches]
        return _joined(results, own.lanes)
    stacked = lax.map(lambda numbers: function(shared, own.at(numbers)), batches)
    return _joined([jax.tree.map(_end_to_end, stacked)], own.lanes)


def outside_xla(play: Callable[[Any, Own], Any], shapes: Any, shared: Any, own: Own) -> Any:
    """`play`, which takes concrete values, for any. `shapes` are those of one lane's results."""
    if not is_traced(shared, own):
        return play(shared, own)
    traced, fixed = eqx.partition(shared, is_traced)
    # A callback's thread may not know that 64 bits are on, and JAX would round what passes.
    dtypes, lane_axes = jax.tree.map(lambda x: x.dtype, (traced, own)), own.seed.ndim

    def called_back(*words: Any) -> Any:
        traced, own = jax.tree.map(_from_words, words, dtypes)
        mapped = own.seed.ndim - lane_axes
        sizes = np.broadcast_shapes(
            (1,) * mapped, *(x.shape[:mapped] for x in jax.tree.leaves(traced))
        )
        lanes = np.broadcast_shapes((*sizes, *[1] * lane_axes), own.lanes)
        results = [np.empty((*lanes, *x.shape), x.dtype) for x in jax.tree.leaves(shapes)]
        for index in np.ndindex(sizes):  # each of the shared values in turn
            where = tuple(
                slice(i, i + 1) if n > 1 else slice(None) for i, n in zip(index, sizes, strict=True)
            )
            values, some = jax.tree.map(functools.partial(_part, where), (traced, own))
            values = jax.tree.map(lambda x: x[(0,) * mapped + (...,)], values)
            found = play(eqx.combine(values, fixed), some)
            for whole, part in zip(results, jax.tree.leaves(found), strict=True):
                whole[where] = part
        return jax.tree.unflatten(jax.tree.structure(shapes), map(_as_words, results))

    results = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*own.lanes, *x.shape), x.dtype), shapes)
    words = jax.pure_callback(
        called_back,
        jax.eval_shape(functools.partial(jax.tree.map, _as_words), results),
        *jax.tree.map(_as_words, (traced, own)),
        vmap_method="expand_dims",  # so each mapped axis is one more axis of lanes
    )
    return jax.tree.map(lambda x, like: _from_words(x, like.dtype), words, shapes)


def _part(where: tuple[slice, ...], x: np.ndarray) -> np.ndarray:
    return x[tuple(one if n > 1 else slice(None) for one, n in zip(where, x.shape, strict=False))]


def on_cores(
    kernel: Lanes, width_for: Callable[[int], int], cores: int, shared: Any, own: Own
) -> Any:
    """Whole vectors of lanes, or single ones, on every core."""
    count = math.prod(own.lanes)
    calls = cores * min(math.ceil(count / cores / _MOST_IN_A_CALL), _MOST_CALLS)
    width = width_for(math.ceil(count / calls))
    size = width * math.ceil(count / calls / width)
    return _in_threads(lambda _, lanes: interruptible(kernel, shared, lanes), own, size, cores)


def on_gpus(each: dict[Any, Lanes], x64: bool, shared: Any, own: Own) -> Any:
    """An equal share of the lanes on each device."""

    def play(i: int, lanes: Own) -> Any:
        with jax.enable_x64(x64), jax.default_device(device := list(each)[i]):
            return interruptible(each[device], shared, lanes)

    return _in_threads(play, own, math.ceil(math.prod(own.lanes) / len(each)), len(each))


def _in_threads(play: Callable[[int, Own], Any], own: Own, size: int, threads: int) -> Any:
    shares = np.split(numbers := np.arange(math.prod(own.lanes)), range(size, len(numbers), size))
    with ThreadPoolExecutor(threads) as pool, cancelling():
        results = pool.map(lambda i: play(i, own.at(shares[i])), range(len(shares)))
        return _joined(list(results), own.lanes)


def _end_to_end(x: Shaped[Array, "batches *shape width"]) -> Shaped[Array, "*shape lanes"]:
    return jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)


def _joined(results: list[Any], lanes: tuple[int, ...]) -> Any:
    """From lanes along the last axis, with any padding, to their own axes in front."""
    xp = namespace(results)

    def join(*pieces: Any) -> Any:
        rows = xp.moveaxis(xp.concatenate(pieces, -1), -1, 0)[: math.prod(lanes)]
        return rows.reshape(*lanes, *rows.shape[1:])

    return jax.tree.map(join, *results)


def _as_words(x: Any) -> Any:
    """An array of 64 bits an entry as pairs of 32."""
    return x[..., None].copy().view(np.uint32) if x.dtype.itemsize == 8 else x


def _from_words(x: Any, dtype: np.dtype) -> Any:
    x = namespace(x).asarray(x)
    return x.view(dtype)[..., 0] if dtype.itemsize == 8 else x
