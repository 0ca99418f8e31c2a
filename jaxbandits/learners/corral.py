"""Corral: a choice, in each round, between a candidate arm and a base learner."""

import abc
import dataclasses
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxbandits.actions import Arms
from jaxbandits.kernels import weights
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.learners.assumptions import require_arms
from jaxbandits.learners.base import FeedbackKind, Learner
from jaxbandits.learners.predictors import Predictor, checked_predictor, or_zero
from jaxbandits.learners.stable import StableLearner
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

Mode = Literal["all", "exclude"]


class State(NamedTuple):
    """`sums` holds Z, the sum under the bonus's root, and U, compensated. `q` is the latest."""

    base: Any
    predictor: Any
    candidate: Int[Array, ""]
    sums: Float[Array, "2 3"]
    bonus: Float[Array, ""]
    least_chance: Float[Array, ""]
    q: Float[Array, ""]


class Memo(NamedTuple):
    """The base's decision over its own arms, whether it was heard, and the chances q and 1 − q."""

    proposal: Decision
    heard: Bool[Array, ""]
    chances: weights.Pair


class CorralBase(Learner):
    """What Algorithms 4 and 5 share. The base's proposal is played with probability q."""

    base: StableLearner
    mode: str
    scale: float
    c1: Any
    c2: Any
    candidate: int
    predictor: Predictor | None
    feedback: ClassVar[FeedbackKind] = "semi"

    def _set(
        self,
        base: StableLearner,
        mode: Mode,
        scale: float,
        c1: float | None,
        c2: float | None,
        candidate: int,
    ) -> None:
        self.base = checks.instance(
            "base", base, StableLearner, "jb.learners.AdaptiveRealLinExp3()"
        )
        if getattr(base, "predictor", None) is not None:
            raise ValueError(
                "base must have no predictor of its own: give it to DataDependentCorral, which "
                "sees every arm."
            )
        self.mode = checks.one_of("mode", mode, ("all", "exclude"))
        self.scale = checks.positive_number("scale", scale)
        self.c1, self.c2 = (
            None if c is None else checks.positive_number(name, c)
            for name, c in (("c1", c1), ("c2", c2))
        )
        self.candidate = checks.whole_number("candidate", candidate, 0)

    @property
    def name(self) -> str:
        return f"Corral({self.base.name})"

    def _base_problem(self, problem: Problem) -> Problem:
        return dataclasses.replace(
            problem, actions=Arms(problem.actions.K - (self.mode == "exclude"))
        )

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "CombinatorialFTRLLC")
        checks.whole_number("candidate", self.candidate, 0, problem.actions.K - 1)
        if self.mode == "exclude" and problem.actions.K == 1:
            raise ValueError('mode="exclude" leaves the base no arm when K = 1. Use mode="all".')
        inner = self._base_problem(problem)
        base = self.base.resolve(inner)
        c1, c2 = (max(1.0, c) for c in base.stability(inner))  # a base with one arm has zeros
        predictor = self.predictor and self.predictor.resolve(problem)
        return updated(
            self,
            base=base,
            c1=c1 if self.c1 is None else self.c1,
            c2=c2 if self.c2 is None else self.c2,
            predictor=predictor,
        )

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return self.base.broken_assumptions(self._base_problem(problem))

    def draws(self, problem: Problem) -> int:
        return self.base.draws(self._base_problem(problem)) + 1

    def constants(self) -> tuple[Float[ArrayLike, ""], Float[ArrayLike, ""]]:
        """c₁ and c₂, scaled."""
        return self.scale**2 * self.c1, self.scale * self.c2

    @abc.abstractmethod
    def leader(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        """q̄ and 1 − q̄, if the proposal is predicted to lose `advantage` more than the candidate."""

    @abc.abstractmethod
    def terms(
        self, memo: Memo, error: Float[Array, ""], advantage: Float[Array, ""]
    ) -> Float[Array, " 3"]:
        """What a round adds to `State.sums`, given its loss less the prediction."""

    def _chances(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        floor = 0.25 / t.astype(float) ** 2
        q, rest = self.leader(problem, state, t, advantage)
        return (1 - 2 * floor) * q + floor, (1 - 2 * floor) * rest + floor

    def _arms(
        self, problem: Problem, state: State
    ) -> tuple[Float[Array, " K"], Float[Array, "K k"]]:
        """The candidate, and in columns the base's arms, as one-hot vectors."""
        arms, own = jnp.arange(problem.actions.K), jnp.arange(self._base_problem(problem).actions.K)
        if self.mode == "exclude":
            own += own >= state.candidate
        return (arms == state.candidate).astype(float), (arms[:, None] == own).astype(float)

    def _base_round(
        self, problem: Problem, state: State, round: Round, chance: Float[Array, ""]
    ) -> Round:
        prediction = None
        if self.predictor is not None:
            prediction = self.predictor.predict(state.predictor) @ self._arms(problem, state)[1]
        return dataclasses.replace(
            round, uniforms=round.uniforms[:-1], chance=chance, prediction=prediction
        )

    def restarted(
        self, problem: Problem, predictor: Any, candidate: Int[Array, ""], key: PRNGKeyArray
    ) -> State:
        """A first state, but for the predictor's."""
        base, zero = self.base.init(self._base_problem(problem), key), jnp.zeros(())
        return State(base, predictor, candidate, jnp.zeros((2, 3)), zero, jnp.ones(()), zero)

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        return self.restarted(
            problem, or_zero(self.predictor).init(problem), jnp.int32(self.candidate), key
        )

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        candidate, arms = self._arms(problem, state)
        lowest = self._chances(
            problem, state, round.t, jnp.asarray(2.0 * (self.predictor is not None))
        )
        proposal = self.base.act(
            self._base_problem(problem),
            state.base,
            self._base_round(problem, state, round, lowest[0]),
        )
        each = lowest  # the chances for each arm that the base might propose
        if self.predictor is not None:
            predicted = round.context.x @ self.predictor.predict(state.predictor)
            each = self._chances(problem, state, round.t, predicted @ arms - predicted @ candidate)
        q, rest = (jnp.sum(chance * proposal.action) for chance in each)
        followed, overruled = (chance * jnp.asarray(proposal.marginals) for chance in each)
        heard, marginals = round.uniforms[-1] < q, arms @ followed + overruled.sum() * candidate
        return Decision(
            jnp.where(heard, arms @ proposal.action, candidate),
            marginals,
            Memo(proposal, heard, (q, rest)),
        )

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        (proposal, heard, (q, _)), x, loss = feedback.memo, round.context.x, feedback.loss.sum()
        candidate, arms = self._arms(problem, state)
        c1, c2 = self.constants()
        predictor = or_zero(self.predictor)
        predicted = x @ predictor.predict(state.predictor)
        advantage = predicted @ (arms @ proposal.action - candidate)
        sums = compensated_add(
            state.sums, self.terms(feedback.memo, loss - predicted @ feedback.action, advantage)
        )
        least = jnp.minimum(state.least_chance, q)

        told = Feedback(
            proposal.action, proposal.action * jnp.where(heard, loss, 0), proposal.memo, heard
        )
        base = self.base.update(
            self._base_problem(problem),
            state.base,
            self._base_round(problem, state, round, q),
            told,
        )
        learnt = predictor.update(problem, state.predictor, x, feedback.action, loss)
        return State(
            base, learnt, state.candidate, sums, jnp.sqrt(c1 * sums[0, 1]) + c2 / least, least, q
        )

    def trace(
        self, problem: Problem, state: State, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return self.base.trace(self._base_problem(problem), state.base, t) | {
            "q": state.q,
            "candidate": state.candidate,
        }


class Corral(CorralBase):
    """Algorithm 4 of Kuroki et al. (2023), around any `StableLearner`.

    With Z the base's estimated loss less the candidate's, η = 1/(√t + 8√c₁) and β = 1/(8c₂):

        q̄ = argmin  q (Z − B) − (2/η)(√q + √(1 − q)) − ln(q (1 − q)) / β
        q  = (1 − 1/(2t²)) q̄ + 1/(4t²)
        Z += (ℓ + 1)/q if the base is heard, and otherwise −(ℓ + 1)/(1 − q)
        B  = √(c₁ Σ 1/q) + c₂ / min q

    c₁ and c₂ default to the base's, and `scale` multiplies √c₁ and c₂. `scale=0.1` is practical,
    and voids the proof.

    Departures: with `mode="all"`, the default, the base may play the candidate too. As printed,
    `mode="exclude"`, regret is linear whenever the best arm varies with the context. The listing
    has 8√c₁ under the root with t, but stability needs η√c₁ ≤ 1/8.
    """

    def __init__(
        self,
        base: StableLearner,
        mode: Mode = "all",
        scale: float = 1.0,
        c1: float | None = None,
        c2: float | None = None,
        candidate: int = 0,
    ) -> None:
        self._set(base, mode, scale, c1, c2, candidate)
        self.predictor = None

    def leader(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        c1, c2 = self.constants()
        eta = 1 / (jnp.sqrt(t.astype(float)) + 8 * jnp.sqrt(c1))
        return weights.hybrid_pair(state.sums[0, 0] - state.bonus, eta, 1 / (8 * c2))

    def terms(
        self, memo: Memo, error: Float[Array, ""], advantage: Float[Array, ""]
    ) -> Float[Array, " 3"]:
        q, rest = memo.chances
        return jnp.stack([(error + 1) / jnp.where(memo.heard, q, -rest), 1 / q, jnp.zeros(())])


class DataDependentCorral(CorralBase):
    """Algorithm 5 of Kuroki et al. (2023), around `MWULC` or another base that takes predictions.

    With m the `predictor`'s guess, y = xᵀ(m_proposal − m_candidate), ξ = ℓ − xᵀm_A, and h = 1 if
    the base is heard:

        η  = √(ln T / (U + (c₁ + c₂²) ln T)) / 4
        q̄ = argmin  η q (Z − B + y) − ln(q (1 − q)),   q = (1 − 1/(2t²)) q̄ + 1/(4t²)
        Z += y + hξ/q − (1 − h)ξ/(1 − q),   U += (h − q)² ξ²
        B  = √(c₁ Σ hξ²/q²) + c₂ / min q

    The other arguments are as in `Corral`. `c1=36, c2=6` are practical, and void the proof.

    Departures: as printed, q needs the proposal and the proposal needs q. Here the base sets its
    rate from q at the largest possible y, and only its estimate uses the true q. The printed B has
    the latest ξ in every term, and a minimum that stops a round short; here each term has its own
    round's ξ, and the minimum includes the latest round.
    """

    def __init__(
        self,
        base: StableLearner,
        mode: Mode = "all",
        scale: float = 1.0,
        c1: float | None = None,
        c2: float | None = None,
        candidate: int = 0,
        predictor: Predictor | None = None,
    ) -> None:
        self._set(base, mode, scale, c1, c2, candidate)
        self.predictor = checked_predictor(predictor)
        if predictor is not None and not base.takes_predictions:
            raise ValueError(
                f"{base.name} must know q before it acts, so it cannot run with a predictor. Use "
                "base=MWULC()."
            )

    def leader(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        (c1, c2), log_horizon = self.constants(), jnp.log(jnp.maximum(problem.horizon, 2))
        eta = jnp.sqrt(log_horizon / (state.sums[0, 2] + (c1 + c2**2) * log_horizon)) / 4
        return weights.barrier_pair(eta * (state.sums[0, 0] - state.bonus + advantage))

    def terms(
        self, memo: Memo, error: Float[Array, ""], advantage: Float[Array, ""]
    ) -> Float[Array, " 3"]:
        (q, rest), heard = memo.chances, memo.heard
        difference = advantage + error / jnp.where(heard, q, -rest)
        return jnp.stack(
            [
                difference,
                jnp.where(heard, error / q, 0) ** 2,
                (jnp.where(heard, rest, q) * error) ** 2,
            ]
        )
