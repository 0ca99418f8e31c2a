"""What the benchmarks share: one core, a clock, the paper's cells, and a place for the results."""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits.results import records, tables

OUT = Path("results") / "benchmarks"
SEEDS = 128
RATES = {"eta": 3e-3, "gamma": 3e-3}  # about 1/√T at the paper's horizon

warnings.simplefilter("ignore", jb.AssumptionWarning)


def use_one_core() -> None:
    """Call this before JAX starts. Only Linux can pin a process; elsewhere, threads may help."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def cell(d: int, s: int, K: int, m: int) -> jb.Environment:
    losses = jb.losses.RandomBernoulli(d, K, m).instance(0)
    return jb.Environment(jb.contexts.MHot(d, s), jb.actions.MSets(K, m), losses)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Pace(NamedTuple):
    """The seconds of a first call of one round, and the microseconds of a warm seed-round."""

    first_call: float
    microseconds: float


def pace(run: Callable[[int], Any], seeds: int, least: float = 1.5, horizon: int = 4) -> Pace:
    """Lengthens `run(horizon)` until it takes `least` seconds, and keeps the best of three."""
    first_call = seconds(lambda: run(1))
    while (taken := seconds(lambda horizon=horizon: run(horizon))) < least:
        horizon = int(horizon * min(8, 1.3 * least / taken)) + 1
    best = min(taken, *(seconds(lambda: run(horizon)) for _ in range(2)))
    return Pace(first_call, 1e6 * best / horizon / seeds)


def simulated(env: jb.Environment, learner: jb.learners.Learner, seeds: int = SEEDS) -> Pace:
    """The pace of whole calls of `jb.simulate` in this process."""
    options: dict[str, Any] = {"seeds": seeds, "workers": 1, "progress": False}
    return pace(lambda horizon: jb.simulate(env, learner, horizon=horizon, **options), seeds)


def report(name: str, rows: list[dict[str, Any]], figure: Figure | None = None) -> None:
    """Print the rows, and write them and any figure under `OUT`."""
    table = pd.DataFrame(rows)
    shown = table.map(lambda x: f"{float(f'{x:.3g}'):,.10g}" if isinstance(x, float) else x)
    print(f"\n{name}: {records.machine()}\n\n{tables.render(shown.replace('nan', ''), 'markdown')}")
    OUT.mkdir(parents=True, exist_ok=True)
    table.to_csv(OUT / f"{name}.csv", index=False)
    if figure is not None:
        figure.savefig(OUT / f"{name}.png", dpi=130)
