"""Tunes a learner's parameters by stochastic gradient descent on expected regret."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.engine import devices
from jaxbandits.engine.choice import Request
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Precision
from jaxbandits.gradients.objective import GivenRisk, Objective
from jaxbandits.gradients.rules import Rule
from jaxbandits.gradients.training import Stage, Training, shares
from jaxbandits.gradients.tunable import Tunable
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
_MOST_STEPS = 20_000
_CURVE_POINTS, _STEPS_A_POINT = (10, 40), 20


@dataclasses.dataclass(frozen=True)
class Tuned:
    """What `tune` returns.

    Attributes:
        learner: The learner with its tuned values. Of several starts, it is the one that ended best
            on the held-out seeds.
        regret: Its mean regret on test seeds, which took no part in tuning or in that choice.
        interval: The 95% confidence interval of that mean.
        initial_regret: That of its start, on the same seeds.
        history: For each of its steps: the regret on that step's seeds, whether the step was
            skipped, and the values, other than those of a network.
        rule: The gradient rules used.
        metric: What was tuned. The other fields hold it, or its risk, in place of the mean regret.
        curve: The learning curve. For each start, after some numbers of steps: its regret at the
            last horizon on the held-out seeds, with a 95% interval.
        learners: Where each start ended.
    """

    learner: Learner
    regret: float
    interval: tuple[float, float]
    initial_regret: float
    history: pd.DataFrame = dataclasses.field(repr=False)
    rule: str
    metric: str
    curve: pd.DataFrame = dataclasses.field(repr=False)
    learners: list[Learner] = dataclasses.field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The regret at each step, with the tuned values on a second axis."""
        from jaxbandits.plots import studies

        return studies.descent(self.history, self.metric, ax=ax)

    def plot_curve(self, ax: Axes | None = None) -> Axes:
        """The learning curve of each start."""
        from jaxbandits.plots import studies

        return studies.learning_curves(self.curve, self.metric, ax=ax)


@code_unchanged()
def tune(
    env: Environment | Sequence[Environment],
    learner: Learner | Sequence[Learner],
    names: Sequence[str],
    *,
    horizon: int | Sequence[int],
    metric: str | None = None,
    risk: GivenRisk = None,
    optimizer: Any = None,
    steps: int | Sequence[int] = 40,
    seeds: int = 64,
    test_seeds: int = 256,
    rule: Rule = "auto",
    progress: bool | None = None,
    precision: Precision = "auto",
    engine: Request = "auto",
    device: devices.Request = "auto",
) -> Tuned:
    """Move the parameters `names` to lower the expected regret at the horizon.

    What a learner lists in `at_most_one`, such as γ, moves as a logit, and other single numbers
    move by factors. One of yours that is not listed in `above_zero` changes its sign where that
    is clearly better. Arrays, and numbers that start at 0, move additively. A step whose regret or
    gradient is not finite is reported and skipped. It runs in this process, on every core or GPU.

    Args:
        env: An environment, or several, whose mean regret is lowered.
        learner: The start, or several starts, which take their steps on the same seeds. What one
            leaves out comes from theory, for the first environment and the last horizon.
        names: Parameters, nested ones too. The name of a schedule, a network or any other pytree
            stands for all its floats.
        horizon: The number of rounds. A list is a curriculum, whose horizons are taken in turn.
        metric: Another metric that is a single number, to take the place of the regret. It is
            raised if it has `higher_is_better`, and otherwise lowered.
        risk: As in `expected_regret`.
        optimizer: Any optax optimiser, with a line search too. By default Adam, with a rate that
            falls from 0.4, or for n numbers that move additively from 0.2/√n.
        steps: The number of steps at each horizon, or a list with a number for each.
        seeds: How many fresh seeds each step uses.
        test_seeds: How many seeds are held out for the learning curve, and how many others give
            the final regret.
        rule: As in `expected_regret`.
        progress: Whether to show a progress bar.
        precision: As in `simulate`.
        engine: As in `simulate`.
        device: As in `simulate`.
    """
    envs, starts = _listed("env", env), _listed("learner", learner)
    schedule = _schedule(_listed("horizon", horizon), steps)
    total = sum(count for _, count in schedule)
    seeds = checks.whole_number("seeds", seeds, 1, 100_000)
    test_seeds = checks.whole_number("test_seeds", test_seeds, 1, 1_000_000)
    options: dict[str, Any] = {"metric": metric, "risk": risk, "rule": rule, "calls": total}
    options |= {"precision": precision, "engine": engine, "device": device}
    stages = [
        [tuple(Objective(one, start, T, **options) for one in envs) for T, _ in schedule]
        for start in starts
    ]
    sign, lasts = envs[0].sign(metric), [own[-1] for own in stages]
    held_out = range(FIRST_TRAINING_SEED - test_seeds, FIRST_TRAINING_SEED)
    points = np.clip(total // _STEPS_A_POINT, *_CURVE_POINTS)
    recorded, curve = set(np.linspace(0, total, points + 1).astype(int)), []

    def record(done: int, learners: list[Learner]) -> None:
        for i, one in enumerate(learners):
            curve.append({"start": i, "step": done, **_summary(shares(lasts[i], one, held_out))})

    with on_host(), progress_bar("Tuning", total, progress) as advance:
        trainings = [
            Training(Tunable(start, names, last[0].problem), optimizer, schedule, sign)
            for start, last in zip(starts, lasts, strict=True)
        ]
        for step, stage in enumerate(np.repeat(range(len(schedule)), [n for _, n in schedule])):
            numbers = FIRST_TRAINING_SEED + step * seeds + np.arange(seeds, dtype=np.uint32)
            learners = [training.learner for training in trainings if step in recorded]
            for training, own in zip(trainings, stages, strict=True):
                training.step(own[stage], numbers)
            record(step, learners)  # after a step, whose program may give plain values too
            advance(1)
        record(total, learners := [training.learner for training in trainings])
        ends = [sign * row["regret"] for row in curve[-len(starts) :]]
        best = int(np.argmin(np.nan_to_num(ends, nan=np.inf)))
        history = _history(trainings[best])
        before, after = _tested(lasts[best], starts[best], learners[best], test_seeds, sign)
    return Tuned(
        learners[best],
        after["regret"],
        (after["ci_low"], after["ci_high"]),
        before,
        history,
        "/".join(sorted(trainings[best].rules)),
        lasts[best][0].method.metric,
        pd.DataFrame(curve).sort_values(["start", "step"], ignore_index=True),
        learners,
    )


def _listed(name: str, given: Any) -> list[Any]:
    is_many = isinstance(given, Sequence) or getattr(given, "ndim", 0) > 0
    if not (listed := list(given) if is_many else [given]):
        raise ValueError(f"{name} is empty: give at least one.")
    return listed


def _schedule(horizons: list[int], steps: int | Iterable[int]) -> list[tuple[int, int]]:
    """Each horizon with its number of steps."""
    counts = [checks.whole_number("steps", one) for one in _listed("steps", steps)]
    if len(counts) not in (1, len(horizons)):
        raise ValueError(
            f"steps must be one number, or one for each of the {len(horizons)} horizons; got "
            f"{len(counts)}."
        )
    counts *= len(horizons) // len(counts)
    checks.whole_number("steps, summed over the horizons,", sum(counts), 1, _MOST_STEPS)
    return [(checks.whole_number("horizon", T), n) for T, n in zip(horizons, counts, strict=True)]


def _summary(values: np.ndarray) -> dict[str, float]:
    """It is missing if any seed failed."""
    found = statistics.mean_interval(values + 0 * values.sum())
    return {"regret": float(found["mean"])} | {x: float(found[x]) for x in ("ci_low", "ci_high")}


def _history(training: Training) -> pd.DataFrame:
    history = pd.DataFrame(training.rows).rename_axis("step")
    if history.skipped.all():
        raise FloatingPointError(
            f"No step had a finite regret and gradient. {checks.NON_FINITE_HINT}"
        )
    if history.skipped.any():
        warn(
            f"tune skipped the steps {history.index[history.skipped].tolist()}: their regret or "
            "gradient was not finite."
        )
    return history


def _tested(
    stage: Stage, start: Learner, tuned: Learner, seeds: int, sign: int
) -> tuple[float, dict[str, float]]:
    """The start's regret on the test seeds, and the tuned learner's with its interval."""
    before, after = (shares(stage, one, seeds) for one in (start, tuned))
    if len(failed := np.flatnonzero(~np.isfinite(after))):
        warn(
            f"The tuned learner failed on the seeds {failed[:20].tolist()}, so its regret is "
            f"missing. {checks.NON_FINITE_HINT}"
        )
    if _summary(sign * (after - before))["ci_low"] > 0:
        warn(
            f"Tuning made the {stage[0].method.metric} worse on unseen seeds, from "
            f"{before.mean():,.4g} to {after.mean():,.4g}. Keep the start, or try more seeds or "
            "smaller steps."
        )
    return float(before.mean()), _summary(after)
