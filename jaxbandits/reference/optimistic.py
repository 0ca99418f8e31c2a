"""Baselines for stochastic losses, which play the action with the least lower confidence bound.

They see the loss of each sub-action they played. Ties go to the action listed first, or with
`random_ties` to each tied action with the same probability.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.ridges import Ridges
from jaxbandits.reference.setting import Setting


class Optimist(ABC):
    def __init__(self, setting: Setting, random_ties: bool) -> None:
        self.setting, self.random_ties, self.t = setting, random_ties, 1

    @abstractmethod
    def best_actions(self, context: int) -> Float[np.ndarray, "tied K"]:
        """The actions with the least total index."""

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        tied = self.best_actions(context)
        return tied.mean(axis=0) if self.random_ties else tied[0]

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        tied = self.best_actions(context)
        return tied[rng.integers(len(tied)) if self.random_ties else 0]


class LinUCB(Optimist, Ridges):
    """LinUCB (Li et al., 2010) on losses, with one ridge model for each sub-action.

    With sums over the rounds in which k was played, the action minimises its total index:

        G_k = ridge I + Σ x xᵀ,   θ_k = G_k⁻¹ Σ ℓ_k x
        index_k = xᵀ θ_k - radius sqrt(xᵀ G_k⁻¹ x)

    The radius is a number, or a function of the round t = 1, 2, ...
    """

    def __init__(
        self,
        setting: Setting,
        radius: float | Callable[[int], float],
        ridge: float = 1.0,
        random_ties: bool = False,
    ) -> None:
        Optimist.__init__(self, setting, random_ties)
        Ridges.__init__(self, setting, ridge)
        self.radius = radius

    def best_actions(self, context: int) -> Float[np.ndarray, "tied K"]:
        x = self.setting.points[context]
        radius = self.radius(self.t) if callable(self.radius) else self.radius
        widths = np.sqrt([x @ np.linalg.solve(gram, x) for gram in self.grams])
        return self.setting.cheapest(x @ self.theta - radius * widths)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        super().update(context, action, losses)
        self.t += 1


class CombUCB1(Optimist):
    """CombUCB1 (Kveton, Wen, Ashkan and Szepesvári, 2015) on losses, which ignores the context.

    It plays the action with the most unseen sub-actions while there are any. After that, with n_k
    the plays of k before round t = 1, 2, ..., the action minimises its total index:

        index_k = mean_k - scale sqrt(1.5 ln t / n_k)
    """

    def __init__(self, setting: Setting, scale: float = 1.0, random_ties: bool = False) -> None:
        super().__init__(setting, random_ties)
        self.scale = scale
        self.counts = np.zeros(setting.K)
        self.totals = np.zeros(setting.K)

    def best_actions(self, context: int) -> Float[np.ndarray, "tied K"]:
        unseen = self.setting.actions @ (self.counts == 0)
        if unseen.any():
            return self.setting.actions[unseen == unseen.max()]
        counts = np.maximum(self.counts, 1)  # a sub-action that no action holds is never seen
        widths = np.sqrt(1.5 * math.log(self.t) / counts)
        return self.setting.cheapest(self.totals / counts - self.scale * widths)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        self.counts += action
        self.totals += action * losses
        self.t += 1
