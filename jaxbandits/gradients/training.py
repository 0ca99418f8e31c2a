"""The steps of `tune` from one start."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxbandits.gradients import rules
from jaxbandits.gradients.coordinates import Coordinates
from jaxbandits.gradients.descent import Descent, default_optimizer
from jaxbandits.gradients.objective import Objective
from jaxbandits.gradients.runs import Seeds
from jaxbandits.gradients.tunable import Point, Tunable
from jaxbandits.learners import Learner

Stage = tuple[Objective, ...]
"""The objectives of one horizon: one for each environment."""

_MOST_RECORDED = 256  # entries of a parameter whose value is kept for every step
_ERRORS = 3


def shares(stage: Stage, learner: Learner, seeds: Any) -> Float[np.ndarray, " seeds"]:
    """Each seed's share of the objective, whose mean over the seeds is the objective."""
    each = [one.method.risk.shares(np.asarray(one.per_seed(seeds, learner))) for one in stage]
    return np.mean(each, 0, dtype=float)


class Training:
    """It lowers `sign` times the objective.

    Attributes:
        rows: For each step so far: the objective, whether it was skipped, and the values.
        rules: The gradient rules that it has used.
    """

    def __init__(
        self, tunable: Tunable, optimizer: Any, stages: Sequence[tuple[int, int]], sign: int
    ) -> None:
        self.tunable, self.coordinates, self.sign = tunable, Coordinates(tunable), sign
        self.point = self.sound = self.coordinates.start
        optimizer = default_optimizer(self.coordinates, stages) if optimizer is None else optimizer
        self.descent = Descent(optimizer, self.point)
        self.rows: list[dict[str, Any]] = []
        self.rules: set[str] = set()
        self._objective = functools.cache(lambda stage: functools.partial(self._value, stage))

    @property
    def learner(self) -> Learner:
        return self._learner_at(self.coordinates.values(self.point))

    def _learner_at(self, values: Point) -> Learner:
        return self.tunable.learner_at(self.tunable.as_given(values))

    def _value(self, stage: Stage, point: Point, seeds: Seeds) -> Float[Array, ""]:
        learner = self.tunable.learner_at(self.coordinates.values(point))
        return self.sign * sum(one(seeds, learner) for one in stage) / len(stage)  # type: ignore[return-value]

    def _measured(self, stage: Stage, values: Point, seeds: Seeds) -> tuple[float, Point]:
        """The objective and its gradient, with the arithmetic in NumPy, which compiles nothing."""
        each = []
        for objective in stage:
            runs, traced, pull_back = objective.opened_at(self.tunable, values)
            found, slopes, used = rules.gradient(runs, tuple(traced), traced, seeds)
            (gradient,) = pull_back({i: x.mean(0) for i, x in slopes.items()})
            each.append((runs.method.risk(found), gradient))
            self.rules.update(used.values())
        value, gradient = jax.tree.map(lambda *xs: np.mean(xs, 0), *each)
        return float(value), self.coordinates.gradient(values, gradient)

    def _jump(self, stage: Stage, seeds: Seeds) -> None:
        """To a value that is clearly better than both the present one and 0."""
        values = self.coordinates.values(self.point)
        for path, value in list(self.coordinates.jumps(values, is_first=not self.rows)):

            def at(value: float, path: str = path, values: Point = values) -> np.ndarray:
                return self.sign * shares(stage, self._learner_at(values | {path: value}), seeds)

            there = at(value)
            if all(_is_clear(at(other) - there) for other in (values[path], 0.0)):
                self.point = self.point | self.coordinates.of({path: value})
                values = self.coordinates.values(self.point)

    @np.errstate(all="ignore")
    def step(self, stage: Stage, seeds: Seeds) -> None:
        """One that is not finite is skipped, and the next starts from the point before."""
        self._jump(stage, seeds)
        values = self.coordinates.values(self.point)
        value, gradient = self._measured(stage, values, seeds)
        skipped = not all(np.isfinite(x).all() for x in (value, *gradient.values()))
        kept = {
            path: np.asarray(x, float) if np.ndim(x) else float(x)
            for path, x in values.items()
            if np.size(x) <= _MOST_RECORDED and path not in self.tunable.in_networks
        }
        self.rows.append({"regret": value, "skipped": skipped, **kept})
        if skipped:
            self.point = self.sound
            return
        signed = {path: self.sign * x for path, x in gradient.items()}
        moved = self.descent.step(
            self._objective(stage), self.point, self.sign * value, signed, seeds
        )
        self.sound, self.point = self.point, moved


def _is_clear(gains: Float[np.ndarray, " seeds"]) -> bool:
    return bool(gains.mean() > _ERRORS * gains.std(ddof=len(gains) > 1) / len(gains) ** 0.5)
