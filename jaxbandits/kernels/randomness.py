"""Counter-based random numbers: each is a function of (seed, stream, round, position) alone."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32
from numpy.polynomial import Chebyshev, Polynomial

from jaxbandits.kernels import loops, safe_jit
from jaxbandits.support import checks

# Streams. Stored results depend on these numbers, so they never change.
CONTEXTS, LOSSES, LEARNER, INSTANCE, LEARNER_INIT, GHOSTS, AVAILABLE, DELAYS = range(8)
FEEDBACK, RECOMMENDATIONS, SECOND_RUN, DIRECTIONS = range(8, 12)

LARGEST_SEED = 2**32 - 1

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_FEISTEL_TURNS = 8
_KEY_POSITION = 2**32 - 1
_ABREAST = 5  # blocks in a row of a series. Stored results depend on it.
# Polynomials in a² for cos a and (sin a) / a, fitted where |a| ≤ π/2. They are within 6e-8.
_COSINE, _SINE = (
    Chebyshev.interpolate(f, 4, (0, math.pi**2 / 4))
    .convert(kind=Polynomial)
    .coef.round(12)
    .tolist()
    for f in (lambda square: np.cos(square**0.5), lambda square: np.sinc(square**0.5 / math.pi))
)

Words = tuple[UInt32[Array, "..."], UInt32[Array, "..."]]


def threefry(key: Words, counter: Words) -> Words:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), the cipher of JAX's default generator.

    Written out, it gives the same bits under every version of JAX.
    """
    with safe_jit.trace_key(None):  # no edit of a user's changes it, so its trace is always reused
        return _threefry(key, counter)


@jax.jit
def _threefry(key: Words, counter: Words) -> Words:
    keys = (key[0], key[1], key[0] ^ key[1] ^ jnp.uint32(0x1BD11BDA))
    left, right = counter[0] + keys[0], counter[1] + keys[1]
    left, right = (jnp.array(x, ndmin=max(left.ndim, right.ndim)) for x in (left, right))
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            left = lax.add(left, right)  # which is traced much faster than an operator
            high = lax.shift_left(right, np.uint32(rotation))
            low = lax.shift_right_logical(right, np.uint32(32 - rotation))
            right = lax.bitwise_xor(lax.bitwise_or(high, low), left)
        left = left + keys[group % 3]
        right = right + (keys[(group + 1) % 3] + group)
    return left, right


def uniforms(
    seed: UInt32[Array, ""],
    streams: UInt32[Array, "#n"],
    t: UInt32[Array, ""],
    positions: UInt32[Array, " n"],
) -> Float[Array, " n"]:
    """Uniforms on [0, 1) with 24 random bits: the same values in float32 and float64."""
    left, right = threefry((seed, streams), (t, positions))
    return unit(left ^ right)


def unit(words: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    return (words >> 8).astype(jnp.int32).astype(float) * 2.0**-24


def _bits(uniforms: Float[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    return (uniforms * 2**24).astype(jnp.int32).astype(jnp.uint32)


def draws_to_expand(count: int) -> int:
    """How many uniforms `expanded` needs to give `count`."""
    return count if count <= 4 else 2


def expanded(few: Float[Array, " few"], count: int) -> Float[Array, " count"]:
    """`count` uniforms at half the price: `few` are a key, and both words of a block give one."""
    return few if len(few) == count else series(few, count, 0)


def series(few: Float[Array, " few"], count: int, number: Array | int) -> Float[Array, " count"]:
    """`count` uniforms, with two of `few` as the key. Each `number` gives new ones."""
    key, rows = (_bits(few[0]), _bits(few[1])), -(-count // (2 * _ABREAST))

    blocks = jnp.arange(rows * _ABREAST, dtype=jnp.uint32).reshape(rows, _ABREAST)
    left, right = threefry(key, (jnp.uint32(number), blocks))
    return loops.paired(unit(left), unit(right), 1).ravel()[:count]


def tie_uniforms(uniform: Float[Array, ""], count: int) -> Float[Array, " count"]:
    """`count` uniforms that are good enough to break ties, derived from a single one."""
    words = _bits(uniform) + jnp.arange(1, count + 1, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    return unit(mixed(words))


def mixed(words: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """The finaliser of MurmurHash3: each bit of the result depends on every bit of the word."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = (words ^ (words >> shift)) * jnp.uint32(factor)
    return words ^ (words >> 16)


def hashed(few: Float[Array, " few"], places: UInt32[Array, "*n"]) -> UInt32[Array, "*n"]:
    """A random word for each of the `places`, at a quarter of the price of the cipher's.

    It is Wellons's hash triple32, keyed by two of `few`, which do come from the cipher.
    """
    words = places + mixed(_bits(few[0]))
    words = (words ^ (words >> 17)) * jnp.uint32(0xED5AD4BB) + mixed(_bits(few[1]))
    for shift, factor in ((11, 0xAC4C1B51), (15, 0x31848BAB)):
        words = (words ^ (words >> shift)) * jnp.uint32(factor)
    return words ^ (words >> 14)


def normal_pairs(
    for_length: UInt32[Array, "*n"], for_angle: UInt32[Array, "*n"]
) -> Float[Array, "2 *n"]:
    """Two independent normals from two words (Box and Muller 1958), cheaper than two `normals`.

    The angle covers half a turn, and a spare bit picks which half.
    """
    length = jnp.sqrt(2 * exponentials(unit(for_length)))
    angle = math.pi * (unit(for_angle) - (0.5 - 2.0**-25))
    square, sine, cosine = angle * angle, _SINE[-1], _COSINE[-1]
    for term in _SINE[-2::-1]:
        sine = sine * square + term
    for term in _COSINE[-2::-1]:
        cosine = cosine * square + term
    signed = lax.select(for_angle & 1 == 0, length, -length)
    return loops.paired(signed * cosine, signed * angle * sine)


def permuted(key: UInt32[Array, " 2"], place: Int[Array, ""], count: int) -> Int[Array, ""]:
    """The entry at `place` of a random permutation of range(count), which needs no table.

    A Feistel network permutes the numbers below a power of 4, and is applied again until the
    result is below `count` (Black and Rogaway 2002).
    """
    half = max(3, -(-(count - 1).bit_length() // 2))
    mask = jnp.uint32(2**half - 1)

    def enciphered(number: UInt32[Array, ""]) -> UInt32[Array, ""]:
        left, right = number >> half, number & mask
        for turn in range(_FEISTEL_TURNS):
            noise = mixed(mixed(key[0] + jnp.uint32(turn)) ^ key[1] ^ right)
            left, right = right, left ^ (noise & mask)
        return left << half | right

    first = enciphered(place.astype(jnp.uint32))
    return lax.while_loop(lambda number: number >= count, enciphered, first).astype(jnp.int32)


class Source(NamedTuple):
    """The address of one seed's randomness in one stream and round."""

    seed: UInt32[Array, ""]
    stream: UInt32[Array, ""]
    t: UInt32[Array, ""]

    def uniforms(self, count: int) -> Float[Array, " count"]:
        return uniforms(self.seed, self.stream[None], self.t, jnp.arange(count, dtype=jnp.uint32))

    def ghosts(self, rows: int, width: int, block: Array | int = 0) -> Float[Array, "rows width"]:
        """An estimator's uniforms for this round. Each `block` number gives new ones."""
        positions = jnp.uint32(block) * (rows * width) + jnp.arange(rows * width, dtype=jnp.uint32)
        stream = jnp.full(1, GHOSTS, jnp.uint32)
        return uniforms(self.seed, stream, self.t, positions).reshape(rows, width)

    def key(self) -> PRNGKeyArray:
        words = threefry((self.seed, self.stream), (self.t, jnp.uint32(_KEY_POSITION)))
        return jax.random.wrap_key_data(jnp.stack(words), impl="threefry2x32")


def seed_number(seed: int) -> np.uint32:
    return np.uint32(checks.whole_number("seed", seed, 0, LARGEST_SEED))


def source(seed: UInt32[Array, ""], stream: int, t: Array | int = 0) -> Source:
    return Source(seed, jnp.uint32(stream), jnp.asarray(t).astype(jnp.uint32))


def uniforms_from_key(
    key: PRNGKeyArray, count: int, block: Array | int = 0
) -> Float[Array, " count"]:
    """`count` uniforms from a key of `Source.key`. Each `block` number gives new ones."""
    words = jax.random.key_data(key)
    number = jnp.asarray(block).astype(jnp.uint32)
    return uniforms(words[0], words[1:], number, jnp.arange(count, dtype=jnp.uint32))


def key_from_uniforms(uniforms: Float[Array, " 2"]) -> PRNGKeyArray:
    """A key for a user's function that draws with `jax.random`."""
    return jax.random.wrap_key_data(_bits(uniforms), impl="threefry2x32")


def normals(uniforms: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard normals from `uniforms`, each taken at the middle of its cell, so never infinite."""
    return 2**0.5 * lax.erf_inv(2 * uniforms - 1 + 2.0**-24)


def exponentials(uniforms: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard exponentials from `uniforms`, never zero or infinite."""
    return 2.0**-25 - jnp.log(1 - uniforms)
