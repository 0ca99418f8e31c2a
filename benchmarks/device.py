"""Seed-rounds a second on whatever device JAX finds, with the regrets checked against the CPU's."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

import jaxbandits as jb
from benchmarks.common import RATES, cell, pace, report

LEARNERS = [jb.learners.CO2FTRL(**RATES), jb.learners.Exp3Tensor(**RATES)]
CHECKED_SEEDS, CHECKED_HORIZON = 256, 2000


def regrets(sizes: list[int], on_cpu: bool = False) -> Float[np.ndarray, "learner seed"]:
    if on_cpu:
        jax.config.update("jax_platforms", "cpu")
    env = cell(*sizes)
    result = jb.simulate(env, LEARNERS, horizon=CHECKED_HORIZON, seeds=CHECKED_SEEDS, workers=1)
    return result.regret.values[..., -1]


def agreement(sizes: list[int]) -> list[dict[str, Any]]:
    """Rounding can change a seed's path, so the means are compared, within four standard errors."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        on_cpu = pool.submit(regrets, sizes, on_cpu=True).result()
    rows = []
    for learner, here, there in zip(LEARNERS, regrets(sizes), on_cpu, strict=True):
        slack = 4 * np.std(here - there, ddof=1) / CHECKED_SEEDS**0.5 + 1e-4 * abs(there.mean())
        rows.append(
            {
                "learner": learner.name,
                "regret": here.mean(),
                "on the CPU": there.mean(),
                "seeds that match": int(np.isclose(here, there, rtol=1e-4).sum()),
                "agrees": bool(abs(here.mean() - there.mean()) <= slack),
            }
        )
    return rows


def throughput(sizes: list[int], seeds: int) -> dict[str, Any]:
    env = cell(*sizes)

    def millions(learner: jb.learners.Learner) -> float:
        def run(horizon: int) -> None:
            jb.simulate(env, learner, horizon=horizon, seeds=seeds, record=1, progress=False)

        # With fewer rounds, setting up many batches would be all that is timed.
        return 1 / pace(run, seeds, least=6, horizon=500).microseconds

    return {"seeds": seeds} | {f"{one.name}, millions a second": millions(one) for one in LEARNERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", type=int, nargs=4, default=[5, 2, 5, 2], metavar=tuple("dsKm"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 100, 1000, 10_000, 100_000])
    options = parser.parse_args()
    report("device_check", checked := agreement(options.cell))
    if not all(row["agrees"] for row in checked):
        sys.exit("The regrets on this device differ from the CPU's.")
    report("device", [throughput(options.cell, seeds) for seeds in options.seeds])


if __name__ == "__main__":
    main()
