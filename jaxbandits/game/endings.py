"""How a seed ends: the stopping rules, and the metrics of what the learner recommends."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.contexts import Context
from jaxbandits.game import causes, contract, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.rounds import World
from jaxbandits.kernels import randomness
from jaxbandits.learners import Learner
from jaxbandits.metrics import Metric
from jaxbandits.problem import Problem, Step
from jaxbandits.support import text


class _Values(dict):
    """What `Environment.stop` is given. Only the metrics that it asks for are computed."""

    def __init__(self, env: Environment, metrics: Mapping[str, Metric], states: Any) -> None:
        hidden = {"regret", regret.COMPARATOR} if regret.COMPARATOR in metrics else ()
        self._metrics = {name: one for name, one in metrics.items() if name not in hidden}
        self._env, self._states = env, states

    def __missing__(self, name: str) -> Any:
        if name not in self._metrics:
            raise ValueError(
                f"stop reads the metric {name!r}, which this environment does not have while it "
                f"plays. {text.nearest(str(name), self._metrics)}"
            )
        return self._metrics[name].read(self._env, self._states[name])


def stops(
    env: Environment,
    problem: Problem,
    learner: Learner,
    metrics: Mapping[str, Metric],
    states: dict[str, Any],
    step: Step,
) -> Bool[Array, ""]:
    """Whether the learner or the environment ends the seed after this round."""
    by_learner = learner.stops and learner.stop(problem, step.state, step.t)
    by_env = env.stop is not None and env.stop(_Values(env, metrics, states))
    return contract.checked_flag(f"{learner.name}.stop", by_learner) | contract.checked_flag(
        "The environment's stop", by_env
    )


def last_round(t: Int[Array, ""], stopped_in: Int[Array, ""] | None) -> Int[Array, ""]:
    return t if stopped_in is None else jnp.where(stopped_in > 0, stopped_in, t)


def test_context(
    env: Environment, world: World, seed: UInt32[Array, ""], t: Int[Array, ""]
) -> Context:
    """A new draw. The learner has already learnt from the context of round t."""
    source = randomness.source(seed, randomness.RECOMMENDATIONS, t)
    return world.context or env.contexts.sample(source.uniforms(env.contexts.draws))


def metrics(
    env: Environment,
    problem: Problem,
    learner: Learner,
    state: Any,
    world: World,
    seed: UInt32[Array, ""],
    t: Int[Array, ""],
    stopped_in: Int[Array, ""] | None,
) -> dict[str, Float[Array, ""]]:
    """After round t. A learner with a stopping rule has recommended nothing until it stops."""
    found = {} if stopped_in is None else {"stopping_time": jnp.where(stopped_in, t, jnp.nan)}
    if not learner.recommends or env.log is not None:
        return found
    context = test_context(env, world, seed, t)
    given = learner.recommend(problem, state, context)
    action = contract.checked_action(f"{learner.name}.recommend", given, problem)
    means = jnp.asarray(env.losses.mean(world.losses, t, context), float)
    best = env.cost.best(env.actions, means)
    counts = env.actions.contains(action) & (stopped_in != 0 if learner.stops else True)
    gap = env.cost.gap(means, action, action, best)
    is_wrong = gap > 2 * causes.rounding(env.cost, means, action, best)
    both = {"simple_regret": gap, "error": is_wrong}
    return found | {name: jnp.where(counts, value, jnp.nan) for name, value in both.items()}
