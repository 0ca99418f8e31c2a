"""A job is one run over all its seeds; a unit is one batch of them."""

import math
import time
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxbandits.estimators import MGR, mgr
from jaxbandits.game.play import Carry, Game
from jaxbandits.learners import FromNumPy, Learner, Uniform
from jaxbandits.results.faults import FAULT
from jaxbandits.results.records import HISTORY, READINGS, STATE, Manifest, Record, Run
from jaxbandits.results.store import Batch, Store
from jaxbandits.runner import program as programs
from jaxbandits.runner.footprint import footprint
from jaxbandits.runner.guest import Guest
from jaxbandits.runner.tasks import Cast, Position, Report, Task
from jaxbandits.support import parameters

SECONDS_BETWEEN_SAVES = 2.0
# A task, or the wait between saves, lasts long enough to send or write its data this fast.
_BYTES_A_SECOND = 1e7
_PYTHON_SECONDS = 3e-5  # for a round of a learner in NumPy
_USUAL_TURNS = 3  # of a loop that stops when it has converged


def cast_of(game: Game, learner: Learner) -> Cast:
    guest = Guest(learner, game.problem) if isinstance(learner, FromNumPy) else None
    return Cast(*programs.split(game), guest)


class Job:
    """What to run, and the record that its units fill.

    Attributes:
        homebound: Why no other process can be trusted to run it, if none can.
    """

    def __init__(self, run: Run, game: Game, cast: Cast, study: Manifest) -> None:
        self.run = run
        self.seeds = study.seeds
        self.rounds = study.rounds
        self.provenance = study.provenance
        self.horizon, self.record = int(self.rounds[-1]), Record(len(self.seeds))
        self.cast, self.rehearsal, self.homebound = cast, None, cast.homebound
        if game.rounds is not None:  # any learner reveals an oblivious adversary's sums
            stand_in = Game(game.env, game.problem, Uniform(), game.rounds)
            self.rehearsal = cast if game.env.losses.adaptive else cast_of(stand_in, Uniform())
        self.footprint, self.watched = footprint(cast.program), game.watched
        self.ghosts = max(
            (int(part.steps) for _, part in parameters.walk(game.learner) if isinstance(part, MGR)),
            default=0,
        )
        self.size = self.footprint.batch_size(len(self.seeds))
        if self.cast.guest:
            self.size = min(len(self.seeds), 16)

    @property
    def batches(self) -> int:
        return math.ceil(len(self.seeds) / self.size)

    def round_seconds(self, batch: int) -> float:
        """A rough guess at the time that one core needs for one round of a batch."""
        turns = math.ceil(self.ghosts / mgr.BLOCK) or _USUAL_TURNS
        in_python = _PYTHON_SECONDS * batch if self.cast.guest else 0
        return self.footprint.seconds(batch, turns) + in_python

    def units(self, store: Store | None = None) -> list["Unit"]:
        """The batches that are left to play, once the store's have been read."""
        resumed = []
        for batch in store.restore(self.run.key, self.seeds, self.record) if store else ():
            if (unit := self._resumed(batch)) is not None:
                resumed.append(unit)
        left = self.record.reached < self.horizon
        for unit in resumed:
            left[unit.places] = False
        places = np.flatnonzero(left)
        self.record.reached[places] = 0
        for array in self.record.arrays.values():
            array[places] = np.nan if array.dtype.kind == "f" else 0
        return resumed + [
            Unit(self, places[i : i + self.size], self.size)
            for i in range(0, len(places), self.size)
        ]

    def _resumed(self, batch: Batch) -> "Unit | None":
        """None if the stored carry does not fit this program, as after an upgrade."""
        carry = batch.carry or []
        size = carry[0].shape[-1]
        wanted = jax.tree.leaves(programs.first_carry(self.cast.program, size))
        if [(x.shape, x.dtype) for x in carry] != [(x.shape, x.dtype) for x in wanted]:
            return None
        order = np.argsort(self.seeds)
        unit = Unit(self, order[np.searchsorted(self.seeds, batch.seeds, sorter=order)], size)
        unit.position = unit.position._replace(t=batch.t, carry=carry)
        unit.saved_round = batch.t
        return unit


class Unit:
    """The seeds at `places` of a job. A short batch is filled by repeating them."""

    def __init__(self, job: Job, places: Int[np.ndarray, " n"], size: int) -> None:
        self.job, self.places, self.size = job, places, size
        self.round_seconds = job.round_seconds(size)
        self.position = Position(0, None, max(1, int(0.02 / self.round_seconds)))
        self.code = hash((job.cast.program, size, job.provenance["history"]))
        self.saved_round, self._saved_at, self.lives = 0, time.monotonic(), 3

    @property
    def finished(self) -> bool:
        return self.position.t == self.job.horizon

    @property
    def seconds_left(self) -> float:
        return (self.job.horizon - self.position.t) * self.round_seconds

    def task(self, seconds: float, device: int) -> Task:
        job = self.job
        sent = sum(array.nbytes for array in [*job.cast.arrays, *(self.position.carry or [])])
        return Task(
            job.cast,
            job.rehearsal if self.position.carry is None else None,
            np.resize(job.seeds[self.places], self.size).astype(np.uint32),
            job.rounds,
            self.position,
            job.provenance["history"],
            x64=job.provenance["precision"] == "float64",
            seconds=max(seconds, sent / _BYTES_A_SECOND),
            exclusive=job.footprint.factors,
            device=device,
        )

    def absorb(self, report: Report) -> None:
        """Copy a task's report into the job's record."""
        job, before = self.job, self.position.t
        recorded = int(np.searchsorted(job.rounds, before, side="right"))
        for name, values in report.readings.items():
            self._fill(READINGS + name, values.astype(float), recorded, len(job.rounds))
        for name, values in report.history._asdict().items() if report.history else ():
            self._fill(HISTORY + name, values, before, job.horizon)
        self.position = report.position
        if job.watched:
            job.record.array(FAULT, (2,), np.int32)[self.places] = self._own(self._carry().fault)
        job.record.reached[self.places] = self.position.t
        if self.finished:
            if job.provenance["final_states"]:
                self._keep_states()
            self.position = self.position._replace(carry=None)

    def _own(self, values: Any) -> np.ndarray:
        return np.moveaxis(values, -1, 0)[: len(self.places)]

    def _fill(self, name: str, values: np.ndarray, first: int, length: int) -> None:
        array = self.job.record.array(name, (length, *values.shape[1:-1]), values.dtype)
        array[self.places, first : first + len(values)] = self._own(values)

    def _carry(self) -> Carry:
        structure = jax.tree.structure(programs.carry_of_one_seed(self.job.cast.program))
        return jax.tree.unflatten(structure, self.position.carry or [])

    def _keep_states(self) -> None:
        for path, values in jax.tree.leaves_with_path(self._carry().learner):
            name = f"{STATE}/{jax.tree_util.keystr(path, simple=True, separator='.')}".rstrip("/")
            self.job.record.array(name, values.shape[:-1], values.dtype)[self.places] = self._own(
                values
            )

    def save(self, store: Store, now: bool = False) -> None:
        """Store what is new: at the end, or `now`, or otherwise only from time to time."""
        job, (t, carry, _) = self.job, self.position
        size = (
            sum(x.nbytes for x in carry or [])
            + sum(x[0].nbytes for x in job.record.arrays.values()) * self.size
        )
        due = time.monotonic() - self._saved_at > max(SECONDS_BETWEEN_SAVES, size / _BYTES_A_SECOND)
        if t > self.saved_round and (self.finished or now or due):
            arrays = {name: array[self.places] for name, array in job.record.arrays.items()}
            about = {name: job.provenance[name] for name in ("versions", "device")}
            store.save(job.run.key, Batch(job.seeds[self.places], t, arrays, carry), about)
            self.saved_round, self._saved_at = t, time.monotonic()
