"""The density proportional to exp(−costs·r) on the simplex: exact draws, and two moments."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxbandits.kernels import randomness

Complex = tuple[Array, Array]  # written out, since XLA does not vectorise its own on a CPU


def _saddle(costs: Float[Array, " k"]) -> tuple[Float[Array, " k"], Float[Array, ""]]:
    """The costs less their minimum, c, and nearly the b with Σ 1/(c + b) = 1."""
    costs, b = costs - costs.min(), jnp.ones(())
    for _ in range(4):
        w = 1 / (costs + b)
        b += w.sum() * (w.sum() - 1) / (w @ w)
    return costs, b


def proposal_count(k: int) -> int:
    """Enough proposals that all fail with probability under 1e-10. Each passes with ≥ 0.9/√k."""
    return math.ceil(math.log(1e-10) / math.log(1 - 0.9 / math.sqrt(k)))


def proposals(
    costs: Float[Array, " k"], uniforms: Float[Array, "n k+1"]
) -> tuple[Float[Array, "n k"], Bool[Array, " n"]]:
    """Points of the simplex, and which of them pass. Those that pass are exact draws.

    A proposal is a normalised vector of exponentials with rates c + b. Its density goes as s^−k
    and the target's as e^−s, where s = (c + b)·r, so their ratio peaks at s = k.
    """
    (costs, b), k = _saddle(costs), len(costs)
    draws = randomness.exponentials(uniforms)
    scaled = draws[:, :k] / (costs + b)
    s = draws[:, :k].sum(1) / scaled.sum(1)
    return scaled / scaled.sum(1, keepdims=True), -draws[:, k] <= k * jnp.log(s / k) + k - s


def moments(costs: Float[Array, " k"]) -> tuple[Float[Array, " k"], Float[Array, " k"]]:
    """E[r] and E[r²], to about 1e-6 in float32 and 1e-11 in float64.

    They are ratios of divided differences of exp, taken here as contour integrals along a parabola
    through the saddle point, so that ties need no special case.
    """
    nodes, reach = (32, 40) if costs.dtype == jnp.float64 else (16, 20)
    costs, b = _saddle(costs)
    mu = b + 2
    u = (jnp.arange(nodes) + 0.5) / nodes * jnp.sqrt(reach / mu)
    real, imaginary = costs[:, None] + mu * (1 - u**2), 2 * mu * u  # c + μ(1 + iu)²
    inverse_size = 1 / (real**2 + imaginary**2)
    poles = real * inverse_size, -imaginary * inverse_size

    decay = jnp.exp(-mu * u**2)
    weight = _times((jnp.ones(nodes), u), (decay * jnp.cos(imaginary), decay * jnp.sin(imaginary)))
    factors = (costs + mu)[:, None] * poles[0], (costs + mu)[:, None] * poles[1]
    weight = jax.lax.scan(lambda w, factor: (_times(w, factor), None), weight, factors, unroll=8)[0]
    once, total = _times(weight, poles), weight[0].sum()
    return once[0].sum(1) / total, 2 * _times(once, poles)[0].sum(1) / total


def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
