"""Families of environments, each as a function on the unit cube."""

import abc
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbandits.game.environment import Environment
from jaxbandits.losses import LossProcess
from jaxbandits.support import checks

Point = Float[np.ndarray, " size"]
Ranges = Mapping[str, tuple[float, float] | range]


class Family(abc.ABC):
    size: int

    @abc.abstractmethod
    def parameters(self, point: Point) -> dict[str, Any]: ...

    @abc.abstractmethod
    def environment(self, parameters: dict[str, Any]) -> Environment: ...

    def at(self, point: Float[np.ndarray, " any"]) -> dict[str, Any]:
        """The parameters of the nearest point in the cube."""
        return self.parameters(point[: self.size].clip(0, 1))

    def known(self) -> list[dict[str, Any]]:
        """Parameters that are worth a trial, whatever a search finds."""
        return []

    def sibling(self, of: Environment, parameters: dict[str, Any]) -> LossProcess | None:
        """The losses of `environment`, made quickly, if only their arrays differ from `of`'s."""
        return None


class Given(Family):
    """A user's `function` of the parameters that `ranges` names."""

    def __init__(self, env: Environment, function: Callable[..., Any], ranges: Any) -> None:
        if not (callable(function) and isinstance(ranges, Mapping) and ranges):
            raise TypeError(
                "family must be a function, and ranges must give a range for each of its "
                'arguments, as in family=lambda gap, at: ..., ranges={"gap": (0, 0.5), "at": '
                "range(1, 1000)}."
            )
        self.env, self.function, self.size = env, function, len(ranges)
        self.ranges = {name: _checked_range(name, one) for name, one in ranges.items()}

    def parameters(self, point: Point) -> dict[str, Any]:
        return {
            name: one[min(int(share * len(one)), len(one) - 1)]
            if isinstance(one, range)
            else min(one[0] + share * (one[1] - one[0]), one[1])
            for (name, one), share in zip(self.ranges.items(), point.tolist(), strict=True)
        }

    def environment(self, parameters: dict[str, Any]) -> Environment:
        try:
            made = self.function(**parameters)
            if isinstance(made, LossProcess):
                return self.env.replace(losses=made)
        except (TypeError, ValueError) as error:
            hint = " For whole numbers, give a range(...) in ranges." * ("whole" in str(error))
            raise ValueError(f"family failed at {parameters}: {error}{hint}") from error
        checks.instance("What family returns", made, Environment, "env, or else a loss process")
        made.require_losses("worst_case")
        return made


def _checked_range(name: str, given: Any) -> tuple[float, float] | range:
    if isinstance(given, range) and len(given):
        return given
    ends = checks.finite_array(f"ranges[{name!r}]", np.ravel(given), "2")
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(
            f"ranges[{name!r}] must be a pair (low, high), or a range of whole numbers; got "
            f"{given!r}."
        )
    return float(ends[0]), float(ends[1])
