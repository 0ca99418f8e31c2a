"""Learners that see the loss of each sub-action they played. Both need m-sets."""

import numpy as np
from jaxtyping import Float

from jaxbandits.reference.distributions import draw_m_set, project_on_m_sets
from jaxbandits.reference.setting import Setting


class CO2FTRL:
    """CO2-FTRL (Algorithm 2) with the exact estimator of equation (2).

    With Θ the sum of the estimates so far, and E the cover:

        Ā(x) = the entropic projection of exp(-η Θᵀx) on the hull of the actions
        p(x) = (1 - γ) Ā(x) + γ mean(E)
        Σ_k  = E_x[p_k(x) x xᵀ]
        Θ[:, k] += Σ_k⁻¹ x ℓ_k A_k
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        _require_m_sets(setting)
        self.setting, self.eta, self.gamma = setting, eta, gamma
        self.theta = np.zeros((setting.d, setting.K))
        self._context_table = setting.weighted_outer_products()
        self._exploration = setting.cover.mean(axis=0)
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        log_weights = -self.eta * (self.setting.points @ self.theta)
        self._leader = project_on_m_sets(log_weights, self.setting.m)
        self._marginals = (1 - self.gamma) * self._leader + self.gamma * self._exploration

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self._marginals[context]

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return _explore_or_follow(self._leader[context], self.setting, self.gamma, rng)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        x, d = self.setting.points[context], self.setting.d
        played = np.flatnonzero(action)
        covariances = (self._marginals[:, played].T @ self._context_table).reshape(-1, d, d)
        observed = losses[played, None] * x
        self.theta[:, played] += np.linalg.solve(covariances, observed[..., None])[..., 0].T
        self._refresh_policy()


class NCFTRL:
    """The non-contextual FTRL of Appendix F, after Audibert, Bubeck and Lugosi (2014).

    With L the sum of the estimates so far, and E the cover:

        Ā = the entropic projection of exp(-η L) on the hull of the actions
        p = (1 - γ) Ā + γ mean(E)
        L_k += ℓ_k A_k / p_k
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        _require_m_sets(setting)
        self.setting, self.eta, self.gamma = setting, eta, gamma
        self.cumulative_losses = np.zeros(setting.K)
        self._exploration = setting.cover.mean(axis=0)
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        self._leader = project_on_m_sets(-self.eta * self.cumulative_losses, self.setting.m)
        self._marginals = (1 - self.gamma) * self._leader + self.gamma * self._exploration

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self._marginals

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return _explore_or_follow(self._leader, self.setting, self.gamma, rng)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        played = np.flatnonzero(action)
        self.cumulative_losses[played] += losses[played] / self._marginals[played]
        self._refresh_policy()


def _explore_or_follow(
    leader: Float[np.ndarray, " K"], setting: Setting, gamma: float, rng: np.random.Generator
) -> Float[np.ndarray, " K"]:
    """A draw from the mixture of equation (6)."""
    if rng.random() < gamma:
        return setting.cover[rng.integers(len(setting.cover))]
    return draw_m_set(leader, rng)


def _require_m_sets(setting: Setting) -> None:
    if not setting.has_m_sets():
        raise ValueError("The reference FTRL learners need the actions to be all the m-sets.")
