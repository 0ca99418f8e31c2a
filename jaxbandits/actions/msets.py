"""All subsets of m out of K sub-actions, and the K arms as the case m = 1."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.actions.base import MOST_SUBACTIONS, ActionSet, checked_marginals, checking_costs
from jaxbandits.actions.distributions import Distribution, Listed, recorded, safe_log
from jaxbandits.kernels import projection, sampling, separable, subsets
from jaxbandits.support import checks

_MOST_WORTH_LISTING = 256


class Systematic(Distribution):
    """Systematic sampling: m-sets with the given marginals, from one uniform."""

    marginals: Float[Array, " K"]
    m: int

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        return sampling.systematic(self.marginals, self.m, uniforms[0])

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        # The uniforms that give each partial count of the action form an interval.
        ahead = jnp.cumsum(self.marginals - action)
        return safe_log(action @ self.marginals if self.m == 1 else 1 - jnp.ptp(ahead))

    def mean(self) -> Float[Array, " K"]:
        return self.marginals

    def pair_moments(self) -> Float[Array, " pairs"]:
        rows, columns = np.triu_indices(len(self.marginals))
        p, q = self.marginals[rows], self.marginals[columns]
        if self.m == 1:
            return p * (rows == columns)
        # Entry k is taken when the uniform falls on an arc of length p_k of the unit circle.
        starts = jnp.cumsum(self.marginals) - self.marginals
        gap = (starts[columns] - starts[rows]) % 1
        return jnp.clip(p - gap, 0, q) + jnp.clip(gap + q - 1, 0, p)

    def mix(self, other: Distribution, share: Float[ArrayLike, ""]) -> Distribution:
        """Systematic sampling from the mixed marginals. For m > 1 its pairs are its own."""
        return Systematic((1 - share) * self.marginals + share * other.mean(), self.m)


class ListedWithMoments(Listed):
    """Listed pairs or triples, whose moments come by a faster way than the list."""

    packed: Float[Array, " pairs"]

    def pair_moments(self) -> Float[Array, " pairs"]:
        return self.packed

    def mix(self, other: Distribution, share: Float[ArrayLike, ""]) -> Distribution:
        if not isinstance(mixed := super().mix(other, share), Listed):
            return mixed
        packed = (1 - share) * self.packed + share * other.pair_moments()
        return ListedWithMoments(self.table, mixed.probabilities, packed)


class Chain(Distribution):
    """m-sets drawn entry by entry, with the probabilities of `subsets.chain_probabilities`."""

    chances: Float[Array, "K m"]

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        decided = uniforms[: len(self.chances), None] < self.chances
        return subsets.chain_marginals(decided.astype(float))

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        left = self.chances.shape[1] - (jnp.cumsum(action) - action)
        p = (self.chances * (left[:, None] - 1 == jnp.arange(self.chances.shape[1]))).sum(1)
        return safe_log(jnp.where(action > 0, p, 1 - p)).sum()

    def mean(self) -> Float[Array, " K"]:
        return subsets.chain_marginals(self.chances)

    def pair_moments(self) -> Float[Array, " pairs"]:
        return subsets.chain_second_moment(self.chances)[np.triu_indices(len(self.chances))]


class _UniformSubsets(Distribution):
    """The uniform distribution, whose moments have a closed form."""

    K: int
    m: int

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        p = np.arange(1, self.m + 1) / np.arange(self.K, 0, -1)[:, None]
        return Chain(jnp.asarray(p)).sample(uniforms)

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        return jnp.asarray(-math.log(math.comb(self.K, self.m)))

    def mean(self) -> Float[Array, " K"]:
        return jnp.full(self.K, self.m / self.K, float)

    def pair_moments(self) -> Float[Array, " pairs"]:
        same = np.equal(*np.triu_indices(self.K))
        return jnp.asarray(self.m / self.K * np.where(same, 1, (self.m - 1) / (self.K - 1)))


class _Subsets(ActionSet):
    K: int
    m: int

    @property
    def count(self) -> int:
        return math.comb(self.K, self.m)

    @property
    def draws(self) -> int:
        return self.K + 1 if self._is_chained else 1

    @property
    def _is_chained(self) -> bool:
        return self.m > 1 and self.count > _MOST_WORTH_LISTING

    def listed(self) -> Float[np.ndarray, "N K"]:
        self.refuse_huge_listing()
        return subsets.all_subsets(self.K, self.m)

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        return sampling.smallest_mask(costs, self.m)

    @checking_costs
    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        return sampling.smallest_at_random(costs, lots, self.m)

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        if self.m == 1:
            return self.with_marginals(projection.softmin(costs, eta))
        if self._is_chained:
            return Chain(subsets.chain_probabilities(projection.scores(costs, eta), self.m))
        table, scores = self.listed(), projection.scores(costs, eta)
        if self.m > 3:
            return Listed(table, projection.softmin(table @ costs, eta))
        probabilities = subsets.few_softmax(scores, self.m)
        return ListedWithMoments(table, probabilities, subsets.few_pair_moments(scores, self.m))

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return self.with_marginals(projection.capped_softmin(costs, eta, self.m))

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        return Systematic(checked_marginals(marginals, self.m, self.m), self.m)

    def regularised_leader(
        self, costs: Float[Array, " K"], regulariser: separable.Regulariser
    ) -> separable.Leader:
        return separable.leader(costs, regulariser, self.m)

    def cover(self) -> Float[np.ndarray, "E K"]:
        """Consecutive blocks of m, the last wrapping round."""
        starts = np.arange(0, self.K, self.m)[:, None]
        return ((np.arange(self.K) - starts) % self.K < self.m).astype(float)

    def cover_plays(self) -> tuple[int, Float[np.ndarray, " K"]]:
        if type(self).cover is not _Subsets.cover:
            return super().cover_plays()
        count = math.ceil(self.K / self.m)
        return count, 1.0 + (np.arange(self.K) < count * self.m - self.K)

    def uniform(self) -> Distribution:
        return _UniformSubsets(self.K, self.m) if self._is_chained else super().uniform()

    def design(self) -> Distribution:
        return self.uniform()  # optimal by symmetry

    def span(self) -> Float[np.ndarray, "K rank"]:
        return np.eye(self.K) if self.m < self.K else np.full((self.K, 1), self.K**-0.5)


class MSets(_Subsets):
    """Choose any `m` of `K` sub-actions.

    Args:
        K: The number of sub-actions.
        m: The number of sub-actions in every action, from 1 to K.

    >>> pairs = MSets(K=4, m=2)
    >>> pairs.count
    6
    >>> pairs.minimise(jnp.array([0.3, 0.1, 0.4, 0.2])).tolist()
    [0.0, 1.0, 0.0, 1.0]
    """

    def __init__(self, K: int, m: int) -> None:
        self.K = checks.whole_number("K", K, 1, MOST_SUBACTIONS)
        self.m = checks.whole_number("m", m)
        if self.m > self.K:
            raise ValueError(f"m must be at most K, got m = {m} and K = {K}: write MSets(K, m).")


class Arms(_Subsets):
    """Choose one of `K` arms. An action is a one-hot vector.

    Args:
        K: The number of arms.
    """

    def __init__(self, K: int) -> None:
        self.K = checks.whole_number("K", K, 1, MOST_SUBACTIONS)
        self.m = 1
