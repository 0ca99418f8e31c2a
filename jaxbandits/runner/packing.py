"""Copies a value, with the user's code in it, so that a worker needs none of the user's files."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import random
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import cloudpickle
import equinox as eqx
import numpy as np

from jaxbandits.identity.modules import is_users_python

SHARED_GENERATORS = {"random": random._inst, "numpy.random": np.random.mtrand._rand}  # type: ignore[attr-defined]
"""Behind `random.random` and `np.random.rand`. Each process has its own, so none is copied."""

_WHEREABOUTS = ("__name__", "__package__", "__path__", "__file__")
_REGISTRY = threading.RLock()  # cloudpickle has one, and each worker's tasks are sent by a thread


class NotTheSame(Exception):
    """A worker's copy of the user's code failed to open, or differs from the original."""


def packed_or_why_not(value: Any) -> bytes | str:
    try:
        return pack(value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def pack(value: Any, pickler: type["Pickler"] | None = None) -> bytes:
    own = [
        module
        for name, module in list(sys.modules.items())
        if is_users_python(name) and getattr(module, "__name__", None) == name
    ]
    with _REGISTRY, io.BytesIO() as file, contextlib.ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for module in own:
            if module.__name__ not in registered and isinstance(module, types.ModuleType):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        (pickler or Pickler)(file, own).dump(value)
        return file.getvalue()


class _Call:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, modules: list[types.ModuleType]) -> None:
        super().__init__(file)
        # A module is made empty first, so that modules can import each other, and so that the
        # copy of a function keeps the copy of its module as its globals.
        self._blanks = {}
        for module in modules:
            known = {name: vars(module)[name] for name in _WHEREABOUTS if name in vars(module)}
            self._blanks[id(module)] = blank = _Call(_blank_module, known)
            self.globals_ref[id(vars(module))] = _Call(vars, blank)

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._blanks:
            unread = ("__builtins__", "__loader__", "__spec__")
            contents = {name: one for name, one in vars(value).items() if name not in unread}
            return _itself, (self._blanks[id(value)],), contents
        for name, generator in SHARED_GENERATORS.items():
            if value is generator:
                return _shared_generator, (name,)
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and is_users_python(value.__module__):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, type) or len(reduced) < 3:
            return reduced
        if issubclass(value, eqx.Module):
            static = {f.name: f.metadata.get("static", False) for f in dataclasses.fields(value)}
            return (_class_with_fields, (value.__name__, value.__bases__, static), *reduced[2:])
        # Without the name by which cloudpickle would find the original, and overwrite its methods.
        return (reduced[0], (*reduced[1][:-2], None, None), *reduced[2:])


class _Describer(Pickler):
    def persistent_id(self, value: Any) -> list[str] | None:
        """The order of a set of strings differs between processes."""
        is_plain = type(value) in (set, frozenset) and set(map(type, value)) <= {str, int, float}
        return sorted(map(repr, value)) if is_plain else None


def state_digest(value: Any) -> str:
    """A hash of an object's state. It leaves out the global generators, which differ by process."""
    _Describer(file := io.BytesIO(), []).dump(value)
    return hashlib.sha256(file.getvalue()).hexdigest()


def _blank_module(whereabouts: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(whereabouts["__name__"])
    vars(module).update(whereabouts)
    return module


def _itself(value: Any) -> Any:
    return value


def _shared_generator(name: str) -> Any:
    return SHARED_GENERATORS[name]


def _class_with_fields(name: str, bases: tuple[type, ...], static: dict[str, bool]) -> type:
    """cloudpickle rebuilds a class empty and then fills it, but a module class reads its fields
    as it is made. Rebuilt that way it would lose them, and a learner would run on its defaults.
    """
    fields = {
        field: eqx.field(static=is_static, kw_only=True) for field, is_static in static.items()
    }
    return type(name, bases, {"__annotations__": dict.fromkeys(static, Any), **fields})
