"""A game's objective, with a derivative that JAX takes from the gradient rules."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jaxbandits.gradients import rules
from jaxbandits.gradients.runs import Runs, Seeds, Traced


def objective(runs: Runs, traced: Traced, seeds: Seeds) -> Float[Array, ""]:
    """The risk of the seeds' values."""
    return _objective(runs, traced, seeds) if traced else runs.method.risk(runs.values({}, seeds))


def per_seed(runs: Runs, traced: Traced, seeds: Seeds) -> Float[Array, " seeds"]:
    """Each seed's value, as a NumPy array if nothing is traced. It has no derivative."""
    return _per_seed(runs, traced, seeds) if traced else runs.values({}, seeds)


def _values(runs: Runs, traced: Traced, seeds: Seeds) -> Float[Array, " seeds"]:
    return jnp.asarray(runs.within_range(traced, runs.values(traced, seeds)))


_per_seed = jax.custom_jvp(_values, nondiff_argnums=(0,))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _objective(runs: Runs, traced: Traced, seeds: Seeds) -> Float[Array, ""]:
    return jnp.asarray(runs.method.risk(_values(runs, traced, seeds)))


def _objective_jvp(
    runs: Runs, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    changes = {i: one for i, one in tangents[0].items() if not isinstance(one, SymbolicZero)}
    value, gradient = _with_gradient(runs, tuple(changes), *primals)
    return value, sum(((gradient[i] * x).sum() for i, x in changes.items()), jnp.zeros_like(value))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_gradient(
    runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds
) -> tuple[Float[Array, ""], Traced]:
    values, slopes, _ = rules.gradient(runs, moving, traced, seeds)
    found = runs.method.risk(values), {i: x.mean(0) for i, x in slopes.items()}
    return jax.tree.map(jnp.asarray, found)


def _no_second_derivative(*_: Any) -> NoReturn:
    raise TypeError(
        "expected_regret has first derivatives only. For a second, take a difference of two "
        "gradients on the same seeds."
    )


def _no_derivative_for_a_seed(*_: Any) -> NoReturn:
    raise ValueError(
        "per_seed=True cannot be differentiated: one seed's regret is a step function of the "
        "parameters. Leave it out for the mean. For another statistic of the seeds, give that as "
        "risk=, such as jb.gradients.CVaR(0.95) or a function of their regrets."
    )


_objective.defjvp(_objective_jvp, symbolic_zeros=True)
_with_gradient.defjvp(_no_second_derivative)
_per_seed.defjvp(_no_derivative_for_a_seed)
