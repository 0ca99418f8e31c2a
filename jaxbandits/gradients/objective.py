"""Expected regret as a function that JAX can differentiate."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

from jaxbandits.estimators.summed import Summed
from jaxbandits.game import environment
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Game
from jaxbandits.gradients import rules
from jaxbandits.gradients.tunable import Tunable, ceilings
from jaxbandits.identity import traces
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful
from jaxbandits.kernels.fusion import CPU_OPTIONS
from jaxbandits.kernels.psi import LARGEST_FACTORED
from jaxbandits.learners import FromNumPy, Learner, OnePerContext
from jaxbandits.learners.base import EstimatingLearner
from jaxbandits.problem import Problem
from jaxbandits.runner import arguments, tracing
from jaxbandits.runner import program as programs
from jaxbandits.runner.footprint import footprint
from jaxbandits.support import checks, parameters

Rule = Literal["auto", "tangent", "differences"]


@careful.eagerly()
def expected_regret(
    env: Environment,
    learner: Learner,
    *,
    horizon: int,
    seeds: int | Iterable[int] | Int[Array, " seeds"],
    rule: Rule = "auto",
    step: float = 0.2,
    per_seed: bool = False,
) -> Float[Array, "*seeds"]:
    """The mean regret at the horizon: the value that `simulate` gives, as a pure JAX function.

    It works under `jax.grad`, `jacfwd`, `jit` and `vmap`, with respect to the learner's floats. It
    is NaN if any seed goes non-finite.

    Args:
        env: The environment.
        learner: A learner, whose hyperparameters may be traced.
        horizon: The number of rounds.
        seeds: A count, or the seeds themselves, which may be traced.
        rule: "tangent" or "differences". By default, the one that `rule_for` names.
        step: For differences, the step in the logarithm of each hyperparameter.
        per_seed: Return each seed's regret, so that `jacfwd` gives each seed's gradient.
    """
    problem = environment.checked(env).problem(horizon)
    learner = _checked(learner, env).resolve(problem)
    chosen = _rule(
        env, problem, learner, checks.one_of("rule", rule, ("auto", "tangent", "differences"))
    )
    numbers = seeds if isinstance(seeds, jax.core.Tracer) else arguments.seed_numbers(seeds)
    game = Game(env, problem, learner)
    program, arrays = programs.split(game)
    paths = [
        jax.tree_util.keystr(path, simple=True, separator=".").removeprefix("learner.")
        for path, leaf in jax.tree.leaves_with_path(game)
        if programs.is_data(leaf)
    ]
    plan = _Plan(
        program,
        int(problem.horizon),
        footprint(program).batch_size(len(numbers)),
        chosen,
        checks.positive_number("step", step),
        tuple(ceilings(learner, paths)),
    )
    regrets = _regrets(plan, arrays, numbers.astype(np.uint32))
    return regrets if per_seed else regrets.mean()


@careful.eagerly()
def rule_for(env: Environment, learner: Learner, *, horizon: int) -> str:
    """The rule used by default: "tangent" where it applies, and else "differences"."""
    problem = environment.checked(env).problem(horizon)
    return _rule(env, problem, _checked(learner, env).resolve(problem), "auto")


@careful.eagerly()
def estimate(
    env: Environment,
    learner: Learner,
    names: Sequence[str],
    *,
    horizon: int,
    seeds: int | Iterable[int],
    rule: Rule = "auto",
    step: float = 0.2,
) -> pd.DataFrame:
    """For each of `names`: d regret / d ln(value), its standard error, and the rule used."""
    tunable = Tunable(_checked(learner, env), names, env.problem(horizon))
    flat, unflatten = jax.flatten_util.ravel_pytree(tunable.start)

    def regrets(logs: Float[Array, " n"]) -> Float[Array, " seeds"]:
        moved = tunable.learner_at(unflatten(flat * jnp.exp(logs)))
        return expected_regret(
            env, moved, horizon=horizon, seeds=seeds, rule=rule, step=step, per_seed=True
        )

    slopes = np.asarray(jax.jacfwd(regrets)(jnp.zeros_like(flat)), float)
    if len(failed := arguments.seed_numbers(seeds)[~np.isfinite(slopes).all(1)]):
        raise FloatingPointError(
            f"The gradient is not finite for the seeds {failed[:20].tolist()}. "
            f"{checks.NON_FINITE_HINT}"
        )
    labels = [
        f"{path}[{i}]" if value.ndim else path
        for path, value in sorted(tunable.start.items())
        for i in range(value.size)
    ]
    table = pd.DataFrame(
        {
            "value": flat,
            "gradient": slopes.mean(0),
            "standard_error": pd.DataFrame(slopes).sem().values,
        },
        labels,
    )
    return table.assign(rule=rule_for(env, learner, horizon=horizon) if rule == "auto" else rule)


def _checked(learner: Learner, env: Environment) -> Learner:
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    arguments.check_feedback(learner.name, learner, env)
    if isinstance(learner, FromNumPy):
        raise ValueError(
            "A FromNumPy learner cannot be traced, so it has no gradient. Use jb.grid."
        )
    rates = {
        path: rate
        for path, rate in parameters.walk(learner)
        if path.rpartition(".")[2] in ("eta", "gamma") and inspect.isfunction(rate)
    }
    return parameters.replaced(
        learner, {path: _opened(rate) for path, rate in rates.items()}, checked=False
    )


class _Opened(eqx.Module):
    """A schedule whose traced constants are leaves."""

    jaxpr: Any = eqx.field(static=True)
    constants: list[Array]

    def __call__(self, count: Int[Array, ""]) -> Float[Array, ""]:
        return jax.core.eval_jaxpr(self.jaxpr, self.constants, jnp.int32(count))[0]


def _opened(schedule: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Lets the gradient reach what a schedule, such as one of optax's, has closed over."""
    traced = jax.make_jaxpr(careful.afresh(schedule))(jnp.int32(0))
    is_closed = any(isinstance(constant, jax.core.Tracer) for constant in traced.consts)
    return _Opened(traced.jaxpr, list(traced.consts)) if is_closed else schedule


def _rule(env: Environment, problem: Problem, learner: Learner, asked: str) -> str:
    inner, seen = learner, problem
    if isinstance(learner, OnePerContext):
        inner, seen = learner.base, problem.without_context()
    theta = jax.eval_shape(
        lambda: env.losses.theta(
            env.losses.init(problem, jax.random.key(0, impl="threefry2x32")), jnp.int32(1)
        )
    )
    obstacle = None
    if not (
        isinstance(inner, EstimatingLearner)
        and inner.smooth
        and isinstance(inner.estimator, Summed)
    ):
        obstacle = "a smooth policy with the estimator Exact or PlugIn"
    elif theta is None or env.losses.adaptive:
        obstacle = "linear losses that do not adapt to the learner"
    elif inner.solves_psi and _rows_of_psi(inner, seen) > LARGEST_FACTORED:
        obstacle = f"a Ψ of at most {LARGEST_FACTORED} rows"
    if obstacle and asked == "tangent":
        raise ValueError(f'rule="tangent" needs {obstacle}. Use rule="differences".')
    return "differences" if obstacle or asked == "differences" else "tangent"


def _rows_of_psi(learner: Any, problem: Problem) -> int:
    return learner.estimation_problem(problem).contexts.d * problem.actions.K


class _Plan(NamedTuple):
    program: programs.Program
    horizon: int
    batch: int
    rule: str
    step: float
    ceilings: tuple[float, ...]
    slopes: str = ""  # a hash of the derivatives of the user's code, which has rules of its own

    @property
    def edition(self) -> Any:
        return self.program.edition


def _game_at(
    program: programs.Program, moving: tuple[int, ...], arrays: list[Array]
) -> rules.GameAt:
    def game_at(values: Sequence[Array]) -> Game:
        moved = dict(zip(moving, values, strict=True))
        return program.game(moved.get(i, array) for i, array in enumerate(arrays))

    return game_at


def _evaluate(plan: _Plan, moving: tuple[int, ...], arrays: list[Array], seeds: Array) -> Any:
    """The regrets or, if any arrays are `moving`, the gradients with respect to those."""
    game_at = _game_at(plan.program, moving, arrays)

    def one_batch(seeds: Array) -> Any:
        values = [arrays[i] for i in moving]
        if not moving:
            return rules.regrets(game_at(values), seeds, plan.horizon)
        if plan.rule == "tangent":
            return rules.tangent(game_at, values, seeds, plan.horizon)
        return rules.differences(
            game_at, values, seeds, plan.horizon, [plan.ceilings[i] for i in moving], plan.step
        )

    batches = lax.map(one_batch, jnp.resize(seeds, (-(-len(seeds) // plan.batch), plan.batch)))
    return jax.tree.map(
        lambda x: jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1])[: len(seeds)], batches
    )


_compiled = programs.compiled(_evaluate, 2, CPU_OPTIONS)


def _with_slopes(plan: _Plan, moving: tuple[int, ...]) -> _Plan:
    program = plan.program
    if program.code is None or plan.rule != "tangent":
        return plan
    if moving not in program.slopes:

        def one_round(arrays: list[Array], seed: Array, t: Array, carry: Any) -> Any:
            values, game_at = [arrays[i] for i in moving], _game_at(program, moving, arrays)
            later = eqx.filter(carry.learner, eqx.is_inexact_array)
            return rules.pull_back(game_at, values, seed, t, carry, later)

        traced = jax.make_jaxpr(careful.afresh(one_round))(
            program.shapes, tracing.SEED, tracing.ROUND, programs.carry_of_one_seed(program)
        )
        program.slopes[moving] = traces.fingerprint(traced, Reach())
    return plan._replace(slopes=program.slopes[moving])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _regrets(plan: _Plan, arrays: list[Array], seeds: Array) -> Float[Array, " seeds"]:
    return _compiled(plan._replace(rule="", step=0.0), (), arrays, seeds)


def _regrets_jvp(
    plan: _Plan, primals: tuple[Any, Any], tangents: tuple[Any, Any]
) -> tuple[Array, Array]:
    moving = tuple(
        i for i, tangent in enumerate(tangents[0]) if not isinstance(tangent, SymbolicZero)
    )
    value = _regrets(plan, *primals)
    gradients = _compiled(_with_slopes(plan, moving), moving, *primals)
    # A seed that failed must not pass for one with a gradient of zero.
    change = sum(
        jnp.tensordot(g, tangents[0][i], g.ndim - 1, precision="highest")
        for i, g in zip(moving, gradients, strict=True)
    )
    return value, change * (1 + 0 * value)


_regrets.defjvp(_regrets_jvp, symbolic_zeros=True)
