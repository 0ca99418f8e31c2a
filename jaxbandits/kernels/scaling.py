"""The entropic projection on the hull of matchings: Sinkhorn's scaling, by Newton's method.

For row potentials u, let W = exp(u_i + scores_ij), and divide each column by its sum where that is
above 1. The projection is the result whose rows sum to 1. Their excess is the gradient of a convex
function of u. Sinkhorn's own steps slow down without limit as the scores spread. Newton's, from the
prices of the best matching, do not.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.kernels import assignment, linalg, safe_jit
from jaxbandits.kernels.assignment import Matrix
from jaxbandits.kernels.trees import either

MOST_STEPS = 500
_DAMPING, _LEAST_DAMPING = 1 / 8, 1 / 64


class _Scaled(NamedTuple):
    """`logs` are those of the marginals, and `heights` those of the columns' divisors."""

    logs: Matrix
    heights: Float[Array, " columns"]

    def moved(self, change: Float[Array, " rows"]) -> "_Scaled":
        logs = self.logs + change[:, None]
        top = lax.stop_gradient(logs.max(0))
        sums = top + jnp.log(jnp.exp(logs - top).sum(0))
        rise = jnp.where(sums > -self.heights, sums, -self.heights)
        return _Scaled(logs - rise, self.heights + rise)

    def excess(self) -> Float[Array, " rows"]:
        return jnp.exp(self.logs).sum(1) - 1

    def newton(
        self, excess: Float[Array, " rows"], damping: Float[ArrayLike, ""]
    ) -> Float[Array, " rows"]:
        """The change of u that should take `excess` away."""
        full = (marginals := jnp.exp(self.logs)) * (self.heights > 0)
        curvature = jnp.diag(marginals.sum(1) + (damping + tolerance(excess) / 4)) - full @ full.T
        return -linalg.solve_positive_definite(lax.stop_gradient(curvature), excess)


def tolerance(like: Array) -> float:
    """On the sum of a row: 1e-5 in float32, and 1e-11 in float64."""
    return 1e-11 if like.dtype == jnp.float64 else 1e-5


@safe_jit.jit
def projection(scores: Matrix) -> Matrix:
    """The a that minimises Σ (a ln a − a) − scores·a, or NaN if the search reaches its cap."""
    best = assignment.cheapest(-scores)
    logs = scores + best.column_prices + best.row_prices[:, None]
    fixed = lax.stop_gradient(logs)
    start = _Scaled(jnp.where(best.matching > 0, 0, jnp.minimum(fixed, 0)), -best.column_prices)

    def is_far(now: _Search) -> Array:
        return jnp.abs(now.excess).max() > tolerance(scores)

    still = jnp.zeros(len(scores))
    excess = (start := start.moved(still)).excess()
    first = _Search(start, excess, excess @ excess, jnp.full((), _DAMPING, float), jnp.int32(0))
    found = lax.while_loop(lambda now: is_far(now) & (now.steps < MOST_STEPS), _step, first)
    # The derivative is that of one more step, at the solution.
    last = found.scaled._replace(logs=found.scaled.logs + (logs - fixed)).moved(still)
    change = last.newton(last.excess() - lax.stop_gradient(last.excess()), 0.0)
    marginals = _into_hull(jnp.exp(last.moved(change).logs))
    return jnp.where(is_far(found), jnp.nan, marginals)


class _Search(NamedTuple):
    scaled: _Scaled
    excess: Float[Array, " rows"]
    record: Float[Array, ""]  # the least squared excess so far
    damping: Float[Array, ""]
    steps: Int[Array, ""]


def _step(now: _Search) -> _Search:
    """A step stands if it ends still going downhill, or sets a clear record."""
    change = now.scaled.newton(now.excess, now.damping * jnp.abs(now.excess).max())
    excess = (scaled := now.scaled.moved(change)).excess()
    stands = (excess @ change <= 0) | (excess @ excess <= now.record / 2)
    record, damping = jnp.minimum(now.record, excess @ excess), now.damping / 2
    after = _Search(scaled, excess, record, jnp.maximum(damping, _LEAST_DAMPING), now.steps)
    kept = either(stands, after, now._replace(damping=4 * now.damping))
    return kept._replace(steps=now.steps + 1)


def _into_hull(marginals: Matrix) -> Matrix:
    """Spreads what the rows lack over the columns' room (Altschuler, Weed and Rigollet 2017)."""
    fixed = lax.stop_gradient(marginals)
    shrunk = fixed / jnp.maximum(fixed.sum(1, keepdims=True), 1)
    lack, room = jnp.maximum(1 - shrunk.sum(1), 0), jnp.maximum(1 - shrunk.sum(0), 0)
    return shrunk + jnp.outer(lack, room / jnp.maximum(room.sum(), 1e-30)) + (marginals - fixed)
