"""A game as tasks carry it: its program, its data, and the way to its engine."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jaxbandits.engine.choice import Request
from jaxbandits.engine.devices import Gpu
from jaxbandits.game.play import Game
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.runner import engines
from jaxbandits.runner.engines import Engine
from jaxbandits.runner.program import LARGE_TABLE, Data, Program, split
from jaxbandits.runner.python_engine import PythonEngine
from jaxbandits.runner.python_learners import PythonLearner


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """For a learner in JAX. `data.own` has the lanes last: one lane for a run, more for a batch.

    Attributes:
        python_seconds: The time for which one seed's round holds the GIL.
    """

    program: Program
    data: Data
    python_seconds: ClassVar[float] = 0

    def engine(self, request: Request, history: int, gpu: Gpu | None = None) -> Engine:
        return engines.of(engines.Chunks(self.program.opened(), history), request, self.data, gpu)

    def python_identity(self) -> list[Any]:
        """For the store's key: what is known of code that no trace shows."""
        return []

    @property
    def untracked(self) -> list[str]:
        """Why a change to the user's code in it could go unseen."""
        return [] if self.program.code is None else self.program.code.untracked

    @functools.cached_property
    def shared_key(self) -> tuple[Any, ...]:
        """Setups of one program in which this is equal may fill a batch together.

        The runs of a study hold the very same copy of a large table, so that is not read.
        """
        shared = self.data.shared
        return tuple(id(x) if x.size > LARGE_TABLE else x.tobytes() for x in shared)

    @classmethod
    def side_by_side(cls, setups: Sequence[Self], lanes: Sequence[int]) -> Self:
        """One batch, with so many lanes from each."""
        columns = zip(*(one.data.own for one in setups), strict=True)
        own = [np.repeat(np.concatenate(values, -1), lanes, -1) for values in columns]
        return dataclasses.replace(setups[0], data=Data(setups[0].data.shared, own))


@dataclasses.dataclass(frozen=True, eq=False)
class _NumPySetup(Setup):
    learner: PythonLearner

    python_seconds: ClassVar[float] = 3e-5

    def engine(self, request: Request, history: int, gpu: Gpu | None = None) -> Engine:
        return PythonEngine(self.program.opened(), self.learner, history)

    def python_identity(self) -> list[Any]:
        return self.learner.identity

    @property
    def untracked(self) -> list[str]:
        return [*super().untracked, *self.learner.untracked]


def setup_of(game: Game, learner: Learner, varying: Sequence[str] = ()) -> Setup:
    """The arrays under the paths in `varying` may differ between the lanes of a batch."""
    in_python = PythonLearner(learner, game.problem) if isinstance(learner, FromNumPy) else None
    program, arrays = split(game, varying)
    shared, own = program.parted(arrays)
    data = Data(shared, [array[..., None] for array in own])
    return Setup(program, data) if in_python is None else _NumPySetup(program, data, in_python)
