"""Checks, while tracing, that a learner returns what the protocol asks for."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from jaxbandits.kernels.trees import as_wide_as, widened
from jaxbandits.learners import Learner
from jaxbandits.problem import Decision, Problem


def checked_first_state(learner: Learner, state: Any) -> Any:
    """`state` as arrays, or an error while tracing."""
    for leaf in jax.tree.leaves(state):
        if not eqx.is_array_like(leaf) or jax.dtypes.issubdtype(
            jnp.asarray(leaf).dtype, jax.dtypes.prng_key
        ):
            raise TypeError(
                f"{learner.name}.init must return only arrays and numbers, in tuples, dicts or "
                f"NamedTuples; got {leaf!r}. Keep no random key: round.key is new in every round."
            )
    return widened(jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state))


def checked_decision(learner: Learner, decision: Decision, problem: Problem) -> Decision:
    """`decision` with a float action, or an error while tracing."""
    K = problem.actions.K
    if not isinstance(decision, Decision) or jnp.shape(decision.action) != (K,):
        raise TypeError(
            f"{learner.name}.act must return Decision(action), where action is a 0/1 vector of "
            f"length K = {K}; got {decision!r}. For an arm's number use jax.nn.one_hot(arm, K)."
        )
    if decision.marginals is not None and jnp.shape(decision.marginals) != (K,):
        raise TypeError(
            f"{learner.name}.act must give K = {K} marginals, or none; got shape "
            f"{jnp.shape(decision.marginals)}."
        )
    return Decision(
        lax.stop_gradient(jnp.asarray(decision.action, float)), decision.marginals, decision.memo
    )


def checked_state(learner: Learner, before: Any, after: Any) -> Any:
    """`after`, or an error while tracing if it is not shaped like `before`."""
    after = as_wide_as(before, after)
    old, new = (jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", s) for s in (before, after))
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise TypeError(
            f"{learner.name}.update must return a state with the shapes and dtypes that init "
            f"gave it: {old} became {new}. Make each array full-sized in init, and write 0.0 for "
            "a float."
        )
    return after
