"""A job is one learner in one environment over all seeds; a unit is one batch of its seeds."""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt32

from jaxbandits.rollout import Game
from jaxbandits.runner import program as programs
from jaxbandits.runner.tasks import Position, Report, Task

_LANES = 8  # floats in a vector register
_LARGEST_CPU_BATCH = 128
_CACHED_ENTRIES = 2**16  # a batch's widest array should stay in a core's own cache
_CPU_ENTRIES = 2**24
_SECONDS_AN_OPERATION = 2e-10
_TASK_SECONDS = 1.0


class Job:
    """What to run, and the arrays that its units fill. These have the seeds first."""

    def __init__(
        self,
        label: str,
        game: Game,
        seeds: UInt32[np.ndarray, " seeds"],
        rounds: Int[np.ndarray, " recorded"],
        keep_history: bool = False,
        keep_states: bool = False,
    ) -> None:
        self.label, self.game, self.seeds, self.rounds = label, game, seeds, rounds
        self.keep_history, self.keep_states = keep_history, keep_states
        self.program, self.arrays = programs.split(game)
        self.program_hash = hash(self.program)
        self.footprint = programs.footprint(self.program)
        self.readings: dict[str, np.ndarray] = {}
        self.history: dict[str, np.ndarray] = {}
        self.states: Any = None

    @property
    def horizon(self) -> int:
        return int(self.rounds[-1])

    @property
    def seed_round_seconds(self) -> float:
        """A rough guess at the time that one core needs for one round of one seed."""
        return self.footprint.operations * _SECONDS_AN_OPERATION

    def units(self) -> list["Unit"]:
        size = batch_size(self.footprint, len(self.seeds))
        places = np.arange(len(self.seeds))
        return [Unit(self, places[i : i + size], size) for i in range(0, len(places), size)]


def batch_size(footprint: programs.Footprint, seeds: int) -> int:
    """Equal batches that fit the cache, or an accelerator's memory.

    The size depends on neither the workers nor the other learners, so they change no rounding.
    """
    per_seed = 16 * footprint.widest + 4 * footprint.carried
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        most = min(max(_CACHED_ENTRIES // footprint.widest, _LANES), _LARGEST_CPU_BATCH)
        most = min(most, _CPU_ENTRIES // per_seed)
    else:
        most = device.memory_stats()["bytes_limit"] // (16 * per_seed)
    if most < _LANES or seeds < _LANES // 2:
        return math.ceil(seeds / math.ceil(seeds / max(most, 1)))
    batches = math.ceil(seeds / (most - most % _LANES))
    return _LANES * math.ceil(seeds / batches / _LANES)


class Unit:
    """The seeds at `places` of a job. A short batch is filled by repeating them."""

    def __init__(self, job: Job, places: Int[np.ndarray, " n"], size: int) -> None:
        self.job, self.places, self.size = job, places, size
        self.position = Position(0, None, max(1, int(0.02 / (size * job.seed_round_seconds))))

    @property
    def finished(self) -> bool:
        return self.position.t == self.job.horizon

    @property
    def seconds_left(self) -> float:
        return (self.job.horizon - self.position.t) * self.size * self.job.seed_round_seconds

    def task(self) -> Task:
        job = self.job
        sent = sum(array.nbytes for array in [*job.arrays, *(self.position.carry or [])])
        return Task(
            job.program,
            job.arrays,
            np.resize(job.seeds[self.places], self.size),
            job.rounds,
            self.position,
            job.keep_history,
            x64=jax.config.jax_enable_x64,  # type: ignore[attr-defined]
            seconds=max(_TASK_SECONDS, sent / 1e7),  # so that sending stays a small share
        )

    def absorb(self, report: Report) -> None:
        """Copy a task's report into the job's arrays."""
        job, before = self.job, self.position.t
        recorded = int(np.searchsorted(job.rounds, before, side="right"))
        for name, values in report.readings.items():
            self._fill(job.readings, name, len(job.rounds), recorded, values.astype(float))
        if report.history is not None:
            for name, values in report.history._asdict().items():
                self._fill(job.history, name, job.horizon, before, values)
        self.position = report.position
        if self.finished:
            if job.keep_states:
                self._keep_states()
            self.position = self.position._replace(carry=None)

    def _own(self, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, -1, 0)[: len(self.places)]

    def _fill(
        self, arrays: dict[str, np.ndarray], name: str, length: int, first: int, values: np.ndarray
    ) -> None:
        if name not in arrays:
            shape = (len(self.job.seeds), length, *values.shape[1:-1])
            arrays[name] = np.full(shape, np.nan, values.dtype)
        arrays[name][self.places, first : first + len(values)] = self._own(values)

    def _keep_states(self) -> None:
        job = self.job
        shapes = programs.start.eval_shape(job.program, job.arrays, job.seeds[:1])
        states = jax.tree.unflatten(jax.tree.structure(shapes), self.position.carry or []).learner
        if job.states is None:
            job.states = jax.tree.map(lambda x: np.zeros((len(job.seeds), *x.shape[:-1]), x.dtype), states)
        for kept, new in zip(jax.tree.leaves(job.states), jax.tree.leaves(states), strict=True):
            kept[self.places] = self._own(new)
