"""The loss predictors of equation (9) of Kuroki et al. (2023), fitted to the observed losses."""

from abc import ABC, abstractmethod

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq, nnls

from jaxbandits.reference.setting import Setting


class Ridge(ABC):
    """Constrained ridge regression for each arm, on the rounds in which it was played.

    With G = S + Σ x xᵀ and h = Σ ℓ x, the arm's column of `theta` is the feasible m that minimises
    mᵀ G m - 2 hᵀ m.
    """

    def __init__(self, setting: Setting, S: Float[np.ndarray, "d d"]) -> None:
        self.setting = setting
        self.grams = np.tile(np.asarray(S, dtype=np.float64), (setting.N, 1, 1))
        self.targets = np.zeros((setting.d, setting.N))
        self.theta = np.zeros((setting.d, setting.N))

    def update(self, context: int, arm: int, loss: float) -> None:
        x = self.setting.points[context]
        self.grams[arm] += np.outer(x, x)
        self.targets[:, arm] += loss * x
        self.theta[:, arm] = self.solve(self.grams[arm], self.targets[:, arm])

    @abstractmethod
    def solve(
        self, G: Float[np.ndarray, "d d"], h: Float[np.ndarray, " d"]
    ) -> Float[np.ndarray, " d"]:
        """The feasible m that minimises mᵀ G m - 2 hᵀ m."""


class BallRidge(Ridge):
    """S = I, and m lies in the unit ball: m = (G + ν I)⁻¹ h for the least ν ≥ 0 that puts it in."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, np.eye(setting.d))

    def solve(
        self, G: Float[np.ndarray, "d d"], h: Float[np.ndarray, " d"]
    ) -> Float[np.ndarray, " d"]:
        def shrunk(nu: float) -> Float[np.ndarray, " d"]:
            return np.linalg.solve(G + nu * np.eye(len(h)), h)

        def excess(nu: float) -> float:
            return float(np.linalg.norm(shrunk(nu)) - 1)

        return shrunk(0.0 if excess(0.0) <= 0 else brentq(excess, 0, np.linalg.norm(h), xtol=1e-14))


class SpannerRidge(Ridge):
    """S is given, as from the spanner of equation (26), and |xᵀ m| ≤ 1 for every context x."""

    def solve(
        self, G: Float[np.ndarray, "d d"], h: Float[np.ndarray, " d"]
    ) -> Float[np.ndarray, " d"]:
        support = self.setting.points[self.setting.weights > 0]
        normals = np.concatenate([support, -support])
        unconstrained = np.linalg.solve(G, h)
        violations = normals @ unconstrained - 1
        if violations.max() <= 0:
            return unconstrained
        # With m = unconstrained + root z, the task is to find the shortest feasible z. Lawson and
        # Hanson (1974, chapter 23) reduce that to non-negative least squares, which ends exactly.
        root = np.linalg.inv(np.linalg.cholesky(G)).T
        matrix = np.vstack([-(normals @ root).T, violations])
        target = np.eye(len(matrix))[-1]
        residual = matrix @ nnls(matrix, target)[0] - target
        return unconstrained - root @ residual[:-1] / residual[-1]
