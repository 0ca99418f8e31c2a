"""Reads from a learner's code whether its importance weights would be wrong under a delay."""

import dataclasses
import dis
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxbandits.game.play import Carry, Game
from jaxbandits.kernels import safe_jit
from jaxbandits.problem import Step

_DIVISORS = {"div": 1, "rsqrt": 0, "triangular_solve": 0, "lu": 0, "cholesky": 0, "svd": 0}
_PYTHON_DIVISORS = {"/", "/=", "divide", "reciprocal", "inv", "pinv", "solve"}
_PYTHON_DRAWS = {*dir(np.random.Generator), "choices", "rand", "rvs", "sample"} - {*dir(object)}


def weighs_by_todays_state(game: Game) -> bool:
    """Whether it draws at random, and `update` divides by what it computes from the floats of its
    state, while the decision's memo reaches no divisor.
    """
    seed, t = jnp.uint32(0), jnp.int32(1)

    def act(own: Any, carry: Carry) -> tuple[Any, Step]:
        step = game.rounds.show(carry.world, t, game.draw(seed, t))
        step = game.act(own, carry, step, game.draw(own, t))
        return step.action, step._replace(instance=None)

    def update(state: Any, memo: Any, step: Step) -> Any:
        step = step._replace(feedback=dataclasses.replace(step.feedback, memo=memo, heard=True))
        return game.learn(state, game.round(seed, step, game.draw(seed, t)), step)

    carry = jax.eval_shape(safe_jit.retraced(game.start), seed)
    acting, (_, step) = jax.make_jaxpr(safe_jit.retraced(act), return_shape=True)(seed, carry)
    state, memo = carry.learner, step.decision.memo
    updating = jax.make_jaxpr(safe_jit.retraced(update))(state, memo, step).jaxpr
    floats = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(state)]
    memos = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(memo)]
    is_random = _follow(acting.jaxpr, [True])[0][0]
    by_state = _follow(updating, floats)[1]
    by_memo = _follow(updating, [False] * len(floats) + memos)[1]
    return is_random and by_state and not by_memo


def _follow(jaxpr: Any, marked: Sequence[bool]) -> tuple[list[bool], bool]:
    """Which results depend on the first inputs that are `marked`, and whether any divisor does."""
    reached = {var for var, is_marked in zip(jaxpr.invars, marked, strict=False) if is_marked}
    divides = False

    def depend(atoms: Sequence[Any]) -> list[bool]:
        return [isinstance(atom, core.Var) and atom in reached for atom in atoms]

    for eqn in jaxpr.eqns:
        if not any(inputs := depend(eqn.invars)):
            continue
        name, results = eqn.primitive.name, [True] * len(eqn.outvars)
        divides |= name in _DIVISORS and inputs[_DIVISORS[name]]
        divides |= name == "integer_pow" and eqn.params["y"] < 0 or name == "pow" and inputs[0]
        for inner in core.jaxprs_in_params(eqn.params):
            is_call = name in ("jit", "pjit")  # else a loop or a branch: assume the worst
            found, inside = _follow(inner, inputs if is_call else [True] * len(inner.invars))
            results, divides = found if is_call else results, divides or inside
        reached.update(var for var, result in zip(eqn.outvars, results, strict=True) if result)
    return depend(jaxpr.outvars), divides


def may_weigh_in_python(kind: type) -> bool:
    """Whether a plain class's `act` names a random draw, and its `update` a division."""
    acting, updating = ({*_words(kind, name, set())} for name in ("act", "update"))
    return bool(acting & _PYTHON_DRAWS and updating & _PYTHON_DIVISORS)


def _words(kind: type, method: str, seen: set[str]) -> Iterator[str]:
    """The names and operators in a method, and in the others of its class that it names."""
    seen.add(method)
    codes = [getattr(inspect.unwrap(getattr(kind, method, None)), "__code__", None)]  # type: ignore[arg-type]
    for code in filter(None, codes):
        codes += [one for one in code.co_consts if isinstance(one, types.CodeType)]
        yield from code.co_names
        yield from (x.argrepr for x in dis.get_instructions(code) if x.opname == "BINARY_OP")
        for name in set(code.co_names) - seen:
            yield from _words(kind, name, seen)
