"""The noise that is added to mean losses. Each sub-action gets its own, in each round."""

import abc
import math
import numbers
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxbandits.kernels import randomness, rounds
from jaxbandits.problem import LossBounds
from jaxbandits.support import checks

_USUAL_SCALES = 3
_SAMPLES, _SIGMAS = 100_000, 6
_HEAVY_KURTOSIS = 5  # a normal distribution has 3, and Laplace's 6
_EXAMPLE = "lambda key: jax.random.rademacher(key) / 10"


class Noise(eqx.Module):
    """A distribution with mean zero."""

    @abc.abstractmethod
    def draws(self, K: int) -> int:
        """How many uniforms `sample` needs."""

    @abc.abstractmethod
    def sample(self, uniforms: Float[Array, " draws"], K: int) -> Float[Array, " K"]:
        """One round's noise."""

    @abc.abstractmethod
    def added_to(self, means: LossBounds) -> LossBounds:
        """The bounds on noisy losses, from those on their means."""


class Gaussian(Noise):
    """Normal noise, N(0, std²).

    Args:
        std: The standard deviation.
    """

    std: float

    def __init__(self, std: float) -> None:
        self.std = checks.real_number("std", std)

    def draws(self, K: int) -> int:
        return randomness.draws_to_expand(K)

    def sample(self, uniforms: Float[Array, " draws"], K: int) -> Float[Array, " K"]:
        return self.std * randomness.normals(randomness.expanded(uniforms, K))

    def added_to(self, means: LossBounds) -> LossBounds:
        return _unbounded(means, self.std)


class StudentT(Noise):
    """`scale` times Student's t with `df` degrees of freedom, by the method of Bailey (1994).

    Learners are told its standard deviation, or `scale` if df ≤ 2, where it has none.

    Args:
        df: The degrees of freedom, which must be above 1 for the mean to exist.
        scale: The factor by which each draw is multiplied.
    """

    df: float
    scale: float

    def __init__(self, df: float, scale: float = 1.0) -> None:
        self.df = checks.positive_number("df", df)
        self.scale = checks.real_number("scale", scale)
        if checks.holds(self.df <= 1):
            raise ValueError(
                f"df must be above 1, or the losses have no mean; got {checks.known(df)!r}."
            )

    def draws(self, K: int) -> int:
        return randomness.draws_to_expand(2 * K)

    def sample(self, uniforms: Float[Array, " draws"], K: int) -> Float[Array, " K"]:
        radii, turns = randomness.expanded(uniforms, 2 * K).reshape(2, K)
        square = self.df * jnp.expm1(2 * randomness.exponentials(radii) / self.df)
        return self.scale * jnp.sqrt(square) * jnp.cos(2 * math.pi * turns)

    def added_to(self, means: LossBounds) -> LossBounds:
        widening = (
            self.df / checks.namespace(self.df).where(self.df > 2, self.df - 2, self.df)
        ) ** 0.5
        return _unbounded(means, self.scale * widening, heavy_tails=True)


class _Uniform(Noise):
    half_width: Any

    def draws(self, K: int) -> int:
        return K

    def sample(self, uniforms: Float[Array, " draws"], K: int) -> Float[Array, " K"]:
        return self.half_width * (2 * uniforms - 1)

    def added_to(self, means: LossBounds) -> LossBounds:
        return _widened(means, self.half_width, noise_scale=self.half_width / math.sqrt(3))


class _Drawn(Noise):
    """The user's function of a key, which gives one number or all K."""

    function: Callable[[PRNGKeyArray], Float[ArrayLike, "*K"]]

    def _shape(self) -> tuple[int, ...]:
        return checks.result_shape("noise", self.function, _EXAMPLE, _first_key())

    def draws(self, K: int) -> int:
        return 2

    def sample(self, uniforms: Float[Array, " draws"], K: int) -> Float[Array, " K"]:
        key, shape = randomness.key_from_uniforms(uniforms), self._shape()
        if shape not in ((), (K,)):
            raise ValueError(
                f"noise must return one number, or K = {K} of them; got shape {shape}."
            )
        drawn = self.function(key) if shape else jax.vmap(self.function)(jax.random.split(key, K))
        return jnp.asarray(drawn, float)

    def added_to(self, means: LossBounds) -> LossBounds:
        count = max(_SAMPLES // math.prod(self._shape()), _SAMPLES // 100)
        with jax.core.eval_context():
            keys = jax.random.split(_first_key(), count)
        drawn = rounds.mapped(self.function, keys)(keys).reshape(count, -1)
        drawn = checks.traceable_array("noise's draws", drawn, "samples, K")
        mean, std = drawn.mean(0), drawn.std(0)
        if checks.holds((biased := abs(mean) > _SIGMAS * std / math.sqrt(count)).any()):
            raise ValueError(
                f"noise must have mean 0, but its draws average {checks.known(mean[biased][0]):.3g}"
                ". Subtract the mean, and draw only with jax.random from the key that it is given."
            )
        # Noise that the sub-actions have in common adds up, where independent noise cancels.
        scale = checks.larger(std.max(), drawn.sum(1).std() / math.sqrt(drawn.shape[1]))
        is_heavy = ((drawn - mean) ** 4).mean() > _HEAVY_KURTOSIS * (std**4).mean()
        return _unbounded(means, checks.as_float(scale), heavy_tails=checks.holds(is_heavy))


GivenNoise = float | Noise | Callable[[PRNGKeyArray], Float[ArrayLike, "*K"]]
"""The half-width of uniform noise, a distribution, or a function of a JAX key."""


def checked_noise(noise: GivenNoise) -> GivenNoise:
    if isinstance(noise, Noise | type):
        return checks.instance("noise", noise, Noise, "jb.losses.Gaussian(0.1)")
    if callable(noise):
        checks.result_shape("noise", noise, _EXAMPLE, _first_key())
        return noise
    if not isinstance(noise, numbers.Real | np.ndarray | jax.Array):
        raise TypeError(
            "noise must be a single number, the half-width of uniform noise, or "
            f"jb.losses.Gaussian(std), StudentT(df, scale) or a function; got {noise!r}."
        )
    return checks.real_number("noise", noise)


def as_noise(noise: GivenNoise) -> Noise:
    if isinstance(noise, Noise):
        return noise
    return _Drawn(noise) if callable(noise) else _Uniform(noise)


def _first_key() -> PRNGKeyArray:
    return jax.random.key(0, impl="threefry2x32")


def _norms(means: LossBounds) -> tuple[float, float | None]:
    return means.column_norm, means.matrix_norm if means.has_matrix_norm else None


def _widened(means: LossBounds, reach: float, noise_scale: float) -> LossBounds:
    return LossBounds(means.lowest - reach, means.highest + reach, *_norms(means), noise_scale)


def _unbounded(means: LossBounds, scale: float, heavy_tails: bool = False) -> LossBounds:
    usual = _widened(means, _USUAL_SCALES * scale, noise_scale=scale)
    if checks.holds(scale == 0):
        return usual
    return LossBounds(-math.inf, math.inf, *_norms(means), scale, heavy_tails, usual)
