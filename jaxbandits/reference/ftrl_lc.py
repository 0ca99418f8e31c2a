"""The learner of Kuroki et al. (2023) that needs no reduction, and its extension to m-sets."""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr

from jaxbandits.reference.arms import ArmPolicy, arm_of, covariance, smallest_eigenvalue
from jaxbandits.reference.distributions import draw_m_set, project_on_m_sets, softmax
from jaxbandits.reference.setting import Setting


class FTRLLC(ArmPolicy):
    """FTRL-LC (Algorithm 2 of Kuroki et al., 2023) over K arms.

    With Θ the sum of the estimates so far, and H the sum of the entropies of p(· | X_s):

        c1 = beta_scale sqrt((3 K d + 2 K ln T / λ) ln T / ln K),   c2 = gamma_scale 8 K / λ
        β = max(2, c2 ln T, b),   γ = c2 ln t / (2 β)
        p(· | x) = softmax(-Θᵀx / β),   π = (1 - γ) p + γ / K
        Θ[:, A] += E_x[π(A | x) x xᵀ]⁻¹ x ℓ
        b += c1 / sqrt(1 + H / ln K), from b = c1, where H includes the round just played
    """

    def __init__(
        self, setting: Setting, horizon: int, beta_scale: float = 1.0, gamma_scale: float = 1.0
    ) -> None:
        self.setting, self.horizon = setting, horizon
        d, K, lam, log_T = setting.d, setting.N, smallest_eigenvalue(setting), math.log(horizon)
        self.c1 = beta_scale * math.sqrt((3 * K * d + 2 * K * log_T / lam) * log_T / math.log(K))
        self.c2 = gamma_scale * 8 * K / lam
        self.theta = np.zeros((d, K))
        self.t, self.b, self.entropy = 1, self.c1, 0.0
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        self.beta = max(2.0, self.c2 * math.log(self.horizon), self.b)
        self.gamma = self.c2 * math.log(self.t) / (2 * self.beta)
        self._leader = softmax(-(self.setting.points @ self.theta) / self.beta)
        self._policy = (1 - self.gamma) * self._leader + self.gamma / self.setting.N

    @property
    def steps(self) -> int:
        """This round's M. Equation (14) is 0 / 0 in the first round, and ⌈β⌉ afterwards."""
        return 1 if self.t == 1 else math.ceil(self.beta)

    def update(
        self,
        context: int,
        action: Float[np.ndarray, " K"],
        losses: Float[np.ndarray, " K"],
        *,
        ghosts: tuple[Float[np.ndarray, "M d"], Int[np.ndarray, " M"]] | None = None,
    ) -> None:
        """Learn from a round. Given `ghosts`, (contexts, arms), resample instead of inverting."""
        x, arm = self.setting.points[context], arm_of(self.setting, action)
        if ghosts is None:
            direction = np.linalg.solve(covariance(self.setting, self._policy[:, arm]), x)
        else:
            direction = _resample(x, arm, *ghosts)
        self.theta[:, arm] += direction * (losses @ action)
        self.entropy += entr(self._leader[context]).sum()
        self.b += self.c1 / math.sqrt(1 + self.entropy / math.log(self.setting.N))
        self.t += 1
        self._refresh_policy()


class CombinatorialFTRLLC:
    """FTRL-LC's rates on the m-sets, for m < K, with semi-bandit feedback. It is in neither paper.

    With Θ and H as in `FTRLLC`, E the cover, and h = m ln(K / m) the largest entropy:

        c1 = beta_scale sqrt((3 K d + 2 m |E| ln T / λ) ln T / h),   c2 = gamma_scale 8 |E| / λ
        β = max(2, c2 ln T, b),   γ = c2 ln t / (2 β)
        p(x) = the entropic projection of exp(-Θᵀx / β),   π = (1 - γ) p + γ mean(E)
        Θ[:, k] += E_x[π_k(x) x xᵀ]⁻¹ x ℓ_k A_k
        b += c1 / sqrt(1 + H / h), from b = c1, where H sums -Σ_k p_k ln p_k up to this round
    """

    def __init__(
        self, setting: Setting, horizon: int, beta_scale: float = 1.0, gamma_scale: float = 1.0
    ) -> None:
        if not setting.has_m_sets() or setting.m == setting.K:
            raise ValueError("The reference needs the actions to be all the m-sets, with m < K.")
        self.setting, self.horizon = setting, horizon
        d, K, m, log_T = setting.d, setting.K, setting.m, math.log(horizon)
        spread = len(setting.cover) / smallest_eigenvalue(setting)
        self._h = m * math.log(K / m)
        self.c1 = beta_scale * math.sqrt((3 * K * d + 2 * m * spread * log_T) * log_T / self._h)
        self.c2 = gamma_scale * 8 * spread
        self.theta = np.zeros((d, K))
        self.t, self.b, self.entropy = 1, self.c1, 0.0
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        setting = self.setting
        self.beta = max(2.0, self.c2 * math.log(self.horizon), self.b)
        self.gamma = self.c2 * math.log(self.t) / (2 * self.beta)
        self._leader = project_on_m_sets(-(setting.points @ self.theta) / self.beta, setting.m)
        self._marginals = (1 - self.gamma) * self._leader + self.gamma * setting.cover.mean(axis=0)

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self._marginals[context]

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return draw_m_set(self._marginals[context], rng)

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        x = self.setting.points[context]
        for k in np.flatnonzero(action):
            sigma = covariance(self.setting, self._marginals[:, k])
            self.theta[:, k] += np.linalg.solve(sigma, x) * losses[k]
        self.entropy += entr(self._leader[context]).sum()
        self.b += self.c1 / math.sqrt(1 + self.entropy / self._h)
        self.t += 1
        self._refresh_policy()


def _resample(
    x: Float[np.ndarray, " d"],
    arm: int,
    contexts: Float[np.ndarray, "M d"],
    arms: Int[np.ndarray, " M"],
) -> Float[np.ndarray, " d"]:
    """Algorithm 7 applied to x, with ρ = 1/2 and a fresh sample in every factor.

    It is (v_0 + ... + v_M) / 2, where v_0 = x and v_j = (I - 1[a_j = arm] x_j x_jᵀ / 2) v_{j-1}.
    """
    v = total = x
    for ghost, ghost_arm in zip(np.asarray(contexts, dtype=np.float64), arms, strict=True):
        if ghost_arm == arm:
            v = v - ghost * (ghost @ v) / 2
        total = total + v
    return total / 2
