"""Work on the few sub-actions that an action plays, in place of work on all K."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbandits.kernels.trees import row, with_row

_MOST_FOUND = 16  # sub-actions, as each takes a pass over all K to find
_SMALL_ROW, _FEW_ENTRIES = 256, 64


def are_few(K: int, m: int) -> bool:
    return m <= _MOST_FOUND and 8 * m <= K


def selector(action: Float[Array, " K"], m: int) -> Float[Array, "m K"]:
    """Row j is the one-hot vector of the action's j-th sub-action, or zero past its last."""
    if m == 1:
        return action[None]
    return action * (lax.cumsum(action) == jnp.arange(1, m + 1, dtype=action.dtype)[:, None])


def places(chosen: Float[Array, "m K"]) -> Int[Array, " m"]:
    """Where each row of a `selector` has its one, or 0 if it has none."""
    return jnp.where(chosen > 0, jnp.arange(chosen.shape[1], dtype=jnp.int32), 0).max(1)


def rows(table: Float[Array, "K *row"], chosen: Float[Array, "m K"]) -> Float[Array, "m *row"]:
    """`chosen @ table` for a `selector`, but it reads no other row."""
    is_real = (at := places(chosen)) + chosen[:, 0] > 0
    found = table.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(is_real.reshape(-1, *[1] * (table.ndim - 1)), found, 0)


def updated(
    function: Callable[..., Any], state: Any, action: Float[Array, " K"], m: int, *seen: Any
) -> Any:
    """`jax.vmap(function)(*state, *seen)`, for a function that changes nothing if it sees zeros,
    as each sub-action that was not played does. In a large state it leaves those alone.
    """
    K, size = len(action), state[0][0].size
    has_long_rows = size >= _SMALL_ROW and 2 * m <= K
    if not (has_long_rows or (are_few(K // 4, m) and K > _FEW_ENTRIES)):
        return jax.vmap(function)(*state, *seen)
    chosen = selector(action, m)

    def step(state: Any, one: Any) -> tuple[Any, None]:
        k, own = one
        return with_row(state, k, tuple(function(*row(state, k), *own))), None

    each = places(chosen), [rows(x, chosen) for x in seen]
    return (step(state, row(each, 0)) if m == 1 else lax.scan(step, state, each))[0]
