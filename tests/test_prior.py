"""Each seed draws its own problem."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from tests.helpers import L, assert_mean, finals, quick_and_long, run

S, ONE, ARMS = jb.losses, jb.contexts.MHot(1, 1), jb.actions.Arms(4)
UNIT, WIDE = S.LossBounds(0, 1), S.LossBounds(-np.inf, np.inf, noise_scale=2)


def means(key):
    return jax.random.uniform(key, (1, 4))


UNIFORM = jb.Environment(ONE, ARMS, S.Prior(lambda key: S.Bernoulli(means(key)), within=UNIT))


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_the_bayes_regret_of_uniform_play(engine, tmp_path):
    own = {"best": jb.metrics.Last(lambda step: step.instance.means.min())}
    env, learners = UNIFORM.replace(metrics=own), [L.Uniform(), L.BestPolicy()]
    result = run(env, learners, 50, 1024, engine=engine, store=tmp_path)
    assert_mean(finals(result).T, [0.3 * 50, 0])
    drawn = jb.Result.load(tmp_path).instances["means"]
    assert drawn.shape == (1024, 1, 4)
    assert_array_equal(finals(result, "best"), np.tile(drawn.min(axis=(1, 2)), (2, 1)))


def test_a_seed_draws_the_same_problem_in_any_batch_and_precision():
    first = run(UNIFORM, L.Uniform(), 2, 8).instances["means"]
    second = run(UNIFORM, L.Exp3(), 2, [7, 2], precision="float64").instances["means"]
    assert_array_equal(first.sel(seed=[7, 2]), second)
    assert run(jb.instances.stochastic(), L.Uniform(), 2, 1).instances is None


PROCESSES = {
    "Linear": lambda x: S.Linear(x, S.Gaussian(x[0, 0])),
    "StudentT": lambda x: S.Linear(x, S.StudentT(5 + x[0, 0], 0.1)),
    "Sequence": lambda x: S.Sequence([x, 1 - x], repeat=True),
    "Switching": lambda x: S.CoinFlips(S.Switching([x, 1 - x], (9 * x[0, 0]).astype(int))),
    "Every": lambda x: S.Switching([x, 1 - x], every=1 + (5 * x[0, 0]).astype(int)),
    "Drifting": lambda x: S.Proportional(S.Drifting(x, 1 - x, 7), x[0, 1]),
    "Corrupted": lambda x: S.Corrupted(x, 1 - x, 4 * x[0, 0]),
    "Piecewise": lambda x: S.Piecewise([x, 1 - x], [(9 * x[0, 0]).astype(int)], UNIT),
    "Function": lambda x: S.Function(lambda t: x * jnp.cos(t)),
    "Adaptive": lambda x: S.Adaptive(lambda t, past: x * past.last_action),
    "Reactive": lambda x: S.Reactive(x, x[0, 0]),
    "Table": S.Table,
    "Gains": lambda x: S.Gains(S.Bernoulli(x)),
    "RandomBernoulli": lambda x: S.RandomBernoulli(1, 4, 4, x[0, 0]),
}


@pytest.mark.parametrize("name", quick_and_long(PROCESSES, "Switching", "Function", "Gains"))
def test_a_seed_plays_as_on_the_process_that_it_drew(name):
    make, drawn = PROCESSES[name], run(UNIFORM, L.Uniform(), 2, 8).instances["means"].values
    prior = jb.Environment(ONE, ARMS, S.Prior(lambda key: make(means(key)), WIDE))
    result = run(prior, L.Uniform(), 12, [3, 5], history=True)
    for seed in (3, 5):
        alone = run(prior.replace(losses=make(drawn[seed])), L.Uniform(), 12, [seed], history=True)
        assert_allclose(result.history.loss.sel(seed=[seed]), alone.history.loss, atol=1e-5)
        assert_allclose(result.regret.sel(seed=[seed]), alone.regret, atol=1e-4)


def test_a_prior_on_arm_features_inside_a_wrapper():
    prior = S.Prior(lambda key: S.Shared(means(key)[0]), UNIT)
    env = jb.Environment(jb.contexts.ArmFeatures(np.eye(4)), ARMS, S.Gains(prior))
    result = run(env, L.BestPolicy(), 1, 8)
    assert_allclose(-finals(result, "loss")[0], result.instances["vector"].max("vector_0"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (means, "What function returns must be of type LossProcess"),
        (lambda key: S.Bernoulli(jax.random.normal(key, (1, 4))), r"must lie in \[0, 1\]"),
        (lambda key: S.Bernoulli(means(key)[:, :3]), "must have shape"),
        (lambda key: S.Linear(2 * means(key)), "outside the bounds"),
        (lambda key: S.Bernoulli(np.asarray(means(key))), "Prior's function uses a traced array"),
        (lambda key: S.Bernoulli(np.random.default_rng().random((1, 4))), "outside JAX"),
    ],
)
def test_a_faulty_prior_is_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(jb.Environment(ONE, ARMS, S.Prior(function, UNIT)), L.Uniform())


def test_a_rare_draw_outside_the_bounds_fails_its_seed():
    prior = S.Prior(lambda key: S.Bernoulli(1.0005 * means(key)), UNIT)
    with pytest.warns(jb.RunWarning, match="outside the bounds"):
        result = run(jb.Environment(ONE, ARMS, prior), L.Uniform(), 2, 4096)
    outside = result.seeds[result.instances["means"].max(axis=(1, 2)) > 1.00001]
    assert result.failed_seeds["Uniform"] == outside.tolist()
