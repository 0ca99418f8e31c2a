"""Losses xᵀΘ_t, where every entry of Θ_t is an independent coin flip."""

from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import randomness, safe_jit, sampling
from jaxbandits.kernels.host import on_host
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class _CoinFlips(LossProcess):
    stationary: ClassVar[bool] = True

    def draws(self, problem: Problem) -> int:
        return problem.contexts.most_nonzero * problem.actions.K

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        # A row of Θ_t that meets a zero in the context is never seen, so it is not drawn.
        x, means = problem.contexts.nonzero_terms(context, cast(Array, self.theta(state, t)))
        return x @ (uniforms.reshape(means.shape) < means).astype(x.dtype)


class Bernoulli(_CoinFlips):
    """Θ_t[i, k] is 1 with probability `means[i, k]` and otherwise 0; the losses are xᵀΘ_t.

    Args:
        means: The probability that each entry of Θ_t is 1, of shape [d, K].
    """

    means: Float[np.ndarray, "d K"]
    at_most_one: ClassVar[tuple[str, ...]] = ("means",)

    def __init__(self, means: Float[ArrayLike, "d K"] | list) -> None:
        self.means = checks.traceable_array("means", means, "d, K")
        outside = (self.means < 0) | (self.means > 1)
        rule = "must lie in [0, 1] (for other losses use Linear)"
        checks.refuse_entries("means", self.means, outside, rule)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.asarray(self.means)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape("means", self.means.shape, contexts, actions)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        xp = checks.namespace(means := checks.known(self.means))
        return bounds_between(xp.floor(means), xp.ceil(means), contexts, contexts.max_norm / 2)


class RandomBernoulli(_CoinFlips):
    """The random instances of Zierahn et al. (2023), Section 6, drawn separately for each seed.

    Each of the `d` features picks `m` of the `K` sub-actions at random. Their entries of Θ_t are
    Bernoulli with mean `good`, and the rest with mean `bad`. To give every seed the same instance,
    use `instance(seed)`.

    Args:
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of good sub-actions of each feature.
        good: The mean of a good entry of Θ_t, in [0, 1].
        bad: The mean of every other entry, in [0, 1].
        shared: Whether all features have the same good sub-actions.
    """

    d: int
    K: int
    m: int
    good: float
    bad: float
    shared: bool
    at_most_one: ClassVar[tuple[str, ...]] = ("good", "bad")

    def __init__(
        self, d: int, K: int, m: int, good: float = 0.4, bad: float = 0.5, shared: bool = False
    ) -> None:
        self.d = checks.whole_number("d", d)
        self.K = checks.whole_number("K", K)
        self.m = checks.whole_number("m", m, 1, self.K)
        self.good = checks.real_number("good", good, 0, 1)
        self.bad = checks.real_number("bad", bad, 0, 1)
        self.shared = bool(shared)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.d, self.K

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "d K"]:
        return self._choice(key)

    def _choice(self, key: PRNGKeyArray) -> Float[Array, "d K"]:
        """Ones on each feature's good sub-actions."""
        uniforms = randomness.uniforms_from_key(key, self.d * self.K).reshape(self.shape)
        if self.shared:
            uniforms = jnp.broadcast_to(uniforms[0], self.shape)
        return jax.vmap(lambda row: sampling.smallest_mask(row, self.m))(uniforms)

    def theta(self, state: Float[Array, "d K"], t: Int[Array, ""]) -> Float[Array, "d K"]:
        return jnp.where(state > 0, self.good, self.bad)

    @on_host()
    def instance(self, seed: int) -> Bernoulli:
        """The instance that this seed draws, as fixed losses."""
        number = randomness.seed_number(seed)
        draw = safe_jit.jit(
            lambda seed: self._choice(randomness.source(seed, randomness.INSTANCE).key()),
            options=safe_jit.HASTY,
        )
        with jax.core.eval_context():
            is_good = np.asarray(draw(number)) > 0
        return Bernoulli(checks.namespace(self).where(is_good, self.good, self.bad))

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        if contexts.per_arm:
            check_shape("RandomBernoulli's Θ", self.shape, contexts, actions)
        if self.shape != (contexts.d, actions.K):
            raise ValueError(
                f"RandomBernoulli has d = {self.d} and K = {self.K}; these contexts and actions "
                f"need d = {contexts.d} and K = {actions.K}."
            )

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return bounds_between(
            np.zeros(self.shape), np.ones(self.shape), contexts, contexts.max_norm / 2
        )
