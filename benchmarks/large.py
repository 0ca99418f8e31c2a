"""Large rounds beside the faster of NumPy and plain JAX, on one core."""

import argparse
from typing import Any

import threadpoolctl
from scipy import stats

from benchmarks import large_jobs as jobs
from benchmarks.common import pace, report, simulated, use_one_core, without_avx512

EIGHT = {
    "UCB1, 1,000 arms, 64 seeds": (jobs.arms, 1000, 64),
    "Thompson, 1,000 arms, 64 seeds": (jobs.arms, 1000, 64, True),
    "OFUL, 1,000 fixed arms, d = 20, 32 seeds": (jobs.oful, 1000, 20, 32),
    "OFUL, 100 fresh arms, d = 20, 32 seeds": (jobs.oful, 100, 20, 32, True),
    "LinUCB, d = 200, 16 seeds": (jobs.linucb, 200, 16),
    "LinUCB, d = 200, 1 seed": (jobs.linucb, 200, 1),
    "A 50-100-10 network with Adam, 8 seeds": (jobs.network, 50, 100, 8),
    "GP-UCB, 200 points, 16 seeds": (jobs.gaussian_process, 200, 16),
}
OTHER_SIZES = {
    "UCB1, 100 arms, 1 seed": (jobs.arms, 100, 1),
    "UCB1, 300 arms, 256 seeds": (jobs.arms, 300, 256),
    "UCB1, 10,000 arms, 4 seeds": (jobs.arms, 10_000, 4),
    "Thompson, 200 arms, 3 seeds": (jobs.arms, 200, 3, True),
    "OFUL, 5,000 fixed arms, d = 8, 2 seeds": (jobs.oful, 5000, 8, 2),
    "OFUL, 500 fresh arms, d = 50, 5 seeds": (jobs.oful, 500, 50, 5, True),
    "LinUCB, d = 20, 1 seed": (jobs.linucb, 20, 1),
    "LinUCB, d = 64, 40 seeds": (jobs.linucb, 64, 40),
    "LinUCB, d = 500, 2 seeds": (jobs.linucb, 500, 2),
    "A 20-32-10 network with Adam, 1 seed": (jobs.network, 20, 32, 1),
    "A 200-300-10 network with Adam, 4 seeds": (jobs.network, 200, 300, 4),
    "GP-UCB, 50 points, 100 seeds": (jobs.gaussian_process, 50, 100),
    "GP-UCB, 700 points, 1 seed": (jobs.gaussian_process, 700, 1),
}


def compared(name: str, make: Any, *sizes: Any) -> dict[str, Any]:
    job = make(*sizes)
    ours = simulated(job.env, job.learner, least=0.6, seeds=job.seeds).microseconds
    peers = {peer: pace(run, job.seeds, 0.3).microseconds for peer, run in job.peers.items()}
    return {"job": name, "ours, µs": ours} | peers | {"gain": min(peers.values()) / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help=without_avx512.__doc__)
    if parser.parse_args().avx2:
        without_avx512()
    use_one_core()
    threadpoolctl.threadpool_limits(1)
    for title, table in (("large", EIGHT), ("other_sizes", OTHER_SIZES)):
        rows = [compared(name, *job) for name, job in table.items()]
        mean = {"job": "geometric mean", "gain": stats.gmean([row["gain"] for row in rows])}
        report(title, [*rows, mean])


if __name__ == "__main__":
    main()
