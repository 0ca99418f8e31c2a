"""CO2-FTRL and Exp3-Tensor on three of the paper's cells, beside other programs, on one core."""

import argparse
import shlex
import subprocess
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import jaxbandits as jb
from benchmarks import numba_loop, numpy_over_seeds
from benchmarks.common import RATES, SEEDS, cell, pace, report, simulated, use_one_core
from jaxbandits import reference
from jaxbandits.plots import style

CELLS = [(3, 1, 3, 1), (5, 2, 5, 2), (12, 3, 8, 3)]
LEARNERS = {"CO2-FTRL": "CO2FTRL", "Exp3-Tensor": "Exp3Tensor"}
OURS, ONE_SEED, OVER_SEEDS = "jaxbandits", "NumPy, one seed", "NumPy over seeds"


def point(name: str, sizes: tuple[int, int, int, int], outside: str | None) -> dict[str, float]:
    """Each program's microseconds a seed-round, and our compile time."""
    env = cell(*sizes)
    means = env.losses.means
    setting = reference.Setting(env.contexts.points, env.contexts.weights, env.actions.listed())

    def one_seed(horizon: int) -> Any:
        learner = getattr(reference, LEARNERS[name])(setting, **RATES)
        return reference.run(learner, setting, means, horizon, seed=0)

    def many_seeds(program: Any) -> float:
        problem = (name, *sizes, means, *RATES.values())
        return pace(lambda horizon: program.run(*problem, horizon, SEEDS), SEEDS).microseconds

    ours = simulated(env, getattr(jb.learners, LEARNERS[name])(**RATES))
    row = {
        ONE_SEED: pace(one_seed, 1).microseconds,
        OVER_SEEDS: many_seeds(numpy_over_seeds),
        "Numba": many_seeds(numba_loop),
        OURS: ours.microseconds,
    }
    if outside is not None:
        values = dict(zip("dsKm", sizes, strict=True)) | RATES
        horizon = max(1, int(2e6 / ours.microseconds / SEEDS))
        command = shlex.split(outside.format(learner=name, horizon=horizon, seeds=SEEDS, **values))
        printed = [subprocess.check_output(command, text=True) for _ in range(3)]
        row["outside"] = min(float(words.split()[0]) for words in printed) / 1000
    return row | {"compile, s": ours.first_call}


def chart(times: pd.DataFrame) -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    ax = style.axes_or_new(figure.add_subplot())
    for program in times:
        look = style.line_style(program, [OURS, *times.columns.drop(OURS)])
        ax.plot(
            times[program], times.index, label=program, **look | {"linestyle": "", "markersize": 7}
        )
    ax.set(xscale="log", xlabel="Microseconds a seed and round, on one core")
    ax.invert_yaxis()
    style.with_thousands(ax.xaxis)
    figure.legend(loc="outside upper center", ncols=len(times.columns), frameon=False, fontsize=9)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--outside",
        metavar="COMMAND",
        help="Another program, whose output starts with its nanoseconds a seed-round. It may use "
        "{learner}, {d}, {s}, {K}, {m}, {eta}, {gamma}, {horizon} and {seeds}.",
    )
    outside = parser.parse_args().outside
    use_one_core()
    rows = {f"{name} {sizes}": point(name, sizes, outside) for name in LEARNERS for sizes in CELLS}
    table = pd.DataFrame(rows).T.rename_axis("µs a seed-round at (d, s, K, m)")
    times = table.drop(columns="compile, s")
    report("six_points", table.reset_index().to_dict("records"), chart(times))

    others = times.drop(columns=[OURS, ONE_SEED, OVER_SEEDS])
    others.insert(0, "the faster NumPy", times[[ONE_SEED, OVER_SEEDS]].min(axis=1))
    ratios = [
        {
            "time over ours": name,
            "geometric mean": stats.gmean(ratio),
            "least": ratio.min(),
            "most": ratio.max(),
        }
        for name, ratio in others.div(times[OURS], axis=0).items()
    ]
    report("ratios", ratios)


if __name__ == "__main__":
    main()
