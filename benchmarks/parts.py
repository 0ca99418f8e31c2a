"""The other learners, the estimators, the Ψ solve and gradients, on one core."""

import functools
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.common import RATES, cell, report, seconds, simulated, use_one_core
from jaxbandits import estimators, learners
from jaxbandits.kernels import psi


def every_learner() -> list[dict[str, Any]]:
    """On three one-hot contexts and three arms."""
    all_of_them = [
        learners.RealLinExp3(),
        learners.FTRLLC(0.1),
        learners.CO2FTRL(),
        learners.Exp3Tensor(),
        learners.NCFTRL(),
        learners.ComBand(),
        learners.OnePerContext(learners.NCFTRL()),
        learners.AdaptiveRealLinExp3(),
        learners.MWULC(100),
        learners.BoBWRealLinExp3(scale=0.1),
        learners.BoBWMWULC(eta_scale=100, c1=36, c2=6, predictor=learners.Ridge()),
        learners.LinUCB(),
        learners.LinTS(),
        learners.CombUCB1(),
        learners.Exp3(),
        learners.TsallisINF(),
    ]
    times = [simulated(jb.instances.stochastic(), one).microseconds for one in all_of_them]
    return [
        {"learner": one.name, "µs a seed-round": time, "over RealLinExp3": time / times[0]}
        for one, time in zip(all_of_them, times, strict=True)
    ]


def every_estimator() -> list[dict[str, Any]]:
    """At d = K = 8, with 28 contexts and 56 actions."""
    env, steps, rows = cell(8, 2, 8, 3), 500, []
    resampling = estimators.MGR(steps=steps)
    for kind in (learners.CO2FTRL, learners.Exp3Tensor):
        exact, plug_in, mgr = (
            simulated(env, kind(**RATES, estimator=one)).microseconds
            for one in (estimators.Exact(), estimators.PlugIn(), resampling)
        )
        learner = kind(**RATES, estimator=resampling)
        long_run = functools.partial(jb.simulate, env, learner, horizon=100_000, seeds=8)
        rows.append(
            {
                "µs a seed-round": kind.name,
                "Exact": exact,
                "PlugIn": plug_in,
                f"MGR({steps})": mgr,
                "a ghost sample": mgr / steps,
                "MGR, T = 100,000, 8 seeds, s": seconds(long_run),
            }
        )
    return rows


def psi_routes(d: int = 32, K: int = 32, m: int = 4, count: int = 500) -> list[dict[str, Any]]:
    rng, actions = np.random.default_rng(0), jb.actions.MSets(K, m)
    points = rng.normal(size=(count, d)) / d**0.5

    def second_moment(costs: jax.Array) -> jax.Array:
        return actions.exponential_weights(costs, 1.0).mix(actions.design(), 0.05).second_moment()

    moments = jax.jit(jax.vmap(second_moment))(points @ rng.normal(size=(d, K)))
    target = np.outer(points[0], np.arange(K) < m)
    system = jax.device_put((points, np.full(count, 1 / count), moments, target))

    def solve(route: psi.Route | None) -> psi.Solution:
        return jax.block_until_ready(psi.solve_psi(*system, route=route))

    factored = solve("cholesky").value
    return [
        {
            "route": solve(route).route,
            "ms": 1e3 * min(seconds(functools.partial(solve, route)) for _ in range(20)),
            "iterations": int(solve(route).iterations),
            "off Cholesky by": float(
                abs(solve(route).value - factored).max() / abs(factored).max()
            ),
        }
        for route in (None, "cholesky")
    ]


def gradients(kind: Any, horizon: int = 5000, seeds: int = 64) -> dict[str, Any]:
    """In η and γ, on the cell (5, 2, 5, 2)."""
    env, row = cell(5, 2, 5, 2), {"seconds": kind.name}

    def regret(rule: Any, rates: dict[str, float]) -> jax.Array:
        return jb.expected_regret(env, kind(**rates), horizon=horizon, seeds=seeds, rule=rule)

    def warm(function: Any, rule: str) -> float:
        return min(seconds(lambda: jax.block_until_ready(function(rule, RATES))) for _ in range(4))

    row["value"] = warm(regret, "auto")
    row |= {rule: warm(jax.grad(regret, 1), rule) for rule in ("tangent", "differences")}
    tune = functools.partial(jb.tune, env, kind(), ["eta", "gamma"], horizon=horizon)
    jax.clear_caches()
    return row | {"tune, with compiling": seconds(tune)}


if __name__ == "__main__":
    use_one_core()
    report("learners", every_learner())
    report("estimators", every_estimator())
    report("psi", psi_routes())
    report("gradients", [gradients(kind) for kind in (learners.CO2FTRL, learners.Exp3Tensor)])
