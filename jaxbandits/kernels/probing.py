"""What can be found out about a set of actions by calling its minimiser, on the host."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host

Minimiser = Callable[[Float[np.ndarray, " K"]], Float[np.ndarray, " K"]]

_PATIENCE = 64  # random calls in a row that must find nothing new
_NEW = 1e-6  # the length of the part of an action that lies outside a span


def on_numpy(minimise: Callable[[Float[Array, " K"]], Float[Array, " K"]]) -> Minimiser:
    """`minimise`, compiled once. It may be called while something else is being traced."""
    compiled = safe_jit.jit(safe_jit.retraced(minimise), options=safe_jit.HASTY)

    def call(costs: Float[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
        with jax.core.eval_context(), on_host():
            return np.asarray(compiled(jnp.asarray(costs, float)), float)

    return call


def cover(minimise: Minimiser, K: int, negative_costs: bool) -> Float[np.ndarray, "E K"]:
    """Greedily, the action with the most sub-actions not yet covered.

    Without negative costs that action cannot be asked for. Random costs then favour what is
    missing, and may overlook a sub-action that is seldom part of a cheapest action.
    """
    rng, actions, missing, misses = np.random.default_rng(0), [], np.ones(K), 0
    while missing.any() and misses < (1 if negative_costs else _PATIENCE):
        costs = -missing if negative_costs else rng.random(K) ** 4 * (1.01 - missing)
        action = minimise(costs)
        misses += 1
        if action @ missing > 0:
            actions.append(action)
            missing, misses = missing * (1 - action), 0
    return np.array(actions).reshape(-1, K)


def spanning(minimise: Minimiser, K: int, negative_costs: bool) -> Float[np.ndarray, "rank K"]:
    """A basis of actions. Each reaches furthest in a random direction that those before it miss.

    With negative costs, the span is whole once both ends of such a direction lie in it. Without,
    the costs are random, and a direction that few actions take may be overlooked.
    """
    rng, basis, misses = np.random.default_rng(0), np.zeros((K, K)), 0
    actions: list[np.ndarray] = []

    def missed(vector: Float[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
        found = basis[: len(actions)]
        for _ in range(2):  # the second pass takes out the rounding of the first
            vector = vector - found @ vector @ found
        return vector

    while len(actions) < K and misses < (2 if negative_costs else _PATIENCE):
        direction = missed(rng.normal(size=K))
        tried = (direction, -direction) if negative_costs else (rng.random(K) ** 4,)
        action = max(map(minimise, tried), key=lambda one: np.linalg.norm(missed(one)))
        misses += 1
        if (length := np.linalg.norm(new := missed(action))) > _NEW:
            basis[len(actions)], misses = new / length, 0
            actions.append(action)
    return np.array(actions).reshape(-1, K)


def longest(
    minimise: Minimiser, starts: Float[np.ndarray, "n K"], whitener: Float[np.ndarray, "K rank"]
) -> Float[np.ndarray, "found K"]:
    """Actions of great ‖A whitener‖. That is convex, so a step along its gradient never loses."""
    form, rng = whitener @ whitener.T, np.random.default_rng(0)
    actions = np.concatenate([starts[-_PATIENCE:], rng.normal(size=(_PATIENCE, len(form)))])
    for _ in range(3):
        actions = np.array([minimise(-gradient) for gradient in actions @ form])
    return np.unique(actions, axis=0)
