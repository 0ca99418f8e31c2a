"""How often the 95% intervals on a log hold the truth, over many independent logs."""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import jaxbandits as jb
from benchmarks.common import report

L = jb.learners


class Design(NamedTuple):
    """Bernoulli losses with these `means` in each context, logged under these `propensities`."""

    means: list[list[float]]
    propensities: list[float]
    events: int
    horizon: int
    seeds: int


DESIGNS = {
    "two arms, most of the log": Design([[0.3, 0.6]], [0.5, 0.5], 4000, 1500, 256),
    "two close arms": Design([[0.47, 0.53]], [0.5, 0.5], 4000, 1500, 256),
    "two nearly equal arms": Design([[0.49, 0.51]], [0.5, 0.5], 4000, 1500, 128),
    "ten arms": Design([np.linspace(0.4, 0.6, 10).tolist()], [0.1] * 10, 10_000, 700, 32),
    "three arms, all of the log": Design([[0.45, 0.55, 0.5]], [1 / 3] * 3, 3000, 850, 128),
    "a tenth of the log": Design([[0.3, 0.6]], [0.5, 0.5], 20_000, 1000, 16),
    "four contexts, skewed log": Design(
        [[0.3, 0.5, 0.6], [0.6, 0.4, 0.5], [0.5, 0.6, 0.35], [0.45, 0.5, 0.5]],
        [0.6, 0.2, 0.2],
        10_000,
        1000,
        64,
    ),
}
LEARNERS = {"Uniform": L.Uniform(), "Exp3": L.Exp3(), "LinUCB": L.LinUCB(), "LinTS": L.LinTS()}


def logged(design: Design, rng: np.random.Generator) -> jb.Environment:
    means, propensities = np.array(design.means), np.array(design.propensities)
    contexts = rng.integers(len(means), size=design.events)
    arms = rng.choice(len(propensities), design.events, p=propensities)
    losses = rng.random(design.events) < means[contexts, arms]
    features = np.eye(len(means))[contexts]
    return jb.data.from_log(features, arms, losses, propensities[arms], prepare=False)


def coverage(
    design: Design, logs: int, learners: dict[str, Any], live_seeds: int = 100_000
) -> Iterator[dict[str, Any]]:
    """For each learner, and the last one's difference from each other. Live runs give the truth."""
    (d, K), (*others, last) = np.shape(design.means), learners
    losses = jb.losses.Bernoulli(design.means)
    live = jb.Environment(jb.contexts.MHot(d, 1), jb.actions.Arms(K), losses)
    options: dict[str, Any] = {"horizon": design.horizon, "record": 1, "progress": False}
    truth = jb.simulate(live, learners, seeds=live_seeds, **options).summary().loss_per_round
    for name in others:
        truth[f"{name} − {last}"] = truth[name] - truth[last]
    found = []
    for i in range(logs):
        log, first = logged(design, np.random.default_rng(i)), i * design.seeds
        result = jb.simulate(log, learners, seeds=range(first, first + design.seeds), **options)
        tables = result.summary(), result.compare(last)
        found.append(np.vstack([table[["ci_low", "ci_high"]] for table in tables]))
    for name, (low, high) in zip(truth.index, np.transpose(found, (1, 2, 0)), strict=True):
        ideal = 2 * 1.96 * np.sqrt(np.mean(((low + high) / 2 - truth[name]) ** 2))
        yield {
            "estimate": name,
            "covered": np.mean((low <= truth[name]) & (truth[name] <= high)),
            "width over the ideal": np.mean(high - low) / ideal,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400)
    logs = parser.parse_args().logs
    rows = [
        {"log": name} | row
        for name, one in DESIGNS.items()
        for row in coverage(one, logs, LEARNERS)
    ]
    report("log_coverage", rows)


if __name__ == "__main__":
    main()
