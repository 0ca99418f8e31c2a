"""What every action set provides."""

import abc

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxbandits.actions.distributions import Distribution

MOST_LISTED_ACTIONS = 10_000
MOST_SUBACTIONS = 10_000


class ActionSet(eqx.Module):
    """A set of 0/1 vectors of length `K`, each with at most `m` ones, and its geometry.

    A learner reaches the geometry only through these methods, and so runs on every set. To write
    a set that is small enough to list, use `Explicit`.
    """

    K: eqx.AbstractVar[int]
    m: eqx.AbstractVar[int]

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """The number of actions, N."""

    @property
    @abc.abstractmethod
    def draws(self) -> int:
        """How many uniforms any of this set's distributions needs for one sample.

        A `Mixture` takes the last as its coin, and passes on the rest.
        """

    @abc.abstractmethod
    def listed(self) -> Float[np.ndarray, "N K"]:
        """Every action, one a row. Refuses a set with more than `MOST_LISTED_ACTIONS`."""

    @abc.abstractmethod
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        """An action of least total cost."""

    @abc.abstractmethod
    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        """The law proportional to exp(−η costs·A)."""

    @abc.abstractmethod
    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        """A law whose mean minimises η costs·a + Σ (a_k ln a_k − a_k) over the convex hull."""

    @abc.abstractmethod
    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        """A law whose mean is the given point of the convex hull."""

    @abc.abstractmethod
    def cover(self) -> Float[np.ndarray, "E K"]:
        """A few actions that between them play every sub-action."""

    @abc.abstractmethod
    def design(self) -> Distribution:
        """The Kiefer-Wolfowitz exploration design."""

    @abc.abstractmethod
    def span(self) -> Float[np.ndarray, "K rank"]:
        """An orthonormal basis of the span of the actions."""

    def cover_distribution(self) -> Distribution:
        """A law with the marginals of a uniform draw from the cover."""
        return self.with_marginals(jnp.asarray(self.cover().mean(0), float))

    def uniform(self) -> Distribution:
        """The uniform law over all actions."""
        return self.exponential_weights(jnp.zeros(self.K), 0.0)

    def contains(self, action: Float[Array, " K"]) -> Bool[Array, ""]:
        """Whether `action` is in the set: it is when no action lies nearer to it."""
        return jnp.all(self.minimise(1 - 2 * action) == action)

    def playable(self) -> Bool[np.ndarray, " K"]:
        """The sub-actions that some action holds."""
        return self.cover().max(0) > 0

    def unreached(self) -> Float[np.ndarray, "K K"]:
        """The projector on what no action reaches. E[A Aᵀ] plus this can be inverted."""
        span = self.span()
        return np.eye(self.K) - span @ span.T

    def refuse_huge_listing(self, who: str = "This") -> None:
        if self.count > MOST_LISTED_ACTIONS:
            raise ValueError(
                f"{who} must list the actions, and actions has more than the limit of "
                f"{MOST_LISTED_ACTIONS:,}. Use a smaller set, or CO2FTRL or "
                "Exp3Tensor, which list none."
            )
