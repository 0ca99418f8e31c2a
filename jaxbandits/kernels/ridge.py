"""Ridge regression: recursive, and under a constraint."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.kernels.linalg import compensated_step, solve_positive_definite
from jaxbandits.support.lazy import scipy

LONG_RUN = 100_000
_MOST_STEPS = 50
_SLACK = 1e-5


def absorb(
    root: Float[Array, "d d"],
    theta: Float[Array, " d"],
    error: Float[Array, " d"] | None,
    x: Float[Array, " d"],
    y: Float[Array, ""],
) -> tuple[Float[Array, "d d"], Float[Array, " d"], Float[Array, " d"] | None]:
    """One more observation, for G⁻¹ = root rootᵀ. Potter's form stays definite in float32.

    `error` is what rounding has kept from θ. Without it, θ drifts after about `LONG_RUN` steps.
    """
    f = x @ root
    gain, share = root @ f, 1 / (1 + f @ f)
    root = root - share / (1 + jnp.sqrt(share)) * jnp.outer(gain, f)
    step = share * (y - x @ theta) * gain
    if error is None:
        return root, theta + step, None
    return root, *compensated_step(theta, error, step)


def within_ball(gram: Float[Array, "d d"], target: Float[Array, " d"]) -> Float[Array, " d"]:
    """The m with ‖m‖ ≤ 1 that minimises mᵀ gram m − 2 target·m, after Moré and Sorensen."""
    identity = jnp.eye(len(target))

    def step(state: Any) -> Any:
        m, shift, count = state
        excess = (jnp.sqrt(m @ m) - 1) * (m @ m)
        shift += excess / (m @ solve_positive_definite(gram + shift * identity, m))
        return solve_positive_definite(gram + shift * identity, target), shift, count + 1

    first = (solve_positive_definite(gram, target), jnp.zeros(()), jnp.int32(0))
    m = lax.while_loop(lambda s: (s[0] @ s[0] > 1 + _SLACK) & (s[2] < _MOST_STEPS), step, first)[0]
    return m / jnp.maximum(1, jnp.sqrt(m @ m))


def within_slabs(
    gram: Float[Array, "d d"], target: Float[Array, " d"], points: Float[ArrayLike, "C d"]
) -> Float[Array, " d"]:
    """The same minimiser under |x·m| ≤ 1 for each row x of `points`, by Hildreth's dual sweeps."""
    xs, inverse = jnp.asarray(points), solve_positive_definite(gram, jnp.eye(len(target)))

    def project(m: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        x, multiplier = row
        direction = inverse @ x
        curvature = jnp.maximum(x @ direction, 1e-30)
        free = x @ m + curvature * multiplier
        new = (free - jnp.clip(free, -1, 1)) / curvature
        return m - (new - multiplier) * direction, new

    def sweep(state: Any) -> Any:
        m, multipliers, _, count = state
        new, multipliers = lax.scan(project, m, (xs, multipliers))
        return new, multipliers, jnp.abs(xs @ (new - m)).max(), count + 1

    m = inverse @ target
    first = (m, jnp.zeros(len(xs)), jnp.abs(xs @ m).max() - 1, jnp.int32(0))
    m = lax.while_loop(lambda s: (s[2] > _SLACK) & (s[3] < _MOST_STEPS), sweep, first)[0]
    return m / jnp.maximum(1, jnp.abs(xs @ m).max())


def barycentric_spanner(points: Float[np.ndarray, "C d"]) -> Float[np.ndarray, "d d"]:
    """d of the rows, of which every row is a combination with coefficients in [−2, 2]."""
    basis = points[scipy.linalg.qr(points.T, mode="r", pivoting=True)[1][: points.shape[1]]]
    while (sizes := np.abs(points @ np.linalg.inv(basis))).max() > 2:
        row, place = np.unravel_index(sizes.argmax(), sizes.shape)
        basis[place] = points[row]
    return basis
