"""Hybrid and LBINFV on m-sets, with their leaders found by bisection."""

import math
from abc import ABC, abstractmethod

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq
from scipy.special import expit

from jaxbandits.reference.distributions import draw_m_set
from jaxbandits.reference.setting import Setting

_WIDEST_LOGIT, _HALVINGS = 600.0, 60


class _Leader(ABC):
    def __init__(self, setting: Setting, low: float, high: float) -> None:
        self.setting, self.low, self.high, self.t = setting, low, high, 1
        self.cumulative_losses = np.zeros(setting.K)
        self.x = np.full(setting.K, setting.m / setting.K)
        self.one_less_x = 1 - self.x

    @abstractmethod
    def gradient(
        self, x: Float[np.ndarray, " K"], one_less_x: Float[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        """Of the objective. Entry k rises with x_k."""

    def _solve(self) -> None:
        """Where the gradient has the same value in all entries, and Σ x = m."""

        def logits(value: float) -> Float[np.ndarray, " K"]:
            z = np.zeros(self.setting.K)
            for halving in range(1, _HALVINGS):
                excess = self.gradient(expit(z), expit(-z)) - value
                z -= _WIDEST_LOGIT / 2**halving * np.sign(excess)
            return z

        even = np.full(self.setting.K, self.setting.m / self.setting.K)
        ends = self.gradient(even, 1 - even)
        value = brentq(
            lambda v: expit(logits(v)).sum() - self.setting.m, ends.min() - 1, ends.max() + 1
        )
        self.x, self.one_less_x = expit(z := logits(value)), expit(-z)

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self.x

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return draw_m_set(self.x, rng)


class Hybrid(_Leader):
    """Algorithm 1 of Zimmert, Luo and Wei (2019), with losses moved from [low, high] to [-1, 1].

    x = argmin L·x + (√t / scale) Σ (-√x + γ (1 - x) ln(1 - x))
    L += A (ℓ + 1) / x - 1
    """

    def __init__(
        self,
        setting: Setting,
        scale: float = 1.0,
        gamma: float = 1.0,
        low: float = 0.0,
        high: float = 1.0,
    ) -> None:
        super().__init__(setting, low, high)
        self.scale, self.gamma = scale, gamma

    def gradient(
        self, x: Float[np.ndarray, " K"], one_less_x: Float[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        slope = -0.5 / np.sqrt(x) - self.gamma * (np.log(one_less_x) + 1)
        return self.cumulative_losses + math.sqrt(self.t) / self.scale * slope

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        loss = 2 * (losses - self.low) / (self.high - self.low) - 1
        self.cumulative_losses += action * (loss + 1) / self.x - 1
        self.t += 1
        self._solve()


class LBINFV(_Leader):
    """Algorithm 1 of Tsuchiya, Ito and Honda (2023), with losses moved from [low, high] to [0, 1].

    The leader is their (1) with (5) and (6), the estimate (4), and β (7) with (8). The prediction
    is (2) if `step` is None, and else (3).
    """

    def __init__(
        self,
        setting: Setting,
        horizon: int,
        step: float | None = None,
        epsilon: float = 0.2,
        low: float = 0.0,
        high: float = 1.0,
    ) -> None:
        super().__init__(setting, low, high)
        self.gamma, self.step, self.epsilon = math.log(horizon), step, epsilon
        self.alphas, self.plays, self.totals = np.zeros((3, setting.K))
        self.predictions = np.full(setting.K, 0.5)

    def gradient(
        self, x: Float[np.ndarray, " K"], one_less_x: Float[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        beta = np.sqrt((1 + self.epsilon) ** 2 + self.alphas / self.gamma)
        slope = 1 - 1 / x - self.gamma * np.log(one_less_x)
        return self.cumulative_losses + self.predictions + beta * slope

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        loss, p = (losses - self.low) / (self.high - self.low), self.predictions
        self.cumulative_losses += p + action / self.x * (loss - p)
        share = np.minimum(1, 2 * self.one_less_x / (self.x**2 * self.gamma))
        self.alphas += action * (loss - p) ** 2 * share
        self.plays += action
        self.totals += action * loss
        if self.step is None:
            self.predictions = (0.5 + self.totals) / (1 + self.plays)
        else:
            self.predictions = np.where(action > 0, (1 - self.step) * p + self.step * loss, p)
        self._solve()
