"""The NumPy reference against the authors' traces, the paper's identities and the benchmark."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import numpy_over_seeds
from jaxbandits import reference
from jaxbandits.reference import mgr, tensors

TRACES = json.loads((Path(__file__).parent / "data" / "replay.json").read_text())
LEARNERS = {
    "CO2-FTRL": reference.CO2FTRL,
    "NC-FTRL": reference.NCFTRL,
    "Exp3-Tensor": reference.Exp3Tensor,
    "ComBand": reference.ComBand,
    "RealLinExp3": reference.RealLinExp3,
}


def m_hot_setting(d, s, K, m):
    points = reference.m_hot(d, s)
    return reference.Setting(points, np.full(len(points), 1 / len(points)), reference.m_hot(K, m))


def random_means(d, K):
    return np.random.default_rng(0).random((d, K))


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace["learner"])
def test_matches_the_authors_trace(trace):
    setting = m_hot_setting(trace["d"], trace["s"], trace["K"], trace["m"])
    learner = LEARNERS[trace["learner"]](setting, trace["eta"], trace["gamma"])
    for step in trace["rounds"]:
        context = setting.points.tolist().index(step["context"])
        assert_allclose(learner.marginals(context), step["marginals"], rtol=0, atol=1e-9)
        learner.update(context, np.array(step["action"], float), np.array(step["losses"], float))


def test_exp3_tensor_is_unbiased_on_actions_that_do_not_span():
    # Exp3-Tensor has no trace to match, so its mean estimate is summed exactly instead.
    points, weights = np.array([[1.0, 0.0], [0.6, 0.8], [-0.3, 0.5]]), np.array([0.5, 0.3, 0.2])
    actions = np.array([[1.0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]])
    setting = reference.Setting(points, weights, actions, design=np.array([0.1, 0.2, 0.3, 0.4]))
    theta, eta, gamma = random_means(2, 4), 0.2, 0.3

    def trained():
        learner = reference.Exp3Tensor(setting, eta, gamma)
        reference.run(learner, setting, theta, horizon=5, seed=0)
        return learner

    before = trained().theta
    mean_estimate = np.zeros_like(theta)
    for context, x in enumerate(points):
        scores = np.exp(-eta * x @ before @ actions.T)
        policy = (1 - gamma) * scores / scores.sum() + gamma * setting.design
        for action, p in zip(actions, policy, strict=True):
            learner = trained()
            learner.update(context, action, x @ theta)
            mean_estimate += weights[context] * p * (learner.theta - before)
    assert_allclose(mean_estimate @ actions.T, theta @ actions.T, atol=1e-12)


@pytest.mark.parametrize("name", LEARNERS)
def test_samples_have_the_stated_marginals(name):
    setting, rng, draws = m_hot_setting(3, 2, 5, 2), np.random.default_rng(0), 4000
    learner = LEARNERS[name](setting, 0.1, 0.2)
    reference.run(learner, setting, random_means(3, 5), horizon=50, seed=0)
    samples = np.array([learner.sample(1, rng) for _ in range(draws)])
    assert set(map(tuple, samples)) <= set(map(tuple, setting.actions))
    assert_allclose(samples.mean(axis=0), learner.marginals(1), atol=4 * 0.5 / np.sqrt(draws))


@pytest.mark.parametrize(
    ("contextual", "base"),
    [(reference.CO2FTRL, reference.NCFTRL), (reference.Exp3Tensor, reference.ComBand)],
)
def test_one_hot_contexts_reduce_to_one_learner_per_context(contextual, base):
    d, eta, gamma = 3, 0.02, 0.2
    setting, means = m_hot_setting(d, 1, 5, 2), random_means(d, 5)
    # The contextual estimate is d times larger, as each context has probability 1 / d.
    copies = reference.OnePerContext(setting, lambda: base(setting, d * eta, gamma))
    joint = reference.run(contextual(setting, eta, gamma), setting, means, horizon=100, seed=0)
    separate = reference.run(copies, setting, means, horizon=100, seed=0)
    assert_allclose(joint.marginals, separate.marginals, rtol=0, atol=1e-9)


def test_tensor_algebra_obeys_appendix_d():
    rng = np.random.default_rng(0)
    left, right, matrix = (rng.normal(size=shape) for shape in [(2, 2), (3, 3), (2, 3)])
    psi, phi = tensors.product(left, right), rng.normal(size=(2, 2, 3, 3))
    assert_allclose(tensors.apply(psi, matrix), left @ matrix @ right.T)
    assert_allclose(tensors.flatten(psi), np.kron(right, left))
    assert_allclose(tensors.flatten(matrix), matrix.ravel(order="F"))
    assert_allclose(
        tensors.apply(tensors.compose(psi, phi), matrix),
        tensors.apply(psi, tensors.apply(phi, matrix)),
    )
    assert_allclose(tensors.compose(tensors.inverse(phi), phi), tensors.identity(2, 3), atol=1e-10)


def test_mgr_on_constant_samples_is_a_truncated_geometric_series():
    steps, beta = 4, 0.1
    psi = tensors.product(np.array([[2.0, 1.0], [1.0, 3.0]]), np.diag([1.0, 0.5, 2.0]))
    estimate = mgr.tensor_inverse(np.array([psi] * steps), beta)
    bias = np.linalg.matrix_power(np.eye(6) - beta * tensors.flatten(psi), steps + 1)
    assert_allclose(tensors.flatten(tensors.compose(estimate, psi)), np.eye(6) - bias, atol=1e-12)


@pytest.mark.parametrize("name", ["CO2-FTRL", "Exp3-Tensor"])
def test_numpy_over_seeds_agrees_with_the_reference(name):
    cell, eta, gamma, horizon = (3, 2, 5, 2), 0.03, 0.2, 200
    setting, means = m_hot_setting(*cell), random_means(3, 5)
    batched = numpy_over_seeds.run(name, *cell, means, eta, gamma, horizon, seeds=200)
    looped = [
        reference.run(LEARNERS[name](setting, eta, gamma), setting, means, horizon, seed).regret
        for seed in range(30)
    ]
    uniform = reference.run(reference.Uniform(setting), setting, means, horizon, seed=0).regret
    tolerance = 4 * batched.std(ddof=1) * np.sqrt(1 / len(batched) + 1 / len(looped))
    assert abs(batched.mean() - np.mean(looped)) < tolerance
    # Otherwise a learner that learnt nothing would pass.
    assert uniform - batched.mean() > 2 * tolerance
