"""Evaluates a traced function with JAX, compiling as little as it can.

Python follows the outer branches and loops. Each operation in them, and each `jax.named_scope` of a
call, is compiled on its own, without optimising, and is known by what it computes. So an edit
recompiles only the scope it is in.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core

from jaxbandits.engine.base import hashable
from jaxbandits.identity import traces
from jaxbandits.kernels import safe_jit

_TURNS_IN_PYTHON = 4  # a loop that takes more is worth compiling


class _Stretch(NamedTuple):
    """Some of a jaxpr's equations in a row, with as much of its interface as hashing needs."""

    invars: list[core.Var]
    eqns: list[core.JaxprEqn]
    outvars: list[core.Var]
    constvars: tuple[()] = ()
    consts: tuple[()] = ()

    @property
    def jaxpr(self) -> "_Stretch":
        return self


@dataclasses.dataclass(frozen=True)
class _Work:
    key: Any
    function: Callable[..., Any] = dataclasses.field(compare=False)


def evaluated(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    """The results of a closed jaxpr."""
    return _call(traced, jax.device_put(list(arguments)))


def _followed(
    traced: Any, steps: Sequence[Any], results: Callable[..., Sequence[Any]], *arguments: Any
) -> list[Any]:
    """`steps` are the equations of `traced`, or stretches of them."""
    jaxpr = traced.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def value(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for step in steps:
        known.update(zip(step.outvars, results(step, *map(value, step.invars)), strict=True))
    return [*map(value, jaxpr.outvars)]


def _call(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    return _followed(traced, traced.jaxpr.eqns, _results, *arguments)


def _results(eqn: core.JaxprEqn, *given: Any) -> Sequence[Any]:
    name, params, operands = eqn.primitive.name, eqn.params, list(given)
    if name == "cond":
        return _call(params["branches"][int(operands[0])], operands[1:])
    if name == "while":
        middle = params["cond_nconsts"]
        first = middle + params["body_nconsts"]
        for _ in range(_TURNS_IN_PYTHON):
            if not _call(params["cond_jaxpr"], operands[:middle] + operands[first:])[0]:
                return operands[first:]
            operands[first:] = _call(params["body_jaxpr"], operands[middle:])
    if name == "jit":
        return _by_scopes(params["jaxpr"])(*operands)
    work = _Work((eqn.primitive, hashable(params)), functools.partial(_bound, eqn))
    return _compiled(work)(*operands)


def _bound(eqn: core.JaxprEqn, *operands: Any) -> Sequence[Any]:
    results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return results if eqn.primitive.multiple_results else [results]


@functools.lru_cache(maxsize=64)
def _by_scopes(traced: Any) -> Callable[..., Sequence[Any]]:
    stretches = _scopes(traced.jaxpr)
    functions = {}
    for one in stretches:
        function = functools.partial(_followed, one, one.eqns, _bound)
        functions[id(one)] = _compiled(_Work(traces.fingerprint(one, []), function))
    return functools.partial(
        _followed, traced, stretches, lambda one, *operands: functions[id(one)](*operands)
    )


def _scopes(jaxpr: core.Jaxpr) -> list[_Stretch]:
    def outermost(eqn: core.JaxprEqn) -> str:
        return str(eqn.source_info.name_stack).partition("/")[0]

    def variables(atoms: Any) -> dict[core.Var, None]:
        return dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal))

    stretches, wanted = [], variables(jaxpr.outvars)
    for eqns in reversed([list(run) for _, run in itertools.groupby(jaxpr.eqns, outermost)]):
        made = variables(var for eqn in eqns for var in eqn.outvars)
        read = variables(atom for eqn in eqns for atom in eqn.invars)
        inputs = [var for var in read if var not in made]
        stretches.append(_Stretch(inputs, eqns, [var for var in made if var in wanted]))
        wanted |= read
    return stretches[::-1]


@functools.lru_cache(maxsize=256)
def _compiled(work: _Work) -> Callable[..., Any]:
    return safe_jit.jit(work.function, 0, safe_jit.HASTY)
