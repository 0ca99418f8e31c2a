"""Finds the usual mistakes in a learner, or in an action set."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.actions import ActionSet, Arms
from jaxbandits.contexts import Finite
from jaxbandits.game import environment
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Carry, Game
from jaxbandits.kernels import careful
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.losses import Linear
from jaxbandits.results import faults
from jaxbandits.runner import program as programs
from jaxbandits.runner.study import simulate
from jaxbandits.runner.tracing import DRAWS_IN_INIT
from jaxbandits.support import checks
from jaxbandits.support.alerts import AssumptionWarning, RunWarning
from jaxbandits.testing import laws, sets
from jaxbandits.testing.frequencies import DRAWS, disagree

_SEEDS, _MOMENTS = 8, 6


class LearnerError(AssertionError):
    """What `check_learner` found, and how to mend it."""


@on_host()
@careful.eagerly()
def check_actions(actions: ActionSet) -> None:
    """Raise an `ActionSetError` for the first method that disagrees with the others.

    `minimise` must compile, and lose to no action known. Each law's draws must be actions, with the
    moments that it states, and each projection must be stationary. A set that lists its actions,
    or has at most 12 sub-actions, is held to enumeration too.
    """
    checks.instance("actions", actions, ActionSet, "jb.actions.Oracle(K, m, minimise)")
    subject = sets.Subject(actions)
    for check in (
        sets.check_minimisers,
        sets.check_list,
        sets.check_cover_and_span,
        laws.check_laws,
    ):
        check(subject)


@careful.eagerly()
def check_learner(learner: Learner, env: Environment | None = None, *, horizon: int = 300) -> None:
    """Raise a `LearnerError` for the first mistake found.

    It looks for Python control flow on traced values, random numbers from outside JAX, a state that
    changes shape or dtype, an action outside the set, a state that goes non-finite, and marginals
    that disagree with the draws. By default the environment has four arms and five contexts: pass
    your own to try others. If that one goes non-finite itself, the error is a `FloatingPointError`.
    """
    checks.instance("learner", learner, Learner, "MyLearner()")
    env = _small_environment() if env is None else environment.checked(env)
    env.require_losses("check_learner")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AssumptionWarning)
            warnings.simplefilter("ignore", RunWarning)
            result = simulate(
                env,
                learner,
                horizon=horizon,
                seeds=_SEEDS,
                workers=1,
                progress=False,
                record=horizon,
                history=True,
                traces=True,
            )
    except TypeError as error:
        hint = " round.context.features is None here: to read it, pass an env with ArmFeatures."
        is_likely = "NoneType" in str(error) and not env.contexts.per_arm
        raise LearnerError(str(error) + hint * is_likely) from error

    if blame := faults.of_environment(found := result._records[0].arrays.get(faults.FAULT)):
        raise FloatingPointError(blame)
    if blame := faults.of_sleeper(found):
        raise LearnerError(f"{learner.name}: {blame}")
    actions = result.history.action.values[0]  # type: ignore[union-attr]
    broken = ~np.isfinite(result.regret.values[0])
    if broken.any():
        t, seed = np.argwhere(broken.T)[0]
        action = actions[seed, t]
        if not env.actions.contains(jnp.asarray(action)):
            raise LearnerError(
                f"{learner.name}.act played {action} in round {t + 1} of seed {seed}, which is "
                f"not in the action set {env.actions}. Take it from "
                "problem.actions.minimise(costs), or sample one of that set's laws."
            )
        raise LearnerError(
            f"{learner.name}'s state or marginals went non-finite in round {t + 1} of seed "
            f"{seed}. Look for a division by zero or an overflowing exp, with "
            f"jb.testing.run_eagerly(env, learner, horizon={horizon}, seed={seed})."
        )
    if not isinstance(learner, FromNumPy):
        problem = env.problem(horizon)
        program, arrays = programs.split(Game(env, problem, learner.resolve(problem)))
        if program.code is not None and DRAWS_IN_INIT in program.code.reach.doubts:
            raise LearnerError(f"{learner.name}.init {checks.FROZEN_DRAW_HINT}")
        _check_marginals(learner.name, program, arrays, horizon)


def _small_environment() -> Environment:
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(3), size=5)
    return Environment(
        Finite(points),
        Arms(4),
        Linear(rng.uniform(0.1, 0.3, (3, 4)) + [0, 0.1, 0.2, 0.05], noise=0.1),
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
            f"{drawn[wrong[0]].round(3)} over {DRAWS:,} draws. Give the marginals of the law "
            "that you sample, exploration included, and draw only from round.uniforms or "
            "round.key. Marginals are a mean of actions, so on m-sets they sum to m."
        )


@programs.compiled
def _frequencies(
    program: programs.Program, arrays: list[Any], stops: Array
) -> Float[Array, "2 rounds K"] | None:
    """At some rounds of one run: the mean action and marginals, over the learner's draws."""
    game, seed = program.game(arrays), jnp.uint32(0)

    def at_stop(carry: Carry, span: tuple[Array, Array]) -> tuple[Carry, Any]:
        carry = lax.fori_loop(
            *span, lambda t, carry: game.play(seed, t, carry, game.draw(seed, t))[0], carry
        )
        t = span[1]
        shown = game.show(t, carry, game.draw(seed, t))
        decisions = jax.vmap(
            lambda other: game.respond(other, t, carry, game.draw(other, t), shown)[1]
        )(jnp.arange(DRAWS, dtype=jnp.uint32))
        return carry, None if decisions.marginals is None else jnp.stack(
            [decisions.action.mean(0), decisions.marginals.mean(0)]
        )

    means = lax.scan(at_stop, game.start(seed), (stops[:-1], stops[1:]))[1]
    return None if means is None else means.swapaxes(0, 1)
