"""RobustLinExp3: adversarial linear contextual bandits, with no covariance to estimate."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.kernels import projection
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import loss_above_one, require_arms
from jaxbandits.learners.base import FeedbackKind, Learner, as_drawn, drawn_arm
from jaxbandits.learners.schedules import Rate, checked_rate, extremes, rate_at
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support.parameters import updated


class RobustLinExp3(Learner):
    """RobustLinExp3 (Neu and Olkhovskaya 2020, Theorem 1), which tolerates nonlinear losses.

        π(a|x)  = (1 − γ) exp(−η xᵀL[:, a]) / Z(x) + γ / K
        L[:, A] += Σ⁻¹ x ℓ / π(A|x),   Σ = E[x xᵀ]

    The default tuning is the theorem's, with γ held to 1:

        η = T^(−2/3) (Kd)^(−1/3) (ln K)^(2/3),   γ = T^(−1/3) (Kd ln K)^(1/3)

    Departure: the paper has no arm features. On those, L is one vector, arm a costs φ_aᵀL, and
    L += (Σ_a E[φ_a φ_aᵀ])⁺ φ_A ℓ / π(A). Under the block embedding that is the rule above.

    Args:
        eta: The learning rate η: a number, a `Schedule`, or a function of the number of rounds
            already played. None takes the default tuning above.
        gamma: The exploration rate γ, in [0, 1] and in any form that `eta` takes. None takes the
            default tuning above.
    """

    eta: Any
    gamma: Any
    feedback: ClassVar[FeedbackKind] = "semi"
    at_most_one: ClassVar[tuple[str, ...]] = ("gamma",)
    handles_sleep: ClassVar[bool] = False  # it would need the distribution of the awake set
    inverts_covariance: ClassVar[bool] = True

    def __init__(self, eta: Rate | None = None, gamma: Rate | None = None) -> None:
        self.eta, self.gamma = checked_rate("eta", eta), checked_rate("gamma", gamma, 1)

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "CO2FTRL")
        if not problem.contexts.is_fresh:
            raise ValueError(
                f"{self.name} needs the covariance of the features, which differs by seed under "
                "fresh=False. Give ArmFeatures one table, or use CombLinUCB."
            )
        T, K = problem.horizon, problem.actions.K
        size = K * problem.contexts.d
        eta = (math.log(K) ** 2 / (size * T**2)) ** (1 / 3) if self.eta is None else self.eta
        gamma = min(1.0, (size * math.log(K) / T) ** (1 / 3)) if self.gamma is None else self.gamma
        extremes("eta", eta, problem)
        extremes("gamma", gamma, problem, 1)
        return updated(self, eta=eta, gamma=gamma)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        rates = spaces.exponential_weights(problem, spaces.loss_size(problem))
        return super().search_space(problem) | rates

    def broken_assumptions(self, problem: Problem) -> list[str]:
        broken, contexts = loss_above_one("an arm", problem.bounds.magnitude), problem.contexts
        eta = extremes("eta", self.eta, problem)[1]
        gamma = extremes("gamma", self.gamma, problem)[0]
        arms = 1 if contexts.per_arm else problem.actions.K
        if eta > (most := gamma * contexts.smallest_eigenvalue / (arms * contexts.max_norm**2)):
            broken.append(
                f"The analysis assumes eta ≤ {most:.3g} for this gamma; here eta is {eta:.3g}. Use "
                "a longer horizon, or give a smaller eta."
            )
        return broken

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "d *K"]:
        return jnp.zeros(problem.contexts.theta_shape(problem.actions.K))

    def _policy(
        self, problem: Problem, state: Float[Array, "d *K"], round: Round
    ) -> Float[Array, " arms"]:
        eta, gamma = (rate_at(rate, problem, round.t) for rate in (self.eta, self.gamma))
        greedy = projection.softmin(round.context.x @ state, eta)
        return (1 - gamma) * greedy + gamma / problem.actions.K

    def act(self, problem: Problem, state: Float[Array, "d *K"], round: Round) -> Decision:
        return drawn_arm(problem, round, self._policy(problem, state, round))

    def update(
        self, problem: Problem, state: Float[Array, "d *K"], round: Round, feedback: Feedback
    ) -> Float[Array, "d *K"]:
        p = as_drawn(problem, feedback.action @ self._policy(problem, state, round), feedback)
        x, weighted, whitener = round.context.x, feedback.loss / p, problem.contexts.whitener
        if problem.contexts.per_arm:
            return state + whitener @ (weighted @ x) @ whitener / problem.actions.K
        return state + jnp.outer(whitener @ x @ whitener, weighted)

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return {"eta": rate_at(self.eta, problem, t), "gamma": rate_at(self.gamma, problem, t)}
