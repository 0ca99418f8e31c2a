"""The environment's half of each round: simulated, or replayed from a log."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.game import causes, declarations, regret, sleep
from jaxbandits.game.causes import Cause, Tests
from jaxbandits.game.environment import Environment
from jaxbandits.kernels import randomness
from jaxbandits.kernels.trees import as_wide_as
from jaxbandits.losses.base import first_state
from jaxbandits.losses.log import BY_BLOCK, TREND, LossByBlock, LossTrend
from jaxbandits.metrics import Metric
from jaxbandits.problem import Problem, Step

Uniforms = dict[int, Float[Array, " _"]]
"""One round's uniforms, by their streams."""

Propose = Callable[[Step], Float[Array, " K"]]
"""The action that the learner would play in a round."""


class World(NamedTuple):
    """What one seed's environment takes from a round to the next.

    Attributes:
        losses: The state of the loss process.
        context: The seed's own, if it keeps one.
        order: What fixes the order of the contexts, if they are not independent draws.
        first_losses: The first state of `losses`, if that changes and the means must not.
    """

    losses: Any
    context: Context | None = None
    order: Any = None
    first_losses: Any = None


class Simulated:
    """Draws each round's context, its losses, and what is awake."""

    passes_over = False

    def __init__(self, env: Environment, problem: Problem) -> None:
        self.env, self.problem = env, problem

    def draws(self) -> dict[int, int]:
        env = self.env
        return {
            randomness.CONTEXTS: env.contexts.draws * env.contexts.is_fresh,
            randomness.LOSSES: env.losses.draws(self.problem),
            randomness.AVAILABLE: env.actions.K * (env.available is not None),
        }

    def metrics(self, hindsight: bool, recorded: Any) -> dict[str, Metric]:
        return regret.metrics(self.env, self.problem, hindsight, recorded)

    def start(self, seed: UInt32[Array, ""]) -> World:
        contexts, losses = self.env.contexts, self.env.losses
        state = first_state(losses, self.problem, seed)
        source = randomness.source(seed, randomness.CONTEXTS)
        own = None if contexts.is_fresh else contexts.sample(source.uniforms(contexts.draws))
        first = state if losses.stationary and losses.adaptive else None
        return World(state, own, contexts.order(source), first)

    def show(self, world: World, t: Int[Array, ""], uniforms: Uniforms) -> Step:
        """Round t, before the learner acts."""
        env, for_context = self.env, uniforms[randomness.CONTEXTS]
        context = world.context or env.contexts.in_round(world.order, t, for_context)
        step = self._in_context(world, t, context, uniforms)
        if env.available is None:
            return step
        awake = sleep.awake(env.available, t, uniforms[randomness.AVAILABLE])
        return step._replace(available=awake, skipped=sleep.leaves_no_action(env.actions, awake))

    def _in_context(
        self, world: World, t: Int[Array, ""], context: Context, uniforms: Uniforms
    ) -> Step:
        process, state, K = self.env.losses, world.losses, self.env.actions.K
        means = jnp.asarray(process.mean(state, t, context), float)
        drawn = process.sample(self.problem, state, t, context, uniforms[randomness.LOSSES])
        if {means.shape, (losses := jnp.asarray(drawn, float)).shape} != {(K,)}:
            raise TypeError(
                f"{type(process).__name__} must give K = {K} losses a round; its mean has shape "
                f"{means.shape} and its sample {losses.shape}."
            )
        instance, theta = process.instance_of(state), process.theta(state, t)
        return Step(t, context, means, losses, jnp.ones(K, bool), instance, theta)

    def find(self, world: World, t: Int[Array, ""], uniforms: Uniforms, propose: Propose) -> World:
        """The world in which round t is played."""
        return world

    def after(self, world: World, step: Step) -> World:
        """An adaptive adversary sees the action."""
        state = self.env.losses.update(world.losses, step.context, step.action)
        return world._replace(losses=as_wide_as(world.losses, state))

    def tests(self, world: World, step: Step) -> Tests:
        first = world.losses if world.first_losses is None else world.first_losses
        return {
            Cause.CONTEXTS: causes.is_not_finite(step.context.x),
            Cause.LOSSES: causes.is_not_finite(step.theta, step.means, step.losses),
            **declarations.in_round(self.env, self.problem, first, step),
        }


class Replayed(Simulated):
    """Passes over a log's events until the learner would play as one of them did.

    The learner's draws stay the same meanwhile. That biases nothing, since for any draws and any
    context an event matches with the same probability.
    """

    passes_over = True

    @property
    def log(self) -> Any:
        return self.env.log

    def metrics(self, hindsight: bool, recorded: Any) -> dict[str, Metric]:
        return {"loss": regret.Loss(), BY_BLOCK: LossByBlock(), TREND: LossTrend()}

    def start(self, seed: UInt32[Array, ""]) -> World:
        return World(first_state(self.log, self.problem, seed))

    def show(self, world: World, t: Int[Array, ""], uniforms: Uniforms) -> Step:
        context = self.log.context(self.env.contexts, world.losses)
        step = self._in_context(world, t, context, uniforms)
        offered = self.log.available(world.losses)
        return step if offered is None else step._replace(available=offered)

    def tried(self, world: World, action: Float[Array, " K"]) -> tuple[World, Bool[Array, ""]]:
        """Whether the search ends at this event; and if not, the world at the next one."""
        cursor, ends = self.log.tried(world.losses, action)
        return World(cursor), ends

    def find(self, world: World, t: Int[Array, ""], uniforms: Uniforms, propose: Propose) -> World:
        def attempt(loop: tuple[World, Array]) -> tuple[World, Array]:
            return self.tried(loop[0], propose(self.show(loop[0], t, uniforms)))

        return lax.while_loop(lambda loop: ~loop[1], attempt, (world, jnp.bool_(False)))[0]

    def tests(self, world: World, step: Step) -> Tests:
        return {Cause.SPENT: self.log.is_spent(world.losses)} | super().tests(world, step)


def of(env: Environment, problem: Problem) -> Simulated:
    return (Simulated if env.log is None else Replayed)(env, problem)
