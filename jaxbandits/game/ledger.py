"""The running sums from which regret is read. Their size does not depend on the horizon.

Regret at round t is against the best policy for rounds 1 to t, π(x) = argmin_A xᵀ(Σ_s Θ_s) A. For
stationary losses that policy never changes, and each round adds its gap. Otherwise finite contexts
keep their mean losses apart, and continuous ones are played twice: the first pass finds Σ_s Θ_s at
each recorded round, and the second is charged against all those policies at once. Changing losses
with sleeping sub-actions are played twice too, and a policy takes its best action of those awake.
If what is awake changes with the round as well, it tells the policy about the losses. Σ_s Θ_s is
then kept for each phase, and weighted by its probability of leaving those sub-actions awake.

Dynamic regret is against each round's best action, and so under stationary losses the same.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.contexts import Context
from jaxbandits.contexts.finite import MOST_SUMMED_POINTS
from jaxbandits.game.environment import Environment
from jaxbandits.kernels.linalg import compensated_add, compensated_total
from jaxbandits.kernels.sampling import forbidding
from jaxbandits.problem import Problem


class Ledger(NamedTuple):
    """Compensated sums for one seed. Those that its environment does not need are None.

    Attributes:
        paid: For the actions played: their gaps if the losses are stationary, or else their mean
            losses; and their realised losses.
        losses: The realised loss of each sub-action in each context.
        means: The mean loss of each sub-action in each context.
        theta: Σ_s Θ_s, or that of each phase.
        comparators: That sum at each recorded round, from the first pass.
        regrets: The regret against each comparator.
        dynamic: The regret against each round's best action.
        skipped: The rounds in which no action was awake.
    """

    paid: Float[Array, "2 2"]
    losses: Float[Array, "contexts 2 K"] | None = None
    means: Float[Array, "contexts 2 K"] | None = None
    theta: Float[Array, "2 ..."] | None = None
    comparators: Float[Array, "recorded ..."] | None = None
    regrets: Float[Array, "2 recorded"] | None = None
    dynamic: Float[Array, " 2"] | None = None
    skipped: Int[Array, ""] | None = None


class Shown(NamedTuple):
    """The environment's half of a round.

    Attributes:
        available: The sub-actions that are awake, if any can sleep.
        skipped: Whether they leave no action.
        delay: By how many rounds the feedback will be late, if any can be.
        phase: One-hot, if the problem has `phases`; and `phase_weights` are those of what is awake.
    """

    context: Context
    theta: Float[Array, "d *K"] | None
    means: Float[Array, " K"]
    losses: Float[Array, " K"]
    available: Bool[Array, " K"] | None = None
    skipped: Bool[Array, ""] | None = None
    delay: Int[Array, ""] | None = None
    phase: Float[Array, " phases"] | None = None
    phase_weights: Float[Array, " phases"] | None = None


def sums_by_context(env: Environment) -> bool:
    """Whether each context has one best action, as hindsight regret needs."""
    return env.contexts.is_finite and env.available is None and env.log is None


def needs_two_passes(env: Environment) -> bool:
    return not (env.losses.stationary or sums_by_context(env))


def has_hindsight(env: Environment, problem: Problem) -> bool:
    """Whether the best action for the realised losses can be found, in bounded memory."""
    if not sums_by_context(env) or problem.has_inadmissible_losses:
        return False
    return env.losses.is_determined or env.contexts.distinct <= MOST_SUMMED_POINTS  # type: ignore[attr-defined]


def comparator_shape(problem: Problem) -> tuple[int, ...]:
    shape = problem.contexts.theta_shape(problem.actions.K)
    return shape if problem.phases is None else (len(problem.phases), *shape)


def open_ledger(
    env: Environment, problem: Problem, linear: bool, recorded: int, hindsight: bool
) -> Ledger:
    ledger, shape = Ledger(jnp.zeros((2, 2))), comparator_shape(problem)
    if env.available is not None:
        ledger = ledger._replace(skipped=jnp.int32(0))
    if not env.losses.stationary:
        ledger = ledger._replace(dynamic=jnp.zeros(2))
    if sums_by_context(env):
        by_context = jnp.zeros((env.contexts.distinct, 2, env.actions.K))  # type: ignore[attr-defined]
        ledger = ledger._replace(
            losses=by_context if hindsight and not env.losses.is_determined else None,
            means=None if env.losses.stationary else by_context,
        )
    if linear and not env.losses.stationary:
        ledger = ledger._replace(theta=jnp.zeros((2, *shape)))
    if needs_two_passes(env):
        if not linear:
            raise ValueError(
                f"{type(env.losses).__name__} is not stationary, so on continuous contexts, or "
                "with sleeping sub-actions, it must define theta: without it there is no best "
                "policy to compare with."
            )
        ledger = ledger._replace(
            comparators=jnp.zeros((recorded, *shape)), regrets=jnp.zeros((2, recorded))
        )
    return ledger


def enter(env: Environment, ledger: Ledger, shown: Shown, action: Float[Array, " K"]) -> Ledger:
    """Add one round. The action of a skipped one is zero."""
    context, theta, means, losses, available, skipped, _, phase, weights = shown

    def by_context(
        table: Float[Array, "contexts 2 K"] | None, term: Float[Array, " K"]
    ) -> Array | None:
        if table is None:
            return None
        row = env.contexts.group(context.index)  # type: ignore[attr-defined]
        return lax.dynamic_update_index_in_dim(table, compensated_add(table[row], term), row, 0)

    def gap(costs: Float[Array, " K"]) -> Float[Array, ""]:
        best = env.actions.minimise(forbidding(costs, available))
        return means @ (action - (best if skipped is None else best * ~skipped))

    mean = gap(means) if env.losses.stationary else means @ action
    ledger = ledger._replace(
        paid=compensated_add(ledger.paid, jnp.stack([mean, losses @ action])),
        losses=by_context(ledger.losses, losses),
        means=by_context(ledger.means, means),
    )
    if ledger.dynamic is not None:
        ledger = ledger._replace(dynamic=compensated_add(ledger.dynamic, gap(means)))
    if ledger.skipped is not None and skipped is not None:
        ledger = ledger._replace(skipped=ledger.skipped + skipped)
    if ledger.theta is not None and theta is not None:
        term = theta if phase is None else jnp.tensordot(phase, theta, 0)
        ledger = ledger._replace(theta=compensated_add(ledger.theta, term))
    if ledger.regrets is not None and (totals := ledger.comparators) is not None:
        totals = totals if weights is None else jnp.tensordot(weights, totals, (0, 1))
        gaps = jax.vmap(lambda total: gap(context.x @ total))(totals)
        ledger = ledger._replace(regrets=compensated_add(ledger.regrets, gaps))
    return ledger


def read(
    env: Environment, ledger: Ledger, recorded: Int[Array, ""], hindsight: bool
) -> dict[str, Float[Array, "..."]]:
    """The readings so far. `recorded` is this round's place among the recorded ones."""
    mean, realised = ledger.paid.T

    def against_best(
        paid: Float[Array, " 2"],
        table: Float[Array, "contexts 2 K"],
        costs: Float[Array, "contexts K"],
    ) -> Array:
        terms = table.swapaxes(0, 1) * jax.vmap(env.actions.minimise)(costs)
        return (paid - compensated_total(terms.reshape(2, -1))).sum()

    readings = {"regret": mean.sum(), "loss": realised.sum()}
    if env.log is not None:
        del readings["regret"]
    if ledger.dynamic is not None:
        readings["dynamic_regret"] = ledger.dynamic.sum()
    if ledger.skipped is not None:
        readings["skipped_rounds"] = ledger.skipped.astype(float)
    if ledger.losses is not None:
        readings["hindsight_regret"] = against_best(realised, ledger.losses, ledger.losses[:, 0])
    elif hindsight:
        readings["hindsight_regret"] = readings["regret"]  # which spares a sum for each context
    if ledger.means is not None:
        costs = ledger.means[:, 0]
        if ledger.theta is not None:
            costs = env.contexts.distinct_points() @ ledger.theta[0]  # type: ignore[attr-defined]
        readings["regret"] = against_best(mean, ledger.means, costs)
    if ledger.regrets is not None and ledger.theta is not None:
        readings |= {"regret": ledger.regrets.sum(0)[recorded], "comparator": ledger.theta[0]}
    return readings
