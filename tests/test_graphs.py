"""What `Paths` makes of the graphs that users have."""

import warnings

import jax
import pytest

import jaxbandits as jb
from jaxbandits.actions import Paths

nx = pytest.importorskip("networkx")

SQUARE = [((0, 0), (0, 1)), ((0, 1), (1, 1)), ((0, 0), (1, 0)), ((1, 0), (1, 1))]
FORMS = {
    "graph": lambda graph: graph,
    "view": lambda graph: graph.edges,
    "called view": lambda graph: graph.edges(),
    "view of some nodes": lambda graph: graph.edges(list(graph)),
    "subgraph": lambda graph: graph.subgraph(list(graph)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["DiGraph", "MultiDiGraph"])
def test_a_directed_graph_has_the_paths_that_networkx_finds(kind, form):
    graph = getattr(nx, kind)([*SQUARE, SQUARE[0]])
    paths = Paths(FORMS[form](graph), (0, 0), (1, 1))
    assert paths.edges == tuple(graph.edges())
    found = [sorted(paths.edges[k] for k in row.nonzero()[0]) for row in paths.listed()]
    expected = nx.all_simple_edge_paths(graph, (0, 0), (1, 1))
    assert sorted(found) == sorted(sorted(edge[:2] for edge in path) for path in expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["Graph", "MultiGraph"])
def test_an_undirected_graph_is_refused(kind, form):
    with pytest.raises(ValueError, match="undirected.*DiGraph"):
        Paths(FORMS[form](getattr(nx, kind)(SQUARE)), (0, 0), (1, 1))


@pytest.mark.parametrize("view", ["nodes", "adj", "degree"])
def test_other_views_of_a_graph_are_not_read_as_edges(view):
    with pytest.raises(TypeError, match="pass the DiGraph"):
        Paths(getattr(nx.DiGraph(SQUARE), view), (0, 0), (1, 1))


def test_edges_on_no_path_are_named_at_the_users_line():
    with pytest.warns(jb.RunWarning, match=r"2 of the 4 .*\(0, 2\), \(3, 2\).*directed") as seen:
        paths = Paths([(0, 1), (0, 2), (1, 3), (3, 2)], 0, 3)
    assert paths.unused == ((0, 2), (3, 2))
    assert [warning.filename for warning in seen] == [__file__]


def test_a_long_list_of_unused_edges_is_cut_short():
    with warnings.catch_warnings(record=True, action="always") as seen:
        paths = Paths(jb.actions.grid_edges(10, 10), 0, 1)
    assert len(paths.unused) == 179
    assert len(str(seen[0].message)) < 400


def test_the_routing_instance_uses_every_edge():
    assert jb.instances.routing().actions.unused == ()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::jaxbandits.AssumptionWarning")
def test_one_graph_serves_both_precisions_in_turn():
    env = jb.Environment(
        jb.contexts.MHot(1, 1), Paths(SQUARE, (0, 0), (1, 1)), jb.losses.Linear([[0, 0, 1, 1]])
    )
    regrets = []
    for is_double in (False, True):
        with jax.enable_x64(is_double):
            result = jb.simulate(
                env, jb.learners.Exp3Tensor(0.05, 0.2), horizon=9, seeds=2, workers=1
            )
        regrets.append(result.summary()["mean"].item())
    assert regrets[0] == pytest.approx(regrets[1])
