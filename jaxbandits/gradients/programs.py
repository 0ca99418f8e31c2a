"""Whole runs as routines for the runner to compile: plain, or with the work of a gradient rule."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxbandits.engine.base import Lanes
from jaxbandits.game.rollout import Steps
from jaxbandits.gradients import rollouts
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.rollouts import Memory, Outcome
from jaxbandits.kernels import loops, safe_jit
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.loops import Style
from jaxbandits.kernels.trees import size_in_bytes
from jaxbandits.runner.program import Data, Program
from jaxbandits.runner.tracing import ROUND, SEED

_TRIAL_HORIZONS, _TRIAL_SEEDS = (1, 2, 4), 4


class Shared(NamedTuple):
    """What all lanes share: some of the game's arrays, and the `settings` of the routine."""

    arrays: list[Any]
    horizon: Int[Any, ""]
    settings: Any = None


@dataclasses.dataclass(frozen=True)
class Plan:
    """The routine that plays a whole horizon for one `metric`. A subclass adds a gradient rule.

    Attributes:
        moving: The places, among the game's arrays, of those for which it gives a gradient.
        room: What it keeps for the way back.
        cost: About how many plain runs it takes.
        value_shape: That of its outcome's value.
    """

    program: Program
    metric: str
    moving: tuple[int, ...] = ()
    room: Memory = Memory()
    is_brief: ClassVar[bool] = False
    cost: ClassVar[int] = 1
    value_shape: ClassVar[tuple[int, ...]] = ()

    @property
    def lane_bytes(self) -> int:
        past = (self.room.rounds + self.room.blocks) * self.room.entries
        kept = past * (8 if self.program.x64 else 4) + self.passed_bytes
        return self.program.traces(Style.XLA).footprint.seed_bytes + kept

    @property
    def passed_bytes(self) -> int:
        """Of a lane's own arrays, which go in, and of its gradient, which comes out."""
        shapes = self.program.shapes
        return size_in_bytes(self.program.parted(shapes).own + [shapes[i] for i in self.moving])

    def steps(self, arrays: list[Array], seed: UInt32[Array, ""]) -> Steps:
        return self.program.traces(loops.style.value).steps(arrays, seed)

    def plain(self, steps: Steps, horizon: Int[Array, ""]) -> Outcome:
        return rollouts.passes(steps, horizon, rollouts.plain(steps, horizon), self.metric)

    def outcome(self, arrays: list[Array], seed: UInt32[Array, ""], shared: Shared) -> Outcome:
        return self.plain(self.steps(arrays, seed), shared.horizon)

    def trial_settings(self) -> Any:
        """Some `Shared.settings` of the right shapes."""
        return None

    def __call__(self, shared: Shared, own: Own) -> Outcome:
        arrays = self.program.joined(Data(shared.arrays, own.arrays))
        with safe_jit.trace_key(self.program.trace_key):
            outcome = self.outcome(arrays, own.seed, shared)
        # A few rounds' regret would hide most errors from the trial of a user's code.
        return outcome if self.program.code else outcome._replace(state=None)

    def shapes(self, style: Style) -> tuple[Shared, Own]:
        shared, own = self.program.parted(self.program.shapes)
        settings = jax.eval_shape(lambda x: x, self.trial_settings())
        return Shared(shared, ROUND, settings), Own(SEED, own)

    def outcome_shapes(self) -> Outcome:
        value: Any = jax.ShapeDtypeStruct(self.value_shape, jax.dtypes.canonicalize_dtype(float))
        return Outcome(value, [self.program.shapes[i] for i in self.moving])  # type: ignore[misc]

    def trial(self, sample: Data, lanes: Lanes) -> None:
        seeds = np.arange(_TRIAL_SEEDS, dtype=np.uint32)
        own = Own(seeds, [np.repeat(x, _TRIAL_SEEDS, -1) for x in sample.own])
        for horizon in _TRIAL_HORIZONS:
            shared = Shared(sample.shared, np.int32(horizon), self.trial_settings())
            interruptible(lanes, shared, own)
