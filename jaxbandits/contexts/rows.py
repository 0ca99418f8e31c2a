"""The rows of a data set, met with or without replacement."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, UInt32

from jaxbandits.contexts.base import Context
from jaxbandits.contexts.finite import Finite
from jaxbandits.kernels import randomness


class Rows(Finite):
    """The examples of a data set, as contexts.

    Estimators use the covariance of the whole table, even when rows are not replaced.

    Args:
        points: An array of shape [C, d], with one example in each row.
        replace: Whether each round draws a row uniformly, with replacement. If not, each seed makes
            one pass over the rows, in a random order of its own.
    """

    replace: bool

    def __init__(self, points: Float[ArrayLike, "C d"] | list, replace: bool = True) -> None:
        super().__init__(points)
        self.replace = bool(replace)

    def require_rounds(self, horizon: int) -> None:
        if not self.replace and horizon > self.count:
            raise ValueError(
                f"horizon is {horizon:,}, but one pass over this table has only {self.count:,} "
                "rounds. Shorten the horizon, or give replace=True to meet rows again."
            )

    def order(self, source: randomness.Source) -> UInt32[Array, " 2"] | None:
        return None if self.replace else jax.random.key_data(source.key())

    def in_round(
        self, order: UInt32[Array, " 2"] | None, t: Int[Array, ""], uniforms: Float[Array, " draws"]
    ) -> Context:
        if order is None:
            return self.sample(uniforms)
        place = jnp.clip(t - 1, 0, self.count - 1)  # a runner may look one round ahead
        return self.row(randomness.permuted(order, place, self.count))
