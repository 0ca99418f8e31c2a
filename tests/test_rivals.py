"""The parts of CombTS, Hybrid, LBINFV and FTPL that their twins take as given."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits.actions import MSets, Product
from jaxbandits.kernels import beta
from jaxbandits.kernels.separable import Regulariser
from tests.helpers import L, assert_mean, finals, plain, positive, quick_and_long, run, uniforms

S = jb.losses


def test_beta_draws_have_scipys_distribution_from_the_first_play_to_the_millionth():
    shapes = np.array([[1, 1], [1, 2], [7, 3], [1, 5000], [300, 400], [1e6, 3e6]])
    draw = jax.jit(jax.vmap(beta.sample, (None, 0)))
    draws = np.asarray(draw(jnp.asarray(shapes), uniforms(100_000, 2)), float)
    for column, (a, b) in zip(draws.T, shapes, strict=True):
        assert stats.kstest(column, stats.beta(a, b).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(draws.T) - np.eye(6)).max() < 0.015


LEADERS = [(MSets(6, 2), 0.5), (MSets(6, 5), 1), (MSets(40, 1), 1), (Product([3, 1, 2, 3]), 0.5)]


@pytest.mark.parametrize("case", quick_and_long(LEADERS, LEADERS[0]))
def test_the_leader_is_stationary_at_any_spread(case):
    (actions, power), rng = case, np.random.default_rng(0)
    spreads = 10 ** rng.uniform(-2, 6, (3000, 1))
    costs = (spreads * rng.normal(size=(3000, actions.K))).astype("f")
    costs[::3] = costs[::3].round(-1)
    weights, gammas = rng.uniform(1, 3, costs.shape), 10 ** rng.uniform(-1, 1.3, 3000)

    def lead(costs, weights, gamma):
        return actions.regularised_leader(costs, Regulariser(weights, gamma, power))

    lead_all = jax.jit(jax.vmap(lead))
    costs += lead_all(costs, weights, gammas).shift  # as a learner does: floats are finest near 0
    x, rest, shift = (np.asarray(v, float) for v in lead_all(costs, weights, gammas))
    assert_allclose(x.sum(1), actions.m, rtol=1e-6)
    assert_allclose(x + rest, 1, atol=1e-6)
    terms = [
        np.asarray(costs),
        shift,
        -weights * x**-power,
        -weights * gammas[:, None] * np.log(rest + 1e-300),
    ]
    assert (abs(sum(terms)) < 1e-4 * sum(map(abs, terms)))[rest > 1e-30].all()


@pytest.mark.long
def test_ten_million_rounds_in_float32_end_as_in_float64():
    env, learners = jb.instances.bernoulli_arms([0.5, 0.5, 0.6, 0.6], 2), [L.LBINFV(), L.Hybrid()]
    single = run(env, learners, 10**7, record=10, precision="float32").regret.mean("seed")
    with jax.enable_x64(True):
        double = run(env, learners, 10**7, record=10).regret.mean("seed")
    assert_allclose(single[:, -1] - single[:, 0], double[:, -1] - double[:, 0], rtol=0.2)


@pytest.mark.long
def test_a_running_mean_does_not_drift_in_ten_million_rounds():
    learners = [L.CombUCB1(), L.LBINFV(), L.LinUCB(), L.CombLinTS()]
    result = run(
        jb.instances.bernoulli_arms([0.9]),
        learners,
        10**7,
        2,
        final_states=True,
        precision="float32",
    )
    states, average = result.final_states, finals(result, "loss")[0] / 10**7
    assert_allclose(states["CombUCB1"]["means"][:, 0], average, atol=1e-6)
    assert_allclose(states["LBINFV-LS"]["predictions"][:, 0], average, atol=1e-6)
    for name in ("LinUCB", "CombLinTS"):  # their gain is rounded too, which only adds noise
        assert_allclose(states[name]["thetas"][:, 0, 0], average, atol=1e-4)


@pytest.mark.long
def test_on_a_product_each_group_is_played_as_if_alone():
    def regret(actions, means):
        env = jb.Environment(jb.contexts.MHot(1, 1), actions, S.Bernoulli([means]))
        return finals(run(env, L.LBINFV(), 1000, 2000))[0]

    first, second = [0.2, 0.5, 0.6], [0.7, 0.4]
    apart = regret(MSets(3, 1), first) + regret(MSets(2, 1), second)
    assert_mean(regret(Product([3, 2]), first + second) - apart, 0)


@pytest.mark.parametrize("cap", quick_and_long([1, 3, 10**6], 3))
def test_resampling_is_unbiased_but_for_its_cap_which_is_reported(cap, recwarn):
    """In the first round each of four arms has probability 1/4."""
    result = run(plain(0.0, 1, 1, 1), L.FTPL(cap=cap), 1, 20_000, final_states=True)
    assert_mean(result.final_states["FTPL"]["losses"][:, 0, 1:], 1 - 0.75**cap)
    assert_allclose(result.summary().capped_rounds, 0.75**cap, atol=0.015)
    warned = [str(one.message) for one in recwarn if one.category is jb.RunWarning]
    assert warned == result.cautions()
    assert ["raise cap" in message for message in warned] == [True] * (cap < 100)


@pytest.mark.long
def test_the_cap_is_reported_from_inside_another_learner():
    with pytest.warns(jb.RunWarning, match="FTPL-OPC stopped resampling"):
        run(positive(MSets(5, 2)), L.OnePerContext(L.FTPL(cap=2)))


@pytest.mark.long
def test_the_contextual_leader_is_within_twice_of_co2_ftrl_when_both_are_tuned():
    rates = [0.01, 0.04, 0.16]
    grids = [jb.grid(one, eta=rates) for one in (L.ContextualFTPL(), L.CO2FTRL(gamma=0.01))]
    means = run(jb.instances.routing(), grids, 3000).summary()["mean"]
    assert means["ContextualFTPL"].min() < 2 * means["CO2-FTRL"].min()


def test_the_contextual_leader_refuses_an_estimator_that_needs_marginals():
    with pytest.raises(ValueError, match="must be MGR, got Exact"):
        run(plain(0.1, 0.9), L.ContextualFTPL(estimator=jb.estimators.Exact()))


def test_alternating_coins_have_the_published_phases():
    env = jb.instances.bernoulli_arms([0.5, 0.75], alternate=True)
    losses = run(env, L.Uniform(), 27, 500, history=True).history.loss.values[0]
    is_high = np.repeat([0, 1, 0, 1, 0, 1], [1, 2, 4, 7, 12, 1])
    assert_array_equal(np.unique(losses), [0, 1])
    assert_mean(losses, 0.75 * is_high[:, None] + [0, 0.25])


def test_coin_flips_need_probabilities():
    env = jb.Environment(jb.contexts.MHot(1, 1), MSets(2, 1), S.CoinFlips(S.Linear([[0.5, 2]])))
    with pytest.raises(ValueError, match=r"process must give probabilities in \[0, 1\]"):
        env.problem(10)
