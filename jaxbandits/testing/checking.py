"""Finds the usual mistakes in a learner, an environment or an action set."""

import functools
import warnings
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits import instances
from jaxbandits.actions import ActionSet, Arms
from jaxbandits.contexts import Finite
from jaxbandits.feedback import FullInformation, Graph
from jaxbandits.game import declarations, environment, probes
from jaxbandits.game.causes import Cause
from jaxbandits.game.environment import Environment
from jaxbandits.game.overreading import TooFewUniforms
from jaxbandits.game.play import Carry, Game
from jaxbandits.game.precision import working_in
from jaxbandits.game.rollout import each_round
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.learners.base import cheapest_awake
from jaxbandits.learners.baselines import Idle
from jaxbandits.losses import Linear
from jaxbandits.problem import Decision, Problem, Round
from jaxbandits.result import Result
from jaxbandits.results import faults
from jaxbandits.runner import program as programs
from jaxbandits.runner.simulation import simulate
from jaxbandits.runner.tracing import DRAWS_IN_INIT
from jaxbandits.support import checks
from jaxbandits.support.alerts import AssumptionWarning, RunWarning
from jaxbandits.testing import distributions, sets
from jaxbandits.testing.frequencies import DRAWS, disagree

_SEEDS, _MOMENTS = 8, 6


class LearnerError(AssertionError):
    """What `check_learner` found, and how to fix it."""


@on_host()
@safe_jit.eagerly()
def check_actions(actions: ActionSet) -> None:
    """Raise an `ActionSetError` for the first method that disagrees with the others.

    `minimise` must compile, and no known action may cost less than the one that it returns. Each
    distribution's draws must be actions, and have the moments that the distribution states. Each
    projection must be a stationary point of its objective. If the set lists its actions, or has at
    most 12 sub-actions, the results are also compared with enumeration.
    """
    checks.instance("actions", actions, ActionSet, "jb.actions.Oracle(K, m, minimise)")
    subject = sets.Subject(actions)
    for check in (sets.check_minimisers, sets.check_list, sets.check_cover_and_span):
        check(subject)
    distributions.check_distributions(subject)


def check_environment(env: Environment, *, horizon: int = 1000) -> None:
    """Raise a `ValueError` if `env` violates something that it declares.

    It checks the loss bounds, the norms, the noise's scale, `stationary`, and that `sample` agrees
    with `mean`. It uses 32 times as many draws as `simulate` does before a run. It also plays at
    random for `horizon` rounds. That finds a part that reads more uniforms than its `draws` asks
    for, numbers that are not finite, and a minimiser that is not exact.
    """
    environment.checked(env).require_losses("check_environment")
    # The metrics may read the state of a particular learner.
    env = env.replace(metrics=None, stop=None)
    result = _quiet_run(env, _AtRandom(), horizon, seeds=64)
    with working_in(result.runs[0].precision == "float64", env), safe_jit.eagerly():
        sizes = 4 * declarations.SITUATIONS, 32 * declarations.DRAWN_LOSSES
        declarations.require_true(env, env.problem(horizon), *sizes)
    if result.failed_seeds:
        raise ValueError(_explanation(result))


class _AtRandom(Idle):
    """A learner that plays at random. It needs only `minimise`, so it works on every action set."""

    handles_delay: ClassVar[bool | None] = True

    def draws(self, problem: Problem) -> int:
        return problem.actions.K

    def act(self, problem: Problem, state: None, round: Round) -> Decision:
        return Decision(cheapest_awake(problem, round, round.uniforms))


def _quiet_run(env: Environment, learner: Learner, horizon: int, **options: Any) -> Result:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)
        warnings.simplefilter("ignore", RunWarning)
        return simulate(env, learner, horizon=horizon, workers=1, progress=False, **options)


def _explanation(result: Result) -> str:
    return faults.explanation(result._parts[None], result.runs[0], result._records[0])


@safe_jit.eagerly()
def check_learner(learner: Learner, env: Environment | None = None, *, horizon: int = 300) -> None:
    """Raise a `LearnerError` for the first mistake found.

    It looks for Python control flow on traced values, random numbers from outside JAX, a state that
    changes shape or dtype, an action outside the set, NaN in the state, more uniforms read than
    `draws` asks for, and marginals that disagree with the draws.

    The default environment has four arms, and offers the feedback that the learner needs. It has
    five contexts, or no context if the learner defines `recommend`. Pass `env` to try another
    environment. If the environment itself fails, the error is a `FloatingPointError`.
    """
    checks.instance("learner", learner, Learner, "MyLearner()")
    env = _small_environment(learner) if env is None else environment.checked(env)
    env.require_losses("check_learner")
    try:
        options = {"record": horizon, "history": True, "traces": True}
        result = _quiet_run(env, learner, horizon, seeds=_SEEDS, **options)
    except (TypeError, TooFewUniforms) as error:
        hint = " round.context.features is None here: to read it, pass an env with ArmFeatures."
        is_likely = "NoneType" in str(error) and not env.contexts.per_arm
        raise LearnerError(str(error) + hint * is_likely) from error

    _, cause = faults.first(result._records[0].arrays.get(faults.FAULT))
    if faults.is_of_environment(cause):
        raise FloatingPointError(_explanation(result))
    if cause == Cause.ASLEEP:
        raise LearnerError(f"{learner.name}: {_explanation(result)}")
    actions = result.history.action.values[0]  # type: ignore[union-attr]
    broken = ~np.isfinite(result.loss.values[0])
    if broken.any():
        t, seed = np.argwhere(broken.T)[0]
        action = actions[seed, t]
        if np.isfinite(action).all() and not env.actions.contains(jnp.asarray(action)):
            raise LearnerError(
                f"{learner.name}.act played {action} in round {t + 1} of seed {seed}, which is "
                f"not in the action set {env.actions}. Take it from "
                "problem.actions.minimise(costs), or sample one of that set's distributions."
            )
        raise LearnerError(
            f"{learner.name} went non-finite in round {t + 1} of seed {seed}. "
            f"{_explanation(result)} Look at it with "
            f"jb.testing.run_eagerly(env, learner, horizon={horizon}, seed={seed})."
        )
    if not isinstance(learner, FromNumPy):
        problem = env.problem(horizon)
        program, arrays = programs.split(Game(env, problem, learner.resolve(problem)))
        if program.code is not None and DRAWS_IN_INIT in program.code.untracked:
            raise LearnerError(f"{learner.name}.init {checks.FROZEN_DRAW_HINT}")
        _check_marginals(learner.name, program, arrays, horizon)


def _small_environment(learner: Learner) -> Environment:
    rng, kind, means = np.random.default_rng(0), learner.feedback, np.array([0.2, 0.5, 0.6, 0.3])
    if kind == "cascade":
        return instances.cascade(means, 2)
    if kind == "duel":
        return instances.duels(0.5 + means - means[:, None])
    models: Any = {"graph": Graph(np.tri(4)), "full_information": FullInformation()}
    if learner.recommends:
        return instances.bernoulli_arms(means.tolist()).replace(feedback=models.get(kind, "semi"))
    points = rng.dirichlet(np.ones(3), size=5)
    return Environment(
        Finite(points),
        Arms(4),
        Linear(rng.uniform(0.1, 0.3, (3, 4)) + [0, 0.1, 0.2, 0.05], noise=0.1),
        models.get(kind, "semi"),
    )


def _check_marginals(name: str, program: programs.Program, arrays: list[Any], horizon: int) -> None:
    rounds = np.unique(np.geomspace(1, horizon, _MOMENTS).astype(np.int32))
    compared = _frequencies(program, arrays, np.append(np.int32(1), rounds))
    if compared is None:
        return
    drawn, stated = np.asarray(compared, float)
    if len(wrong := np.flatnonzero(disagree(drawn, stated).any(1))):
        raise LearnerError(
            f"{name}'s marginals disagree with its draws. In round "
            f"{rounds[wrong[0]]} it states {stated[wrong[0]].round(3)}, and plays "
            f"{drawn[wrong[0]].round(3)} over {DRAWS:,} draws. Give the marginals of the "
            "distribution that you sample, exploration included, and draw only from round.uniforms "
            "or round.key. Marginals are a mean of actions, so on m-sets they sum to m."
        )


@programs.compiled
def _frequencies(
    program: programs.Program, arrays: list[Any], stops: Array
) -> Float[Array, "2 rounds K"] | None:
    """At some rounds of one run: the mean action and marginals, over the learner's draws."""
    game, seed = program.game(arrays), jnp.uint32(0)

    def at_stop(carry: Carry, span: tuple[Array, Array]) -> tuple[Carry, Any]:
        play = functools.partial(game.play, seed)
        carry, _ = each_round(
            lambda t, at: (play(t, at[0])[0], None), span[0] - 1, span[1] - 1, (carry, None)
        )
        shown = game.rounds.show(carry.world, t := span[1], game.draw(seed, span[1]))
        decisions = probes.each_seed(
            lambda other: game.act(other, carry, shown, game.draw(other, t)).decision,
            jnp.arange(DRAWS, dtype=jnp.uint32),
        )
        return carry, None if decisions.marginals is None else jnp.stack(
            [decisions.action.mean(0), decisions.marginals.mean(0)]
        )

    means = lax.scan(at_stop, game.start(seed), (stops[:-1], stops[1:]))[1]
    return None if means is None else means.swapaxes(0, 1)
