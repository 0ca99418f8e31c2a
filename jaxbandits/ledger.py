"""The running sums from which regret is read. Their size does not depend on the horizon."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxbandits.contexts import Context, FiniteContexts
from jaxbandits.environment import Environment
from jaxbandits.kernels.linalg import compensated_add, compensated_total


class Ledger(NamedTuple):
    """Compensated sums for one seed.

    Attributes:
        totals: The regret, and the realised loss of the actions played.
        by_context: The realised loss of each sub-action in each context, if they are finite.
    """

    totals: Float[Array, "2 2"]
    by_context: Float[Array, "contexts 2 K"] | None


def open_ledger(env: Environment) -> Ledger:
    by_context = None
    if isinstance(env.contexts, FiniteContexts):
        by_context = jnp.zeros((env.contexts.distinct, 2, env.actions.K))
    return Ledger(jnp.zeros((2, 2)), by_context)


def enter(
    env: Environment,
    ledger: Ledger,
    context: Context,
    means: Float[Array, " K"],
    losses: Float[Array, " K"],
    action: Float[Array, " K"],
) -> Ledger:
    """Add one round."""
    gap = means @ (action - env.actions.minimise(means))
    totals = compensated_add(ledger.totals, jnp.stack([gap, losses @ action]))
    by_context = ledger.by_context
    if by_context is not None:
        row = env.contexts.group(context.index)
        updated = compensated_add(by_context[row], losses)
        by_context = lax.dynamic_update_index_in_dim(by_context, updated, row, 0)
    return Ledger(totals, by_context)


def read(env: Environment, ledger: Ledger) -> dict[str, Float[Array, ""]]:
    """The regret and the realised loss so far and, for finite contexts, the hindsight regret."""
    regret, paid = ledger.totals.T
    readings = {"regret": regret.sum(), "loss": paid.sum()}
    if ledger.by_context is not None:
        best = jax.vmap(env.actions.minimise)(ledger.by_context[:, 0])
        terms = (ledger.by_context.swapaxes(0, 1) * best).reshape(2, -1)
        readings["hindsight_regret"] = (paid - compensated_total(terms)).sum()
    return readings
