"""Contexts, actions and losses, checked against one another."""

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Contexts
from jaxbandits.game import regimes
from jaxbandits.kernels import careful
from jaxbandits.kernels.randomness import seed_number
from jaxbandits.losses import LossProcess
from jaxbandits.losses.scaled import Scaled, scaled_contexts
from jaxbandits.problem import Problem
from jaxbandits.support import checks

LONGEST_HORIZON = 2_000_000_000  # rounds are counted in 32 bits


class Environment(eqx.Module):
    """A bandit: each round shows a context, takes an action, and charges its sub-actions' losses.

    Attributes:
        feedback: "full" if only the total loss of an action can be seen. Learners that need each
            sub-action's loss are then refused.
        about: Where the environment came from, such as how a data set was prepared.
        names: A name for each sub-action, if they have any.
    """

    contexts: Contexts
    actions: ActionSet
    losses: LossProcess
    feedback: str = eqx.field(default="semi", static=True)
    about: str = eqx.field(default="", static=True)
    names: tuple[str, ...] = eqx.field(default=(), static=True)

    def __check_init__(self) -> None:
        checks.instance("contexts", self.contexts, Contexts, "jb.contexts.Finite(points)")
        checks.instance("actions", self.actions, ActionSet, "jb.actions.MSets(K, m)")
        checks.instance("losses", self.losses, LossProcess, "jb.losses.Bernoulli(means)")
        checks.one_of("feedback", self.feedback, ("semi", "full"))
        self.losses.check(self.contexts, self.actions)

    @careful.eagerly()
    def problem(self, horizon: int) -> Problem:
        """The part of this environment that a learner may know."""
        rounds = checks.whole_number("horizon", horizon, 1, LONGEST_HORIZON)
        self.contexts.require_current()
        return Problem(
            self.contexts, self.actions, float(rounds), self.losses.bounds(self.contexts, rounds)
        )

    def describe(self, horizon: int, seed: int = 0) -> regimes.Regime:
        """The regime, the smallest gap, the corruption spent, L* and Λ*."""
        number = jnp.asarray(seed_number(seed))
        with jax.default_matmul_precision("highest"):
            return regimes.describe(self.problem(horizon), self.losses, number)

    def rescaled(self, horizon: int) -> "Environment":
        """This environment with ‖x‖, ‖θ‖ and the losses at most 1, as Kuroki et al. assume.

        Every loss, and so every regret, is divided by the new environment's `losses.loss_divisor`.
        Infinite loss bounds are refused.
        """
        bounds, norm = self.problem(horizon).bounds, max(1.0, self.contexts.max_norm)
        bounds.require_finite_range("rescaled")
        bounds.require_finite_column_norm("rescaled")
        divisor = max(1.0, bounds.magnitude, norm * bounds.column_norm)
        about = f"{self.about} Contexts were divided by {norm:.6g}, and losses by {divisor:.6g}."
        losses = Scaled(self.losses, self.contexts, norm, divisor)
        return Environment(
            scaled_contexts(self.contexts, norm),
            self.actions,
            losses,
            self.feedback,
            about.strip(),
            self.names,
        )


def checked(env: Environment) -> Environment:
    return checks.instance("env", env, Environment, "jb.Environment(contexts, actions, losses)")
