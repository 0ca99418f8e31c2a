"""Reads from a learner's code whether its importance weights would be wrong under a delay."""

import dataclasses
import dis
import inspect
import types
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.game.play import Carry, Game
from jaxbandits.kernels import dataflow, safe_jit
from jaxbandits.problem import Step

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
    acted = dataflow.follow(acting, given := dataflow.inputs(len(acting.in_avals)))
    is_random = given[0] in dataflow.upstream(acted[:1])
    updated = dataflow.follow(updating, given := dataflow.inputs(len(updating.invars)))
    divisors = dataflow.upstream(x.divisor for x in dataflow.upstream(updated) if x.divisor)
    divides = [
        one in divisors and one.is_float for one in given[: len(jax.tree.leaves((state, memo)))]
    ]
    count = len(jax.tree.leaves(state))
    return is_random and any(divides[:count]) and not any(divides[count:])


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
