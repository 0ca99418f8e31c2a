"""Adversarial baselines that ignore the context, with each of the N actions as an unrelated arm."""

import math
from abc import ABC, abstractmethod

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq

from jaxbandits.reference.arms import ArmPolicy, arm_of
from jaxbandits.reference.distributions import softmax
from jaxbandits.reference.setting import Setting


class _ImportanceWeighted(ArmPolicy, ABC):
    """Keeps L_A += (ℓ - low) / (high - low) / p(A), where ℓ is the total loss."""

    def __init__(self, setting: Setting, low: float = 0.0, high: float = 1.0) -> None:
        self.setting, self.low, self.high, self.t = setting, low, high, 1
        self.cumulative_losses = np.zeros(setting.N)
        self._policy = np.full(setting.N, 1 / setting.N)

    @abstractmethod
    def _next_policy(self) -> Float[np.ndarray, " N"]:
        """The policy for round t."""

    def _baselines(self) -> Float[np.ndarray, " N"]:
        return np.zeros(self.setting.N)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        arm = arm_of(self.setting, action)
        scaled = (losses @ action - self.low) / (self.high - self.low)
        baselines = self._baselines()
        self.cumulative_losses += baselines
        self.cumulative_losses[arm] += (scaled - baselines[arm]) / self._policy[arm]
        self.t += 1
        self._policy = self._next_policy()


class Exp3(_ImportanceWeighted):
    """Exp3 (Auer et al., 2002) on losses in [low, high], which needs no exploration.

    With ℓ the total loss:

        p = softmax(-η L)
        L_A += (ℓ - low) / (high - low) / p_A
    """

    def __init__(self, setting: Setting, eta: float, low: float = 0.0, high: float = 1.0) -> None:
        super().__init__(setting, low, high)
        self.eta = eta

    def _next_policy(self) -> Float[np.ndarray, " N"]:
        return softmax(-self.eta * self.cumulative_losses)


class TsallisINF(_ImportanceWeighted):
    """Tsallis-INF (Zimmert and Seldin, 2021) with α = 1/2, on losses in [low, high].

    With ℓ the total loss, and η = 2 / √t:

        p_a = 4 (η (L_a - x))⁻², where x < min L makes the sum 1
        L_A += (ℓ - low) / (high - low) / p_A

    With `reduced_variance`, η = 4 / √t, and each arm with p_a ≥ η² is measured from 1/2.
    """

    def __init__(
        self, setting: Setting, low: float = 0.0, high: float = 1.0, reduced_variance: bool = False
    ) -> None:
        super().__init__(setting, low, high)
        self.reduced_variance = reduced_variance

    def _baselines(self) -> Float[np.ndarray, " N"]:
        return self.reduced_variance * (self._policy >= 16 / self.t) / 2

    def _next_policy(self) -> Float[np.ndarray, " N"]:
        eta = (4 if self.reduced_variance else 2) / math.sqrt(self.t)
        gaps = eta * (self.cumulative_losses - self.cumulative_losses.min())
        # The root z = η (min L - x) lies in [2, 2 √N]. Either end can be it, so search wider.
        upper = 3 * math.sqrt(self.setting.N)
        z = brentq(lambda z: (4 / (gaps + z) ** 2).sum() - 1, 1, upper, xtol=1e-15)
        return 4 / (gaps + z) ** 2
