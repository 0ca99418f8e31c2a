"""Finds random numbers drawn by Python or NumPy in code that is traced.

Such a draw becomes a constant of the program, the same in every round and seed.
"""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxbandits import checks

_TRACES = 4  # a frozen coin flip still passes one time in eight


def refuse_frozen_draws(name: str, function: Callable[..., Any], *arguments: Any) -> None:
    """Raise a `TypeError` if the constants of `function` change from one trace to the next."""

    def generator() -> bytes:
        return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002

    def constants() -> tuple[bytes, ...]:
        traced = jax.make_jaxpr(lambda *given: function(*given))(*arguments)  # new, so not cached
        found = [*traced.consts, *_literals(traced.jaxpr)]
        return tuple(np.asarray(one).tobytes() for one in found if _is_plain(one))

    # Under the user's own jit a draw is traced only once, and shows only in the generator.
    before = generator()
    if len({constants() for _ in range(_TRACES)}) > 1 or generator() != before:
        raise TypeError(f"{name} {checks.FROZEN_DRAW_HINT}")


def _literals(jaxpr: core.Jaxpr) -> Iterator[Any]:
    for eqn in jaxpr.eqns:
        yield from (atom.val for atom in eqn.invars if isinstance(atom, core.Literal))
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _literals(inner)
    yield from (atom.val for atom in jaxpr.outvars if isinstance(atom, core.Literal))


def _is_plain(value: Any) -> bool:
    if isinstance(value, jax.core.Tracer):
        return False
    return not (isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key))
