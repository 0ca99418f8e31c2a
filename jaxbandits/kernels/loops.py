"""A map that each engine runs in the way that suits it."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

in_turn = jax.make_user_context(False)
"""Inside `with in_turn(True)`, as when the kernel engine traces, `each` is a loop."""


def each(function: Callable[[Any], Any], rows: Any) -> Any:
    """`jax.vmap(function)(rows)`. A kernel takes the rows in turn, so each stays in registers."""
    return lax.map(function, rows) if in_turn.value else jax.vmap(function)(rows)
