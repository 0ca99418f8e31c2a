"""How near `jb.search` comes to a fine grid, for each built-in learner on three problems.

The grid reaches a quarter past both ends of each range. The winners of the search and of the grid
are chosen on the same seeds, and then compared on fresh ones. Give names to run only some learners.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import jaxbandits as jb
from benchmarks.common import OUT
from jaxbandits.learners.searches import Trials

HORIZON, SEEDS, FRESH_SEEDS = 2000, 512, 2048
SLOW = "ContextualFTPL", "MWULC", "BoBWMWULC", "NeuralLinear"  # which get a quarter of the seeds
VALUES = {1: 48, 2: 14, 3: 8}  # on each axis, by the number of axes
L, make = jb.learners, jb.instances
ON_ARMS = """
    UCB KLUCB CombUCB1 GaussianTS SlidingWindowUCB Exp3 FTPL Hybrid LBINFV NCFTRL ComBand
"""
ON_CONTEXTS = """
    CO2FTRL Exp3Tensor RealLinExp3 RobustLinExp3 ContextualFTPL FTRLLC CombinatorialFTRLLC MWULC
    BoBWRealLinExp3 BoBWMWULC LinUCB LinTS CombLinUCB CombLinTS CWOFUL DiscountedLinUCB SquareCB
    ECOLog LogisticTS NeuralLinear
"""


def problems() -> dict[str, list[jb.Environment]]:
    """Three for each learner that has something to tune, by its name."""
    means = [0.5, 0.6, 0.35, 0.7, 0.55]
    arms = [
        make.bernoulli_arms(means),
        make.gaussian_arms([10, 0, 20, 5], std=10),
        make.bernoulli_arms(means, alternate=True),
    ]
    contexts = [
        make.stochastic(),
        jb.Environment(
            jb.contexts.MHot(3, 2), jb.actions.Arms(4), jb.losses.RandomBernoulli(3, 4, 1, 0.2)
        ),
        make.alternating(),
    ]
    graphs = np.eye(5), np.tri(5), np.roll(np.eye(5), 1, 1)
    lists = [make.cascade([0.1, 0.1, 0.1 + gap, 0.1, 0.1 + gap, 0.1], 2) for gap in (0.1, 0.2, 0.4)]
    strengths = [np.array([0, 2, 3, 1]) * step for step in (0.3, 0.6, 1.2)]
    duels = [make.duels(1 / (1 + np.exp(one - one[:, None]))) for one in strengths]
    return {
        **dict.fromkeys(ON_ARMS.split(), arms),
        **dict.fromkeys(ON_CONTEXTS.split(), contexts),
        "Exp3G": [arms[0].replace(feedback=jb.feedback.Graph(one)) for one in graphs],
        "GPUCB": [make.gaussian_process(20, length, noise=0.5) for length in (0.05, 0.2, 0.5)],
        **dict.fromkeys(["CascadeUCB1", "CascadeKLUCB"], lists),
        **dict.fromkeys(["RUCB", "DoubleTS"], duels),
    }


def fine_grid(learner: L.Learner, env: jb.Environment, horizon: int = HORIZON) -> object:
    axes = Trials(jb.search(learner), env.problem(horizon)).axes
    places = np.linspace(-0.25, 1.25, VALUES[len(axes)])
    values = {path: [*map(axis.value, places)] for path, axis in axes.items()}
    for path, own in values.items():
        if isinstance(own[0], int):  # finer than the few whole numbers of a search
            values[path] = np.geomspace(own[0], own[-1], len(own)).round().astype(int).tolist()
    return jb.grid(learner, **{path: np.unique(own) for path, own in values.items()})


def ratios(name: str, env: jb.Environment, store: object = None) -> dict[str, float]:
    """The search's mean regret over the grid's: on the seeds that chose them, and on fresh ones."""
    learner, seeds = getattr(L, name)(), SEEDS // 4 if name in SLOW else SEEDS
    tuned = {"search": jb.search(learner), "grid": fine_grid(learner, env)}
    with warnings.catch_warnings(action="ignore"):
        result = jb.simulate(env, tuned, horizon=HORIZON, seeds=seeds, record=1, store=store)
        found = {"same": result.summary(), "fresh": result.best(FRESH_SEEDS).summary()}
    least = {key: table["mean"].groupby("learner").min() for key, table in found.items()}
    return {key: float(one["search"] / one["grid"]) for key, one in least.items()}


def main() -> None:
    rows = {}
    for name, envs in problems().items():
        for i, env in enumerate(envs if name in (sys.argv[1:] or [name]) else []):
            rows[name, i] = found = ratios(name, env, OUT / "search")
            print(
                f"{name}, problem {i}: {found['same']:.2f}, fresh {found['fresh']:.2f}", flush=True
            )
    print(pd.DataFrame(rows).T.describe().round(2))


if __name__ == "__main__":
    main()
