"""The default family: piecewise constant losses, inside an environment's own bounds."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.adversary.families import Family, Point
from jaxbandits.contexts.base import regressed_one
from jaxbandits.game import probes
from jaxbandits.game.environment import Environment
from jaxbandits.losses import LossProcess, Piecewise
from jaxbandits.losses.base import first_state
from jaxbandits.problem import Problem
from jaxbandits.support.alerts import warn
from jaxbandits.support.parameters import updated

MOST_PARAMETERS = 100_000
_OVERSHOOT = 1.5  # so that a third of each axis lies on its ends, where the worst cases often are
_MARGIN = 1e-6  # keeps a rounded mean inside the bounds


class Segments(Family):
    """`Piecewise` losses, with the bounds of `env`'s own.

    All columns of Θ start from one centre. Each entry moves as far as it could alone, and then each
    column, and the whole matrix, is drawn back towards the centre until it keeps to the bounds.
    """

    def __init__(self, env: Environment, horizon: int, count: int) -> None:
        problem, self.env, self.count = env.problem(horizon), env, count
        self.horizon, self.bounds = int(problem.horizon), problem.bounds
        self.bounds.typical.require_finite_range("worst_case", "Or give a family of your own.")
        self.shape = env.contexts.theta_shape(env.actions.K)
        self.columns = 1 if env.contexts.per_arm else env.actions.K
        self.size = count * env.contexts.d * self.columns + count - 1
        if self.size > MOST_PARAMETERS:
            raise ValueError(
                f"{count} segments have {self.size:,} parameters here, past the limit of "
                f"{MOST_PARAMETERS:,}. Use fewer segments, or a family of your own."
            )
        self.lowest, self.highest = self.bounds.typical.lowest, self.bounds.typical.highest
        if not env.actions.negative_costs:
            self.lowest = max(self.lowest, 0) + _MARGIN * self.highest
        self.norm = self.bounds.column_norm
        self.whole_norm = self.bounds.matrix_norm if self.bounds.has_matrix_norm else np.inf
        own = probes.evaluated(_thetas, problem, env.losses, self._even_rounds()[:-1] + 1)
        self.own = None if own is None else own.astype(float)
        self._loss_range = env.contexts.loss_range
        if (centre := next(filter(self._has_room, self._centres()), None)) is None:
            raise ValueError(
                f"The bounds of env, with losses in [{self.lowest:g}, {self.highest:g}] and "
                f"‖θ‖ ≤ {self.norm:g}, leave linear losses no room to vary on its contexts. Give "
                "it losses with a wider range, such as Bernoulli's, or give a family of your own."
            )
        self.centre, (self.below, self.above) = centre, self._rooms(centre)
        if self.own is None:
            warn(
                "The losses of env are not linear, and the search tries only linear ones. It may "
                "find less regret than env itself gives. To search others, give a family.",
                UserWarning,
            )
        axes = np.eye(env.contexts.d)
        self.steps = np.array([[self._reach(sign * axis) for axis in axes] for sign in (-1, 1)])

    def _even_rounds(self) -> Int[np.ndarray, " ends"]:
        return np.arange(self.count + 1) * self.horizon // self.count

    def known(self) -> list[dict[str, Any]]:
        """The environment's own Θ, at the start of equal segments."""
        own = {"thetas": self.own, "after": self._even_rounds()[1:-1].tolist()}
        try:
            self.environment(own)
        except ValueError:  # it has none, or one that its own bounds do not allow
            return []
        return [own]

    def _centres(self) -> Iterator[Float[np.ndarray, " d"]]:
        """From the best on: a θ that loses the middle of the range, and some of smaller norm."""
        contexts = self.env.contexts
        constant = regressed_one(contexts)
        yield constant * (self.lowest + self.highest) / 2
        if self.own is not None:
            own = self.own[0].reshape(contexts.d, -1).mean(1)
            yield constant * (own @ contexts.mean)
            yield own
        yield from (
            constant * (self.lowest + share * (self.highest - self.lowest)) for share in (0.25, 0.1)
        )

    def _range(self, theta: Float[np.ndarray, " d"]) -> tuple[float, float]:
        return self._loss_range(theta[:, None], theta[:, None])

    def _rooms(self, centre: Float[np.ndarray, " d"]) -> tuple[float, float]:
        """By how much its losses may fall, and rise."""
        low, high = self._range(centre)
        return low - self.lowest, self.highest - high

    def _has_room(self, centre: Float[np.ndarray, " d"]) -> bool:
        size = np.linalg.norm(centre) * (1 + _MARGIN)
        is_inside = size < min(self.norm, self.whole_norm / self.columns**0.5)
        return is_inside and min(self._rooms(centre)) > _MARGIN * self.bounds.typical.magnitude

    def _reach(self, step: Float[np.ndarray, " d"]) -> float:
        """How many such steps a column may take from the centre."""
        low, high = self._range(step)
        rooms = [room / use for room, use in ((self.below, -low), (self.above, high)) if use > 0]
        reach = min([*rooms, _to_sphere(self.centre, step, self.norm)])
        return reach if np.isfinite(reach) else 0.0

    def parameters(self, point: Point) -> dict[str, Any]:
        shares, moves = point[: self.count - 1], point[self.count - 1 :]
        moves = np.clip(_OVERSHOOT * (2 * moves - 1), -1, 1).reshape(-1, len(self.centre))
        moves = moves * np.where(moves < 0, *self.steps)
        moves = np.array([move * min(self._reach(move), 1) for move in moves])
        centres = np.tile(self.centre, self.columns)
        thetas = [
            centres + move * min(_to_sphere(centres, move, self.whole_norm), 1)
            for move in moves.reshape(self.count, -1)
        ]
        stacked = np.reshape(thetas, (self.count, self.columns, -1)).swapaxes(1, 2)
        # Squared, as a short first segment is what misleads many learners.
        after = np.round(np.sort(shares**2) * self.horizon).astype(int).tolist()
        return {"thetas": stacked.reshape(self.count, *self.shape), "after": after}

    def environment(self, parameters: dict[str, Any]) -> Environment:
        losses = Piecewise(**parameters, within=self.bounds)
        return self.env.replace(losses=losses, about="")

    def sibling(self, of: Environment, parameters: dict[str, Any]) -> LossProcess:
        after = np.array(parameters["after"], np.int32)
        return updated(of.losses, thetas=parameters["thetas"], after=after)


def _thetas(problem: Problem, losses: LossProcess, rounds: Int[Array, " n"]) -> Any:
    """Those of seed 0, before any action. None if the losses are not linear."""
    state = first_state(losses, problem, jnp.uint32(0))
    return jax.vmap(lambda t: losses.theta(state, t))(rounds)


def _to_sphere(
    start: Float[np.ndarray, " n"], step: Float[np.ndarray, " n"], radius: float
) -> float:
    """The s ≥ 0 at which ‖start + s step‖ is the radius, from a start inside."""
    square, along = step @ step, start @ step
    if not square or np.isinf(radius):
        return np.inf
    return float((np.sqrt(along**2 + square * (radius**2 - start @ start)) - along) / square)
