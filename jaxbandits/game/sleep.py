"""Sub-actions that are not always there to be played."""

import numbers
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.kernels import sampling
from jaxbandits.kernels.rounds import in_blocks
from jaxbandits.support import checks

Probabilities = float | Float[ArrayLike, " K"] | list | Callable[[Int[Array, ""]], Any]
"""Each sub-action's probability of being awake, or a function of the round that gives them."""

_RULE = "must give probabilities in [0, 1]"


def checked(available: Probabilities | None, K: int) -> Probabilities | None:
    if available is None:
        return None
    if callable(available):
        example = "lambda t: jnp.array([1, 1, t > 50])"
        shape = checks.result_shape("available", available, example, np.int32(1))
    else:
        is_one = isinstance(available, numbers.Real) or getattr(available, "ndim", None) == 0
        given = checks.namespace(available).full(K, available) if is_one else available
        available = checks.traceable_array("available", given, "K")
        checks.refuse_entries("available", available, (available < 0) | (available > 1), _RULE)
        shape = available.shape
    if shape != (K,):
        raise ValueError(
            f"available must give K = {K} probabilities for the sub-actions; got shape {shape}."
        )
    return available


def distinct_probabilities(
    available: Probabilities | None, horizon: int, most: int
) -> Float[np.ndarray, "phases K"] | None:
    """Checks a function in every round, and gives its different values until they pass `most`."""
    if not callable(available):
        return None
    if checks.is_traced(available):
        if most:
            checks.fixed("Beside changing losses, a function given as available", available)
        return None
    found = None
    for rounds, p in in_blocks(available, horizon):
        if len(bad := np.argwhere(~((p >= 0) & (p <= 1)))):
            row, k = bad[0]
            raise ValueError(
                f"available {_RULE}, but available({rounds[row]})[{k}] is {p[row, k]:g}."
            )
        found = p[:1] if found is None else found
        if len(found) <= most:
            changes = p[np.diff(p, axis=0, prepend=-1).any(1)]
            found = np.unique(np.concatenate([found, changes]), axis=0)
    return found


def phase(available: Any, phases: Any, t: Int[Array, ""]) -> Float[Array, " phases"]:
    """One-hot: which of the `distinct_probabilities` holds in round t."""
    distances = jnp.abs(phases - _probabilities(available, t)).sum(1)
    return sampling.first(distances == distances.min())


def _probabilities(available: Probabilities, t: Int[Array, ""]) -> Float[Array, " K"]:
    return jnp.asarray(available(t) if callable(available) else available).astype(float)


def awake(
    available: Probabilities, t: Int[Array, ""], uniforms: Float[Array, " K"]
) -> Bool[Array, " K"]:
    return uniforms < _probabilities(available, t)


def uses_sleeper(action: Float[Array, " K"], awake: Bool[Array, " K"]) -> Bool[Array, ""]:
    return jnp.any((action != 0) & ~awake)


def leaves_no_action(actions: ActionSet, awake: Bool[Array, " K"]) -> Bool[Array, ""]:
    return uses_sleeper(actions.minimise((~awake).astype(float)), awake)
