"""Where a study runs: what the user asks for, the hardware there, and which seeds go where."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from typing import Any, NamedTuple

from jaxbandits.engine import choice, devices, on_gpu
from jaxbandits.engine.devices import Gpu, Hardware
from jaxbandits.results.store import Store
from jaxbandits.runner import batches, forecast
from jaxbandits.runner import workers as pool
from jaxbandits.runner.forecast import Target, Work
from jaxbandits.runner.jobs import Job, SeedRange
from jaxbandits.support import checks

MOST_WORKERS = 10_000
_QUEUE = 256  # tasks in an executor's hands, unless `workers` says otherwise


class Placement(NamedTuple):
    """Where a study runs and is kept: the arguments of `simulate` with these names."""

    workers: int | None = None
    executor: Executor | None = None
    store: Store | None = None
    shard: tuple[int, int] | None = None
    progress: bool | None = None
    engine: choice.Request = "auto"
    device: devices.Request = "auto"

    def check(self) -> None:
        choice.checked(self.engine)
        devices.checked(self.device)
        if self.workers is not None:
            checks.whole_number("workers", self.workers, 1, MOST_WORKERS)
        if self.executor is not None:
            pool.slots(self.executor, 0)
        if self.shard is not None:
            is_pair = isinstance(self.shard, tuple | list) and len(self.shard) == 2
            if self.store is None or not is_pair:
                raise ValueError(
                    "shard must be a pair (i, n), and needs a store in which the shards meet."
                )
            count = checks.whole_number("The n of shard", self.shard[1])
            checks.whole_number("The i of shard", self.shard[0], 0, count - 1)

        if self.executor is None and self.device != "auto":
            self.hardware()

    def hardware(self) -> Hardware:
        """That of the machine which will do the work. Of an executor's, one speaks for all."""
        survey = functools.partial(devices.survey, wanted := devices.requested(self.device))
        if self.executor is None:
            found = survey()
            count = self.workers or MOST_WORKERS
            return found._replace(cores=min(found.cores, count), gpus=min(found.gpus, count))
        (worker,) = pool.slots(self.executor, 1)
        try:
            found = worker.answer(survey)
        except (BrokenExecutor, CancelledError):  # its tasks will fail too, and be reported
            return devices.survey(wanted._replace(device="auto"))
        if not (threads := [1] * self.workers if self.workers else worker.fellows()):
            return found
        return found._replace(cores=sum(threads), gpus=len(threads) * bool(found.gpus))

    def worker_count(self, hardware: Hardware, uses_gpus: bool) -> int:
        if self.workers is not None:
            return int(self.workers)
        if self.executor is not None:
            return _QUEUE
        return max(hardware.cores, hardware.cpus, on_gpu.THREADS * hardware.gpus * uses_gpus)


def targets(spans: Sequence[SeedRange], hardware: Hardware, engine: choice.Request) -> list[Target]:
    """Seeds that can share a batch are judged together. A learner in Python stays on the CPU."""
    found = dict.fromkeys(spans, Target("cpu", engine))
    groups: dict[Any, list[SeedRange]] = defaultdict(list)
    for span in spans:
        if hardware.gpus and not span.job.setup.python_seconds:
            groups[batches.alike(span)].append(span)
    for group in groups.values():
        job, lanes = group[0].job, sum(len(span.places) for span in group)
        t = group[0].t
        work = Work(job.setup.program, lanes, job.horizon - t, job.turns, len(group) if t else None)
        target = forecast.target(work, hardware, engine, functools.partial(_fallback, job))
        found |= dict.fromkeys(group, target)
    return list(found.values())


def _fallback(job: Job, gpu: Gpu | None) -> str:
    return job.setup.engine("auto", job.history, gpu).fallback
