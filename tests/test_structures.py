"""Matchings, spanning trees and routes, against SciPy, networkx and enumeration."""

import itertools
import math

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from jaxbandits.actions import Matchings, Routes, SpanningTrees
from jaxbandits.kernels import assignment, scaling
from tests.helpers import quick_and_long, uniforms


def each(function, rows):
    return np.asarray(jax.jit(jax.vmap(function))(jnp.asarray(rows, float)), float)


def tied_and_not(K, low, count=60):
    rng = np.random.default_rng(K)
    tied = rng.integers(low, 3, (count, K))
    return np.concatenate([tied, rng.uniform(low, 3, (count, K)), np.zeros((1, K))], dtype="f")


def rows_of(table):
    return sorted(map(tuple, np.asarray(table).tolist()))


def assert_drawn_as(distribution, actions, p, count=20_000):
    drawn = each(distribution.sample, uniforms(count, actions.draws))
    counts = (drawn @ actions.listed().T == actions.m).sum(0)
    assert counts.sum() == count
    is_likely = p * count > 5
    assert counts[~is_likely].sum() <= 10 + 2 * count * p[~is_likely].sum()
    expected = p[is_likely] / p[is_likely].sum() * counts[is_likely].sum()
    assert is_likely.sum() == 1 or stats.chisquare(counts[is_likely], expected).pvalue > 1e-4


SHAPES = [(1, 1), (1, 4), (3, 3), (4, 8), (20, 20)]


@pytest.mark.parametrize("shape", quick_and_long(SHAPES, (4, 8)), ids=str)
def test_the_cheapest_matching_is_scipys(shape):
    matchings = Matchings(*shape)
    costs = tied_and_not(matchings.K, -2)
    found = each(matchings.minimise, costs).reshape(-1, *shape)
    assert_array_equal(found.sum(2), 1)
    assert found.sum(1).max() == 1
    for table, matching in zip(costs.reshape(found.shape), found, strict=True):
        best = table[optimize.linear_sum_assignment(table)].sum()
        assert_allclose((table * matching).sum(), best, atol=1e-4)


def test_an_infinite_cost_forbids_a_pair_and_no_finite_matching_is_nan():
    costs = [[np.inf, 5, 1, 0], [np.inf, 0, np.inf, 0], [np.nan] * 4]
    assert_array_equal(each(Matchings(2, 2).minimise, costs), [[0, 1, 1, 0], *[[np.nan] * 4] * 2])


def sinkhorn(scores, turns=3000):
    columns = np.zeros(scores.shape[1])
    for _ in range(turns):
        rows = -special.logsumexp(scores + columns, axis=1, keepdims=True)
        columns = np.minimum(0, -special.logsumexp(scores + rows, axis=0))
    return np.exp(scores + rows + columns)


@pytest.mark.parametrize("shape", quick_and_long(SHAPES, (4, 8)), ids=str)
def test_the_projection_is_sinkhorns_and_stays_in_the_hull_at_any_spread(shape):
    matchings = Matchings(*shape)
    costs = tied_and_not(matchings.K, -2)[:, None] * np.array([1, 30, 200, 1e6])[:, None]
    costs[:, :, : shape[1]] += 3  # one row apart
    flat = costs.reshape(-1, matchings.K)
    means = each(lambda c: matchings.entropic_projection(c, 1.0).mean(), flat)
    means = means.reshape(*costs.shape[:2], *shape)
    assert_allclose(means.sum(-1), 1, atol=2e-6)
    assert 0 <= means.min() <= means.sum(-2).max() <= 1 + 2e-6
    for i in (0, 70):
        assert_allclose(means[i, 0], sinkhorn(-costs[i, 0].reshape(shape), 300), atol=3e-5)
    best = each(matchings.minimise, costs[:, 0]).reshape(-1, *shape)
    assert_allclose(means[60:120, 3], best[60:120], atol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("shape", [(3, 3), (3, 5)])
def test_the_projections_derivative_is_that_of_differences(shape, float64):
    rng = np.random.default_rng(0)
    scores, change, weights = 2 * rng.normal(size=(3, *shape))
    slope = jax.grad(lambda s: (scaling.projection(s) * weights).sum())(jnp.asarray(scores))
    ends = [(sinkhorn(scores + h * change) * weights).sum() for h in (1e-5, -1e-5)]
    assert_allclose((slope * change).sum(), (ends[0] - ends[1]) / 2e-5, rtol=1e-4)


@pytest.mark.long
def test_a_projection_that_reaches_its_cap_is_nan(monkeypatch):
    monkeypatch.setattr(scaling, "MOST_STEPS", 1)
    assert np.isnan(scaling.projection(9 * jnp.tri(2, 7))).all()


@pytest.mark.parametrize("shape", quick_and_long(SHAPES, (3, 3)), ids=str)
def test_matchings_are_drawn_with_the_marginals_given_and_never_off_them(shape):
    matchings, rng = Matchings(*shape), np.random.default_rng(0)
    corners = each(matchings.minimise, rng.random((5, matchings.K)))
    point = [0.6, 0.3, 0.099, 0.001, 1e-9] @ corners
    grid = np.append((np.arange(4000) + 0.5) / 4000, [0, 1 - 2**-24])
    distribution = matchings.with_marginals(jnp.asarray(point))
    drawn = each(distribution.sample, grid[:, None])
    assert_array_equal(drawn.reshape(-1, *shape).sum(2), 1)
    assert drawn.reshape(-1, *shape).sum(1).max() == 1
    assert not drawn[:, point == 0].any()
    assert_allclose(drawn.mean(0), point, atol=3e-3)
    assert_allclose(distribution.second_moment(), drawn.T @ drawn / len(drawn), atol=3e-3)


@pytest.mark.long
def test_the_decomposition_loses_only_rounding_on_a_large_dense_matching():
    point = scaling.projection(jnp.asarray(np.random.default_rng(0).normal(size=(19, 20)), float))
    assert_allclose(np.diag(assignment.second_moment(point)), point.ravel(), atol=3e-6)


def test_uniform_matchings_are_equally_likely():
    matchings = Matchings(2, 4)
    table = matchings.listed()
    assert len(np.unique(table, axis=0)) == matchings.count == 12
    assert_drawn_as(matchings.uniform(), matchings, np.full(12, 1 / 12))
    assert_allclose(matchings.uniform().second_moment(), table.T @ table / 12, atol=1e-7)


def multigraph(seed, nodes=6, extra=4):
    """Connected, with names of several types, a parallel edge and a loop."""
    rng, names = np.random.default_rng(seed), ["a", (1, 2), *range(nodes - 2)]
    pairs = [(rng.integers(v), v) for v in range(1, nodes)] + [(1, 0), (2, 2)]
    pairs += rng.integers(nodes, size=(extra, 2)).tolist()
    return [(names[u], names[v]) for u, v in rng.permutation(pairs)]


@pytest.mark.parametrize("nodes", quick_and_long([3, 12, 60], 12))
def test_the_cheapest_tree_is_networkxs(nodes):
    trees = SpanningTrees(edges := multigraph(nodes, nodes, 2 * nodes))
    assert trees.edges == tuple(edges)
    costs = tied_and_not(trees.K, -2)
    for weights, tree in zip(costs, each(trees.minimise, costs), strict=True):
        graph = nx.MultiGraph()
        graph.add_weighted_edges_from((*e, w) for e, w in zip(edges, weights, strict=True))
        taken = nx.MultiGraph(itertools.compress(edges, tree))
        assert (nx.is_tree(taken), len(taken)) == (True, nodes)
        assert_allclose(weights @ tree, nx.minimum_spanning_tree(graph).size("weight"), atol=1e-4)


@pytest.mark.parametrize("seed", quick_and_long(range(6), 0))
def test_exponential_weights_over_trees_are_those_of_enumeration_up_to_a_spread_of_e200(seed):
    trees = SpanningTrees(edges := multigraph(seed))
    table = [
        np.isin(range(trees.K), chosen)
        for chosen in itertools.combinations(range(trees.K), trees.m)
        if nx.is_tree(taken := nx.MultiGraph([edges[k] for k in chosen])) and len(taken) == 6
    ]
    assert rows_of(table) == rows_of(trees.listed())
    assert trees.count == len(table)
    table, rng = trees.listed(), np.random.default_rng(seed)
    for spread in (0, 3, 200):
        costs = (rng.random(trees.K) + spread * rng.integers(3, size=trees.K) / 2).astype("f")
        distribution = trees.exponential_weights(jnp.asarray(costs), 1.0)
        p = special.softmax(-table @ costs)
        assert_allclose(distribution.mean(), p @ table, rtol=1e-4, atol=1e-30)
        assert_allclose(distribution.second_moment(), (table.T * p) @ table, atol=2e-5)
        assert_drawn_as(distribution, trees, p, 4000)


def test_trees_are_counted_as_cayley_did_even_past_a_floats_range():
    assert SpanningTrees(nx.complete_graph(12)).count == 12**10
    assert_allclose(math.log(SpanningTrees(nx.complete_graph(141)).count), 139 * math.log(141))


def roads(seed, nodes, two_way):
    """networkx's graph, with each edge's number as its key, and the same as `Routes`."""
    edges = multigraph(seed, nodes, 2 * nodes)
    edges += [] if two_way else [edge[::-1] for edge in edges[::2]] + [("a", 0), (0, nodes - 3)]
    graph = (nx.MultiGraph if two_way else nx.MultiDiGraph)()
    graph.add_edges_from((*edge, k, {}) for k, edge in enumerate(edges))
    return graph, Routes(edges, "a", nodes - 3, two_way)


ROADS = list(itertools.product([6, 15, 80], [False, True]))


@pytest.mark.parametrize("case", quick_and_long(ROADS, (15, False)), ids=str)
def test_the_cheapest_route_is_networkxs_and_simple_where_cycles_are_free(case):
    graph, routes = roads(1, *case)
    costs = tied_and_not(routes.K, 0)
    for weights, route in zip(costs, each(routes.minimise, costs), strict=True):
        taken = type(graph)(itertools.compress(routes.edges, route))
        assert len(nx.shortest_path(taken, "a", routes.target)) == route.sum() + 1 <= routes.m + 1
        best = nx.shortest_path_length(
            graph, "a", routes.target, lambda u, v, keys, w=weights: min(w[k] for k in keys)
        )
        assert_allclose(weights @ route, best, atol=1e-5)


@pytest.mark.parametrize("two_way", [False, True])
def test_few_routes_are_listed_as_networkx_lists_them(two_way):
    graph, routes = roads(2, 6, two_way)
    paths = nx.all_simple_edge_paths(graph, "a", routes.target)
    table = np.array([np.isin(range(routes.K), [k for *_, k in path]) for path in paths])
    assert rows_of(table) == rows_of(routes.listed())
    assert_array_equal(routes.playable(), table.any(0))


CYCLE = [("s", "a"), ("a", "b"), ("b", "a"), ("s", "b"), ("a", "t"), ("b", "t")]


def test_negative_costs_are_exact_without_a_negative_cycle_and_an_error_with_one():
    routes = Routes(CYCLE, "s", "t")
    assert_array_equal(routes.minimise(np.array([9, -9, 9.5, 1, 0, 1])), [1, 1, 0, 0, 0, 1])
    with pytest.raises(ValueError, match=r"negative cycle.*\('a', 'b'\) costs -2.*acyclic"):
        routes.minimise(np.array([1, -2, 1, 1, 1, 1]))
    assert np.isnan(each(routes.minimise, [[1, -2, 1, 1, 1, 1]])).all()
    assert Routes(CYCLE[:2] + CYCLE[3:], "s", "t").negative_costs


def test_the_acyclic_routes_move_nearer_and_cross_links_of_no_length():
    graph = nx.grid_2d_graph(4, 4)
    routes = Routes(graph, (0, 0), (3, 3))
    assert routes.edges == tuple(graph.edges)
    assert routes.acyclic(np.ones(routes.K)).count == math.comb(6, 3)
    for lengths in tied_and_not(routes.K, 0, 5)[[0, 1, 2, 5, 10]]:
        nx.set_edge_attributes(graph, dict(zip(graph.edges, lengths, strict=True)), "weight")
        far = nx.shortest_path_length(graph, (3, 3), weight="weight")
        paths, kept = routes.acyclic(lengths), routes.acyclic_edges(lengths)
        assert [set(routes.edges[k]) for k in kept] == list(map(set, paths.edges))
        assert all(far[head] <= far[tail] for tail, head in paths.edges)
        assert_allclose((paths.listed() @ lengths[kept]).min(), far[0, 0], atol=1e-6)


@pytest.mark.long
def test_many_routes_have_no_count_and_still_a_cover():
    routes = Routes(nx.grid_2d_graph(9, 9), (0, 0), (8, 8))
    assert not routes.offers("count")
    assert routes.playable().all()
    assert each(routes.contains, routes.cover()).all()


LONE = nx.path_graph(3)
LONE.add_node("lone")
REFUSED = {
    "rows must be at most columns.*Swap": lambda: Matchings(3, 2),
    "rows × columns must be between": lambda: Matchings(101, 101),
    "disconnected.*from 0 to 2": lambda: SpanningTrees([(0, 1), (2, 3)]),
    "disconnected.*'lone'": lambda: SpanningTrees(LONE),
    "directed.*to_undirected": lambda: SpanningTrees(nx.DiGraph(CYCLE)),
    "only one node": lambda: SpanningTrees([(0, 0)]),
    "target 's' is unreachable from source 't'": lambda: Routes(CYCLE, "t", "s"),
    "unreachable.*no_through": lambda: Routes(CYCLE, "s", "t", no_through=["a", "b"]),
    "source is 'x', which is on none": lambda: Routes(CYCLE, "x", "t"),
    "lengths must be at least 0": lambda: Routes(CYCLE, "s", "t").acyclic([-1] * 6),
    "lengths must have a number for each": lambda: Routes(CYCLE, "s", "t").acyclic([1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()
