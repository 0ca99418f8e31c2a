"""What an action costs, given the losses of the sub-actions, and which action costs least."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxbandits.actions import ActionSet, Matchings
from jaxbandits.kernels.sampling import forbidding
from jaxbandits.support import checks

__all__ = ["Additive", "Cost", "Multiplicative", "Switching"]


class Cost(eqx.Module):
    """The base class of costs. By default, an action costs the sum of its sub-actions' losses.

    Define `movement` to charge for a change of action. Define `of` for a cost that is not a sum,
    and then `best` too, unless the action with the least sum is still the best.

    The metric "loss" applies the cost to the realised losses, and the regrets apply it to the mean
    losses. The action that a regret compares with never pays for movement.
    """

    @property
    def is_additive(self) -> bool:
        """Whether the cost, apart from movement, is a sum of losses with the default `best`.

        The best action over many rounds then follows from the summed losses.
        """
        return type(self).of is Cost.of and type(self).best is Cost.best

    def check(self, lowest: float, highest: float) -> None:
        """Raise if this cost does not allow losses with these bounds."""

    def movement(
        self, action: Float[Array, " K"], previous_action: Float[Array, " K"]
    ) -> Float[ArrayLike, ""]:
        """The charge for following `previous_action` with `action`. It is 0 if they are equal."""
        return 0.0

    def of(
        self,
        losses: Float[Array, " K"],
        action: Float[Array, " K"],
        previous_action: Float[Array, " K"],
    ) -> Float[Array, ""]:
        """The cost of one round. In the first round, `previous_action` is `action` itself."""
        return losses @ action + self.movement(action, previous_action)

    def best(self, actions: ActionSet, means: Float[Array, " K"]) -> Float[Array, " K"]:
        """The cheapest action at these mean losses. Sleeping sub-actions have very large means."""
        return actions.minimise(means)

    def gap(
        self,
        means: Float[Array, " K"],
        action: Float[Array, " K"],
        previous_action: Float[Array, " K"],
        best: Float[Array, " K"],
    ) -> Float[Array, ""]:
        """How much more `action` costs than staying at `best`."""
        if self.is_additive:  # what the two actions share then cancels exactly
            return means @ (action - best) + self.movement(action, previous_action)
        return self.of(means, action, previous_action) - self.of(means, best, best)


class Additive(Cost):
    """The sum of the losses of the sub-actions played. This is the default."""


class Multiplicative(Cost):
    """The product of the losses played, which must lie in [0, 1].

    If each loss is 1 when an item is not clicked, the product is 1 when no item is clicked. Regret
    takes the product of the means, which is the mean cost only if the losses played are
    independent.
    """

    def check(self, lowest: float, highest: float) -> None:
        if checks.holds((lowest < 0) | (highest > 1)):
            raise ValueError(
                "The cost Multiplicative needs losses in [0, 1], and their bounds are "
                f"[{checks.known(lowest):g}, {checks.known(highest):g}]. Scale them."
            )

    def of(
        self,
        losses: Float[Array, " K"],
        action: Float[Array, " K"],
        previous_action: Float[Array, " K"],
    ) -> Float[Array, ""]:
        return jnp.where(action == 0, 1, action * losses).prod()  # an action of NaN stays so

    def best(self, actions: ActionSet, means: Float[Array, " K"]) -> Float[Array, " K"]:
        logs = jnp.log(jnp.maximum(means, 1e-30))
        costs = forbidding(logs, means <= 1)
        if type(actions) is not Matchings:
            return actions.minimise(costs)
        # In a cascade all slots are alike, and sorting is far quicker than an assignment.
        table = costs.reshape(actions.rows, actions.columns)
        by_sorting = actions.ranked(table[0])
        return lax.cond(
            (table == table[0]).all(), lambda: by_sorting, lambda: actions.minimise(costs)
        )


class Switching(Cost):
    """The sum of the losses, and a price in each round whose action differs from the last one.

    Regret is then the usual regret plus the price of the learner's switches, as in Dekel, Ding,
    Koren and Peres (2014).

    Args:
        price: What one switch costs, however many sub-actions it changes.
    """

    price: float

    def __init__(self, price: float = 1.0) -> None:
        self.price = checks.real_number("price", price)

    def movement(
        self, action: Float[Array, " K"], previous_action: Float[Array, " K"]
    ) -> Float[Array, ""]:
        return self.price * jnp.any(action != previous_action)
