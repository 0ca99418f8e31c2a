"""Why a seed fails, and the tests that find it out in each round."""

import enum
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.costs import Cost
from jaxbandits.game import regret, sleep
from jaxbandits.game.environment import Environment
from jaxbandits.identity import parts
from jaxbandits.problem import Step

_MOST_SCANNED = 1024  # entries of a state in each round. A larger one waits for a recorded round.


class Cause(enum.IntEnum):
    """Stores keep these numbers."""

    NONE = 0
    CONTEXTS = 1
    LOSSES = 2
    DECISION = 3
    SUMS = 4
    ASLEEP = 5
    SPENT = 6
    ILLEGAL = 7
    STATE = 8
    BOUNDS = 9
    NOT_STATIONARY = 10
    INEXACT = 11
    NORM = 12


Tests = dict[Cause, Bool[Array, ""]]
"""Whether each cause has struck. The first that has is blamed."""


def is_not_finite(*arrays: Any) -> Bool[Array, ""]:
    return ~jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(arrays)]).all()


def holds_nan(state: Any) -> Bool[Array, ""]:
    """An infinity is no fault: it may mark an arm that is out, or one not yet played."""
    return jnp.array([jnp.isnan(x).any() for x in _floats(state)], bool).any()


def _floats(state: Any) -> list[Array]:
    return list(filter(eqx.is_inexact_array, jax.tree.leaves(state)))


def of_decision(env: Environment, step: Step, checks_actions: bool) -> Tests:
    """With `checks_actions`, the learner is the user's."""
    action, actions = step.action, env.actions
    skipped = jnp.bool_(False) if step.skipped is None else step.skipped
    tests = {Cause.DECISION: is_not_finite(action, step.decision.marginals)}
    is_legal = actions.contains(action) | skipped if checks_actions else jnp.bool_(True)
    if not parts.is_builtin(type(actions)):
        is_legal &= actions.is_vector(action)
    tests[Cause.ILLEGAL] = ~is_legal
    if env.sleeps:
        tests[Cause.ASLEEP] = sleep.uses_sleeper(action, step.available)
    if parts.user_defined([actions, env.cost]) and env.log is None:
        best = regret.best_action(env, step, step.means)
        is_wrong = beats(env.cost, step.means, action, best)
        if not env.cost.is_additive:
            is_wrong |= ~actions.contains(best) | sleep.uses_sleeper(best, step.available)
        tests[Cause.INEXACT] = is_wrong & ~skipped
    return tests


def rounding(
    cost: Cost, means: Float[Array, " K"], action: Float[Array, " K"], other: Float[Array, " K"]
) -> Float[Array, ""]:
    """The size of one rounding error in the gap between two actions."""
    size = jnp.abs(means) @ jnp.abs(action - other)
    if not cost.is_additive:
        size = jnp.abs(cost.of(means, action, action)) + jnp.abs(cost.of(means, other, other))
    return jnp.finfo(means.dtype).eps * size


def beats(
    cost: Cost, means: Float[Array, " K"], action: Float[Array, " K"], other: Float[Array, " K"]
) -> Bool[Array, ""]:
    """Whether `action` costs less than the `other` under `means`, well beyond rounding."""
    return cost.gap(means, action, action, other) < -100 * rounding(cost, means, action, other)


def of_sums(env: Environment, metrics: dict[str, Any]) -> Tests:
    names = "loss", "regret" if env.losses.stationary else "dynamic_regret"
    return {Cause.SUMS: is_not_finite([metrics[name][0] for name in names if name in metrics])}


def of_state(state: Any, is_users: bool) -> Tests:
    is_small = sum(x.size for x in _floats(state)) <= _MOST_SCANNED
    return {Cause.STATE: holds_nan(state)} if is_users and is_small else {}


def first(
    tests: Tests, t: Int[Array, ""], failed_in: Int[Array, ""], cause: Int[Array, ""]
) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """The round and the cause of the first failure, after round t's tests.

    NaN in a state may pass, as 0/0 does when an arm is first played, so that cause is not final.
    """
    found = jnp.int32(Cause.NONE)
    for name, has_struck in reversed(tests.items()):
        found = jnp.where(has_struck, jnp.int32(name), found)
    stays = (cause == found) | ((cause != int(Cause.NONE)) & (cause != int(Cause.STATE)))
    return jnp.where(stays, failed_in, t * (found > 0)), jnp.where(stays, cause, found)
