"""Expected regret as a function that JAX can differentiate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.engine import choice, devices
from jaxbandits.estimators.summed import Summed
from jaxbandits.game import declarations, environment, fit, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Game
from jaxbandits.game.precision import Chooser, Precision, working_in
from jaxbandits.gradients import differentiable
from jaxbandits.gradients.tunable import Tunable
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.psi import LARGEST_FACTORED
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.learners.base import EstimatingLearner
from jaxbandits.learners.one_per_context import as_played
from jaxbandits.problem import Problem
from jaxbandits.runner import arguments
from jaxbandits.support import checks, parameters
from jaxbandits.support.lazy import pd

Rule = Literal["auto", "tangent", "differences"]
Seeds = int | Iterable[int] | Int[Array, " seeds"]
STEP = 0.2


class Objective:
    """Each seed's regret as a function of a learner like `learner`, with the rest settled once."""

    @safe_jit.eagerly()
    def __init__(
        self,
        env: Environment,
        learner: Learner,
        horizon: int,
        rule: str = "auto",
        step: float = STEP,
        engine: str = "auto",
        device: str = "auto",
        calls: int = 1,
        precision: Precision = "auto",
        metric: str | None = None,
    ) -> None:
        hardware = devices.survey(devices.requested(devices.checked(device)))
        is_set = jax.config.values["jax_enable_x64"]
        with on_host():
            self.env = env = environment.checked(env).measuring(metric)
            self.problem = env.problem(horizon)
            env.require_losses("Expected regret")
            x64 = Chooser(env, self.problem, precision).needs_float64(_checked(learner, env))
            with working_in(x64, env):
                if x64 != is_set:
                    self.problem = env.problem(horizon)
                declarations.require_true(env, self.problem)
            self.learner = _checked(learner, env).resolve(self.problem)
            fit.game(env, self.problem, self.learner)
        asked = checks.one_of("rule", rule, ("auto", "tangent", "differences"))
        metric = metric or regret.main_metric(env)
        self.method = differentiable.Method(
            int(self.problem.horizon),
            metric,
            _rule(env, self.problem, self.learner, metric, asked),
            checks.positive_number("step", step),
            choice.checked(engine),
            hardware,
            calls,
            x64,
        )

    @safe_jit.eagerly()
    def regrets(self, seeds: Seeds, learner: Learner | None = None) -> Float[Array, " seeds"]:
        """Those of the first learner, unless another is given."""
        env, problem = self.env, self.problem
        resolved = self.learner if learner is None else _checked(learner, env).resolve(problem)
        given: Any = seeds
        numbers = given if isinstance(seeds, jax.core.Tracer) else arguments.seed_numbers(given)
        game = Game(env, problem, resolved)
        return differentiable.regrets(self.method, game, numbers.astype(np.uint32))


def expected_regret(
    env: Environment,
    learner: Learner,
    *,
    horizon: int,
    seeds: Seeds,
    metric: str | None = None,
    rule: Rule = "auto",
    step: float = STEP,
    per_seed: bool = False,
    precision: Precision = "auto",
    engine: choice.Request = "auto",
    device: devices.Request = "auto",
) -> Float[Array, "*seeds"]:
    """The mean regret at the horizon: the value that `simulate` gives, as a pure JAX function.

    It works under `jax.grad`, `jacfwd`, `jit` and `vmap`, with respect to the learner's floats. It
    is NaN if any seed fails, or has no value because it did not stop.

    Args:
        env: The environment.
        learner: A learner, whose hyperparameters may be traced.
        horizon: The number of rounds.
        seeds: A count, or the seeds themselves, which may be traced.
        metric: Another metric that is a single number, to take the place of the regret.
        rule: "tangent" or "differences". By default, the one that `rule_for` names.
        step: For differences, the step in the logarithm of each hyperparameter.
        per_seed: Return each seed's regret, so that `jacfwd` gives each seed's gradient.
        precision: As in `simulate`. The result has JAX's own precision in any case.
        engine: As in `simulate`.
        device: As in `simulate`. Under `jit`, the XLA engine runs where the rest of that does.
    """
    objective = Objective(env, learner, horizon, rule, step, engine, device, 1, precision, metric)
    regrets = objective.regrets(seeds)
    return jnp.asarray(regrets if per_seed else regrets.mean())


def rule_for(env: Environment, learner: Learner, *, horizon: int, metric: str | None = None) -> str:
    """The rule used by default: "tangent" where it applies, and else "differences"."""
    return Objective(env, learner, horizon, metric=metric).method.rule


@safe_jit.eagerly()
def estimate(
    env: Environment,
    learner: Learner,
    names: Sequence[str],
    *,
    horizon: int,
    seeds: int | Iterable[int],
    metric: str | None = None,
    rule: Rule = "auto",
    step: float = STEP,
    precision: Precision = "auto",
    engine: choice.Request = "auto",
    device: devices.Request = "auto",
) -> pd.DataFrame:
    """For each of `names`: d regret / d ln(value), its standard error, and the rule used."""
    objective = Objective(env, learner, horizon, rule, step, engine, device, 1, precision, metric)
    tunable = Tunable(learner, names, objective.problem)
    start = dict(sorted(tunable.start.items()))
    flat = np.concatenate([value.ravel() for value in start.values()])
    with on_host():
        by_path = jax.jacfwd(lambda at: objective.regrets(seeds, tunable.learner_at(at)))(start)
    slopes = flat * np.hstack([np.asarray(x).reshape(len(x), -1) for x in by_path.values()])
    if len(failed := arguments.seed_numbers(seeds)[~np.isfinite(slopes).all(1)]):
        raise FloatingPointError(
            f"The gradient is not finite for the seeds {failed[:20].tolist()}. "
            f"{checks.NON_FINITE_HINT}"
        )
    labels = [
        f"{path}[{i}]" if value.ndim else path
        for path, value in start.items()
        for i in range(value.size)
    ]
    table = pd.DataFrame({"value": flat, "gradient": slopes.mean(0)}, labels)
    table["standard_error"] = pd.DataFrame(slopes).sem().values
    return table.assign(rule=objective.method.rule)


def _checked(learner: Learner, env: Environment) -> Learner:
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    fit.require(learner.name, learner, env)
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
    traced = jax.make_jaxpr(safe_jit.retraced(schedule))(jnp.int32(0))
    is_closed = any(isinstance(constant, jax.core.Tracer) for constant in traced.consts)
    return _Opened(traced.jaxpr, list(traced.consts)) if is_closed else schedule


def _rule(env: Environment, problem: Problem, learner: Learner, metric: str, asked: str) -> str:
    inner: Any
    inner, seen = as_played(learner, problem)
    obstacle = None
    is_smooth = isinstance(inner, EstimatingLearner) and inner.smooth
    if not (is_smooth and isinstance(inner.estimator, Summed)):
        obstacle = "a smooth policy with the estimator Exact or PlugIn"
    elif not env.losses.is_linear or env.losses.adaptive:
        obstacle = "linear losses that do not adapt to the learner"
    elif env.extras.keys() - {"metrics"} or learner.stops:
        obstacle = "the default cost and feedback, and no stopping rule"
    elif metric not in ("regret", "dynamic_regret"):
        obstacle = "the regret or the dynamic regret as its metric"
    elif problem.delay:
        obstacle = "feedback without a delay"
    elif inner.solves_psi and _rows_of_psi(inner, seen) > LARGEST_FACTORED:
        obstacle = f"a Ψ of at most {LARGEST_FACTORED} rows"
    if obstacle and asked == "tangent":
        raise ValueError(f'rule="tangent" needs {obstacle}. Use rule="differences".')
    return "differences" if obstacle or asked == "differences" else "tangent"


def _rows_of_psi(learner: Any, problem: Problem) -> int:
    return learner.estimation_problem(problem).contexts.d * problem.actions.K
