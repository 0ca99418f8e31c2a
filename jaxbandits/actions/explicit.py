"""Any set of actions, given as a table."""

import functools

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.actions.base import (
    MOST_LISTED_ACTIONS,
    ActionSet,
    checked_marginals,
    checking_costs,
)
from jaxbandits.actions.distributions import Distribution, Listed
from jaxbandits.kernels import designs, projection, sampling
from jaxbandits.support import checks
from jaxbandits.support.lazy import scipy

MOST_ENTRIES = 2_000_000


class Explicit(ActionSet):
    """The rows of a 0/1 `matrix`. They may have different numbers of ones.

    Args:
        matrix: A 0/1 array of shape [N, K], with a different action in each row.
    """

    K: int
    m: int
    _entries: bytes = eqx.field(static=True, repr=False)  # static, as the geometry is built from it

    def __init__(self, matrix: Float[ArrayLike, "N K"] | list) -> None:
        table = checks.finite_array("matrix", matrix, "actions, K")
        if len(table) > MOST_LISTED_ACTIONS or table.size > MOST_ENTRIES:
            raise ValueError(
                f"matrix is past the limit of {MOST_LISTED_ACTIONS:,} actions and {MOST_ENTRIES:,} "
                "entries. MSets, Product and Paths describe large sets without listing them."
            )
        is_other = (table != 0) & (table != 1)
        checks.refuse_entries("matrix", table, is_other, "must hold only 0 and 1")
        _, firsts, which = np.unique(table != 0, axis=0, return_index=True, return_inverse=True)
        originals = firsts[which.ravel()]
        if len(repeats := np.flatnonzero(originals != np.arange(len(table)))):
            raise ValueError(
                f"matrix has duplicate actions: row {repeats[0]} repeats row "
                f"{originals[repeats[0]]}. Keep one of them."
            )
        if not table.any():
            raise ValueError("matrix is all zeros: give at least one action with a 1 in it.")
        self.K, self.m = table.shape[1], int(table.sum(1).max())
        self._entries = (table != 0).tobytes()

    @property
    def matrix(self) -> Float[np.ndarray, "N K"]:
        return _table(self._entries, self.K)

    @property
    def count(self) -> int:
        return len(self.matrix)

    def listed(self) -> Float[np.ndarray, "N K"]:
        return self.matrix

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        totals = self.matrix @ costs
        return self.matrix.T @ sampling.first(totals == totals.min())

    @checking_costs
    def minimise_at_random(
        self, costs: Float[Array, " K"], lots: Float[Array, " K"]
    ) -> Float[Array, " K"]:
        totals = self.matrix @ jnp.asarray(costs, float)
        slack = self._rounding(self.matrix @ jnp.abs(costs))
        tied = totals - slack <= (totals + slack).min()
        # Centred, so that the uniforms favour neither short actions nor long ones.
        return self.matrix.T @ sampling.break_tie(tied, self.matrix @ (lots - 0.5))

    def exponential_weights(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        return Listed(self.matrix, projection.softmin(self.matrix @ costs, eta))

    def entropic_projection(
        self, costs: Float[Array, " K"], eta: Float[ArrayLike, ""]
    ) -> Distribution:
        scores = projection.scores(costs, eta)
        return Listed(self.matrix, projection.hull_projection(self.matrix, scores))

    def with_marginals(self, marginals: Float[Array, " K"]) -> Distribution:
        marginals = checked_marginals(marginals, 0, self.m)
        # A point of the hull is its own projection.
        return self.entropic_projection(-projection.floored_log(marginals), 1.0)

    def _cover_rows(self) -> list[int]:
        rows, missing = [], self.matrix.max(0)
        while missing.any():
            rows.append(int((self.matrix @ missing).argmax()))
            missing = missing * (1 - self.matrix[rows[-1]])
        return rows

    def cover(self) -> Float[np.ndarray, "E K"]:
        """Chosen greedily."""
        return self.matrix[self._cover_rows()]

    def cover_distribution(self) -> Distribution:
        chosen = np.isin(np.arange(self.count), self._cover_rows())
        return Listed(self.matrix, jnp.asarray(chosen / chosen.sum()))

    def design(self) -> Distribution:
        return Listed(self.matrix, _design(self._entries, self.K))

    def span(self) -> Float[np.ndarray, "K rank"]:
        return _span(self._entries, self.K)


@functools.lru_cache(maxsize=16)
def _table(entries: bytes, K: int) -> Float[np.ndarray, "N K"]:
    return np.frombuffer(entries, bool).reshape(-1, K).astype(float)


@functools.lru_cache(maxsize=16)
def _span(entries: bytes, K: int) -> Float[np.ndarray, "K rank"]:
    return scipy.linalg.orth(_table(entries, K).T)


@functools.lru_cache(maxsize=16)
def _design(entries: bytes, K: int) -> Float[np.ndarray, " N"]:
    return designs.optimal_weights(_table(entries, K) @ _span(entries, K))
