"""CO2-FTRL and Exp3-Tensor on three of the paper's cells, beside other programs, on one core."""

import argparse
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import jaxbandits as jb
from benchmarks import numba_loop, numpy_over_seeds
from benchmarks.common import (
    CELLS,
    LEARNERS,
    OUTSIDE_HELP,
    RATES,
    SEEDS,
    cell,
    compile_afresh,
    outside_microseconds,
    pace,
    report,
    simulated,
    use_one_core,
)
from jaxbandits import reference
from jaxbandits.plots import looks, style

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
        row["outside"] = outside_microseconds(outside, name, sizes, 2e6 / ours.microseconds)
    return row | {"compile, s": ours.first_call}


def chart(times: pd.DataFrame) -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    ax = style.axes_or_new(figure.add_subplot())
    for program in times:
        look = looks.of([program], [OURS, *times.columns.drop(OURS)])[program]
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
    parser.add_argument("--outside", metavar="COMMAND", help=OUTSIDE_HELP)
    outside = parser.parse_args().outside
    use_one_core()
    compile_afresh()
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
