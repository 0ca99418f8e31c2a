"""Contexts, actions and losses, checked against one another."""

import equinox as eqx

from jaxbandits import checks
from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Contexts
from jaxbandits.losses import LossProcess
from jaxbandits.problem import Problem

LONGEST_HORIZON = 2_000_000_000  # rounds are counted in 32 bits


class Environment(eqx.Module):
    """A bandit: each round shows a context, takes an action, and charges its sub-actions' losses."""

    contexts: Contexts
    actions: ActionSet
    losses: LossProcess

    def __check_init__(self) -> None:
        checks.instance("contexts", self.contexts, Contexts, "jb.contexts.Finite(points)")
        checks.instance("actions", self.actions, ActionSet, "jb.actions.MSets(K, m)")
        checks.instance("losses", self.losses, LossProcess, "jb.losses.Bernoulli(means)")
        self.losses.check(self.contexts, self.actions)

    def problem(self, horizon: int) -> Problem:
        """The part of this environment that a learner may know."""
        rounds = checks.whole_number("horizon", horizon, 1, LONGEST_HORIZON)
        return Problem(self.contexts, self.actions, float(rounds), self.losses.bounds(self.contexts))
