"""The reduction to best of both worlds of Kuroki et al. (2023), after Dann et al. (2023).

A Corral chooses between a candidate arm and a base learner. As printed (`exclude=True`) the base
never plays the candidate, and regret is linear when the best arm varies with the context. By
default the base runs over all the arms instead.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq

from jaxbandits.reference.arms import arm_of
from jaxbandits.reference.bases import MWULC, AdaptiveRealLinExp3
from jaxbandits.reference.predictors import Ridge
from jaxbandits.reference.setting import Setting

Base = AdaptiveRealLinExp3 | MWULC


def hybrid_weight(difference: float, eta: float, beta: float) -> float:
    """The q that minimises q difference - (2 / η)(√q + √(1 - q)) - ln(q (1 - q)) / β."""

    # In u = ln((1 - q) / q), so that a tiny q keeps its relative accuracy.
    def slope(u: float) -> float:
        tsallis = math.sqrt(1 + math.exp(u)) - math.sqrt(1 + math.exp(-u))
        return difference - tsallis / eta - 2 * math.sinh(u) / beta

    reach = 1 + math.asinh(beta * abs(difference) / 2)
    return 1 / (1 + math.exp(brentq(slope, -reach, reach, xtol=1e-15)))


def barrier_weight(difference: float) -> float:
    """The q that minimises q difference - ln(q (1 - q))."""
    smaller = 2 / (2 + abs(difference) + math.hypot(2, difference))
    return smaller if difference > 0 else 1 - smaller


class _Corral(ABC):
    """What Algorithms 4 and 5 share. The base's proposal is played with probability q."""

    def __init__(
        self,
        setting: Setting,
        horizon: int,
        make_base: Callable[[Setting], Base],
        candidate: int,
        exclude: bool,
        scale: float,
    ) -> None:
        self.setting, self.horizon, self.candidate = setting, horizon, candidate
        self.arms = [arm for arm in range(setting.N) if not (exclude and arm == candidate)]
        self.base = make_base(Setting(setting.points, setting.weights, np.eye(len(self.arms))))
        c1, c2 = self.base.constants(horizon)
        self.c1, self.c2 = scale**2 * c1, scale * c2
        self.t, self.difference, self.bonus, self._q_min = 1, 0.0, 0.0, 1.0
        self._heard: bool | None = None
        self._proposal: int | None = None

    @abstractmethod
    def q(self, context: int, proposal: int) -> float:
        """The probability of following the base, if it proposes this arm."""

    @abstractmethod
    def _announce(self) -> None:
        """Tell the base about the coming round."""

    @abstractmethod
    def _learn(self, context: int, proposal: int, heard: bool, loss: float, q: float) -> None:
        """Update the difference between the two estimated losses, and the bonus."""

    def _mix(self, q: float) -> float:
        return (1 - 1 / (2 * self.t**2)) * q + 1 / (4 * self.t**2)

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        followed = self.base.marginals(context) * [self.q(context, arm) for arm in self.arms]
        actions = self.setting.actions
        return followed @ actions[self.arms] + (1 - followed.sum()) * actions[self.candidate]

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        self._proposal = self.arms[self.base.sample(context, rng).argmax()]
        self._heard = bool(rng.random() < self.q(context, self._proposal))
        return self.setting.actions[self._proposal if self._heard else self.candidate]

    def update(
        self,
        context: int,
        action: Float[np.ndarray, " K"],
        losses: Float[np.ndarray, " K"],
        *,
        heard: bool | None = None,
        proposal: int | None = None,
        point: Float[np.ndarray, " k"] | None = None,
    ) -> None:
        """Learn from a round. The draws default to those of the last `sample`.

        Args:
            heard: Whether the base was followed.
            proposal: The base's arm, numbered among all the arms.
            point: The Q of an MWU-LC base, over its own arms.
        """
        arm, loss = arm_of(self.setting, action), float(losses @ action)
        heard = self._heard if heard is None else bool(heard)
        if proposal is None:
            proposal = arm if heard else self._proposal
        if heard is None or proposal is None:
            raise ValueError("Pass `heard` and `proposal`, or call `sample` before `update`.")
        if proposal not in self.arms or arm != (proposal if heard else self.candidate):
            raise ValueError(f"Arm {arm} cannot follow from {heard=} and {proposal=}.")

        q = self.q(context, proposal)
        proposed = self.base.setting.actions[self.arms.index(proposal)]
        if isinstance(self.base, MWULC):
            self.base.update(context, proposed, loss * proposed, heard=heard, point=point, q=q)
        else:
            self.base.update(context, proposed, loss * proposed, heard=heard)
        self._q_min = min(self._q_min, q)
        self._learn(context, proposal, heard, loss, q)
        self._heard = self._proposal = None
        self.t += 1
        self._announce()


class Corral(_Corral):
    """Corral (Algorithm 4). `scale` multiplies the base's √c1 and c2.

    With Z the base's estimated loss less the candidate's, and B the bonus:

        q̄ = hybrid_weight(Z - B, η = 1 / (√t + 8 √c1), β = 1 / (8 c2))
        q = (1 - 1 / (2 t²)) q̄ + 1 / (4 t²)
        Z += (ℓ + 1) / q if the base is followed, and otherwise -(ℓ + 1) / (1 - q)
        B = sqrt(c1 Σ_s 1 / q_s) + c2 / min_s q_s

    The listing has 8 √c1 under the root with t, but stability needs η √c1 ≤ 1/8.
    """

    def __init__(
        self,
        setting: Setting,
        horizon: int,
        make_base: Callable[[Setting], Base],
        candidate: int,
        exclude: bool = False,
        scale: float = 1.0,
    ) -> None:
        super().__init__(setting, horizon, make_base, candidate, exclude, scale)
        self._inverse_q_sum = 0.0
        self._announce()

    def q(self, context: int, proposal: int) -> float:
        return self._q

    def _announce(self) -> None:
        eta, beta = 1 / (math.sqrt(self.t) + 8 * math.sqrt(self.c1)), 1 / (8 * self.c2)
        self._q = self._mix(hybrid_weight(self.difference - self.bonus, eta, beta))
        self.base.announce(self._q)

    def _learn(self, context: int, proposal: int, heard: bool, loss: float, q: float) -> None:
        self.difference += (loss + 1) / q if heard else -(loss + 1) / (1 - q)
        self._inverse_q_sum += 1 / q
        self.bonus = math.sqrt(self.c1 * self._inverse_q_sum) + self.c2 / self._q_min


class DataDependentCorral(_Corral):
    """The data-dependent Corral (Algorithm 5), over an MWU-LC base.

    With Z and B as in `Corral`, m the predictions, and h = 1 if the base is followed and 0 if not:

        η = sqrt(ln T / (U + (c1 + c2²) ln T)) / 4,   y = xᵀ (m_proposal - m_candidate)
        q = (1 - 1 / (2 t²)) barrier_weight(η (Z - B + y)) + 1 / (4 t²)
        Z += y + h ξ / q - (1 - h) ξ / (1 - q),   where ξ = ℓ - xᵀ m_A
        U += (h - q)² ξ²,   W += h ξ² / q²,   B = sqrt(c1 W) + c2 / min_s q_s

    As printed, q needs the proposal and the proposal needs q. So the base sets its rate from
    `q_low`, which is q at the largest possible y, and only its estimate uses q.

    `scale` multiplies the base's √c1 and c2; a `c1` or `c2` that is given is used as it is. The
    predictor covers all the arms and learns from every round, so the base must not have its own.
    """

    base: MWULC

    def __init__(
        self,
        setting: Setting,
        horizon: int,
        make_base: Callable[[Setting], MWULC],
        candidate: int,
        exclude: bool = False,
        scale: float = 1.0,
        c1: float | None = None,
        c2: float | None = None,
        predictor: Ridge | None = None,
    ) -> None:
        super().__init__(setting, horizon, make_base, candidate, exclude, scale)
        if not isinstance(self.base, MWULC) or self.base.predictor:
            raise ValueError("The base must be an MWULC without a predictor of its own.")
        self.c1 = self.c1 if c1 is None else c1
        self.c2 = self.c2 if c2 is None else c2
        self.predictor = predictor
        self._U = self._W = 0.0
        self._announce()

    def q(self, context: int, proposal: int) -> float:
        predicted = self.setting.points[context] @ self._predictions
        return self._q_given(predicted[proposal] - predicted[self.candidate])

    def _q_given(self, y: float) -> float:
        log_T = math.log(self.horizon)
        eta = math.sqrt(log_T / (self._U + (self.c1 + self.c2**2) * log_T)) / 4
        return self._mix(barrier_weight(eta * (self.difference - self.bonus + y)))

    def _announce(self) -> None:
        shape = self.setting.d, self.setting.N
        self._predictions = self.predictor.theta.copy() if self.predictor else np.zeros(shape)
        self.q_low = self._q_given(2.0 if self.predictor else 0.0)
        self.base.announce(self.q_low, self._predictions[:, self.arms])

    def _learn(self, context: int, proposal: int, heard: bool, loss: float, q: float) -> None:
        arm = proposal if heard else self.candidate
        predicted = self.setting.points[context] @ self._predictions
        y, xi = predicted[proposal] - predicted[self.candidate], loss - predicted[arm]
        self.difference += y + (xi / q if heard else -xi / (1 - q))
        self._U += ((heard - q) * xi) ** 2
        self._W += heard * (xi / q) ** 2
        self.bonus = math.sqrt(self.c1 * self._W) + self.c2 / self._q_min
        if self.predictor:
            self.predictor.update(context, arm, loss)


class Epochs:
    """Algorithm 3, which restarts Corral whenever another arm has become the favourite.

    An epoch ends once it is twice as long as the last, and an arm other than the candidate has
    been played in half its rounds. That arm becomes the candidate; if there are two, `break_tie`
    picks one, by default the lower. The epoch before the first counts as c2 ln T rounds long, with
    Corral's c2.
    """

    def __init__(
        self,
        setting: Setting,
        horizon: int,
        make_corral: Callable[[int], Corral | DataDependentCorral],
        candidate: int,
        break_tie: Callable[[list[int]], int] = min,
    ) -> None:
        self.setting, self.make_corral, self.switches = setting, make_corral, 0
        self.break_tie = break_tie
        self._start_epoch(candidate)
        self._previous_length = self.corral.c2 * math.log(horizon)

    def _start_epoch(self, candidate: int) -> None:
        self.candidate = candidate
        self.corral = self.make_corral(candidate)
        self.counts = np.zeros(self.setting.N, dtype=int)

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        return self.corral.marginals(context)

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        return self.corral.sample(context, rng)

    def update(
        self,
        context: int,
        action: Float[np.ndarray, " K"],
        losses: Float[np.ndarray, " K"],
        **draws: Any,
    ) -> None:
        self.corral.update(context, action, losses, **draws)
        self.counts[arm_of(self.setting, action)] += 1
        length = int(self.counts.sum())
        favourites = [a for a in np.flatnonzero(2 * self.counts >= length) if a != self.candidate]
        if favourites and length >= 2 * self._previous_length:
            self._previous_length = length
            self.switches += 1
            self._start_epoch(int(self.break_tie([int(arm) for arm in favourites])))
