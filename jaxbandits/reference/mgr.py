"""Matrix Geometric Resampling (Algorithm 1) on given samples, with every product formed."""

import numpy as np
from jaxtyping import Float

from jaxbandits.reference import tensors


def matrix_inverse(samples: Float[np.ndarray, "M n n"], beta: float) -> Float[np.ndarray, "n n"]:
    """An estimate of P⁻¹ from M independent samples of mean P.

        P⁺ = β (C_0 + ... + C_M),  where C_0 = I and C_k = (I - β P_1) ... (I - β P_k)

    Its bias is given by E[P⁺] P = I - (I - β P)^(M + 1); Lemma 1 misprints the power as M.
    """
    identity = np.eye(samples.shape[-1])
    product = total = identity
    for sample in samples:
        product = product @ (identity - beta * sample)
        total = total + product
    return beta * total


def tensor_inverse(
    samples: Float[np.ndarray, "M d d K K"], beta: float
) -> Float[np.ndarray, "d d K K"]:
    """An estimate of Ψ⁻¹ from samples of mean Ψ: flatten, resample, unflatten (Section 4)."""
    M, d, _, K, _ = samples.shape
    flat = np.array([tensors.flatten(sample) for sample in samples]).reshape(M, d * K, d * K)
    return tensors.unflatten(matrix_inverse(flat, beta), d)
