"""The NumPy reference for Kuroki et al. (2023) and its baselines, against known values."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import ndtr

from jaxbandits import reference
from jaxbandits.reference import MWULC, AdaptiveRealLinExp3, simplex
from jaxbandits.reference.reduction import barrier_weight, hybrid_weight

T = 100_000
ARMS = np.eye(3)
SKEWED = reference.Setting(
    np.array([[1.0, 0.0], [0.6, 0.8], [-0.3, 0.5]]), np.array([0.5, 0.3, 0.2]), ARMS
)
THETA = np.array([[0.5, -0.4, 0.1], [-0.2, 0.3, 0.6]])


def basis_setting(K=3):
    return reference.Setting(np.eye(3), np.full(3, 1 / 3), np.eye(K))


def train(learner, rounds):
    rng = np.random.default_rng(0)
    for context in rng.choice(3, size=rounds, p=SKEWED.weights).tolist():
        learner.update(context, learner.sample(context, rng), SKEWED.points[context] @ THETA)
    return learner


def fast_mwu(setting):
    return MWULC(setting, eta_scale=1000)


def tuned_corral(candidate, predictor, exclude=True):
    return reference.DataDependentCorral(
        SKEWED, T, fast_mwu, candidate, exclude, c1=1, c2=0.1, predictor=predictor
    )


def test_ftrl_lc_schedule():
    learner = reference.FTRLLC(basis_setting(), T)
    assert_allclose([learner.c1, learner.beta, learner.gamma], [49.544374, 828.93063, 0])
    assert learner.steps == 1
    learner.update(0, ARMS[1], np.ones(3))
    assert_allclose([learner.b, learner.gamma], [84.577537, 0.030103])
    assert learner.steps == 829


def test_ftrl_lc_resampling_has_the_bias_of_M_plus_one_terms():
    M, mean = 2, np.zeros(2)
    for draws in itertools.product(itertools.product(range(3), range(3)), repeat=M):
        contexts, arms = np.array(draws).T
        learner = reference.FTRLLC(SKEWED, T)
        learner.update(1, ARMS[2], np.ones(3), ghosts=(SKEWED.points[contexts], arms))
        mean += np.prod(SKEWED.weights[contexts] / 3) * learner.theta[:, 2]
    sigma = SKEWED.weighted_outer_products().sum(axis=0).reshape(2, 2) / 3
    bias = np.linalg.matrix_power(np.eye(2) - sigma / 2, M + 1)
    assert_allclose(sigma @ mean, (np.eye(2) - bias) @ SKEWED.points[1])


def test_ftrl_lc_applies_the_first_ghost_first():
    learner = reference.FTRLLC(SKEWED, T)
    learner.update(0, ARMS[0], np.ones(3), ghosts=(SKEWED.points[:2], np.zeros(2, dtype=int)))
    assert_allclose(learner.theta[:, 0], [(1 + 0.5 + 0.41) / 2, -0.12 / 2])


@pytest.mark.parametrize(
    ("base", "k", "constants"),
    [
        (AdaptiveRealLinExp3, 1, (1, 1)),
        (AdaptiveRealLinExp3, 2, (3593.27, 8.3178)),
        (AdaptiveRealLinExp3, 3, (12814.21, 19.775)),
        (MWULC, 2, (1.1902e9, 5.9755e5)),
        (MWULC, 3, (2.8190e9, 1.1263e6)),
    ],
)
def test_stability_constants(base, k, constants):
    corral = reference.Corral(basis_setting(k + 1), T, base, 0, exclude=True)
    assert_allclose([corral.c1, corral.c2], constants, rtol=5e-5)


def test_mwu_lc_first_rate():
    assert_allclose(1 / MWULC(basis_setting()).eta, 1527.286, rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [AdaptiveRealLinExp3, lambda s: MWULC(s, 1000, reference.BallRidge(s))],
    ids=["Adaptive-RealLinExp3", "MWU-LC"],
)
def test_bases_are_unbiased_when_not_always_followed(make):
    learner, q, mean = train(make(SKEWED), 30), 0.4, np.zeros((2, 3))
    learner.announce(q)
    for context, arm, heard in itertools.product(range(3), range(3), [False, True]):
        p, draws = learner.marginals(context)[arm], {}
        if isinstance(learner, MWULC):
            # The estimate is linear in Q_A, whose mean given A is E[Q_A²] / E[Q_A].
            costs = learner.eta * SKEWED.points[context] @ (learner.theta + learner.predictor.theta)
            means, squares = simplex.moments(costs)
            draws = {"point": squares / means}
        after = copy.deepcopy(learner)
        after.update(context, ARMS[arm], SKEWED.points[context] @ THETA, heard=heard, **draws)
        p *= SKEWED.weights[context] * (q if heard else 1 - q)
        mean += p * (after.theta - learner.theta)
    assert_allclose(mean, THETA)


@pytest.mark.parametrize(
    ("costs", "means", "squares"),
    [
        ([5], [1], [1]),
        ([0, 0, 0], [1 / 3] * 3, [1 / 6] * 3),
        ([0, 1], [0.58197671, 0.41802329], [0.41802329, 0.25406988]),
        ([0, 1, 2], [0.42067359, 0.32260623, 0.25672018], [0.24062952, 0.15865281, 0.10885743]),
        ([0, 0, 10], [0.45555275, 0.45555275, 0.08889449], [0.27925795, 0.27925795, 0.01556284]),
        ([0, 1e3, 1e6], [0.998999, 1e-3, 1e-6], [0.998000002, 2e-6, 2e-12]),
    ],
)
def test_simplex_moments_and_draws(costs, means, squares):
    costs, rng = np.array(costs, dtype=float), np.random.default_rng(0)
    assert_allclose(simplex.moments(costs), [means, squares], rtol=4e-7)
    points = np.array([simplex.draw(costs, rng) for _ in range(1500)])
    for values, expected in [(points, means), (points**2, squares)]:
        assert np.all(abs(values.mean(0) - expected) <= 4 * values.std(0) / np.sqrt(len(values)))


def test_simplex_moments_at_a_near_tie():
    tied, nearly = np.array([[0, 30, 30], [0, 30, 30 + 1e-14]])
    assert_allclose(simplex.moments(nearly), simplex.moments(tied), rtol=1e-11)
    tied, nearly = np.array([[0, 0, 30], [0, 1e-15, 30]])
    assert_allclose(simplex.moments(nearly), simplex.moments(tied), rtol=1e-11)


def test_two_point_solves():
    hybrid = [hybrid_weight(difference, 1 / 26, 1 / 8) for difference in (10, -50, 1000, 0)]
    assert_allclose(hybrid, [0.42848531, 0.77335151, 0.01028484, 0.5], rtol=0, atol=1e-8)
    barrier = [barrier_weight(difference) for difference in (1, 10, -3, 0)]
    assert_allclose(barrier, [0.38196601, 0.09009805, 0.76759188, 0.5], rtol=0, atol=1e-8)


def test_ball_ridge():
    ridge = reference.BallRidge(SKEWED)
    G, h = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([4.0, 1.0])
    assert_allclose(ridge.solve(G, h), [1, 0], atol=1e-12)
    ridge.update(1, 2, 0.5)
    assert_allclose(ridge.theta, np.outer(SKEWED.points[1] / 4, ARMS[2]))


@pytest.mark.parametrize("seed", range(10))
def test_spanner_ridge_matches_a_generic_minimiser(seed):
    rng = np.random.default_rng(seed)
    points, h = rng.normal(size=(6, 3)), 10 * rng.normal(size=3)
    G = np.eye(3) + points[:4].T @ points[:4]
    ridge = reference.SpannerRidge(reference.Setting(points, np.full(6, 1 / 6), ARMS), np.eye(3))
    expected = minimize(
        lambda m: (m @ G @ m - 2 * h @ m, 2 * (G @ m - h)),
        np.zeros(3),
        jac=True,
        constraints={"type": "ineq", "fun": lambda m: 1 - np.r_[points @ m, -points @ m]},
        tol=1e-13,
    )
    assert_allclose(ridge.solve(G, h), expected.x, atol=1e-6)


@pytest.mark.parametrize("exclude", [False, True])
def test_data_dependent_corral_samples_from_its_marginals(exclude):
    corral = train(tuned_corral(1, reference.BallRidge(SKEWED), exclude), 30)
    assert all(corral.q_low <= corral.q(context, arm) for context in range(3) for arm in range(3))
    rng, draws = np.random.default_rng(1), 2000
    frequencies = np.mean([corral.sample(0, rng) for _ in range(draws)], axis=0)
    assert_allclose(frequencies, corral.marginals(0), atol=2 / np.sqrt(draws))


def test_explicit_draws_replay_a_sampled_run():
    def make():
        ridge = reference.BallRidge(SKEWED)
        return reference.Epochs(SKEWED, T, lambda candidate: tuned_corral(candidate, ridge), 2)

    sampled, replayed, rng = make(), make(), np.random.default_rng(0)
    for context in rng.integers(3, size=60).tolist():
        action, losses = sampled.sample(context, rng), SKEWED.points[context] @ THETA
        corral = sampled.corral
        draws = {"heard": corral._heard, "proposal": corral._proposal, "point": corral.base._point}
        sampled.update(context, action, losses)
        replayed.update(context, action, losses, **draws)
        assert_allclose(replayed.marginals(context), sampled.marginals(context))
    assert replayed.switches > 0


def test_corral_refuses_missing_or_impossible_draws():
    corral = reference.Corral(SKEWED, T, AdaptiveRealLinExp3, 0)
    with pytest.raises(ValueError, match="call `sample`"):
        corral.update(0, ARMS[0], np.ones(3))
    with pytest.raises(ValueError, match="cannot follow"):
        corral.update(0, ARMS[1], np.ones(3), heard=False, proposal=1)


def test_epochs_double():
    def make_corral(candidate):
        return reference.Corral(basis_setting(), T, AdaptiveRealLinExp3, candidate, scale=0.01)

    # The first epoch needs 2 c2 ln T = 4.55 rounds.
    epochs, switched = reference.Epochs(basis_setting(), T, make_corral, 0), []
    for t in range(1, 41):
        before = epochs.switches
        epochs.update(0, ARMS[(epochs.candidate + 1) % 3], np.zeros(3), heard=True)
        if epochs.switches > before:
            switched.append((t, epochs.candidate, epochs.corral.t, epochs.corral.base.theta.any()))
    assert switched == [(5, 1, 1, False), (15, 2, 1, False), (35, 0, 1, False)]


def test_lin_ucb_weighs_the_mean_against_the_width():
    # After one loss of -1, arm 0 has index -1/2 - radius / √2 and the others -radius.
    for radius, arm in [(1.7, 0), (1.72, 1), (lambda t: 0.86 * t, 1)]:
        learner = reference.LinUCB(basis_setting(), radius)
        assert_allclose(learner.marginals(0), ARMS[0])
        learner.update(0, ARMS[0], -np.ones(3))
        assert_allclose(learner.marginals(0), ARMS[arm])


def test_comb_ucb1_sees_every_sub_action_first():
    learner = reference.CombUCB1(reference.Setting(np.eye(1), np.ones(1), reference.m_hot(5, 2)))
    for expected in [[0, 1], [2, 3], [0, 4], [2, 4]]:
        action = learner.marginals(0)
        assert np.flatnonzero(action).tolist() == expected
        learner.update(0, action, np.array([0.0, 0.9, 0.1, 0.8, 0.2]))


def test_exp3_and_tsallis_inf_after_one_round():
    exp3 = reference.Exp3(basis_setting(2), 0.5, low=-1)
    tsallis = reference.TsallisINF(basis_setting(2), low=-1)
    for learner in (exp3, tsallis):
        learner.update(0, np.array([1.0, 0.0]), np.full(2, 0.5))  # an estimate of 1.5
    assert_allclose(exp3.marginals(0), np.array([1, np.exp(0.75)]) / (1 + np.exp(0.75)))
    p = tsallis.marginals(0)
    assert_allclose([p.sum(), np.sqrt(2) * (p[0] ** -0.5 - p[1] ** -0.5)], [1, 1.5])


def test_thompson_sampling_draws_from_its_posterior():
    learner = reference.LinTS(reference.Setting(np.eye(1), np.ones(1), np.eye(2)), 0.7)
    learner.update(0, np.eye(2)[0], np.ones(2))
    # After one loss of 1, the arm played is N(1/2, 0.7²/2), and the other N(0, 0.7²).
    p, rng = ndtr(-0.5 / (0.7 * 1.5**0.5)), np.random.default_rng(0)
    drawn = np.mean([learner.sample(0, rng) for _ in range(4000)], axis=0)
    assert_allclose([learner.marginals(0), drawn], [[p, 1 - p]] * 2, atol=0.03)
