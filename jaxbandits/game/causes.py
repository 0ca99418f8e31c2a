"""Why a seed fails, and the tests that find it out in each round."""

import enum
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.game import sleep
from jaxbandits.game.environment import Environment
from jaxbandits.game.ledger import Shown
from jaxbandits.identity import parts
from jaxbandits.kernels.sampling import forbidding
from jaxbandits.problem import Decision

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


def of_decision(env: Environment, shown: Shown, decision: Decision, checks_actions: bool) -> Tests:
    """With `checks_actions`, the learner is the user's."""
    action, actions = decision.action, env.actions
    tests = {Cause.DECISION: is_not_finite(action, decision.marginals)}
    is_legal = jnp.bool_(True)
    if checks_actions:
        is_legal = actions.contains(action)
        is_legal = is_legal if shown.skipped is None else is_legal | shown.skipped
    if not parts.is_ours(type(actions)):
        is_legal &= actions.is_vector(action)
    tests[Cause.ILLEGAL] = ~is_legal
    if shown.available is not None:
        tests[Cause.ASLEEP] = sleep.uses_sleeper(action, shown.available)
    if parts.foreign(actions):
        beats = beats_minimiser(actions, shown.means, shown.means, action, shown.available)
        tests[Cause.INEXACT] = beats if shown.skipped is None else beats & ~shown.skipped
    return tests


def beats_minimiser(
    actions: ActionSet,
    costs: Float[Array, " K"],
    means: Float[Array, " K"],
    action: Float[Array, " K"],
    available: Bool[Array, " K"] | None = None,
) -> Bool[Array, ""]:
    """Whether `action` loses less under `means` than the best for `costs` does, beyond rounding."""
    change = action - actions.minimise(forbidding(costs, available))
    return means @ change < -100 * jnp.finfo(means.dtype).eps * (jnp.abs(means) @ jnp.abs(change))


def of_state(state: Any) -> Tests:
    is_small = sum(x.size for x in _floats(state)) <= _MOST_SCANNED
    return {Cause.STATE: holds_nan(state)} if is_small else {}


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
