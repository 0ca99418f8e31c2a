"""Exp3.G: exponential weights on a feedback graph."""

import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.kernels import graphs, projection, sampling
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import require_arms
from jaxbandits.learners.base import FeedbackKind, UnitLossLearner
from jaxbandits.learners.schedules import Rate, checked_rate, extremes, rate_at
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support.parameters import updated


class Exp3G(UnitLossLearner):
    """Exp3.G (Alon, Cesa-Bianchi, Dekel and Koren 2015), for losses scaled into [0, 1].

    With u the uniform distribution on a set U of arms:

        p = (1 − γ) softmax(−η L) + γ u
        L_i += ℓ_i / P_i for each arm i that is observed,   P_i = Σ_{j reveals i} p_j

    The defaults are those of their Theorem 2. If each arm reveals itself or is revealed by all the
    others, U holds every arm, and with α the graph's independence number:

        γ = min((αT)^(−1/2), 1/2),   η = 2γ

    Otherwise U is a set of D arms that reveal those that are not:

        γ = min((D ln K / T)^(1/3), 1/2),   η = γ² / D

    Departures: U is found greedily, as the paper suggests. So is α, in part, on over 40 arms.

    Args:
        eta: The learning rate η: a number, a `Schedule`, or a function of the number of rounds
            already played. None takes the default above.
        gamma: The exploration rate γ, in the same forms.
    """

    eta: Any
    gamma: Any
    _exploration: Float[np.ndarray, " K"] | None = eqx.field(default=None, kw_only=True)
    feedback: ClassVar[FeedbackKind] = "graph"
    at_most_one: ClassVar[tuple[str, ...]] = ("gamma",)
    handles_sleep: ClassVar[bool] = False
    handles_delay: ClassVar[bool | None] = True

    def __init__(self, eta: Rate | None = None, gamma: Rate | None = None) -> None:
        self.eta, self.gamma = checked_rate("eta", eta), checked_rate("gamma", gamma, 1)

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "NCFTRL")
        edges, T = np.asarray(problem.feedback.adjacency) > 0, problem.horizon
        if len(hidden := np.flatnonzero(~edges.any(0))):
            raise ValueError(
                f"No arm reveals the loss of arm {hidden[0]}, so no learner can compete with it. "
                f"Put a 1 in column {hidden[0]} of adjacency."
            )
        if (weak := graphs.weakly_observable(edges)).any():
            D = int((explored := graphs.dominating_set(edges, weak)).sum())
            gamma = min((D * math.log(len(edges)) / T) ** (1 / 3), 1 / 2)
            eta = gamma**2 / D
        else:
            explored = np.ones(len(edges))
            gamma = min((graphs.independence_number(edges) * T) ** -0.5, 1 / 2)
            eta = 2 * gamma
        eta = eta if self.eta is None else self.eta
        gamma = gamma if self.gamma is None else self.gamma
        extremes("eta", eta, problem)
        extremes("gamma", gamma, problem, 1)
        exploration = explored / explored.sum()
        return updated(super().resolve(problem), eta=eta, gamma=gamma, _exploration=exploration)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | spaces.exponential_weights(problem, 1)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, " K"]:
        return jnp.zeros(problem.actions.K)

    def act(self, problem: Problem, state: Float[Array, " K"], round: Round) -> Decision:
        eta, gamma = (rate_at(rate, problem, round.t) for rate in (self.eta, self.gamma))
        p = (1 - gamma) * projection.softmin(state, eta) + gamma * jnp.asarray(self._exploration)
        return Decision(sampling.categorical(p, round.uniforms[0]), p, memo=p)

    def update(
        self, problem: Problem, state: Float[Array, " K"], round: Round, feedback: Feedback
    ) -> Float[Array, " K"]:
        observed = jnp.asarray(feedback.observed)
        probabilities = jnp.where(observed, feedback.memo @ problem.feedback.adjacency, 1)
        state += observed * problem.bounds.to_unit_interval(feedback.loss) / probabilities
        return state - state.min()  # changes no probability, and keeps float32 precise
