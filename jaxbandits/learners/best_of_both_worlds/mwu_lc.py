"""MWU-LC: continuous multiplicative weights on the simplex, with optimistic predictions."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxbandits.actions import Distribution
from jaxbandits.estimators import Estimator, Policy
from jaxbandits.kernels import sampling, simplex
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.learners import spaces
from jaxbandits.learners.base import checked_estimator
from jaxbandits.learners.best_of_both_worlds.predictors import Predictor, checked_predictor, or_zero
from jaxbandits.learners.best_of_both_worlds.stable import EstimatingBase
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class State(NamedTuple):
    """L, the compensated V and Σ ξ², min_s q_s, the last η, the truncations, the predictor."""

    estimates: Float[Array, "d K"]
    variance: Float[Array, " 2"]
    squared_error: Float[Array, " 2"]
    least_chance: Float[Array, ""]
    eta: Float[Array, ""]
    truncations: Int[Array, ""]
    predictor: Any


class Memo(NamedTuple):
    """Q, S_a⁻¹ x for every arm, and what `act` worked out on the way."""

    point: Float[Array, " K"]
    directions: Float[Array, "d K"]
    least_q: Float[Array, ""]
    eta: Float[Array, ""]
    truncated: Bool[Array, ""]


class _Weights(Distribution):
    """E[Q²|x], in the form that an estimator takes: independent coins with those means."""

    weights: Float[Array, " K"]

    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        # Columns are estimated apart, so one coin serves them all.
        return (uniforms[0] < self.weights).astype(float)

    def mean(self) -> Float[Array, " K"]:
        return self.weights

    def pair_moments(self) -> Float[Array, " pairs"]:
        rows, columns = np.triu_indices(len(self.weights))
        return jnp.minimum(self.weights[rows], self.weights[columns])

    def mix(self, other: Distribution, share: Float[ArrayLike, ""]) -> Distribution:
        return _Weights((1 - share) * self.weights + share * other.mean())


class MWULC(EstimatingBase):
    """Algorithm 1 of Kuroki et al. (2023). It is followed with probability q, or 1 if alone.

    With g = 4 ln(10dKt), and m the `predictor`'s guess at Θ_t:

        η      = eta_scale / √(800 dK g² / min q² + V)
        p(Q|x) ∝ exp(−η xᵀ(L + m) Q) on the simplex,   S_a = E[Q_a² x xᵀ]
        draw Q from p until Σ_a Q_a² xᵀS_a⁻¹x ≤ dK g², then the arm A from Q
        L += m
        if followed, with ξ = ℓ − xᵀm_A:   L[:, A] += Q_A ξ S_A⁻¹ x / q,   V += 16 g² ξ² / q²

    `eta_scale=100` is practical, and voids the proof.

    Departures: the listing's loop test is inverted. V sums over the rounds in which it is followed,
    with 1/q², and min q is squared. S is that of the untruncated distribution, which is exact while
    the trace "truncations" stays at zero; if no draw passes the test, the first is played and
    counted.

    Args:
        eta_scale: A factor on the learning rate η. 1 is the paper's.
        predictor: The `Predictor` that gives m, and None predicts zero. Under a Corral it must be
            None, as m then comes from the Corral's predictor.
        estimator: How the inverse covariance is applied. None means `Exact()` for finite contexts,
            and `PlugIn()` for others.
    """

    eta_scale: float
    predictor: Predictor | None
    name: ClassVar[str] = "MWU-LC"
    takes_predictions: ClassVar[bool] = True
    handles_delay: ClassVar[bool | None] = False  # L must take in each prediction as it is made

    def __init__(
        self,
        eta_scale: float = 1.0,
        predictor: Predictor | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        self.eta_scale = checks.positive_number("eta_scale", eta_scale)
        self.predictor, self.estimator = checked_predictor(predictor), checked_estimator(estimator)

    def resolve(self, problem: Problem) -> Self:
        resolved = super().resolve(problem)
        return updated(resolved, predictor=self.predictor and self.predictor.resolve(problem))

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        size = problem.contexts.d * problem.actions.K
        unit = math.sqrt(800 * size) * 4 * math.log(10 * size * problem.horizon)  # makes η about 1
        return super().search_space(problem) | {"eta_scale": (0.02 * unit, 1000 * unit)}

    def stability(self, problem: Problem) -> tuple[float, float]:
        size, T = problem.contexts.d * problem.actions.K, problem.horizon
        kappa = 32 * size * math.log(10 * size * T) * math.log(T)
        return kappa**2, kappa * math.sqrt(50 * size)

    def draws(self, problem: Problem) -> int:
        return 1 + simplex.proposal_count(problem.actions.K) * (problem.actions.K + 1)

    def _prediction(self, state: State, round: Round) -> Float[Array, "d K"]:
        if round.prediction is not None:
            return round.prediction
        return or_zero(self.predictor).predict(state.predictor)

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        estimates = jnp.zeros((problem.contexts.d, problem.actions.K))
        predictor = or_zero(self.predictor).init(problem)
        variance, squared_error = jnp.zeros(2), jnp.zeros(2)
        least_q, eta, truncations = jnp.ones(()), jnp.zeros(()), jnp.int32(0)
        return State(estimates, variance, squared_error, least_q, eta, truncations, predictor)

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        x, K = round.context.x, problem.actions.K
        threshold = problem.contexts.d * K * _g(problem, round) ** 2
        least = jnp.minimum(state.least_chance, round.chance)
        eta = self.eta_scale / jnp.sqrt(800 * threshold / least**2 + state.variance[0])
        costs = eta * (state.estimates + self._prediction(state, round))

        no_exploration = _Weights(jnp.zeros(K))
        policy = Policy(lambda x: _Weights(simplex.moments(x @ costs)[1]), no_exploration, 0.0)
        directions = self.estimator.directions(problem, policy, round, jnp.eye(K))
        points, exact = simplex.proposals(x @ costs, round.uniforms[1:].reshape(-1, K + 1))
        passed = exact & (points**2 @ (x @ directions) <= threshold)
        first_exact = sampling.first(exact | ~exact.any())
        point = jnp.where(passed.any(), sampling.first(passed), first_exact) @ points
        memo = Memo(point, directions, least, eta, truncated=first_exact @ passed == 0)
        action = sampling.categorical(point, round.uniforms[0])
        return Decision(action, simplex.moments(x @ costs)[0], memo)

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        x, memo, loss = round.context.x, feedback.memo, feedback.loss.sum()
        prediction = self._prediction(state, round)
        error = jnp.where(feedback.heard, loss - x @ prediction @ feedback.action, 0)
        correction = memo.directions * (memo.point * feedback.action * error / round.chance)
        return State(
            state.estimates + prediction + correction,
            compensated_add(state.variance, 16 * (_g(problem, round) * error / round.chance) ** 2),
            compensated_add(state.squared_error, error**2),
            memo.least_q,
            memo.eta,
            state.truncations + memo.truncated,
            or_zero(self.predictor).update(problem, state.predictor, x, feedback.action, loss),
        )

    def trace(
        self, problem: Problem, state: State, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return {
            "eta": state.eta,
            "truncations": state.truncations,
            "prediction_error": state.squared_error[0],
        }


def _g(problem: Problem, round: Round) -> Float[Array, ""]:
    return 4 * jnp.log(10.0 * problem.contexts.d * problem.actions.K * round.t)
