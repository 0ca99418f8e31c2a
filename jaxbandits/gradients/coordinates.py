"""The coordinates in which `tune` moves parameters. Any real number in them is in range."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.gradients.tunable import Point, Tunable
from jaxbandits.support.checks import namespace

_DECADES = 1e-6  # of its start, down to which a number without a known sign moves by factors
_SHRUNK, _TINY, _MODEST = 1 / 4, 0.01, 0.1


class Axis(NamedTuple):
    """A value is `unit` times a function of its coordinate u.

    Attributes:
        kind: "logit" for a probability, and "log" for a rate. A single number whose sign is not
            known has "sinh", which is e^|u| / 2 with the sign of u. The rest is "linear".
    """

    kind: str
    unit: Any

    def value(self, u: Any) -> Any:
        xp = namespace(u)
        if self.kind == "logit":
            return xp.exp(-xp.logaddexp(0, -u))
        return self.unit * {"log": xp.exp, "sinh": xp.sinh, "linear": xp.asarray}[self.kind](u)

    def coordinate(self, value: Any) -> np.ndarray:
        if self.kind == "logit":
            value = np.minimum(value, 0.95)
            return np.log(value / (1 - value))
        inverse: Any = {"log": np.log, "sinh": np.arcsinh, "linear": np.asarray}[self.kind]
        return inverse(value / self.unit)

    def slope(self, value: np.ndarray) -> np.ndarray:
        """That of the value in its coordinate."""
        if self.kind == "linear":
            return self.unit
        if self.kind == "sinh":
            return np.hypot(value, self.unit)
        return value * (1 - value) if self.kind == "logit" else value


def _axis(tunable: Tunable, path: str) -> Axis:
    start, scale = tunable.start[path], tunable.scales[path]
    if scale.is_rate and (start == 0).any():
        raise ValueError(
            f"{path!r} is 0, and it moves on a logarithmic scale. Start it from another value."
        )
    if scale.is_rate:
        return Axis("logit" if scale.is_probability else "log", np.sign(start))
    if start.ndim == 0 and start != 0:
        return Axis("sinh", _DECADES * abs(start))
    shows_size = path not in tunable.in_networks and (start > 0).all()
    return Axis("linear", start.mean() if shows_size else 1.0)


class Coordinates:
    """Those of each of a learner's parameters, by its path."""

    def __init__(self, tunable: Tunable) -> None:
        self.axes = {path: _axis(tunable, path) for path in tunable.start}
        self.start = self.of(tunable.start)
        self._largest: Point = {path: abs(value) for path, value in tunable.start.items()}

    def of(self, values: Point) -> Point:
        return {path: self.axes[path].coordinate(value) for path, value in values.items()}

    @np.errstate(over="ignore")
    def values(self, point: Point) -> Point:
        xp = namespace(point)
        return {path: axis.value(xp.asarray(point[path])) for path, axis in self.axes.items()}

    def gradient(self, values: Point, gradient: Point) -> Point:
        """From the gradient in the `values`."""
        return {p: np.asarray(gradient[p]) * axis.slope(values[p]) for p, axis in self.axes.items()}

    def jumps(self, values: Point, is_first: bool) -> Iterator[tuple[str, float]]:
        """Values worth a try. Steps by factors never carry a number across 0, nor far from it."""
        for path in (path for path, axis in self.axes.items() if axis.kind == "sinh"):
            value = float(values[path])
            self._largest[path] = max(self._largest[path], abs(value))
            if is_first and abs(value) < _TINY:
                yield from ((path, _MODEST), (path, -_MODEST))
            elif abs(value) < _SHRUNK * self._largest[path]:
                yield path, -value
