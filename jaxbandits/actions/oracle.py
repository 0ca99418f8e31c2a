"""A set that is known only through a function that minimises over it."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbandits.actions.base import MOST_SUBACTIONS, ActionSet, checking_costs
from jaxbandits.kernels import probing
from jaxbandits.support import checks

_EXAMPLE = "lambda costs: jax.nn.one_hot(costs.argmin(), K)"
_PROBES = 16


class Oracle(ActionSet):
    """An action set that is defined by a function that minimises over it.

    The actions are whatever `minimise` can return. The cover and the span are found by calling it.
    Regret is measured against its answer, so it must be exact.

    Args:
        K: The number of sub-actions.
        m: The largest number of ones in an action.
        minimise: A JAX function from K costs to an action of least total cost, as a 0/1 vector of
            length K.
        negative_costs: Whether `minimise` accepts costs below 0. If not, learners raise their
            negative costs to 0.

    >>> pairs = Oracle(4, 2, lambda costs: costs.argsort().argsort() < 2)
    >>> pairs.minimise(jnp.array([0.3, 0.1, 0.4, 0.2])).tolist()
    [0.0, 1.0, 0.0, 1.0]
    """

    K: int
    m: int
    function: Callable[[Float[Array, " K"]], Any]
    _negative_costs: bool = eqx.field(static=True)
    failure: ClassVar[str] = (
        "An Oracle gives NaN where its function does not return a 0/1 vector with at most m ones, "
        "and for negative costs under negative_costs=False: try jb.testing.check_actions."
    )

    def __init__(
        self,
        K: int,
        m: int,
        minimise: Callable[[Float[Array, " K"]], Any],
        negative_costs: bool = True,
    ) -> None:
        self.K = checks.whole_number("K", K, 1, MOST_SUBACTIONS)
        self.m = checks.whole_number("m", m, 1, self.K)
        self.function, self._negative_costs = minimise, bool(negative_costs)
        shape = checks.result_shape("minimise", minimise, _EXAMPLE, np.zeros(self.K, np.float32))
        if shape != (self.K,):
            raise ValueError(
                f"minimise must return a 0/1 vector of length K = {self.K}, with a 1 for each "
                f"sub-action chosen; got shape {shape}. For indices i, return "
                "jnp.zeros(K).at[i].set(1)."
            )
        call = probing.on_numpy(lambda costs: jnp.asarray(minimise(costs)))
        probes = np.random.default_rng(0).normal(size=(_PROBES, self.K))
        probes = np.concatenate([probes, abs(probes), np.outer([0, 1, -1], np.ones(self.K))])
        for costs in probes if negative_costs else abs(probes):
            self._require_action(call(costs), costs)

    def _require_action(self, action: Float[np.ndarray, " K"], costs: np.ndarray) -> None:
        shown = np.array2string(costs, precision=2, threshold=12)
        if len(odd := np.flatnonzero((action != 0) & (action != 1))):
            is_signed = bool(costs.min() < 0 and np.isnan(action).any())
            raise ValueError(
                f"minimise must return a 0/1 vector, but for the costs {shown} its entry {odd[0]} "
                f"is {action[odd[0]]:g}. Return a 1 for each sub-action chosen, and 0 for the rest."
                + " If it needs costs of at least 0, pass negative_costs=False."
                * is_signed
            )
        if action.sum() > self.m:
            raise ValueError(
                f"minimise chose {action.sum():.0f} sub-actions for the costs {shown}, and m is "
                f"{self.m}. Make m the most that an action can hold. If it compares costs with a "
                "threshold, ties pass together: rank them, as in costs.argsort().argsort() < m."
            )

    @property
    def negative_costs(self) -> bool:
        return self._negative_costs

    @checking_costs
    def minimise(self, costs: Float[Array, " K"]) -> Float[Array, " K"]:
        action = jnp.asarray(self.function(jnp.asarray(costs, float))).astype(float)
        is_action = self.is_vector(action)
        if not self.negative_costs:
            is_action &= jnp.all(jnp.asarray(costs) >= 0)
        return jnp.where(is_action, action, jnp.nan)
