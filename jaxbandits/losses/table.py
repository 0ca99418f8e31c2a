"""Losses that are listed for each context, and need not be linear."""

from typing import Any, ClassVar, Self, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts, FiniteContexts
from jaxbandits.losses.base import LossProcess
from jaxbandits.problem import LossBounds
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Table(LossProcess):
    """Gives each of finitely many contexts its own row of K losses, which need not be linear.

    Args:
        losses: An array of shape [C, K], whose row i holds the losses of row i of the contexts.
    """

    losses: Float[np.ndarray, "C K"]
    _is_determined: bool = eqx.field(default=False, kw_only=True)
    stationary: ClassVar[bool] = True

    def __init__(self, losses: Float[ArrayLike, "C K"] | list) -> None:
        self.losses = checks.traceable_array("losses", losses, "contexts, K")

    @property
    def is_determined(self) -> bool:
        return self._is_determined and type(self) is Table  # a subclass may add noise

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        if (groups := cast(FiniteContexts, contexts).groups) is None:
            return updated(self, _is_determined=True)
        lasts = np.zeros(groups.max() + 1, int)
        lasts[groups] = np.arange(len(groups))
        is_equal = (self.losses == self.losses[lasts[groups]]).all()
        return updated(self, _is_determined=not checks.is_traced(self) and bool(is_equal))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        if not contexts.is_finite:
            raise ValueError("A Table of losses needs finite contexts, such as Finite(points).")
        wanted = (cast(FiniteContexts, contexts).count, actions.K)
        if self.losses.shape != wanted:
            raise ValueError(
                "losses must have a row for each context and a column for each sub-action, "
                f"{wanted}; got {self.losses.shape}."
            )

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return LossBounds(self.losses.min(), self.losses.max())

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return jnp.asarray(self.losses)[context.index]
