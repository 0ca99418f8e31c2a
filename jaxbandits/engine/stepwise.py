"""Evaluates a traced function with JAX, one operation at a time.

An operation is compiled once for its shapes, whatever program it is in. So after a small edit, this
gives JAX's own answer with next to no compiling.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from jaxbandits.kernels import careful

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_TURNS_IN_PYTHON = 4  # a loop that takes more is worth compiling
_UNOPTIMISED = {"xla_backend_optimization_level": 0}


def evaluated(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    """The results of a closed jaxpr."""
    return _call(traced, jax.device_put(list(arguments)))


def _call(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr = traced.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def value(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for eqn in jaxpr.eqns:
        known.update(zip(eqn.outvars, _operation(eqn, [*map(value, eqn.invars)]), strict=True))
    return [*map(value, jaxpr.outvars)]


def _operation(eqn: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    name, params = eqn.primitive.name, eqn.params
    if name in _CALLS:
        return _call(params[_CALLS[name]], operands)
    if name == "cond":
        return _call(params["branches"][int(operands[0])], operands[1:])
    if name == "while":
        middle = params["cond_nconsts"]
        first = middle + params["body_nconsts"]
        for _ in range(_TURNS_IN_PYTHON):
            if not _call(params["cond_jaxpr"], operands[:middle] + operands[first:])[0]:
                return operands[first:]
            operands[first:] = _call(params["body_jaxpr"], operands[middle:])
    results = _compiled(eqn.primitive, tuple(params.items()))(*operands)
    return results if eqn.primitive.multiple_results else [results]


@functools.lru_cache(maxsize=2048)
def _compiled(primitive: core.Primitive, params: tuple[Any, ...]) -> Callable[..., Any]:
    def operation(*operands: Any) -> Any:
        return primitive.bind(*operands, **primitive.get_bind_params(dict(params)))

    return careful.jit(operation, 0, _UNOPTIMISED)
