"""Ties are broken at random, so that the order of the sub-actions does not move the regret."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits import reference
from jaxbandits.actions import ActionSet, Arms, Explicit, MSets, Paths, Product, grid_edges
from tests.helpers import EVERY, L, assert_mean, assert_same_dist, run, uniforms
from tests.test_actions import MATRIX, SETS, costs, rows, subsets


class NeverTheFirst(MSets):
    """A user's set, which overrides `minimise` alone."""

    def minimise(self, costs):
        return super().minimise(jnp.asarray(costs).at[0].set(jnp.inf))


TIED = SETS | {
    "many m-sets": (MSets(70, 2), subsets(70, 2)),
    "a user's": (NeverTheFirst(5, 2), subsets(5, 2)[4:]),
}


def choices(actions, given, ties):
    return np.asarray(jax.jit(jax.vmap(actions.minimise_at_random))(given, ties))


def repeated(given, count=4000):
    return np.tile(np.asarray(given, np.float32), (count, 1)), uniforms(count, len(given))


@pytest.mark.parametrize(("actions", "table"), TIED.values(), ids=TIED)
def test_it_plays_the_cheapest_actions_and_no_other(actions, table):
    """Ties of many sizes, and costs without a tie."""
    count, rng = 1000, np.random.default_rng(0)
    whole = rng.integers(-1, 2, (count, actions.K))
    given = np.vstack([whole * 2.0 ** rng.integers(-40, 40, (count, 1)), costs(actions, count)])
    found = choices(actions, given, uniforms(2 * count, actions.K))
    assert rows(found) <= rows(table)
    assert_array_equal(found[count:], table[(given[count:] @ table.T).argmin(1)])
    assert_array_equal((found[:count] * whole).sum(1), (whole @ table.T).min(1))
    if len(table) <= 10:
        assert rows(choices(actions, 0 * given, uniforms(2 * count, actions.K))) == rows(table)


@pytest.mark.parametrize(
    ("actions", "given", "probabilities"),
    [
        (Arms(4), [0.0, 1, -0.0, 0], [1 / 3, 0, 1 / 3, 1 / 3]),
        (Arms(3), [np.inf, np.inf, np.inf], [1 / 3] * 3),
        (MSets(5, 2), [1, 1, -np.inf, 1, 1.0000001], [1 / 3, 1 / 3, 1, 1 / 3, 0]),
        (MSets(70, 3), [0] * 66 + [1, 1, 1, -1], [1 / 33] * 66 + [0, 0, 0, 1]),
        (Product([2, 3]), [5, 5, 1, 0, 0], [0.5, 0.5, 0, 0.5, 0.5]),
        (Paths([(0, 1), (0, 1), (1, 2), (0, 2)], 0, 2), [1, 1, 1, 2], [1 / 3, 1 / 3, 2 / 3, 1 / 3]),
        (NeverTheFirst(4, 1), [0, 1e-6, 1e9, 1e-6], [0, 0.5, 0, 0.5]),
        (NeverTheFirst(4, 1), [0, 1e9, np.inf, 1e9], [0, 0.5, 0, 0.5]),
        (NeverTheFirst(3, 1), [0, 1.0000001, 1], [0, 0, 1]),
    ],
)
def test_tied_choices_have_equal_probabilities(actions, given, probabilities):
    assert_mean(choices(actions, *repeated(given)), probabilities)


@pytest.mark.parametrize("minimise", [Explicit.minimise_at_random, ActionSet.minimise_at_random])
def test_the_order_of_a_sum_does_not_break_a_tie(minimise):
    terms = np.random.default_rng(0).normal(size=(4000, 5)).astype(np.float32)
    actions = Explicit(np.kron(np.eye(2), np.ones(5)))
    given, ties = np.hstack([terms, terms[:, ::-1]]), uniforms(4000, 10)
    found = jax.jit(jax.vmap(lambda *both: minimise(actions, *both)))(given, ties)
    assert np.mean(found[:, 0] == (ties[:, :5].sum(1) < ties[:, 5:].sum(1))) > 0.995


def test_permuting_the_sub_actions_and_their_tie_breakers_permutes_the_choice():
    rng, edges = np.random.default_rng(0), np.array(grid_edges(3, 3))
    for K, make in [
        (6, lambda order: Explicit(rng.permutation(MATRIX)[:, order])),
        (12, lambda order: Paths(edges[order], 0, 8)),
    ]:
        given, ties, order = (
            rng.integers(2, size=(200, K)) * 1.0,
            uniforms(200, K),
            rng.permutation(K),
        )
        assert_array_equal(
            choices(make(np.arange(K)), given, ties)[:, order],
            choices(make(order), given[:, order], ties[:, order]),
        )


def test_a_subclass_keeps_the_exact_rule_unless_it_changes_minimise():
    class Mixin:
        def minimise(self, costs):
            return jnp.eye(len(costs))[-1]

    class Mixed(Mixin, Arms):
        def __init__(self, K):
            Arms.__init__(self, K)

    class Renamed(Arms):
        pass

    given, ties = jnp.array([0.0, 0.0, 1e-6]), jnp.array([0.6, 0.5, 0.0])
    assert_array_equal(Mixed(3).minimise_at_random(given, ties), [0, 0, 1])
    assert_array_equal(Renamed(3).minimise_at_random(given, ties), [0, 1, 0])


def test_thompson_sampling_without_noise_plays_either_arm():
    env = jb.Environment(jb.contexts.MHot(1, 1), Arms(2), jb.losses.Linear([[0.5, 0.5]]))
    assert_mean(run(env, L.LinTS(0.0), 1, 1000, history=True).history.action[0, :, 0], 0.5)


@pytest.mark.parametrize("kind", [reference.LinUCB, reference.CombUCB1])
def test_the_references_break_ties_at_random_if_asked(kind):
    setting, rng = reference.Setting(np.eye(1), np.ones(1), subsets(4, 2)), np.random.default_rng(0)
    assert_array_equal(kind(setting, 1.0).sample(0, rng), [1, 1, 0, 0])
    learner = kind(setting, 1.0, random_ties=True)
    assert_allclose(learner.marginals(0), 0.5)
    assert_mean([learner.sample(0, rng) for _ in range(1000)], 0.5)


def assert_order_does_not_matter(learner, make_actions, orders):
    """Bernoulli losses, and a zero context, so that ties go on coming."""
    contexts = jb.contexts.Finite([[1, 0], [0, 1], [0, 0]])
    means = np.array([np.linspace(0.1, 0.9, K := len(orders[0])), np.arange(K) % 2 * 0.6 + 0.2])

    def regrets(order):
        env = jb.Environment(contexts, make_actions(order), jb.losses.Bernoulli(means[:, order]))
        return run(env, learner, 300, 4096, record=[1, 2, 3, 5, 8, 15, 40, 100]).regret[0]

    plain = regrets(np.arange(K))
    for order in orders:
        assert_same_dist(plain, regrets(np.array(order)))


OTHERS = {
    "greedy LinTS": L.LinTS(0.0),
    "short epochs": L.BoBWRealLinExp3("exclude", 0.007),
    "LinUCB-OPC": L.OnePerContext(L.LinUCB()),
}


@pytest.mark.long
@pytest.mark.parametrize("name", EVERY | OTHERS)
def test_every_learners_regret_keeps_its_distribution_when_the_arms_are_permuted(name):
    orders = [[3, 2, 1, 0], [1, 2, 3, 0], [2, 0, 3, 1]]
    assert_order_does_not_matter((EVERY | OTHERS)[name], lambda _: Arms(4), orders)


PERMUTED = {
    "m-sets": lambda order: MSets(6, 2),
    "product": lambda order: Product([3, 3]),
    "explicit": lambda order: Explicit(np.roll(MATRIX, order[0], axis=0)[:, order]),
    "paths": lambda order: Paths(
        np.array([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 3)])[order], 0, 3
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("actions", PERMUTED)
@pytest.mark.parametrize("learner", [L.LinUCB(), L.CombUCB1(), L.LinTS(0.0)], ids=lambda x: x.name)
def test_regret_keeps_its_distribution_when_a_sets_sub_actions_are_permuted(learner, actions):
    assert_order_does_not_matter(learner, PERMUTED[actions], [[5, 4, 3, 2, 1, 0]])
