"""A batch is a set of lanes, which ranges of seeds of one job or of several fill."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.devices import DeviceRequest, Hardware
from jaxbandits.results.store import Store
from jaxbandits.runner.engines import Demand, Engine
from jaxbandits.runner.forecast import Target
from jaxbandits.runner.jobs import SeedRange
from jaxbandits.runner.setups import Setup
from jaxbandits.runner.tasks import Position, Report, Task
from jaxbandits.runner.workers import Worker

SECONDS_BETWEEN_SAVES = 2.0
# A task, or the wait between saves, lasts long enough to send or write its data this fast.
_BYTES_A_SECOND = 1e7
_FIRST_CHUNK_SECONDS, _LONGEST_FIRST_CHUNK = 0.02, 10_000


class Batch:
    """Seed ranges that are at one round. Their lanes are repeated to make up `size`.

    Attributes:
        job: The first of their jobs, which speaks for all in what they have in common.
        deaths: How often a worker has died with it in hand.
    """

    def __init__(
        self,
        spans: list[SeedRange],
        engine: Engine,
        target: Target,
        wanted: DeviceRequest,
        size: int,
    ) -> None:
        self.spans, self.engine, self.job = spans, engine, spans[0].job
        self.target, self.wanted = target, wanted
        self._lanes = [len(span.places) for span in spans]
        self.size = max(sum(self._lanes), size)
        self._lanes[-1] += self.size - sum(self._lanes)
        self.round_seconds = self.job.round_seconds(self.size, engine.footprint) / target.cores
        self.chunk = int(
            np.clip(_FIRST_CHUNK_SECONDS / self.round_seconds, 1, _LONGEST_FIRST_CHUNK)
        )
        self.deaths, self._saved_at = 0, time.monotonic()

    @property
    def t(self) -> int:
        return self.spans[0].t

    @property
    def finished(self) -> bool:
        return self.t == self.job.horizon

    @property
    def seconds_left(self) -> float:
        return (self.job.horizon - self.t) * self.round_seconds

    def task(self, worker: Worker) -> Task:
        job, jobs = self.job, [span.job for span in self.spans]
        setup = Setup.side_by_side([one.setup for one in jobs], self._lanes)
        first_pass, carry = None, None
        if self.t:
            leaves = zip(*(span.carry or [] for span in self.spans), strict=True)
            carry = list(map(self._filled, leaves))
        elif passes := [one.first_pass for one in jobs if one.first_pass is not None]:
            first_pass = Setup.side_by_side(passes, self._lanes)
        seeds = self._filled([span.job.seeds[span.places] for span in self.spans])
        sent = sum(array.nbytes for array in [*setup.data.shared, *(carry or [])])
        return Task(
            setup,
            first_pass,
            seeds.astype(np.uint32),
            job.rounds,
            Position(self.t, carry, self.chunk),
            self.target,
            self.wanted,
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
        for span in self.spans:
            span.absorb(report, carry, lane)
            lane += len(span.places)

    def save(self, store: Store, now: bool) -> None:
        """Store what is new: `now`, or otherwise only from time to time."""
        size = sum(span.nbytes for span in self.spans)
        wait = max(SECONDS_BETWEEN_SAVES, size / _BYTES_A_SECOND)
        if now or time.monotonic() - self._saved_at > wait:
            for span in self.spans:
                span.save(store)
            self._saved_at = time.monotonic()


def alike(span: SeedRange) -> Any:
    """Seed ranges in which this is equal differ only in their seeds and in a few floats."""
    job = span.job
    return job.setup.program, job.setup.shared_key, job.rounds.tobytes(), span.t


def packed(
    ready: Sequence[tuple[SeedRange, Engine, Target]],
    hardware: Hardware,
    workers: int,
    least_seconds: float,
) -> list[Batch]:
    """Longest first. Where the engine allows, runs that differ only in a few floats share batches,
    and their lanes are spread over the workers, as far as each gets `least_seconds` of work.
    """
    groups: dict[Any, list[SeedRange]] = defaultdict(list)
    for span, engine, target in ready:
        groups[engine, target, alike(span) if engine.any_batch else span.job, span.t].append(span)
    batches = []
    for (engine, target, _, t), spans in groups.items():
        job, lanes = spans[0].job, sum(len(span.places) for span in spans)
        lane_seconds = job.round_seconds(lanes, engine.footprint) / lanes
        seconds = lanes * lane_seconds * (job.horizon - t)
        busy = min(workers, math.ceil(seconds / least_seconds)) if least_seconds else workers
        size = engine.batch_size(Demand(lanes, busy, len(job.seeds), lane_seconds, hardware))
        least = 0 if engine.any_batch else size
        batches += [
            Batch(some, engine, target, hardware.wanted, least) for some in _batches(spans, size)
        ]
    return sorted(batches, key=lambda batch: -batch.seconds_left)


def _batches(spans: list[SeedRange], size: int) -> Iterator[list[SeedRange]]:
    """A range that has begun stays whole, as its file in the store is named by its seeds."""
    some: list[SeedRange] = []
    room = size
    for span in spans:
        places = span.places
        while len(places):
            if some and room < (len(places) if span.t else 1):
                yield some
                some, room = [], size
            some.append(span if span.t else SeedRange(span.job, places[:room]))
            taken = len(some[-1].places)
            places, room = places[taken:], room - taken
    yield some
