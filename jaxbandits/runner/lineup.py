"""The learners of a study, at each point of their grids and at each stage of their searches."""

from typing import Any, NamedTuple

from jaxbandits.game import fit, regret
from jaxbandits.game.environment import Environment
from jaxbandits.learners import Learner
from jaxbandits.learners.grids import Point
from jaxbandits.learners.searches import Search, Trials
from jaxbandits.problem import Problem
from jaxbandits.results.measurements import Measurements
from jaxbandits.runner import arguments


class Entry(NamedTuple):
    """One learner to run, at one point of its grid or search. The last two are as in `Run`."""

    label: str
    point: dict[str, Any]
    learner: Learner
    trial: int | None = None
    chosen_from: int = 0


class Lineup:
    """Each learner is checked against the environment, as far as can be before it is resolved.

    Attributes:
        first: What to run at first.
        sizes: For each label, how many runs it will have in the end.
        metric: What the searches improve, if there are any.
    """

    def __init__(self, learners: arguments.Learners, env: Environment, problem: Problem) -> None:
        self.first: list[Entry] = []
        self.sizes: dict[str, int] = {}
        self._trials: dict[str, Trials] = {}
        given = arguments.labelled(learners)
        for label, one in given.items():
            if isinstance(one, Search):
                fit.require(label, one.learner, env)
                with fit.offering_others(label, env):
                    trials = Trials(one, problem)
                self.sizes[label] = trials.left
                if trials.axes:
                    self._trials[label] = trials
                    self.first += _numbered(label, trials.first(), 0)
                else:
                    self.first.append(Entry(label, {}, one.learner))
            else:
                self.sizes[label] = len(one.points)
                for point, learner in one.points:
                    fit.require(label, learner, env)
                    self.first.append(Entry(label, point, learner, None, one.chosen_from))
        searches = [one for one in given.values() if isinstance(one, Search)]
        self.metric = _metric(searches, env) if self._trials else None

    def following(self, measured: Measurements) -> list[Entry]:
        """What to run next, given all that has run."""
        entries = []
        for label, trials in self._trials.items():
            scores = self.scores(measured, label)
            if not (points := trials.following(scores)):
                self.sizes[label] = len(scores)  # a range of whole numbers may run out early
            entries += _numbered(label, points, len(scores))
        return entries

    def scores(self, measured: Measurements, label: str) -> list[float]:
        """Of one search's runs. Less is better, and a run with a failed seed has NaN."""
        name, sign = measured.name_of(str(self.metric)), measured.sign(str(self.metric))
        pairs = zip(measured.runs, measured.records, strict=True)
        return [
            sign * measured.at_least(x, name).mean() for run, x in pairs if run.learner == label
        ]


def _numbered(label: str, points: list[Point], first: int) -> list[Entry]:
    return [Entry(label, *point, trial) for trial, point in enumerate(points, first)]


def _metric(searches: list[Search], env: Environment) -> str:
    """One for all, as their best settings are to be compared."""
    if len(named := {one.metric for one in searches if one.metric}) > 1:
        raise ValueError(f"The searches name different metrics, {sorted(named)}. Give them one.")
    if named:
        return named.pop()
    if all(one.learner.stops for one in searches):
        return "stopping_time"
    if all(one.learner.recommends for one in searches):
        return "simple_regret"
    return regret.main_metric(env)
