"""A unit is one batch of lanes, which pieces of one job or of several fill."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.devices import Hardware, Wish
from jaxbandits.results.store import Store
from jaxbandits.runner.engines import Demand, Engine
from jaxbandits.runner.forecast import Site
from jaxbandits.runner.jobs import Piece
from jaxbandits.runner.setups import Setup
from jaxbandits.runner.tasks import Position, Report, Task
from jaxbandits.runner.workers import Worker

SECONDS_BETWEEN_SAVES = 2.0
# A task, or the wait between saves, lasts long enough to send or write its data this fast.
_BYTES_A_SECOND = 1e7
_FIRST_CHUNK_SECONDS, _LONGEST_FIRST_CHUNK = 0.02, 10_000


class Unit:
    """Pieces that are at one round. Their lanes are repeated to make up `size`.

    Attributes:
        job: The first of their jobs, which speaks for all in what they have in common.
        deaths: How often a worker has died with it in hand.
    """

    def __init__(
        self, pieces: list[Piece], engine: Engine, site: Site, wish: Wish, size: int
    ) -> None:
        self.pieces, self.engine, self.job = pieces, engine, pieces[0].job
        self.site, self.wish = site, wish
        self._lanes = [len(piece.places) for piece in pieces]
        self.size = max(sum(self._lanes), size)
        self._lanes[-1] += self.size - sum(self._lanes)
        self.round_seconds = self.job.round_seconds(self.size, engine.footprint) / site.cores
        self.chunk = int(
            np.clip(_FIRST_CHUNK_SECONDS / self.round_seconds, 1, _LONGEST_FIRST_CHUNK)
        )
        self.deaths, self._saved_at = 0, time.monotonic()

    @property
    def t(self) -> int:
        return self.pieces[0].t

    @property
    def finished(self) -> bool:
        return self.t == self.job.horizon

    @property
    def seconds_left(self) -> float:
        return (self.job.horizon - self.t) * self.round_seconds

    def task(self, worker: Worker) -> Task:
        job, jobs = self.job, [piece.job for piece in self.pieces]
        setup = Setup.side_by_side([one.setup for one in jobs], self._lanes)
        first_pass, carry = None, None
        if self.t:
            leaves = zip(*(piece.carry or [] for piece in self.pieces), strict=True)
            carry = list(map(self._filled, leaves))
        elif passes := [one.first_pass for one in jobs if one.first_pass is not None]:
            first_pass = Setup.side_by_side(passes, self._lanes)
        seeds = self._filled([piece.job.seeds[piece.places] for piece in self.pieces])
        sent = sum(array.nbytes for array in [*setup.data.shared, *(carry or [])])
        return Task(
            setup,
            first_pass,
            seeds.astype(np.uint32),
            job.rounds,
            Position(self.t, carry, self.chunk),
            self.site,
            self.wish,
            job.history,
            final_states=job.provenance["final_states"],
            x64=job.setup.program.x64,
            seconds=max(worker.seconds, sent / _BYTES_A_SECOND),
            stop=worker.stop,
        )

    def _filled(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, -1).take(np.arange(self.size), -1, mode="wrap")

    def absorb(self, report: Report) -> None:
        _, leaves, self.chunk = report.position
        carry, lane = jax.tree.unflatten(jax.tree.structure(self.engine.carry), leaves or []), 0
        for piece in self.pieces:
            piece.absorb(report, carry, lane)
            lane += len(piece.places)

    def save(self, store: Store, now: bool) -> None:
        """Store what is new: `now`, or otherwise only from time to time."""
        size = sum(piece.nbytes for piece in self.pieces)
        wait = max(SECONDS_BETWEEN_SAVES, size / _BYTES_A_SECOND)
        if now or time.monotonic() - self._saved_at > wait:
            for piece in self.pieces:
                piece.save(store)
            self._saved_at = time.monotonic()


def alike(piece: Piece) -> Any:
    """Pieces in which this is equal differ only in their seeds and in a few floats."""
    job = piece.job
    return job.setup.program, job.setup.shared_digest, job.rounds.tobytes(), piece.t


def packed(
    ready: Sequence[tuple[Piece, Engine, Site]],
    hardware: Hardware,
    workers: int,
    least_seconds: float,
) -> list[Unit]:
    """Longest first. Where the engine allows, runs that differ only in a few floats share units,
    and their lanes are spread over the workers, as far as each gets `least_seconds` of work.
    """
    groups: dict[Any, list[Piece]] = defaultdict(list)
    for piece, engine, site in ready:
        groups[engine, site, alike(piece) if engine.any_batch else piece.job, piece.t].append(piece)
    units = []
    for (engine, site, _, t), pieces in groups.items():
        job, lanes = pieces[0].job, sum(len(piece.places) for piece in pieces)
        lane_seconds = job.round_seconds(lanes, engine.footprint) / lanes
        seconds = lanes * lane_seconds * (job.horizon - t)
        busy = min(workers, math.ceil(seconds / least_seconds)) if least_seconds else workers
        size = engine.batch_size(Demand(lanes, busy, len(job.seeds), lane_seconds, hardware))
        least = 0 if engine.any_batch else size
        units += [
            Unit(batch, engine, site, hardware.wish, least) for batch in _batches(pieces, size)
        ]
    return sorted(units, key=lambda unit: -unit.seconds_left)


def _batches(pieces: list[Piece], size: int) -> Iterator[list[Piece]]:
    """A piece that has begun stays whole, as its file in the store is named by its seeds."""
    batch: list[Piece] = []
    room = size
    for piece in pieces:
        places = piece.places
        while len(places):
            if batch and room < (len(places) if piece.t else 1):
                yield batch
                batch, room = [], size
            batch.append(piece if piece.t else Piece(piece.job, places[:room]))
            taken = len(batch[-1].places)
            places, room = places[taken:], room - taken
    yield batch
