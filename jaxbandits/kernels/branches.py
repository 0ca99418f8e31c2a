"""Keeps a `while_loop` from running for a seed that never reaches it.

Seeds run side by side, and where they disagree about a branch or a loop, all take each path. A loop
on that path may then get values for which it never ends.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core, source_info_util
from jaxtyping import Array, Bool

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays, in which each loop also tests whether its own path was taken."""

    def call(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = _evaluated(traced, None, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def guarded_trace(traced: Any) -> Any:
    """The same for a closed jaxpr. One that needs no guard is returned as it is."""
    if not any(_needs_guard(eqn, False) for eqn in traced.jaxpr.eqns):
        return traced
    return jax.make_jaxpr(jax.jit(functools.partial(_evaluated, traced, None)))(*traced.in_avals)


def _needs_guard(eqn: core.JaxprEqn, is_on_a_path: bool) -> bool:
    name = eqn.primitive.name
    return (is_on_a_path and name == "while") or any(
        _needs_guard(one, is_on_a_path or name in ("cond", "while"))
        for inner in core.jaxprs_in_params(eqn.params)
        for one in inner.eqns
    )


def _evaluated(traced: Any, taken: Bool[Array, ""] | None, *arguments: Any) -> list[Any]:
    """`taken` is None outside all branches and loops."""
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def value(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for eqn in jaxpr.eqns:
        operands, primitive = [*map(value, eqn.invars)], eqn.primitive
        rule = _RULES.get(primitive.name) if _needs_guard(eqn, taken is not None) else None
        stack = source_info_util.current_name_stack() + eqn.source_info.name_stack
        place = source_info_util.user_context(eqn.source_info.traceback, name_stack=stack)
        with place, eqn.ctx.manager:
            if rule is None:
                results = primitive.bind(*operands, **primitive.get_bind_params(eqn.params))
                results = results if primitive.multiple_results else [results]
            else:
                results = rule(taken, operands, **eqn.params)
        known.update(zip(eqn.outvars, results, strict=True))
    return [*map(value, jaxpr.outvars)]


def _both(taken: Bool[Array, ""] | None, test: Bool[Array, "*n"]) -> Bool[Array, "*n"]:
    return test if taken is None else taken & test


def _call(taken: Any, operands: Sequence[Any], **params: Any) -> list[Any]:
    return _evaluated(params.get("jaxpr") or params["call_jaxpr"], taken, *operands)


def _cond(taken: Any, operands: Sequence[Any], *, branches: Any, **_: Any) -> list[Any]:
    index, *rest = operands
    paths = [
        functools.partial(_evaluated, branch, _both(taken, jnp.equal(index, i)))
        for i, branch in enumerate(branches)
    ]
    return lax.switch(index, paths, *rest)


def _while(taken: Any, operands: Sequence[Any], **params: Any) -> list[Any]:
    """Under `vmap` the test is an array, whose entries stop one by one."""
    middle = params["cond_nconsts"]
    first = middle + params["body_nconsts"]

    def going(carry: list[Any]) -> Bool[Array, "*n"]:
        (test,) = _evaluated(params["cond_jaxpr"], taken, *operands[:middle], *carry)
        return _both(taken, jnp.asarray(test))

    def turn(carry: list[Any]) -> list[Any]:
        test = going(carry)
        after = _evaluated(params["body_jaxpr"], test.any(), *operands[middle:first], *carry)
        if not test.ndim:
            return after
        return [
            lax.select(lax.broadcast_in_dim(test, old.shape, range(test.ndim)), new, old)
            for new, old in zip(after, carry, strict=True)
        ]

    return lax.while_loop(lambda carry: going(carry).any(), turn, list(operands[first:]))


def scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "ft_in" in params:  # from jax 0.12
        fixed, carried, _ = map(len, params["ft_in"].unpack())
        return fixed, carried
    return params["num_consts"], params["num_carry"]


def _scan(taken: Any, operands: Sequence[Any], **params: Any) -> list[Any]:
    fixed, carried = scan_counts(params)

    def turn(carry: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        results = _evaluated(params["jaxpr"], taken, *operands[:fixed], *carry, *rows)
        return results[:carried], results[carried:]

    carry, rows = list(operands[fixed : fixed + carried]), list(operands[fixed + carried :])
    last, stacked = lax.scan(turn, carry, rows, params["length"], params["reverse"])
    return [*last, *stacked]


_RULES: dict[str, Callable[..., list[Any]]] = {
    "cond": _cond,
    "while": _while,
    "scan": _scan,
    **dict.fromkeys(_CALLS, _call),
}
