"""Tunes hyperparameters by stochastic gradient descent on expected regret."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxbandits.engine import devices
from jaxbandits.engine.choice import Request
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Precision
from jaxbandits.gradients.descent import Descent
from jaxbandits.gradients.objective import STEP, Objective, Rule
from jaxbandits.gradients.tunable import Point, Tunable
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import Learner
from jaxbandits.results import statistics
from jaxbandits.runner.program import code_unchanged
from jaxbandits.support import checks
from jaxbandits.support.alerts import warn
from jaxbandits.support.lazy import pd
from jaxbandits.support.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIRST_TRAINING_SEED = 2**31  # so that the seeds 0, 1, 2, ... of later runs are unseen


@dataclasses.dataclass(frozen=True)
class Tuned:
    """What `tune` returns.

    Attributes:
        learner: The learner with its tuned values.
        regret: Its mean regret on seeds that tuning never saw.
        interval: The 95% confidence interval of that mean.
        initial_regret: The given learner's, on the same seeds.
        history: For each step: the values, the regret there, and whether the step was skipped.
        rule: The gradient rule used.
        metric: What was tuned. The fields above hold it in place of the regret.
    """

    learner: Learner
    regret: float
    interval: tuple[float, float]
    initial_regret: float
    history: pd.DataFrame = dataclasses.field(repr=False)
    rule: str
    metric: str

    def plot(self, ax: Axes | None = None) -> Axes:
        """The regret at each step, with the tuned values on a second, logarithmic axis."""
        from jaxbandits.plots import studies

        return studies.descent(self.history, self.metric, ax=ax)


@code_unchanged()
def tune(
    env: Environment | Sequence[Environment],
    learner: Learner,
    names: Sequence[str],
    *,
    horizon: int,
    metric: str | None = None,
    optimizer: Any = None,
    steps: int = 40,
    seeds: int = 64,
    test_seeds: int = 256,
    rule: Rule = "auto",
    progress: bool | None = None,
    precision: Precision = "auto",
    engine: Request = "auto",
    device: devices.Request = "auto",
) -> Tuned:
    """Move the hyperparameters `names` to lower the expected regret at the horizon.

    What a learner lists in `at_most_one`, such as γ, moves as a logit and the rest as logarithms,
    so all stay in range. A step whose regret or gradient is not finite is reported and skipped, and
    the next starts from the point before. It runs in this process, on every core or GPU.

    Args:
        env: An environment, or several, whose mean regret is lowered.
        learner: The start. What it leaves out comes from theory, for the first environment.
        names: Hyperparameters, nested ones too. A schedule's name stands for all its floats.
        horizon: The number of rounds.
        metric: Another metric that is a single number, to take the place of the regret. It is
            raised if it has `higher_is_better`, and otherwise lowered.
        optimizer: Any optax optimiser, with a line search too. By default Adam, with steps that
            fall from 0.4.
        steps: The number of steps.
        seeds: How many fresh seeds each step uses.
        test_seeds: How many unseen seeds give the final regret.
        rule: As in `expected_regret`.
        progress: Whether to show a progress bar.
        precision: As in `simulate`.
        engine: As in `simulate`.
        device: As in `simulate`.
    """
    import optax  # slow to import, and needed only here

    envs = env if isinstance(env, Sequence) else [env]
    checks.whole_number("The number of environments", len(envs))
    steps = checks.whole_number("steps", steps, 1, 20_000)
    seeds = checks.whole_number("seeds", seeds, 1, 100_000)
    test_seeds = checks.whole_number("test_seeds", test_seeds, 1, 1_000_000)
    objectives = [
        Objective(one, learner, horizon, rule, STEP, engine, device, steps, precision, metric)
        for one in envs
    ]
    tunable = Tunable(learner, names, objectives[0].problem)
    sign = envs[0].sign(metric)
    if optimizer is None:
        optimizer = optax.adam(optax.cosine_decay_schedule(0.4, steps, 0.05), b1=0.5, b2=0.8)

    @on_host()
    def regrets(learner: Learner, numbers: Any) -> Float[Array, " seeds"]:
        first, *others = (one.regrets(numbers, learner) for one in objectives)
        return sum(others, first) / len(objectives) if others else first

    def objective(free: Point, numbers: Any) -> Float[Array, ""]:
        return sign * regrets(tunable.learner_at(tunable.bounded(free)), numbers).mean()

    @np.errstate(all="ignore")
    def measured(free: Point, numbers: Any) -> tuple[float, Point]:
        """`objective` and its gradient, with the arithmetic in NumPy, which compiles nothing."""
        values = tunable.bounded(free)
        finals, pull_back = jax.vjp(lambda at: regrets(tunable.learner_at(at), numbers), values)
        (gradient,) = pull_back(np.full(seeds, sign / seeds, finals.dtype))
        return float(np.asarray(finals).mean()), tunable.unbounded_gradient(values, gradient)

    def plain(free: Point) -> Point:
        return {
            path: np.asarray(value, float) if value.ndim else float(value)
            for path, value in tunable.bounded(free).items()
        }

    free = sound = tunable.unbounded()
    with on_host(), progress_bar("Tuning", steps, progress) as advance:
        descent, rows = Descent(optimizer, objective, free), []
        for first in range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + steps * seeds, seeds):
            numbers = np.arange(first, first + seeds, dtype=np.uint32)
            regret, gradient = measured(free, numbers)
            skipped = not all(np.isfinite(x).all() for x in jax.tree.leaves((regret, gradient)))
            rows.append({"regret": regret, "skipped": skipped, **plain(free)})
            if skipped:
                free = sound
            else:
                sound, free = free, descent.step(free, sign * regret, gradient, numbers)
            advance(1)

    history, tuned = pd.DataFrame(rows).rename_axis("step"), tunable.learner_at(plain(free))
    if history.skipped.all():
        raise FloatingPointError(
            f"No step had a finite regret and gradient. {checks.NON_FINITE_HINT}"
        )
    if history.skipped.any():
        warn(
            f"tune skipped the steps {history.index[history.skipped].tolist()}: their regret or "
            "gradient was not finite."
        )
    before, after = (np.asarray(regrets(one, test_seeds), float) for one in (learner, tuned))
    if len(failed := np.flatnonzero(~np.isfinite(after))):
        warn(
            f"The tuned learner failed on the seeds {failed[:20].tolist()}, so its regret is "
            f"missing. {checks.NON_FINITE_HINT}"
        )
        after = np.full_like(after, np.nan)
    worsening = statistics.mean_interval(sign * (after - before))
    if np.isfinite(before).all() and worsening["ci_low"] > 0:
        warn(
            f"Tuning made the {metric or 'regret'} worse on unseen seeds, from "
            f"{before.mean():,.4g} to {after.mean():,.4g}. Keep the start, or try more seeds or "
            "smaller steps."
        )
    final = {name: float(value) for name, value in statistics.mean_interval(after).items()}
    rules = "/".join(sorted({one.method.rule for one in objectives}))
    interval, metric = (final["ci_low"], final["ci_high"]), objectives[0].method.metric
    return Tuned(tuned, final["mean"], interval, float(before.mean()), history, rules, metric)
