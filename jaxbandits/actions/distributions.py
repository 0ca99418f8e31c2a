"""Distributions over the actions of a set."""

import abc
import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.kernels import linalg, sampling

_LARGEST_PAIR_TABLE = 1_000_000
_SAMPLES: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("samples")

Sample = TypeVar("Sample", bound=Callable[..., Any])


@contextlib.contextmanager
def recording() -> Iterator[list[tuple["Distribution", Array]]]:
    """Gives the list of the `recorded` samples that are drawn inside, with their distributions."""
    token = _SAMPLES.set(samples := [])  # type: ignore[var-annotated]
    try:
        yield samples
    finally:
        _SAMPLES.reset(token)


def recorded(sample: Sample) -> Sample:
    """Lets the score-function rule find the distribution from which a learner drew its action."""

    @functools.wraps(sample)
    def noted(self: "Distribution", uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        action = sample(self, uniforms)
        _SAMPLES.get([]).append((self, action))
        return action

    return cast(Sample, noted)


def safe_log(p: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """The logarithm of a probability. At 0 it is finite, and has no slope."""
    return jnp.log(jnp.maximum(p, jnp.finfo(jnp.result_type(float)).tiny))


class Distribution(eqx.Module):
    """A distribution over actions A in {0, 1}^K."""

    @abc.abstractmethod
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        """One action, from the `actions.draws` uniforms of its set."""

    @abc.abstractmethod
    def mean(self) -> Float[Array, " K"]:
        """The marginals E[A]."""

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        """That of an action of the set. Only the score-function gradient needs it."""
        raise NotImplementedError(f"{type(self).__name__} has no log_probability.")

    def pair_moments(self) -> Float[Array, " pairs"]:
        """The upper triangle of E[A Aᵀ], row by row. Only full-bandit learners need it."""
        raise NotImplementedError(
            f"{type(self).__name__} has no pair_moments. Define it, or use a semi-bandit learner."
        )

    def second_moment(self) -> Float[Array, "K K"]:
        """E[A Aᵀ]."""
        return self.pair_moments()[linalg.pair_numbers(len(self.mean()))]

    def mix(self, other: "Distribution", share: Float[ArrayLike, ""]) -> "Distribution":
        """A distribution with the marginals of (1 − share)·self + share·other, on the same set."""
        return Mixture(self, other, jnp.asarray(share))


class Mixture(Distribution):
    """With probability `share` a draw from `other`, otherwise one from `main`."""

    main: Distribution
    other: Distribution
    share: Float[Array, ""]

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        coin, share = uniforms[-1], lax.stop_gradient(self.share)
        is_other = coin < share
        # Rescaled within its side, the coin is uniform again. A component may need every draw.
        left = jnp.where(is_other, coin, coin - share) / jnp.where(is_other, share, 1 - share)
        passed = jnp.append(uniforms[:-1], jnp.minimum(left, 1 - jnp.finfo(left.dtype).epsneg))
        return jnp.where(is_other, self.other.sample(passed), self.main.sample(passed))

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        main, other = self.main.log_probability(action), self.other.log_probability(action)
        return jnp.logaddexp(safe_log(1 - self.share) + main, safe_log(self.share) + other)

    def mean(self) -> Float[Array, " K"]:
        return (1 - self.share) * self.main.mean() + self.share * self.other.mean()

    def pair_moments(self) -> Float[Array, " pairs"]:
        return (1 - self.share) * self.main.pair_moments() + self.share * self.other.pair_moments()


class Listed(Distribution):
    """A probability for each row of a table of actions."""

    table: Float[np.ndarray, "N K"]
    probabilities: Float[Array | np.ndarray, " N"]

    @staticmethod
    def evenly(table: Float[np.ndarray, "N K"]) -> "Listed":
        return Listed(table, np.full(len(table), 1 / len(table)))

    @recorded
    def sample(self, uniforms: Float[Array, " draws"]) -> Float[Array, " K"]:
        return self.table.T @ sampling.categorical(jnp.asarray(self.probabilities), uniforms[0])

    def log_probability(self, action: Float[Array, " K"]) -> Float[Array, ""]:
        is_same = self.table @ (2 * action - 1) == action.sum()
        return safe_log(jnp.where(is_same, self.probabilities, 0).sum())

    def mean(self) -> Float[Array, " K"]:
        return jnp.asarray(self.table.T @ self.probabilities)

    def pair_moments(self) -> Float[Array, " pairs"]:
        N, K = self.table.shape
        if N * K * K <= _LARGEST_PAIR_TABLE:
            return jnp.asarray(linalg.pair_products(self.table) @ self.probabilities)
        return jnp.asarray(((self.table.T * self.probabilities) @ self.table)[np.triu_indices(K)])

    def mix(self, other: Distribution, share: Float[ArrayLike, ""]) -> Distribution:
        if isinstance(other, Listed) and other.table is self.table:
            mixed = (1 - share) * self.probabilities + share * other.probabilities
            return Listed(self.table, mixed)
        return super().mix(other, share)
