"""The rules as compiled programs, of which the most recently used are kept."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxbandits.engine import xla
from jaxbandits.game.play import Game
from jaxbandits.gradients import batches, rules
from jaxbandits.gradients.batches import Own
from jaxbandits.identity import traces
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful
from jaxbandits.runner import tracing
from jaxbandits.runner.program import Program, carry_of_one_seed


class Shared(NamedTuple):
    """What all lanes share. `reverses` turns a tangent's reverse pass on."""

    arrays: list[Any]
    horizon: Int[Any, ""]
    reverses: Bool[Any, ""]


class Tangent(NamedTuple):
    """What shapes a reverse pass.

    Attributes:
        moving: The places, among the game's arrays, of those that are differentiated.
        slopes: A hash of the derivatives of the user's code, which may have rules of its own.
    """

    moving: tuple[int, ...]
    room: rules.Memory
    slopes: str


class Plan(NamedTuple):
    """All that decides what is compiled.

    Attributes:
        own: The places, among the game's arrays, of those that each lane has for itself.
    """

    program: Program
    own: tuple[int, ...]
    engine: str
    tangent: Tangent | None = None

    def split(self, arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The shared arrays, and a lane's own."""
        return [x for i, x in enumerate(arrays) if i not in self.own], [arrays[i] for i in self.own]

    def one_lane(self, shared: Shared, own: Own) -> tuple[Array, list[Array]]:
        """A seed's regret, and its gradient in each array that moves."""
        common, mine = iter(shared.arrays), dict(zip(self.own, own.arrays, strict=True))
        arrays = [mine[i] if i in mine else next(common) for i in range(len(self.program.shapes))]
        with careful.edition(self.program.edition):
            if self.tangent is None:
                return rules.regret(self.program.game(arrays), own.seed, shared.horizon), []
            moving, room, _ = self.tangent
            game_at, values = _game_at(self.program, moving, arrays), [arrays[i] for i in moving]
            return rules.tangent(game_at, values, own.seed, shared.horizon, room, shared.reverses)


def _game_at(program: Program, moving: tuple[int, ...], arrays: Sequence[Array]) -> rules.GameAt:
    def game_at(values: Sequence[Array]) -> Game:
        moved = dict(zip(moving, values, strict=True))
        return program.game(moved.get(i, array) for i, array in enumerate(arrays))

    return game_at


def tangent_of(program: Program, moving: tuple[int, ...], horizon: int) -> Tangent:
    carry = carry_of_one_seed(program)

    def one_round(arrays: list[Array], seed: Array, t: Array, carry: Any) -> Any:
        values, game_at = [arrays[i] for i in moving], _game_at(program, moving, arrays)
        return rules.pull_back(game_at, values, seed, t, carry, rules.floats(carry.learner))

    slopes = ""
    if program.code is not None:
        arguments = program.shapes, tracing.SEED, tracing.ROUND, carry
        slopes = traces.fingerprint(jax.make_jaxpr(careful.afresh(one_round))(*arguments), Reach())
    return Tangent(moving, rules.memory(horizon, carry.learner), slopes)


def run(plan: Plan, shared: Shared, own: Own) -> tuple[Array, list[Array]]:
    """`plan.one_lane` for every lane."""
    count = int(np.prod(own.lanes))
    return batches.on_xla(_compiled(plan), min(count, 64), shared, own)


@functools.lru_cache(maxsize=32)
def _compiled(plan: Plan) -> Any:
    return xla.compiled(plan.one_lane)
