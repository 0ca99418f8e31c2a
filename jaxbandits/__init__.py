"""A fast simulator for linear contextual and combinatorial bandits."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxbandits import actions, contexts, estimators, instances, kernels, learners, losses
from jaxbandits import engine as engine
from jaxbandits.game.environment import Environment
from jaxbandits.learners.grids import grid
from jaxbandits.results.result import Result
from jaxbandits.runner.study import simulate
from jaxbandits.support.alerts import AssumptionWarning, RunWarning
from jaxbandits.support.version import __version__ as __version__

if TYPE_CHECKING:
    from jaxbandits import data, gradients, testing
    from jaxbandits import plots as plots
    from jaxbandits.adversary import worst_case
    from jaxbandits.gradients import expected_regret, tune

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
    "worst_case",
]

# Loaded on first use, as a simulation needs none of them and they are slow to import.
_LATE_MODULES = ("data", "gradients", "plots", "testing")
_LATE_FUNCTIONS = {"expected_regret": "gradients", "tune": "gradients", "worst_case": "adversary"}


def __getattr__(name: str) -> Any:
    if name in _LATE_MODULES:
        return importlib.import_module(f"jaxbandits.{name}")
    if name in _LATE_FUNCTIONS:
        return getattr(importlib.import_module(f"jaxbandits.{_LATE_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module 'jaxbandits' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "engine", "plots"]
