"""Losses xᵀΘ_t, where every entry of Θ_t is an independent coin flip."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits import checks
from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import randomness, sampling
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.problem import LossBounds


class _CoinFlips(LossProcess):
    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """(d, K)."""

    @abc.abstractmethod
    def chances(self, state: Any) -> Float[Array, "d K"]:
        """E[Θ_t]."""

    def draws(self, contexts: Contexts) -> int:
        return contexts.most_nonzero * self.shape[1]

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return context.x @ self.chances(state)

    def sample(
        self,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        contexts: Contexts,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        # A row of Θ_t that meets a zero in the context is never seen, so it is not drawn.
        x, chances = contexts.nonzero_terms(context, self.chances(state))
        return x @ (uniforms.reshape(chances.shape) < chances).astype(x.dtype)


class Bernoulli(_CoinFlips):
    """Θ_t[i, k] is 1 with probability `means[i, k]` and otherwise 0; the losses are xᵀΘ_t."""

    means: Float[np.ndarray, "d K"]

    def __init__(self, means: Float[ArrayLike, "d K"] | list) -> None:
        self.means = checks.finite_array("means", means, "d, K")
        outside = (self.means < 0) | (self.means > 1)
        rule = "must lie in [0, 1] (for other losses use Linear)"
        checks.refuse_entries("means", self.means, outside, rule)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape

    def chances(self, state: Any) -> Float[Array, "d K"]:
        return jnp.asarray(self.means)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("means", self.shape, contexts, actions)

    def bounds(self, contexts: Contexts) -> LossBounds:
        return bounds_between(np.floor(self.means), np.ceil(self.means), contexts)


class RandomBernoulli(_CoinFlips):
    """The random instances of Zierahn et al. (2023), Section 6, drawn afresh for each seed.

    Each of the `d` features picks `m` of the `K` sub-actions at random. Their entries of Θ_t are
    Bernoulli with mean `good`, and the rest with mean `bad`. To give every seed the same instance,
    use `instance(seed)`.
    """

    d: int
    K: int
    m: int
    good: float
    bad: float

    def __init__(self, d: int, K: int, m: int, good: float = 0.4, bad: float = 0.5) -> None:
        self.d = checks.whole_number("d", d)
        self.K = checks.whole_number("K", K)
        self.m = checks.whole_number("m", m, 1, self.K)
        self.good = checks.real_number("good", good, 0, 1)
        self.bad = checks.real_number("bad", bad, 0, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.d, self.K

    def init(self, key: PRNGKeyArray) -> Float[Array, "d K"]:
        """Ones on each feature's good sub-actions."""
        lots = randomness.uniforms_from_key(key, self.d * self.K).reshape(self.shape)
        return jax.vmap(lambda row: sampling.smallest_mask(row, self.m))(lots)

    def chances(self, state: Float[Array, "d K"]) -> Float[Array, "d K"]:
        return jnp.where(state > 0, self.good, self.bad)

    def instance(self, seed: int) -> Bernoulli:
        """The instance that this seed draws, as fixed losses."""
        number = np.uint32(checks.whole_number("seed", seed, 0, randomness.LARGEST_SEED))
        draw = jax.jit(lambda seed: self.init(randomness.source(seed, randomness.INSTANCE).key()))
        return Bernoulli(np.where(np.asarray(draw(number)) > 0, self.good, self.bad))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        if self.shape != (contexts.d, actions.K):
            raise ValueError(
                f"RandomBernoulli has d = {self.d} and K = {self.K}; these contexts and actions "
                f"need d = {contexts.d} and K = {actions.K}."
            )

    def bounds(self, contexts: Contexts) -> LossBounds:
        return bounds_between(np.zeros(self.shape), np.ones(self.shape), contexts)
