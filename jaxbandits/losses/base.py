"""What every loss process provides."""

import abc
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.problem import LossBounds


class LossProcess(eqx.Module):
    """What the environment hides: the K losses of each context in each round."""

    @abc.abstractmethod
    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        """Raise if this process does not fit the contexts and actions."""

    @abc.abstractmethod
    def bounds(self, contexts: Contexts) -> LossBounds:
        """The bounds that learners are told."""

    def draws(self, contexts: Contexts) -> int:
        """How many uniforms `sample` needs."""
        return 0

    def init(self, key: PRNGKeyArray) -> Any:
        """One seed's state, such as the instance that it drew."""
        return None

    @abc.abstractmethod
    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        """The expected losses."""

    def sample(
        self,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        contexts: Contexts,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        """The realised losses."""
        return self.mean(state, t, context)


def check_shape(name: str, shape: tuple[int, ...], contexts: Contexts, actions: ActionSet) -> None:
    """Raise unless `shape` is [d, K]."""
    wanted = (contexts.d, actions.K)
    if shape != wanted:
        fix = f"Pass {name}.T." if shape[::-1] == wanted else "Give it a row for each feature."
        raise ValueError(
            f"{name} must have shape [d, K] = {wanted} to fit these contexts and actions, "
            f"got {shape}. {fix}"
        )


def bounds_between(
    low: Float[np.ndarray, "d K"], high: Float[np.ndarray, "d K"], contexts: Contexts, noise: float = 0.0
) -> LossBounds:
    """The bounds for losses xᵀΘ_t ± noise, with low ≤ Θ_t ≤ high."""
    size = np.maximum(-low, high)
    return LossBounds(
        magnitude=contexts.reach(low, high) + noise,
        column_norm=float(np.linalg.norm(size, axis=0).max()),
        matrix_norm=float(np.linalg.norm(size)),
    )
