"""What a stopping rule costs, beside a fixed horizon of as many rounds as its seeds play."""

import argparse
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.common import report, seconds


class Coin(jb.feedback.SemiBandit):
    """It adds a uniform to each round's feedback."""

    def draws(self, problem: Any) -> int:
        return 1

    def observe(self, problem: Any, kind: str, step: Any, uniforms: jax.Array) -> Any:
        return jb.learners.Feedback(step.action, step.action * step.losses, info=uniforms[0])


def row(engine: str, mean: int, seeds: int) -> dict[str, Any]:
    """The stopping times are geometric, so a few seeds play many times the mean."""
    ends = jb.metrics.Last(lambda step: step.feedback.info < 1 / mean)
    arms = jb.instances.bernoulli_arms(np.linspace(0.3, 0.5, 10))
    env = arms.replace(feedback=Coin(), metrics={"ends": ends})
    stopping = env.replace(stop=lambda metrics: metrics["ends"])
    options = {"seeds": seeds, "engine": engine, "workers": 1, "precision": "float32"}

    def study(env: jb.Environment, horizon: int) -> jb.Result:
        return jb.simulate(env, jb.learners.Exp3(0.01), horizon=horizon, **options)

    played = int(study(stopping, 10**9).summary("stopping_time")["mean"].item())
    study(env, played)
    fixed, stopped = seconds(lambda: study(env, played)), seconds(lambda: study(stopping, 10**9))
    return {"engine": engine, "fixed": fixed, "stopping": stopped, "ratio": stopped / fixed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1024)
    seeds = parser.parse_args().seeds
    report("stopping", [row(engine, 15_000, seeds) for engine in ("kernel", "xla")])


if __name__ == "__main__":
    main()
