"""Baselines for stochastic losses, which play the action with the least lower confidence bound.

They see the loss of each sub-action they played. Ties go to the action listed first.
"""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.setting import Setting


class LinUCB:
    """LinUCB (Li et al., 2010) on losses, with one ridge model for each sub-action.

    With sums over the rounds in which k was played, the action minimises its total index:

        G_k = ridge I + Σ x xᵀ,   θ_k = G_k⁻¹ Σ ℓ_k x
        index_k = xᵀ θ_k - radius sqrt(xᵀ G_k⁻¹ x)

    The radius is a number, or a function of the round t = 1, 2, ...
    """

    def __init__(
        self, setting: Setting, radius: float | Callable[[int], float], ridge: float = 1.0
    ) -> None:
        self.setting, self.radius, self.t = setting, radius, 1
        self.grams = np.tile(ridge * np.eye(setting.d), (setting.K, 1, 1))
        self.targets = np.zeros((setting.d, setting.K))
        self.theta = np.zeros((setting.d, setting.K))

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        x = self.setting.points[context]
        radius = self.radius(self.t) if callable(self.radius) else self.radius
        widths = np.sqrt([x @ np.linalg.solve(gram, x) for gram in self.grams])
        return _best_action(self.setting, x @ self.theta - radius * widths)

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return self.marginals(context)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        x = self.setting.points[context]
        for k in np.flatnonzero(action):
            self.grams[k] += np.outer(x, x)
            self.targets[:, k] += losses[k] * x
            self.theta[:, k] = np.linalg.solve(self.grams[k], self.targets[:, k])
        self.t += 1


class CombUCB1:
    """CombUCB1 (Kveton, Wen, Ashkan and Szepesvári, 2015) on losses, which ignores the context.

    It plays the action with the most unseen sub-actions while there are any. After that, with n_k
    the plays of k before round t = 1, 2, ..., the action minimises its total index:

        index_k = mean_k - scale sqrt(1.5 ln t / n_k)
    """

    def __init__(self, setting: Setting, scale: float = 1.0) -> None:
        self.setting, self.scale, self.t = setting, scale, 1
        self.counts = np.zeros(setting.K)
        self.totals = np.zeros(setting.K)

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        unseen = self.setting.actions @ (self.counts == 0)
        if unseen.any():
            return self.setting.actions[unseen.argmax()]
        counts = np.maximum(self.counts, 1)  # a sub-action that no action holds is never seen
        widths = np.sqrt(1.5 * math.log(self.t) / counts)
        return _best_action(self.setting, self.totals / counts - self.scale * widths)

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return self.marginals(context)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        self.counts += action
        self.totals += action * losses
        self.t += 1


def _best_action(setting: Setting, indices: Float[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
    # Summed exactly, so that the order of an action's terms cannot break a tie.
    totals = [math.fsum(terms) for terms in setting.actions * indices]
    return setting.actions[np.argmin(totals)]
