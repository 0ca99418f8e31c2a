"""This checkout beside an earlier release. Each figure is measured for one and then the other."""

import argparse
import contextlib
import dataclasses
import functools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import parts
from benchmarks.common import (
    CELLS,
    LEARNERS,
    OUTSIDE_HELP,
    outside_microseconds,
    report,
    seconds,
    use_one_core,
)

ROOT = Path(__file__).resolve().parents[1]
# What the manual of release 0.1.0 advised for speed. It gets them for 128 seeds on one core.
EARLIER_SETTINGS = {
    "XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling",
    "PJRT_NPROC": "1",
}
MICROSECONDS, SECONDS = "µs a seed-round", "s"

Ask = Callable[..., Any]
"""Has a process take one of `measures`, given its name and its arguments."""


class Row(NamedTuple):
    """A figure, with its value for what it is compared with and for this checkout."""

    figure: str
    unit: str
    before: float
    now: float


@dataclasses.dataclass(frozen=True)
class Release:
    checkout: Path
    settings: dict[str, str]

    def environment(self, folder: Path) -> dict[str, str]:
        """The user's, without settings for speed, and with the cache in `folder`."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if name not in EARLIER_SETTINGS and "JAX_COMPILATION_CACHE" not in name
        }
        return kept | {"PYTHONPATH": str(self.checkout), "JAXBANDITS_CACHE": str(folder / "cache")}

    @contextlib.contextmanager
    def process(self, one_core: bool = False, folder: Path | None = None) -> Iterator[Ask]:
        """A fresh one, which starts cold unless the `folder` has been used."""
        with _workplace() if folder is None else contextlib.nullcontext(folder) as folder:
            child = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.measures"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=folder,
                env=self.environment(folder) | (self.settings if one_core else {}),
            )

            def ask(name: str, **arguments: Any) -> Any:
                print(json.dumps([name, arguments]), file=child.stdin, flush=True)
                return json.loads(child.stdout.readline() or "NaN")

            with child:
                if Path(str(found := ask("source"))).parents[:2][-1] != self.checkout:
                    sys.exit(f"{self.checkout} is no checkout of jaxbandits: Python found {found}.")
                if one_core:
                    ask("use_one_core")
                yield ask

    def command(self, *arguments: str) -> float:
        """The seconds of a cold `jaxbandits` command."""
        with _workplace() as folder:
            run = functools.partial(
                subprocess.run, cwd=folder, env=self.environment(folder), stdout=subprocess.DEVNULL
            )
            return seconds(
                lambda: run([sys.executable, "-m", "jaxbandits", *arguments], check=True)
            )


@contextlib.contextmanager
def _workplace() -> Iterator[Path]:
    """An empty folder with these benchmarks, which so come before a checkout's own."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(ROOT / "benchmarks", Path(name) / "benchmarks")
        yield Path(name)


@dataclasses.dataclass(frozen=True)
class Bench:
    """The two releases, and the command's options."""

    before: Release
    now: Release
    options: argparse.Namespace

    def horizon(self, full: int) -> int:
        return max(2, round(full * self.options.scale))

    def least(self, full: float = 0.3) -> float:
        """The seconds that a timed call must last."""
        return full * self.options.scale

    def both(self, measured: Callable[[Release], float]) -> tuple[float, float]:
        return measured(self.before), measured(self.now)

    @contextlib.contextmanager
    def processes(self, one_core: bool = False) -> Iterator[tuple[Ask, Ask]]:
        with self.before.process(one_core) as before, self.now.process(one_core) as now:
            yield before, now

    def paces(
        self, cases: dict[str, dict[str, Any]], seeds: int, engines: tuple[str, ...] = ()
    ) -> Iterator[Row]:
        """In the user's process: there the earlier release has one worker, and this one threads."""
        with self.processes() as (before, now):
            for figure, case in cases.items():
                case = case | {"seeds": seeds, "least": self.least(0.5)}
                earlier = before("microseconds", **case, workers=1)
                current = functools.partial(now, "microseconds", **case, workers=None)
                yield Row(figure, MICROSECONDS, earlier, current())
                for engine in engines:
                    yield Row(f"{figure}, {engine}", MICROSECONDS, earlier, current(engine=engine))


def _with_mean(rows: Iterator[Row], figure: str = "geometric mean") -> Iterator[Row]:
    seen = []
    for row in rows:
        seen.append((row.before, row.now))
        yield row
    yield Row(figure, MICROSECONDS, *map(statistics.geometric_mean, zip(*seen, strict=True)))


def _best_of_three(measured: Callable[[], Any]) -> np.ndarray:
    """Each turn measures all that is compared, so that a busy spell on the host spoils no ratio."""
    return np.min([measured() for _ in range(3)], axis=0)


def _each_learner(label: str, **case: Any) -> dict[str, dict[str, Any]]:
    return {f"{name}, {label}": case | {"kind": kind} for name, kind in LEARNERS.items()}


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    """For the programs that this process starts meanwhile."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    use_one_core()
    yield
    if cores:
        os.sched_setaffinity(0, cores)


def six_points_on_one_core(bench: Bench) -> Iterator[Row]:
    outside = []

    def points(asks: tuple[Ask, Ask]) -> Iterator[Row]:
        for name, kind in LEARNERS.items():
            for sizes in CELLS:
                case = {"env": ["cell", *sizes], "kind": kind, "least": bench.least(0.8)}
                before, now = (ask("microseconds", **case) for ask in asks)
                yield Row(f"{name}, {sizes}", MICROSECONDS, before, now)
                if bench.options.outside and math.isfinite(now):
                    rounds = 1e6 * bench.least() / now
                    with _on_one_core():
                        other = outside_microseconds(bench.options.outside, name, sizes, rounds)
                    outside.append(
                        Row(
                            f"{name}, {sizes}, beside the outside program", MICROSECONDS, other, now
                        )
                    )

    with bench.processes(one_core=True) as asks:
        yield from _with_mean(points(asks))
    if outside:
        yield from _with_mean(iter(outside), "geometric mean, beside the outside program")


def six_points_in_process(bench: Bench) -> Iterator[Row]:
    cases: dict[str, dict[str, Any]] = {}
    for sizes in CELLS:
        cases |= _each_learner(str(sizes), env=["cell", *sizes])
    return _with_mean(bench.paces(cases, seeds=16))


def whole_command(name: str, full_horizon: int, bench: Bench) -> Iterator[Row]:
    shorter = [] if bench.options.scale == 1 else ["--horizon", str(bench.horizon(full_horizon))]
    times = bench.both(lambda release: release.command("run", name, *shorter))
    yield Row(f"jaxbandits run {name}, cold", SECONDS, *times)


def first_plot(bench: Bench) -> Iterator[Row]:
    def taken(release: Release, folder: Path) -> float:
        def work() -> None:
            with release.process(folder=folder) as ask:
                failures.append(ask("plot", horizon=bench.horizon(10_000)))

        failures: list[float | None] = []
        return seconds(work) + (failures[0] or 0)

    def two_visits() -> list[tuple[float, float]]:
        with _workplace() as one, _workplace() as other:
            return [(taken(bench.before, one), taken(bench.now, other)) for _ in range(2)]

    for visit, times in zip(("cold", "second time"), _best_of_three(two_visits), strict=True):
        yield Row(f"a fresh process to a plot of five learners, {visit}", SECONDS, *times)


def edited_learner(bench: Bench) -> Iterator[Row]:
    with bench.processes() as asks:
        for method in ("act", "update"):
            times = (ask("edit", method=method, horizon=bench.horizon(2000)) for ask in asks)
            yield Row(f"a run after an edit to {method}", SECONDS, *times)


def resampling(bench: Bench) -> Iterator[Row]:
    cases = _each_learner("MGR(500), 8 seeds", env=["cell", 8, 2, 8, 3], estimator="MGR(500)")
    return bench.paces(cases, seeds=8)


def routing(bench: Bench) -> Iterator[Row]:
    return bench.paces(_each_learner("routing, 16 seeds", env=["routing", 4, 4, 3]), seeds=16)


def tuning(name: str, bench: Bench) -> Iterator[Row]:
    with bench.processes() as asks:
        times = (ask("tune", kind=LEARNERS[name], horizon=bench.horizon(5000)) for ask in asks)
        yield Row(f"{name}, with compiling", SECONDS, *times)


def every_learner(bench: Bench) -> Iterator[Row]:
    with bench.processes(one_core=True) as asks:
        for number, learner in enumerate(parts.first_learners()):
            times = (ask("listed_learner", number=number, least=bench.least()) for ask in asks)
            yield Row(learner.name, MICROSECONDS, *times)


def every_estimator(bench: Bench) -> Iterator[Row]:
    with bench.processes(one_core=True) as asks:
        for estimator in ("Exact", "PlugIn", "MGR(500)"):
            cases = _each_learner(estimator, env=["cell", 8, 2, 8, 3], estimator=estimator)
            for figure, case in cases.items():
                times = (ask("microseconds", **case, least=bench.least()) for ask in asks)
                yield Row(figure, MICROSECONDS, *times)


def psi_solve(bench: Bench) -> Iterator[Row]:
    with bench.processes(one_core=True) as asks:
        both = _best_of_three(lambda: [np.broadcast_to(ask("psi"), 2) for ask in asks])
        for route, *times in zip(("conjugate gradients", "Cholesky"), *both, strict=True):
            yield Row(f"solve_psi by {route}", "ms", *times)


def gradients(bench: Bench) -> Iterator[Row]:
    with bench.processes() as asks:
        for rule in ("value", "tangent", "differences"):
            for figure, case in _each_learner(rule, rule=rule, horizon=bench.horizon(5000)).items():
                yield Row(figure, SECONDS, *(ask("gradient", **case) for ask in asks))


def large_problems(bench: Bench) -> Iterator[Row]:
    cases = _each_learner("d = K = 32", env=["dense", 32, 32, 4, 500])
    if data := bench.options.data:
        env = ["file", str(data.resolve()), bench.options.labels]
        cases[f"CO2-FTRL, {data.name}"] = {"env": env, "kind": "CO2FTRL"}
    return bench.paces(cases, seeds=16, engines=("xla", "kernel"))


def growth(bench: Bench) -> Iterator[Row]:
    """The far end of each of `scaling`'s sweeps that changes the round."""
    with bench.processes(one_core=True) as asks:
        for d, K, count in ((4, 4, 64), (32, 4, 64), (4, 64, 64), (4, 4, 1024)):
            case = {"env": ["dense", d, K, 2, count], "kind": "CO2FTRL", "least": bench.least()}
            times = (ask("microseconds", **case) for ask in asks)
            yield Row(f"d = {d}, K = {K}, {count} contexts", MICROSECONDS, *times)


def two_threads(bench: Bench) -> Iterator[Row]:
    with bench.now.process() as ask:
        cases = _each_learner(
            "one thread, then two", env=["cell", 5, 2, 5, 2], least=bench.least(1)
        )
        for figure, case in cases.items():
            times = _best_of_three(
                lambda case=case: [ask("microseconds", **case, workers=n) for n in (1, 2)]
            )
            yield Row(figure, MICROSECONDS, *times)


def memory(bench: Bench) -> Iterator[Row]:
    with bench.processes() as asks:
        for horizon in map(bench.horizon, (10_000, 1_000_000)):
            peaks = (ask("peak", horizon=horizon) for ask in asks)
            yield Row(f"peak after T = {horizon:,}", "MiB", *peaks)


Section = Callable[[Bench], Iterator[Row]]
SHORT: dict[str, Section] = {
    "one-core": six_points_on_one_core,
    "in-process": six_points_in_process,
    "plot": first_plot,
    "edit": edited_learner,
    "mgr": resampling,
    "routing": routing,
    "tune": functools.partial(tuning, "CO2-FTRL"),
    "learners": every_learner,
    "estimators": every_estimator,
    "psi": psi_solve,
    "gradients": gradients,
    "large": large_problems,
    "growth": growth,
    "threads": two_threads,
    "memory": memory,
}
LONG: dict[str, Section] = {
    "tune-tensor": functools.partial(tuning, "Exp3-Tensor"),
    "run-routing": functools.partial(whole_command, "routing", 10_000),
    "paper": functools.partial(whole_command, "paper", 100_000),
}


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--against", type=Path, required=True, metavar="DIR", help="The earlier checkout.")
    add("--outside", metavar="COMMAND", help=OUTSIDE_HELP)
    add(
        "--only",
        nargs="+",
        choices=SHORT | LONG,
        default=list(SHORT),
        metavar="SECTION",
        help=f"By default {', '.join(SHORT)}. These take minutes each: {', '.join(LONG)}.",
    )
    add("--data", type=Path, metavar="FILE", help="A labelled data set, as one more large problem.")
    add("--labels", default="Class*", help="Its columns of labels.")
    add(
        "--scale", type=float, default=1, help="Multiplies the horizons and the lengths of timings."
    )
    return parser.parse_args()


def main() -> None:
    options, rows = parsed(), []
    bench = Bench(Release(options.against.resolve(), EARLIER_SETTINGS), Release(ROOT, {}), options)
    try:
        for section in options.only:
            for row in (SHORT | LONG)[section](bench):
                ratios = {
                    "before / now": row.before / row.now,
                    "now / before": row.now / row.before,
                }
                rows.append({"section": section} | row._asdict() | ratios)
                print(f"{section}: {row.figure}: {row.before:.3g}, then {row.now:.3g} {row.unit}")
                sys.stdout.flush()
    finally:
        report("releases", rows)
    if failed := [row["figure"] for row in rows if math.isnan(row["now / before"])]:
        sys.exit(f"These could not be measured: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
