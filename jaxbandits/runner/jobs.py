"""A job is one run over all its seeds; a `SeedRange` is some of them, as the store keeps them."""

import copy
import dataclasses
import math
import urllib.parse
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import keystr
from jaxtyping import Int

from jaxbandits.estimators import Estimator
from jaxbandits.feedback import SemiBandit
from jaxbandits.game.play import Carry, Game
from jaxbandits.kernels.trees import by_path
from jaxbandits.learners.baselines import Idle
from jaxbandits.losses import LossProcess
from jaxbandits.losses.prior import Drawn
from jaxbandits.results.faults import FAULT
from jaxbandits.results.records import (
    HISTORY,
    INSTANCE,
    METRICS,
    STATE,
    Makers,
    Manifest,
    Record,
    Run,
)
from jaxbandits.results.store import Store, StoredBatch
from jaxbandits.runner import tasks
from jaxbandits.runner.engines import block_size
from jaxbandits.runner.footprint import Footprint
from jaxbandits.runner.forecast import USUAL_TURNS
from jaxbandits.runner.setups import Setup, setup_of
from jaxbandits.runner.tasks import Report
from jaxbandits.support import parameters


class Job:
    """What to run, and the record that its seeds fill.

    Attributes:
        first_pass: The game that finds the comparators, if the regret needs two passes.
        local_only: Why no other process can be trusted to run it, if none can.
        size: The seeds in each of its `batches`, which shards share out.
    """

    def __init__(
        self, run: Run, game: Game, setup: Setup, study: Manifest, varying: Sequence[str]
    ) -> None:
        self.run, self.setup = run, setup
        self.seeds, self.rounds, self.provenance = study.seeds, study.rounds, study.provenance
        self.horizon, self.record = int(self.rounds[-1]), Record(len(self.seeds))
        rows = tasks.HISTORY_CHUNK_WITH_STOPS if game.stops else tasks.HISTORY_CHUNK
        self.history, self.local_only = rows * self.provenance["history"], ""
        self.first_pass = None if game.recorded is None else setup
        if self.first_pass and not (game.env.losses.adaptive or game.stops):
            # Any learner reveals an oblivious adversary's sums.
            env = parameters.updated(game.env, feedback=SemiBandit(), metrics={})
            stand_in = Game(env, game.problem, Idle(), game.recorded)
            self.first_pass = setup_of(stand_in, Idle(), varying)
        self.estimators = [x for _, x in parameters.walk(game.learner) if isinstance(x, Estimator)]
        self.turns = max((one.turns() for one in self.estimators), default=0) or USUAL_TURNS
        self.size = block_size(len(self.seeds))
        self.batches = math.ceil(len(self.seeds) / self.size)

    def with_losses(self, losses: LossProcess) -> "Job":
        """A new job, for losses of the same shapes and bounds. It is not for a store."""
        given = {f"env.losses.{path}": leaf for path, leaf in by_path(losses).items()}

        def changed(setup: Setup) -> Setup:
            program, arrays = setup.program, setup.program.joined(setup.data)
            for i, path in enumerate(program.paths):
                if path in given:
                    arrays[i] = np.reshape(given[path], arrays[i].shape).astype(arrays[i].dtype)
            return dataclasses.replace(setup, data=program.parted(arrays))

        job = copy.copy(self)
        job.setup, job.record = changed(self.setup), Record(len(self.seeds))
        job.first_pass = self.first_pass and changed(self.first_pass)
        return job

    @property
    def footprint(self) -> Footprint:
        return self.setup.program.traces().footprint

    def round_seconds(self, lanes: int, footprint: Footprint | None = None) -> float:
        """A rough guess at the time that one core needs for one round of a batch."""
        compiled = (footprint or self.footprint).seconds(lanes, self.turns)
        return compiled + lanes * self.setup.python_seconds

    def spans(self, store: Store | None = None) -> list["SeedRange"]:
        """What is left to play, once the store has been read: those begun, and then the rest."""
        stored = store.restore(self.run.key, self.seeds, self.record) if store else []
        begun = [self._resumed(batch) for batch in stored if self._fits(batch)]
        left = self.record.reached < self.horizon
        for span in begun:
            left[span.places] = False
        self.record.clear(places := np.flatnonzero(left))
        return begun + [SeedRange(self, places)] * bool(len(places))

    def _fits(self, batch: StoredBatch) -> bool:
        """A stored carry may not fit this program, as after an upgrade."""
        found = {path: (x.shape[:-1], x.dtype) for path, x in (batch.carry or {}).items()}
        return found == {path: (x.shape, x.dtype) for path, x in self.carry_shapes().items()}

    def carry_shapes(self) -> dict[str, Any]:
        leaves = jax.tree.leaves_with_path(self.setup.program.traces().start.shapes)
        return {urllib.parse.quote(keystr(path), "[]'"): x for path, x in leaves}

    def _resumed(self, batch: StoredBatch) -> "SeedRange":
        order, stored = np.argsort(self.seeds), batch.carry or {}
        places = order[np.searchsorted(self.seeds, batch.seeds, sorter=order)]
        carry = [stored[path][..., : len(places)] for path in self.carry_shapes()]
        return SeedRange(self, places, batch.t, carry)


class SeedRange:
    """The seeds at `places` of a job, after round `t`. Its `carry` is None at either end."""

    def __init__(
        self,
        job: Job,
        places: Int[np.ndarray, " n"],
        t: int = 0,
        carry: list[np.ndarray] | None = None,
    ) -> None:
        self.job, self.places, self.t, self.carry = job, places, t, carry
        self._saved_round = t

    def absorb(self, report: Report, carry: Carry, first_lane: int) -> None:
        """Copy its lanes of a task's report into the job's record."""
        job, record, places = self.job, self.job.record, self.places
        lanes = slice(first_lane, first_lane + len(places))

        def seeds_first(values: Any) -> np.ndarray:
            return np.moveaxis(values[..., lanes], -1, 0)

        def fill(name: str, values: np.ndarray, first: int, length: int, dtype: Any) -> None:
            array = record.array(name, (length, *values.shape[1:-1]), dtype)
            array[places, first : first + len(values)] = seeds_first(values)

        recorded = int(np.searchsorted(job.rounds, self.t, side="right"))
        for name, values in report.metrics.items():
            fill(METRICS + name, values, recorded, len(job.rounds), float)
        for name, values in report.history._asdict().items() if report.history else ():
            if values is not None:
                fill(HISTORY + name, values, self.t, job.horizon, values.dtype)
        if (failures := seeds_first(carry.failures())).any() or FAULT in record.arrays:
            record.put(FAULT, places, failures)
        is_finished = (t := report.position.t) == job.horizon
        if is_finished and report.states is not None:
            for place, state in zip(places, report.states[lanes], strict=False):
                for name, values in state.items():
                    record.put(f"{STATE}/{name}", place[None], values[None])
        elif is_finished and job.provenance["final_states"]:
            for path, values in by_path(carry.learner).items():
                record.put(f"{STATE}/{path}".rstrip("/"), places, seeds_first(values))
        if isinstance(drawn := carry.world.losses, Drawn):
            for path, array in drawn.arrays.items():
                record.put(INSTANCE + path, places, seeds_first(array))
        record.reach(places, t, Makers([report.engine], [report.device]))
        own = None if is_finished else [x[..., lanes] for x in jax.tree.leaves(carry)]
        self.t, self.carry = t, own  # at once, as Ctrl-C may come between any two lines

    @property
    def nbytes(self) -> int:
        recorded = sum(array[0].nbytes for array in self.job.record.arrays.values())
        return recorded * len(self.places) + sum(x.nbytes for x in self.carry or [])

    def save(self, store: Store) -> None:
        job, places = self.job, self.places
        if self.t > self._saved_round:
            arrays = {name: array[places] for name, array in job.record.arrays.items()}
            carry = dict(zip(job.carry_shapes(), self.carry, strict=True)) if self.carry else None
            batch = StoredBatch(job.seeds[places], self.t, arrays, carry, job.record.makers(places))
            about = {name: job.provenance[name] for name in ("versions", "device")}
            store.save(job.run.key, batch, about)
            self._saved_round = self.t
