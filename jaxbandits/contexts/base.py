"""What every context distribution provides."""

import abc
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.kernels.randomness import Source
from jaxbandits.support import checks

MOST_FEATURES = 2_000


class Context(eqx.Module):
    """One round's context.

    Under `ArmFeatures`, `x` has a row for each sub-action. So `x @ theta` always gives K losses.

    Attributes:
        x: The context vector, of shape [d], or [K, d] under `ArmFeatures`.
        index: Its number among the listed contexts, or None if the contexts are not listed.
    """

    x: Float[Array, "*K d"]
    index: Int[Array, ""] | None = None

    @property
    def features(self) -> Float[Array, "K d"] | None:
        """Each sub-action's vector under `ArmFeatures`, and otherwise None."""
        return self.x if self.x.ndim == 2 else None


class Contexts(eqx.Module):
    """A distribution over R^d, from which each round's context is drawn independently.

    Attributes:
        mean: E[x].
        covariance: Σ = E[x xᵀ].
        smallest_eigenvalue: λ, the smallest eigenvalue of Σ. It is 0 if the contexts do not span
            R^d, and learners that invert Σ are then refused.
        max_norm: σ, the largest ‖x‖.
        whitener: W with W Σ Wᵀ = I on the span. Solving in these coordinates keeps float32 accurate
            when features are nearly collinear.
    """

    mean: Float[np.ndarray, " d"]
    covariance: Float[np.ndarray, "d d"]
    smallest_eigenvalue: float
    max_norm: float
    whitener: Float[np.ndarray, "d d"]

    def set_moments(
        self,
        name: str,
        mean: Float[np.ndarray, " d"],
        covariance: Float[np.ndarray, "d d"],
        max_norm: float,
    ) -> None:
        """Fill the attributes, in `__init__`. `name` is the argument to blame if all are zero."""
        if not covariance.any():
            raise ValueError(f"{name} must not all be zero. For no context, use MHot(1, 1).")
        self.mean, self.covariance, self.max_norm = mean, covariance, float(max_norm)
        whitener = _whitener_on_span(covariance)
        if whitener.any(1).all():
            self.smallest_eigenvalue = float(1 / np.linalg.eigvalsh(np.linalg.inv(covariance))[-1])
            self.whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        else:
            self.smallest_eigenvalue, self.whitener = 0.0, whitener

    @property
    def rank(self) -> int:
        """The dimension of the contexts' span."""
        return int(self.whitener.any(1).sum())

    def require_full_rank(self, who: str) -> None:
        if self.smallest_eigenvalue == 0:
            raise ValueError(
                f"{who} inverts Σ = E[x xᵀ], so the contexts must span R^{self.d}, but their rank "
                f"is only {self.rank}. Drop the redundant features, as jb.data does with "
                "prepare=True, or use a ridge learner such as LinUCB."
            )

    @property
    def d(self) -> int:
        return len(self.covariance)

    @property
    def x_shape(self) -> tuple[int, ...]:
        """That of `Context.x`."""
        return (self.d,)

    @property
    def per_arm(self) -> bool:
        """Whether each sub-action has a vector of its own, and all share one θ."""
        return len(self.x_shape) == 2

    @property
    def is_finite(self) -> bool:
        """Whether they are listed: with `count`, `row`, `distinct`, `group`, `distinct_points`."""
        return False

    @property
    def is_fresh(self) -> bool:
        """Whether each round draws again. If not, each seed keeps its first draw."""
        return True

    def theta_shape(self, K: int) -> tuple[int, ...]:
        """That of a Θ for which `x @ Θ` gives K losses."""
        return (self.d,) if self.per_arm else (self.d, K)

    @property
    @abc.abstractmethod
    def draws(self) -> int:
        """How many uniforms one sample needs."""

    @abc.abstractmethod
    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        """One context."""

    def order(self, source: Source) -> Any:
        """What a seed keeps for `in_round`, if its rounds are not independent draws."""
        return None

    def in_round(self, order: Any, t: Int[Array, ""], uniforms: Float[Array, " draws"]) -> Context:
        """The context of round t."""
        return self.sample(uniforms)

    def require_rounds(self, horizon: int) -> None:
        """Raise if the contexts would run out."""

    def samples_to_span(self) -> int:
        """How many draws, with one more, nearly always span R^d. With a density, d do."""
        return self.d

    def require_current(self) -> None:
        """Raise if the moments were found from code that has changed since."""

    def loss_range(
        self, low: Float[np.ndarray, "d n"], high: Float[np.ndarray, "d n"]
    ) -> tuple[float, float]:
        """Bounds on xᵀθ over all contexts, and all θ between a column of `low` and of `high`."""
        squares = (checks.namespace(low, high).maximum(-low, high) ** 2).sum(0)
        reach = self.max_norm * checks.as_float(largest_norm(squares))
        return -reach, reach

    @property
    def most_nonzero(self) -> int:
        """A bound on the number of non-zero entries in a context."""
        return self.d

    def nonzero_terms(
        self, context: Context, matrix: Float[Array, "d K"]
    ) -> tuple[Float[Array, " most_nonzero"], Float[Array, "most_nonzero K"]]:
        """The entries of x and the rows of `matrix` that can contribute to xᵀ matrix."""
        return context.x, matrix


def regressed_one(contexts: Contexts) -> Float[np.ndarray, " d"]:
    """The θ for which xᵀθ is nearest to 1, in least squares."""
    return contexts.whitener.T @ contexts.whitener @ contexts.mean


def _whitener_on_span(covariance: Float[np.ndarray, "d d"]) -> Float[np.ndarray, "d d"]:
    """It has a row of zeros for each direction in which the contexts do not vary."""
    scales = np.sqrt(np.diag(covariance))
    scales[scales == 0] = 1
    sizes, axes = np.linalg.eigh(covariance / np.outer(scales, scales))  # units must not matter
    return (axes / np.sqrt(np.where(sizes > 1e-11, sizes, np.inf))).T / scales


def largest_norm(squares: Float[Any, "*shape"]) -> Any:
    """From squared norms. Where all are 0, its derivative is 0 and not NaN."""
    square = squares.max()
    return (square > 0) * checks.nonzero_or(square, 1.0) ** 0.5
