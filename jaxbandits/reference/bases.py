"""The base learners of Kuroki et al. (2023), which also run alone.

Corral follows its base, meaning that it plays the base's arm, with probability q. It calls
`announce` before each round, and tells `update` through `heard` whether it followed. A base that
runs alone has q = 1.
"""

import math

import numpy as np
from jaxtyping import Float

from jaxbandits.reference import simplex
from jaxbandits.reference.arms import ArmPolicy, arm_of, covariance, smallest_eigenvalue
from jaxbandits.reference.distributions import draw_index, softmax
from jaxbandits.reference.predictors import Ridge
from jaxbandits.reference.setting import Setting

# At a very rare context no point may pass the truncation of MWU-LC, so the search has to end.
TRUNCATION_ATTEMPTS = 64


class AdaptiveRealLinExp3(ArmPolicy):
    """Adaptive-RealLinExp3 (Algorithm 6) over k arms.

    With Θ the sum of the estimates so far, c = k / λ, and the present round in the sum and minimum:

        η = min(sqrt(ln k / Σ_s 1 / q_s), min_s q_s / (2 c)),   γ = c η / q
        π(· | x) = (1 - γ) softmax(-η Θᵀx) + γ / k
        Θ[:, A] += E_x[π(A | x) x xᵀ]⁻¹ x ℓ / q, if followed
    """

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.theta = np.zeros((setting.d, setting.N))
        self._lam = smallest_eigenvalue(setting)
        self._inverse_q_sum, self._q_min = 0.0, 1.0
        self.announce(1.0)

    def constants(self, horizon: int) -> tuple[float, float]:
        """The c1 and c2 that the proof of Proposition 7 derives, kept from 0 when k = 1."""
        d, k, lam = self.setting.d, self.setting.N, self._lam
        c1 = 36 * k**2 * (d + 1 / lam) ** 2 * math.log(k)
        c2 = 2 * k * math.log(k) / lam
        return max(1.0, c1), max(1.0, c2)

    def announce(self, q: float) -> None:
        """Set the coming round's probability of being followed."""
        k = self.setting.N
        c = k / self._lam
        self._q = q
        self.eta = min(
            math.sqrt(math.log(k) / (self._inverse_q_sum + 1 / q)), min(self._q_min, q) / (2 * c)
        )
        self.gamma = c * self.eta / q
        leader = softmax(-self.eta * (self.setting.points @ self.theta))
        self._policy = (1 - self.gamma) * leader + self.gamma / k

    def update(
        self,
        context: int,
        action: Float[np.ndarray, " K"],
        losses: Float[np.ndarray, " K"],
        *,
        heard: bool = True,
    ) -> None:
        if heard:
            x, arm = self.setting.points[context], arm_of(self.setting, action)
            sigma = covariance(self.setting, self._policy[:, arm])
            self.theta[:, arm] += np.linalg.solve(sigma, x) * (losses @ action) / self._q
        self._inverse_q_sum += 1 / self._q
        self._q_min = min(self._q_min, self._q)
        self.announce(1.0)


class MWULC:
    """MWU-LC (Algorithm 1) over k arms.

    With Θ the sum of the estimates so far, m the predictions (zero without a predictor), and q_min
    the least probability announced:

        g = 4 ln(10 d k t),   η = eta_scale (800 d k g² / q_min² + V)^(-1/2)
        Q | x has density in proportion to exp(-η xᵀ (Θ + m) Q) on the simplex, and A ~ Q
        Σ_a = E[Q_a² x xᵀ], and Q is redrawn until sum_a Q_a² xᵀ Σ_a⁻¹ x ≤ d k g²
        Θ += m
        Θ[:, A] += Σ_A⁻¹ x Q_A ξ / q and V += 16 g² ξ² / q², with ξ = ℓ - xᵀ m_A, if followed

    Equation (8) is amended to use only the ξ that are seen, and to square q_min, as the estimate
    carries 1 / q when it is followed. Both Σ_a and `marginals` ignore the truncation, which almost
    never binds; `truncations` counts the draws that it rejects.
    """

    def __init__(
        self, setting: Setting, eta_scale: float = 1.0, predictor: Ridge | None = None
    ) -> None:
        self.setting, self.eta_scale, self.predictor = setting, eta_scale, predictor
        self.theta = np.zeros((setting.d, setting.N))
        self.t, self.truncations = 1, 0
        self._variance, self._q_min = 0.0, 1.0
        self._point: Float[np.ndarray, " k"] | None = None
        self.announce(1.0)

    def constants(self, horizon: int) -> tuple[float, float]:
        """The c1 and c2 of Proposition 1, with the horizon for the stopping time."""
        dk = self.setting.d * self.setting.N
        kappa = 32 * dk * math.log(10 * dk * horizon) * math.log(horizon)
        return kappa**2, kappa * math.sqrt(50 * dk)

    def announce(self, q: float, predictions: Float[np.ndarray, "d k"] | None = None) -> None:
        """Set a lower bound on the coming round's q, and perhaps its prediction m."""
        if predictions is None:
            predictions = self.predictor.theta if self.predictor else np.zeros_like(self.theta)
        dk = self.setting.d * self.setting.N
        self._q, self._predictions = q, predictions.copy()
        self._g = 4 * math.log(10 * dk * self.t)
        floor = 800 * dk * self._g**2 / min(self._q_min, q) ** 2
        self.eta = self.eta_scale / math.sqrt(floor + self._variance)
        self._costs = self.eta * (self.setting.points @ (self.theta + predictions))
        self._sigmas: Float[np.ndarray, "k d d"] | None = None

    def _covariances(self) -> Float[np.ndarray, "k d d"]:
        # Found on demand, because the moments are most of the cost of a round.
        if self._sigmas is None:
            _, squares = simplex.moments(self._costs)
            self._sigmas = np.array([covariance(self.setting, column) for column in squares.T])
        return self._sigmas

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        means, _ = simplex.moments(self._costs[context])
        return means @ self.setting.actions

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        self._point = self._draw_point(context, rng)
        return self.setting.actions[draw_index(self._point, rng)]

    def _draw_point(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " k"]:
        x = self.setting.points[context]
        leverages = np.linalg.inv(self._covariances()) @ x @ x
        for _ in range(TRUNCATION_ATTEMPTS):
            point = simplex.draw(self._costs[context], rng)
            if point**2 @ leverages <= self.setting.d * self.setting.N * self._g**2:
                return point
            self.truncations += 1
        return simplex.draw(self._costs[context], rng)

    def update(
        self,
        context: int,
        action: Float[np.ndarray, " K"],
        losses: Float[np.ndarray, " K"],
        *,
        point: Float[np.ndarray, " k"] | None = None,
        heard: bool = True,
        q: float | None = None,
    ) -> None:
        """Learn from a round. By default `point` is the Q last sampled, and `q` as announced."""
        if heard:
            point = self._point if point is None else point
            if point is None:
                raise ValueError("Pass `point`, or call `sample` before `update`.")
            q = self._q if q is None else q
            x, arm = self.setting.points[context], arm_of(self.setting, action)
            loss = float(losses @ action)
            xi = loss - x @ self._predictions[:, arm]
            self.theta[:, arm] += np.linalg.solve(self._covariances()[arm], x) * point[arm] * xi / q
            self._variance += 16 * (self._g * xi / q) ** 2
            if self.predictor:
                self.predictor.update(context, arm, loss)
        self.theta += self._predictions
        self._q_min = min(self._q_min, self._q)
        self._point = None
        self.t += 1
        self.announce(1.0)
