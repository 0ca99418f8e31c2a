"""Evaluates a traced function with JAX, compiling as little as it can.

Python follows the outer branches and loops. Each call or operation in them is compiled on its own,
without optimising, and is known by what it computes. So an edit recompiles only the call it is in.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from jaxbandits.engine.base import hashable
from jaxbandits.identity import traces
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful

_TURNS_IN_PYTHON = 4  # a loop that takes more is worth compiling
_HASTY: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _HASTY["xla_cpu_use_fusion_emitters"] = False  # the older ones take a third of the time


@dataclasses.dataclass(frozen=True)
class _Operation:
    key: Any
    eqn: core.JaxprEqn = dataclasses.field(compare=False)


def evaluated(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    """The results of a closed jaxpr."""
    return _call(traced, jax.device_put(list(arguments)))


def _call(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr = traced.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def value(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for eqn in jaxpr.eqns:
        known.update(zip(eqn.outvars, _results(eqn, [*map(value, eqn.invars)]), strict=True))
    return [*map(value, jaxpr.outvars)]


def _results(eqn: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    name, params = eqn.primitive.name, eqn.params
    if name == "cond":
        return _call(params["branches"][int(operands[0])], operands[1:])
    if name == "while":
        middle = params["cond_nconsts"]
        first = middle + params["body_nconsts"]
        for _ in range(_TURNS_IN_PYTHON):
            if not _call(params["cond_jaxpr"], operands[:middle] + operands[first:])[0]:
                return operands[first:]
            operands[first:] = _call(params["body_jaxpr"], operands[middle:])
    key = _digest(params["jaxpr"]) if name == "jit" else (eqn.primitive, hashable(params))
    results = _compiled(_Operation(key, eqn))(*operands)
    return results if eqn.primitive.multiple_results else [results]


@functools.lru_cache(maxsize=64)
def _digest(traced: Any) -> str:
    return traces.fingerprint(traced, Reach())


@functools.lru_cache(maxsize=256)
def _compiled(operation: _Operation) -> Callable[..., Any]:
    primitive, params = operation.eqn.primitive, operation.eqn.params

    def bound(*operands: Any) -> Any:
        return primitive.bind(*operands, **primitive.get_bind_params(params))

    return careful.jit(bound, 0, _HASTY)
