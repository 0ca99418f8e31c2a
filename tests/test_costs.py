"""Costs, each with the comparator that goes with it."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from tests.helpers import L, assert_mean, finals, plain, run

ONE, S = jb.contexts.MHot(1, 1), jb.losses
MEANS = np.array([0.2, 0.5, 0.7, 0.9])
THETAS = np.random.default_rng(0).uniform(size=(2, 2, 4))


class Product(jb.costs.Cost):
    """A cascade loses 1 if no item that it shows is clicked."""

    def of(self, losses, action, previous_action):
        return jnp.prod(jnp.where(action > 0, losses, 1))


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_uniform_play_switches_in_three_rounds_of_four(engine):
    env = plain(0.5, 0.5, 0.5, 0.5, cost=jb.costs.Switching(2.0))
    result = run(env, [L.Uniform(), L.BestPolicy()], 41, 1024, engine=engine)
    assert_mean(finals(result)[0], 2 * 3 * 40 / 4)
    assert_array_equal(finals(result)[1], 0)
    assert_allclose(finals(result, "loss"), finals(result) + 41 / 2)


ENVS = {
    "stationary": jb.Environment(
        jb.contexts.MHot(2, 1), jb.actions.Arms(4), S.Bernoulli(THETAS[0])
    ),
    "finite": jb.Environment(jb.contexts.MHot(2, 1), jb.actions.Arms(4), S.Switching(THETAS, 9)),
    "two passes": jb.Environment(
        jb.contexts.Ball(2), jb.actions.MSets(4, 2), S.Drifting(*THETAS, 9)
    ),
    "asleep": plain(*MEANS, available=0.3),
}


@pytest.mark.parametrize("name", ENVS)
def test_switching_adds_its_price_to_every_regret(name):
    envs = {"free": ENVS[name], "priced": ENVS[name].replace(cost=jb.costs.Switching(0.5))}
    result = run(envs, L.Uniform(), 30, 4, history=True)
    played = [row[row.any(1)] for row in result["priced"].history.action.values[0]]
    switches = np.array([np.diff(row, axis=0).any(1).sum() for row in played])
    for metric in result.metrics.keys() - {"skipped_rounds", "loss_per_round"}:
        free, priced = finals(result, metric)[:, 0]
        assert_allclose(priced - free, 0.5 * switches, atol=1e-4)


def test_a_cost_of_ones_own_matches_enumeration():
    env = jb.Environment(ONE, jb.actions.MSets(4, 2), S.Bernoulli([MEANS]), cost=Product())
    costs = [a * b for a, b in itertools.combinations(MEANS, 2)]
    result = run(env, [L.Uniform(), L.BestPolicy()], 50, 512)
    assert_mean(finals(result)[0], 50 * (np.mean(costs) - min(costs)))
    assert_mean(finals(result, "loss").T, 50 * np.array([np.mean(costs), min(costs)]))
    assert_array_equal(finals(result)[1], 0)
    assert result.hindsight_regret is None


class Nearest(jb.costs.Cost):
    """The best arm is the one nearest to 0.6, which is not the one of least loss."""

    def of(self, losses, action, previous_action):
        return jnp.abs(losses @ action - 0.65)


class NearestWithItsBest(Nearest):
    def best(self, actions, means):
        return actions.minimise(jnp.abs(means - 0.65))


def test_a_comparator_that_is_beaten_fails_the_seed():
    with pytest.warns(jb.RunWarning, match="cost's best"):
        assert np.isnan(finals(run(plain(*MEANS, cost=Nearest()), L.Uniform(), 30, 2))).all()
    result = run(plain(*MEANS, cost=NearestWithItsBest()), [L.Uniform(), L.BestPolicy()], 30, 256)
    assert_mean(finals(result).T, [30 * (np.abs(MEANS - 0.65).mean() - 0.05), 0])


class Waves(S.LossProcess):
    """Not linear in the context, and changing."""

    stationary = False

    def bounds(self, contexts, horizon):
        return S.LossBounds(0, 1)

    def mean(self, state, t, context):
        return jnp.abs(context.x[0]) * jnp.array([t % 2, 1 - t % 2])


@pytest.mark.parametrize(
    "env",
    [
        jb.Environment(jb.contexts.Sphere(1), jb.actions.Arms(2), Waves()),
        jb.Environment(ONE, jb.actions.Arms(2), Waves(), available=lambda t: jnp.ones(2)),
        jb.Environment(ONE, jb.actions.Arms(2), S.Switching(np.eye(2)[:, None], 9), cost=Product()),
    ],
)
def test_where_no_best_policy_is_known_the_default_is_dynamic_regret(env, tmp_path):
    run(env, L.Uniform(), 20, 256, store=tmp_path)
    result = jb.Result.load(tmp_path)
    assert result.regret is None
    assert "Dynamic regret" in result.table()
    assert_mean(result.by_run()[0, :, -1], 10)
    assert (
        jb.expected_regret(env, L.Uniform(), horizon=20, seeds=256)
        == result.summary()["mean"].item()
    )
    with pytest.raises(ValueError, match="metric must be one of"):
        result.summary("regret")
    with pytest.raises(ValueError, match="best policy"):
        run(env, L.BestPolicy())


def test_gradients_take_differences_for_what_the_tangent_does_not_know():
    env, learner = plain(*MEANS), L.CO2FTRL(0.1, 0.1)
    priced = env.replace(cost=jb.costs.Switching(1.0))
    others = [priced, env.replace(feedback=jb.feedback.FullInformation())]
    for one, metric in [*((one, None) for one in others), (env, "loss")]:
        with pytest.raises(ValueError, match='rule="tangent" needs'):
            jb.expected_regret(one, learner, horizon=9, seeds=1, metric=metric, rule="tangent")
    steps = jb.grid(learner, eta=0.1 * np.exp([-0.2, 0.2]))
    slope = np.diff(run(priced, steps, 100, 32).summary()["mean"]) / (2 * np.sinh(0.2))
    found = jb.gradients.estimate(priced, learner, ["eta"], horizon=100, seeds=32)
    assert_allclose(found.gradient, slope, rtol=0.02)


class Least(jb.costs.Cost):
    def of(self, losses, action, previous_action):
        return jnp.where(action > 0, losses, jnp.inf).min()


def test_a_skipped_round_costs_nothing_whatever_the_cost():
    priced, usual = (plain(*MEANS, available=0.2, cost=one) for one in (Least(), None))
    result = run({"priced": priced, "usual": usual}, L.Uniform(), 30, 4)
    assert_allclose(*result.regret, atol=1e-5)
    assert_allclose(*result.loss, atol=1e-5)


class Numbered(jb.costs.Cost):
    def best(self, actions, means):
        return means.argmin()


class EachEntry(jb.costs.Cost):
    def movement(self, action, previous_action):
        return jnp.abs(action - previous_action)


def test_a_faulty_cost_is_named():
    for cost, message in (Numbered(), "best must return an action"), (EachEntry(), "single number"):
        with pytest.raises(TypeError, match=f"{type(cost).__name__}.*{message}"):
            run(plain(*MEANS, cost=cost), L.Uniform())
