"""Kernels on plain arrays. They know nothing of learners, contexts or action sets.

`mgr`, `tensors` and `solve_psi` are public, jitted, and usable without a learner.
"""

from jaxbandits.kernels import mgr, tensors
from jaxbandits.kernels.psi import Solution, solve_psi

__all__ = ["Solution", "mgr", "solve_psi", "tensors"]
