"""Context distributions that are known only through their samples and moments."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbandits.contexts import spanning
from jaxbandits.contexts.base import MOST_FEATURES, Context, Contexts
from jaxbandits.identity import traces
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy

_KNOTS, _REACH = 2048, 5.5  # no normal drawn from 24 bits lies further out


class Isotropic(Contexts):
    """A uniform direction times a random length."""

    def _set(self, d: int, mean_square: float, max_norm: float) -> None:
        self.set_moments("The contexts", np.zeros(d), np.eye(d) * mean_square / d, max_norm)

    @property
    def draws(self) -> int:
        return self.d + 1

    def length(self, uniform: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.ones(())

    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        normal = randomness.normals(uniforms[:-1])
        return Context(normal * (self.length(uniforms[-1]) / jnp.sqrt(normal @ normal)))

    @property
    def has_several(self) -> bool:
        """Whether `several` has the distribution of `sample`, which a subclass may change."""
        return type(self).sample is Isotropic.sample

    def several(self, few: Float[Array, " few"], count: int) -> Float[Array, "count d"]:
        """So many independent draws, keyed by `few`. It is much faster than `sample` for each."""
        pairs = -(-self.d * count // 2)
        places = jnp.arange(pairs, dtype=jnp.uint32)
        words = randomness.hashed(few, places), randomness.hashed(few, places + pairs)
        normal = randomness.normal_pairs(*words).ravel()[: self.d * count].reshape(self.d, count)
        spare = randomness.hashed(few, jnp.arange(count, dtype=jnp.uint32) + 2 * pairs)
        lengths = jax.vmap(self.length)(randomness.unit(spare))
        return (normal * (lengths / jnp.sqrt(jnp.square(normal).sum(0)))).T


class Sphere(Isotropic):
    """Uniform on the unit sphere of R^d.

    Args:
        d: The dimension of a context.
    """

    def __init__(self, d: int) -> None:
        self._set(_dimension(d), 1.0, 1.0)


class Ball(Isotropic):
    """Uniform on the unit ball of R^d.

    Args:
        d: The dimension of a context.
    """

    def __init__(self, d: int) -> None:
        d = _dimension(d)
        self._set(d, d / (d + 2), 1.0)

    def length(self, uniform: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.exp(jnp.log(1 - uniform) / self.d)


class TruncatedGaussian(Isotropic):
    """N(0, std² I) in R^d, conditioned on ‖x‖ ≤ `radius`.

    Args:
        d: The dimension of a context.
        std: The standard deviation of each entry before truncation. None means 1/√d.
        radius: The largest norm of a context.
    """

    std: float
    radius: float
    _lengths: Float[np.ndarray, "knots 2"]  # ‖x‖ at evenly spaced normal quantiles, and its rise

    def __init__(self, d: int, std: float | None = None, radius: float = 1.0) -> None:
        d = _dimension(d)
        self.std = (
            d**-0.5 if std is None else checks.positive_number("std", checks.fixed("std", std))
        )
        self.radius = checks.positive_number("radius", checks.fixed("radius", radius))
        half_square = (self.radius / self.std) ** 2 / 2
        inside, wider = scipy.special.gammainc([d / 2, d / 2 + 1], half_square)
        if wider < 1e-280:
            raise ValueError(
                "radius is so small beside std that the contexts are uniform: use Ball."
            )
        levels = inside * scipy.special.ndtr(np.linspace(-_REACH, _REACH, _KNOTS + 1))
        lengths = self.std * np.sqrt(2 * scipy.special.gammaincinv(d / 2, levels))
        self._lengths = np.stack([lengths[:-1], np.diff(lengths)], axis=1)
        self._set(d, d * self.std**2 * wider / inside, self.radius)

    def length(self, uniform: Float[Array, ""]) -> Float[Array, ""]:
        place = (randomness.normals(uniform) + _REACH) * (_KNOTS / (2 * _REACH))
        start, rise = jnp.asarray(self._lengths)[place.astype(jnp.int32)]
        return start + rise * (place - jnp.floor(place))


class Simplex(Contexts):
    """Uniform on the non-negative vectors of R^d that sum to 1: mixtures of d conditions.

    Args:
        d: The dimension of a context.
    """

    def __init__(self, d: int) -> None:
        d = _dimension(d)
        self.set_moments("The contexts", np.full(d, 1 / d), (np.eye(d) + 1) / (d * (d + 1)), 1.0)

    @property
    def draws(self) -> int:
        return self.d

    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        shares = randomness.exponentials(uniforms)
        return Context(shares / shares.sum())

    def loss_range(
        self, low: Float[np.ndarray, "d n"], high: Float[np.ndarray, "d n"]
    ) -> tuple[float, float]:
        return checks.as_float(low.min()), checks.as_float(high.max())


class ClippedSquare(Contexts):
    """Uniform on [−1, 1]², and then shortened to length 1 where longer."""

    def __init__(self) -> None:
        self.set_moments("The contexts", np.zeros(2), np.eye(2) * (1 - np.pi / 8) / 2, 1.0)

    @property
    def draws(self) -> int:
        return 2

    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        x = 2 * uniforms - 1
        return Context(x / jnp.sqrt(jnp.maximum(x @ x, 1)))


class Sampler(Contexts):
    """A distribution of your own, given by a function that samples from it.

    Args:
        function: A JAX function that takes a random key and returns one context, of shape [d].
        max_norm: A bound σ on ‖x‖, and a seed fails if it draws a longer context. None takes the
            largest norm among the `samples` draws, and does not enforce it.
        samples: The number of draws from which the mean, Σ and its smallest eigenvalue λ are
            estimated.
    """

    function: Callable[[PRNGKeyArray], Float[Array, " d"]]
    samples: int
    is_bounded: bool = eqx.field(static=True, repr=False)
    _spanning: int = eqx.field(static=True, repr=False)
    _code: tuple[str, str] = eqx.field(static=True, repr=False)

    def __init__(
        self,
        function: Callable[[PRNGKeyArray], Float[Array, " d"]],
        max_norm: float | None = None,
        samples: int = 100_000,
    ) -> None:
        self.function, key = function, jax.random.key(0, impl="threefry2x32")
        example = "lambda key: jax.random.uniform(key, (d,))"
        shape = checks.result_shape("function", function, example, key)
        if len(shape) != 1:
            raise ValueError(f"function must return one context, of shape [d]; got shape {shape}.")
        most = 200_000_000 // _dimension(shape[0])
        self.samples = checks.whole_number("samples", samples, 1, most)
        draw = safe_jit.jit(safe_jit.retraced(jax.vmap(function)))
        drawn = draw(jax.random.split(key, self.samples))
        xs = checks.finite_array("function's draws", drawn, "samples, d")
        largest = np.linalg.norm(xs, axis=1).max()
        bound = (
            largest
            if max_norm is None
            else checks.positive_number("max_norm", checks.fixed("max_norm", max_norm))
        )
        if largest > bound * (1 + 1e-5):
            raise ValueError(
                f"max_norm is {bound:g}, but function drew a norm of {largest:g}. Raise it."
            )
        self.set_moments("function's contexts", xs.mean(0), xs.T @ xs / len(xs), bound)
        self.is_bounded, self._code = max_norm is not None, self._traced()
        self._spanning = spanning.samples_to_span((xs @ self.whitener.T)[:, -self.rank :])

    def samples_to_span(self) -> int:
        return self._spanning

    def _traced(self) -> tuple[str, str]:
        """The precision, and a hash of what the function computes in it."""
        with jax.default_matmul_precision("highest"):
            key = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
            traced = jax.make_jaxpr(safe_jit.retraced(self.function))(key)
        return str(jnp.result_type(float)), traces.fingerprint(traced, [])

    def require_current(self) -> None:
        precision, code = self._traced()
        if precision == self._code[0] and code != self._code[1]:
            raise ValueError(
                "The Sampler's function has changed since its mean and covariance were estimated: "
                "it reads a global that you have changed, or draws outside JAX. Make the Sampler "
                "and its environment again."
            )

    @property
    def draws(self) -> int:
        return 2

    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        return Context(jnp.asarray(self.function(randomness.key_from_uniforms(uniforms)), float))


def _dimension(d: int) -> int:
    return checks.whole_number("d", d, 1, MOST_FEATURES)
