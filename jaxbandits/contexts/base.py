"""What every context distribution provides."""

import abc

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

MOST_FEATURES = 2_000


class Context(eqx.Module):
    """One round's context. `index` is its row number, if the contexts are finite.

    Under `ArmFeatures`, `x` has a row for each sub-action. So `x @ theta` always gives K losses.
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
        smallest_eigenvalue: λ, the smallest eigenvalue of Σ.
        max_norm: σ, the largest ‖x‖.
        whitener: W with W Σ Wᵀ = I. Solving in these coordinates keeps float32 accurate when
            features are nearly collinear.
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
        """Fill the attributes, in `__init__`. `name` is the argument to blame for a singular Σ."""
        self.smallest_eigenvalue = _checked_smallest_eigenvalue(name, covariance)
        self.mean, self.covariance, self.max_norm = mean, covariance, float(max_norm)
        self.whitener = np.linalg.inv(np.linalg.cholesky(covariance))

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

    def samples_to_span(self) -> int:
        """How many draws, with one more, nearly always span R^d. With a density, d do."""
        return self.d

    def require_current(self) -> None:
        """Raise if the moments were found from code that has changed since."""

    def loss_range(
        self, low: Float[np.ndarray, "d n"], high: Float[np.ndarray, "d n"]
    ) -> tuple[float, float]:
        """Bounds on xᵀθ over all contexts, and all θ between a column of `low` and of `high`."""
        reach = self.max_norm * float(np.linalg.norm(np.maximum(-low, high), axis=0).max())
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


def _checked_smallest_eigenvalue(name: str, covariance: Float[np.ndarray, "d d"]) -> float:
    """λ of a covariance that must be invertible; `name` is the argument that it came from."""
    d = len(covariance)
    scales = np.sqrt(np.diag(covariance))
    scales[scales == 0] = 1
    correlation = covariance / np.outer(scales, scales)  # the rank must not depend on units
    rank = int(np.sum(np.linalg.eigvalsh(correlation) > 1e-11))
    if rank < d:
        raise ValueError(
            f"{name} must span R^{d}, but the rank is only {rank}, so Σ = E[x xᵀ] is singular. "
            "Drop the redundant features or add contexts. Each context is a row: if yours are "
            "columns, transpose them."
        )
    return float(1 / np.linalg.eigvalsh(np.linalg.inv(covariance))[-1])
