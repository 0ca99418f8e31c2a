"""Knows JAX code by what it computes: the operations and constants behind its results."""

import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxbandits.identity import objects
from jaxbandits.identity.reach import Reach

# These label an operation or tell how to differentiate it, and change no value.
_UNREAD = frozenset({"name", "policy", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"})
_PARTITIONABLE = "jax_threefry_partitionable"


def fingerprint(traced: Any, reach: Reach) -> str:
    """A hash of a closed jaxpr. Names, comments, unused values and `jit` leave it as it is.

    Its calls back into Python are hashed apart, into `reach`.
    """
    shapes = [str(var.aval) for var in traced.jaxpr.invars]
    effects: list[str] = []
    results = _results(traced, [_hash("input", i) for i in range(len(shapes))], effects, reach)
    return _hash(shapes, results, effects)


def _hash(*pieces: Any) -> str:
    return hashlib.sha256(ascii(pieces).encode()).hexdigest()


def _results(traced: Any, inputs: Sequence[str], effects: list[str], reach: Reach) -> list[str]:
    """A hash for each result, of the operation that gives it and of that one's operands."""
    jaxpr = traced.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, value in zip(jaxpr.constvars, traced.consts, strict=True):
        known[var] = _constant(value, var.aval, reach)

    def hashed(atom: Any) -> str:
        is_literal = isinstance(atom, core.Literal)
        return _constant(atom.val, atom.aval, reach) if is_literal else known[atom]

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, [hashed(atom) for atom in eqn.invars]
        if name == "jit":
            results = _results(eqn.params["jaxpr"], operands, effects, reach)
        else:
            if name == "ffi_call" or eqn.primitive not in _standard_primitives(len(sys.modules)):
                reach.doubts.append(f"it uses the operation {name}, whose code a trace cannot show")
            if "callback" in eqn.params:
                reach.callbacks.append(objects.fingerprint(eqn.params["callback"], reach))
            settings = [
                (key, _setting(eqn.params[key], reach))
                for key in sorted(eqn.params.keys() - _UNREAD - {"callback"})
            ]
            if name.startswith("random_"):  # the setting under which it was traced decides its bits
                with eqn.ctx.manager:
                    settings.append((_PARTITIONABLE, jax.config.values[_PARTITIONABLE]))
            operation = _hash(name, operands, settings, effects[-1:] if eqn.effects else None)
            effects += [operation] * bool(eqn.effects)
            results = [_hash(operation, i, str(var.aval)) for i, var in enumerate(eqn.outvars)]
        known.update(zip(eqn.outvars, results, strict=True))
    return [hashed(atom) for atom in jaxpr.outvars]


def _constant(value: Any, aval: Any, reach: Reach) -> str:
    if isinstance(value, jax.core.Tracer | jax.Ref):
        reach.doubts.append("it closes over an array whose value can change")
        return ""
    is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
    if not is_key and (array := np.asarray(value)).ndim == 0:
        return _number(aval, array.dtype, array.tobytes())
    return _hash(str(aval), objects.fingerprint(value if is_key else array, Reach()))


@functools.lru_cache(maxsize=4096)
def _number(aval: Any, dtype: np.dtype, data: bytes) -> str:
    """A trace has hundreds of them, and few differ."""
    return _hash(str(aval), objects.fingerprint(np.frombuffer(data, dtype).reshape(()), Reach()))


def _setting(value: Any, reach: Reach) -> Any:
    if isinstance(value, core.ClosedJaxpr):
        return fingerprint(value, reach)
    if isinstance(value, core.Jaxpr):
        return fingerprint(core.ClosedJaxpr(value, ()), reach)
    if isinstance(value, tuple | list):
        return [_setting(one, reach) for one in value]
    if isinstance(value, np.dtype | core.AbstractToken | jax.core.ShapedArray):
        return str(value)
    return value if type(value) in (int, bool, type(None)) else objects.fingerprint(value, reach)


@functools.lru_cache(maxsize=1)
def _standard_primitives(modules_loaded: int) -> set[core.Primitive]:
    return {
        value
        for name, module in list(sys.modules.items())
        if name.startswith(("jax.", "equinox."))
        for value in vars(module).values()
        if issubclass(type(value), core.Primitive)
    }
