"""A fast simulator for linear contextual and combinatorial bandits."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxbandits import (
    actions,
    contexts,
    costs,
    estimators,
    feedback,
    instances,
    kernels,
    learners,
    losses,
    metrics,
)
from jaxbandits import engine as engine
from jaxbandits.game.environment import Environment
from jaxbandits.learners.grids import grid
from jaxbandits.learners.searches import search
from jaxbandits.result import Result
from jaxbandits.runner.inspection import ptx as _ptx
from jaxbandits.runner.simulation import simulate
from jaxbandits.runner.sweeps import sweep
from jaxbandits.support.alerts import AssumptionWarning, RunWarning
from jaxbandits.support.version import __version__ as __version__

if TYPE_CHECKING:
    from jaxbandits import data, gradients, testing
    from jaxbandits import plots as plots
    from jaxbandits.adversary import worst_case
    from jaxbandits.gradients import expected_regret, tune
    from jaxbandits.leagues import league

__all__ = [
    "AssumptionWarning",
    "Environment",
    "Result",
    "RunWarning",
    "actions",
    "contexts",
    "costs",
    "data",
    "estimators",
    "expected_regret",
    "feedback",
    "gradients",
    "grid",
    "instances",
    "kernels",
    "league",
    "learners",
    "losses",
    "metrics",
    "search",
    "simulate",
    "sweep",
    "testing",
    "tune",
    "worst_case",
]

engine.ptx = _ptx  # type: ignore[attr-defined]  # it needs the runner, which the engine must not

# Loaded on first use, as a simulation needs none of them and they are slow to import.
_LATE_MODULES = ("data", "gradients", "plots", "testing")
_LATE_FUNCTIONS = {
    "expected_regret": "gradients",
    "tune": "gradients",
    "worst_case": "adversary",
    "league": "leagues",
}


def __getattr__(name: str) -> Any:
    if name in _LATE_MODULES:
        return importlib.import_module(f"jaxbandits.{name}")
    if name in _LATE_FUNCTIONS:
        return getattr(importlib.import_module(f"jaxbandits.{_LATE_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module 'jaxbandits' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "engine", "plots"]
