"""How time and memory grow with each size, on one core. Each peak has a fresh process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxbandits as jb
from benchmarks.common import RATES, peak_mebibytes, report, seconds, use_one_core
from jaxbandits.plots import looks, style

BASE = {"T": 10_000, "seeds": 128, "d": 4, "K": 4, "contexts": 64}
SWEEPS = {
    "T": [10_000, 100_000, 1_000_000],
    "seeds": [128, 1280, 12_800],
    "d": [4, 8, 16, 32],
    "K": [4, 16, 64],
    "contexts": [64, 256, 1024],
}


def measure(T: int, seeds: int, d: int, K: int, contexts: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    env = jb.Environment(
        jb.contexts.Finite(rng.dirichlet(np.ones(d), contexts)),
        jb.actions.MSets(K, 2),
        jb.losses.Bernoulli(rng.random((d, K))),
    )

    def run(horizon: int) -> None:
        options = {"seeds": seeds, "workers": 1, "progress": False, "precision": "float32"}
        jb.simulate(env, jb.learners.CO2FTRL(**RATES), horizon=horizon, **options)

    run(1)
    return {"seconds": seconds(lambda: run(T)), "peak MiB": peak_mebibytes()}


def table_seconds(rows: int, is_changing: bool) -> float:
    """LinUCB for 1,000 rounds and 32 seeds, with 10 features and 10 arms."""
    rng = np.random.default_rng(0)
    thetas, contexts = rng.random((2, 10, 10)), jb.contexts.Finite(rng.dirichlet(np.ones(10), rows))
    losses = (
        jb.losses.Switching(thetas, 500, noise=0.1)
        if is_changing
        else jb.losses.Linear(thetas[0], 0.1)
    )
    env = jb.Environment(contexts, jb.actions.Arms(10), losses)
    options = {"horizon": 1000, "seeds": 32, "workers": 1, "progress": False}
    return min(seconds(lambda: jb.simulate(env, jb.learners.LinUCB(), **options)) for _ in range(5))


def many_arms_mebibytes() -> float:
    """Exp3 for 20 rounds and 32 seeds."""
    env = jb.instances.bernoulli_arms(np.linspace(0.2, 0.8, 10_000))
    jb.simulate(env, jb.learners.Exp3(), horizon=20, seeds=32, workers=1, progress=False)
    return peak_mebibytes()


def chart(table: pd.DataFrame) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    panels = figure.subplots(2, len(SWEEPS), sharex="col", sharey="row")
    for column, (size, rows) in zip(panels.T, table.groupby("size", sort=False), strict=True):
        for ax, name in zip(column, ("seconds", "peak MiB"), strict=True):
            style.axes_or_new(ax).plot(rows["value"], rows[name], **looks.of([name], [name])[name])
            ax.set(xscale="log", xlabel=size, ylabel=name)
            ax.set_xticks(rows["value"], [f"{value:,}" for value in rows["value"]], fontsize=8)
            ax.minorticks_off()
            ax.label_outer()
    panels[0, 0].set_yscale("log")
    style.plain_log_ticks(panels[0, 0].yaxis)
    panels[1, 0].set_ylim(0, 1.1 * table["peak MiB"].max())
    return figure


if __name__ == "__main__":
    use_one_core()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        rows = [
            {"size": size, "value": value} | pool.submit(measure, **BASE | {size: value}).result()
            for size, values in SWEEPS.items()
            for value in values
        ]
        peak = pool.submit(many_arms_mebibytes).result()
    report("scaling", rows, chart(pd.DataFrame(rows)))
    report("many_arms", [{"arms": 10_000, "peak MiB": peak}])
    tables = [
        {"losses": name} | {f"{n:,} rows, s": table_seconds(n, is_changing) for n in (500, 50_000)}
        for name, is_changing in (("stationary", False), ("changing", True))
    ]
    report("table_rows", tables)
