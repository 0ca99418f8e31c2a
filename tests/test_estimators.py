"""The mean of each estimator, summed over all contexts and actions."""

import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import jaxbandits as jb
from jaxbandits.actions import Explicit, MSets, Product
from jaxbandits.estimators import MGR, Exact, PlugIn
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.problem import Truth
from tests.helpers import L, assert_mean, cell, finals, quick_and_long, run, skewed


def observed(learner, action, losses):
    return L.Feedback(action, action @ losses if learner.feedback == "full" else action * losses)


def estimates(env, learner, seeds=1):
    """For each of some seeds' ghost samples, the exact mean estimate; and the policy's S."""
    problem, table, theta = env.problem(100), env.actions.listed(), env.losses.thetas[0]
    learner = learner.resolve(problem)
    state = np.random.default_rng(0).normal(size=theta.shape)

    def one(seed, index):
        source = randomness.source(seed, randomness.LEARNER, 1)
        round = L.Round(jnp.int32(1), env.contexts.row(index), jnp.zeros(env.actions.draws), source)
        if learner.feedback == "full":  # Exp3-Tensor's distribution, from its definition
            design = env.actions.design()
            explore = getattr(design, "probabilities", 1 / len(table))
            p = 0.7 * jax.nn.softmax(-table @ (round.context.x @ state)) + 0.3 * explore
            actions = table
        else:  # the mean depends only on the marginals, so take each sub-action alone
            p, actions = learner.act(problem, state, round).marginals, np.eye(env.actions.K)

        def step(action):
            return (
                learner.update(
                    problem,
                    state,
                    round,
                    observed(learner, action, round.context.x @ theta),
                )
                - state
            )

        return jnp.tensordot(p, jax.vmap(step)(actions), 1), p

    over_contexts = jax.vmap(one, (None, 0))
    means, p = safe_jit.jit(jax.vmap(over_contexts, (0, None)))(
        jnp.arange(seeds, dtype=jnp.uint32), jnp.arange(env.contexts.count)
    )
    return np.einsum("c,scdk->sdk", env.contexts.weights, means), np.asarray(p[0]), learner


@pytest.mark.parametrize("kind", [L.CO2FTRL, L.Exp3Tensor])
@pytest.mark.parametrize("count", [2, 5], ids=["independent", "dependent"])
@pytest.mark.parametrize(
    "actions",
    [MSets(4, 2), Product([2, 3]), Explicit([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]])],
    ids=lambda a: type(a).__name__,
)
def test_exact_is_unbiased(kind, count, actions):
    env = skewed(actions, count=count)
    mean = estimates(env, kind(1.0, 0.3, Exact()))[0][0]
    assert_allclose(mean @ actions.listed().T, env.losses.thetas[0] @ actions.listed().T, atol=3e-5)


def sparse_contexts(*extra):
    """With unequal values, scales and weights, and one pair of features that never meet."""
    rng, points = np.random.default_rng(0), np.tile(jb.contexts.MHot(11, 2).points[1:], (2, 1))
    points = np.vstack([points * rng.uniform(-1, 1, points.shape), *extra])
    return jb.contexts.Finite(points * np.geomspace(0.1, 1, 11), rng.uniform(1, 2, len(points)))


@pytest.mark.parametrize("kind", [L.CO2FTRL, L.Exp3Tensor])
def test_exact_is_unbiased_on_a_sparse_table(kind):
    theta = np.random.default_rng(0).uniform(-0.3, 0.3, (11, 3))
    env = jb.Environment(sparse_contexts(), MSets(3, 2), jb.losses.Linear(theta))
    assert isinstance(env.contexts.moments.entries, tuple)
    assert_allclose(estimates(env, kind(1.0, 0.3, Exact()))[0][0], theta, atol=3e-5)


def test_sparse_but_correlated_contexts_are_whitened():
    contexts = sparse_contexts(1000 * np.eye(11)[:2].sum(0))
    basis = contexts.moments.basis
    assert_allclose(basis @ contexts.covariance @ basis.T, np.eye(11), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "is_sparse"), [(L.CO2FTRL, False), (L.CO2FTRL, True), (L.Exp3Tensor, False)]
)
def test_the_tangent_is_its_formula(kind, is_sparse, float64):
    """d estimate = −½ S⁻¹ dS (estimate − Θ), with S summed here and dS by differences."""
    actions = MSets(3, 2)
    contexts = sparse_contexts() if is_sparse else skewed(actions).contexts
    theta, state, weights = np.random.default_rng(0).uniform(-0.3, 0.3, (3, contexts.d, 3))
    problem = jb.Environment(contexts, actions, jb.losses.Linear(theta)).problem(100)
    learner, table, xs = kind(0.5, 0.3).resolve(problem), actions.listed(), contexts.points
    source, truth = randomness.source(jnp.uint32(0), 0), Truth(theta, contexts.mean)
    round = L.Round(jnp.int32(1), contexts.row(1), jnp.zeros(1), source, truth=truth)
    feedback = observed(learner, table[0], np.array([0.3, -0.2, 0.5]))

    def matrix(eta):
        p = 0.7 * softmax(-eta * xs @ state @ table.T, axis=1) + 0.1
        seconds = np.einsum("ca,ak,al->ckl", p, table, table)
        if kind is L.CO2FTRL:  # no weight is capped here, so the projection is twice the softmax
            marginals = 1.4 * softmax(-eta * xs @ state, axis=1) + 0.3 * actions.cover().mean(0)
            seconds = marginals[:, None] * np.eye(3)
        tensor = np.einsum("c,ci,cj,ckl->ikjl", contexts.weights, xs, xs, seconds)
        return tensor.reshape(theta.size, -1)

    def estimate(eta):
        moved = eqx.tree_at(lambda one: one.eta, learner, eta)
        value = moved.update(problem, state, round, feedback) - state
        return jnp.vdot(weights, value), value

    slope, value = safe_jit.jit(jax.grad(estimate, has_aux=True))(0.5)
    change = (matrix(0.5 + 1e-6) - matrix(0.5 - 1e-6)) / 2e-6
    expected = -0.5 * np.linalg.solve(matrix(0.5), change @ np.ravel(value - theta))
    assert_allclose(slope, weights.ravel() @ expected, rtol=1e-6)


def test_exact_is_unbiased_through_conjugate_gradients():
    env = skewed(MSets(17, 2), d=16, count=30)
    assert_allclose(estimates(env, L.Exp3Tensor(1.0, 0.3))[0][0], env.losses.thetas[0], atol=1e-3)


@pytest.mark.parametrize("kind", [L.CO2FTRL, L.Exp3Tensor])
@pytest.mark.parametrize("steps", [2, 70])
def test_mgr_has_the_closed_form_mean_within_its_bias_bound(kind, steps):
    env = skewed(MSets(3, 2))
    means, p, learner = estimates(env, kind(1.0, 0.3, MGR(steps)), seeds=3000)
    table = env.actions.listed() if kind is L.Exp3Tensor else np.eye(3)
    points, weights = (env.contexts.points, env.contexts.weights)
    S = np.einsum("c,ca,ci,cj,ak,al->ikjl", weights, p, points, points, table, table).reshape(6, 6)
    missed = np.linalg.matrix_power(np.eye(6) - learner.estimator.beta * S, steps + 1)
    assert_mean(means.reshape(-1, 6), (np.eye(6) - missed) @ env.losses.thetas[0].ravel())
    assert np.linalg.norm(missed, 2) <= learner.estimator.bias_bound < 1


@pytest.mark.parametrize("kind", [L.CO2FTRL, L.Exp3Tensor])
def test_plug_in_is_unbiased_even_from_a_small_sample(kind):
    """Without the round's own context in the sample, 12 of them overstate Θ by about a fifth."""
    env = skewed(MSets(3, 2))
    means = estimates(env, kind(1.0, 0.3, PlugIn(12)), seeds=4000)[0]
    assert_mean(means, env.losses.thetas[0])


def rare(probability):
    return jb.contexts.Sampler(
        lambda key: jax.nn.one_hot(1 * jax.random.bernoulli(key, probability), 2), 1
    )


def test_plug_in_samples_enough_to_meet_a_rare_feature():
    theta = np.array([[0.5, 0.5], [0.9, 0.1]])
    env = jb.Environment(rare(0.02), jb.actions.Arms(2), jb.losses.Linear(theta))
    result = run(env, L.CO2FTRL(1e-9, 0.05), 2000, 128, final_states=True)
    assert 0.98 ** result.runs[0].hyperparameters["samples"] < 0.02
    assert_mean(result.final_states["CO2-FTRL"] / 2000, theta)
    with pytest.raises(ValueError, match="samples must be at least 256"):
        run(env, L.CO2FTRL(estimator=PlugIn(64)))


def test_plug_in_refuses_a_feature_that_no_sample_would_meet():
    contexts = jb.contexts.Finite(np.eye(2), [1, 1e-7])
    env = jb.Environment(contexts, jb.actions.Arms(2), jb.losses.Linear(np.eye(2)))
    with pytest.raises(ValueError, match="so rare.*Exact"):
        run(env, L.CO2FTRL(estimator=PlugIn()))


def test_defaults_follow_the_contexts_and_the_theorem():
    env = cell(3, 1, 5, 2)
    assert L.CO2FTRL().resolve(env.problem(10)).hyperparameters()["estimator"] == "Exact"
    ball = jb.Environment(jb.contexts.Ball(3), env.actions, env.losses)
    assert L.CO2FTRL().resolve(ball.problem(10)).hyperparameters()["estimator"] == "PlugIn"
    used = L.CO2FTRL(estimator=MGR()).resolve(env.problem(100_000)).hyperparameters()
    assert (used["beta"], used["steps"]) == (1, np.ceil(3 * np.log(1e5) * 3 / used["gamma"]))
    assert 5e-6 < used["bias_bound"] < 1e-5


def test_a_huge_m_is_priced_before_it_starts(compiles):
    env = cell(3, 1, 5, 2)
    compiles.clear()
    with (
        warnings.catch_warnings(action="error", category=jb.RunWarning),
        pytest.raises(jb.RunWarning, match="ghost samples a round.*(hours|days)"),
    ):
        run(env, L.CO2FTRL(estimator=MGR()), 10**7, 64)
    assert not compiles


WITH_ESTIMATOR = {
    "CO2-FTRL": lambda estimator: L.CO2FTRL(0.01, 0.1, estimator),
    "Exp3-Tensor": lambda estimator: L.Exp3Tensor(0.01, 0.1, estimator),
    "RealLinExp3": lambda estimator: L.RealLinExp3(0.01, 0.1, estimator),
    "ComBand": lambda estimator: L.ComBand(0.01, 0.1, estimator),
    "NC-FTRL": lambda estimator: L.NCFTRL(0.01, 0.1, estimator),
    "FTRL-LC": lambda estimator: L.FTRLLC(0.1, estimator=estimator),
    "Adaptive-RealLinExp3": L.AdaptiveRealLinExp3,
    "MWU-LC": lambda estimator: L.MWULC(100, estimator=estimator),
}


@pytest.mark.parametrize("name", quick_and_long(WITH_ESTIMATOR, "CO2-FTRL"))
@pytest.mark.long
def test_regret_under_mgr_and_plug_in_is_near_the_exact_one(name):
    m = 2 if name in list(WITH_ESTIMATOR)[:5] else 1
    env = cell(3, 2, 3, m, good=0.1).rescaled(1)
    learners = {
        type(one).__name__: WITH_ESTIMATOR[name](one) for one in (Exact(), MGR(500), PlugIn())
    }
    exact, *others = finals(run(env, learners, 2000, 48)).mean(1)
    print(name, np.array(others) / exact)
    assert_allclose(others, exact, rtol=0.1)
