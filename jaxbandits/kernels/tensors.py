"""The tensor algebra of Zierahn et al. (2023), Appendix D.

A tensor is a linear map on d × K matrices. In `psi[i, j, l, k]` the outer indices (i, k) are the
output's row and column, and the inner ones (j, l) the input's.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

_einsum = functools.partial(jnp.einsum, precision="highest")


@jax.jit
def product(
    left: Float[ArrayLike, "d d"], right: Float[ArrayLike, "K K"]
) -> Float[Array, "d d K K"]:
    """left ⊗ right (Definition D.6), which maps B to `left @ B @ right.T`."""
    return _einsum("ij,kl->ijlk", left, right)


@jax.jit
def apply(psi: Float[ArrayLike, "d d K K"], matrix: Float[ArrayLike, "d K"]) -> Float[Array, "d K"]:
    """Ψ(B) (Definition D.1)."""
    return _einsum("ijlk,jl->ik", psi, matrix)


@jax.jit
def compose(
    psi: Float[ArrayLike, "d d K K"], phi: Float[ArrayLike, "d d K K"]
) -> Float[Array, "d d K K"]:
    """Ψ(Φ) (Definition D.1), which applies Φ and then Ψ."""
    return _einsum("iabk,ajlb->ijlk", psi, phi)


@functools.partial(jax.jit, static_argnums=(0, 1))
def identity(d: int, K: int) -> Float[Array, "d d K K"]:
    """The tensor that leaves every matrix as it is (Definition D.2)."""
    return product(jnp.eye(d), jnp.eye(K))


@jax.jit
def flatten(array: Float[Array, "..."]) -> Float[Array, "..."]:
    """A matrix as a vector, or a tensor as a matrix (Definition D.8): (i, k) goes to i + d·k."""
    if array.ndim == 2:
        return array.T.ravel()
    if array.ndim != 4:
        raise ValueError(f"array must have shape [d, K] or [d, d, K, K], got {array.shape}.")
    return array.transpose(3, 0, 2, 1).reshape(array.shape[0] * array.shape[3], -1)


@functools.partial(jax.jit, static_argnames="d")
def unflatten(flat: Float[Array, "..."], d: int) -> Float[Array, "..."]:
    """Undo `flatten` (Definition D.9), for matrices of `d` rows."""
    if flat.ndim not in (1, 2) or len(flat) % d:
        raise ValueError(f"flat must have shape [dK] or [dK, dK] for d = {d}, got {flat.shape}.")
    K = len(flat) // d
    return (
        flat.reshape(K, d).T if flat.ndim == 1 else flat.reshape(K, d, K, d).transpose(1, 3, 2, 0)
    )


@jax.jit
def inverse(psi: Float[Array, "d d K K"]) -> Float[Array, "d d K K"]:
    """Ψ⁻¹ (Definition D.3)."""
    return unflatten(jnp.linalg.inv(flatten(psi)), len(psi))
