"""The leader over m-sets, for a regulariser that is steep at both 0 and 1 in each coordinate.

A coordinate is held as s = −ln(1 − x), which keeps both x and 1 − x to full relative precision.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxbandits.kernels import sampling

MOST_STEPS = 100
_NEWTON_STEPS = 16  # after which every other step bisects, as Newton's method can cycle


class Regulariser(NamedTuple):
    """ψ_k with the slope ψ_k′(x) = weights_k (−x^−power − gamma ln(1 − x)); `power` is ½ or 1."""

    weights: Float[Array, " K"]
    gamma: Float[ArrayLike, ""]
    power: float

    def pull(self, x: Float[Array, "*K"]) -> Float[Array, "*K"]:
        """x^−power."""
        return 1 / x if self.power == 1 else lax.rsqrt(x)


class Leader(NamedTuple):
    """A point of the hull. It is NaN if the search reached its cap.

    Attributes:
        marginals: x.
        rest: 1 − x.
        shift: It adds the same to the cost of every action. Costs with it added have the same
            leader, which is then found at once.
    """

    marginals: Float[Array, " K"]
    rest: Float[Array, " K"]
    shift: Float[Array, " K"]


class _Search(NamedTuple):
    shift: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]
    depths: Float[Array, " K"]
    steps: Array
    done: Bool[Array, ""]


def leader(costs: Float[Array, " K"], psi: Regulariser, m: int) -> Leader:
    """The x that minimises costs·x + Σ ψ_k(x_k) with Σ x = m.

    It seeks the μ for which ψ_k′(x_k) = −costs_k − μ, by Newton's method from 0 inside a bracket.
    What the m cheapest lack must equal what the others have. Both can be far below the resolution
    of Σ x, so their logarithms are compared.
    """
    K = len(costs)
    if m == K:
        return Leader(jnp.ones(K), jnp.zeros(K), -costs)
    tolerance, best = _tolerance(costs), sampling.smallest_mask(costs, m)
    even = jnp.asarray(m / K, costs.dtype)
    at_even = psi.weights * (psi.pull(even) + psi.gamma * jnp.log1p(-even)) - costs

    def step(now: _Search) -> _Search:
        depths = _depths(-(costs + now.shift) / psi.weights, psi, now.depths)
        x, rest = -jnp.expm1(-depths), jnp.exp(-depths)
        falls = rest / (psi.weights * (psi.gamma + psi.power * psi.pull(x) / x * rest))
        had, lacked = (1 - best) @ x, best @ rest
        excess = jnp.log(had / lacked)
        newton = now.shift + excess / ((1 - best) @ falls / had + best @ falls / lacked)
        low = jnp.where(excess > 0, now.shift, now.low)
        high = jnp.where(excess > 0, now.high, now.shift)
        is_trusted = (now.steps < _NEWTON_STEPS) | (now.steps % 2 == 1)
        shift = jnp.where((newton > low) & (newton < high) & is_trusted, newton, (low + high) / 2)
        done = (jnp.abs(excess) <= tolerance) | (newton == now.shift) | (shift == now.shift)
        return _Search(jnp.where(done, now.shift, shift), low, high, depths, now.steps + 1, done)

    low, high = at_even.min(), at_even.max()
    first = _Search(jnp.clip(0, low, high), low, high, jnp.zeros(K), jnp.int32(0), jnp.bool_(False))
    last = lax.while_loop(lambda now: ~now.done & (now.steps < MOST_STEPS), step, first)
    x, rest = -jnp.expm1(-last.depths), jnp.exp(-last.depths)
    # What is left of the excess comes off the larger side, so that the marginals sum to m.
    had, lacked = (1 - best) @ x, best @ rest
    kept = jnp.where(last.done, jnp.minimum(had, lacked), jnp.nan)
    given, held = x * (kept / had), rest * (kept / lacked)
    return Leader(
        jnp.where(best > 0, x + (rest - held), given),
        jnp.where(best > 0, held, rest + (x - given)),
        jnp.full(K, last.shift),
    )


def _tolerance(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps) ** 0.7


def _depths(
    slopes: Float[Array, " K"], psi: Regulariser, start: Float[Array, " K"]
) -> Float[Array, " K"]:
    """The s with γ s − x^−power = slopes.

    The left side is concave in s, so from below Newton's method rises to the root, and from above
    it lands below. The floor comes from x ≤ min(s, 1).
    """
    room = jnp.maximum(psi.gamma - slopes, 1)
    floor = jnp.where(room > 1, 1 / (room if psi.power == 1 else room**2), (slopes + 1) / psi.gamma)

    def step(now: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        s, _, steps = now
        x = -jnp.expm1(-s)
        pull = psi.pull(x)
        change = x * (slopes + pull - psi.gamma * s) / (psi.gamma * x + psi.power * pull * (1 - x))
        # The next change would be about the square of this one.
        is_far = jnp.any(change**2 > _tolerance(s) / 16 * s**2)
        return jnp.maximum(s + change, floor), is_far, steps + 1

    first = jnp.maximum(start, floor), jnp.bool_(True), jnp.int32(0)
    s, is_far, _ = lax.while_loop(lambda now: now[1] & (now[2] < MOST_STEPS), step, first)
    return jnp.where(is_far, jnp.nan, s)
