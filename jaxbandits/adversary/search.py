"""Searches a family of environments for a learner's largest regret."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import cmaes
import numpy as np

from jaxbandits.adversary.families import Family, Given, Ranges
from jaxbandits.adversary.segments import Segments
from jaxbandits.adversary.trial import Trial
from jaxbandits.engine import devices
from jaxbandits.engine.choice import Request
from jaxbandits.game import environment
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Precision
from jaxbandits.learners import Learner
from jaxbandits.result import Result
from jaxbandits.runner import arguments
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.simulation import simulate
from jaxbandits.support import checks, text
from jaxbandits.support.lazy import pd
from jaxbandits.support.progress import progress_bar

_FIRST_SPREAD = 0.3  # of the candidates, about the middle of the unit cube
_FINALISTS = 20
_PLAY_OFFS = ((2, 6), (16, 1))  # on so many times the seeds, which so many survive


@dataclasses.dataclass(frozen=True)
class WorstCase:
    """What `worst_case` returns: a lower bound, since worse losses may exist than those found.

    Attributes:
        env: The worst environment found.
        regret: The learner's mean regret there, on seeds that the search never saw.
        interval: The 95% confidence interval of that mean.
        parameters: Those from which the family makes `env`.
        history: For each generation: the `best` and the `mean` regret of its candidates, and the
            number of `failed_seeds`. Luck flatters the best.
        result: The simulation behind `regret`.
        metric: What was searched for. The fields above hold it in place of the regret.
    """

    env: Environment
    regret: float
    interval: tuple[float, float]
    parameters: dict[str, Any]
    history: pd.DataFrame
    result: Result
    metric: str

    def __repr__(self) -> str:
        number = "{:,.1f}" if self.metric.endswith("regret") else "{:,.4g}"
        mean, low, high = map(number.format, (self.regret, *self.interval))
        bound = "a lower" if self.env.sign(self.metric) > 0 else "an upper"
        return (
            f"{text.metric_name(self.metric)} of {self.result.runs[0].name} after "
            f"{self.result.rounds[-1]:,} rounds: {mean} (95% interval {low} to {high}), on fresh "
            f"seeds.\nThis is {bound} bound on its worst case."
        )


def worst_case(
    env: Environment,
    learner: Learner,
    *,
    horizon: int,
    family: Callable[..., Any] | None = None,
    ranges: Ranges | None = None,
    segments: int = 4,
    metric: str | None = None,
    generations: int = 20,
    candidates: int = 32,
    seeds: int = 32,
    test_seeds: int = 256,
    search_seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
    precision: Precision = "auto",
    engine: Request = "auto",
    device: devices.Request = "auto",
) -> WorstCase:
    """Search oblivious losses for the learner's largest expected regret at the horizon.

    What it finds is a lower bound on the worst case. The search is CMA-ES, from the package
    `cmaes`. A generation's candidates meet the same seeds, and each generation has new ones. The
    generations' winners, and `env`'s own Θ, then play more seeds. The best is measured on the seeds
    0 to `test_seeds` − 1, which none has met.

    Args:
        env: All but its losses are kept. So are its loss bounds, so that the
            learner is tuned as it is there.
        learner: Any learner.
        horizon: The number of rounds.
        family: In place of `Piecewise` losses: a function from named parameters to an environment,
            or to a loss process for `env`.
        ranges: For each of its parameters a pair (low, high), or a `range` of whole numbers.
        segments: How many pieces the default losses have. The search moves their Θ and their ends.
        metric: Another metric that is a single number, to take the place of the regret. The search
            lowers it if it has `higher_is_better`, and otherwise raises it.
        generations: How many times candidates are drawn.
        candidates: How many are drawn each time.
        seeds: How many seeds each plays.
        test_seeds: How many give the final regret.
        search_seed: Another number gives another search.
        workers: As in `simulate`.
        progress: Whether to show a progress bar.
        precision: As in `simulate`.
        engine: As in `simulate`.
        device: As in `simulate`.
    """
    environment.checked(env).require_losses("worst_case")
    arguments.learner("learner", learner)
    generations = checks.whole_number("generations", generations, 1, 10_000)
    candidates = checks.whole_number("candidates", candidates, 4, 1000)
    seeds = checks.whole_number("seeds", seeds, 1, 10_000)
    test_seeds = checks.whole_number("test_seeds", test_seeds, 1, 1_000_000)
    search_seed = checks.whole_number("search_seed", search_seed, 0, 2**32 - 1)
    placement = Placement(workers, progress=False, engine=engine, device=device)
    placement.check()
    if family is None and ranges is None:
        count = checks.whole_number("segments", segments, 1, 1000)
        searched: Family = Segments(env, horizon, count)
    else:
        searched = Given(env, family, ranges)  # type: ignore[arg-type]
    trial = Trial(searched, learner, horizon, metric, placement, precision)
    with trial.tracing_once():
        winners, history = _evolve(trial, generations, candidates, seeds, search_seed, progress)
        parameters = _play_off(trial, winners + searched.known(), seeds)
    trial.warn_of_failures()
    worst = searched.environment(parameters).measuring(metric)
    options: dict[str, Any] = {"workers": workers, "engine": engine, "device": device}
    options["precision"] = precision
    result = simulate(worst, learner, horizon=horizon, seeds=test_seeds, progress=False, **options)
    mean, low, high = result.summary(trial.metric).iloc[0][["mean", "ci_low", "ci_high"]].tolist()
    return WorstCase(worst, mean, (low, high), parameters, history, result, trial.metric)


def _evolve(
    trial: Trial, generations: int, candidates: int, seeds: int, seed: int, progress: bool | None
) -> tuple[list[dict[str, Any]], pd.DataFrame]:
    """The best of the generations' winners, with the optimiser's last mean; and the history."""
    family, winners, rows = trial.family, [], []
    optimiser = _optimiser(family.size, candidates, seed)
    with progress_bar("Searching", generations, progress) as advance:
        for _ in range(generations):
            points = [optimiser.ask() for _ in range(candidates)]
            regrets = trial.regrets(drawn := list(map(family.at, points)), seeds)
            costs = -_assured(trial.sign * regrets).fillna(-np.inf)
            optimiser.tell(list(zip(points, costs, strict=True)))
            winners.append((costs.min(), drawn[costs.argmin()]))
            means, failed = regrets.mean(axis=1, skipna=False), regrets.isna().sum().sum()
            best = trial.sign * (trial.sign * means).max()
            rows.append({"best": best, "mean": means.mean(), "failed_seeds": failed})
            advance(1)
    finalists = [one for _, one in sorted(winners, key=lambda pair: pair[0])[:_FINALISTS]]
    return [*finalists, family.at(optimiser.mean)], pd.DataFrame(rows).rename_axis("generation")


def _play_off(trial: Trial, finalists: list[dict[str, Any]], seeds: int) -> dict[str, Any]:
    for times, survivors in _PLAY_OFFS:
        scores = _assured(trial.sign * trial.regrets(finalists, times * seeds)).dropna()
        if scores.empty:
            raise FloatingPointError(f"No candidate had a finite regret. {trial.first_failure}")
        finalists = [finalists[i] for i in scores.nlargest(survivors).index]
    return finalists[0]


def _assured(regrets: pd.DataFrame) -> pd.Series:
    """Each row's mean, less its standard error. The mean alone favours lucky noise."""
    return regrets.mean(axis=1, skipna=False) - regrets.sem(axis=1).fillna(0)


def _optimiser(size: int, candidates: int, seed: int) -> Any:
    """A diagonal covariance learns sooner, but its rates are unsound for many more candidates
    than parameters. Neither kind takes a single parameter.
    """
    kind = cmaes.SepCMA if candidates <= 4 * size else cmaes.CMA
    return kind(np.full(max(size, 2), 0.5), _FIRST_SPREAD, seed=seed, population_size=candidates)
