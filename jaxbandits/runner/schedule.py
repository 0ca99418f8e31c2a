"""Hands units to workers until every job is done."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import jax
import loky
from rich import progress as bars
from rich.console import Console

from jaxbandits import checks
from jaxbandits.runner import tasks
from jaxbandits.runner import workers as pool
from jaxbandits.runner.jobs import Job, Unit
from jaxbandits.runner.workers import Worker

MOST_WORKERS = 1024
_COMPILE_SECONDS = 1.0
_SECONDS_WORTH_A_WORKER = 3.0  # about what one costs to start


def run(jobs: Sequence[Job], workers: int | None, progress: bool | None) -> None:
    """Fill the jobs' arrays."""
    units = [unit for job in jobs for unit in job.units()]
    units.sort(key=lambda unit: -unit.seconds_left)
    crew = pool.local_workers(_worker_count(units, workers))
    console = Console(stderr=True)
    shown = (console.is_terminal or console.is_jupyter) if progress is None else progress
    columns = (*bars.Progress.get_default_columns(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console, disable=not shown) as bar:
        line = bar.add_task("Simulating", total=sum(unit.seconds_left for unit in units))
        try:
            for seconds in _work(units, crew):
                bar.advance(line, seconds)
        except BaseException:
            pool.stop_processes()
            raise
        bar.update(line, total=1, completed=1)


def _work(waiting: list[Unit], crew: list[Worker]) -> Any:
    """Yields the estimated seconds of work in each task as it ends."""
    running: dict[Future[tasks.Report], tuple[Worker, Unit]] = {}

    def assign(worker: Worker, unit: Unit | None = None) -> None:
        if unit is None and waiting:
            unit = _take(waiting, worker, crew)
        if unit is not None:
            running[worker.executor.submit(tasks.perform, unit.task())] = worker, unit

    for worker in crew:
        assign(worker)
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            worker, unit = running.pop(future)
            before = unit.seconds_left
            unit.absorb(future.result())
            yield before - unit.seconds_left
            assign(worker, None if unit.finished else unit)


def _take(waiting: list[Unit], worker: Worker, crew: list[Worker]) -> Unit:
    """The longest unit that this worker has compiled, or else that no other has, or else any."""
    elsewhere = set().union(*(other.compiled for other in crew))
    known = (unit for unit in waiting if _code(unit) in worker.compiled)
    fresh = (unit for unit in waiting if _code(unit) not in elsewhere)
    unit = next(known, None) or next(fresh, waiting[0])
    waiting.remove(unit)
    worker.compiled.add(_code(unit))
    return unit


def _code(unit: Unit) -> int:
    return hash((unit.job.program_hash, unit.size, unit.job.keep_history))


def _worker_count(units: list[Unit], asked: int | None) -> int:
    if asked is not None:
        return min(checks.whole_number("workers", asked, 1, MOST_WORKERS), len(units))
    if jax.default_backend() != "cpu":
        return 1
    uncompiled = {_code(unit) for unit in units} - pool.local_workers(1)[0].compiled
    seconds = sum(unit.seconds_left for unit in units) + _COMPILE_SECONDS * len(uncompiled)
    return max(1, min(loky.cpu_count(), len(units), int(seconds / _SECONDS_WORTH_A_WORKER)))
