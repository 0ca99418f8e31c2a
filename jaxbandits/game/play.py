"""One round of one seed. Pure functions, no I/O."""

import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.game import ledger
from jaxbandits.game.environment import Environment
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness
from jaxbandits.learners import BestPolicy, FromNumPy, Learner
from jaxbandits.learners.from_numpy import Slot
from jaxbandits.problem import Decision, Problem, Round, Truth
from jaxbandits.support import parameters

TRACE = "trace:"  # what marks a learner's traces among the readings
_LARGEST = float(np.finfo(np.float32).max)


class Carry(NamedTuple):
    """All that one seed takes from a round to the next.

    `infinite` counts the entries that the learner's `init` made infinite, to mean "not yet".
    `fault`, in a watched game, has the rounds up to the first that was not finite, and the number
    in `faults.CULPRITS` of the part that made it so.
    """

    learner: Any
    losses: Any
    ledger: ledger.Ledger
    infinite: Int[Array, ""]
    fault: Int[Array, " 2"] | None = None


class Shown(NamedTuple):
    """The environment's half of a round."""

    context: Context
    theta: Float[Array, "d K"] | None
    means: Float[Array, " K"]
    losses: Float[Array, " K"]


class Played(NamedTuple):
    """What happened in one round."""

    context: Float[Array, " d"]
    action: Float[Array, " K"]
    loss: Float[Array, " K"]


class Game(eqx.Module):
    """A resolved learner in an environment.

    Attributes:
        rounds: The recorded rounds, if the ledger needs two passes.
        traced: Whether the readings include the learner's traces.
        guarded: Whether the learner holds foreign code, so that its actions must be checked.
        watched: Whether the environment could go non-finite, being the user's or near overflow.
    """

    env: Environment
    problem: Problem
    learner: Learner
    rounds: Int[np.ndarray, " recorded"] | None
    traced: bool
    guarded: bool
    watched: bool

    def __init__(
        self,
        env: Environment,
        problem: Problem,
        learner: Learner,
        rounds: Int[np.ndarray, " recorded"] | None = None,
        traced: bool = False,
    ) -> None:
        # Without its texts, which would cause compiles.
        self.env = Environment(env.contexts, env.actions, env.losses)
        self.problem, self.traced = problem, traced
        self.learner = Slot(learner.feedback) if isinstance(learner, FromNumPy) else learner
        inner = [part for _, part in parameters.walk(learner) if isinstance(part, Learner)]
        self.guarded = not all(parts.is_ours(type(part)) for part in [learner, *inner])
        largest_sum = problem.bounds.magnitude * problem.horizon * env.actions.K
        self.watched = bool(parts.foreign(self.env) or largest_sum > _LARGEST)
        rounds = np.array([problem.horizon]) if rounds is None else rounds
        self.rounds = rounds.astype(np.int32) if ledger.needs_two_passes(env) else None

    def start(self, seed: UInt32[Array, ""]) -> Carry:
        losses, problem = self.env.losses, self.problem
        instance = losses.init(problem, randomness.source(seed, randomness.INSTANCE).key())
        if isinstance(self.learner, BestPolicy):
            state = self.learner.foresee(problem, losses, instance)
        else:
            state = self.learner.init(
                problem, randomness.source(seed, randomness.LEARNER_INIT).key()
            )
        state = checked_first_state(self.learner, state)
        linear = losses.theta(instance, jnp.int32(1)) is not None
        books = ledger.open_ledger(self.env, linear, 0 if self.rounds is None else len(self.rounds))
        fault = jnp.zeros(2, jnp.int32) if self.watched else None
        return Carry(state, self._promoted(instance), books, _count(jnp.isinf, state), fault)

    def _promoted(self, instance: Any) -> Any:
        """A Python number in the losses' state, such as 0, takes the type of its update."""
        instance, env = jax.tree.map(jnp.asarray, instance), self.env
        if not any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(instance)):
            return instance

        def updated() -> Any:
            context = env.contexts.sample(jnp.zeros(env.contexts.draws))
            return env.losses.update(instance, context, jnp.zeros(env.actions.K))

        def promoted(x: Array, after: Any) -> Array:
            dtype = jnp.result_type(x, after.dtype) if jax.typeof(x).weak_type else x.dtype
            return x if dtype == x.dtype else x.astype(dtype)

        return jax.tree.map(promoted, instance, jax.eval_shape(updated))

    def _draw_counts(self) -> dict[int, int]:
        return {
            randomness.CONTEXTS: self.env.contexts.draws,
            randomness.LOSSES: self.env.losses.draws(self.problem),
            randomness.LEARNER: self.learner.draws(self.problem),
        }

    def draw(self, seed: UInt32[Array, ""], t: Int[Array, ""]) -> Float[Array, " draws"]:
        """Round t's uniforms for the context, the losses and the learner, end to end."""
        counts = self._draw_counts()
        streams = np.repeat(list(counts), list(counts.values()))
        positions = np.concatenate([np.arange(count) for count in counts.values()])
        addresses = jnp.asarray(np.stack([streams, positions]), jnp.uint32)
        return randomness.uniforms(seed, addresses[0], t.astype(jnp.uint32), addresses[1])

    def shares(self, uniforms: Float[Array, " draws"]) -> list[Float[Array, " _"]]:
        """The three parts of what `draw` returns."""
        ends = np.cumsum([0, *self._draw_counts().values()])
        return [uniforms[a:b] for a, b in itertools.pairwise(ends)]

    def show(self, t: Int[Array, ""], carry: Carry, uniforms: Float[Array, " draws"]) -> Shown:
        """The context and losses of round t, counted from 1."""
        process, (for_context, for_losses, _) = self.env.losses, self.shares(uniforms)
        context = self.env.contexts.sample(for_context)
        means = process.mean(carry.losses, t, context)
        losses = process.sample(self.problem, carry.losses, t, context, for_losses)
        if {means.shape, losses.shape} != {(self.env.actions.K,)}:
            raise TypeError(
                f"{type(process).__name__} must give K = {self.env.actions.K} losses a round; its "
                f"mean has shape {means.shape} and its sample {losses.shape}."
            )
        return Shown(context, process.theta(carry.losses, t), means, losses)

    def respond(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        uniforms: Float[Array, " draws"],
        shown: Shown,
        with_tangent: bool = False,
    ) -> tuple[Any, Decision]:
        """The learner's half of the round: its next state, and what it decided."""
        learner, problem = self.learner, self.problem
        truth = (
            Truth(jnp.asarray(shown.theta), jnp.asarray(problem.contexts.mean))
            if with_tangent
            else None
        )
        source = randomness.source(seed, randomness.LEARNER, t)
        round = Round(t, shown.context, self.shares(uniforms)[-1], source, truth=truth)
        # The check of a kernel compiles each scope apart, so that an edit costs only its own.
        with jax.named_scope("act"):
            decision = learner.act(problem, carry.learner, round)
            decision = checked_decision(learner, decision, problem)
        with jax.named_scope("update"):
            feedback = learner.observe(decision, shown.losses)
            state = learner.update(problem, carry.learner, round, feedback)
        return checked_state(learner, carry.learner, state), decision

    def settle(self, carry: Carry, shown: Shown, decision: Decision) -> Carry:
        """Charge the action, and let an adaptive adversary see it."""
        # Marginals that are not finite mean that the draw was garbage: let that reach the regret.
        charged = decision.action + (0 if decision.marginals is None else 0 * decision.marginals)
        if self.guarded:
            charged = jnp.where(self.env.actions.contains(decision.action), charged, jnp.nan)
        books, fault = ledger.enter(self.env, carry.ledger, ledger.Entry(*shown, charged)), None
        if carry.fault is not None:
            in_order = (
                shown.context.x,
                (shown.theta, shown.means, shown.losses),
                charged,
                books.paid,
            )
            broken = jnp.stack([_count(_is_not_finite, one) > 0 for one in in_order])
            culprit = jnp.where(broken.any(), 1 + broken.argmax(), 0).astype(jnp.int32)
            fault = jnp.where(
                carry.fault[1] > 0, carry.fault, jnp.stack([carry.fault[0] + 1, culprit])
            )
        losses = self.env.losses.update(carry.losses, shown.context, decision.action)
        return carry._replace(losses=losses, ledger=books, fault=fault)

    def play(
        self,
        seed: UInt32[Array, ""],
        t: Int[Array, ""],
        carry: Carry,
        uniforms: Float[Array, " draws"],
    ) -> tuple[Carry, Played]:
        shown = self.show(t, carry, uniforms)
        state, decision = self.respond(seed, t, carry, uniforms, shown)
        carry = self.settle(carry._replace(learner=state), shown, decision)
        return carry, Played(shown.context.x, decision.action, shown.losses)

    def read(self, t: Int[Array, ""], carry: Carry) -> dict[str, Float[Array, "..."]]:
        """The readings after round t, or NaN if the learner's state is not finite."""
        place = jnp.int32(0) if self.rounds is None else jnp.sum(self.rounds < t)
        readings = ledger.read(self.env, carry.ledger, place)
        if self.traced:
            for name, value in self.learner.trace(self.problem, carry.learner, t).items():
                if jnp.ndim(value):
                    raise TypeError(
                        f"{self.learner.name}.trace must give single numbers; {name!r} has shape "
                        f"{jnp.shape(value)}."
                    )
                readings[TRACE + name] = jnp.asarray(value, float)
        sound = _count(_is_not_finite, carry.learner) <= carry.infinite
        sound &= _count(jnp.isnan, carry.learner) == 0
        if carry.fault is not None:
            sound &= carry.fault[1] == 0
        return jax.tree.map(lambda x: jnp.where(sound, x, jnp.nan), readings)


def _is_not_finite(x: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    return ~jnp.isfinite(x)


def _count(test: Any, state: Any) -> Int[Array, ""]:
    floats = filter(eqx.is_inexact_array, jax.tree.leaves(state))
    return sum((test(leaf).sum(dtype=jnp.int32) for leaf in floats), jnp.int32(0))


def checked_first_state(learner: Learner, state: Any) -> Any:
    """`state` as arrays, or an error while tracing."""
    for leaf in jax.tree.leaves(state):
        if not eqx.is_array_like(leaf) or jax.dtypes.issubdtype(
            jnp.asarray(leaf).dtype, jax.dtypes.prng_key
        ):
            raise TypeError(
                f"{learner.name}.init must return only arrays and numbers, in tuples, dicts or "
                f"NamedTuples; got {leaf!r}. Keep no random key: round.key is new in every round."
            )
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def checked_decision(learner: Learner, decision: Decision, problem: Problem) -> Decision:
    """`decision` with a float action, or an error while tracing."""
    K = problem.actions.K
    if not isinstance(decision, Decision) or jnp.shape(decision.action) != (K,):
        raise TypeError(
            f"{learner.name}.act must return Decision(action), where action is a 0/1 vector of "
            f"length K = {K}; got {decision!r}. For an arm's number use jax.nn.one_hot(arm, K)."
        )
    if decision.marginals is not None and jnp.shape(decision.marginals) != (K,):
        raise TypeError(
            f"{learner.name}.act must give K = {K} marginals, or none; got shape "
            f"{jnp.shape(decision.marginals)}."
        )
    return Decision(
        lax.stop_gradient(jnp.asarray(decision.action, float)), decision.marginals, decision.memo
    )


def checked_state(learner: Learner, before: Any, after: Any) -> Any:
    """`after`, or an error while tracing if it is not shaped like `before`."""
    after = jax.tree.map(jnp.asarray, after)
    old, new = (jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", s) for s in (before, after))
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise TypeError(
            f"{learner.name}.update must return a state with the shapes and dtypes that init "
            f"gave it: {old} became {new}. Make each array full-sized in init, and write 0.0 for "
            "a float."
        )
    return after
