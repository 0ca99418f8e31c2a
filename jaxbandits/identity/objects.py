"""Knows any Python object as pickle does: by what it takes to build it again.

Pickle's own bytes will not do. They differ from one process to the next, and give the user's
functions and classes only by name.
"""

import copyreg
import dataclasses
import functools
import hashlib
import os
import random
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandits.identity import modules
from jaxbandits.identity.functions import used_by
from jaxbandits.identity.reach import Reach

SHARED_GENERATORS = {"random": random._inst, "numpy.random": np.random.mtrand._rand}  # type: ignore[attr-defined]
"""Behind `random.random` and `np.random.rand`. Each process has its own, so none is copied."""

_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented))
_CACHING: Any = (functools._lru_cache_wrapper, type(jax.jit(abs)))
_WRAPPERS: Any = (staticmethod, classmethod, *_CACHING)
_MADE_AT_RUN_TIME = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_UNREAD = {
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__doc__"),
    *("__warningregistry__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "_abc_impl"),
}


def fingerprint(value: Any, reach: Reach, _outer: dict[int, Any] | None = None) -> str:
    """A hash of `value` and of the user's code that it leads to. Fills `reach`."""
    total, waiting, met = hashlib.sha256(), [value], dict(_outer or {})
    while waiting:
        value = waiting.pop()
        if type(value) in _ATOMS:
            if type(value) is str and os.path.isfile(value):
                reach.files.add(value)
            content = value if type(value) is bytes else ascii(value).encode()
            total.update(b"%s %d " % (type(value).__name__.encode(), len(content)) + content)
        elif id(value) in met:
            total.update(b"again %d " % met[id(value)][0])
        else:
            if not isinstance(value, tuple | frozenset | np.dtype):  # shared only by chance
                met[id(value)] = len(met), value
            if type(value) in (set, frozenset):
                pieces = ["set", *sorted(fingerprint(one, reach, met) for one in value)]
            else:
                pieces = _pieces_or_doubt(value, reach)
            total.update(b"pieces %d " % len(pieces))
            waiting += reversed(pieces)
    return total.hexdigest()


def _pieces_or_doubt(value: Any, reach: Reach) -> list[Any]:
    try:
        return _pieces(value, reach)
    except Exception as error:
        reach.doubts.append(f"it holds a {type(value).__name__}, which cannot be read ({error})")
        return []


def _pieces(value: Any, reach: Reach) -> list[Any]:
    kind = type(value)
    if kind in (tuple, list):
        return [kind.__name__, *value]
    if kind in (dict, types.MappingProxyType):
        return ["dict", *value, *value.values()]
    if isinstance(value, jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return [str(value.dtype), jax.random.key_data(value)]
        return ["jax", np.asarray(value)]
    if kind is np.ndarray and not value.dtype.hasobject and value.dtype.kind != "T":
        reach.has_float64 |= value.dtype == np.float64
        content = hashlib.sha256(value.tobytes()).digest()
        return ["array", str(value.dtype), value.shape, content]
    if isinstance(value, types.ModuleType):
        reach.modules.add(value.__name__)
        own = vars(value) if modules.is_users_python(value.__name__) else {}
        return ["module", value.__name__, _members(own)]
    if isinstance(value, type):
        reach.modules.add(value.__module__)
        name = value.__module__, value.__qualname__
        is_fixed = value is _named(*name) or not value.__flags__ & _MADE_AT_RUN_TIME
        if is_fixed and not modules.is_users_python(value.__module__):
            return ["class", *name]
        return ["class", value.__name__, kind, value.__bases__, _members(vars(value))]
    if kind is types.FunctionType:
        return _function(value, reach)
    if kind is types.CodeType:
        names = [str((value.co_names, value.co_varnames, value.co_freevars)).encode()]
        counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
        return [value.co_code, value.co_exceptiontable, value.co_consts, *names, *counts]
    if isinstance(value, _CACHING) and modules.is_users(getattr(value, "__module__", None)):
        reach.caches.append(value.clear_cache if kind is _CACHING[1] else value.cache_clear)
    if (inside := _inside(value)) is not None:
        return [kind.__name__, *inside]
    if kind is random.Random or isinstance(value, np.random.BitGenerator | np.random.RandomState):
        reach.generators.append(value)
    if isinstance(value, os.PathLike) and os.path.isfile(value):
        reach.files.add(os.fspath(value))
    return _reduced(value, reach)


def _members(namespace: Any) -> dict[str, Any]:
    return {name: namespace[name] for name in sorted(namespace.keys() - _UNREAD)}


def _inside(value: Any) -> list[Any] | None:
    """What is held by the objects that pickle refuses, or gives only by name."""
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, _WRAPPERS):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, dataclasses.Field):
        return [value.name, value.default, value.default_factory, value.metadata]
    if isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType):
        return [value.__name__]
    if isinstance(value, typing.TypeVar | typing.ParamSpec | typing.NewType):
        return [value.__name__]  # type: ignore[union-attr]
    if type(value) is object or isinstance(value, jax.Device):
        return []
    if hasattr(type(value), "recompile"):  # Numba's, whose pickle holds a random name
        return [value.py_func, value.targetoptions]
    return next(([name] for name, one in SHARED_GENERATORS.items() if value is one), None)


def _reduced(value: Any, reach: Reach) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = value.__reduce_ex__(4) if reducer is None else reducer(value)
    if isinstance(reduced, str):
        owner = getattr(value, "__module__", None) or type(value).__module__
        if modules.is_users_python(owner):
            raise TypeError("pickle knows it only by name")
        reach.modules.add(owner)
        return ["named", owner, reduced]
    return [list(one) if isinstance(one, Iterator) else one for one in reduced]


def _function(function: types.FunctionType, reach: Reach) -> list[Any]:
    home, code = function.__globals__.get("__name__"), function.__code__
    reach.modules.add(home or "")
    cells = [[c.cell_contents] if c != types.CellType() else [] for c in function.__closure__ or ()]
    if not modules.is_users_python(home):
        name = function.__module__, function.__qualname__
        if function is _named(*name) and not modules.is_users_python(function.__module__):
            return ["function", *name]
        wrapped = getattr(function, "__wrapped__", None)
        return ["function", home, code, cells, function.__defaults__, wrapped]
    defaults = function.__defaults__, function.__kwdefaults__
    return ["function", code, cells, *defaults, vars(function), _members(used_by(function, reach))]


def _named(module: str | None, path: str) -> Any:
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None),
        path.split("."),
        sys.modules.get(module or ""),
    )
