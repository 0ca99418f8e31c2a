"""The tensor algebra of Appendix D.

A tensor is a linear map on d×K matrices, stored with shape [d, d, K, K]. In `psi[i, j, l, k]`

    i is the output's row,     j is the input's row,
    l is the input's column,   k is the output's column,

so the outer two indices belong to the output and the inner two to the input. Section 4 gives
another formula for ⊗; this module uses Definition D.6, the one that makes Lemma 7 true.
"""

import numpy as np
from jaxtyping import Float


def product(
    left: Float[np.ndarray, "d d"], right: Float[np.ndarray, "K K"]
) -> Float[np.ndarray, "d d K K"]:
    """left ⊗ right (Definition D.6), which maps B to `left @ B @ right.T` (Lemma 7)."""
    return np.einsum("ij,kl->ijlk", left, right)


def apply(
    psi: Float[np.ndarray, "d d K K"], matrix: Float[np.ndarray, "d K"]
) -> Float[np.ndarray, "d K"]:
    """Ψ(B) (Definition D.1)."""
    return np.einsum("ijlk,jl->ik", psi, matrix)


def compose(
    psi: Float[np.ndarray, "d d K K"], phi: Float[np.ndarray, "d d K K"]
) -> Float[np.ndarray, "d d K K"]:
    """Ψ(Φ) (Definition D.1): the tensor that applies Φ and then Ψ."""
    return np.einsum("iabk,ajlb->ijlk", psi, phi)


def identity(d: int, K: int) -> Float[np.ndarray, "d d K K"]:
    """The tensor that leaves every d×K matrix as it is (Definition D.2)."""
    return np.einsum("ij,lk->ijlk", np.eye(d), np.eye(K))


def flatten(array: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """A matrix [d, K] as a vector [dK], or a tensor as a matrix [dK, dK] (Definition D.8).

    Entry (i, k) of a matrix goes to i + d k, and `psi[i, j, l, k]` to (i + d k, j + d l). So
    `product(left, right)` flattens to `np.kron(right, left)`.
    """
    if array.ndim == 2:
        return array.T.reshape(-1)
    d, _, K, _ = array.shape
    return np.einsum("ijlk->kilj", array).reshape(d * K, d * K)


def unflatten(flat: Float[np.ndarray, "..."], d: int) -> Float[np.ndarray, "..."]:
    """Undo `flatten` (Definition D.9): a vector becomes a matrix, and a matrix a tensor."""
    K = len(flat) // d
    if flat.ndim == 1:
        return flat.reshape(K, d).T
    return np.einsum("kilj->ijlk", flat.reshape(K, d, K, d))


def inverse(psi: Float[np.ndarray, "d d K K"]) -> Float[np.ndarray, "d d K K"]:
    """Ψ⁻¹ (Definition D.3), by inverting the flattened tensor (Lemma 29)."""
    return unflatten(np.linalg.inv(flatten(psi)), len(psi))
