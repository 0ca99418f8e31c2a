"""One round of one seed. Pure functions, no I/O."""

import dataclasses
import itertools
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.actions.base import checks_arguments
from jaxbandits.contexts import Context
from jaxbandits.game import causes, contract, declarations, delays, ledger, sleep
from jaxbandits.game.causes import Cause
from jaxbandits.game.environment import Environment
from jaxbandits.game.ledger import Shown
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness
from jaxbandits.kernels.trees import as_wide_as, either
from jaxbandits.learners import BestPolicy, FromNumPy, Learner
from jaxbandits.learners.base import within
from jaxbandits.learners.from_numpy import Slot
from jaxbandits.losses.base import first_state
from jaxbandits.losses.log import Cursor, Log
from jaxbandits.problem import Capped, Decision, Feedback, Problem, Round, Truth
from jaxbandits.support.parameters import updated

TRACE = "trace:"  # what marks a learner's traces among the readings
_LARGEST = float(np.finfo(np.float32).max)


class Carry(NamedTuple):
    """All that one seed takes from a round to the next.

    Attributes:
        failed_in: The round in which it failed, or 0. With no `cause`, it is the last round that
            began with sound sums, which costs less to keep.
        cause: Why, if the game is guarded or watched. In any other, only a decision can fail.
        context: The seed's own, if it keeps one.
        first_losses: The first state of `losses`, if that changes and the means must not.
        order: What fixes the order of the contexts, if they are not independent draws.
    """

    learner: Any
    losses: Any
    ledger: ledger.Ledger
    failed_in: Int[Array, ""]
    cause: Int[Array, ""] | None = None
    context: Context | None = None
    pending: delays.Pending | None = None
    first_losses: Any = None
    order: Any = None

    def failures(self) -> Int[np.ndarray, "2 lanes"]:
        """Of a batch: the round in which each lane failed and the cause, or two zeros."""
        if self.cause is not None:
            return np.array([self.failed_in, self.cause], np.int32)
        has_failed = np.isnan(np.asarray(self.ledger.paid)[0, 0])
        return np.array([self.failed_in * has_failed, Cause.DECISION * has_failed], np.int32)


class Lesson(NamedTuple):
    """What `update` needs of a round. `context` is None if the seed keeps one."""

    context: Context | None
    available: Bool[Array, " K"] | None
    feedback: tuple[Any, ...]


class Played(NamedTuple):
    """What happened in one round."""

    context: Float[Array, "*K d"]
    action: Float[Array, " K"]
    loss: Float[Array, " K"]
    available: Bool[Array, " K"] | None = None


class Game(eqx.Module):
    """A resolved learner in an environment.

    Attributes:
        rounds: The recorded rounds, if the ledger needs two passes.
        traced: Whether the readings include the learner's traces.
        guarded: Whether the learner holds foreign code, so that its actions must be checked.
        watched: Whether the environment can fail a seed: it is the user's, near overflow or a log.
        hindsight: Whether the readings include hindsight regret.
        own_losses: Whether each lane has the losses' arrays and bounds for itself.
    """

    env: Environment
    problem: Problem
    learner: Learner
    rounds: Int[np.ndarray, " recorded"] | None
    traced: bool
    guarded: bool
    watched: bool
    hindsight: bool = eqx.field(static=True)
    own_losses: bool = eqx.field(static=True)

    def __init__(
        self,
        env: Environment,
        problem: Problem,
        learner: Learner,
        rounds: Int[np.ndarray, " recorded"] | None = None,
        traced: bool = False,
    ) -> None:
        # Without its texts, which would cause compiles.
        self.env = updated(env, feedback="semi", about="", names=())
        self.problem, self.traced, self.own_losses = problem, traced, False
        self.learner = Slot(learner.feedback) if isinstance(learner, FromNumPy) else learner
        self.guarded = not all(parts.is_ours(type(part)) for part in within(learner))
        largest_sum = problem.bounds.typical.magnitude * problem.horizon * env.actions.K
        self.watched = env.log is not None or bool(
            parts.foreign(self.env) or largest_sum > _LARGEST
        )
        self.hindsight = ledger.has_hindsight(env, problem)
        rounds = np.array([problem.horizon]) if rounds is None else rounds
        self.rounds = rounds.astype(np.int32) if ledger.needs_two_passes(env) else None

    def start(self, seed: UInt32[Array, ""]) -> Carry:
        losses, problem = self.env.losses, self.problem
        instance = first_state(losses, problem, seed)
        if isinstance(self.learner, BestPolicy):
            state = self.learner.foresee(problem, losses, instance, self._phase)
        else:
            state = self.learner.init(
                problem, randomness.source(seed, randomness.LEARNER_INIT).key()
            )
        state = contract.checked_first_state(self.learner, state)
        linear = losses.theta(instance, jnp.int32(1)) is not None
        recorded = 0 if self.rounds is None else len(self.rounds)
        books = ledger.open_ledger(self.env, problem, linear, recorded, self.hindsight)
        cause = jnp.int32(Cause.NONE) if self.watched or self.guarded else None
        order = self.env.contexts.order(randomness.source(seed, randomness.CONTEXTS))
        carry = Carry(state, instance, books, jnp.int32(0), cause, order=order)
        if losses.stationary and losses.adaptive and self.env.log is None:
            carry = carry._replace(first_losses=instance)
        if not (contexts := self.env.contexts).is_fresh:
            uniforms = randomness.source(seed, randomness.CONTEXTS).uniforms(contexts.draws)
            carry = carry._replace(context=contexts.sample(uniforms))
        if problem.delay:
            lesson = jax.eval_shape(self._first_lesson, seed, carry)
            carry = carry._replace(pending=delays.empty(self.env.delay, lesson))
        return carry

    def _first_lesson(self, seed: UInt32[Array, ""], carry: Carry) -> Lesson:
        uniforms = self.draw(seed, t := jnp.int32(1))
        shown = self.show(t, carry, uniforms)
        round = self.round(seed, t, self.shares(uniforms)[-1], shown.context, shown.available)
        return self._lesson(shown, self.decide(carry.learner, round, shown))

    def _draw_counts(self) -> dict[int, int]:
        return {
            randomness.CONTEXTS: self.env.contexts.draws * self.env.contexts.is_fresh,
            randomness.LOSSES: self.env.losses.draws(self.problem),
            randomness.AVAILABLE: self.env.actions.K * self.problem.sleeping,
            randomness.DELAYS: delays.draws(self.env.delay),
            randomness.LEARNER: self.learner.draws(self.problem),
        }

    def draw(self, seed: UInt32[Array, ""], t: Int[Array, ""]) -> Float[Array, " draws"]:
        """Round t's uniforms for each stream, end to end. The learner's are last."""
        counts = self._draw_counts()
        streams = np.repeat(list(counts), list(counts.values()))
        positions = np.concatenate([np.arange(count) for count in counts.values()])
        addresses = jnp.asarray(np.stack([streams, positions]), jnp.uint32)
        return randomness.uniforms(seed, addresses[0], t.astype(jnp.uint32), addresses[1])

    def shares(self, uniforms: Float[Array, " draws"]) -> list[Float[Array, " _"]]:
        """The parts of what `draw` returns."""
        ends = np.cumsum([0, *self._draw_counts().values()])
        return [uniforms[a:b] for a, b in itertools.pairwise(ends)]

    def show(self, t: Int[Array, ""], carry: Carry, uniforms: Float[Array, " draws"]) -> Shown:
        """The context and losses of round t, counted from 1."""
        env, process = self.env, self.env.losses
        for_context, for_losses, for_sleep, for_delay, _ = self.shares(uniforms)
        if env.log is None:
            context = carry.context or env.contexts.in_round(carry.order, t, for_context)
        else:
            context = env.log.context(env.contexts, carry.losses)
        means = process.mean(carry.losses, t, context)
        losses = process.sample(self.problem, carry.losses, t, context, for_losses)
        means, losses = jnp.asarray(means, float), jnp.asarray(losses, float)
        if {means.shape, losses.shape} != {(self.env.actions.K,)}:
            raise TypeError(
                f"{type(process).__name__} must give K = {self.env.actions.K} losses a round; its "
                f"mean has shape {means.shape} and its sample {losses.shape}."
            )
        shown = Shown(context, process.theta(carry.losses, t), means, losses)
        if env.available is not None:
            awake = sleep.awake(env.available, t, for_sleep)
            shown = shown._replace(
                available=awake, skipped=sleep.leaves_no_action(env.actions, awake)
            )
        elif env.log is not None:
            shown = shown._replace(available=env.log.available(carry.losses))
        if self.problem.delay:
            shown = shown._replace(delay=delays.drawn(env.delay, for_delay))
        if self.problem.phases is not None:
            weights = self.problem.phase_weights(cast(Array, shown.available))
            shown = shown._replace(phase=self._phase(t), phase_weights=weights)
        return shown

    def _phase(self, t: Int[Array, ""]) -> Float[Array, " phases"]:
        return sleep.phase(self.env.available, self.problem.phases, t)  # type: ignore[arg-type]

    def round(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        uniforms: Float[Array, " own"],
        context: Context,
        available: Bool[Array, " K"] | None = None,
        truth: Truth | None = None,
    ) -> Round:
        """Round t as the learner sees it."""
        source = randomness.source(seed, randomness.LEARNER, t)
        available = jnp.ones(self.env.actions.K, bool) if available is None else available
        if self.guarded:  # in float64 too, they are then of the type that argmin gives
            t = t.astype(int)
            context = Context(
                context.x, None if context.index is None else context.index.astype(int)
            )
        return Round(t, context, uniforms, source, truth=truth, available=available)

    def decide(self, state: Any, round: Round, shown: Shown) -> Decision:
        if self.guarded and shown.skipped is not None:  # a search for one awake would never end
            round = dataclasses.replace(
                round, available=shown.skipped | cast(Array, round.available)
            )
        with checks_arguments(self.guarded):
            decision = self.learner.act(self.problem, state, round)
        decision = contract.checked_decision(self.learner, decision, self.problem)
        if shown.skipped is None:
            return decision
        played = decision.action, decision.marginals
        action, marginals = either(shown.skipped, jax.tree.map(jnp.zeros_like, played), played)
        return Decision(action, marginals, decision.memo)

    def _lesson(self, shown: Shown, decision: Decision) -> Lesson:
        seen = self.learner.observe(decision, shown.losses)
        context = shown.context if self.env.contexts.is_fresh else None
        return Lesson(context, shown.available, (seen.action, seen.loss, seen.memo))

    def learn(self, state: Any, round: Round, feedback: Feedback) -> Any:
        after = self.learner.update(self.problem, state, round, feedback)
        return contract.checked_state(self.learner, state, after)

    def respond(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        uniforms: Float[Array, " draws"],
        shown: Shown,
        with_tangent: bool = False,
    ) -> tuple[Carry, Decision]:
        """The learner's half of the round: the carry with its next state, and what it decided."""
        mean, own = self.problem.contexts.mean, self.shares(uniforms)[-1]
        truth = Truth(jnp.asarray(shown.theta), jnp.asarray(mean)) if with_tangent else None
        round = self.round(seed, t, own, shown.context, shown.available, truth)
        # The check of a kernel compiles each scope apart, so that an edit costs only its own.
        with jax.named_scope("act"):
            decision = self.decide(carry.learner, round, shown)
        with jax.named_scope("update"):
            if carry.pending is not None:
                return self._learn_late(seed, t, carry, shown, decision), decision
            state = self.learn(carry.learner, round, self.learner.observe(decision, shown.losses))
            if shown.skipped is not None:
                state = either(shown.skipped, carry.learner, state)
        return carry._replace(learner=state), decision

    def _learn_late(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        shown: Shown,
        decision: Decision,
    ) -> Carry:
        """Post this round's lesson, and learn those that are due, each with its own round."""

        def learn_from(state: Any, s: Int[Array, ""], lesson: Lesson) -> Any:
            count = self.learner.draws(self.problem)
            own = randomness.source(seed, randomness.LEARNER, s).uniforms(count)
            round = self.round(seed, s, own, lesson.context or shown.context, lesson.available)
            return self.learn(state, round, Feedback(*lesson.feedback))

        due = t + cast(Array, shown.delay)
        due = due if shown.skipped is None else jnp.where(shown.skipped, 0, due)
        lesson = self._lesson(shown, decision)
        pending = delays.post(cast(delays.Pending, carry.pending), t, due, lesson)
        state = delays.deliver(self.env.delay, pending, t, carry.learner, learn_from)
        return carry._replace(learner=state, pending=pending)

    def settle(self, t: Int[Array, ""], carry: Carry, shown: Shown, decision: Decision) -> Carry:
        """Charge the action, note any failure, and let an adaptive adversary see the action."""
        # Marginals that are not finite mean that the draw was garbage: let that reach the regret.
        charged = decision.action + (0 if decision.marginals is None else 0 * decision.marginals)
        books = ledger.enter(self.env, carry.ledger, shown, charged)
        failed_in, cause = carry.failed_in, carry.cause
        if cause is None:
            failed_in = jnp.where(jnp.isnan(carry.ledger.paid[0, 0]), failed_in, t)
        else:
            tests = self._tests(carry, shown, decision, books)
            failed_in, cause = causes.first(tests, t, failed_in, cause)
        losses = self.env.losses.update(carry.losses, shown.context, decision.action)
        return carry._replace(
            losses=as_wide_as(carry.losses, losses), ledger=books, failed_in=failed_in, cause=cause
        )

    def _tests(
        self, carry: Carry, shown: Shown, decision: Decision, books: ledger.Ledger
    ) -> causes.Tests:
        """In the order of a round."""
        env, tests = self.env, {}
        if env.log is not None:
            tests[Cause.SPENT] = env.log.is_spent(carry.losses)
        if self.watched:
            tests[Cause.CONTEXTS] = causes.is_not_finite(shown.context.x)
            tests[Cause.LOSSES] = causes.is_not_finite(shown.theta, shown.means, shown.losses)
            first = carry.losses if carry.first_losses is None else carry.first_losses
            tests |= declarations.in_round(env, self.problem, first, shown)
        tests |= causes.of_decision(env, shown, decision, self.guarded)
        tests[Cause.SUMS] = ~jnp.isfinite(books.paid[0].sum())
        return tests | (causes.of_state(carry.learner) if self.guarded else {})

    def _until_matched(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        uniforms: Float[Array, " draws"],
        log: Log,
    ) -> Carry:
        """Pass over the log's events until the learner would play as one of them did.

        Its draws stay the same meanwhile. That biases nothing, since for any draws and any context
        an event matches with the same chance.
        """

        def attempt(loop: tuple[Cursor, Array]) -> tuple[Cursor, Array]:
            shown = self.show(t, carry._replace(losses=loop[0]), uniforms)
            round = self.round(seed, t, self.shares(uniforms)[-1], shown.context, shown.available)
            with jax.named_scope("act"):
                return log.tried(loop[0], self.decide(carry.learner, round, shown).action)

        cursor, _ = lax.while_loop(lambda loop: ~loop[1], attempt, (carry.losses, jnp.bool_(False)))
        return carry._replace(losses=cursor)

    def play(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        uniforms: Float[Array, " draws"],
    ) -> tuple[Carry, Played]:
        if self.env.log is not None:
            carry = self._until_matched(seed, t, carry, uniforms, self.env.log)
        shown = self.show(t, carry, uniforms)
        carry, decision = self.respond(seed, t, carry, uniforms, shown)
        played = Played(shown.context.x, decision.action, shown.losses, shown.available)
        return self.settle(t, carry, shown, decision), played

    def read(self, t: Int[Array, ""], carry: Carry) -> dict[str, Float[Array, "..."]]:
        """The readings after round t, or NaN if the seed has failed."""
        place = jnp.int32(0) if self.rounds is None else jnp.sum(self.rounds < t)
        readings = ledger.read(self.env, carry.ledger, place, self.hindsight)
        if self.env.log is not None:
            learns = isinstance(self.learner, Slot) or bool(jax.tree.leaves(carry.learner))
            readings |= self.env.log.readings(carry.losses, learns)
        parts_of_state = jax.tree.leaves(carry.learner, lambda one: isinstance(one, Capped))
        if capped := [one.rounds.sum() for one in parts_of_state if isinstance(one, Capped)]:
            readings["capped_rounds"] = jnp.asarray(sum(capped), float)
        if self.traced:
            for name, value in self.learner.trace(self.problem, carry.learner, t).items():
                if jnp.ndim(value):
                    raise TypeError(
                        f"{self.learner.name}.trace must give single numbers; {name!r} has shape "
                        f"{jnp.shape(value)}."
                    )
                readings[TRACE + name] = jnp.asarray(value, float)
        sound = ~causes.holds_nan(carry.learner)
        if carry.cause is not None:
            sound &= carry.failed_in == 0
        return jax.tree.map(lambda x: jnp.where(sound, x, jnp.nan), readings)
