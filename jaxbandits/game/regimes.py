"""The quantities in which the bounds of Kuroki et al. (2023) are stated."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, FiniteContexts
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.losses import LossProcess
from jaxbandits.losses.base import summed_theta
from jaxbandits.problem import Problem

_BLOCK = 4096


class Regime(NamedTuple):
    """One seed's environment over a horizon. The sums are over that seed's own draws.

    Attributes:
        kind: "stochastic", "corrupted" or "adversarial".
        smallest_gap: Δ_min between the two best actions, before corruption; None if adversarial.
            For continuous contexts it is the least of 4,096 samples, and so an upper bound.
        corruption: C, the budget spent; None if adversarial.
        best_loss: L*, the summed mean loss of the best policy.
        second_moment: Λ* for the best policy and the zero predictor: its summed squared loss.
            A run's own Λ* is the trace "prediction_error" of MWU-LC.
    """

    kind: str
    smallest_gap: float | None
    corruption: float | None
    best_loss: float
    second_moment: float


@safe_jit.eagerly()
@safe_jit.retraced
def describe(problem: Problem, losses: LossProcess, seed: UInt32[Array, ""]) -> Regime:
    if losses.adaptive:
        raise ValueError(
            "An adaptive adversary's losses depend on the learner: simulate one, and read "
            "result.loss."
        )
    horizon = int(problem.horizon)
    state = losses.init(problem, randomness.source(seed, randomness.INSTANCE).key())
    theta = summed_theta(losses, state, horizon)

    def context(t: Int[Array, ""]) -> Context:
        source = randomness.source(seed, randomness.CONTEXTS, t * problem.contexts.is_fresh)
        order = problem.contexts.order(randomness.source(seed, randomness.CONTEXTS))
        return problem.contexts.in_round(order, t, source.uniforms(problem.contexts.draws))

    def one_round(t: Int[Array, ""]) -> Float[Array, " 2"]:
        seen, source = context(t), randomness.source(seed, randomness.LOSSES, t)
        means = losses.mean(state, t, seen)
        best = problem.actions.minimise(means if theta is None else seen.x @ theta)
        drawn = losses.sample(problem, state, t, seen, source.uniforms(losses.draws(problem)))
        return jnp.stack([means @ best, (drawn @ best) ** 2]) * (t <= horizon)

    block, rounds = safe_jit.jit(jax.vmap(one_round)), np.arange(1, _BLOCK + 1, dtype=np.int32)
    sums = sum(
        np.asarray(block(rounds + first), float).sum(0) for first in range(0, horizon, _BLOCK)
    )
    if (clean := losses.uncorrupted(horizon)) is None:
        return Regime("adversarial", None, None, *sums.tolist())  # type: ignore[union-attr]

    listed = cast(FiniteContexts, problem.contexts)

    def gap(i: Int[Array, ""]) -> Float[Array, ""]:
        seen = listed.row(i) if listed.is_finite else context(i)
        return _gap(problem.actions, clean[0].mean(state, jnp.int32(1), seen))

    count = listed.count if listed.is_finite else _BLOCK
    smallest = float(lax.map(gap, jnp.arange(count, dtype=jnp.int32), batch_size=64).min())
    return Regime("corrupted" if clean[1] else "stochastic", smallest, clean[1], *sums.tolist())  # type: ignore[union-attr]


def _gap(actions: ActionSet, costs: Float[Array, " K"]) -> Float[Array, ""]:
    """The second best action differs from the best in some entry: force each the other way."""
    best = actions.minimise(costs)
    forces = jnp.diag((2 * best - 1) * (2 * jnp.abs(costs).sum() + 1))
    # Where costs may not be negative, no action holds another, so forcing out is enough.
    changes = jax.vmap(actions.minimise)(costs + actions.admissible(forces)) - best
    return jnp.where(jnp.any(changes != 0, axis=1), changes @ costs, jnp.inf).min()
