"""A fast simulator for linear contextual and combinatorial bandits."""

from jaxbandits import actions, contexts, estimators, learners, losses
from jaxbandits.environment import Environment
from jaxbandits.result import Result
from jaxbandits.runner.study import AssumptionWarning, NonFiniteWarning, simulate

__all__ = [
    "AssumptionWarning",
    "Environment",
    "NonFiniteWarning",
    "Result",
    "actions",
    "contexts",
    "estimators",
    "learners",
    "losses",
    "simulate",
]
