"""Exact draws from Beta distributions whose parameters are at least 1."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

from jaxbandits.kernels import randomness
from jaxbandits.kernels.loops import each

_MOST_TRIES = 32  # each is accepted with probability above 0.95


def sample(shapes: Float[Array, "K 2"], few: Float[Array, " few"]) -> Float[Array, " K"]:
    """One draw for each row (a, b), as G_a / (G_a + G_b). It uses the `hashed` words of `few`."""
    K = len(shapes)

    def one(row: tuple[Float[Array, " 2"], UInt32[Array, ""]]) -> Float[Array, ""]:
        def attempt(now: tuple[Array, Array]) -> tuple[Array, Array]:
            kept, number = now
            places = 4 * (number * K + row[1]) + jnp.arange(4, dtype=jnp.uint32)
            words = randomness.hashed(few, places)
            normals = randomness.normal_pairs(words[0], words[1])
            drawn, passes = _gammas(row[0], normals, randomness.unit(words[2:]))
            return jnp.where(jnp.isnan(kept) & passes, drawn, kept), number + 1

        def is_wanting(now: tuple[Array, Array]) -> Bool[Array, ""]:
            return jnp.isnan(now[0]).any() & (now[1] < _MOST_TRIES)

        first = jnp.full(2, jnp.nan, shapes.dtype), jnp.uint32(0)
        gammas = lax.while_loop(is_wanting, attempt, first)[0]
        return gammas[0] / gammas.sum()

    return each(one, (shapes, jnp.arange(K, dtype=jnp.uint32)))


def _gammas(
    shapes: Float[Array, " n"], normals: Float[Array, " n"], uniforms: Float[Array, " n"]
) -> tuple[Float[Array, " n"], Bool[Array, " n"]]:
    """Proposals d (1 + w)³ of Marsaglia and Tsang (2000), and which of them are accepted.

    The log of the acceptance probability is 3d times the remainder of ln(1 + w) after three terms.
    For a large d, only its series is accurate.
    """
    d = shapes - 1 / 3
    w = normals * lax.rsqrt(9 * d)
    direct = jnp.log(jnp.maximum(1 + w, 1e-30)) - w * (1 - w * (1 / 2 - w / 3))
    series = -(w**4) * (1 / 4 - w * (1 / 5 - w * (1 / 6 - w * (1 / 7 - w / 8))))
    log_p = 3 * d * jnp.where(jnp.abs(w) < 0.1, series, direct)
    return d * (1 + w) ** 3, (w > -1) & (jnp.log(1 - uniforms) <= log_p)
