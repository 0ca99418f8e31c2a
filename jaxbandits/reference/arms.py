"""Helpers for learners that treat the listed actions as unrelated arms.

An arm is a row number of `Setting.actions`, and its loss is the action's total. With the K unit
vectors as the actions, this is the K-armed setting of Kuroki et al. (2023).
"""

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.setting import Setting


def arm_of(setting: Setting, action: Float[np.ndarray, " K"]) -> int:
    """The row of `setting.actions` that holds this action."""
    (arm,) = np.flatnonzero((setting.actions == action).all(axis=1))
    return int(arm)


def covariance(setting: Setting, factors: Float[np.ndarray, " C"]) -> Float[np.ndarray, "d d"]:
    """E[f(x) x xᵀ], given f at each context."""
    return (setting.points.T * (setting.weights * factors)) @ setting.points


def smallest_eigenvalue(setting: Setting) -> float:
    """λ, the smallest eigenvalue of E[x xᵀ]."""
    return float(np.linalg.eigvalsh(covariance(setting, np.ones(setting.C)))[0])
