"""How a seed ends: the stopping rules, and the metrics of what the learner recommends."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.game import causes, contract, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.rounds import World
from jaxbandits.kernels import randomness
from jaxbandits.learners import Learner
from jaxbandits.metrics import COMPARATOR, Metric
from jaxbandits.problem import Problem, Step
from jaxbandits.support import text


class _Values(dict):
    """What `Environment.stop` is given. Only the metrics that it asks for are computed."""

    def __init__(self, env: Environment, metrics: Mapping[str, Metric], states: Any) -> None:
        hidden = {"regret", COMPARATOR} if COMPARATOR in metrics else ()
        self._metrics = {name: one for name, one in metrics.items() if name not in hidden}
        self._env, self._states = env, states

    def __missing__(self, name: str) -> Any:
        if name not in self._metrics:
            raise ValueError(
                f"stop reads the metric {name!r}, which this environment does not have while it "
                f"plays. {text.nearest(str(name), self._metrics)}"
            )
        return regret.value(self._env, self._metrics, self._states, name)


def last_round(t: Int[Array, ""], stopped_in: Int[Array, ""] | None) -> Int[Array, ""]:
    return t if stopped_in is None else jnp.where(stopped_in > 0, stopped_in, t)


class Ending(NamedTuple):
    env: Environment
    problem: Problem
    learner: Learner

    def is_reached(self, metrics: Mapping[str, Metric], states: Any, step: Step) -> Bool[Array, ""]:
        """Whether the learner or the environment ends the seed after this round."""
        env, problem, learner = self
        by_learner = learner.stops and learner.stop(problem, step.state, step.t)
        by_env = env.stop is not None and env.stop(_Values(env, metrics, states))
        by_learner = contract.checked_flag(f"{learner.name}.stop", by_learner)
        return by_learner | contract.checked_flag("The environment's stop", by_env)

    def test_context(self, world: World, seed: UInt32[Array, ""], t: Int[Array, ""]) -> Context:
        """A new draw. The learner has already learnt from the context of round t."""
        source, contexts = randomness.source(seed, randomness.RECOMMENDATIONS, t), self.env.contexts
        return world.context or contexts.sample(source.uniforms(contexts.draws))

    def metrics(
        self, state: Any, world: World, seed: UInt32[Array, ""], t: Int[Array, ""], stopped_in: Any
    ) -> dict[str, Float[Array, ""]]:
        """After round t. A learner with a stopping rule has recommended nothing until it stops."""
        env, problem, learner = self
        found = {} if stopped_in is None else {"stopping_time": jnp.where(stopped_in, t, jnp.nan)}
        if not learner.recommends or env.log is not None:
            return found
        given = learner.recommend(problem, state, context := self.test_context(world, seed, t))
        action = contract.checked_action(f"{learner.name}.recommend", given, problem)
        means = jnp.asarray(env.losses.mean(world.losses, t, context), float)
        gap = env.cost.gap(means, action, action, best := env.cost.best(env.actions, means))
        is_wrong = gap > 2 * causes.rounding(env.cost, means, action, best)
        counts = env.actions.contains(action) & (stopped_in != 0 if learner.stops else True)
        both = {"simple_regret": gap, "error": is_wrong}
        return found | {name: jnp.where(counts, value, jnp.nan) for name, value in both.items()}
