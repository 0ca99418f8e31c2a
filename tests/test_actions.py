"""The geometry of every action set, against enumeration and a general solver."""

import itertools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import jaxbandits as jb
from jaxbandits.actions import Arms, Explicit, MSets, Paths, Product, grid_edges
from jaxbandits.actions.distributions import Mixture
from tests.helpers import L, assert_mean, finals, quick_and_long, run, uniforms

# Paths of different lengths, parallel edges, and three edges that lie on no path.
ODD_GRAPH = [
    ("s", "a"),
    ("s", "b"),
    ("a", "b"),
    ("a", "t"),
    ("b", "t"),
    ("b", "t"),
    ("s", "t"),
    ("a", "end"),
    ("x", "b"),
    ("t", "y"),
]
MATRIX = [
    [1, 1, 0, 0, 0, 0],
    [0, 1, 1, 1, 0, 0],
    [1, 0, 0, 1, 0, 0],
    [0, 0, 1, 0, 1, 0],
    [0, 0, 0, 0, 1, 0],
    [1, 1, 1, 0, 0, 0],
    [0, 1, 0, 1, 1, 0],
]


def subsets(K, m):
    return np.array(
        [np.isin(range(K), ones) for ones in itertools.combinations(range(K), m)], float
    )


def walks(edges, node, target):
    if node == target:
        return [np.zeros(len(edges))]
    return [
        rest + np.eye(len(edges))[k]
        for k, (tail, head) in enumerate(edges)
        if tail == node
        for rest in walks(edges, head, target)
    ]


with warnings.catch_warnings(action="ignore", category=jb.RunWarning):
    ODD_PATHS = Paths(ODD_GRAPH, "s", "t")

SETS = {
    "arms": (Arms(4), np.eye(4)),
    "m-sets": (MSets(5, 2), subsets(5, 2)),
    "unlisted m-sets": (MSets(11, 4), subsets(11, 4)),
    "one action": (MSets(3, 3), np.ones((1, 3))),
    "product": (
        Product([2, 1, 3]),
        np.array([np.concatenate(a) for a in itertools.product(np.eye(2), np.eye(1), np.eye(3))]),
    ),
    "grid": (Paths(grid_edges(3, 4), 0, 11), np.array(walks(grid_edges(3, 4), 0, 11))),
    "odd graph": (ODD_PATHS, np.array(walks(ODD_GRAPH, "s", "t"))),
    "explicit": (Explicit(MATRIX), np.array(MATRIX, float)),
}
each_set = pytest.mark.parametrize(("actions", "table"), SETS.values(), ids=SETS)


def costs(actions, count=6):
    return (
        np.random.default_rng(0).normal(size=(count, actions.K))
        * np.geomspace(0.3, 5, count)[:, None]
    )


def rows(table):
    return {tuple(row) for row in np.asarray(table, float)}


def assert_distribution(actions, table, make, mean):
    """Its draws are actions, and agree with `mean` and with its own second moment."""

    def everything(draws):
        dist = make()
        return jax.vmap(dist.sample)(draws), dist.mean(), dist.second_moment()

    draws = np.vstack(
        [
            uniforms(8000, actions.draws),
            np.zeros(actions.draws),
            np.full(actions.draws, 1 - 2.0**-24),
        ]
    )
    drawn, first, second = map(np.asarray, jax.jit(everything)(draws))
    assert rows(drawn) <= rows(table)
    assert_allclose(first, mean, atol=2e-3)
    assert_mean(drawn[:, :, None] * drawn[:, None], second)
    assert_allclose(np.diag(second), first, atol=1e-5)
    return second


@each_set
def test_listing_cover_span_and_minimiser(actions, table):
    assert (actions.count, actions.m) == (len(table), table.sum(1).max())
    assert rows(actions.listed()) == rows(table)
    assert rows(actions.cover()) <= rows(table)
    assert_array_equal(actions.cover().max(0), table.max(0))
    assert_allclose(actions.span() @ actions.span().T, np.linalg.pinv(table) @ table, atol=1e-9)
    given = np.vstack([costs(actions), np.zeros(actions.K)])
    best = np.asarray(jax.jit(jax.vmap(actions.minimise))(given))
    assert rows(best) <= rows(table)
    assert_allclose((best * given).sum(1), (given @ table.T).min(1), atol=1e-5)
    vectors = np.vstack([table[:3], uniforms(20, actions.K).round(), table[0] / 2])
    assert_array_equal(
        jax.jit(jax.vmap(actions.contains))(vectors), [tuple(v) in rows(table) for v in vectors]
    )


@each_set
def test_exponential_weights_mixed_with_uniform_play(actions, table):
    given = costs(actions)[3]
    p = 0.8 * special.softmax(-0.7 * table @ given) + 0.2 / len(table)
    second = assert_distribution(
        actions,
        table,
        lambda: actions.exponential_weights(jnp.asarray(given), 0.7).mix(actions.uniform(), 0.2),
        p @ table,
    )
    assert_allclose(second, table.T * p @ table, atol=1e-5)


@each_set
def test_projection_matches_a_general_solver(actions, table):
    table = table[:: 1 + len(table) // 400]
    project = jax.jit(lambda c, eta: actions.entropic_projection(c, eta).mean())
    for given in costs(actions):

        def objective(z, given=given):
            p = z**2 / (z @ z)
            a = np.maximum(p @ table, 1e-300)
            slope = table @ (given + np.log(a))
            return given @ a + a @ np.log(a) - a.sum(), 2 * z * (slope - p @ slope) / (z @ z)

        z = optimize.minimize(
            objective,
            np.ones(len(table)),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 1e-16, "gtol": 1e-10},
        ).x
        assert_allclose(project(given, 1.0), z**2 / (z @ z) @ table, atol=1e-3)
    assert_allclose(project(given, 1e30), table[(table @ given).argmin()], atol=1e-3)


@each_set
def test_sampling_with_given_marginals_and_the_cover(actions, table):
    point = np.random.default_rng(0).dirichlet(np.ones(len(table))) @ table
    mixed = 0.7 * point + 0.3 * actions.cover().mean(0)
    assert_distribution(
        actions,
        table,
        lambda: actions.with_marginals(jnp.asarray(point)).mix(actions.cover_distribution(), 0.3),
        mixed,
    )


def distributions_of(actions, table):
    """Each kind of distribution of a set, with its marginals by enumeration where known."""
    given = costs(actions)[2]
    point = np.random.default_rng(0).dirichlet(np.ones(len(table))) @ table
    return {
        "weights": (
            actions.exponential_weights(jnp.asarray(given), 1.0),
            special.softmax(-table @ given) @ table,
        ),
        "cover": (actions.cover_distribution(), actions.cover().mean(0)),
        "uniform": (actions.uniform(), table.mean(0)),
        "marginals": (actions.with_marginals(jnp.asarray(point)), point),
        "projection": (dist := actions.entropic_projection(jnp.asarray(given), 1.0), dist.mean()),
        "design": (dist := actions.design(), dist.mean()),
    }


@pytest.mark.parametrize("name", quick_and_long(SETS, "m-sets"))
def test_a_mixture_of_mixtures_draws_each_action_with_its_probability(name):
    actions, table = SETS[name]
    given, shares = costs(actions)[:3] * 3, [0.6 * 0.7, 0.6 * 0.3, 0.4 * 0.5, 0.4 * 0.5]
    p = shares @ np.vstack([special.softmax(-given @ table.T, 1), np.eye(len(table))[-1]])

    def make():
        one, two, three = (actions.exponential_weights(jnp.asarray(c), 1.0) for c in given)
        last = actions.with_marginals(jnp.asarray(table[-1]))
        return Mixture(one, two, jnp.asarray(0.3)).mix(three.mix(last, 0.5), 0.4)

    assert_allclose(
        assert_distribution(actions, table, make, p @ table), table.T * p @ table, atol=1e-5
    )
    drawn = jax.jit(jax.vmap(lambda u: make().sample(u)))(uniforms(20_000, actions.draws))
    assert_mean((np.asarray(drawn)[:, None] == table).all(2), p)


@pytest.mark.long
@each_set
def test_any_two_distributions_of_a_set_mix(actions, table):
    kinds = distributions_of(actions, table).values()
    for (one, first), (other, second) in itertools.product(kinds, repeat=2):
        mixed = one.mix(other, 0.3)
        assert_distribution(actions, table, lambda dist=mixed: dist, 0.7 * first + 0.3 * second)


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_a_listed_distribution_mixes_with_the_cover_at_every_share(share):
    actions, table = SETS["m-sets"]
    kinds = distributions_of(actions, table)
    (weights, first), (cover, second) = kinds["weights"], kinds["cover"]
    mean = (1 - share) * first + share * second
    assert_distribution(actions, table, lambda: weights.mix(cover, share), mean)


def assert_optimal_design(actions, table):
    second = np.asarray(jax.jit(lambda: actions.design().second_moment())(), float)
    leverages = (table @ np.linalg.pinv(second, rtol=1e-5) * table).sum(1)
    assert_allclose(leverages.max(), np.linalg.matrix_rank(table), rtol=0.01)


@each_set
def test_design_leverage_is_the_dimension(actions, table):
    assert_optimal_design(actions, table)


@pytest.mark.long
def test_design_of_a_grid_too_large_for_the_beam():
    edges = grid_edges(10, 10)
    assert_optimal_design(Paths(edges, 0, 99), np.array(walks(edges, 0, 99)))


@pytest.mark.parametrize(
    "name",
    quick_and_long(["product", "odd graph", "explicit", "unlisted m-sets"], "unlisted m-sets"),
)
def test_both_learners_learn_on_every_set(name):
    actions, table = SETS[name]
    theta = 0.6 - 0.6 * table[[0, -1]]
    env = jb.Environment(jb.contexts.MHot(2, 1), actions, jb.losses.Linear(theta, 0.1))
    uniform = 3000 * np.mean([(table @ row).mean() - (table @ row).min() for row in theta])
    assert (
        finals(run(env, [L.CO2FTRL(0.03, 0.02), L.Exp3Tensor(0.01, 0.05)], 3000)).mean(1)
        < uniform / 2
    ).all()


@pytest.mark.long
@pytest.mark.parametrize(
    "actions", [MSets(200, 10), Paths(grid_edges(10, 10), 0, 99)], ids=["m-sets", "paths"]
)
def test_sets_too_large_to_list(actions):
    best = np.array([actions.minimise(jnp.asarray(c)) for c in costs(actions, 2)])
    env = jb.Environment(jb.contexts.MHot(2, 1), actions, jb.losses.Bernoulli(0.7 - 0.6 * best))
    learnt, uniform = finals(run(env, [L.CO2FTRL(0.02, 0.02), L.Uniform()], 10_000, 8)).mean(1)
    print(f"CO2-FTRL has {learnt / uniform:.0%} of uniform play's regret")
    assert learnt < uniform / 2
    assert np.isfinite(finals(run(env, L.Exp3Tensor(), 200, 4))).all()
    with pytest.raises(ValueError, match="must list the actions.*CO2FTRL"):
        run(env, L.RealLinExp3())
