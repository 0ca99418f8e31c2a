"""Losses that jump between a few matrices Θ, within bounds that the user states."""

from collections.abc import Iterable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.losses.linear import round_counts
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class Piecewise(LossProcess):
    """Θ_t moves to the next of `thetas` after each of the rounds `after`.

    Learners are told the bounds `within`, which also set the noise. Let μ = xᵀΘ_t, and let c be a
    random variable with mean μ that equals either the lowest or the highest bound. The loss is μ +
    s (c − μ), where s ≤ 1 is the bounds' `noise_scale` divided by half their range. So on [0, 1]
    the losses are Bernoulli by default. If the bounds allow unbounded noise, the range is that of
    `within.usual`.

    Args:
        thetas: One Θ for each phase, of shape [phases, d, K], or [phases, d] on arm features.
        after: The rounds after which a switch happens, in non-decreasing order and one fewer than
            the phases.
        within: The `LossBounds` that learners are told, which every Θ must respect.

    >>> import jaxbandits as jb
    >>> losses = jb.losses.Piecewise([[[0, 1]], [[1, 0]]], [10], jb.losses.LossBounds(0, 1))
    >>> env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), losses)
    >>> jb.simulate(env, jb.learners.BestPolicy(), horizon=30, seeds=1).loss[0, 0, -1].item()
    10.0
    """

    thetas: Float[np.ndarray, "phases d *K"]
    after: Int[np.ndarray, " switches"]
    within: LossBounds
    stationary: ClassVar[bool] = False

    def __init__(
        self,
        thetas: Float[ArrayLike, "phases d *K"] | list,
        after: Iterable[int],
        within: LossBounds,
    ) -> None:
        self.thetas = checks.traceable_array("thetas", thetas, "phases, d, K", "phases, d")
        self.after = rounds = round_counts(after)
        falls = isinstance(rounds, np.ndarray) and np.any(np.diff(rounds) < 0)
        if len(rounds) != len(self.thetas) - 1 or falls:
            raise ValueError(
                f"after must hold {len(self.thetas) - 1} rounds that never fall, one fewer than "
                f"thetas; got {after}."
            )
        self.within = checks.instance("within", within, LossBounds, "jb.losses.LossBounds(0, 1)")
        within.typical.require_finite_range("Piecewise")

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("thetas[i]", self.thetas.shape[1:], contexts, actions)
        own, told = bounds_between(self.thetas, self.thetas, contexts), self.within
        pairs = {
            "lowest": (own.lowest, told.typical.lowest, -1),
            "highest": (own.highest, told.typical.highest, 1),
            "column_norm": (own.column_norm, told.column_norm, 1),
            "matrix_norm": (own.matrix_norm, told.matrix_norm, told.has_matrix_norm),
        }
        for name, (found, allowed, side) in pairs.items():
            size = checks.larger(told.typical.magnitude, own.column_norm)
            if checks.holds(side * (found - allowed) > 1e-6 * size):
                found, allowed = checks.known((found, allowed))
                raise ValueError(
                    f"thetas reach {found:g}, past the {name} of within, {allowed:g}. Widen it."
                )

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return self.within

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.asarray(self.thetas)[jnp.sum(t > jnp.asarray(self.after))]

    def draws(self, problem: Problem) -> int:
        return problem.actions.K

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " K"],
    ) -> Float[Array, " K"]:
        lowest, highest = self.within.typical.lowest, self.within.typical.highest
        means, width = self.mean(state, t, context), highest - lowest
        coins = jnp.where(uniforms * width < means - lowest, highest, lowest)
        share = jnp.minimum(2 * self.within.noise_scale / jnp.maximum(width, 1e-30), 1)
        return jnp.clip(share * coins + (1 - share) * means, lowest, highest)
