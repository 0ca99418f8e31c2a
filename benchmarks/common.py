"""What the benchmarks share: one core, a clock, the paper's cells, and a place for the results.

`releases` imports it under earlier releases too, so all but `report` keeps to their public names.
"""

import inspect
import os
import resource
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jaxbandits as jb

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUT = Path("results") / "benchmarks"
SEEDS = 128
CELLS = [(3, 1, 3, 1), (5, 2, 5, 2), (12, 3, 8, 3)]
LEARNERS = {"CO2-FTRL": "CO2FTRL", "Exp3-Tensor": "Exp3Tensor"}
RATES = {"eta": 3e-3, "gamma": 3e-3}  # about 1/√T at the paper's horizon

warnings.simplefilter("ignore", jb.AssumptionWarning)


def use_one_core() -> None:
    """Call this before JAX starts. Only Linux can pin a process; elsewhere, threads may help."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def without_avx512() -> None:
    """Holds the kernel to AVX2, as many laptops are. NumPy and XLA may still use AVX-512."""
    from jaxbandits.engine.llvm import cpu

    host = cpu.host()
    features = [f"-{one[1:]}" if "avx512" in one else one for one in host.features.split(",")]
    held = host._replace(features=",".join(features))
    cpu.host = lambda: held  # type: ignore[assignment]


def compile_afresh() -> None:
    """So that a first call is not served by the kernels that an earlier run left on disk."""
    os.environ["JAXBANDITS_CACHE"] = "off"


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


def simulated(
    env: jb.Environment, learner: jb.learners.Learner, least: float = 1.5, **options: Any
) -> Pace:
    """The pace of whole calls of `jb.simulate`, by default on one worker and in float32."""
    options = {"seeds": SEEDS, "workers": 1, "progress": False} | options
    if "precision" in inspect.signature(jb.simulate).parameters:
        options.setdefault("precision", "float32")  # however long `pace` makes the horizon

    def run(horizon: int) -> None:
        jb.simulate(env, learner, horizon=horizon, **options)

    return pace(run, options["seeds"], least)


def peak_mebibytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, ru_maxrss starts from the peak of the parent process.
    return int(Path("/proc/self/status").read_text("utf-8").split("VmHWM:")[1].split()[0]) / 2**10


OUTSIDE_HELP = (
    "Another program, whose output starts with its nanoseconds a seed-round. It may use "
    "{learner}, {d}, {s}, {K}, {m}, {eta}, {gamma}, {horizon} and {seeds}."
)


def outside_microseconds(command: str, name: str, sizes: tuple[int, ...], rounds: float) -> float:
    """The best of three runs of so many seed-rounds. See `OUTSIDE_HELP`."""
    values = dict(zip("dsKm", sizes, strict=True)) | RATES
    horizon = max(1, int(rounds / SEEDS))
    words = shlex.split(command.format(learner=name, horizon=horizon, seeds=SEEDS, **values))
    return min(float(subprocess.check_output(words).split()[0]) for _ in range(3)) / 1000


def report(name: str, rows: list[dict[str, Any]], figure: "Figure | None" = None) -> str:
    """Print the rows, and write them and any figure under `OUT`. Returns what it printed."""
    import pandas as pd

    from jaxbandits.results import records, tables

    table = pd.DataFrame(rows)
    shown = table.map(lambda x: f"{float(f'{x:.3g}'):,.10g}" if isinstance(x, float) else x)
    text = f"{name}: {records.machine()}\n\n{tables.render(shown.replace('nan', ''), 'markdown')}"
    print(f"\n{text}", flush=True)
    OUT.mkdir(parents=True, exist_ok=True)
    table.to_csv(OUT / f"{name}.csv", index=False)
    if figure is not None:
        figure.savefig(OUT / f"{name}.png", dpi=130)
    return text
