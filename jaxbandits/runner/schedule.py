"""Hands units to workers until every job is done, and stores what they finish."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from typing import Any, NamedTuple

import jax
import loky

from jaxbandits.results.store import Store
from jaxbandits.runner import workers as pool
from jaxbandits.runner.jobs import Job, Unit
from jaxbandits.runner.packing import NotTheSame
from jaxbandits.runner.tasks import Report
from jaxbandits.runner.workers import Worker
from jaxbandits.support import checks, text
from jaxbandits.support.alerts import RunWarning
from jaxbandits.support.progress import progress_bar

MOST_WORKERS = 10_000
COMPILE_SECONDS = 2.5
_SECONDS_WORTH_A_WORKER = 4.0  # about what one costs to start and to compile in
_QUEUE = 256  # tasks in an executor's hands, unless `workers` says otherwise
_LONG_SECONDS = 600


class Placement(NamedTuple):
    """Where a study runs and is kept: the arguments of `simulate` with these names."""

    workers: int | None = None
    executor: Executor | None = None
    store: Store | None = None
    shard: tuple[int, int] | None = None
    progress: bool | None = None

    def check(self) -> None:
        if self.workers is not None:
            checks.whole_number("workers", self.workers, 1, MOST_WORKERS)
        if self.executor is not None:
            pool.slots(self.executor, 0)
        if self.shard is not None:
            if (
                self.store is None
                or not isinstance(self.shard, tuple | list)
                or len(self.shard) != 2
            ):
                raise ValueError(
                    "shard must be a pair (i, n), and needs a store in which the shards meet."
                )
            checks.whole_number(
                "The i of shard",
                self.shard[0],
                0,
                checks.whole_number("The n of shard", self.shard[1]) - 1,
            )


def run(jobs: Sequence[Job], placement: Placement) -> None:
    """Fill the jobs' records. A task that fails costs only its own unit."""
    _mind_doubts(jobs, placement)
    units = _units(jobs, placement)
    if not units:
        return
    if placement.store is not None:
        placement.store.require_writable()
    crew = _crew(units, placement)
    _warn_of_cost(units, len(crew))
    shift = _Shift(units, crew, placement.store)
    try:
        with (
            _stopping_on_sigterm(),
            progress_bar(
                "Simulating", sum(unit.seconds_left for unit in units), placement.progress
            ) as advance,
        ):
            for seconds in shift.work():
                advance(seconds)
    except BaseException:
        shift.abandon()
        raise
    if shift.errors and not any(job.record.reached.any() for job in jobs):
        raise shift.errors[0]
    for name, read in shift.unforeseen.items() if placement.store is not None else ():
        warnings.warn(
            f"{name} is not stored: it read {read}, whose changes the store could not see. Pass "
            "what it reads, or a file's whole path, as a parameter.",
            RunWarning,
            stacklevel=4,
        )
    for job in jobs if crew != [pool.here] else ():
        if job.homebound and not job.record.error:
            warnings.warn(
                f"{job.run.name} ran in this process alone, as a worker could not be given the "
                f"same code: {job.homebound}.",
                RunWarning,
                stacklevel=4,
            )


def _mind_doubts(jobs: Sequence[Job], placement: Placement) -> None:
    doubted = {job.run.learner: job.cast.doubts for job in jobs if job.cast.doubts}
    for label, why in doubted.items() if placement.store is not None else ():
        message = f"The store cannot tell whether {label} or its environment has changed: {why}."
        if placement.shard is not None:
            raise ValueError(f"{message} Its shards would never meet: mend that, or drop shard.")
        warnings.warn(f"{message} It is computed again each time.", RunWarning, stacklevel=5)


def _units(jobs: Sequence[Job], placement: Placement) -> list[Unit]:
    """This shard's, longest first. A unit's shard does not depend on what is stored."""
    units, before, (shard, shards) = [], 0, placement.shard or (0, 1)
    for job in jobs:
        units += [
            unit
            for unit in job.units(placement.store)
            if (before + unit.places[0] // job.size) % shards == shard
        ]
        before += job.batches
    return sorted(units, key=lambda unit: -unit.seconds_left)


def _crew(units: list[Unit], placement: Placement) -> list[Worker]:
    asked = None if placement.workers is None else int(placement.workers)
    if placement.executor is not None:
        return pool.slots(placement.executor, min(asked or _QUEUE, len(units)))
    if jax.local_device_count() > 1:
        return pool.devices()[:asked]
    if jax.default_backend() != "cpu" or asked == 1:  # one process owns an accelerator
        return [pool.here]
    if asked is not None:
        return pool.processes(min(asked, len(units)))
    uncompiled = {unit.code for unit in units} - pool.here.compiled
    seconds = sum(unit.seconds_left for unit in units) + COMPILE_SECONDS * (len(uncompiled) - 1)
    if seconds < _SECONDS_WORTH_A_WORKER:
        return [pool.here]
    return pool.processes(
        min(loky.cpu_count(), len(units), 1 + int(seconds / _SECONDS_WORTH_A_WORKER))
    )


def _warn_of_cost(units: list[Unit], workers: int) -> None:
    resampled = [unit for unit in units if unit.job.ghosts]
    if (seconds := sum(unit.seconds_left for unit in resampled)) > _LONG_SECONDS * workers:
        job = resampled[0].job
        total = sum(
            unit.job.ghosts * len(unit.places) * (unit.job.horizon - unit.position.t)
            for unit in resampled
        )
        warnings.warn(
            f"MGR will draw about {job.ghosts:,} ghost samples a round for {job.run.name}, and "
            f"{total:.1e} in all: roughly {text.duration(seconds)} of one CPU core's time. For "
            "less, give MGR(steps=), or use PlugIn() or Exact().",
            RunWarning,
            stacklevel=5,
        )


class _Shift:
    """The state of the work: which units wait, and which each worker has in hand."""

    def __init__(self, units: list[Unit], crew: list[Worker], store: Store | None) -> None:
        self.waiting, self.crew, self.store = list(units), crew, store
        self.running: dict[Future[Report], tuple[Worker, Unit]] = {}
        self.begun: set[Unit] = set()
        self.errors: list[BaseException] = []
        # For a whole class, whose later runs may take from memory what the first has read.
        self.unforeseen: dict[str, str] = {}

    def work(self) -> Iterator[float]:
        """Yields the estimated seconds of work in each task as it ends."""
        for worker in self.crew:
            self._assign(worker)
        while self.running:
            self.crew[0].require_open()
            for future in wait(self.running, timeout=1, return_when=FIRST_COMPLETED).done:
                worker, unit = self.running.pop(future)
                before, goes_on = unit.seconds_left, self._collect(future, worker, unit)
                self._save(unit, now=not goes_on)
                yield before - unit.seconds_left * goes_on
                self._assign(worker, unit if goes_on else None)

    def _assign(self, worker: Worker, unit: Unit | None = None) -> None:
        if unit is None and self.waiting:
            unit = self._take(worker)
        if unit is not None:
            worker.require_open()
            place = pool.here if unit.job.homebound else worker
            self.running[place.submit(unit.task(place.seconds, place.device))] = worker, unit

    def _take(self, worker: Worker) -> Unit:
        """The longest unit that this worker has compiled, else that no other has, else any."""
        elsewhere = set().union(*(other.compiled for other in self.crew))
        known = (unit for unit in self.waiting if unit.code in worker.compiled)
        fresh = (unit for unit in self.waiting if unit.code not in elsewhere)
        unit = next(known, None) or next(fresh, self.waiting[0])
        self.waiting.remove(unit)
        worker.compiled.add(unit.code)
        self.begun.add(unit)
        return unit

    def _collect(self, future: Future[Report], worker: Worker, unit: Unit) -> bool:
        """Take in a task's outcome, and say whether its unit goes on."""
        try:
            report = future.result()
        except (Exception, CancelledError) as error:
            differs = isinstance(error, NotTheSame)
            if differs and (unit.job.cast.guest or unit.lives < 3):
                unit.job.homebound = str(error)
                return True
            died = differs or isinstance(error, BrokenExecutor | CancelledError)
            if died:  # one that differs may only hold an older import of the user's file
                worker.restart()
            unit.lives = unit.lives - 1 if died else 0
            if not unit.lives:
                self.errors.append(error)
                unit.job.record.error = f"{type(error).__name__}: {error}"
            return unit.lives > 0
        if report.unforeseen and (guest := unit.job.cast.guest):
            self.unforeseen[guest.name] = report.unforeseen[0]
        unit.absorb(report)
        return not unit.finished

    def _save(self, unit: Unit, now: bool) -> None:
        guest = unit.job.cast.guest
        if self.store is not None and not (guest and guest.name in self.unforeseen):
            unit.save(self.store, now)

    def abandon(self) -> None:
        """Stop the workers, and store what the units have so far."""
        for future in () if self.crew[0].is_closed else self.running:
            future.cancel()
        for worker in self.crew:
            worker.restart()
        with contextlib.suppress(OSError):  # a full disk may be the very cause
            for unit in self.begun:
                self._save(unit, now=True)


@contextlib.contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """SIGTERM, as a scheduler sends it, unwinds like Ctrl-C, unless the user handles it."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
    ):
        yield
        return

    def stop(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
