"""Builds contexts, actions, losses, learners and estimators from their tables."""

import inspect
from types import ModuleType
from typing import Any

from jaxbandits import estimators, learners, text
from jaxbandits.experiments.schema import Part

# The arguments that take another part.
_NESTED = {"base": learners, "estimator": estimators}


def build(table: Part, family: ModuleType, where: str) -> Any:
    """The object that `table` describes; `where` is its place in the file, for errors."""
    arguments = dict(table)
    kinds = {name: getattr(family, name) for name in family.__all__}
    kinds = {name: kind for name, kind in kinds.items() if not inspect.isabstract(kind)}
    name = arguments.pop("kind", None)
    if not isinstance(name, str):
        raise ValueError(f'{where}: needs a key kind = "...". {text.nearest("", kinds)}')
    if name not in kinds:
        raise ValueError(f"{where}: unknown kind {name!r}. {text.nearest(name, kinds)}")
    parameters = _parameters(kinds[name])
    for key, value in arguments.items():
        if key not in parameters:
            raise ValueError(f"{where}: {name} has no key {key!r}. {text.nearest(key, parameters)}")
        if key in _NESTED and isinstance(value, dict):
            arguments[key] = build(value, _NESTED[key], f"{where}.{key}")
    try:
        return kinds[name](**arguments)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from None


def _parameters(kind: Any) -> list[str]:
    return list(inspect.signature(kind).parameters)
