"""Hands batches to workers until every job is done, and stores what they finish."""

import contextlib
import signal
import threading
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
from jaxbandits.engine.devices import Gpu, Hardware
from jaxbandits.kernels import interrupts
from jaxbandits.kernels.host import on_host
from jaxbandits.results.store import Store
from jaxbandits.runner import forecast
from jaxbandits.runner import workers as pool
from jaxbandits.runner.batches import Batch, packed
from jaxbandits.runner.engines import Engine
from jaxbandits.runner.forecast import Target
from jaxbandits.runner.jobs import Job, SeedRange
from jaxbandits.runner.packing import NotTheSame
from jaxbandits.runner.placement import Placement, targets
from jaxbandits.runner.tasks import Report
from jaxbandits.runner.workers import Worker
from jaxbandits.support import text
from jaxbandits.support.alerts import warn
from jaxbandits.support.progress import progress_bar

_SECONDS_WORTH_A_PROCESS = 4.0  # about what one costs to start and to compile in
_ATTEMPTS = 3  # at a batch whose workers die
_LONG_SECONDS = 600


def run(jobs: Sequence[Job], placement: Placement, after: Sequence[Job] = ()) -> None:
    """Fill the jobs' records. A task that fails costs only its own batch.

    Its error is raised only if nothing has run, here or in the jobs that these come `after`.
    """
    _warn_of_untracked_code(jobs, placement)
    with on_host():
        if not (spans := _spans(jobs, placement)):
            return
    if placement.store is not None:
        placement.store.require_writable()
    hardware = placement.hardware()
    with on_host():
        _run([*after, *jobs], spans, placement, hardware)


def _run(
    jobs: Sequence[Job], spans: list[SeedRange], placement: Placement, hardware: Hardware
) -> None:
    chosen = targets(spans, hardware, placement.engine)
    count = placement.worker_count(hardware, any(target.kind == "gpu" for target in chosen))
    _warn_of_cost(spans, max(count, *(target.cores for target in chosen)))
    work = _Work(placement.store)
    with _stopping_on_sigterm(), _loading(placement.executor is None and count > 1) as load:
        ready = []
        with progress_bar("Compiling", len(spans), placement.progress) as advance:
            for span, target in zip(spans, chosen, strict=True):
                gpu = hardware.gpu if target.kind == "gpu" else None
                ready.append((span, work.prepared(span, target, gpu, load), target))
                advance(1)
        is_guess = placement.executor is not None and placement.workers is None
        batches = packed(ready, hardware, count, pool.TASK_SECONDS if is_guess else 0)
        total = sum(batch.seconds_left for batch in batches)
        with progress_bar("Simulating", total, placement.progress) as advance:
            in_python = [batch for batch in batches if batch.job.setup.python_seconds]
            compiled = [batch for batch in batches if not batch.job.setup.python_seconds]
            for some in filter(None, [batches] if placement.executor else [compiled, in_python]):
                work.do(some, _workers(some, placement, count), advance)
    if work.errors and not any(job.record.reached.any() for job in jobs):
        raise work.errors[0]
    for job in work.ran_locally:
        if not job.record.error:
            warn(
                f"{job.run.name} ran in this process alone, as a worker could not be given the "
                f"same code: {job.local_only}."
            )


def _warn_of_untracked_code(jobs: Sequence[Job], placement: Placement) -> None:
    reasons = {job.run.learner: job.setup.untracked for job in jobs if job.setup.untracked}
    for label, each in reasons.items() if placement.store is not None else ():
        why = "; ".join(each)
        message = f"The store cannot tell whether {label} or its environment has changed: {why}."
        if placement.shard is not None:
            raise ValueError(f"{message} Its shards would never meet: fix that, or drop shard.")
        warn(f"{message} It is computed again each time.")


def _spans(jobs: Sequence[Job], placement: Placement) -> list[SeedRange]:
    """This shard's. Shards take the jobs' blocks of seeds in turn, whatever is stored."""
    spans, before, (shard, shards) = [], 0, placement.shard or (0, 1)
    for job in jobs:
        for span in job.spans(placement.store):
            is_mine = (before + span.places // job.size) % shards == shard
            if is_mine[0] if span.t else is_mine.any():
                spans.append(span if span.t else SeedRange(job, span.places[is_mine]))
        before += job.batches
    return spans


def _warn_of_cost(spans: list[SeedRange], cores: float) -> None:
    looping = [span for span in spans if any(one.turns() for one in span.job.estimators)]
    rounds = [(span.job.horizon - span.t, len(span.places), span.job) for span in looping]
    seconds = sum(left * job.round_seconds(lanes) for left, lanes, job in rounds)
    if seconds > _LONG_SECONDS * cores:
        job = looping[0].job
        part = max(job.estimators, key=lambda one: one.turns())
        total = sum(left * lanes for left, lanes, _ in rounds)
        warn(part.cost_warning(job.run.name, total, text.duration(seconds)))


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
    batches: list[Batch], placement: Placement, count: int
) -> contextlib.AbstractContextManager[list[Worker]]:
    """Threads, unless the batches hold the GIL."""
    count, inline = min(count, len(batches)), contextlib.nullcontext([pool.here])
    if placement.executor is not None:
        return contextlib.nullcontext(pool.slots(placement.executor, count))
    if not batches[0].job.setup.python_seconds:
        return pool.threads(count) if count > 1 else inline
    if placement.workers is None:
        worth = int(sum(batch.seconds_left for batch in batches) / _SECONDS_WORTH_A_PROCESS)
        count = min(count, 1 + worth)
    is_alone = count == 1 and placement.workers in (None, 1)
    return inline if is_alone else contextlib.nullcontext(pool.processes(count))


class _Work:
    """Which batches wait, which each worker has in hand, and what there is to tell of them.

    Attributes:
        ran_locally: The jobs that ran here, though there were other processes to run them.
    """

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.errors: list[BaseException] = []
        self.ran_locally: dict[Job, None] = {}
        self._told: set[str] = set()
        self._engines: set[Engine] = set()
        self._waiting: list[Batch] = []
        self._running: dict[Future[Report], tuple[Worker, Batch]] = {}
        self._given: dict[Worker, set[Engine]] = {}

    def prepared(
        self, span: SeedRange, target: Target, gpu: Gpu | None, load: Callable[[Engine], Any]
    ) -> Engine:
        """Their engine. So "kernel" refuses, and "auto" warns, before anything runs."""
        job = span.job
        first = [] if span.t or job.first_pass is None else [(job.first_pass, 0)]
        for setup, history in (*first, (job.setup, job.history)):
            engine = setup.engine(target.engine, history, gpu)
            if engine not in self._engines:
                self._engines.add(engine)
                self._tell(job, choice.warning(engine.fallback))
                load(engine)
        self._tell(job, forecast.warning(target.cpu_reason))
        return engine

    def _tell(self, job: Job, warning: str) -> None:
        if warning and warning not in self._told:
            self._told.add(warning)
            warn(f"{job.run.learner} {warning}")

    def do(
        self,
        batches: list[Batch],
        hired: contextlib.AbstractContextManager[list[Worker]],
        advance: Callable[[float], None],
    ) -> None:
        """`advance` is given the estimated seconds of work in each task as it ends."""
        self._waiting = list(batches)
        try:
            with interrupts.cancelling(), hired as workers:
                self._given = {worker: set() for worker in workers}
                for worker in workers:
                    self._assign(worker)
                while self._running:
                    workers[0].require_open()
                    for future in wait(self._running, 1, FIRST_COMPLETED).done:
                        worker, batch = self._running.pop(future)
                        before, goes_on = batch.seconds_left, self._collect(future, worker, batch)
                        self._save(batch, now=not goes_on)
                        advance(before - batch.seconds_left * goes_on)
                        self._assign(worker, batch if goes_on else None)
        except BaseException:
            self._abandon(batches)
            raise

    def _assign(self, worker: Worker, batch: Batch | None = None) -> None:
        if batch is None and self._waiting:
            batch = self._take(worker)
        if batch is not None:
            worker.require_open()
            place = worker
            if batch.job.local_only and worker.gets_copies:
                self.ran_locally |= dict.fromkeys(span.job for span in batch.spans)
                place = pool.here
            self._running[place.submit(batch.task(place))] = worker, batch

    def _take(self, worker: Worker) -> Batch:
        """The longest batch. A worker that compiles for itself prefers a program that it has
        compiled, and then one that no other has.
        """
        if not worker.gets_copies:
            return self._waiting.pop(0)
        own, anywhere = self._given[worker], set().union(*self._given.values())
        known = (batch for batch in self._waiting if batch.engine in own)
        fresh = (batch for batch in self._waiting if batch.engine not in anywhere)
        batch = next(known, None) or next(fresh, self._waiting[0])
        self._waiting.remove(batch)
        own.add(batch.engine)
        return batch

    def _collect(self, future: Future[Report], worker: Worker, batch: Batch) -> bool:
        """Take in a task's outcome, and say whether its batch goes on."""
        try:
            report = future.result()
        except NotTheSame as error:
            for span in batch.spans:
                span.job.local_only = str(error)
            return True
        except (Exception, CancelledError) as error:
            if isinstance(error, BrokenExecutor | CancelledError):
                worker.restart()
                batch.deaths += 1
                if batch.deaths < _ATTEMPTS:
                    return True
            self.errors.append(error)
            for span in batch.spans:
                span.job.record.error = f"{type(error).__name__}: {error}"
            return False
        batch.absorb(report)
        self._tell(batch.job, report.warning)
        return not batch.finished

    def _save(self, batch: Batch, now: bool) -> None:
        if self.store is not None:
            batch.save(self.store, now)

    def _abandon(self, batches: list[Batch]) -> None:
        """Stop the workers, and store what the batches have so far. Threads have ended already."""
        for future, (worker, batch) in self._running.items():
            if worker.stop is not None and future.done() and future.exception() is None:
                batch.absorb(future.result())
            elif not worker.is_closed:
                future.cancel()
        for worker in self._given:
            worker.restart()
        with contextlib.suppress(OSError):  # a full disk may be the very cause
            for batch in batches:
                self._save(batch, now=True)


@contextlib.contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """SIGTERM, as a scheduler sends it, unwinds like Ctrl-C, unless the user handles it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
