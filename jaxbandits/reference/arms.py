"""Helpers for learners that treat the listed actions as unrelated arms.

An arm is a row number of `Setting.actions`, and its loss is the action's total. With the K unit
vectors as the actions, this is the K-armed setting of Kuroki et al. (2023).
"""

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.distributions import draw_index
from jaxbandits.reference.setting import Setting


class ArmPolicy:
    """Plays from `_policy`, the probabilities of the arms: a row for each context, or just one."""

    setting: Setting
    _policy: Float[np.ndarray, "*C N"]

    def _probabilities(self, context: int) -> Float[np.ndarray, " N"]:
        return self._policy if self._policy.ndim == 1 else self._policy[context]

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self._probabilities(context) @ self.setting.actions

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return self.setting.actions[draw_index(self._probabilities(context), rng)]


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
