"""Matchings of every row to a column of its own: the cheapest, and draws with given marginals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.kernels import safe_jit, sampling

Matrix = Float[Array, "rows columns"]

_LEAST_LOG = -20.0


class Assignment(NamedTuple):
    """A cheapest matching, and prices that prove it.

    costs[i, j] ≥ row_prices[i] + column_prices[j], with equality on the matching. No column's
    price is above 0, and a free column's is 0.
    """

    matching: Matrix
    row_prices: Float[Array, " rows"]
    column_prices: Float[Array, " columns"]


class _Search(NamedTuple):
    """Dijkstra's search, from a new row through matched pairs to a free column."""

    row: Int[Array, ""]  # the one to scan next, or −1 once a free column is reached
    column: Int[Array, ""]
    reach: Float[Array, ""]
    distances: Float[Array, " columns"]
    before: Int[Array, " columns"]  # the column through which each is reached, or −1
    is_open: Bool[Array, " columns"]


@safe_jit.jit
def cheapest(costs: Matrix) -> Assignment:
    """By shortest augmenting paths (Jonker and Volgenant 1987), in O(rows² columns).

    Each turn of a search closes a column, and each turn back goes to one closed earlier, so both
    end within `columns` turns whatever the costs. If there is no finite matching, it is NaN.
    """
    costs, (rows, columns) = lax.stop_gradient(costs), costs.shape
    places, nobody = jnp.arange(columns, dtype=jnp.int32), jnp.full(columns, -1, jnp.int32)

    def at(values: Int[Array, " columns"], column: Int[Array, ""]) -> Int[Array, ""]:
        return jnp.where(places == column, values, -1).max()

    def add_row(row: Int[Array, ""], now: tuple[Array, Array]) -> tuple[Array, Array]:
        owners, prices = now

        def scan(search: _Search) -> _Search:
            reduced = lax.dynamic_index_in_dim(costs, search.row, keepdims=False) - prices
            matched = jnp.where(places == search.column, reduced, 0).sum()
            further = search.reach + (reduced - matched)
            is_nearer = search.is_open & (further < search.distances)
            distances = jnp.where(is_nearer, further, search.distances)
            reach = jnp.where(search.is_open, distances, jnp.inf).min()
            column = jnp.where(search.is_open & (distances == reach), places, columns).min()
            before = jnp.where(is_nearer, search.column, search.before)
            is_open = search.is_open & (places != column)
            return _Search(at(owners, column), column, reach, distances, before, is_open)

        far = jnp.full(columns, jnp.inf, costs.dtype)
        first = _Search(row, nobody[0], jnp.zeros_like(far[0]), far, nobody, places >= 0)
        found = lax.while_loop(lambda search: search.row >= 0, scan, first)

        def back(now: tuple[Array, Array]) -> tuple[Array, Array]:
            column, new = now
            before = at(found.before, column)
            owner = jnp.where(before < 0, row, at(owners, before))
            return before, jnp.where(places == column, owner, new)

        new = lax.while_loop(lambda now: now[0] >= 0, back, (found.column, owners))[1]
        return new, jnp.where(found.is_open, prices, prices + (found.distances - found.reach))

    start = nobody, jnp.zeros(columns, costs.dtype)
    owners, prices = lax.fori_loop(jnp.int32(0), jnp.int32(rows), add_row, start)
    is_matched = owners == jnp.arange(rows, dtype=jnp.int32)[:, None]
    row_prices = jnp.where(is_matched, costs - prices, 0).sum(1)
    is_sound = jnp.isfinite(row_prices).all()
    return Assignment(jnp.where(is_sound, is_matched.astype(float), jnp.nan), row_prices, prices)


class _Peeling(NamedTuple):
    left: Matrix
    room: Float[Array, " columns"]  # for how much longer each column can stay free
    spent: Float[Array, ""]
    has_more: Bool[Array, ""]
    total: Any


def _peeled(marginals: Matrix, until: Float[Array, ""], add: Callable[..., Any], total: Any) -> Any:
    """Takes matchings out of the marginals, after Birkhoff, until their weights pass `until`.

    Each has about the greatest product of what is left, so that few are needed. Each uses up an
    entry or a column's room, so the loop ends within rows × columns + columns turns. Rounding
    leaves about 1e-6 over. `add(total, matching, weight)` sees them all.
    """
    rows, columns = marginals.shape
    # Equal marginals are common, and rounding, which differs by engine, must not order them.
    tilt = np.sin(np.arange(marginals.size) ** 2.0).reshape(rows, columns) / 100

    def log(values: Array) -> Array:
        floored = jnp.maximum(jnp.log(values), _LEAST_LOG)
        return jnp.where(values > 0, floored, _LEAST_LOG * (columns + 1))

    def peel(now: _Peeling) -> _Peeling:
        costs = tilt + (log(now.room) if rows < columns else 0) - log(now.left)
        matching = cheapest(costs).matching
        free = 1 - matching.sum(0)
        weight = jnp.minimum(
            jnp.where(matching > 0, now.left, 1).min(), jnp.where(free > 0, now.room, 1).min()
        )
        left, room = now.left - weight * matching, now.room - weight * free
        total = add(now.total, matching, weight)
        return _Peeling(left, room, now.spent + weight, weight > 0, total)

    left = jnp.maximum(lax.stop_gradient(marginals), 0)
    room = jnp.maximum(1 - left.sum(0), 0)
    first = _Peeling(left, room, jnp.zeros_like(until), jnp.bool_(True), total)
    return lax.while_loop(lambda now: now.has_more & (now.spent <= until), peel, first).total


@safe_jit.jit
def sample(marginals: Matrix, uniform: Float[Array, ""]) -> Matrix:
    """A matching with these marginals. Rows must sum to 1, and columns to at most 1.

    What rounding leaves over goes to the first matching, which is the likeliest.
    """

    def first_and_last(kept: Any, matching: Matrix, weight: Float[Array, ""]) -> Any:
        first = jnp.where(jnp.isnan(kept[0]) & (weight > 0), matching, kept[0])
        return first, jnp.where(weight > 0, matching, first)

    none = jnp.full_like(marginals, jnp.nan)
    return _peeled(marginals, lax.stop_gradient(uniform), first_and_last, (none, none))[1]


@safe_jit.jit
def second_moment(marginals: Matrix) -> Float[Array, "K K"]:
    """E[A Aᵀ] under `sample`."""

    def summed(total: Array, matching: Matrix, weight: Float[Array, ""]) -> Array:
        return total + weight * jnp.outer(matching, matching)

    return _peeled(marginals, jnp.ones(()), summed, jnp.zeros((marginals.size,) * 2))


def evenly(columns: int, uniforms: Float[Array, " rows"]) -> Matrix:
    """A uniform matching: each row in turn takes one of the columns left."""

    def take(free: Float[Array, " columns"], uniform: Array) -> tuple[Array, Array]:
        taken = sampling.categorical(free, uniform)
        return free - taken, taken

    return lax.scan(take, jnp.ones(columns), uniforms)[1]
