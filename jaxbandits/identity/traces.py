"""Knows JAX code by what it computes: the operations and constants behind its results."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

# These label an operation or tell how to differentiate it, and change no value.
_UNREAD = frozenset({"name", "policy", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"})
_LIBRARIES = "builtins", "equinox", "jax", "jaxlib", "ml_dtypes", "numpy"
_PARTITIONABLE = "jax_threefry_partitionable"


def fingerprint(traced: Any, untracked: list[str]) -> str:
    """A hash of a closed jaxpr. Names, comments, unused values and `jit` leave it as it is.

    For all that a trace cannot show, such as a callback, it adds a reason to `untracked`.
    """
    shapes = [str(var.aval) for var in traced.jaxpr.invars]
    effects: list[str] = []
    results = _results(traced, [_hash("input", i) for i in range(len(shapes))], effects, untracked)
    return _hash(shapes, results, effects)


def _hash(*pieces: Any) -> str:
    return hashlib.sha256(ascii(pieces).encode()).hexdigest()


_name = functools.lru_cache(maxsize=4096, typed=True)(str)  # of a shape or a dtype, which is slow


def _results(
    traced: Any, inputs: Sequence[str], effects: list[str], untracked: list[str]
) -> list[str]:
    """A hash for each result, of the operation that gives it and of that one's operands."""
    jaxpr = traced.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, value in zip(jaxpr.constvars, traced.consts, strict=True):
        known[var] = _constant(value, var.aval, untracked)

    def hashed(atom: Any) -> str:
        is_literal = isinstance(atom, core.Literal)
        return _constant(atom.val, atom.aval, untracked) if is_literal else known[atom]

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, [hashed(atom) for atom in eqn.invars]
        if name == "jit":
            results = _results(eqn.params["jaxpr"], operands, effects, untracked)
        else:
            if name == "ffi_call" or eqn.primitive not in _standard_primitives(len(sys.modules)):
                untracked.append(f"it uses the operation {name}, whose code a trace cannot show")
            if "callback" in eqn.params:
                untracked.append("it calls back into Python")
            settings = [
                (key, _setting(eqn.params[key], untracked))
                for key in sorted(eqn.params.keys() - _UNREAD - {"callback"})
            ]
            if name.startswith("random_"):  # the setting under which it was traced decides its bits
                with eqn.ctx.manager:
                    settings.append((_PARTITIONABLE, jax.config.values[_PARTITIONABLE]))
            operation = _hash(name, operands, settings, effects[-1:] if eqn.effects else None)
            effects += [operation] * bool(eqn.effects)
            results = [f"{operation} {i} {_name(var.aval)}" for i, var in enumerate(eqn.outvars)]
        known.update(zip(eqn.outvars, results, strict=True))
    return [hashed(atom) for atom in jaxpr.outvars]


def _constant(value: Any, aval: Any, untracked: list[str]) -> str:
    if isinstance(value, jax.core.Tracer | jax.Ref):
        untracked.append("it closes over an array whose value can change")
        return ""
    is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    return f"{_name(aval)} {_name(array.dtype)} {hashlib.sha256(array.tobytes()).hexdigest()}"


def _setting(value: Any, untracked: list[str]) -> Any:
    if type(value) in (int, bool, str, type(None)):
        return value
    if isinstance(value, core.ClosedJaxpr):
        return fingerprint(value, untracked)
    if isinstance(value, core.Jaxpr):
        return fingerprint(core.ClosedJaxpr(value, ()), untracked)
    if isinstance(value, tuple | list):
        return [_setting(one, untracked) for one in value]
    if inspect.isroutine(value):  # one of JAX's own, or one whose jaxpr stands beside it
        return value.__qualname__
    if isinstance(value, np.ndarray):  # whose repr leaves entries out
        return value.tolist()
    if type(value).__module__.partition(".")[0] not in _LIBRARIES:
        untracked.append(f"an operation in it holds a {type(value).__name__}")
    return re.sub(" at 0x[0-9a-f]+", "", repr(value))


@functools.lru_cache(maxsize=1)
def _standard_primitives(modules_loaded: int) -> set[core.Primitive]:
    return {
        value
        for name, module in list(sys.modules.items())
        if name.startswith(("jax.", "equinox."))
        for value in vars(module).values()
        if issubclass(type(value), core.Primitive)
    }
