"""What an experiment will cost on this machine.

Hosts differ threefold, and many loops run for as long as their data says. So the largest programs
are timed for a moment, and the others are judged by their sizes beside those.
"""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.engine import llvm
from jaxbandits.experiments.experiment import Experiment
from jaxbandits.kernels.host import on_host
from jaxbandits.runner import forecast
from jaxbandits.runner.jobs import Job
from jaxbandits.runner.program import Program
from jaxbandits.runner.study import Study

_PROCESS_BYTES = 450 * 2**20  # Python, JAX and the compiled programs
_TIMED_SECONDS, _ALL_TIMED_SECONDS = 0.05, 3  # for one program's rounds, and with compiling for all
_COMPILING, _REPORTING = 6, 1.5  # as multiples of the time to trace, and of the time to start


class Cost(NamedTuple):
    """For CPU workers, and good to a factor of about two."""

    runs: int
    programs: int
    seed_rounds: int
    seconds: float
    bytes: int


@on_host()
def cost(experiment: Experiment, workers: int) -> Cost:
    """It takes this process to have just started, and loaded the experiment."""
    starting = time.process_time()
    jobs = [job for study in experiment.studies() for job in _every_job(study)]
    programs: dict[Program, list[Job]] = defaultdict(list)
    for job in jobs:
        programs[job.setup.program].append(job)
    guesses = {program: _guessed_seconds(own[0]) for program, own in programs.items()}
    tracing = time.process_time() - starting
    rounds = {program: sum(map(_seed_rounds, own)) for program, own in programs.items()}
    timed, deadline = {}, time.perf_counter() + _ALL_TIMED_SECONDS
    for program in sorted(programs, key=lambda one: -guesses[one] * rounds[one]):
        if time.perf_counter() < deadline:
            lanes = sum(len(job.seeds) for job in programs[program])
            timed[program] = _timed_seconds(programs[program][0], math.ceil(lanes / workers))
    scale = float(np.median([seconds / guesses[program] for program, seconds in timed.items()]))
    each = {program: timed.get(program, scale * guesses[program]) for program in programs}
    playing = sum(each[program] * rounds[program] for program in programs)
    longest = max(each[job.setup.program] * job.horizon for job in jobs)
    # Workers are threads, unless a learner in Python holds the GIL.
    processes = 1 + workers * any(job.setup.python_seconds for job in jobs)
    return Cost(
        len(jobs),
        len(programs),
        sum(job.horizon * len(job.seeds) for job in jobs),
        (1 + _REPORTING) * starting + _COMPILING * tracing + max(playing / workers, longest),
        2 * sum(study.result_bytes for study in experiment.studies())
        + processes * _PROCESS_BYTES
        + workers * max(job.size * job.footprint.seed_bytes for job in jobs),
    )


def _every_job(study: Study) -> Iterator[Job]:
    """A search's first settings stand in for its later ones."""
    for label, size in study.lineup.sizes.items():
        own = (job for job in study.jobs if job.run.learner == label)
        yield from itertools.islice(itertools.cycle(own), size)


def _seed_rounds(job: Job) -> int:
    """With those of a first pass, where the learner plays that too."""
    return job.horizon * len(job.seeds) * (1 + (job.first_pass is job.setup))


def _guessed_seconds(job: Job) -> float:
    work = forecast.Work(job.setup.program, job.size, job.horizon, job.turns)
    return forecast.core_seconds(work) + job.setup.python_seconds


def _timed_seconds(job: Job, lanes: int) -> float:
    """Of a seed's round, among the first rounds of so many seeds, or of a vector of them."""
    seeds = np.arange(min(lanes, llvm.LANES()), dtype=np.uint32)
    setup = job.setup.side_by_side([job.setup], [len(seeds)])
    with (
        jax.enable_x64(setup.program.x64),
        setup.engine("auto", 0).playing(setup.data, seeds) as playing,
    ):
        carry, t, seconds, paces = playing.start(), 0, 0.0, []
        while seconds < _TIMED_SECONDS and t < job.horizon:
            stop, began = min(2 * t + 1, job.horizon), time.perf_counter()
            carry = jax.block_until_ready(playing.advance(carry, np.array([t, stop])).carry)
            seconds = time.perf_counter() - began
            paces.append(seconds / (stop - t))
            t = stop
    return min(paces[-2:]) / len(seeds)
