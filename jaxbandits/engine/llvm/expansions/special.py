"""The inverse error function, the relatives of the gamma function, and a Bessel function."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.engine.llvm.expansions.base import Family, from_jax, horner, like, where

Floats = Float[Array, "..."]
_Pieces = tuple[tuple[float, float, tuple[float, ...]], ...]

# The polynomials of Giles, "Approximating the erfinv function" (2011), which XLA uses too. Each
# comes with the w = -log(1 - x^2) from which it holds, and its centre: in w for the first, and in
# the root of w for the others.
# fmt: off
_SINGLE: _Pieces = (
    (0.0, 2.5, (
        2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
        -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
    )),
    (5.0, 3.0, (
        -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
        -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
    )),
)
_DOUBLE: _Pieces = (
    (0.0, 3.125, (
        -3.64441206401782e-21, -1.6850591381820166e-19, 1.28584807152564e-18,
        1.1157877678025181e-17, -1.333171662854621e-16, 2.0972767875968562e-17,
        6.637638134358324e-15, -4.054566272975207e-14, -8.151934197605472e-14,
        2.6335093153082323e-12, -1.2975133253453532e-11, -5.415412054294628e-11,
        1.0512122733215323e-09, -4.112633980346984e-09, -2.9070369957882005e-08,
        4.2347877827932404e-07, -1.3654692000834679e-06, -1.3882523362786469e-05,
        0.00018673420803405714, -0.000740702534166267, -0.006033670871430149, 0.24015818242558962,
        1.6536545626831027,
    )),
    (6.25, 3.25, (
        2.2137376921775787e-09, 9.075656193888539e-08, -2.7517406297064545e-07,
        1.8239629214389228e-08, 1.5027403968909828e-06, -4.013867526981546e-06,
        2.9234449089955446e-06, 1.2475304481671779e-05, -4.7318229009055734e-05,
        6.828485145957318e-05, 2.4031110387097894e-05, -0.0003550375203628475,
        0.0009532893797373805, -0.0016882755560235047, 0.002491442096107851, -0.003751208507569241,
        0.005370914553590064, 1.0052589676941592, 3.0838856104922208,
    )),
    (16.0, 5.0, (
        -2.7109920616438573e-11, -2.555641816996525e-10, 1.5076572693500548e-09,
        -3.789465440126737e-09, 7.61570120807834e-09, -1.496002662714924e-08, 2.914795345090108e-08,
        -6.771199775845234e-08, 2.2900482228026655e-07, -9.9298272942317e-07, 4.526062597223154e-06,
        -1.968177810553167e-05, 7.599527703001776e-05, -0.00021503011930044477,
        -0.00013871931833623122, 1.0103004648645344, 4.849906401408584,
    )),
)
# fmt: on

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""The Bernoulli numbers of order 2, 4, 6 and so on."""

_SHIFT = 12
"""So many steps of a recurrence take an argument to where its asymptotic series is accurate."""


def erf_inv(x: Floats) -> Floats:
    if jax.config.values.get("jax_accurate_erf_inv"):
        return from_jax("lax.special:erf_inv_impl")(x)
    (_, centre, coefficients), *tails = _SINGLE if x.dtype == np.float32 else _DOUBLE
    # XLA rounds the square before it subtracts, and the `abs` keeps the two from being fused.
    w = lax.neg(lax.log(lax.sub(like(x, 1), lax.abs(lax.mul(x, x)))))
    ratio, root = horner(lax.sub(w, like(x, centre)), coefficients), lax.sqrt(w)
    for start, centre, coefficients in tails:
        tail = horner(lax.sub(root, like(x, centre)), coefficients)
        ratio = where(lax.lt(w, like(x, start)), ratio, tail)
    return lax.mul(x, where(lax.eq(lax.abs(x), like(x, 1)), like(x, np.inf), ratio))


def _is_pole(x: Floats) -> Array:
    return (x <= 0) & (x == lax.floor(x))


def digamma(x: Floats) -> Floats:
    reflected = x < 0
    near = where(reflected, 1 - x, x)
    far = near + _SHIFT
    series = horner(1 / (far * far), [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)][::-1] + [0])
    value = lax.log(far) - 0.5 / far - series
    for step in reversed(range(_SHIFT)):
        value -= 1 / (near + step)
    value = where(reflected, value - np.pi / lax.tan(np.pi * (x - jnp.round(x))), value)
    value = where(_is_pole(x), like(x, np.nan), value)
    if jax.__version_info__ < (0, 11):
        return value
    return where(x == 0, -1 / (abs(x) if jax.__version_info__ < (0, 12, 1) else x), value)


def zeta(s: Floats, q: Floats) -> Floats:
    """Hurwitz's zeta function, by the formula of Euler and Maclaurin."""
    s, q = jnp.broadcast_arrays(s, q)
    steps, zero = lax.iota(s.dtype, _SHIFT), jnp.zeros_like(q)
    head, _ = lax.scan(lambda total, k: (total + lax.pow(q + k, -s), None), zero, steps)
    far, series = q + _SHIFT, jnp.zeros_like(q)
    for k, bernoulli in reversed(list(enumerate(_BERNOULLI, 1))):
        series *= (s + (2 * k - 1)) * (s + 2 * k) / (far * far)
        series += bernoulli / math.factorial(2 * k)
    value = head + lax.pow(far, 1 - s) / (s - 1) + lax.pow(far, -s) * (0.5 + series * s / far)
    infinity, undefined = like(s, np.inf), like(s, np.nan)
    value = where((s < 1) | ((q <= 0) & (s != lax.floor(s))), undefined, value)
    value = where(_is_pole(q), where(s % 2 == 0, infinity, undefined), value)
    return where(s == 1, infinity, value)


def polygamma(order: Floats, x: Floats) -> Floats:
    order, x = jnp.broadcast_arrays(order, x)
    value = (2 * (order % 2) - 1) * lax.exp(lax.lgamma(order + 1)) * zeta(order + 1, x)
    value = where(order == 0, digamma(x), value)
    return where((order < 0) | (order != lax.floor(order)), like(x, np.nan), value)


def _iterated(name: str) -> Callable[..., Floats]:
    """A series or continued fraction that JAX sums until it converges."""

    def expansion(*operands: Floats) -> Floats:
        function = from_jax(f"lax.special:{name}_impl")
        return function(*jnp.broadcast_arrays(*operands), dtype=operands[0].dtype)

    return expansion


EXPANSIONS: Family = {
    "bessel_i0e": lambda x: from_jax("lax.special:bessel_i0e_impl")(x),
    "digamma": digamma,
    "erf_inv": erf_inv,
    "igamma": _iterated("igamma"),
    "igamma_grad_a": _iterated("igamma_grad_a"),
    "igammac": _iterated("igammac"),
    "polygamma": polygamma,
    "random_gamma_grad": _iterated("random_gamma_grad"),
    "regularized_incomplete_beta": _iterated("regularized_incomplete_beta"),
    "zeta": zeta,
}
