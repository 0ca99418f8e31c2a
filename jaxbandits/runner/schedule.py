"""Hands units to workers until every job is done, and stores what they finish."""

import contextlib
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from typing import Any

from jaxbandits.engine import choice
from jaxbandits.engine.devices import Card, Hardware
from jaxbandits.kernels import interrupts
from jaxbandits.kernels.host import on_host
from jaxbandits.results.store import Store
from jaxbandits.runner import forecast
from jaxbandits.runner import workers as pool
from jaxbandits.runner.engines import Engine
from jaxbandits.runner.forecast import Site
from jaxbandits.runner.jobs import Job, Piece
from jaxbandits.runner.packing import NotTheSame
from jaxbandits.runner.placement import Placement, sites
from jaxbandits.runner.tasks import Report
from jaxbandits.runner.units import Unit, packed
from jaxbandits.runner.workers import Worker
from jaxbandits.support import text
from jaxbandits.support.alerts import RunWarning
from jaxbandits.support.progress import progress_bar

_SECONDS_WORTH_A_PROCESS = 4.0  # about what one costs to start and to compile in
_ATTEMPTS = 3  # at a unit whose workers die
_LONG_SECONDS = 600


def run(jobs: Sequence[Job], placement: Placement) -> None:
    """Fill the jobs' records. A task that fails costs only its own unit."""
    _warn_of_untracked_code(jobs, placement)
    with on_host():
        if not (pieces := _pieces(jobs, placement)):
            return
    if placement.store is not None:
        placement.store.require_writable()
    hardware = placement.hardware()
    with on_host():
        _run(jobs, pieces, placement, hardware)


def _run(
    jobs: Sequence[Job], pieces: list[Piece], placement: Placement, hardware: Hardware
) -> None:
    chosen = sites(pieces, hardware, placement.engine)
    count = placement.worker_count(hardware, any(site.kind == "gpu" for site in chosen))
    _warn_of_cost(pieces, max(count, *(site.cores for site in chosen)))
    work = _Work(placement.store)
    with _stopping_on_sigterm(), _loading(placement.executor is None and count > 1) as load:
        ready = []
        with progress_bar("Compiling", len(pieces), placement.progress) as advance:
            for piece, site in zip(pieces, chosen, strict=True):
                card = hardware.card if site.kind == "gpu" else None
                ready.append((piece, work.prepared(piece, site, card, load), site))
                advance(1)
        is_guess = placement.executor is not None and placement.workers is None
        units = packed(ready, hardware, count, pool.TASK_SECONDS if is_guess else 0)
        total = sum(unit.seconds_left for unit in units)
        with progress_bar("Simulating", total, placement.progress) as advance:
            in_python = [unit for unit in units if unit.job.setup.python_seconds]
            compiled = [unit for unit in units if not unit.job.setup.python_seconds]
            for some in filter(None, [units] if placement.executor else [compiled, in_python]):
                work.do(some, _workers(some, placement, count), advance)
    if work.errors and not any(job.record.reached.any() for job in jobs):
        raise work.errors[0]
    for job in work.kept_home:
        if not job.record.error:
            _warn(
                f"{job.run.name} ran in this process alone, as a worker could not be given the "
                f"same code: {job.homebound}."
            )


def _warn(message: str) -> None:
    """From the first line outside this package."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxbandits."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RunWarning, stacklevel=level)


def _warn_of_untracked_code(jobs: Sequence[Job], placement: Placement) -> None:
    reasons = {job.run.learner: job.setup.untracked for job in jobs if job.setup.untracked}
    for label, each in reasons.items() if placement.store is not None else ():
        why = "; ".join(each)
        message = f"The store cannot tell whether {label} or its environment has changed: {why}."
        if placement.shard is not None:
            raise ValueError(f"{message} Its shards would never meet: fix that, or drop shard.")
        _warn(f"{message} It is computed again each time.")


def _pieces(jobs: Sequence[Job], placement: Placement) -> list[Piece]:
    """This shard's. Shards take the jobs' blocks of seeds in turn, whatever is stored."""
    pieces, before, (shard, shards) = [], 0, placement.shard or (0, 1)
    for job in jobs:
        for piece in job.pieces(placement.store):
            is_mine = (before + piece.places // job.size) % shards == shard
            if is_mine[0] if piece.t else is_mine.any():
                pieces.append(piece if piece.t else Piece(job, piece.places[is_mine]))
        before += job.batches
    return pieces


def _warn_of_cost(pieces: list[Piece], cores: float) -> None:
    looping = [piece for piece in pieces if any(one.turns() for one in piece.job.estimators)]
    rounds = [(piece.job.horizon - piece.t, len(piece.places), piece.job) for piece in looping]
    seconds = sum(left * job.round_seconds(lanes) for left, lanes, job in rounds)
    if seconds > _LONG_SECONDS * cores:
        job = looping[0].job
        part = max(job.estimators, key=lambda one: one.turns())
        total = sum(left * lanes for left, lanes, _ in rounds)
        _warn(part.cost_warning(job.run.name, total, text.duration(seconds)))


@contextlib.contextmanager
def _loading(is_wanted: bool) -> Iterator[Callable[[Engine], Any]]:
    """A thread that compiles each program while Python traces the next. If that fails, the
    program's task fails in the same way, and reports it.
    """
    thread = ThreadPoolExecutor(1, "jaxbandits")
    try:
        yield lambda engine: is_wanted and thread.submit(engine.load)
    finally:
        thread.shutdown(cancel_futures=True)


def _workers(
    units: list[Unit], placement: Placement, count: int
) -> contextlib.AbstractContextManager[list[Worker]]:
    """Threads, unless the units hold the GIL."""
    count, inline = min(count, len(units)), contextlib.nullcontext([pool.here])
    if placement.executor is not None:
        return contextlib.nullcontext(pool.slots(placement.executor, count))
    if not units[0].job.setup.python_seconds:
        return pool.threads(count) if count > 1 else inline
    if placement.workers is None:
        worth = int(sum(unit.seconds_left for unit in units) / _SECONDS_WORTH_A_PROCESS)
        count = min(count, 1 + worth)
    is_alone = count == 1 and placement.workers in (None, 1)
    return inline if is_alone else contextlib.nullcontext(pool.processes(count))


class _Work:
    """Which units wait, which each worker has in hand, and what there is to tell of them.

    Attributes:
        kept_home: The jobs that ran here, though there were other processes to run them.
    """

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.errors: list[BaseException] = []
        self.kept_home: dict[Job, None] = {}
        self._told: set[str] = set()
        self._engines: set[Engine] = set()
        self._waiting: list[Unit] = []
        self._running: dict[Future[Report], tuple[Worker, Unit]] = {}
        self._given: dict[Worker, set[Engine]] = {}

    def prepared(
        self, piece: Piece, site: Site, card: Card | None, load: Callable[[Engine], Any]
    ) -> Engine:
        """The piece's engine. So "kernel" refuses, and "auto" warns, before anything runs."""
        job = piece.job
        first = [] if piece.t or job.first_pass is None else [(job.first_pass, 0)]
        for setup, history in (*first, (job.setup, job.history)):
            engine = setup.engine(site.engine, history, card)
            if engine not in self._engines:
                self._engines.add(engine)
                self._tell(job, choice.warning(engine.trouble))
                load(engine)
        self._tell(job, forecast.warning(site.hindrance))
        return engine

    def _tell(self, job: Job, warning: str) -> None:
        if warning and warning not in self._told:
            self._told.add(warning)
            _warn(f"{job.run.learner} {warning}")

    def do(
        self,
        units: list[Unit],
        hired: contextlib.AbstractContextManager[list[Worker]],
        advance: Callable[[float], None],
    ) -> None:
        """`advance` is given the estimated seconds of work in each task as it ends."""
        self._waiting = list(units)
        try:
            with interrupts.cancelling(), hired as workers:
                self._given = {worker: set() for worker in workers}
                for worker in workers:
                    self._assign(worker)
                while self._running:
                    workers[0].require_open()
                    for future in wait(self._running, 1, FIRST_COMPLETED).done:
                        worker, unit = self._running.pop(future)
                        before, goes_on = unit.seconds_left, self._collect(future, worker, unit)
                        self._save(unit, now=not goes_on)
                        advance(before - unit.seconds_left * goes_on)
                        self._assign(worker, unit if goes_on else None)
        except BaseException:
            self._abandon(units)
            raise

    def _assign(self, worker: Worker, unit: Unit | None = None) -> None:
        if unit is None and self._waiting:
            unit = self._take(worker)
        if unit is not None:
            worker.require_open()
            place = worker
            if unit.job.homebound and worker.gets_copies:
                self.kept_home |= dict.fromkeys(piece.job for piece in unit.pieces)
                place = pool.here
            self._running[place.submit(unit.task(place))] = worker, unit

    def _take(self, worker: Worker) -> Unit:
        """The longest unit. A worker that compiles for itself prefers a program that it has
        compiled, and then one that no other has.
        """
        if not worker.gets_copies:
            return self._waiting.pop(0)
        own, anywhere = self._given[worker], set().union(*self._given.values())
        known = (unit for unit in self._waiting if unit.engine in own)
        fresh = (unit for unit in self._waiting if unit.engine not in anywhere)
        unit = next(known, None) or next(fresh, self._waiting[0])
        self._waiting.remove(unit)
        own.add(unit.engine)
        return unit

    def _collect(self, future: Future[Report], worker: Worker, unit: Unit) -> bool:
        """Take in a task's outcome, and say whether its unit goes on."""
        try:
            report = future.result()
        except NotTheSame as error:
            for piece in unit.pieces:
                piece.job.homebound = str(error)
            return True
        except (Exception, CancelledError) as error:
            if isinstance(error, BrokenExecutor | CancelledError):
                worker.restart()
                unit.deaths += 1
                if unit.deaths < _ATTEMPTS:
                    return True
            self.errors.append(error)
            for piece in unit.pieces:
                piece.job.record.error = f"{type(error).__name__}: {error}"
            return False
        unit.absorb(report)
        self._tell(unit.job, report.warning)
        return not unit.finished

    def _save(self, unit: Unit, now: bool) -> None:
        if self.store is not None:
            unit.save(self.store, now)

    def _abandon(self, units: list[Unit]) -> None:
        """Stop the workers, and store what the units have so far. Threads have ended already."""
        for future, (worker, unit) in self._running.items():
            if worker.stop is not None and future.done() and future.exception() is None:
                unit.absorb(future.result())
            elif not worker.is_closed:
                future.cancel()
        for worker in self._given:
            worker.restart()
        with contextlib.suppress(OSError):  # a full disk may be the very cause
            for unit in units:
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
