"""Tunes, scores and times one learner. The user's and the built-in ones go through the same."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.leagues.suites import DELTA, POINTS, Fixture, Suite
from jaxbandits.learners import Learner
from jaxbandits.learners.searches import search
from jaxbandits.results import faults, statistics
from jaxbandits.results.measurements import Measurements
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.study import Study, run_studies

_FIRST_SEARCH_SEED = 1_000_000
_TIMED_SECONDS, _MOST_TIMED_SEEDS = 0.1, 4096
_CONFIDENCE_OF_ERRORS = 0.999  # so that a learner that keeps to δ is seldom refused


class Outcome(NamedTuple):
    """One learner on one problem.

    Attributes:
        finals: Each seed's metric, or NaN throughout if the learner played but has no score. None
            if it cannot play.
        untuned: The mean of that metric for the learner as it was given.
        settings: The values that the search chose. They are empty if the learner as given won.
        tried: The number of settings that were tried.
        note: Why it has no score.
    """

    finals: Float[np.ndarray, " seeds"] | None
    untuned: float = np.nan
    settings: dict[str, Any] = {}
    tried: int = 0
    note: str = ""


def searching(learner: Learner, suite: Suite, fixture: Fixture) -> Study:
    seeds = range(_FIRST_SEARCH_SEED, _FIRST_SEARCH_SEED + suite.search_seeds)
    settings = search(learner, POINTS, metric=fixture.metric)
    return Study(fixture.env, settings, fixture.horizon, seeds, 1)


def play(
    learner: Learner,
    suite: Suite,
    problems: Iterable[str],
    placement: Placement,
    on_stage: Callable[[], None] = lambda: None,
) -> dict[str, Outcome]:
    """All the problems run together, so that one compiles while another plays."""
    outcomes, searches = dict.fromkeys(problems, Outcome(None)), {}
    for name in outcomes:
        try:
            searches[name] = searching(learner, suite, suite.problems[name])
        except (TypeError, ValueError) as error:  # as from shapes that its code does not expect
            outcomes[name] = Outcome(None, note=str(error))
    run_studies([one for one in searches.values() if len(one.jobs) > 1], placement, on_stage)
    winners, finals = {}, {}
    for name, study in searches.items():
        place = _winner(study)
        winners[name], (env, horizon, _) = study.entries[place], suite.problems[name]
        both = {"tuned": winners[name].learner} if place else {}
        finals[name] = Study(env, both | {"as given": learner}, horizon, suite.seeds, 1)
    run_studies(list(finals.values()), placement, on_stage)
    for name, study in finals.items():
        (tuned, note), (untuned, _) = (scored(study, i, suite.problems[name]) for i in (0, -1))
        settings = winners[name].point if winners[name].trial else {}
        outcomes[name] = Outcome(tuned, untuned.mean(), settings, len(searches[name].jobs), note)
    return outcomes


def _winner(study: Study) -> int:
    if len(study.jobs) == 1:
        return 0
    scores = study.lineup.scores(study.measured(), study.entries[0].label)
    return int(np.argmin(np.nan_to_num(scores, nan=np.inf)))


def scored(study: Study, place: int, fixture: Fixture) -> tuple[Float[np.ndarray, " seeds"], str]:
    """Each seed's metric; or if any lacks it or the run errs too often, NaN and the reason."""
    job = study.jobs[place]
    measured = Measurements(study.manifest._replace(runs=[job.run]), [job.record])
    if job.record.error:
        raise RuntimeError(next(faults.failures(measured)))
    finals = measured.counted(job.record, measured.name_of(fixture.metric))[:, -1]
    if measured.failed(job.record).any():
        return finals, f"Some seeds failed. {faults.explanation(measured, job.run, job.record)}"
    if count := measured.unstopped(job.record).sum():
        return finals * np.nan, f"{count:,} seeds had not stopped by round {fixture.horizon:,}."
    if np.isnan(finals).any():
        return finals * np.nan, "It recommended something outside the action set."
    if fixture.metric == "stopping_time":
        errors = np.nan_to_num(measured.raw(job.record, "error")[:, -1], nan=1)
        if statistics.mean_interval(errors, _CONFIDENCE_OF_ERRORS, is_rate=True)["ci_low"] > DELTA:
            return finals * np.nan, f"It erred in {errors.mean():.0%} of seeds, and δ is {DELTA}."
    return finals, ""


def seconds_a_round(learner: Learner, fixture: Fixture) -> float:
    """For one seed among many, on one core of this machine. It includes the simulation."""

    def timed(seeds: int) -> tuple[float, float]:
        study, began = Study(fixture.env, learner, fixture.horizon, seeds, 1), time.perf_counter()
        run_studies([study], Placement(workers=1, progress=False, device="cpu"))
        seconds = time.perf_counter() - began
        stops = study.measured().raw(study.jobs[0].record, "stopping_time")
        return seconds, np.fmin(stops, fixture.horizon).sum()

    seeds = 16
    while True:
        seconds, rounds = min(timed(seeds), timed(seeds))  # the first may have compiled
        if seconds > _TIMED_SECONDS or seeds >= _MOST_TIMED_SEEDS:
            return float(seconds / rounds)
        seeds *= 4
