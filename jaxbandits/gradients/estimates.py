"""A gradient as a table, with its standard errors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import jax
import numpy as np

from jaxbandits.engine import choice, devices
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Precision
from jaxbandits.gradients import rules
from jaxbandits.gradients.objective import STEP, GivenRisk, Objective, seed_numbers
from jaxbandits.gradients.rules import Rule
from jaxbandits.gradients.tunable import Tunable
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import Learner
from jaxbandits.support import checks
from jaxbandits.support.lazy import pd


@safe_jit.eagerly()
def estimate(
    env: Environment,
    learner: Learner,
    names: Sequence[str],
    *,
    horizon: int,
    seeds: int | Iterable[int],
    metric: str | None = None,
    risk: GivenRisk = None,
    rule: Rule = "auto",
    step: float = STEP,
    precision: Precision = "auto",
    engine: choice.Request = "auto",
    device: devices.Request = "auto",
) -> pd.DataFrame:
    """The gradient in the learner's parameters `names`, with a row for each of their numbers.

    The columns are `value`, `gradient`, `standard_error`, `scale` and `rule`. Where the scale is
    "log", as for a single positive number or a schedule, the gradient is d regret / d ln(value).
    Where it is "linear", as for an array, it is d regret / d value. The other arguments are those
    of `expected_regret`.
    """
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
    tunable, numbers = Tunable(learner, names, objective.problem), seed_numbers(seeds)
    with on_host():
        game = objective.opened_at(tunable, tunable.start)
        values, slopes, by_place = rules.gradient(
            game.runs, tuple(game.traced), game.traced, numbers
        )
        (by_path,) = jax.vmap(game.pull_back, axis_size=len(numbers))(slopes)
        used = game.rules_by_path(by_place)
    rows = {path: np.asarray(x, float).reshape(len(numbers), -1) for path, x in by_path.items()}
    if not (finite := np.isfinite(np.column_stack([values, *rows.values()])).all(1)).all():
        raise FloatingPointError(
            f"The gradient is not finite for the seeds {numbers[~finite][:20].tolist()}. "
            f"{checks.NON_FINITE_HINT}"
        )
    tables = []
    for path, each in rows.items():
        value = tunable.start[path]
        is_log = (value > 0).all() and (tunable.scales[path].is_rate or not value.ndim)
        each = pd.DataFrame(each * value.ravel() if is_log else each)
        columns = {
            "value": value.ravel(),
            "gradient": each.mean().values,
            "standard_error": each.sem().values,
            "scale": "log" if is_log else "linear",
            "rule": used.get(path) or "none",
        }
        labels = [path + (str(list(at)) if at else "") for at in np.ndindex(value.shape)]
        tables.append(pd.DataFrame(columns, labels))
    return pd.concat(tables)
