"""The league's problems. Each tests one thing. Whoever changes a suite raises `VERSION`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxbandits import data, instances, losses
from jaxbandits.actions import ActionSet, Arms, Matchings, MSets
from jaxbandits.contexts import ArmFeatures, Finite, MHot
from jaxbandits.game.environment import Environment
from jaxbandits.learners import ChernoffStopping, EmpiricalBest, Learner, Uniform

VERSION = 1
POINTS = 24
HORIZON = 3000
DELTA = 0.1


class Fixture(NamedTuple):
    """One problem. Its `metric` is both tuned and scored."""

    env: Environment
    horizon: int
    metric: str = "regret"


class Suite(NamedTuple):
    """Problems by their names, and the rules that they share.

    Attributes:
        name: That of its file of results.
        problems: The first is also the one on which learners are timed.
        uniform: The learner whose score is 1.
        search_seeds: How many seeds choose a learner's settings.
        seeds: How many others then score it.
    """

    name: str
    problems: dict[str, Fixture]
    uniform: Learner = Uniform()
    search_seeds: int = 64
    seeds: int = 240


def _drawn(d: int, actions: ActionSet, good: float, bad: float, **more: Any) -> Environment:
    """Each seed draws its own best action for each of d contexts."""
    means = losses.RandomBernoulli(d, actions.K, actions.m, good, bad)
    return Environment(MHot(d, 1), actions, means, **more)


def _shuffled(means: Any) -> Float[np.ndarray, "*d K"]:
    """So that it does not pay to try the arms in order. This generator's stream is frozen."""
    means = np.asarray(means, float)
    return means[..., np.random.RandomState(1).permutation(means.shape[-1])]  # noqa: NPY002


def _blocks(d: int, K: int, m: int, good: float, bad: float, shift: int = 0) -> np.ndarray:
    """In context i, the m sub-actions from (i + shift) m on are the good ones."""
    first = m * (shift + np.arange(d)[:, None])
    return _shuffled(np.where((np.arange(K) - first) % K < m, good, bad))


def _changing(d: int, actions: ActionSet, horizon: int) -> dict[str, Fixture]:
    """The problems that are not stochastic, which all three suites of regret have."""
    K, m = actions.K, actions.m
    phases = [_blocks(d, K, m, 0.3, 0.6, shift) for shift in range(4)]
    lengths = np.cumsum(np.ceil(1.6 ** np.arange(20)))
    low, high = _blocks(d, K, m, 0, 0.15), _blocks(d, K, m, 0.85, 1)
    processes = {
        "drift": losses.Switching(phases, every=horizon // 4),
        "corruption": losses.Switching(
            [_blocks(d, K, m, 0.9, 0.3), phases[0]], after=horizon // 20
        ),
        "adversary": losses.Switching([low, high], after=lengths),
    }
    return {
        name: Fixture(
            Environment(MHot(d, 1), actions, losses.CoinFlips(process)),
            horizon,
            "regret" if name == "adversary" else "dynamic_regret",
        )
        for name, process in processes.items()
    }


def _uniform_means(key: PRNGKeyArray, shape: tuple[int, int]) -> losses.Bernoulli:
    return losses.Bernoulli(jax.random.uniform(key, shape))


def _with_prior(d: int, actions: ActionSet) -> Environment:
    draw = functools.partial(_uniform_means, shape=(d, actions.K))
    return Environment(MHot(d, 1), actions, losses.Prior(draw, losses.LossBounds(0, 1)))


def _heavy_tailed(d: int, actions: ActionSet) -> Environment:
    means = _blocks(d, actions.K, actions.m, -0.15, 0.15)
    return Environment(MHot(d, 1), actions, losses.Linear(means, losses.StudentT(3, 0.5)))


def _data_set(name: str) -> tuple[Float[np.ndarray, "rows d"], np.ndarray]:
    from sklearn import datasets  # slow to import

    return getattr(datasets, f"load_{name}")(return_X_y=True)


def _diagnoses() -> Float[np.ndarray, " 10"]:
    """For each of ten features of a tumour, how often "malignant if over the median" is wrong."""
    features, is_benign = _data_set("breast_cancer")
    is_large = features[:, :10] > np.median(features[:, :10], axis=0)
    return (is_large == is_benign[:, None]).mean(0)


def _arms() -> Suite:
    T, ten = HORIZON, Arms(10)
    envs = {
        "large gaps": _drawn(1, ten, 0.3, 0.6),
        "small gaps": _drawn(1, ten, 0.42, 0.5),
        "rare rewards": _drawn(1, ten, 0.94, 0.99),
        "many arms": instances.bernoulli_arms(_shuffled(np.linspace(0.2, 0.8, 40)).tolist()),
        "prior": _with_prior(1, ten),
        "heavy tails": _heavy_tailed(1, ten),
        "delay": _drawn(1, ten, 0.3, 0.6, delay=100),
        "real data": instances.bernoulli_arms(_diagnoses().tolist()),
    }
    return Suite("arms", {k: Fixture(env, T) for k, env in envs.items()} | _changing(1, ten, T))


def _normals(*shape: int) -> Float[np.ndarray, "... d"]:
    """Vectors of norm 1, which are the same for the same shape."""
    drawn = np.random.RandomState(shape).normal(size=shape)  # noqa: NPY002
    return drawn / np.linalg.norm(drawn, axis=-1, keepdims=True)


def _nonlinear(actions: ActionSet) -> Environment:
    """On a circle of contexts, each arm's loss is a wave with two periods, and so not linear."""
    angles = 2 * np.pi * np.arange(12)[:, None] / 12
    points = np.hstack([np.ones_like(angles), np.cos(angles), np.sin(angles)]) / 2**0.5
    offsets = 2 * np.pi * np.arange(actions.K) / actions.K
    table = 0.5 + 0.15 * np.cos(angles + offsets) + 0.2 * np.cos(2 * angles + 3 * offsets + 1)
    return Environment(Finite(points), actions, losses.CoinFlips(losses.Table(table)))


def _contextual() -> Suite:
    T, five = HORIZON, Arms(5)
    envs = {
        "large gaps": _drawn(3, five, 0.3, 0.6),
        "small gaps": _drawn(3, five, 0.4, 0.5),
        "many contexts": Environment(
            Finite(_normals(32, 4)), five, losses.Linear(_normals(5, 4).T / 2, 0.5)
        ),
        "many arms": _drawn(3, Arms(15), 0.3, 0.6),
        "prior": _with_prior(3, five),
        "heavy tails": _heavy_tailed(3, five),
        "delay": _drawn(3, five, 0.3, 0.6, delay=100),
        "wrong model": _nonlinear(five),
    }
    fixtures = {name: Fixture(env, T) for name, env in envs.items()}
    fixtures["real data"] = Fixture(data.from_labels(*_data_set("iris")), 600)
    return Suite("contextual", fixtures | _changing(3, five, T))


def _ink() -> Environment:
    """The context is the digit 3 or 8. Of 8 blocks of its image, one with little ink loses 1."""
    images, digits = _data_set("digits")
    ink = images.reshape(-1, 4, 2, 2, 4).sum((2, 4)).reshape(-1, 8)
    is_faint = ink <= np.median(ink, axis=0)
    means = [is_faint[digits == digit].mean(0) for digit in (3, 8)]
    return Environment(MHot(2, 1), MSets(8, 3), losses.Bernoulli(means))


def _combinatorial() -> Suite:
    T, pairs = HORIZON, MSets(8, 2)
    ranking = losses.Bernoulli([0.3 + 0.3 * (1 - np.roll(np.eye(3), i, 1)).ravel() for i in (1, 2)])
    envs = {
        "large gaps": _drawn(2, pairs, 0.3, 0.6),
        "small gaps": _drawn(2, pairs, 0.4, 0.5),
        "many actions": _drawn(2, MSets(16, 8), 0.3, 0.6),
        "paths": instances.bernoulli_grid(3),
        "matchings": Environment(MHot(2, 1), Matchings(3, 3), ranking),
        "summed loss": _drawn(2, pairs, 0.3, 0.6, feedback="full"),
        "delay": _drawn(2, pairs, 0.3, 0.6, delay=100),
        "wrong model": _nonlinear(pairs),
        "real data": _ink(),
    }
    fixtures = {name: Fixture(env, T) for name, env in envs.items()}
    return Suite("combinatorial", fixtures | _changing(2, pairs, T))


def _to_identify() -> dict[str, tuple[Environment, int]]:
    """Each with a budget at which uniform sampling often errs.

    No two arms tie for second place: a learner that had lost the best would compare them for ever.
    """

    def arms(*means: float) -> Environment:
        return instances.bernoulli_arms(_shuffled(means).tolist())

    angles = _shuffled([0, 0.6, *np.linspace(1.5, 3, 6)])
    circle = ArmFeatures(np.column_stack([np.cos(angles), np.sin(angles)]))
    linear = Environment(circle, Arms(8), losses.Shared([-1, 0], losses.Gaussian(0.5)))
    return {
        "large gaps": (arms(0.3, 0.52, *[0.62] * 6), 200),
        "small gaps": (arms(0.4, 0.48, *[0.53] * 6), 1200),
        "one close rival": (arms(0.4, 0.5, *[0.8] * 6), 500),
        "spread gaps": (arms(*np.linspace(0.2, 0.9, 8)), 400),
        "rare rewards": (arms(0.88, 0.94, *[0.97] * 6), 700),
        "many arms": (arms(0.1, *np.linspace(0.3, 0.9, 31)), 500),
        "Gaussian noise": (instances.gaussian_arms(_shuffled(0.3 * np.arange(8)).tolist()), 300),
        "arm features": (linear, 200),
        "real data": (instances.bernoulli_arms(_diagnoses()[[0, 1, 4, 5, 7, 8, 9]].tolist()), 1000),
    }


def _fixed_budget() -> Suite:
    fixtures = {k: Fixture(*one, "simple_regret") for k, one in _to_identify().items()}
    return Suite("fixed-budget", fixtures, EmpiricalBest(Uniform()), 512, 4096)


def _fixed_confidence() -> Suite:
    fixtures = {k: Fixture(env, 200_000, "stopping_time") for k, (env, _) in _to_identify().items()}
    return Suite("fixed-confidence", fixtures, ChernoffStopping(Uniform(), DELTA), 64, 320)


_BUILDERS: dict[str, Callable[[], Suite]] = {
    "arms": _arms,
    "contextual": _contextual,
    "combinatorial": _combinatorial,
    "fixed-confidence": _fixed_confidence,
    "fixed-budget": _fixed_budget,
}
NAMES = tuple(_BUILDERS)


def named(name: str) -> Suite:
    return _BUILDERS[name]()
