"""Which values of a traced function depend on which, through its calls, branches and loops."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxbandits.kernels.branches import scan_counts

_CONTINUOUS = "continuous"
_JAX = os.path.dirname(jax.__file__) + os.sep
_CONTINUOUS_IN_JAX = {"celu", "elu", "hard_tanh", "leaky_relu", "sparse_plus", "squareplus"}
_CALLS = {"jit", "pjit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call"}
_DIVISORS = {
    "div": 1,
    "rsqrt": 0,
    "pow": 0,
    "triangular_solve": 0,
    "lu": 0,
    "cholesky": 0,
    "svd": 0,
}


@contextlib.contextmanager
def continuous() -> Iterator[None]:
    """Around code whose result has no jump, though it compares or sorts its arguments."""
    with jax.named_scope(_CONTINUOUS):
        yield


@dataclasses.dataclass(eq=False)
class Value:
    """The result of an `operation`, or with none an input.

    Attributes:
        scope: The `jax.named_scope`s around it, up to the nearest call.
        is_continuous: Whether it is within code that is known to have no jump.
    """

    operation: str = ""
    operands: list["Value"] = dataclasses.field(default_factory=list, repr=False)
    is_float: bool = True
    scope: str = ""
    is_continuous: bool = False

    @property
    def divisor(self) -> "Value | None":
        """What it divides by or inverts, if anything."""
        place = 0 if self.operation == "reciprocal" else _DIVISORS.get(self.operation)
        return None if place is None else self.operands[place]


def inputs(count: int) -> list[Value]:
    return [Value() for _ in range(count)]


def upstream(values: Iterable[Value], ends: Collection[Value] = ()) -> set[Value]:
    """The `values` and all that they depend on, other than the `ends` or through them."""
    found: set[Value] = set()
    waiting = list(values)
    while waiting:
        if (value := waiting.pop()) not in found and value not in ends:
            found.add(value)
            waiting += value.operands
    return found


def follow(traced: Any, given: Sequence[Value], is_continuous: bool = False) -> list[Value]:
    """The results of a jaxpr."""
    jaxpr = getattr(traced, "jaxpr", traced)
    known = dict(zip(jaxpr.invars, given, strict=True))
    for var, one in known.items():
        one.is_float = _is_float(var)

    def value(atom: Any) -> Value:
        constant = Value(is_float=_is_float(atom))
        return constant if isinstance(atom, core.Literal) else known.setdefault(atom, constant)

    for eqn in jaxpr.eqns:
        scope = str(eqn.source_info.name_stack)
        inside = is_continuous or _CONTINUOUS in scope.split("/")
        results = _results(eqn, [*map(value, eqn.invars)], scope, inside)
        known.update(zip(eqn.outvars, results, strict=True))
    return [*map(value, jaxpr.outvars)]


def _is_float(atom: Any) -> bool:
    return jnp.issubdtype(atom.aval.dtype, jnp.inexact)


def _results(eqn: Any, operands: list[Value], scope: str, is_continuous: bool) -> list[Value]:
    name, params = eqn.primitive.name, eqn.params
    if name == "integer_pow" and params["y"] < 0:
        name = "reciprocal"
    sources = [operands] * len(eqn.outvars)
    if name in _CALLS:
        (inner,) = core.jaxprs_in_params(params)
        is_custom, about = name.startswith("custom"), inner.debug_info
        is_jaxs = (about.func_filename or "").startswith(_JAX)
        is_continuous |= is_jaxs and (is_custom or about.func_name in _CONTINUOUS_IN_JAX)
        results = follow(inner, operands, is_continuous)
        if is_continuous or not is_custom:
            return results
        sources = [[one] for one in results]
    elif name == "cond":
        branches = (follow(one, operands[1:], is_continuous) for one in params["branches"])
        sources = [[operands[0], *each] for each in zip(*branches, strict=True)]
    elif name == "scan":
        fixed, carried = scan_counts(params)
        carry = [Value("carry", [x]) for x in operands[fixed : fixed + carried]]
        given = [*operands[:fixed], *carry, *operands[fixed + carried :]]
        results = follow(params["jaxpr"], given, is_continuous)
        close_loop(carry, results[:carried])
        sources = [[one] for one in carry + results[carried:]]
    elif name == "while":
        tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = [Value("carry", [x]) for x in operands[fixed:]]
        test = follow(params["cond_jaxpr"], operands[:tested] + carry, is_continuous)
        close_loop(
            carry, follow(params["body_jaxpr"], operands[tested:fixed] + carry, is_continuous)
        )
        sources = [[*test, one] for one in carry]
    return [
        Value(name, list(own), _is_float(var), scope, is_continuous)
        for var, own in zip(eqn.outvars, sources, strict=True)
    ]


def close_loop(carry: Sequence[Value], results: Sequence[Value]) -> None:
    """Make what a turn of a loop starts from depend on what the turn before it gave."""
    for one, result in zip(carry, results, strict=True):
        one.operands.append(result)
