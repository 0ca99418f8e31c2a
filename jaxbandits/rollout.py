"""One round, and a chunk of rounds over a batch of seeds. Pure functions, no I/O."""

import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits import ledger
from jaxbandits.environment import Environment
from jaxbandits.kernels import randomness
from jaxbandits.kernels.lanes import vmap_last
from jaxbandits.learners import Learner
from jaxbandits.problem import Decision, Problem, Round


class Carry(NamedTuple):
    """All that one seed takes from a round to the next."""

    learner: Any
    losses: Any
    ledger: ledger.Ledger


class Played(NamedTuple):
    """What happened in one round."""

    context: Float[Array, " d"]
    action: Float[Array, " K"]
    loss: Float[Array, " K"]


class Game(eqx.Module):
    """A resolved learner in an environment. The methods are written for one seed."""

    env: Environment
    problem: Problem
    learner: Learner

    def start(self, seed: UInt32[Array, ""]) -> Carry:
        state = self.learner.init(self.problem, randomness.source(seed, randomness.LEARNER_INIT).key())
        instance = self.env.losses.init(randomness.source(seed, randomness.INSTANCE).key())
        return jax.tree.map(jnp.asarray, Carry(state, instance, ledger.open_ledger(self.env)))

    def _draw_counts(self) -> dict[int, int]:
        return {
            randomness.CONTEXTS: self.env.contexts.draws,
            randomness.LOSSES: self.env.losses.draws(self.env.contexts),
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

    def play(
        self, seed: UInt32[Array, ""], t: Int[Array, ""], carry: Carry, uniforms: Float[Array, " draws"]
    ) -> tuple[Carry, Played]:
        """Round t, counted from 1."""
        env, problem, learner = self.env, self.problem, self.learner
        for_context, for_losses, for_learner = self.shares(uniforms)

        context = env.contexts.sample(for_context)
        means = env.losses.mean(carry.losses, t, context)
        losses = env.losses.sample(carry.losses, t, context, env.contexts, for_losses)

        round = Round(t, context, for_learner, randomness.source(seed, randomness.LEARNER, t))
        decision = checked_decision(learner, learner.act(problem, carry.learner, round), problem)
        state = learner.update(problem, carry.learner, round, learner.observe(decision, losses))

        # Marginals that are not finite mean that the draw was garbage: let that reach the regret.
        charged = decision.action + (0 if decision.marginals is None else 0 * decision.marginals)
        books = ledger.enter(env, carry.ledger, context, means, losses, charged)
        carry = Carry(checked_state(learner, carry.learner, state), carry.losses, books)
        return carry, Played(context.x, decision.action, losses)

    def read(self, seed: UInt32[Array, ""], carry: Carry) -> dict[str, Float[Array, "..."]]:
        """The ledger's readings so far, or NaN if the learner's state is not finite."""

        def sound(now: Array, first: Array) -> Bool[Array, ""]:
            return jnp.all(jnp.isfinite(now) | (now == first))  # `init` may use ∞ for "not yet"

        pairs = zip(*map(jax.tree.leaves, (carry.learner, self.start(seed).learner)), strict=True)
        checks = [sound(now, first) for now, first in pairs if eqx.is_inexact_array(now)]
        readings = ledger.read(self.env, carry.ledger)
        return jax.tree.map(lambda x: jnp.where(jnp.all(jnp.array(checks)), x, jnp.nan), readings)


def checked_decision(learner: Learner, decision: Decision, problem: Problem) -> Decision:
    """`decision` with a float action, or an error while tracing."""
    K = problem.actions.K
    if not isinstance(decision, Decision) or jnp.shape(decision.action) != (K,):
        raise TypeError(
            f"{learner.name}.act must return Decision(action), where action is a 0/1 vector of "
            f"length K = {K}; got {decision!r}. For an arm's number use jax.nn.one_hot(arm, K)."
        )
    return Decision(jnp.asarray(decision.action, float), decision.marginals, decision.memo)


def checked_state(learner: Learner, before: Any, after: Any) -> Any:
    """`after`, or an error while tracing if it is not shaped like `before`."""
    after = jax.tree.map(jnp.asarray, after)
    old, new = (jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", s) for s in (before, after))
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise TypeError(
            f"{learner.name}.update must return a state with the shapes and dtypes that init "
            f"gave it: {old} became {new}."
        )
    return after


def start(game: Game, seeds: UInt32[Array, " seeds"]) -> Carry:
    """The first carry of a batch. Here and below, every array has the seeds on its last axis."""
    return vmap_last(game.start)(seeds)


def advance(
    game: Game,
    seeds: UInt32[Array, " seeds"],
    carry: Carry,
    stops: Int[Array, " slots"],
    used: Int[Array, ""],
    history_length: int = 0,
) -> tuple[Carry, dict[str, Float[Array, "slots *shape seeds"]], Played | None]:
    """Play from round stops[0] + 1 to stops[used], reading the regrets at each stop on the way.

    The loop bounds are traced, so one program serves every horizon and chunk length. With a
    `history_length`, which no chunk may exceed, each round's `Played` is returned too.
    """

    def draw(t: Int[Array, ""]) -> Float[Array, "draws seeds"]:
        return vmap_last(lambda seed: game.draw(seed, t))(seeds)

    def one_round(t: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
        carry, uniforms, history = loop
        play = vmap_last(lambda seed, carry, uniforms: game.play(seed, t, carry, uniforms))
        carry, played = play(seeds, carry, uniforms)
        if history is not None:
            history = jax.tree.map(lambda h, x: h.at[t - stops[0] - 1].set(x), history, played)
        # Drawn a round ahead: otherwise the compiler repeats the cipher inside each consumer.
        return carry, draw(t + 1), history

    def one_stop(i: Int[Array, ""], loop: tuple[Any, ...]) -> tuple[Any, ...]:
        inner, readings = loop
        inner = lax.fori_loop(stops[i - 1] + 1, stops[i] + 1, one_round, inner)
        return inner, jax.tree.map(lambda r, x: r.at[i].set(x), readings, read(seeds, inner[0]))

    read = jax.jit(vmap_last(game.read))
    blank = jax.tree.map(lambda x: jnp.zeros((len(stops), *x.shape)), read.eval_shape(seeds, carry))
    history = None
    if history_length:
        widths = (game.env.contexts.d, game.env.actions.K, game.env.actions.K)
        history = Played(*(jnp.zeros((history_length, n, len(seeds))) for n in widths))
    first = (carry, draw(stops[0] + 1), history), blank
    with jax.default_matmul_precision("highest"):
        (carry, _, history), readings = lax.fori_loop(jnp.int32(1), used + 1, one_stop, first)
    return carry, readings, history
