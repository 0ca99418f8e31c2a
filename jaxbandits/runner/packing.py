"""Pickles a game for a worker, with any classes that were defined in a script or a notebook."""

import contextlib
import dataclasses
import io
from typing import Any

import cloudpickle
import equinox as eqx

from jaxbandits.description import foreign_code


def pack(value: Any) -> bytes:
    """The user's own modules go along as code, so that a worker needs none of their files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with io.BytesIO() as file, contextlib.ExitStack() as stack:
        for module in foreign_code(value)[1]:
            if module.__name__ not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle rebuilds a class empty and then fills it, but a module class reads its fields
    as it is made. Rebuilt that way it would lose them, and a learner would run on its defaults.
    """

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not (
            isinstance(value, type) and issubclass(value, eqx.Module)
        ):
            return reduced
        static = {f.name: f.metadata.get("static", False) for f in dataclasses.fields(value)}
        return (_class_with_fields, (value.__name__, value.__bases__, static), *reduced[2:])


def _class_with_fields(name: str, bases: tuple[type, ...], static: dict[str, bool]) -> type:
    fields = {
        field: eqx.field(static=is_static, kw_only=True) for field, is_static in static.items()
    }
    return type(name, bases, {"__annotations__": dict.fromkeys(static, Any), **fields})
