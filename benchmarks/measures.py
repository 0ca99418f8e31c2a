"""The measurements of `releases`, through the public calls that every release has.

As a program, it reads a line of JSON for each, `[name, arguments]`, and answers with a line.
"""

import contextlib
import json
import math
import statistics
import sys
import traceback
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb
from benchmarks import parts
from benchmarks.common import RATES, cell, peak_mebibytes, seconds, simulated, use_one_core

MEASURES: dict[str, Callable[..., Any]] = {"use_one_core": use_one_core}


def measure(function: Callable[..., Any]) -> Callable[..., Any]:
    MEASURES[function.__name__] = function
    return function


@measure
def source() -> str:
    return jb.__file__


def dense(d: int, K: int, m: int, count: int) -> jb.Environment:
    rng = np.random.default_rng(0)
    contexts = jb.contexts.Finite(rng.dirichlet(np.ones(d), count))
    return jb.Environment(contexts, jb.actions.MSets(K, m), jb.losses.Bernoulli(rng.random((d, K))))


ENVIRONMENTS: dict[str, Callable[..., jb.Environment]] = {
    "cell": cell,
    "dense": dense,
    "routing": jb.instances.routing,
    "file": jb.data.from_csv,
}
ESTIMATORS = {
    "Exact": jb.estimators.Exact(),
    "PlugIn": jb.estimators.PlugIn(),
    "MGR(500)": jb.estimators.MGR(steps=500),
}


@measure
def microseconds(env: list[Any], kind: str, estimator: str = "", **options: Any) -> float:
    """Of a warm seed-round. `env` is a name in `ENVIRONMENTS`, and then its arguments."""
    learner = getattr(jb.learners, kind)(**RATES, estimator=ESTIMATORS.get(estimator))
    return simulated(ENVIRONMENTS[env[0]](*env[1:]), learner, **options).microseconds


@measure
def listed_learner(number: int, **options: Any) -> float:
    return simulated(
        jb.instances.stochastic(), parts.first_learners()[number], **options
    ).microseconds


@measure
def psi() -> list[float]:
    return [row["ms"] for row in parts.psi_routes()]


@measure
def gradient(kind: str, rule: str, horizon: int) -> float:
    return parts.gradient_seconds(getattr(jb.learners, kind), rule, horizon, repeats=1)


@measure
def tune(kind: str, horizon: int) -> float:
    return parts.tune_seconds(getattr(jb.learners, kind), horizon)


@measure
def plot(horizon: int) -> None:
    kinds = ("CO2FTRL", "Exp3Tensor", "RealLinExp3", "NCFTRL", "ComBand")
    learners = [getattr(jb.learners, kind)(**RATES) for kind in kinds]
    result = jb.simulate(cell(5, 2, 5, 2), learners, horizon=horizon, seeds=16)
    jb.plots.save(result.plot(), "regret.png")


def greedy(act: float = 10, update: float = 0.05) -> jb.learners.Learner:
    """A user's learner with a number written into each method, so that another value is an edit."""

    class Greedy(jb.learners.Learner):
        feedback = "semi"

        def init(self, problem: Any, key: jax.Array) -> jax.Array:
            return jnp.zeros((problem.contexts.d, problem.actions.K))

        def act(self, problem: Any, theta: jax.Array, round: Any) -> jb.learners.Decision:
            actions, p = problem.actions, jnp.minimum(1, act / jnp.sqrt(round.t))
            best = actions.minimise(round.context.x @ theta)
            policy = actions.with_marginals((1 - p) * best + p * actions.uniform().mean())
            return jb.learners.Decision(policy.sample(round.uniforms), policy.mean())

        def update(self, problem: Any, theta: jax.Array, round: Any, feedback: Any) -> jax.Array:
            error = feedback.action * (round.context.x @ theta) - feedback.loss
            return theta - update * jnp.outer(round.context.x, error)

    return Greedy()


@measure
def edit(method: str, horizon: int) -> float:
    """The median seconds of a run after each of five edits."""
    env, editions = cell(3, 1, 3, 1), [greedy(**{method: n / 100}) for n in range(5, 11)]
    times = [
        seconds(lambda one=one: jb.simulate(env, one, horizon=horizon, seeds=16))
        for one in editions
    ]
    return statistics.median(times[1:])


@measure
def peak(horizon: int) -> float:
    """This process's, in MiB, after a run."""
    jb.simulate(
        cell(3, 1, 3, 1), jb.learners.CO2FTRL(**RATES), horizon=horizon, seeds=16, workers=1
    )
    return peak_mebibytes()


def answer(name: str, arguments: dict[str, Any]) -> Any:
    """NaN if it fails, so that the other figures are still measured."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return MEASURES[name](**arguments)
    except Exception:
        traceback.print_exc()
        return math.nan


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(*json.loads(line))), flush=True)
