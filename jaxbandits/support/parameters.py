"""Finds, reads and replaces the named parameters of a part, nested ones too."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import equinox as eqx

from jaxbandits.support import text

Part = TypeVar("Part")


def updated(part: Part, **fields: Any) -> Part:
    """A copy of a module with some fields replaced, unchecked."""
    new = copy.copy(part)
    for name, value in fields.items():
        object.__setattr__(new, name, value)
    return new


def arguments(part: eqx.Module) -> dict[str, Any] | None:
    """The constructor's arguments that give `part`, if it keeps them all under their own names."""
    names = inspect.signature(type(part)).parameters
    kept = fields(part)
    for name, one in names.items():
        is_kept = name in kept or isinstance(getattr(type(part), name, None), property)
        if one.kind is one.VAR_KEYWORD or not is_kept:
            return None
    return {name: getattr(part, name) for name in names}


def fields(part: eqx.Module) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}


def annotations(part: eqx.Module) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(part)}


def children(value: Any) -> dict[str, Any]:
    if isinstance(value, eqx.Module):
        given = arguments(value)
        return fields(value) if given is None else given
    if isinstance(value, dict):
        return {key: one for key, one in value.items() if isinstance(key, str)}
    return {}


def walk(part: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every parameter with its dotted path, such as "base.estimator.steps"."""
    for name, value in children(part).items():
        yield prefix + name, value
        yield from walk(value, f"{prefix}{name}.")


def find(part: Any, name: str) -> str:
    """The path of a parameter. Its last parts are enough, when only one nearest path ends so."""
    name, paths = name.replace("__", "."), [path for path, _ in walk(part)]
    matches = sorted((p for p in paths if f".{p}".endswith(f".{name}")), key=lambda p: p.count("."))
    if not matches:
        hint = text.nearest(name, dict.fromkeys(path.rpartition(".")[2] for path in paths))
        if isinstance(value := getattr(type(part), name, None), int | float):
            hint = f"Only an annotated attribute is one: write `{name}: float = {value}`."
        raise ValueError(f"{type(part).__name__} has no parameter {name!r}. {hint}")
    if len(matches) > 1 and matches[0].count(".") == matches[1].count("."):
        raise ValueError(f"{name!r} could be any of {matches}: give the whole path.")
    return matches[0]


def short_name(part: Any, path: str) -> str:
    """The shortest name by which `find` gives this path, with `__` for the dots."""
    words = path.split(".")
    for name in ("__".join(words[-count:]) for count in range(1, len(words))):
        with contextlib.suppress(ValueError):
            if find(part, name) == path:
                return name
    return "__".join(words)


def replaced(part: Part, values: Mapping[str, Any], checked: bool = True) -> Part:
    """`part` with new values at the given paths. If `checked`, constructors see them again."""
    for path, value in values.items():
        name, _, rest = path.partition(".")
        new = replaced(children(part)[name], {rest: value}, checked) if rest else value
        if isinstance(part, dict):
            part = part | {name: new}  # type: ignore[assignment]
        elif checked and (given := arguments(part)) is not None:  # type: ignore[arg-type]
            part = type(part)(**given | {name: new})
        else:
            part = updated(part, **{name: new})
    return part
