"""What an experiment will cost, judged from the traces of its rounds."""

from typing import NamedTuple

from jaxbandits.experiments.experiment import Experiment

COMPILE_SECONDS = 1.0
_PROCESS_BYTES = 450 * 2**20  # Python, JAX and the compiled programs


class Cost(NamedTuple):
    """For CPU workers, and good to a factor of about three."""

    runs: int
    programs: int
    seed_rounds: int
    seconds: float
    bytes: int


def cost(experiment: Experiment, workers: int) -> Cost:
    jobs = [job for study in experiment.studies() for job in study.jobs]
    programs = len({job.setup.program for job in jobs})
    batch_seconds = [job.horizon * job.round_seconds(job.size) for job in jobs]
    total = sum(seconds * job.batches for seconds, job in zip(batch_seconds, jobs, strict=True))
    batch_bytes = max(job.size * job.footprint.seed_bytes for job in jobs)
    # Workers are threads, unless a learner in Python holds the GIL.
    processes = 1 + workers * any(job.setup.python_seconds for job in jobs)
    return Cost(
        len(jobs),
        programs,
        sum(job.horizon * len(job.seeds) for job in jobs),
        max((total + COMPILE_SECONDS * programs) / workers, max(batch_seconds) + COMPILE_SECONDS),
        2 * sum(study.result_bytes for study in experiment.studies())
        + processes * _PROCESS_BYTES
        + workers * batch_bytes,
    )
