"""Learners for one θ that all sub-actions share, on the vectors φ in R^D of `Setting.vectors`.

They see the loss of each sub-action they played. Every matrix is dense, and solved afresh.
"""

import math

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.distributions import draw_index, softmax
from jaxbandits.reference.optimistic import Optimist
from jaxbandits.reference.setting import Setting
from jaxbandits.reference.thompson import Sampling


class _Regression:
    """V = ridge I + Σ w φ φᵀ and θ = V⁻¹ Σ w φ ℓ, over the n sub-actions played."""

    def __init__(self, setting: Setting, ridge: float) -> None:
        self.setting, self.ridge, self.D = setting, ridge, setting.vectors(0).shape[1]
        self.gram, self.target, self.n = ridge * np.eye(self.D), np.zeros(self.D), 0.0

    @property
    def theta(self) -> Float[np.ndarray, " D"]:
        return np.linalg.solve(self.gram, self.target)

    def squared_widths(self, phi: Float[np.ndarray, "n D"]) -> Float[np.ndarray, " n"]:
        return (phi * np.linalg.solve(self.gram, phi.T).T).sum(axis=1)

    def weight(self, phi: Float[np.ndarray, " D"]) -> float:
        return 1.0

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        played = action > 0
        for phi, loss in zip(self.setting.vectors(context)[played], losses[played], strict=True):
            weight = self.weight(phi)
            self.gram = self.gram + weight * np.outer(phi, phi)
            self.target = self.target + weight * loss * phi
            self.n += 1


class CombLinUCB(_Regression, Optimist):
    """CombLinUCB (Wen, Kveton and Ashkan, 2015), with the radius of Abbasi-Yadkori et al. (2011).

    With ‖φ‖ ≤ L, and ties broken at random, the action minimises its total index:

        index = φᵀθ - scale β sqrt(φᵀ V⁻¹ φ)
        β = norm sqrt(ridge) + noise sqrt(2 ln(1/δ) + D ln(1 + n L² / (ridge D)))
    """

    def __init__(
        self,
        setting: Setting,
        noise: float,
        norm: float,
        delta: float,
        ridge: float = 1.0,
        scale: float = 1.0,
    ) -> None:
        _Regression.__init__(self, setting, ridge)
        Optimist.__init__(self, setting, random_ties=True)
        self.noise, self.norm, self.delta, self.scale = noise, norm, delta, scale
        tables = map(setting.vectors, range(setting.C))
        self.longest = max(np.linalg.norm(phi, axis=1).max() for phi in tables)

    @property
    def beta(self) -> float:
        growth = self.D * math.log(1 + self.n * self.longest**2 / (self.ridge * self.D))
        spread = math.sqrt(2 * math.log(1 / self.delta) + growth)
        return self.norm * math.sqrt(self.ridge) + self.noise * spread

    def best_actions(self, context: int) -> Float[np.ndarray, "tied K"]:
        phi = self.setting.vectors(context)
        widths = np.sqrt(self.squared_widths(phi))
        return self.setting.cheapest(phi @ self.theta - self.scale * self.beta * widths)


class CWOFUL(CombLinUCB):
    """CW-OFUL (He, Zhou, Zhang and Gu, 2022), for a corruption `budget` C above 0.

    w = min(1, α / sqrt(φᵀ V⁻¹ φ)),   α = (noise sqrt(D) + norm sqrt(ridge)) / C,   β += α C
    """

    def __init__(self, setting: Setting, budget: float, *constants: float) -> None:
        """The `constants` are those of `CombLinUCB`."""
        super().__init__(setting, *constants)
        self.budget = budget
        self.alpha = (self.noise * math.sqrt(self.D) + self.norm * math.sqrt(self.ridge)) / budget

    @property
    def beta(self) -> float:
        return super().beta + self.alpha * self.budget

    def weight(self, phi: Float[np.ndarray, " D"]) -> float:
        return self.alpha / max(self.alpha, math.sqrt(self.squared_widths(phi[None])[0]))


class DiscountedLinUCB(CombLinUCB):
    """D-LinUCB (Russac, Vernade and Cappé, 2019), with the `discount` g.

    V = g V + Σ φ φᵀ + (1 - g) ridge I,      b = g b + Σ φ ℓ
    W = g² W + Σ φ φᵀ + (1 - g²) ridge I,    n = g² n + |A|,   width² = φᵀ V⁻¹ W V⁻¹ φ
    """

    def __init__(self, setting: Setting, discount: float, *constants: float) -> None:
        """The `constants` are those of `CombLinUCB`."""
        super().__init__(setting, *constants)
        self.discount, self.second_gram = discount, self.gram.copy()

    def squared_widths(self, phi: Float[np.ndarray, "n D"]) -> Float[np.ndarray, " n"]:
        solved = np.linalg.solve(self.gram, phi.T).T
        return (solved @ self.second_gram * solved).sum(axis=1)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        g, prior = self.discount, self.ridge * np.eye(self.D)
        played = self.setting.vectors(context)[action > 0]
        self.gram = g * self.gram + played.T @ played + (1 - g) * prior
        self.second_gram = g**2 * self.second_gram + played.T @ played + (1 - g**2) * prior
        self.target = g * self.target + played.T @ losses[action > 0]
        self.n = g**2 * self.n + len(played)


class CombLinTS(_Regression, Sampling):
    """CombLinTS (Wen, Kveton and Ashkan, 2015), with ties broken at random.

    ridge = (noise / prior)²,   θ̃ ~ N(θ, noise² V⁻¹),   A = argmin_A Σ_k A_k φ_kᵀ θ̃
    """

    def __init__(self, setting: Setting, noise: float, prior: float) -> None:
        super().__init__(setting, (noise / prior) ** 2)
        self.noise = noise

    def costs(self, context: int, normals: Float[np.ndarray, "*n K"]) -> Float[np.ndarray, "*n K"]:
        """The K numbers φ_kᵀ θ̃, by the symmetric root of their covariance."""
        phi = self.setting.vectors(context)
        factor = phi @ np.linalg.cholesky(np.linalg.inv(self.gram))
        axes, sizes, _ = np.linalg.svd(factor, full_matrices=False)
        return phi @ self.theta + self.noise * (normals @ axes * sizes) @ axes.T


class SquareCB(_Regression):
    """SquareCB (Foster and Rakhlin, 2020), with the Vovk-Azoury-Warmuth forecaster.

    With b an arm of least forecast, drawn at random if several tie:

        y_a = φ_aᵀ (V + φ_a φ_aᵀ)⁻¹ Σ φ ℓ,   p_a = 1 / (K + gamma (y_a - y_b)) for a ≠ b
    """

    def __init__(self, setting: Setting, gamma: float, ridge: float = 1.0) -> None:
        super().__init__(setting, ridge)
        self.gamma = gamma

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        V, vectors = self.gram, self.setting.vectors(context)
        thetas = [np.linalg.solve(V + np.outer(phi, phi), self.target) for phi in vectors]
        forecasts = np.array([phi @ theta for phi, theta in zip(vectors, thetas, strict=True)])
        p = 1 / (self.setting.K + self.gamma * (forecasts - forecasts.min()))
        is_least = forecasts == forecasts.min()
        return p + is_least * (1 - p.sum()) / is_least.sum()

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return np.eye(self.setting.K)[draw_index(self.marginals(context), rng)]


class RobustLinExp3:
    """RobustLinExp3 (Neu and Olkhovskaya, 2020), on the vectors φ.

    π = (1 - gamma) softmax(-eta φᵀθ) + gamma / K,   θ += (Σ_a E[φ_a φ_aᵀ])⁺ φ_A ℓ / π_A
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        self.setting, self.eta, self.gamma = setting, eta, gamma
        tables = [setting.vectors(i) for i in range(setting.C)]
        total = sum(w * phi.T @ phi for w, phi in zip(setting.weights, tables, strict=True))
        self.inverse, self.theta = np.linalg.pinv(total), np.zeros(tables[0].shape[1])

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        greedy = softmax(-self.eta * self.setting.vectors(context) @ self.theta)
        return (1 - self.gamma) * greedy + self.gamma / self.setting.K

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return np.eye(self.setting.K)[draw_index(self.marginals(context), rng)]

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        weighted = action * losses / self.marginals(context)
        self.theta = self.theta + self.inverse @ (weighted @ self.setting.vectors(context))
