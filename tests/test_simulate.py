"""The driver: draws, compilation, edge cases, bad input and non-finite seeds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.actions import Arms, Explicit, MSets, Paths, Product
from jaxbandits.contexts import Ball, Finite, MHot, Sampler
from jaxbandits.estimators import MGR, Exact
from jaxbandits.losses import Bernoulli, Function, Linear, Sequence
from jaxbandits.runner import tasks, workers
from tests.helpers import ROOT, L, cell, finals, python, run, skewed

ENV, CO2 = cell(4, 2, 3, 2), L.CO2FTRL(0.05, 0.1)


def test_draws_depend_only_on_the_seed_and_round(monkeypatch):
    """On the kernel, so does every bit of a learner's whole history."""
    options = {"history": True, "final_states": True, "engine": "kernel"}
    alone = run(ENV, CO2, 1300, [7], **options)
    learners = {"CO2-FTRL": jb.grid(CO2, eta=[0.01, 0.05, 0.3]), "other": L.Uniform()}
    crowd = run(ENV, learners, 1300, np.arange(50)[::-1], workers=2, **options)
    point = {"learner": ["CO2-FTRL"], "eta": 0.05, "seed": [7]}
    assert crowd.history.sel(point, drop=True).equals(alone.history)
    assert crowd.regret.sel(point, drop=True).equals(alone.regret)
    assert_array_equal(
        crowd.final_states["CO2-FTRL (eta=0.05)"][42], alone.final_states["CO2-FTRL"][0]
    )
    assert_array_equal(crowd.history.loss[0], crowd.history.loss[1])
    assert len(np.unique(crowd.history.loss[0, 0], axis=0)) == 50
    monkeypatch.setattr(tasks, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(workers.here, "seconds", 0.01)
    again = run(ENV, CO2, 1300, [7], record=7, **options)
    assert again.history.equals(alone.history)
    assert_array_equal(finals(again), finals(alone))


def test_new_values_compile_nothing(compiles, nothing_compiled):
    first, easier = run(ENV, CO2), cell(4, 2, 3, 2, good=0.1)
    compiles.clear()
    run(ENV, L.Exp3Tensor(), 1, 1)
    assert compiles
    compiles.clear()
    grid = jb.grid(L.CO2FTRL(), eta=[1, np.float32(0.1)], gamma=[0.2, 1])
    other = run(easier, grid, 333, record=5)
    assert not compiles
    # At γ = 1, η has no effect.
    assert len(np.unique([*finals(first).mean(1), *finals(other).mean(1)])) == 4


def test_float32_sums_agree_with_float64_over_a_million_rounds():
    env = jb.Environment(MHot(2, 1), Arms(2), Linear(np.float32([[0.1, 0.3], [0.7, 0.6]]), 0.1))
    result = run(env, L.Uniform(), 10**6, 2, history=True, precision="float32")
    xs, actions, drawn = (
        result.history[name].values[0].astype(float) for name in ("context", "action", "loss")
    )
    means = xs @ env.losses.thetas[0]
    assert_allclose(
        finals(result)[0], (means * actions).sum((1, 2)) - means.min(2).sum(1), rtol=1e-5
    )
    least = np.einsum("std,stk->sdk", xs, drawn).min(2).sum(1)
    assert_allclose(
        finals(result, "hindsight_regret")[0], (drawn * actions).sum((1, 2)) - least, rtol=1e-5
    )


def test_float64_meets_the_same_draws_in_workers_too():
    single = run(ENV, CO2, 50, final_states=True)
    with jax.enable_x64(True):
        double = run(ENV, CO2, 50, final_states=True, workers=2)
    assert double.final_states["CO2-FTRL"].dtype == np.float64
    assert_allclose(
        double.final_states["CO2-FTRL"], single.final_states["CO2-FTRL"], rtol=1e-3, atol=1e-3
    )
    assert_allclose(double.regret, single.regret, atol=1e-5)


@pytest.mark.parametrize(("horizon", "seeds"), [(1, 1), (7, 1), (1009, 3)])
def test_regret_counts_every_round_once(horizon, seeds):
    env = jb.Environment(MHot(1, 1), Arms(2), Linear([[0.0, 1.0]]))
    result = run(env, L.CO2FTRL(), horizon, seeds, history=True)
    assert result.rounds[-1] == horizon
    assert_array_equal(
        result.regret[0], result.history.action.values[0, :, :, 1].cumsum(1)[:, result.rounds - 1]
    )
    assert np.isnan(result.summary().ci_low.item()) == (seeds == 1)


@pytest.mark.parametrize(
    "env",
    [cell(3, 2, 3, 3), pytest.param(cell(3, 2, 3, 2, good=0.5), marks=pytest.mark.long)],
    ids=["m = K", "tied"],
)
@pytest.mark.long
def test_no_regret_where_no_action_is_better(env):
    assert_allclose(
        run(
            env, [L.CO2FTRL(), L.Exp3Tensor(), L.RealLinExp3(), L.OnePerContext(L.ComBand())], 50
        ).regret,
        0,
        atol=1e-6,
    )


@pytest.mark.long
def test_a_huge_eta_follows_the_leader():
    result = run(ENV, [L.CO2FTRL(1e30, 0.1), L.Exp3Tensor(1e30, 0.1)], history=True)
    assert np.isfinite(result.regret).all()
    assert_array_equal(result.history.action.sum("sub_action"), 2)


def test_broken_assumptions_are_reported():
    with pytest.warns(jb.AssumptionWarning) as caught:
        result = run(ENV, L.CO2FTRL(), 20)
    for text in (" ".join(str(one.message) for one in caught), result.summary().notes.item()):
        assert "can reach 2" in text
        assert "gamma < 1/2" in text


MEANS, BALL = np.full((3, 4), 0.5), jb.Environment(Ball(2), Arms(2), Linear(np.eye(2) / 2))
BAD = {
    r"shape \[d, K\] = \(3, 4\).*means\.T": lambda: jb.Environment(
        MHot(3, 1), Arms(4), Bernoulli(MEANS.T)
    ),
    r"theta must have shape": lambda: jb.Environment(MHot(2, 1), Arms(4), Linear(MEANS)),
    r"means\[0, 1\] is nan": lambda: Bernoulli([[0, np.nan]]),
    r"means must lie in \[0, 1\]": lambda: Bernoulli([[0, 1.2]]),
    r"rectangular": lambda: Linear([[0, 1], [0]]),
    r"m must be at most K": lambda: MSets(2, 3),
    r"gamma must lie in \[0, 1\]": lambda: L.CO2FTRL(gamma=1.5),
    r"eta must be finite": lambda: L.Exp3Tensor(eta=np.nan),
    r"schedule for gamma must lie": lambda: run(ENV, L.CO2FTRL(gamma=L.Schedule([0.5, 2]))),
    r"must span R\^2": lambda: run(
        jb.Environment(
            Finite([[1, 2], [2, 4]]), ENV.actions, jb.losses.Table(np.ones((2, ENV.actions.K)))
        ),
        L.CO2FTRL(),
    ),
    r"s must be less than d": lambda: MHot(3, 3),
    r"weights must be positive": lambda: Finite(np.eye(2), [1, -1]),
    r"past the limit": lambda: MHot(100, 50),
    r"horizon must be between": lambda: run(ENV, CO2, 0),
    r"horizon must be a whole number": lambda: run(ENV, CO2, 2.5),
    r"seeds must all differ": lambda: run(ENV, CO2, seeds=[1, 1]),
    r"GiB, past the limit": lambda: run(ENV, CO2, 10**8, 100, history=True),
    r"workers must be between": lambda: run(ENV, CO2, workers=0),
    r"engine must be one of 'auto', 'kernel', 'xla'": lambda: run(ENV, CO2, engine="llvm"),
    r"is the class CO2FTRL: call it": lambda: run(ENV, L.CO2FTRL),
    r"two with one name": lambda: run(ENV, [CO2, CO2]),
    r"has duplicate actions: row 2 repeats row 0": lambda: Explicit([[1, 0], [0, 1], [1, 0]]),
    r"only 0 and 1": lambda: Explicit([[1, 0.5]]),
    r"no cycle": lambda: Paths([(0, 1), (1, 2), (2, 1), (2, 3)], 0, 3),
    r"unreachable": lambda: Paths([(0, 1), (2, 1)], 0, 2),
    r"on none of the edges": lambda: Paths([(0, 1)], 0, 5),
    r"each of sizes": lambda: Product([2, 0]),
    r"beta = 0.6 is too large.*at most 0.5": lambda: run(ENV, L.CO2FTRL(estimator=MGR(beta=0.6))),
    r"must be finite\. Use PlugIn": lambda: run(BALL, L.CO2FTRL(estimator=Exact())),
    r"OnePerContext needs finite contexts": lambda: run(BALL, L.OnePerContext(L.ComBand())),
    r"only 3 rounds": lambda: run(
        jb.Environment(MHot(3, 1), Arms(4), Sequence([MEANS] * 3)), CO2, 4
    ),
    r"function uses a traced array": lambda: jb.Environment(
        MHot(3, 1), Arms(4), Function(lambda t: MEANS if t > 3 else -MEANS)
    ),
    r"must list the actions.*CO2FTRL": lambda: run(skewed(MSets(200, 10)), L.RealLinExp3()),
    r"FTRL-LC plays one of K arms.*CombinatorialFTRLLC": lambda: run(ENV, L.FTRLLC()),
    r"MWU-LC plays one of K arms.*CO2FTRL": lambda: run(ENV, L.MWULC()),
    r"Exp3 plays one of K arms.*NCFTRL": lambda: run(ENV, L.Exp3()),
    r"only their sum.*Exp3Tensor": lambda: run(
        jb.Environment(ENV.contexts, ENV.actions, ENV.losses, feedback="full"), CO2
    ),
    r"base must be of type StableLearner.*AdaptiveRealLinExp3": lambda: L.Corral(CO2),
    r"no parameter 'etta'. Did you mean 'eta'": lambda: jb.grid(CO2, etta=[1]),
    r"eta must be a list": lambda: jb.grid(CO2, eta=0.1),
    r"points, past the limit": lambda: jb.grid(CO2, eta=np.arange(200), gamma=np.arange(200) / 200),
    r"needs a store": lambda: run(ENV, CO2, shard=(0, 2)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_before_compiling(message, compiles):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD[message]()
    assert not compiles


def test_a_sampler_with_a_singular_covariance_is_refused_only_to_estimators():
    contexts = Sampler(lambda key: jnp.ones(2) * jax.random.uniform(key))
    env = jb.Environment(contexts, jb.actions.Arms(2), jb.losses.Linear(np.eye(2) * [0.1, 0.9]))
    assert run(env, L.LinUCB(), 500).summary()["mean"].item() < 0.1 * 500 * 0.4 / 2
    with pytest.raises(ValueError, match="must span R.2"):
        run(env, L.RealLinExp3())


# Past 100,000 rounds, choosing the precision compiles with XLA, which takes 60 MiB once.
MEMORY = """
import jaxbandits as jb
from benchmarks.common import peak_mebibytes
for horizon, seeds in (200_000, 128), (2_000_000, 128), (10_000, 10_000):
    env = jb.instances.stochastic()
    jb.simulate(env, jb.learners.CO2FTRL(), horizon=horizon, seeds=seeds, workers=1)
    print(round(peak_mebibytes() * 2**20))
"""


@pytest.mark.long
def test_memory_is_flat_in_the_horizon_and_the_seeds():
    small, long, wide = map(int, python("-c", MEMORY, cwd=ROOT).stdout.split())
    assert long - small < 20e6
    assert wide - long < 20e6 + 2 * 10_000 * 100 * 3 * 8
