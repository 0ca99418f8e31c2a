"""An environment at every combination of some values of its parameters."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jaxbandits.game import environment
from jaxbandits.game.environment import Environment
from jaxbandits.learners.grids import listed
from jaxbandits.results.records import values_as_text
from jaxbandits.runner.arguments import MOST_ENVIRONMENTS, blaming_environment
from jaxbandits.support import checks


class Sweep(Mapping[str, Environment]):
    """What `sweep` returns: environments and their `points`, by names such as "gap=0.1"."""

    def __init__(self, envs: dict[str, Environment], points: dict[str, dict[str, Any]]) -> None:
        self._envs, self.points = envs, points

    def __getitem__(self, name: str) -> Environment:
        return self._envs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._envs)

    def __len__(self) -> int:
        return len(self._envs)

    def __repr__(self) -> str:
        return f"Sweep({'; '.join(self)})"


def sweep(make: Callable[..., Environment] | Environment, /, **values: Iterable[Any]) -> Sweep:
    """`make(**point)` at every combination of `values`, to pass to `simulate` as its environment.

    Each name becomes a dimension of the result's arrays and a level of its tables' rows, and
    `Result.plot_sweep` draws any metric against it. All the environments meet the same draws, and
    those that differ in no shape share one compiled program.

    Args:
        make: A function that returns an environment. To sweep only the horizon, it may be the
            environment itself.
        **values: A list of numbers or of texts for each argument. Those of `horizon` are the
            numbers of rounds, which `simulate` then does without. `make` is given the horizon only
            if it has an argument of that name.

    >>> import jaxbandits as jb
    >>> envs = jb.sweep(jb.instances.stochastic, gap=[0.1, 0.2, 0.4], horizon=[100, 200])
    >>> jb.simulate(envs, jb.learners.LinUCB(), seeds=8).final().shape
    (3, 2, 1, 8)
    """
    if not values:
        raise ValueError("Give at least one parameter with its values, as in gap=[0.1, 0.2].")
    otherwise = "To compare parts, give simulate a dict of environments."
    axes = {name: listed(name, given, otherwise) for name, given in values.items()}
    if "horizon" in axes:
        axes["horizon"] = [checks.whole_number("Each horizon", x) for x in axes["horizon"]]
    if (count := math.prod(map(len, axes.values()))) > MOST_ENVIRONMENTS:
        raise ValueError(
            f"The sweep has {count:,} points, past the limit of {MOST_ENVIRONMENTS}. Use fewer "
            "values."
        )
    every = (dict(zip(axes, one, strict=True)) for one in itertools.product(*axes.values()))
    if len(points := {values_as_text(point): point for point in every}) < count:
        raise ValueError("Two points have the same name. Values must differ within six digits.")
    function, taken = _function(make, list(axes))
    envs = {}
    for name, point in points.items():
        with blaming_environment(name):
            envs[name] = environment.checked(function(**{key: point[key] for key in taken}))
    return Sweep(envs, points)


def _function(make: Any, names: list[str]) -> tuple[Callable[..., Any], list[str]]:
    """And those of the names that it takes."""
    if isinstance(make, Environment) and names == ["horizon"]:
        return lambda: make, []
    if not callable(make):
        raise TypeError(
            f"To sweep {', '.join(names)}, make must be a function that returns an environment, as "
            f"in lambda gap: jb.instances.stochastic(gap=gap); got {type(make).__name__}."
        )
    signature = inspect.signature(make)
    taken = [name for name in names if name != "horizon" or name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(f"make cannot be called with {', '.join(taken)}: {error}.") from None
    return make, taken
