"""Learners that see only which of two arms wins."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbandits.actions import Product
from jaxbandits.kernels import beta, sampling
from jaxbandits.learners import spaces
from jaxbandits.learners.base import FeatureUse, FeedbackKind, Learner
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks


class Record(NamedTuple):
    """How often arm i has beaten arm j; and the arm that RUCB takes for the winner, if any."""

    wins: Int[Array, "K K"]
    favourite: Bool[Array, " K"] | None


class _Duelling(Learner):
    alpha: float
    feedback: ClassVar[FeedbackKind] = "duel"
    arm_features: ClassVar[FeatureUse] = "ignored"
    handles_sleep: ClassVar[bool] = False
    handles_delay: ClassVar[bool | None] = True
    has_favourite: ClassVar[bool] = False

    def __init__(self, alpha: float = 0.51) -> None:
        self.alpha = checks.real_number("alpha", alpha)

    @abc.abstractmethod
    def pair(self, state: Record, upper: Float[Array, "K K"], uniforms: Float[Array, " n"]) -> Any:
        """The two arms as one-hot vectors, and the next favourite."""

    def resolve(self, problem: Problem) -> Self:
        actions = problem.actions
        if not (isinstance(actions, Product) and actions.sizes == actions.sizes[:1] * 2):
            raise ValueError(f"{self.name} plays pairs of arms. Use jb.instances.duels.")
        return self

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"alpha": (0.01, 3)}

    def init(self, problem: Problem, key: PRNGKeyArray) -> Record:
        K = problem.actions.K // 2
        favourite = jnp.zeros(K, bool) if self.has_favourite else None
        return Record(jnp.zeros((K, K), jnp.int32), favourite)

    def act(self, problem: Problem, state: Record, round: Round) -> Decision:
        duels = state.wins + state.wins.T
        share = 1 / jnp.maximum(duels, 1).astype(float)
        # About 1/2, so that an even record stays exactly there.
        lead = 0.5 * (state.wins - state.wins.T) * share
        upper = 0.5 + (lead + jnp.sqrt(self.alpha * jnp.log(round.t.astype(float)) * share))
        upper = jnp.where(np.eye(len(duels), dtype=bool), 0.5, jnp.where(duels > 0, upper, 1))
        first, second, favourite = self.pair(state, upper, round.uniforms)
        return Decision(jnp.concatenate([first, second]), memo=favourite)

    def update(self, problem: Problem, state: Record, round: Round, feedback: Feedback) -> Record:
        loser = feedback.loss.reshape(2, -1).sum(0) > 0
        winner = (feedback.action - feedback.loss).reshape(2, -1).sum(0) > 0
        return Record(state.wins + (winner[:, None] & loser), feedback.memo)


class RUCB(_Duelling):
    """Relative UCB (Zoghi, Whiteson, Munos and de Rijke 2014), for a Condorcet winner.

    With m_ij the share of their N_ij duels that arm i has won against arm j:

        U_ij = m_ij + √(α ln t / N_ij),   or 1 before their first duel,   U_ii = 1/2

    The candidates are the arms with every U_ij ≥ 1/2. A sole candidate becomes the favourite, for
    as long as it stays a candidate. The first arm c is the favourite with probability 1/2, and else
    a uniform other candidate; or any arm, if there is no candidate. The second maximises U_jc.

    Ties are broken at random, but against c itself.

    Args:
        alpha: α, which the theorem needs above 1/2.
    """

    has_favourite: ClassVar[bool] = True

    def draws(self, problem: Problem) -> int:
        return 2

    def pair(self, state: Record, upper: Float[Array, "K K"], uniforms: Float[Array, " n"]) -> Any:
        candidates = (upper >= 0.5).all(1)
        count = candidates.sum()
        favourite = jnp.where(count == 1, candidates, candidates & jnp.asarray(state.favourite))
        weights = jnp.where(favourite, jnp.maximum(count - 1, 1), candidates | (count == 0))
        first = sampling.categorical(weights.astype(float), uniforms[0])
        against = jnp.where(first > 0, 0.5 - jnp.finfo(upper.dtype).epsneg, upper @ first)
        return first, sampling.least(-against, uniforms[1]), favourite


class DoubleTS(_Duelling):
    """Double Thompson sampling (Wu and Liu 2016), for a Condorcet or a Copeland winner.

    With the U_ij of `RUCB`, and B_ij the wins of arm i over arm j:

    1. The candidates are the arms with the most U_ij > 1/2.
    2. Draw θ_ij ~ Beta(B_ij + 1, B_ji + 1) for i < j, with θ_ji = 1 − θ_ij. The first arm c is the
       candidate with the most θ_ij > 1/2.
    3. Draw θ_ic again, with θ_cc = 1/2. The second arm has the largest, of those with U_ci ≥ 1/2.

    Ties are broken at random.

    Args:
        alpha: α, which the theorem needs above 1/2.
    """

    def draws(self, problem: Problem) -> int:
        return 5

    def pair(self, state: Record, upper: Float[Array, "K K"], uniforms: Float[Array, " n"]) -> Any:
        shapes, K = 1 + state.wins.astype(float), len(upper)
        hopes = (upper > 0.5).sum(1)
        i, j = np.triu_indices(K, 1)
        beats = beta.sample(jnp.stack([shapes[i, j], shapes[j, i]], 1), uniforms[:2]) > 0.5
        scores = jnp.zeros(K).at[i].add(beats).at[j].add(~beats)
        first = sampling.least(-jnp.where(hopes == hopes.max(), scores, -1), uniforms[2])
        theta = beta.sample(jnp.stack([shapes @ first, first @ shapes], 1), uniforms[3:])
        theta = jnp.where(first > 0, 0.5, jnp.where(first @ upper >= 0.5, theta, -1))
        return first, sampling.smallest_mask(-theta, 1), None
