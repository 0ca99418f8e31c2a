"""Describes parts, and the user's code inside them, so that a change can be noticed."""

import functools
import hashlib
import json
import re
import sys
import sysconfig
import types
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxbandits import parameters

_LISTED_ENTRIES = 100
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def digest(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:20]


def is_ours(value: Any) -> bool:
    """Whether a class or function comes with this package."""
    return str(getattr(value, "__module__", "")).partition(".")[0] == __package__


def holds_foreign_code(tree: Any) -> bool:
    """Whether any part or function in `tree` is not ours."""

    def is_foreign(node: Any) -> bool:
        if isinstance(node, eqx.Module):
            return not is_ours(type(node))
        return callable(node)

    return any(map(is_foreign, jax.tree.leaves(tree, is_leaf=is_foreign)))


def describe(value: Any) -> Any:
    """`value` as JSON: a part by its arguments, and a large array or any code by its hash."""
    return _Describer().describe(value)


def foreign_code(tree: Any) -> tuple[str, list[types.ModuleType]]:
    """A hash of the code in `tree` that is not ours, and the user's modules there."""
    describer, found = _Describer(), []

    def visit(node: Any) -> bool:
        if isinstance(node, eqx.Module):
            found.append(describer.describe(type(node)))
        elif callable(node):
            found.append(describer.describe(node))
        return False

    jax.tree.leaves(tree, is_leaf=visit)
    return digest(found), list(describer.modules.values())


class _Describer:
    """The user's code is followed through its globals. Installed code is known by name."""

    def __init__(self) -> None:
        self.modules: dict[str, types.ModuleType] = {}
        self._open: set[int] = set()

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):  # the last digits of a theory value vary between machines
            return float(f"{value:.12g}") if np.isfinite(value) else str(value)
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        try:
            return self._compound(value)
        finally:
            self._open.remove(id(value))

    def _compound(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): self.describe(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return [self.describe(one) for one in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, eqx.Module):
            given = parameters.arguments(value) if is_ours(type(value)) else None
            return {
                "kind": self.describe(type(value)),
                **self.describe(parameters.fields(value) if given is None else given),
            }
        if isinstance(value, jax.core.Tracer):
            return "traced"
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        return self._code_or_object(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.size <= _LISTED_ENTRIES or array.dtype == object:
            return self.describe(array.tolist())
        if array.dtype.kind == "f":
            array = array.astype(jax.dtypes.canonicalize_dtype(float))
        return {"shape": list(array.shape), "sha256": hashlib.sha256(array.tobytes()).hexdigest()}

    def _code_or_object(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType) and not (
            is_ours(value) and value.__closure__ is None
        ):
            return self._function(value)
        if isinstance(value, types.CodeType):
            return [value.co_code.hex(), value.co_names, self.describe(value.co_consts)]
        if isinstance(value, functools.partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, types.MethodType):
            return self.describe([value.__func__, value.__self__])
        # What jit, a property, a module's method and custom_jvp hold.
        for wrapper in ("__wrapped__", "fget", "method", "fun"):
            if callable(inner := getattr(value, wrapper, None)):
                return self.describe(inner)
        if hasattr(value, "__dict__") and (
            self._is_users(type(value).__module__) or isinstance(value, types.SimpleNamespace)
        ):
            return self.describe([type(value), vars(value)])
        return re.sub(r" at 0x\w+| from '.*'", "", repr(value))

    def _is_users(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        path = getattr(module, "__file__", None)
        if module_name == "__main__" or module is None:
            return True
        if (
            path is None
            or path.startswith(_INSTALLED)
            or "-packages" in path
            or module.__name__.partition(".")[0] == __package__
        ):
            return False
        self.modules[module.__name__] = module
        return True

    def _class(self, kind: type) -> Any:
        if not self._is_users(kind.__module__) and is_ours(kind):
            return kind.__name__
        members = [
            {
                name: one
                for name, one in vars(base).items()
                if not name.startswith(("__", "_abc_")) or name in ("__init__", "__call__")
            }
            for base in kind.__mro__
            if not is_ours(base)
            and (self._is_users(base.__module__) or (base is kind and issubclass(kind, eqx.Module)))
        ]
        bases = [base.__name__ for base in kind.__mro__]
        return f"{kind.__name__} {digest([bases, self.describe(members)])}"

    def _function(self, function: types.FunctionType) -> str:
        cells = [
            cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()
        ]
        parts = [function.__code__, cells, function.__defaults__, function.__kwdefaults__]
        if self._is_users(function.__globals__.get("__name__")):
            names = _names(function.__code__)
            parts.append(self._reached(function.__globals__, names))
        elif hasattr(function, "__wrapped__"):
            parts = [function.__wrapped__]
        elif "<locals>" not in function.__qualname__:
            return f"{function.__module__}.{function.__qualname__}"
        return f"{function.__name__} {digest(self.describe(parts))}"

    def _reached(self, namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
        """The globals that some code names. A user's module stands for those of its own."""
        reached = {name: namespace[name] for name in names if name in namespace}
        for name, value in reached.items():
            if isinstance(value, types.ModuleType):
                own = vars(value) if self._is_users(value.__name__) else {}
                reached[name] = [
                    value.__name__,
                    {inner: own[inner] for inner in names if inner in own},
                ]
        return reached


def _names(code: types.CodeType) -> list[str]:
    inner = (
        name for one in code.co_consts if isinstance(one, types.CodeType) for name in _names(one)
    )
    return sorted({*code.co_names, *inner})
