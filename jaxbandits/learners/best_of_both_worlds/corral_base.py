"""What both Corrals share: a choice, in each round, between a candidate arm and a base learner."""

import abc
import dataclasses
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxbandits.actions import Arms
from jaxbandits.kernels import weights
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import require_arms
from jaxbandits.learners.base import FeatureUse, FeedbackKind
from jaxbandits.learners.best_of_both_worlds.predictors import Predictor, or_zero
from jaxbandits.learners.best_of_both_worlds.stable import StableLearner
from jaxbandits.learners.wrapper import Wrapper
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

Mode = Literal["all", "exclude"]


class Sums(NamedTuple):
    """Sums over the rounds, or one round's terms of them.

    Attributes:
        difference: Z, the base's estimated loss less the candidate's.
        variance: The sum under the root in the bonus B.
        error: U, which sets the rate of `DataDependentCorral`.
    """

    difference: Float[Array, ""]
    variance: Float[Array, ""]
    error: Float[Array, ""]


def _totals(compensated: Float[Array, "2 3"]) -> Sums:
    return Sums(*compensated[0])


class State(NamedTuple):
    """`sums` holds the `Sums` as one compensated array, as stores have it. `q` is the latest."""

    base: Any
    predictor: Any
    candidate: Int[Array, ""]
    sums: Float[Array, "2 3"]
    bonus: Float[Array, ""]
    least_chance: Float[Array, ""]
    q: Float[Array, ""]

    @property
    def totals(self) -> Sums:
        return _totals(self.sums)


class Memo(NamedTuple):
    """The base's decision over its own arms, whether it was followed, and q and 1 − q."""

    proposal: Decision
    followed: Bool[Array, ""]
    probabilities: weights.Pair


class CorralBase(Wrapper):
    """What Algorithms 4 and 5 share. The base's proposal is played with probability q."""

    base: StableLearner
    mode: str
    scale: float
    c1: Any
    c2: Any
    candidate: int
    predictor: Predictor | None
    feedback: ClassVar[FeedbackKind] = "semi"
    arm_features: ClassVar[FeatureUse] = "refused"
    stops = recommends = False  # its base is overruled, and may lack an arm
    handles_sleep: ClassVar[bool] = False
    handles_delay: ClassVar[bool | None] = False  # its bonuses need each round's q at once

    def _set(
        self,
        base: StableLearner,
        mode: Mode,
        scale: float,
        c1: float | None,
        c2: float | None,
        candidate: int,
    ) -> None:
        example = "jb.learners.AdaptiveRealLinExp3()"
        self.base = checks.instance("base", base, StableLearner, example)
        if getattr(base, "predictor", None) is not None:
            raise ValueError(
                "base must have no predictor of its own: give it to DataDependentCorral, which "
                "sees every arm."
            )
        self.mode = checks.one_of("mode", mode, ("all", "exclude"))
        self.scale = checks.positive_number("scale", scale)
        self.c1 = None if c1 is None else checks.positive_number("c1", c1)
        self.c2 = None if c2 is None else checks.positive_number("c2", c2)
        self.candidate = checks.whole_number("candidate", candidate, 0)

    @property
    def name(self) -> str:
        return f"Corral({self.base.name})"

    def base_problem(self, problem: Problem) -> Problem:
        arms = Arms(problem.actions.K - (self.mode == "exclude"))
        return dataclasses.replace(problem, actions=arms)

    def resolve(self, problem: Problem) -> Self:
        require_arms(self.name, problem, "CombinatorialFTRLLC")
        checks.whole_number("candidate", self.candidate, 0, problem.actions.K - 1)
        if self.mode == "exclude" and problem.actions.K == 1:
            raise ValueError('mode="exclude" leaves the base no arm when K = 1. Use mode="all".')
        inner = self.base_problem(problem)
        base = self.base.resolve(inner)
        c1, c2 = (max(1.0, c) for c in base.stability(inner))  # a base with one arm has zeros
        c1 = c1 if self.c1 is None else self.c1
        c2 = c2 if self.c2 is None else self.c2
        predictor = self.predictor and self.predictor.resolve(problem)
        return updated(self, base=base, c1=c1, c2=c2, predictor=predictor)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (1e-8, 0.1)}

    def base_state(self, state: State) -> Any:
        return state.base

    def draws(self, problem: Problem) -> int:
        return super().draws(problem) + 1

    def constants(self) -> tuple[Float[ArrayLike, ""], Float[ArrayLike, ""]]:
        """c₁ and c₂, scaled."""
        return self.scale**2 * self.c1, self.scale * self.c2

    @abc.abstractmethod
    def leader(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        """q̄ and 1 − q̄, if the proposal is predicted to lose `advantage` more than the candidate."""

    @abc.abstractmethod
    def terms(self, memo: Memo, error: Float[Array, ""], advantage: Float[Array, ""]) -> Sums:
        """What a round adds to `State.sums`, given its loss less the prediction."""

    def _q_pair(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        floor = 0.25 / t.astype(float) ** 2
        q, rest = self.leader(problem, state, t, advantage)
        return (1 - 2 * floor) * q + floor, (1 - 2 * floor) * rest + floor

    def _arms(
        self, problem: Problem, state: State
    ) -> tuple[Float[Array, " K"], Float[Array, "K k"]]:
        """The candidate, and in columns the base's arms, as one-hot vectors."""
        arms, own = jnp.arange(problem.actions.K), jnp.arange(self.base_problem(problem).actions.K)
        if self.mode == "exclude":
            own += own >= state.candidate
        return (arms == state.candidate).astype(float), (arms[:, None] == own).astype(float)

    def _base_round(
        self, problem: Problem, state: State, round: Round, q: Float[Array, ""]
    ) -> Round:
        prediction = None
        if self.predictor is not None:
            prediction = self.predictor.predict(state.predictor) @ self._arms(problem, state)[1]
        uniforms = round.uniforms[:-1]  # the last decides whether the base is followed
        return dataclasses.replace(round, uniforms=uniforms, chance=q, prediction=prediction)

    def restarted(
        self, problem: Problem, predictor: Any, candidate: Int[Array, ""], key: PRNGKeyArray
    ) -> State:
        """A first state, but for the predictor's."""
        base, zero = self.base.init(self.base_problem(problem), key), jnp.zeros(())
        sums, one = jnp.zeros((2, 3)), jnp.ones(())
        return State(base, predictor, candidate, sums, bonus=zero, least_chance=one, q=zero)

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        predictor = or_zero(self.predictor).init(problem)
        return self.restarted(problem, predictor, jnp.int32(self.candidate), key)

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        candidate, arms = self._arms(problem, state)
        largest_advantage = jnp.asarray(2.0 * (self.predictor is not None))
        lowest = self._q_pair(problem, state, round.t, largest_advantage)
        base_round = self._base_round(problem, state, round, lowest[0])
        proposal = self.base.act(self.base_problem(problem), state.base, base_round)
        each = lowest  # the probabilities for each arm that the base might propose
        if self.predictor is not None:
            predicted = round.context.x @ self.predictor.predict(state.predictor)
            each = self._q_pair(problem, state, round.t, predicted @ arms - predicted @ candidate)
        q, rest = (jnp.sum(p * proposal.action) for p in each)
        kept, replaced = (p * jnp.asarray(proposal.marginals) for p in each)
        followed, marginals = round.uniforms[-1] < q, arms @ kept + replaced.sum() * candidate
        action = jnp.where(followed, arms @ proposal.action, candidate)
        return Decision(action, marginals, Memo(proposal, followed, (q, rest)))

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        (proposal, followed, (q, _)), x, loss = feedback.memo, round.context.x, feedback.loss.sum()
        candidate, arms = self._arms(problem, state)
        c1, c2 = self.constants()
        predictor = or_zero(self.predictor)
        predicted = x @ predictor.predict(state.predictor)
        advantage = predicted @ (arms @ proposal.action - candidate)
        terms = self.terms(feedback.memo, loss - predicted @ feedback.action, advantage)
        sums = compensated_add(state.sums, jnp.stack(terms))
        least = jnp.minimum(state.least_chance, q)
        bonus = jnp.sqrt(c1 * _totals(sums).variance) + c2 / least

        losses = proposal.action * jnp.where(followed, loss, 0)
        observed = followed & (proposal.action != 0)
        told = Feedback(proposal.action, losses, proposal.memo, followed, observed)
        base_round = self._base_round(problem, state, round, q)
        base = self.base.update(self.base_problem(problem), state.base, base_round, told)
        learnt = predictor.update(problem, state.predictor, x, feedback.action, loss)
        return State(base, learnt, state.candidate, sums, bonus, least, q)

    def trace(
        self, problem: Problem, state: State, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return super().trace(problem, state, t) | {"q": state.q, "candidate": state.candidate}
