"""Reads from a learner's code whether its importance weights would be wrong under a delay."""

import dis
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxbandits.game import contract
from jaxbandits.kernels import careful, randomness
from jaxbandits.learners import Learner
from jaxbandits.problem import Decision, Problem, Round

_DIVISORS = {"div": 1, "rsqrt": 0, "triangular_solve": 0, "lu": 0, "cholesky": 0, "svd": 0}
_PYTHON_DIVISORS = {"/", "/=", "divide", "reciprocal", "inv", "pinv", "solve"}
_PYTHON_DRAWS = {*dir(np.random.Generator), "choices", "rand", "rvs", "sample"} - {*dir(object)}


def weighs_by_todays_state(learner: Learner, problem: Problem) -> bool:
    """Whether it draws at random, and `update` divides by what it computes from the floats of its
    state, while the decision's memo reaches no divisor.
    """
    contexts, K = problem.contexts, problem.actions.K

    def round_from(seed: Any) -> Round:
        source, t = randomness.source(seed, randomness.LEARNER), jnp.int32(1)
        context = contexts.sample(jnp.zeros(contexts.draws))
        uniforms = source.uniforms(learner.draws(problem))
        return Round(t, context, uniforms, source, available=jnp.ones(K, bool))

    def first() -> Any:
        key = randomness.source(jnp.uint32(0), randomness.LEARNER_INIT).key()
        return contract.checked_first_state(learner, learner.init(problem, key))

    def act(seed: Any, state: Any) -> Decision:
        decision = learner.act(problem, state, round_from(seed))
        return contract.checked_decision(learner, decision, problem)

    def update(state: Any, memo: Any) -> Any:
        feedback = learner.observe(Decision(jnp.ones(K), None, memo), jnp.ones(K))
        return learner.update(problem, state, round_from(jnp.uint32(0)), feedback)

    state, seed = jax.eval_shape(careful.afresh(first)), jnp.uint32(0)
    acting, decision = jax.make_jaxpr(careful.afresh(act), return_shape=True)(seed, state)
    updating = jax.make_jaxpr(careful.afresh(update))(state, decision.memo).jaxpr
    floats = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(state)]
    memos = len(jax.tree.leaves(decision.memo))
    is_random = _follow(acting.jaxpr, [True] + [False] * len(floats))[0][0]
    by_state = _follow(updating, floats + [False] * memos)[1]
    by_memo = _follow(updating, [False] * len(floats) + [True] * memos)[1]
    return is_random and by_state and not by_memo


def _follow(jaxpr: Any, marked: Sequence[bool]) -> tuple[list[bool], bool]:
    """Which results depend on the `marked` inputs, and whether any divisor does."""
    reached = {var for var, is_marked in zip(jaxpr.invars, marked, strict=True) if is_marked}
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
