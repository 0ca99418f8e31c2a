"""Random keys and draws, bit for bit those of JAX."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Integer, Key, UInt32

from jaxbandits.engine.base import Unsupported
from jaxbandits.engine.llvm.expansions.base import Family, from_jax

Words = UInt32[Array, "..."]
Keys = Key[Array, "..."]

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def threefry2x32(key0: Words, key1: Words, left: Words, right: Words) -> list[Words]:
    """Twenty rounds of Threefry (Salmon, Moraes, Dror and Shaw, 2011)."""
    keys = key0, key1, lax.bitwise_xor(lax.bitwise_xor(key0, key1), _PARITY)
    left, right = lax.add(left, key0), lax.add(right, key1)
    for done in range(1, 21):
        turn = _ROTATIONS[(done - 1) % 8]
        left = lax.add(left, right)
        high = lax.shift_left(right, np.uint32(turn))
        low = lax.shift_right_logical(right, np.uint32(32 - turn))
        right = lax.bitwise_xor(lax.bitwise_or(high, low), left)
        if done % 4 == 0:
            block = done // 4
            left = lax.add(left, keys[block % 3])
            right = lax.add(right, lax.add(keys[(block + 1) % 3], np.uint32(block)))
    return [left, right]


def iota_2x32_shape(*, shape: tuple[int, ...], **_: Any) -> list[Words]:
    if math.prod(shape) >= 2**32:
        raise Unsupported("a draw of 2**32 numbers or more")
    return [lax.full(shape, 0, np.uint32), lax.iota(np.uint32, math.prod(shape)).reshape(shape)]


def _over(axes: int, function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.vmap(_over(axes - 1, function)) if axes else function


def _generator(keys: Any) -> Any:
    return keys.dtype._impl


def random_seed(seeds: Integer[Array, "..."], *, impl: Any) -> Keys:
    return jax.random.wrap_key_data(_over(seeds.ndim, impl.seed)(seeds), impl=impl)


def random_split(keys: Keys, *, shape: tuple[int, ...], **_: Any) -> Keys:
    impl = _generator(keys)
    words = _over(keys.ndim, lambda key: impl.split(key, shape))(jax.random.key_data(keys))
    return jax.random.wrap_key_data(words, impl=impl)


def random_fold_in(keys: Keys, messages: Integer[Array, "..."]) -> Keys:
    impl, shape = _generator(keys), jnp.broadcast_shapes(keys.shape, messages.shape)
    words = jnp.broadcast_to(jax.random.key_data(keys), shape + impl.key_shape)
    words = _over(len(shape), impl.fold_in)(words, jnp.broadcast_to(messages, shape))
    return jax.random.wrap_key_data(words, impl=impl)


def random_bits(keys: Keys, *, out_sharding: Any = None, **params: Any) -> Any:
    draw = from_jax("random.prng:random_bits_impl_base")
    return draw(_generator(keys), jax.random.key_data(keys), keys.ndim, **params)


def random_gamma(keys: Keys, shapes: Array, *, log_space: bool, **_: Any) -> Array:
    """One entry after another, so that a rejection repeats one draw and not all."""
    name = "_gamma_impl" if jax.__version_info__ < (0, 12, 1) else "_gamma_impl_local"
    return from_jax(f"random.core:{name}")(keys, shapes, log_space=log_space)


def random_poisson(keys: Keys, rates: Array, *, dtype: np.dtype, **_: Any) -> Array:
    return from_jax("random.core:_poisson_impl_local")(keys, rates, dtype=dtype)


EXPANSIONS: Family = {
    "iota_2x32_shape": iota_2x32_shape,
    "random_bits": random_bits,
    "random_clone": lambda keys: keys,
    "random_fold_in": random_fold_in,
    "random_gamma": random_gamma,
    "random_poisson": random_poisson,
    "random_seed": random_seed,
    "random_split": random_split,
    "threefry2x32": threefry2x32,
}
