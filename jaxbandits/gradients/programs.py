"""The rules as routines for the runner to compile."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxbandits.engine.base import Lanes
from jaxbandits.game.play import Game
from jaxbandits.gradients import rules
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.rules import Outcome
from jaxbandits.identity import traces
from jaxbandits.kernels import loops, safe_jit
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.loops import Style
from jaxbandits.runner.program import Data, Program
from jaxbandits.runner.tracing import ROUND, SEED

_TRIAL_HORIZONS, _TRIAL_SEEDS = (1, 2, 4), 4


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


@dataclasses.dataclass(frozen=True)
class Plan:
    """The routine that plays a whole horizon for one `metric`, and may reverse it."""

    program: Program
    metric: str
    tangent: Tangent | None = None
    is_brief: ClassVar[bool] = False

    @property
    def lane_bytes(self) -> int:
        return self.program.traces(Style.XLA).footprint.seed_bytes

    def __call__(self, shared: Shared, own: Own) -> Outcome:
        arrays = self.program.joined(Data(shared.arrays, own.arrays))
        steps = self.program.traces(loops.style.value).steps(arrays, own.seed)
        one_pass = rules.plain(steps, shared.horizon)
        if self.tangent is not None:
            moving, room, _ = self.tangent
            game_at, values = _game_at(self.program, moving, arrays), [arrays[i] for i in moving]
            # As one call, which the check against JAX compiles at once.
            back = jax.jit(functools.partial(rules.pull_back, game_at, values, own.seed))  # noqa: TID251
            one_pass = rules.tangent(steps, back, values, shared.horizon, room, shared.reverses)
        with safe_jit.trace_key(self.program.trace_key):
            outcome = rules.passes(steps, shared.horizon, one_pass, self.metric)
        # A few rounds' regret would hide most errors from the trial of a user's code.
        return outcome if self.program.code else outcome._replace(state=None)

    def shapes(self, style: Style) -> tuple[Shared, Own]:
        shared, own = self.program.parted(self.program.shapes)
        return Shared(shared, ROUND, jax.ShapeDtypeStruct((), bool)), Own(SEED, own)

    def trial(self, sample: Data, lanes: Lanes) -> None:
        seeds = np.arange(_TRIAL_SEEDS, dtype=np.uint32)
        own = Own(seeds, [np.repeat(x, _TRIAL_SEEDS, -1) for x in sample.own])
        for horizon in _TRIAL_HORIZONS:
            interruptible(lanes, Shared(sample.shared, np.int32(horizon), np.True_), own)


def _game_at(program: Program, moving: tuple[int, ...], arrays: Sequence[Array]) -> rules.GameAt:
    def game_at(values: Sequence[Array]) -> Game:
        moved = dict(zip(moving, values, strict=True))
        return program.game(moved.get(i, array) for i, array in enumerate(arrays))

    return game_at


def tangent_of(program: Program, moving: tuple[int, ...], horizon: int) -> Tangent:
    carry = program.traces().start.shapes

    def one_round(arrays: list[Array], seed: Array, t: Array, carry: Any) -> Any:
        values, game_at = [arrays[i] for i in moving], _game_at(program, moving, arrays)
        return rules.pull_back(game_at, values, seed, t, carry, rules.floats(carry.learner))

    slopes = ""
    if program.code is not None:
        arguments = program.shapes, SEED, ROUND, carry
        slopes = traces.fingerprint(jax.make_jaxpr(safe_jit.retraced(one_round))(*arguments), [])
    return Tangent(moving, rules.memory(horizon, carry.learner), slopes)
