"""One arm from each of several groups."""

import itertools
import math
from collections.abc import Iterable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.actions.base import MOST_SUBACTIONS, ActionSet, checked_marginals, checking_costs
from jaxbandits.actions.distributions import Distribution, recorded, safe_log
from jaxbandits.kernels import projection, sampling, separable
from jaxbandits.kernels.loops import each
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy


class Product(ActionSet):
    """Choose one arm from each of several groups.

    Args:
        sizes: The number of arms in each group. The sub-actions are the first group's arms, then
            the second's, and so on.
    """

    sizes: tuple[int, ...] = eqx.field(static=True)
    K: int
    m: int

    def __init__(self, sizes: Iterable[int]) -> None:
        numbers = checks.finite_array("sizes", sizes, "groups")
        self.sizes = tuple(checks.whole_number("each of sizes", size) for size in numbers)
        self.K = checks.whole_number("The sum of sizes", sum(self.sizes), 1, MOST_SUBACTIONS)
        self.m = len(self.sizes)

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def draws(self) -> int:
        return self.m + 1

    @property
    def groups(self) -> Int[np.ndarray, " K"]:
        """The group of each sub-action."""
        return np.repeat(np.arange(self.m), self.sizes)

    def as_rows(self, values: Float[Array, " K"], padding: float) -> Float[Array, "m widest"]:
        places = np.full((self.m, max(self.sizes)), self.K)
        places[self._filled()] = np.arange(self.K)
        return jnp.append(values, padding)[places]

    def from_rows(self, rows: Float[Array, "m widest"]) -> Float[Array, " K"]:
        return rows.ravel()[np.flatnonzero(self._filled())]

    def _filled(self) -> np.ndarray:
        return np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]

    def _actions(self, choices: Int[np.ndarray, "n m"]) -> Float[np.ndarray, "n K"]:
        return (choices[:, self.groups] == np.nonzero(self._filled())[1]).astype(float)

    def listed(self) -> Float[np.ndarray, "N K"]:
        self.refuse_huge_listing()
        return self._actions(np.array(list(itertools.product(*map(range, self.sizes)))))

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        rows = self.as_rows(costs, np.inf)
        return self.from_rows(jax.vmap(lambda row: sampling.first(row == row.min()))(rows))

    @checking_costs
    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        rows, ties = self.as_rows(costs, np.inf), self.as_rows(lots, np.inf)
        return self.from_rows(jax.vmap(sampling.break_tie)(rows == rows.min(1)[:, None], ties))

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        rows = self.as_rows(projection.scores(costs, eta), projection.IMPOSSIBLE)
        probabilities = jax.vmap(projection.softmin, (0, None))(-rows, 1.0)
        return self.with_marginals(self.from_rows(probabilities))

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return self.exponential_weights(costs, eta)  # the hull is a product of simplices

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        return Independent(self, checked_marginals(marginals, self.m, self.m))

    def regularised_leader(
        self, costs: Float[Array, " K"], regulariser: separable.Regulariser
    ) -> separable.Leader:
        def of_group(group: tuple[Array, Array]) -> separable.Leader:
            return separable.leader(group[0], regulariser._replace(weights=group[1]), 1)

        sizes, places, found = np.array(self.sizes)[self.groups], [], []
        for size in np.unique(sizes):  # groups of one size share a loop
            places.append(np.flatnonzero(sizes == size))
            rows = places[-1].reshape(-1, size)
            found.append(each(of_group, (costs[rows], regulariser.weights[rows])))
        order = np.argsort(np.concatenate(places))
        return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=None)[order], *found)

    def cover(self) -> Float[np.ndarray, "E K"]:
        return self._actions(np.arange(max(self.sizes))[:, None] % self.sizes)

    def design(self) -> Distribution:
        return self.uniform()  # optimal by symmetry

    def span(self) -> Float[np.ndarray, "K rank"]:
        """The vectors whose groups all have the same sum."""
        members = (self.groups == np.arange(self.m)[:, None]).astype(float)
        return scipy.linalg.null_space(members - members[0])


class Independent(Distribution):
    """An independent draw from each group."""

    actions: Product
    marginals: Float[Array, " K"]

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        rows = self.actions.as_rows(self.marginals, 0.0)
        return self.actions.from_rows(jax.vmap(sampling.categorical)(rows, uniforms[: len(rows)]))

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        return action @ safe_log(self.marginals)

    def mean(self) -> Float[Array, " K"]:
        return self.marginals

    def pair_moments(self) -> Float[Array, " pairs"]:
        rows, columns = np.triu_indices(self.actions.K)
        apart = self.actions.groups[rows] != self.actions.groups[columns]
        return self.marginals[rows] * jnp.where(apart, self.marginals[columns], rows == columns)
