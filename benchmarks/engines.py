"""The kernel beside XLA, on all cores, and which of them "auto" takes."""

from typing import Any

import jaxbandits as jb
from benchmarks import large_jobs as jobs
from benchmarks.common import report, simulated
from jaxbandits.learners import CO2FTRL, Exp3Tensor

JOBS = {
    "UCB1, 10 arms, 128 seeds": (jobs.arms, 10, 128),
    "A learner with eigh, d = 5, 128 seeds": (jobs.spectral, 5, 128),
    "A learner with eigh, d = 50, 4 seeds": (jobs.spectral, 50, 4),
    "LinUCB, d = 1,000, 1 seed": (jobs.linucb, 1000, 1),
    "OFUL, 2,000 fresh arms, d = 300, 1 seed": (jobs.oful, 2000, 300, 1, True),
    "OFUL, 2,000 fresh arms, d = 600, 1 seed": (jobs.oful, 2000, 600, 1, True),
    "A 784-512-10 network with Adam, 2 seeds": (jobs.network, 784, 512, 2),
    "CO2-FTRL, d = K = 32, 500 contexts, 16 seeds": (jobs.dense, CO2FTRL, 32, 32, 4, 500, 16),
    "Exp3-Tensor, the same": (jobs.dense, Exp3Tensor, 32, 32, 4, 500, 16),
    "CO2-FTRL, d = 100, K = 14, 2,400 contexts, 16 seeds": (
        jobs.dense,
        CO2FTRL,
        100,
        14,
        2,
        2400,
        16,
    ),
    "The same, 1 seed": (jobs.dense, CO2FTRL, 100, 14, 2, 2400, 1),
}


def compared(name: str, make: Any, *sizes: Any) -> dict[str, Any]:
    env, learner, seeds, _ = make(*sizes)
    options = {"seeds": seeds, "workers": None}
    times = {
        engine: simulated(env, learner, 0.5, engine=engine, **options).microseconds
        for engine in ("kernel", "xla")
    }
    taken = jb.simulate(env, learner, horizon=1, precision="float32", **options).runs[0].engine
    return (
        {"job": name}
        | times
        | {"auto": taken, "over the better": times[taken] / min(times.values())}
    )


if __name__ == "__main__":
    report("engines", [compared(name, *job) for name, job in JOBS.items()])
