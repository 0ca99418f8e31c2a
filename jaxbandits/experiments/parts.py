"""Builds environments and learners from their tables."""

import contextlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxbandits import (
    actions,
    contexts,
    costs,
    data,
    estimators,
    feedback,
    instances,
    learners,
    losses,
    metrics,
)
from jaxbandits.experiments.schema import EnvironmentTable, Part
from jaxbandits.game.environment import Environment
from jaxbandits.losses.noise import Noise
from jaxbandits.support import text

# What each family's tables must give, and the arguments that take another table or the user's code.
_PRODUCTS: dict[ModuleType, tuple[type, ...]] = {
    actions: (actions.ActionSet,),
    contexts: (contexts.Contexts,),
    costs: (costs.Cost,),
    feedback: (feedback.FeedbackModel,),
    metrics: (metrics.Metric,),
    estimators: (estimators.Estimator,),
    learners: (learners.Learner, learners.Predictor, learners.Schedule, learners.ScheduleOf),
    losses: (losses.LossProcess, Noise, losses.LossBounds),
}
_NESTED = {
    "base": learners,
    "corral": learners,
    "predictor": learners,
    "eta": learners,
    "gamma": learners,
    "estimator": estimators,
    "features": contexts,
    "theta": contexts,
    "process": losses,
    "noise": losses,
    "within": losses,
}
_CODE = ("function", "factory", "make", "minimise", "noise")


@contextlib.contextmanager
def blaming(where: str) -> Iterator[None]:
    """Puts a place in the file before the message of an error."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from error


class Builder:
    """Builds the parts of a file in `folder`, from which its paths and imports start."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def environment(self, table: EnvironmentTable, horizon: int) -> Environment:
        if table.data is not None:
            with blaming("data"):
                given = dict(table.data)
                is_roads = str(given.get("path")).lower().endswith(".tntp")
                if "path" in given:
                    given["path"] = self.folder / str(given["path"])
                env = self._call(data.from_tntp if is_roads else data.from_csv, given)
        elif table.instance is not None:
            env = self.part("instance", table.instance, instances, horizon=horizon)
        else:
            families = {"contexts": contexts, "actions": actions, "losses": losses}
            parts = (self.part(key, getattr(table, key), one) for key, one in families.items())
            env = Environment(*parts)
        builders: dict[str, Callable[[Any], Any]] = {
            "delay": _delay,
            "available": lambda x: self._imported(x) if isinstance(x, str) else x,
            "feedback": lambda x: x if isinstance(x, str) else self._built(x, feedback),
            "cost": lambda x: self._built(x, costs),
            "metrics": lambda x: env.metrics | {k: self.part(k, x[k], metrics) for k in x},
            "stop": self._imported,
        }
        env = env.rescaled(horizon) if table.rescale else env
        for key, build in builders.items():
            if (given := getattr(table, key)) is not None:
                with blaming(key):
                    env = env.replace(**{key: build(given)})
        return env

    def part(self, where: str, table: Part, family: ModuleType, **offered: Any) -> Any:
        """The object that `table` describes. `offered` arguments go to a kind that takes them."""
        with blaming(where):
            return self._built(table, family, **offered)

    def takes(self, table: Part, key: str) -> bool:
        """Whether the table of a learner has this key, and its class an argument of that name."""
        if key not in table:
            return False
        kind = self._kind(table.get("kind"), learners)
        made = self._imported(make) if isinstance(make := table.get("make"), str) else kind
        return key in inspect.signature(made).parameters

    def _built(self, table: Part, family: ModuleType, **offered: Any) -> Any:
        arguments = dict(table)
        kind = self._kind(arguments.pop("kind", None), family)
        taken = {k: x for k, x in offered.items() if k in inspect.signature(kind).parameters}
        return self._call(kind, taken | arguments)

    def _kind(self, name: Any, family: ModuleType) -> Any:
        names = (key for key in family.__all__ if _builds(getattr(family, key), family))
        kinds = {key.casefold(): key for key in names}
        if not isinstance(name, str):
            raise ValueError(f'needs a key kind = "...". {text.nearest("", kinds.values())}')
        if ":" not in name:
            if name.casefold() not in kinds:
                own = f' For a class of your own, write "module:{name}".' * (family in _PRODUCTS)
                raise ValueError(
                    f"unknown kind {name!r}. {text.nearest(name, kinds.values())}{own}"
                )
            return getattr(family, kinds[name.casefold()])
        kind, products = self._imported(name), _PRODUCTS.get(family, ())
        if not (isinstance(kind, type) and issubclass(kind, products)):
            wanted = f"a subclass of {products[0].__name__}" if products else "a built-in instance"
            raise ValueError(
                f"{name} must be {wanted}. For a plain Python learner write "
                f'kind = "FromNumPy", make = "{name}".'
            )
        return kind

    def _imported(self, name: str) -> Any:
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # last, so that the folder's files shadow nothing
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, SyntaxError, ValueError) as error:
            raise ValueError(
                f'cannot import {name!r}: {error}. Write "module:Name", for a module.py beside '
                "this file or installed."
            ) from error

    def _call(self, kind: Any, arguments: Part) -> Any:
        known = (signature := inspect.signature(kind)).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in known.values())
        for key, value in arguments.items():
            if key not in known and not takes_any:
                raise ValueError(f"{kind.__name__} has no key {key!r}. {text.nearest(key, known)}")
            if key in _NESTED and isinstance(value, dict):
                arguments[key] = self.part(key, value, _NESTED[key])
            elif key in _CODE and isinstance(value, str) and (key != "noise" or ":" in value):
                arguments[key] = self._imported(value)
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise ValueError(f"{kind.__name__}: {error}.") from None
        return kind(**arguments)


def _delay(given: Any) -> Any:
    """TOML's keys are always text."""
    if not isinstance(given, dict):
        return given
    if not all(key.isdecimal() for key in given):
        raise ValueError(
            "must be a number, or a table from delays to probabilities: { 0 = 0.5, 9 = 0.5 }."
        )
    return {int(key): probability for key, probability in given.items()}


def _builds(kind: Any, family: ModuleType) -> bool:
    if isinstance(kind, type):
        return issubclass(kind, _PRODUCTS[family]) and not inspect.isabstract(kind)
    return family in (instances, learners)
