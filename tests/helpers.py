import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import reference
from jaxbandits.game import Game
from jaxbandits.runner.program import split

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
L = jb.learners


def quick_and_long(cases, *quick):
    """Test parameters, of which all but the `quick` ones are marked long."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=[pytest.mark.long] * (case not in quick)) for case in cases]


def data(name):
    return json.loads((DATA / name).read_text())


def cell(d, s, K, m, **means):
    losses = jb.losses.RandomBernoulli(d, K, m, **means).instance(0)
    return jb.Environment(jb.contexts.MHot(d, s), jb.actions.MSets(K, m), losses)


def skewed(actions, d=2, count=4, noise=0.2):
    """Dependent contexts with unequal weights, inside the unit ball."""
    rng = np.random.default_rng(1)
    points = rng.normal(size=(count, d))
    points *= rng.uniform(0.6, 1, (count, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    theta = rng.uniform(-0.5, 0.5, (d, actions.K))
    return jb.Environment(
        jb.contexts.Finite(points, rng.uniform(1, 2, count)),
        actions,
        jb.losses.Linear(theta, noise),
    )


def setting(env):
    return reference.Setting(env.contexts.points, env.contexts.weights, env.actions.listed())


def run(env, learners, horizon=200, seeds=16, **options):
    """In this process, where programs are shared between tests."""
    return jb.simulate(env, learners, horizon=horizon, seeds=seeds, **{"workers": 1} | options)


def finals(result, metric="regret"):
    return result.by_run(metric).values[..., -1]


def rounds_of(env, learner, rounds, horizon=None, seed=0):
    """One seed through a plain scan: each round's (shown, decision, traces)."""
    problem = env.problem(horizon or rounds)
    game, seed = Game(env, problem, learner.resolve(problem)), jnp.uint32(seed)

    def play(game):
        def step(carry, t):
            shown = game.show(t, carry, uniforms := game.draw(seed, t))
            state, decision = game.respond(seed, t, carry, uniforms, shown)
            traces = game.learner.trace(game.problem, state, t)
            return game.settle(carry._replace(learner=state), shown, decision), (
                shown,
                decision,
                traces,
            )

        return jax.lax.scan(step, game.start(seed), jnp.arange(1, rounds + 1, dtype=jnp.int32))[1]

    program, arrays = split(game)
    whole = jax.device_get(jax.jit(lambda arrays: play(program.game(arrays)))(arrays))
    return [jax.tree.map(lambda x, t=t: x[t], whole) for t in range(rounds)]


def uniforms(*shape):
    return np.random.default_rng(0).integers(2**24, size=shape) / 2**24


def assert_mean(samples, expected, sigmas=5):
    """The mean over the first axis is within so many standard errors."""
    samples = np.asarray(samples, float)
    slack = (
        sigmas * samples.std(0) / len(samples) ** 0.5
        + 8 / len(samples) * np.abs(samples).max()
        + 1e-6
    )
    np.testing.assert_array_less(np.abs(samples.mean(0) - expected), slack)


def python(*arguments, cwd=None, env=None, check=True):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=900
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def command(*arguments, **options):
    return python("-m", "jaxbandits", *arguments, **options)
