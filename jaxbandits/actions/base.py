"""What an action set can provide."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxbandits.actions.distributions import Distribution, Listed
from jaxbandits.kernels import dataflow, designs, probing, sampling
from jaxbandits.kernels.separable import Leader, Regulariser

MOST_LISTED_ACTIONS = 10_000
MOST_SUBACTIONS = 10_000
_SLACK = 1e-3

GEOMETRY = {
    "count": "the number of its actions",
    "listed": "a list of its actions",
    "uniform": "the uniform distribution",
    "exponential_weights": "exponential weights",
    "entropic_projection": "an entropic projection",
    "with_marginals": "sampling with given marginals",
    "regularised_leader": "the leader of a separable regulariser",
    "design": "an exploration design",
}
"""The methods that a set may lack."""


checks_arguments = jax.make_user_context(False)
"""While a learner of the user's acts, the built-in sets answer a meaningless argument with NaN.
That fails the seed, where some action would otherwise be played unnoticed. They also take infinite
costs, which their sums could not otherwise.
"""

Method = TypeVar("Method", bound=Callable[..., Any])


def without_infinities(costs: Float[Array, " K"]) -> Float[Array, " K"]:
    """Costs that can be summed. An action first avoids ∞, then seeks −∞, and then minimises."""
    costs = jnp.asarray(costs, float)
    large = 3 * jnp.where(jnp.isfinite(costs), jnp.abs(costs), 0).sum() + 1
    larger = large * (1 + (costs == -jnp.inf).sum())
    return jnp.where(jnp.isinf(costs), jnp.where(costs > 0, larger, -large), costs)


def checking_costs(minimise: Method) -> Method:
    @functools.wraps(minimise)
    def checked(self: "ActionSet", costs: Float[Array, " K"], *rest: Any, **named: Any) -> Any:
        if not checks_arguments.value:
            return minimise(self, sampling.computed_once(costs), *rest, **named)
        action = minimise(self, sampling.computed_once(without_infinities(costs)), *rest, **named)
        return jnp.where(jnp.isnan(costs).any(), jnp.nan, action)

    return cast(Method, checked)


@dataflow.continuous()
def checked_marginals(marginals: Float[Array, " K"], least: int, most: int) -> Float[Array, " K"]:
    """For a set whose actions have from `least` to `most` ones."""
    if not checks_arguments.value:
        return marginals
    total = jnp.sum(marginals)
    is_mean = (total >= least * (1 - _SLACK)) & (total <= most * (1 + _SLACK))
    is_mean &= jnp.all((marginals >= -_SLACK) & (marginals <= 1 + _SLACK))
    return jnp.where(is_mean, marginals, jnp.nan)


class NotOffered(ValueError):
    """A set was asked for geometry that it lacks."""


class ActionSet(eqx.Module):
    """A set of 0/1 vectors of length `K`, each with at most `m` ones, and its geometry.

    Only `minimise` is required. A learner reaches the geometry only through these methods, and so
    runs on every set that `offers` what it `needs`. `jb.testing.check_actions` checks a new set.
    For one that is small enough to list, use `Explicit`; for one function, `Oracle`.

    Attributes:
        failure: When its methods give NaN, for the report on a failed seed.
    """

    K: eqx.AbstractVar[int]
    m: eqx.AbstractVar[int]
    failure: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        """A parent's `minimise_at_random` knows nothing of a new `minimise`, so it is dropped."""
        super().__init_subclass__(**options)
        for parent in cls.__mro__:
            if "minimise_at_random" in vars(parent):
                return
            if "minimise" in vars(parent):
                cls.minimise_at_random = ActionSet.minimise_at_random  # type: ignore[method-assign]
                return

    def offers(self, geometry: str) -> bool:
        """Whether the method of that name works. Those in `GEOMETRY` may not."""
        is_own = self.defines(geometry)
        if geometry == "uniform":
            return is_own or self.offers("exponential_weights") or self.offers("listed")
        if geometry == "design":
            return is_own or self.negative_costs
        return is_own or geometry not in GEOMETRY

    def defines(self, method: str) -> bool:
        """Whether it has its own, and not the default."""
        return getattr(type(self), method) is not getattr(ActionSet, method)

    def lack(self, geometry: str) -> NotOffered:
        """The error to raise for what it does not offer."""
        return NotOffered(
            f"{type(self).__name__} does not offer {GEOMETRY[geometry]} (`{geometry}`)."
        )

    @property
    def negative_costs(self) -> bool:
        """Whether `minimise` takes costs below 0."""
        return True

    def admissible(self, costs: Float[Array, "*n K"]) -> Float[Array, "*n K"]:
        """`costs`, with those below 0 raised to 0 if `minimise` cannot take them."""
        return costs if self.negative_costs else jnp.maximum(costs, 0)

    @property
    def count(self) -> int:
        """The number of actions, N."""
        raise self.lack("count")

    @property
    def is_single(self) -> bool:
        """Whether it is known to hold one action alone."""
        return self.offers("count") and self.count == 1

    @property
    def draws(self) -> int:
        """How many uniforms any of this set's distributions needs for one sample.

        A `Mixture` picks its component with the last uniform, rescales that one, and passes all of
        them on.
        """
        return 1

    def listed(self) -> Float[np.ndarray, "N K"]:
        """Every action, one a row. Refuses a set with more than `MOST_LISTED_ACTIONS`."""
        raise self.lack("listed")

    @abc.abstractmethod
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        """An action of least total cost. Which of several depends on their order."""

    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        """An action of least total cost, with ties broken at random rather than by order.

        This default minimises slightly perturbed costs, and keeps the result if it costs no more.
        So order can still decide a tie, when a worse action is within about √ε of it (3e-4 of the
        costs' size in float32).

        Args:
            costs: The cost of each of the K sub-actions.
            lots: The tie-breaking uniforms, one for each sub-action.
        """
        costs = jnp.asarray(costs, float)
        plain, sizes = self.minimise(costs), jnp.abs(costs)
        # Not the largest cost: a huge one may only be there to forbid a sub-action.
        size = jnp.maximum(
            jnp.where(plain > 0, sizes, 0).max(), jnp.where(sizes > 0, sizes, jnp.inf).min()
        )
        scale = jnp.where(jnp.isfinite(size), size, 1) * jnp.finfo(costs.dtype).eps ** 0.5
        noisy = self.minimise(costs + scale * (lots - 0.5 * self.negative_costs))
        changes = jnp.where(noisy == plain, 0, jnp.where(noisy > 0, costs, -costs))
        return jnp.where(changes.sum() <= self._rounding(jnp.abs(changes).sum()), noisy, plain)

    def _rounding(self, sizes: Float[Array, "*n"]) -> Float[Array, "*n"]:
        """How far the order of its terms can move an action's cost, given their summed size."""
        return (self.m - 1) ** 0.5 * jnp.finfo(sizes.dtype).eps * sizes

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        """The distribution proportional to exp(−η costs·A)."""
        raise self.lack("exponential_weights")

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        """A distribution whose mean minimises η costs·a + Σ (a_k ln a_k − a_k) over the hull."""
        raise self.lack("entropic_projection")

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        """A distribution whose mean is the given point of the convex hull."""
        raise self.lack("with_marginals")

    def regularised_leader(self, costs: Float[Array, " K"], regulariser: Regulariser) -> Leader:
        """The point of the convex hull that minimises costs·a + Σ ψ_k(a_k)."""
        raise self.lack("regularised_leader")

    def cover(self) -> Float[np.ndarray, "E K"]:
        """A few actions that between them play every sub-action. By default, from `minimise`."""
        return probing.cover(self._minimiser(), self.K, self.negative_costs)

    def cover_plays(self) -> tuple[int, Float[np.ndarray, " K"]]:
        """How many actions the cover has, and how many of them play each sub-action."""
        return len(cover := self.cover()), cover.sum(0)

    def design(self) -> Distribution:
        """The Kiefer-Wolfowitz exploration design. By default, from a local search."""
        return Listed(*self._searched_design())

    def _searched_design(self) -> tuple[Float[np.ndarray, "n K"], Float[np.ndarray, " n"]]:
        if not self.negative_costs:
            raise self.lack("design")
        basis = probing.spanning(minimise := self._minimiser(), self.K, True)
        longest = functools.partial(probing.longest, minimise)
        return designs.by_search(basis, np.linalg.qr(basis.T)[0], longest)

    def span(self) -> Float[np.ndarray, "K rank"]:
        """An orthonormal basis of the span of the actions. By default, from `minimise`."""
        return np.linalg.qr(probing.spanning(self._minimiser(), self.K, self.negative_costs).T)[0]

    def _minimiser(self) -> probing.Minimiser:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            raise TypeError(
                f"{type(self).__name__} has array or float fields, which are traced during a run, "
                "so its cover, span and design cannot be found from minimise there. Define those "
                "methods, or keep the fields as tuples with eqx.field(static=True)."
            )
        return probing.on_numpy(self.minimise)

    def cover_distribution(self) -> Distribution:
        """A distribution with the marginals of a uniform draw from the cover."""
        if not self.offers("with_marginals"):
            return Listed.evenly(self.cover())
        count, plays = self.cover_plays()
        return self.with_marginals(jnp.asarray(plays / count, float))

    def uniform(self) -> Distribution:
        """The uniform distribution over all actions."""
        if self.offers("exponential_weights"):
            return self.exponential_weights(jnp.zeros(self.K), 0.0)
        if self.offers("listed"):
            return Listed.evenly(self.listed())
        raise self.lack("uniform")

    def is_vector(self, action: Float[Array, " K"]) -> Bool[Array, ""]:
        """Whether `action` is a 0/1 vector with at most m ones."""
        return jnp.all((action == 0) | (action == 1)) & (action.sum() <= self.m)

    def contains(self, action: Float[Array, " K"]) -> Bool[Array, ""]:
        """Whether `action` is in the set: it is when no action lies nearer to it."""
        return jnp.all(self.minimise(1 - (1 + self.negative_costs) * action) == action)

    def playable(self) -> Bool[np.ndarray, " K"]:
        """The sub-actions that some action holds."""
        return self.cover_plays()[1] > 0

    def unreached(self) -> Float[np.ndarray, "K K"]:
        """The projector on what no action reaches. E[A Aᵀ] plus this can be inverted."""
        span = self.span()
        return np.eye(self.K) - span @ span.T

    def refuse_huge_listing(self, who: str = "This") -> None:
        if self.count > MOST_LISTED_ACTIONS:
            raise ValueError(
                f"{who} must list the actions, and actions has more than the limit of "
                f"{MOST_LISTED_ACTIONS:,}. Use a smaller set, or a learner that lists none, such "
                "as CO2FTRL, Exp3Tensor or ContextualFTPL."
            )
