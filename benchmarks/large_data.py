"""The time and memory that tables and road networks of the usual benchmarks' sizes take.

The data are made up. Each case runs in a process of its own.
"""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks.common import peak_mebibytes, report, seconds

L = jb.learners
SIZES = {"Covertype": (581_012, 54, 7), "MNIST": (70_000, 784, 10)}
SIDE = 101  # a grid of two-way streets, with 40,400 links
HORIZON, SEEDS = 20, 4


def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    (rows, d, K), rng = SIZES[name], np.random.default_rng(0)
    features = rng.integers(256, size=(rows, d), dtype=np.uint8).astype(float)
    return features, features[:, :K].argmax(1)


def write(folder: Path) -> None:
    for name in SIZES:
        np.savetxt(folder / f"{name}.csv", np.column_stack(table(name)), "%d", ",")
    nodes, rng = np.arange(1, SIDE**2 + 1).reshape(SIDE, SIDE), np.random.default_rng(0)
    ends = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    pairs = np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in ends])
    links = [
        f"{u} {v} 900 1 {rng.uniform(1, 2):.3f} 0.15 4 ;" for u, v in [*pairs, *pairs[:, ::-1]]
    ]
    (folder / "net.tntp").write_text("\n".join([f"<NUMBER OF LINKS> {len(links)}", *links]))


def measured(name: str, source: str, folder: Path) -> dict[str, Any]:
    before, size, learner, envs = peak_mebibytes(), np.nan, L.LinUCB(), []
    load: Callable[[], jb.Environment]
    if name not in SIZES:
        load, learner = lambda: jb.data.from_tntp(folder / "net.tntp", 1, SIDE**2), L.CombTS()
    elif source == "file":
        last = str(SIZES[name][1] + 1)
        load = lambda: jb.data.from_csv(folder / f"{name}.csv", labels=last, header=False)  # noqa: E731
    else:
        given = table(name)
        load = lambda: jb.data.from_labels(*given)  # noqa: E731
    if name in SIZES:
        size = 8 * SIZES[name][0] * SIZES[name][1] / 2**20
    loading = seconds(lambda: envs.append(load()))
    loaded = peak_mebibytes() - before
    options: dict[str, Any] = {"horizon": HORIZON, "seeds": SEEDS, "progress": False}
    return {
        "data": f"{name} ({source})",
        "MiB in float64": size,
        "seconds to load": loading,
        "peak MiB, loading": loaded,
        "learner": learner.name,
        "seconds to run": seconds(lambda: jb.simulate(envs[0], learner, **options)),
        "peak MiB": peak_mebibytes() - before,
    }


def main() -> None:
    cases = [(name, source) for name in SIZES for source in ("array", "file")] + [("Roads", "file")]
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        pool.submit(write, Path(folder)).result()
        report("large_data", [pool.submit(measured, *one, Path(folder)).result() for one in cases])


if __name__ == "__main__":
    main()
