"""A learner at settings that are chosen from its search space, each in the light of the last."""

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.learners import FromNumPy, Learner, spaces
from jaxbandits.learners.grids import Point, axis_name
from jaxbandits.problem import Problem
from jaxbandits.support import checks, parameters, surrogate

MOST_POINTS = 500
STAGES = 5  # each waits for the one before, so more would leave cores idle
_WHOLE_STEPS = 6  # in a range of whole numbers, each of which compiles the learner again
_FARTHEST = 69.0  # about 1e30, which float32 can hold


class Search(NamedTuple):
    """What `search` returns."""

    learner: Learner
    points: int
    metric: str | None
    ranges: dict[str, Any]

    @property
    def name(self) -> str:
        return self.learner.name


def search(
    learner: Learner, points: int = 24, *, metric: str | None = None, **ranges: Any
) -> Search:
    """`learner` at so many settings from its search space, to pass to `simulate` in its place.

    The first setting is the learner as it is given. A third of the settings cover the ranges of
    its `search_space`. The others go where those before them suggest, and past the end of a range
    if the best so far is near it. Each environment has a search of its own. `Result.best` then runs
    the best setting again on fresh seeds. A learner with nothing to tune is run once.

    Args:
        learner: The learner to tune.
        points: How many settings to try in all.
        metric: The metric to improve. By default it is the regret, but "stopping_time" if all the
            searched learners stop, and otherwise "simple_regret" if they all recommend.
        **ranges: To tune only some hyperparameters, name each of them, as for `grid`. Its value is
            the range (low, high) to start from, or None for its usual range.

    >>> import jaxbandits as jb
    >>> env = jb.instances.bernoulli_arms([0.3, 0.5, 0.7])
    >>> result = jb.simulate(env, jb.search(jb.learners.Exp3(), 8), horizon=500, seeds=16)
    >>> len(result.runs), len(result.best().runs)
    (8, 1)
    """
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    count = checks.whole_number("points", points, 2, MOST_POINTS)
    if metric is not None:
        checks.instance("metric", metric, str, '"dynamic_regret"')
    learner = learner.with_defaults() if isinstance(learner, FromNumPy) else learner
    given = {
        parameters.find(learner, name): None if ends is None else _ends(name, ends)
        for name, ends in ranges.items()
    }
    return Search(learner, count, metric, given)


def _ends(name: str, ends: Any) -> tuple[float, float]:
    if not (isinstance(ends, Sequence | np.ndarray) and len(ends) == 2):
        raise TypeError(
            f"The range of {name} must be a pair (low, high), as in (0.001, 0.1); got {ends!r}. To "
            "list the values, use jb.grid."
        )
    low, high = (checks.real_number(f"Each end of {name}'s range", x, -math.inf) for x in ends)
    if low >= high:
        raise ValueError(f"The range of {name} must have low < high, got ({low:g}, {high:g}).")
    return low, high


class Axis:
    """Maps [0, 1] onto a range: by factors if it leaves out 0, and for a probability by its odds.

    Coordinates outside [0, 1] go on in the same way, but never past an end that is 0.
    """

    def __init__(self, low: float, high: float, is_probability: bool, is_whole: bool) -> None:
        self._is_whole, self._is_linear = is_whole, low <= 0 <= high
        self._has_odds, self._sign = is_probability and low > 0, math.copysign(1, high)
        self._limits = 0 if low == 0 else -math.inf, 1 if is_probability else math.inf
        if self._has_odds and high >= 1:
            low, high = min(low, 0.99), 0.999
        self._start = self._warped(low)
        self._length = self._warped(high) - self._start

    def _warped(self, value: float) -> float:
        if self._is_linear:
            return value
        return math.log(value / (1 - value) if self._has_odds else value * self._sign)

    def coordinate(self, value: float) -> float | None:
        """None for a value that no coordinate gives, such as 0 on a logarithmic axis."""
        try:
            return (self._warped(value) - self._start) / self._length
        except (ValueError, ZeroDivisionError):
            return None

    def value(self, coordinate: float) -> float:
        """To three digits, which for a probability near 1 are those of its distance from 1."""
        if self._is_whole:
            coordinate = round(coordinate * _WHOLE_STEPS) / _WHOLE_STEPS
        value = self._start + coordinate * self._length
        if not self._is_linear:
            value = self._sign * math.exp(min(max(value, -_FARTHEST), _FARTHEST))
        if self._has_odds and value > 1:
            return round(1 - float(f"{1 / (1 + value):.3g}"), 6)
        value = value / (1 + value) if self._has_odds else float(np.clip(value, *self._limits))
        return round(value) if self._is_whole else float(f"{value:.3g}")


class Trials:
    """One search on one problem. `first` gives some settings, and then `following` gives more.

    Attributes:
        axes: Those of the hyperparameters that it tunes, by their paths.
        names: Their names in a result.
        left: How many more settings it may try.
    """

    def __init__(self, given: Search, problem: Problem) -> None:
        self.given, self._problem = given, problem
        learner, resolved = given.learner, given.learner.resolve(problem)
        values = dict(parameters.walk(resolved))
        self.axes = {}
        for path, ends in _space(given, resolved, problem).items():
            parent, _, field = path.rpartition(".")
            holder, value = values.get(parent, resolved), values[path]
            declaring = learner.make if isinstance(learner, FromNumPy) else holder
            is_probability = field in getattr(declaring, "at_most_one", ())
            is_probability |= spaces.is_near_one(value) and ends[1] < 1
            kinds = {} if isinstance(holder, dict) else parameters.annotations(holder)
            is_whole = type(value) is int and not spaces.is_real(value, kinds.get(field))
            self.axes[path] = Axis(*ends, is_probability, is_whole)
        self.names = [axis_name(parameters.short_name(learner, path)) for path in self.axes]
        self._own = [_as_plain(values[path]) for path in self.axes]
        self._tried: dict[tuple[Any, ...], None] = {}
        self.left = given.points if self.axes else 1

    def first(self) -> list[Point]:
        """The learner as it was given, and settings that cover the ranges."""
        self._tried[tuple(self._own)], self.left = None, self.left - 1
        found = [(dict(zip(self.names, self._own, strict=True)), self.given.learner)]
        cover = surrogate.spread(math.ceil(self.left / 3), len(self.axes)) if self.left else ()
        return found + [self._taken(one) for one in cover if self._is_usable(one)]

    def following(self, scores: Sequence[float]) -> list[Point]:
        """Given the scores of all the settings so far, of which less is better and NaN is worst."""
        rows = [
            [axis.coordinate(x) if not isinstance(x, str) else None for axis, x in pairs]
            for pairs in (zip(self.axes.values(), one, strict=True) for one in self._tried)
        ]
        is_placed = [None not in row for row in rows]
        if not (self.left and any(is_placed)):
            return []
        points = np.array(list(itertools.compress(rows, is_placed)))
        proposed = surrogate.proposals(points, np.array(scores)[is_placed], self._is_usable)
        count = min(self.left, math.ceil(self.given.points * 2 / 3 / (STAGES - 1)))
        return list(map(self._taken, itertools.islice(proposed, count)))

    def _setting(self, coordinates: np.ndarray) -> tuple[float, ...]:
        return tuple(map(Axis.value, self.axes.values(), coordinates))

    def _learner(self, setting: tuple[float, ...]) -> Learner:
        return parameters.replaced(self.given.learner, dict(zip(self.axes, setting, strict=True)))

    def _is_usable(self, coordinates: np.ndarray) -> bool:
        """Whether it is new, and the learner accepts it."""
        if (setting := self._setting(coordinates)) in self._tried:
            return False
        try:
            self._learner(setting).resolve(self._problem)
        except ValueError:
            return False
        return True

    def _taken(self, coordinates: np.ndarray) -> Point:
        self._tried[setting := self._setting(coordinates)], self.left = None, self.left - 1
        return dict(zip(self.names, setting, strict=True)), self._learner(setting)


def _as_plain(value: Any) -> float | str:
    """To six digits, as a run's name shows it."""
    if isinstance(value, int | str):
        return value
    is_number = isinstance(value, numbers.Real) or getattr(value, "ndim", None) == 0
    return float(f"{value:g}") if is_number else "as given"


def _space(given: Search, resolved: Learner, problem: Problem) -> dict[str, tuple[float, float]]:
    """By paths. A rate that was given a schedule keeps it, unless the search names it."""
    declared = resolved.search_space(problem)
    checks.instance(f"{given.name}.search_space", declared, dict, '{"eta": (0.001, 0.1)}')
    usual = {parameters.find(resolved, name): _ends(name, x) for name, x in declared.items()}
    for path in (path for path, ends in given.ranges.items() if not (ends or path in usual)):
        raise ValueError(f"{given.name} has no usual range for {path}. Give one, as (low, high).")
    values: dict[str, Any] = dict(parameters.walk(resolved))
    named = {path: ends or usual[path] for path, ends in given.ranges.items()}
    return named or {path: ends for path, ends in usual.items() if not callable(values[path])}
