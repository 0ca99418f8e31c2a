"""Each small kernel against SciPy, a closed form or enumeration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from jaxbandits import reference
from jaxbandits.engine import xla
from jaxbandits.kernels import (
    linalg,
    randomness,
    ridge,
    sampling,
    separable,
    simplex,
    sparse,
    subsets,
    weights,
)
from tests.helpers import assert_mean, uniforms

LAST_UNIFORM = 1 - 2.0**-24


def test_threefry_is_jaxs_cipher():
    key, counter = np.array([7, 2**32 - 5], np.uint32), np.arange(8, dtype=np.uint32) * 999_983
    ours = randomness.threefry(tuple(jnp.asarray(key)), tuple(jnp.split(counter, 2)))
    assert_array_equal(np.concatenate(ours), threefry_2x32(key, counter))


def test_streams_are_uniform_and_unrelated():
    first = randomness.source(jnp.uint32(3), randomness.LOSSES, 5)
    others = [
        first._replace(seed=jnp.uint32(4)),
        first._replace(t=jnp.uint32(6)),
        first._replace(stream=jnp.uint32(0)),
    ]
    draws = np.array(
        [
            *(one.uniforms(20_000) for one in [first, *others]),
            *(first.ghosts(200, 100, i).ravel() for i in (0, 1)),
        ]
    )
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(6)).max() < 0.03


def test_transforms_are_finite_at_both_ends():
    ends = jnp.array([0, LAST_UNIFORM])
    assert_allclose(randomness.normals(ends), stats.norm.ppf([2.0**-25, 1 - 2.0**-25]), rtol=1e-3)
    assert 0 < randomness.exponentials(ends)[0] < randomness.exponentials(ends)[1] < 17


@pytest.mark.parametrize("n", [1, 3, 7, 25, 41, 130])
def test_solve_matches_numpy(n):
    rng = np.random.default_rng(n)
    rotation = np.linalg.qr(rng.normal(size=(n, n)))[0]
    matrix, b = rotation * np.geomspace(1e-3, 1, n) @ rotation.T, rng.normal(size=(n, 2))
    expected = np.linalg.solve(matrix, b)
    assert_allclose(
        jax.jit(linalg.solve_positive_definite)(matrix, b),
        expected,
        atol=3e-4 * np.abs(expected).max(),
    )


def test_compensated_sum_of_a_million_terms():
    total = jax.jit(
        lambda x: jax.lax.fori_loop(
            0, 10**6, lambda _, s: linalg.compensated_add(s, x), jnp.zeros(2)
        )
    )(jnp.float32(0.1))
    assert_allclose(np.asarray(total, float).sum(), 1e6 * float(np.float32(0.1)), rtol=1e-8)


@pytest.mark.parametrize(
    ("marginals", "m"),
    [
        ([0, 0.3, 0, 0.7, 0], 1),
        ([0, 1, 0.25, 0, 0.75, 1, 0], 3),
        ([0.1] * 20, 2),
        ([1 / 3] * 90, 30),
    ],
)
def test_systematic_sampling_at_every_uniform(marginals, m):
    grid = jnp.append(jnp.arange(4096) / 4096, LAST_UNIFORM)
    actions = np.asarray(
        jax.jit(jax.vmap(lambda u: sampling.systematic(jnp.array(marginals), m, u)))(grid)
    )
    assert set(np.unique(actions)) == {0, 1}
    assert_array_equal(actions.sum(1), m)
    assert not actions[:, np.array(marginals) == 0].any()
    assert_allclose(actions.mean(0), marginals, atol=1e-3)


@pytest.mark.parametrize("n", [5, 26, 29, 56, 1000])  # whole, or in blocks at one or two levels
def test_categorical_is_the_inverse_cdf_and_skips_zeros(n):
    rng = np.random.default_rng(n)
    probabilities = rng.exponential(size=n) * (rng.random(n) < 0.7)
    probabilities[: n // 5] = probabilities[-n // 5 :] = 0
    probabilities = (probabilities / probabilities.sum()).astype(np.float32)
    cdf = np.cumsum(probabilities, dtype=float)
    edges = np.concatenate([cdf - 6e-8, cdf, cdf + 6e-8])
    grid = np.concatenate([np.arange(4096) / 4096, edges]).clip(0, LAST_UNIFORM).astype(np.float32)
    draws = np.asarray(jax.jit(jax.vmap(sampling.categorical, (None, 0)))(probabilities, grid))
    picked = draws.argmax(1)
    assert_array_equal(draws, np.eye(n)[picked])
    assert (probabilities[picked] > 0).all()
    assert (np.searchsorted(cdf, grid - 1e-6) <= picked).all()
    assert (picked <= np.searchsorted(cdf, grid + 1e-6)).all()


MOMENTS = [
    ([0, 0, 0], [1 / 3] * 3, [1 / 6] * 3),
    ([0, 1], [0.58197671, 0.41802329], [0.41802329, 0.25406988]),
    ([0, 1, 2], [0.42067359, 0.32260623, 0.25672018], [0.24062952, 0.15865281, 0.10885743]),
    ([0, 0, 10], [0.45555275, 0.45555275, 0.08889449], [0.27925795, 0.27925795, 0.01556284]),
    ([0, 1e3, 1e6], [0.998999, 1e-3, 1e-6], [0.998000002, 2e-6, 2e-12]),
]


@pytest.mark.parametrize(("costs", "first", "second"), MOMENTS)
def test_simplex_moments_and_draws(costs, first, second):
    costs = jnp.array(costs, float)
    assert_allclose(jax.jit(simplex.moments)(costs), [first, second], rtol=1e-5)
    points, passed = jax.jit(simplex.proposals)(costs, uniforms(100_000, len(costs) + 1))
    assert passed.mean() > 0.9 / len(costs) ** 0.5
    assert_mean(points[passed] / np.array(first), 1)
    assert_mean(points[passed] ** 2 / np.array(second), 1)


def test_simplex_moments_match_the_matrix_exponential(float64):
    costs = np.random.default_rng(0).exponential(5, 12).round()  # with ties
    assert_allclose(
        simplex.moments(jnp.asarray(costs)), reference.simplex.moments(costs), rtol=1e-9
    )


def test_two_point_weights():
    hybrid = jax.jit(weights.hybrid_pair)
    assert_allclose(
        [hybrid(x, 1 / 26, 1 / 8)[0] for x in (10.0, -50.0, 1000.0)],
        [0.42848531, 0.77335151, 0.01028484],
        rtol=1e-5,
    )
    assert_allclose(
        weights.barrier_pair(jnp.array([1.0, 10, -3]))[0],
        [0.38196601, 0.09009805, 0.76759188],
        rtol=1e-6,
    )
    for difference, eta, beta in 10 ** np.random.default_rng(0).uniform(
        [-2, -5, -7], [9, 0, 0], (200, 3)
    ):
        assert_allclose(
            hybrid(-difference, eta, beta)[1],
            reference.reduction.hybrid_weight(difference, eta, beta),
            rtol=1e-4,
        )


def test_constrained_ridge_matches_a_general_solver():
    assert_allclose(
        ridge.within_ball(jnp.array([[2.0, 1], [1, 3]]), jnp.array([4.0, 1])), [1, 0], atol=1e-5
    )
    rng = np.random.default_rng(0)
    ball = jax.jit(ridge.within_ball)
    slabs = jax.jit(ridge.within_slabs)
    for _ in range(10):
        points, target = rng.normal(size=(6, 3)), 6 * rng.normal(size=3)
        gram = points.T @ points + np.eye(3)

        def solved(constraint, gram=gram, target=target):
            found = optimize.minimize(
                lambda m: m @ gram @ m - 2 * target @ m,
                np.zeros(3),
                constraints=constraint,
                method="SLSQP",
                tol=1e-12,
            )
            return found.x

        assert_allclose(
            ball(gram, target),
            solved(optimize.NonlinearConstraint(lambda m: m @ m, 0, 1)),
            atol=1e-4,
        )
        assert_allclose(
            slabs(gram, target, points), solved(optimize.LinearConstraint(points, -1, 1)), atol=2e-3
        )


def test_spanner_bounds_every_coefficient():
    points = np.random.default_rng(0).standard_cauchy((200, 5))
    basis = ridge.barycentric_spanner(points)
    assert all((points == one).all(1).any() for one in basis)
    assert np.abs(np.linalg.solve(basis.T, points.T)).max() <= 2


@pytest.mark.parametrize("spread", [0, 1, 30, 1e4, 1e20])
@pytest.mark.parametrize(("K", "m"), [(2, 2), (6, 2), (3, 3), (7, 3)])
def test_moments_of_pairs_and_triples_match_enumeration(K, m, spread):
    scores = (spread * np.random.default_rng(K).normal(size=K)).astype(np.float32)
    table = subsets.all_subsets(K, m)
    second = table.T * special.softmax(table @ scores) @ table
    assert_allclose(subsets.few_pair_moments(scores, m), second[np.triu_indices(K)], atol=1e-5)
    assert_allclose(subsets.few_softmax(scores, m), special.softmax(table @ scores), atol=1e-5)


@pytest.mark.parametrize(("columns", "share"), [(9, 0.0), (30, 0.2), (400, 0.05)])
def test_sparse_products_equal_dense_ones(columns, share):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(7, columns)) * (rng.random((7, columns)) < share)
    matrix[2], matrix[3] = 0, (share > 0) * rng.normal(size=columns)  # an empty row, a full one
    xs, chain = rng.normal(size=(columns, 3, 16)), sparse.stages(matrix)
    products = xla.compiled(sparse.multiply)(chain, xs)
    assert_allclose(products, np.tensordot(matrix, xs, 1), atol=1e-4)


def test_the_leader_is_found_where_newtons_method_cycles():
    costs = np.array([106.998, 25.466, 130.353, 128.267, 249.546, 233.048, -63.863, 90.115])
    weights = np.array([1.7516, 2.0437, 1.9938, 1.7562, 1.8584, 1.7874, 1.7677, 2.095])
    psi = separable.Regulariser(jnp.asarray(weights), 8.0064, 1)
    x, rest, _ = separable.leader(jnp.asarray(costs), psi, 2)
    slopes = costs + weights * (-1 / x - psi.gamma * np.log(rest))
    assert np.ptp(slopes) < 0.01
    assert x.sum() == pytest.approx(2)
