"""Solves Ψ(X) = B for Ψ = Σ_c w_c x_c x_cᵀ ⊗ M_c, by the route that its structure allows."""

import functools
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbandits.kernels.linalg import packed_moments, pair_numbers, solve_positive_definite

Route = Literal["kronecker", "blocks", "cholesky", "cg"]

LARGEST_FACTORED = 256  # unknowns; past this, conjugate gradients are faster
TOLERANCE = 1e-5
MOST_ITERATIONS = 1000


class Solution(eqx.Module):
    """X, the route that gave it, and whether it can be trusted. If not, `value` is NaN."""

    value: Float[Array, "d K"]
    converged: Bool[Array, ""]
    iterations: Int[Array, ""]
    route: Route = eqx.field(static=True)


@functools.partial(jax.jit, static_argnames="route")
def solve_psi(
    points: Float[Array, "C d"],
    weights: Float[Array, " C"],
    moments: Float[Array, "C K K"] | Float[Array, "K K"],
    b: Float[Array, "d K"],
    *,
    route: Route | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MOST_ITERATIONS,
) -> Solution:
    """Ψ⁻¹(b), where Ψ(X) = Σ_c weights[c] x_c x_cᵀ X moments[c].

    Args:
        points: The contexts x_c, which must span R^d.
        weights: Their probabilities.
        moments: The symmetric positive definite E[A Aᵀ | x_c], or one matrix for all contexts.
        b: The right-hand side.
        route: By default "kronecker" for one matrix of moments, "blocks" for d contexts,
            "cholesky" up to 256 unknowns, and "cg" beyond.
        tolerance: For "cg", the relative size of the preconditioned residual at which to stop.
        max_iterations: For "cg", when to give up.

    With two orthogonal contexts, each row of b is divided by its context's weight and moments:

    >>> moments = jnp.array([[[0.5]], [[0.25]]])
    >>> solution = solve_psi(jnp.eye(2), jnp.array([0.5, 0.5]), moments, jnp.ones((2, 1)))
    >>> solution.route, solution.value.round(3).tolist()
    ('blocks', [[4.0], [8.0]])
    """
    (d, K), C = b.shape, len(points)
    if (points.shape, weights.shape) != ((C, d), (C,)) or moments.shape not in ((K, K), (C, K, K)):
        raise ValueError(
            f"For b of shape [d, K] = {b.shape}, points, weights and moments must have shapes "
            f"[C, d], [C] and [C, K, K] or [K, K]; got {points.shape}, {weights.shape} and "
            f"{moments.shape}."
        )
    routes: list[Route] = ["cholesky", "cg"] if d * K <= LARGEST_FACTORED else ["cg", "cholesky"]
    if d == C:
        routes.insert(0, "blocks")
    if moments.ndim == 2:
        routes.insert(0, "kronecker")
    if route not in (None, *routes):
        raise ValueError(f"route must be one of {routes} for these shapes, got {route!r}.")
    route, each = route or routes[0], jnp.broadcast_to(moments, (C, K, K))

    with jax.default_matmul_precision("highest"):
        covariance, iterations = (points.T * weights) @ points, jnp.int32(0)
        if route == "kronecker":
            value = solve_positive_definite(moments, solve_positive_definite(covariance, b).T).T
        elif route == "blocks":
            # weights[c]·duals[:, c] is orthogonal to the other points.
            duals = solve_positive_definite(covariance, points.T)
            value = (duals * weights) @ jax.vmap(solve_positive_definite)(each, duals.T @ b)
        elif route == "cholesky":
            triangles = each[:, *np.triu_indices(K)]
            value = solve_packed(packed_moments(points, triangles * weights[:, None]), b)
        else:
            value, iterations = conjugate_gradients(
                points, weights, each, b, tolerance, max_iterations
            )
    converged = jnp.isfinite(value).all()
    return Solution(jnp.where(converged, value, jnp.nan), converged, iterations, route)


def solve_packed(
    packed: Float[Array, "d_pairs K_pairs"], b: Float[Array, "d K"]
) -> Float[Array, "d K"]:
    """Ψ⁻¹(b) by factoring Ψ, which is given as its two packed triangles."""
    return solve_positive_definite(unpacked(packed, *b.shape), b.ravel()).reshape(b.shape)


def unpacked(packed: Float[Array, "d_pairs K_pairs"], d: int, K: int) -> Float[Array, "dK dK"]:
    """Ψ as a matrix on row-major d × K matrices, from its two packed triangles."""
    places = pair_numbers(d)[:, None, :, None] * packed.shape[1] + pair_numbers(K)[None, :, None, :]
    return packed.ravel()[places.reshape(d * K, d * K)]


def conjugate_gradients(
    points: Float[ArrayLike, "C d"],
    weights: Float[ArrayLike, " C"],
    moments: Float[Array, "C K K"],
    b: Float[Array, "d K"],
    tolerance: float = TOLERANCE,
    max_iterations: int = MOST_ITERATIONS,
) -> tuple[Float[Array, "d K"], Int[Array, ""]]:
    """Ψ⁻¹(b) without forming Ψ, preconditioned by Σ⁻¹ ⊗ E[M]⁻¹. NaN if it did not converge."""
    (d, K), xs = b.shape, jnp.asarray(points)
    weighted = xs.T * weights
    left = solve_positive_definite(weighted @ xs, jnp.eye(d))
    right = solve_positive_definite(jnp.tensordot(weights, moments, 1), jnp.eye(K))

    def step(state: Any) -> Any:
        x, residual, direction, size, count = state
        image = weighted @ jnp.einsum("ckl,cl->ck", moments, xs @ direction)
        length = size / jnp.vdot(direction, image)
        residual = residual - length * image
        scaled = left @ residual @ right
        new_size = jnp.vdot(residual, scaled)
        x = x + length * direction
        direction = scaled + new_size / size * direction
        return x, residual, direction, new_size, count + 1

    first = left @ b @ right
    start = jnp.vdot(b, first)
    goal = tolerance**2 * start
    x, _, _, size, count = lax.while_loop(
        lambda state: (state[3] > goal) & (state[4] < max_iterations),
        step,
        (jnp.zeros_like(first), b, first, start, jnp.int32(0)),
    )
    return jnp.where(size <= goal, x, jnp.nan), count
