"""A fast simulator for linear contextual and combinatorial bandits."""

import importlib.metadata
from types import ModuleType

from jaxbandits import (
    actions,
    contexts,
    data,
    estimators,
    gradients,
    instances,
    kernels,
    learners,
    losses,
    testing,
)
from jaxbandits.game.environment import Environment
from jaxbandits.gradients import expected_regret, tune
from jaxbandits.learners.grids import grid
from jaxbandits.results.result import Result
from jaxbandits.runner.study import simulate
from jaxbandits.support.alerts import AssumptionWarning, RunWarning

__version__ = importlib.metadata.version("jaxbandits")
__all__ = [
    "AssumptionWarning",
    "Environment",
    "Result",
    "RunWarning",
    "actions",
    "contexts",
    "data",
    "estimators",
    "expected_regret",
    "gradients",
    "grid",
    "instances",
    "kernels",
    "learners",
    "losses",
    "simulate",
    "testing",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # on first use, as it loads matplotlib
        return importlib.import_module("jaxbandits.plots")
    raise AttributeError(f"module 'jaxbandits' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plots"]
