"""Expected regret as a function that JAX can differentiate."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbandits.engine import choice, devices
from jaxbandits.game import declarations, environment, fit, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Game
from jaxbandits.game.precision import Chooser, Precision, working_in
from jaxbandits.gradients import differentiable, risks, rules, tangent
from jaxbandits.gradients.risks import Risk
from jaxbandits.gradients.rules import Rule
from jaxbandits.gradients.runs import Method, Runs, Traced
from jaxbandits.gradients.tunable import Point, Tunable
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.runner import arguments
from jaxbandits.support import checks, parameters
from jaxbandits.support.closures import opened

Seeds = int | Iterable[int] | Int[Array, " seeds"]
GivenRisk = Risk | Callable[[Float[Array, " seeds"]], ArrayLike] | None
STEP = 0.2


class Opened(NamedTuple):
    """A game at some values of a learner's parameters.

    Attributes:
        traced: The game's arrays that follow from those values.
        pull_back: From slopes in those arrays, to slopes in the values.
    """

    runs: Runs
    traced: Traced
    pull_back: Callable[[Traced], tuple[Point]]

    def rules_by_path(self, by_place: dict[int, str]) -> dict[str, str]:
        """The rule that each of the values gets. Several are joined by "/"."""
        found: dict[str, list[str]] = {}
        for rule in sorted({*by_place.values()}):
            marked = {
                i: np.full_like(x, np.nan if by_place.get(i) == rule else 0)
                for i, x in self.traced.items()
            }
            for path, slope in self.pull_back(marked)[0].items():
                found.setdefault(path, []).extend([rule] * bool(np.isnan(slope).any()))
        return {path: "/".join(names) for path, names in found.items()}


class Objective:
    """A metric as a function of a learner like `learner`, with the rest settled once."""

    @safe_jit.eagerly()
    def __init__(
        self,
        env: Environment,
        learner: Learner,
        horizon: int,
        *,
        metric: str | None = None,
        risk: GivenRisk = None,
        rule: str = "auto",
        step: float = STEP,
        precision: Precision = "auto",
        engine: str = "auto",
        device: str = "auto",
        calls: int = 1,
    ) -> None:
        hardware = devices.survey(devices.requested(devices.checked(device)))
        is_set = jax.config.values["jax_enable_x64"]
        self.env = env = opened(environment.checked(env).measuring(metric))
        with on_host(), _explaining_preparation():
            problem = (known := checks.known(env)).problem(horizon)
            env.require_losses("Expected regret")
            learner = _checked(learner, env)
            x64 = Chooser(known, problem, precision).needs_float64(checks.known(learner))
            with working_in(x64, env):
                if x64 != is_set:
                    problem = known.problem(horizon)
                if not checks.is_traced(known):
                    declarations.require_true(known, problem)
                self.problem = problem if known is env else env.problem(horizon)
            self.learner = learner.resolve(self.problem)
            fit.game(env, self.problem, self.learner)
        metric = metric or regret.main_metric(env)
        self.method = Method(
            int(self.problem.horizon),
            metric,
            risks.checked(risk, env.sign(metric)),
            rules.checked(rule),
            checks.positive_number("step", checks.fixed("step", step), 1),
            choice.checked(engine),
            hardware,
            calls,
            x64,
        )
        if rule == "tangent":
            lack = None if risk is None else "the mean as its objective, and no risk"
            if lack := lack or tangent.lack(env, self.problem, self.learner, metric):
                rules.refuse(rule, lack)

    def runs(self, learner: Learner | None = None) -> tuple[Runs, Traced]:
        """Those of the first learner, unless another is given."""
        env, problem = self.env, self.problem
        with _explaining_preparation():
            resolved = self.learner if learner is None else _checked(learner, env).resolve(problem)
        game = Game(env, problem, resolved)
        if checks.is_traced(problem.bounds):  # a difference moves the losses without their bounds
            game = parameters.updated(game, checks_rounds=False)
        return Runs.of(self.method, game)

    @safe_jit.eagerly()
    def __call__(self, seeds: Seeds, learner: Learner | None = None) -> Float[Array, ""]:
        return differentiable.objective(*self.runs(learner), seed_numbers(seeds))

    @safe_jit.eagerly()
    def per_seed(self, seeds: Seeds, learner: Learner | None = None) -> Float[Array, " seeds"]:
        return differentiable.per_seed(*self.runs(learner), seed_numbers(seeds))

    @safe_jit.eagerly()
    def opened_at(self, tunable: Tunable, values: Point) -> Opened:
        found = []

        def arrays(values: Point) -> Traced:
            runs, traced = self.runs(tunable.learner_at(values))
            found.append(runs)
            return traced

        traced, pull_back = jax.vjp(arrays, values)
        return Opened(found[0], jax.tree.map(np.asarray, traced), pull_back)


def seed_numbers(seeds: Any) -> Any:
    if not checks.is_traced(seeds):
        return arguments.seed_numbers(seeds).astype(np.uint32)
    if getattr(seeds, "ndim", 0) != 1 or not jnp.issubdtype(seeds.dtype, jnp.integer):
        raise TypeError(
            "seeds that are traced must be one array of whole numbers, such as "
            "first + jnp.arange(64). A count cannot be traced, as it sets a shape."
        )
    return seeds.astype(np.uint32)


def expected_regret(
    env: Environment,
    learner: Learner,
    *,
    horizon: int,
    seeds: Seeds,
    metric: str | None = None,
    risk: GivenRisk = None,
    rule: Rule = "auto",
    step: float = STEP,
    per_seed: bool = False,
    precision: Precision = "auto",
    engine: choice.Request = "auto",
    device: devices.Request = "auto",
) -> Float[Array, "*seeds"]:
    """The mean regret at the horizon: the value that `simulate` gives, as a pure JAX function.

    It works under `jax.grad`, `jacfwd`, `jit` and `vmap`, in the floats of the learner and of the
    losses. It is NaN if any seed fails, or has no value because it did not stop.

    Args:
        env: The environment, whose losses may be built from traced values.
        learner: A learner, whose parameters may be traced.
        horizon: The number of rounds.
        seeds: A count, or the seeds themselves, which may be traced.
        metric: Another metric that is a single number, to take the place of the regret.
        risk: A statistic of the seeds, to take the place of their mean: a `gradients.CVaR`, or a
            JAX function from their values to one number, which ignores their order.
        rule: "score", "differences", "directions" or "tangent". By default, each parameter gets one
            that is valid for it, which `gradients.rule_for` names.
        step: For differences and directions, the share of its size by which a parameter moves.
        per_seed: Return each seed's regret. This cannot be differentiated: use `risk`.
        precision: As in `simulate`. The result has JAX's own precision in any case.
        engine: As in `simulate`.
        device: As in `simulate`. Under `jit`, the XLA engine runs where the rest of that does.
    """
    if per_seed and risk is not None:
        raise ValueError("Give either per_seed=True for every seed, or risk for one statistic.")
    objective = Objective(
        *(env, learner, horizon),
        metric=metric,
        risk=risk,
        rule=rule,
        step=step,
        precision=precision,
        engine=engine,
        device=device,
    )
    return jnp.asarray(objective.per_seed(seeds) if per_seed else objective(seeds))


def rule_for(
    env: Environment,
    learner: Learner,
    names: Sequence[str] | None = None,
    *,
    horizon: int,
    metric: str | None = None,
) -> str:
    """The default rule for the parameters `names`, or for all the learner's floats.

    If they get several, their names are joined by "/". Where it is "score", a gradient that proves
    too noisy, or that differences contradict, is still replaced.
    """
    objective = Objective(env, learner, horizon, metric=metric)
    if names is None:
        runs, _ = objective.runs()
        floats = (i for i, x in enumerate(runs.program.shapes) if x.dtype.kind == "f")
        places = tuple(i for i in floats if runs.program.paths[i].startswith("learner."))
    else:
        tunable = Tunable(learner, names, objective.problem)
        runs, traced, _ = objective.opened_at(tunable, tunable.start)
        places = tuple(traced)
    return "/".join(sorted(rules.chosen(runs, places))) or "differences"


def _checked(learner: Learner, env: Environment) -> Learner:
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    fit.require(learner.name, learner, env)
    if isinstance(learner, FromNumPy):
        raise ValueError(
            "A FromNumPy learner cannot be traced, so it has no gradient. Use jb.grid."
        )
    return opened(learner)


@contextlib.contextmanager
def _explaining_preparation() -> Iterator[None]:
    try:
        yield
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "The run is prepared from a value that jax.grad, vmap or jit has traced, and needs a "
            "plain number there. If a learner's resolve or a loss process's bounds reads it, use "
            "jax.numpy in that method, or give the learner the values that it would derive. "
            "Otherwise keep that value fixed."
        ) from error
