"""Road networks from TNTP files, and their picture."""

import re

import networkx as nx
import numpy as np
import pytest
from matplotlib.patches import FancyArrowPatch
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from benchmarks import large_data
from jaxbandits import experiments
from jaxbandits.plots.networks import play_shares
from tests.helpers import L, assert_mean, run

# Nodes 1 to 3 are zones, and the way through 3 would be the fastest. 4 → 5 is there twice.
LINKS = [
    *((1, 4, 0), (4, 1, 0), (4, 3, 1), (3, 6, 1), (4, 5, 7), (4, 5, 3), (5, 4, 3)),
    *((5, 6, 0), (6, 5, 0), (4, 7, 2), (7, 6, 2), (6, 2, 1), (2, 6, 1)),
]
TIMES = np.array([time for *_, time in LINKS])
CLEAN = (
    f"<NUMBER OF ZONES> 3\n<FIRST THRU NODE> 4\t\n<NUMBER OF LINKS> {len(LINKS)}\n"
    "<END OF METADATA>\n\n~\tinit_node\tterm_node\tcapacity\t;\n"
) + "".join(f"\t{u}\t{v}\t100.0\t9\t{time}\t0.15\t4\t0\t0\t1\t;\n" for u, v, time in LINKS)


@pytest.fixture
def load(tmp_path):
    def loaded(text=CLEAN, source=1, target=2, encoding="utf-8", **options):
        (path := tmp_path / "town_net.tntp").write_bytes(text.encode(encoding))
        return jb.data.from_tntp(path, source, target, **options)

    return loaded


def times(env):
    divisor = float(re.search(r"divided by ([\d.]+)\.", env.about)[1])
    return np.asarray(env.losses.theta(None, 1)) * divisor


def best(env):
    return [env.names[k] for k in np.flatnonzero(env.actions.minimise(times(env)[0]))]


def test_free_flow_honours_zones_parallel_links_and_links_of_no_time(load):
    env = load(congestion=0, noise=0)
    assert env.actions.edges == tuple(link[:2] for link in LINKS)
    assert_allclose(times(env), [TIMES] * 3, rtol=1e-6)
    assert_array_equal(np.flatnonzero(env.actions.minimise(TIMES)), [0, 5, 7, 11])
    assert best(load(target=3, congestion=0)) == ["1→4", "4→3"]
    assert best(load(congestion=0, acyclic=True)) == best(env) == ["1→4", "4→5", "5→6", "6→2"]


def test_a_closed_link_keeps_its_place_and_is_never_taken(load):
    env = load(CLEAN.replace("4\t5\t100.0\t9\t3", "4\t5\t100.0\t9\tinf"), congestion=0)
    assert (env.names[5], env.actions.playable()[5]) == ("4→5", False)
    assert best(env) == ["1→4", "4→7", "7→6", "6→2"]


def test_given_flows_slow_a_link_by_the_formula_and_noise_keeps_the_mean(load):
    env = load(flows=[[0] * len(LINKS), [200] * len(LINKS)], noise=0.5)
    assert_allclose(times(env), [TIMES, TIMES * (1 + 0.15 * 2**4)], rtol=1e-6)
    history = run(env, L.Uniform(), 2000, 1, history=True).history.isel(learner=0, seed=0)
    losses, means = history.loss.values, history.context.values @ env.losses.theta(None, 1)
    factors = losses[:, TIMES > 0] / means[:, TIMES > 0]
    assert_mean(factors, 1)
    assert_allclose([factors.min(), factors.max()], [0.5, 1.5], atol=0.01)
    assert losses.min() == 0 < losses.max() <= env.problem(1).bounds.highest <= 1


def test_traffic_that_slows_nothing_is_reported(load):
    with pytest.warns(jb.RunWarning, match="slows no link.*Give flows"):
        load(CLEAN.replace("0.15", "1e-15"))


SAVED_OTHERWISE = {
    "CRLF and a BOM": {"text": CLEAN.replace("\n", "\r\n"), "encoding": "utf-8-sig"},
    "CR": {"text": CLEAN.replace("\n", "\r")},
    "spaces": {"text": CLEAN.replace("\t", "   ")},
    "no semicolons": {"text": CLEAN.replace("\t;", "")},
    "tight semicolons": {"text": CLEAN.replace("\t;", ";").rstrip()},
    "comments": {"text": "~ Zürich\n" + CLEAN.replace(";\n", "; ~ é\n\n"), "encoding": "cp1252"},
    "exponents": {"text": CLEAN.replace("0.15", "1.5E-001")},
    "tags": {"text": CLEAN.replace("<FIRST THRU NODE> ", " <First  Thru Node>\t\t")},
}


@pytest.mark.parametrize("name", SAVED_OTHERWISE)
def test_a_file_saved_otherwise_reads_the_same(name, load):
    env, clean = load(**SAVED_OTHERWISE[name]), load()
    assert env.actions == clean.actions
    assert_array_equal(times(env), times(clean))


REFUSED = {
    "12 links, but its <NUMBER OF LINKS> is 13": {"text": CLEAN[: CLEAN.rindex("\t2\t6")]},
    "line 7: b must be.*'0,15'.*point": {"text": CLEAN.replace("0.15", "0,15")},
    "line 11: free_flow_time must be.*'-7'": {"text": CLEAN.replace("9\t7", "9\t-7")},
    "10 columns in line 7 and 9 in line 11": {"text": CLEAN.replace("9\t7", "7")},
    "line 7 has 1 columns": {"text": CLEAN.replace("4\t\n", "4\n").replace("\t", ",")},
    "not a TNTP network.*_net.tntp": {"text": "Node X Y ;\n1 0 0 ;\n"},
    "not a TNTP network.*UTF-8": {"encoding": "utf-16"},
    "target is 9, which is on none": {"target": 9},
    "unreachable from source 1.*zone": {"text": CLEAN.replace("NODE> 4", "NODE> 5")},
    "flows must have a column for each of the 13": {"flows": [[1, 2]]},
    "noise must lie in": {"noise": 2},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_or_argument_is_named(message, load):
    with pytest.raises(ValueError, match=message):
        load(**REFUSED[message])


def test_an_experiment_file_reads_a_network(load, tmp_path):
    env = load(conditions=2)
    (path := tmp_path / "town.toml").write_text(
        'format = 1\nhorizon = 9\nseeds = 1\nlearners.t = { kind = "CombTS" }\n[[environments]]\n'
        'data = { path = "town_net.tntp", source = 1, target = 2, conditions = 2 }\n'
    )
    assert_array_equal(times(experiments.load(path).stages[0].final.env), times(env))


@pytest.mark.long
def test_under_traffic_contextual_learners_beat_those_without_a_context(load):
    env = load(conditions=6)
    contextual, blind = [L.ContextualFTPL(), L.CombLinTS()], [L.CombTS(), L.FTPL(), L.CombUCB1()]
    result = run(env, contextual + blind, 20_000)
    for one in blind:
        assert (result.compare(one.name).ci_high[:2] < 0).all()


@pytest.mark.long
def test_the_picture_shows_each_links_share_in_the_context_asked_for(load, tmp_path):
    jammed = np.where(np.arange(len(LINKS)) == 5, 300, 0)
    env = load(flows=[0 * jammed, jammed])
    result = run(env, L.BestPolicy(), 400, 4, history=True)
    assert_array_equal(np.flatnonzero(play_shares(result, env, None, 1, 1)[1]), [0, 9, 10, 11])
    ax = jb.plots.network(result, env)
    widths = np.array([one.get_linewidth() for one in ax.findobj(FancyArrowPatch)])
    shares = result.history.action.mean(["learner", "seed", "round"]).values
    assert_allclose(widths[shares > 0], 1 + 2.5 * shares[shares > 0], rtol=1e-5)
    assert (widths[shares == 0] < 1).all()
    assert sorted(text.get_text() for text in ax.texts) == list("1234567")
    jb.plots.save(ax, tmp_path / "town.pdf")
    with pytest.raises(ValueError, match="positions has no .* node 4"):
        jb.plots.network(result, env, positions={1: (0, 0)})
    with pytest.raises(ValueError, match="another graph"):
        jb.plots.network(result, load(target=3))
    with pytest.raises(ValueError, match="history=True"):
        jb.plots.network(run(env, L.BestPolicy()), env)


def test_a_network_of_40_000_links_runs_with_learners_that_only_minimise(tmp_path, monkeypatch):
    monkeypatch.setattr(large_data, "SIZES", {})
    large_data.write(tmp_path)
    env = jb.data.from_tntp(tmp_path / "net.tntp", 1, 205, conditions=1, noise=0)
    graph = nx.DiGraph()
    times = env.losses.theta(None, 1)[0].tolist()
    graph.add_weighted_edges_from(
        (*edge, time) for edge, time in zip(env.actions.edges, times, strict=True)
    )
    result = run(env, [L.BestPolicy(), L.CombTS()], 1, 1)
    best, learnt = result.loss.values.ravel()
    assert (env.actions.K, best) == (
        40_400,
        pytest.approx(nx.shortest_path_length(graph, 1, 205, "weight")),
    )
    assert learnt >= best
    with pytest.raises(ValueError, match="cover only up to 10,000 edges. Use one of CombLinUCB"):
        run(env, L.ContextualFTPL(), 1, 1)
