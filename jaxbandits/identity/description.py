"""Describes parts as JSON. For built-in parts, that is also what a store knows them by."""

import hashlib
import json
from typing import Any

import cloudpickle
import equinox as eqx
import jax
import numpy as np

from jaxbandits.identity.parts import is_builtin
from jaxbandits.support import parameters

_LISTED_ENTRIES = 100
_LATER_ARGUMENTS = {"TsallisINF": ("reduced_variance",)}  # named only when set, to keep stored keys


def digest(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:20]


def pickled_digest(value: Any) -> str:
    """Of any object's state. Equal objects may differ in it, as sets do between processes."""
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()


def describe(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """A part by its arguments, and a large array by its hash. Anything else is only named."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):  # the last digits of a theory value vary between machines
        return float(f"{value:.12g}") if np.isfinite(value) else str(value)
    if isinstance(value, bytes | complex):
        return str(value)
    if id(value) in _within:
        return "itself"
    within = (*_within, id(value))
    if isinstance(value, dict):
        return {str(key): describe(one, within) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [describe(one, within) for one in value]
    if isinstance(value, eqx.Module):
        given = parameters.arguments(value) if is_builtin(type(value)) else None
        if given is None:
            fields = parameters.fields(value)
        else:
            later = _LATER_ARGUMENTS.get(type(value).__name__, ())
            fields = {name: one for name, one in given.items() if name not in later or one}
        return {"kind": type(value).__name__, **describe(fields, within)}
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype != object:
        return _array(np.asarray(value))
    return str(getattr(value, "__name__", type(value).__name__))


def _array(array: np.ndarray) -> Any:
    if array.size <= _LISTED_ENTRIES:
        return describe(array.tolist())
    if array.dtype.kind == "f":
        array = array.astype(jax.dtypes.canonicalize_dtype(float))
    digest = hashlib.sha256(np.ascontiguousarray(array).view(np.uint8)).hexdigest()
    return {"shape": list(array.shape), "sha256": digest}
