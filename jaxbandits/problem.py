"""What a learner may know, and the records that pass between it and the simulator."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts, MHot
from jaxbandits.kernels.randomness import Source


class LossBounds(eqx.Module):
    """Bounds that hold in every round.

    Attributes:
        magnitude: On the absolute loss of a sub-action, noise included.
        column_norm: R, on the norm of a column of Θ_t.
        matrix_norm: G, on the Frobenius norm of Θ_t.
    """

    magnitude: float
    column_norm: float
    matrix_norm: float


class Problem(eqx.Module):
    """All that a learner is told in advance.

    In `resolve` every field is concrete. In `init`, `act` and `update` the arrays and floats are
    traced, the horizon among them, so that one compiled program serves them all; sizes such as
    `contexts.d`, `actions.K` and `actions.m` stay Python integers.
    """

    contexts: Contexts
    actions: ActionSet
    horizon: float
    bounds: LossBounds

    def without_context(self) -> "Problem":
        """The problem as it looks to a learner whose context is always the number 1."""
        size = self.bounds.magnitude
        bounds = LossBounds(size, size, size * self.actions.K**0.5)
        return dataclasses.replace(self, contexts=MHot(1, 1), bounds=bounds)


class Round(eqx.Module):
    """What a learner sees before it acts.

    Attributes:
        t: The round's number on the learner's own clock, from 1.
        context: The context: `context.x`, and `context.index` if the contexts are finite.
        uniforms: As many fresh uniforms on [0, 1) as the learner's `draws` asked for.
    """

    t: Int[Array, ""]
    context: Context
    uniforms: Float[Array, " draws"]
    source: Source

    @property
    def key(self) -> PRNGKeyArray:
        """A fresh key for `jax.random`, the same in `act` and `update`. `uniforms` is faster."""
        return self.source.key()

    def without_context(self) -> "Round":
        return dataclasses.replace(self, context=Context(jnp.ones(1), jnp.int32(0)))


class Decision(eqx.Module):
    """What `act` returns.

    Attributes:
        action: The 0/1 vector to play.
        marginals: E[action | context], if the learner knows it.
        memo: Any arrays that `update` should get back.
    """

    action: Float[Array, " K"]
    marginals: Float[Array, " K"] | None = None
    memo: Any = None


class Feedback(eqx.Module):
    """What `update` learns from.

    Attributes:
        action: The action that was played.
        loss: Under semi-bandit feedback the K losses, zero where not played. Under full-bandit
            feedback their sum.
        memo: The memo of this round's decision.
    """

    action: Float[Array, " K"]
    loss: Float[Array, " K"] | Float[Array, ""]
    memo: Any = None
