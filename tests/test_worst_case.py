"""The search for a learner's worst case."""

import dataclasses
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.adversary.segments import Segments
from jaxbandits.adversary.trial import Trial
from jaxbandits.runner import schedule
from jaxbandits.runner.placement import Placement
from tests.helpers import (
    L,
    assert_mean,
    cell,
    finals,
    plain,
    positive,
    quick_and_long,
    run,
    skewed,
    tabled,
)

A, C, S = jb.actions, jb.contexts, jb.losses
COINS = jb.Environment(C.MHot(1, 1), A.Arms(2), S.Bernoulli([[0.4, 0.6]]))
SMALL = {"generations": 8, "candidates": 16, "seeds": 4, "test_seeds": 16}


def test_it_breaks_linucb_with_an_ordinary_environment(tmp_path, compiles):
    found = jb.worst_case(COINS, L.LinUCB(), horizon=2000)
    assert compiles.count("kernel") <= 2  # the candidates', and the final run's
    assert found.regret > 0.35 * 2000
    assert found.interval[0] <= found.regret <= found.interval[1]
    assert ("lower bound" in repr(found), len(found.history)) == (True, 20)
    assert found.env.problem(2000).bounds == COINS.problem(2000).bounds
    for env in found.env, pickle.loads(pickle.dumps(found.env)):
        again = run(env, L.LinUCB(), 2000, 256, store=tmp_path)
        assert again.summary()["mean"].item() == found.regret
    assert len(list((tmp_path / "runs").iterdir())) == 1


@pytest.mark.long
def test_exp3_stays_under_its_bound():
    found = jb.worst_case(COINS, L.Exp3(), horizon=2000)
    assert 30 < found.regret < np.sqrt(2 * 2000 * 2 * np.log(2))


ENVIRONMENTS = {
    "two-hot": lambda: cell(4, 2, 4, 2),
    "skewed": lambda: skewed(A.Arms(3)),
    "arm features": lambda: tabled(A.Arms(4)),
    "one bad arm": lambda: plain(*[0.1] * 9, 0.9),
    "continuous": lambda: jb.instances.stochastic(continuous=True),
    "cycles": lambda: positive(A.Routes([(0, 1), (1, 0), (1, 2), (0, 2), (2, 1)], 0, 2)),
    "Gaussian": lambda: jb.Environment(
        C.Sphere(3), A.Arms(2), S.Linear(np.eye(3, 2), S.Gaussian(0.1))
    ),
}


@pytest.mark.parametrize("name", quick_and_long(ENVIRONMENTS, "skewed"))
def test_every_candidate_keeps_the_bounds_and_some_reach_them(name):
    family = Segments(env := ENVIRONMENTS[name](), 50, 3)
    bounds, rng = env.problem(50).bounds, np.random.default_rng(0)
    drawn = [family.at(rng.normal(0.5, 0.5, family.size)) for _ in range(200)]
    thetas = np.concatenate([one["thetas"] for one in drawn]).reshape(600, env.contexts.d, -1)
    points = getattr(env.contexts, "points", getattr(env.contexts, "features", None))
    if points is None:
        points = np.stack([env.contexts.sample(u).x for u in rng.random((50, env.contexts.draws))])
    means, usual = points.reshape(-1, env.contexts.d) @ thetas, bounds.typical
    shares = [
        np.abs(2 * means - usual.lowest - usual.highest).max() / (usual.highest - usual.lowest),
        np.linalg.norm(thetas, axis=1).max() / bounds.column_norm,
        np.linalg.norm(thetas, axis=(1, 2)).max() / bounds.matrix_norm,
    ]
    assert max(shares) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", quick_and_long(["two-hot", "continuous", "cycles"], "continuous"))
def test_candidates_share_a_batch_and_each_gets_its_own_regret(name, monkeypatch):
    family, packed, batches = Segments(ENVIRONMENTS[name](), 60, 3), schedule.packed, []
    drawn = list(map(family.at, np.random.default_rng(0).random((4, family.size))))
    monkeypatch.setattr(schedule, "packed", lambda *a: batches.append(packed(*a)) or batches[-1])
    trial = Trial(family, L.LinUCB(), 60, "regret", Placement(1, engine="kernel"))
    means = trial.regrets(drawn, 4).mean(axis=1)
    assert [len(one.spans) for one in batches[0]] == [4]
    seeds = range(2**31, 2**31 + 4)
    alone = [finals(run(family.environment(one), L.LinUCB(), 60, seeds)).mean() for one in drawn]
    assert_allclose(means, alone, rtol=1e-5)
    assert len(set(alone)) == 4


class Stubborn(L.Learner):
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(())

    def act(self, problem, state, round):
        return L.Decision(jnp.array([1.0, 0.0]))

    def update(self, problem, state, round, feedback):
        return state


class Fragile(Stubborn):
    def update(self, problem, state, round, feedback):
        return state + jnp.log(0.9 - feedback.loss[0])


class StubbornInPython:
    def __init__(self, problem, rng):
        pass

    def act(self, x):
        return 0

    def update(self, x, action, loss):
        pass


@pytest.mark.long
@pytest.mark.parametrize("learner", [Stubborn(), L.FromNumPy(StubbornInPython)], ids=repr)
def test_a_users_learner_that_never_moves_loses_every_round(learner):
    assert jb.worst_case(COINS, learner, horizon=20, **SMALL).regret > 19


@pytest.mark.long
def test_a_family_of_ones_own_is_searched_within_its_ranges():
    def family(gap, until):
        return S.Switching([[[0.5 + gap * (1 - gap), 0.5]], [[0.5, 0.5]]], after=[until])

    ranges = {"gap": (0, 1), "until": range(1, 41)}
    found = jb.worst_case(COINS, Stubborn(), horizon=50, family=family, ranges=ranges, **SMALL)
    assert found.parameters == {"gap": pytest.approx(0.5, abs=0.1), "until": 40}
    assert found.regret == pytest.approx(10, abs=0.3)


@pytest.mark.long
@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_parameters_that_reach_the_losses_through_a_global_are_seen(engine):
    shared = {}

    def theta(t):
        return jnp.array([[shared["first"], 0.0]])

    def family(first):
        shared["first"] = first
        return S.Function(theta)

    options = {"generations": 1, "candidates": 4, "seeds": 1, "test_seeds": 1, "engine": engine}
    found = jb.worst_case(
        COINS, Stubborn(), horizon=10, family=family, ranges={"first": (0, 1)}, **options
    )
    assert found.regret == pytest.approx(found.history.best.item())
    assert found.history.best.item() > found.history["mean"].item()


@pytest.mark.long
def test_seeds_that_fail_in_the_search_are_reported():
    family = {"family": lambda first: plain(first, 0), "ranges": {"first": (0, 1)}}
    with pytest.warns(jb.RunWarning, match="In the search.*seeds failed.*NaN from round 1"):
        found = jb.worst_case(COINS, Fragile(), horizon=10, **family | SMALL)
    assert 8 < found.regret < 9
    assert found.history.failed_seeds.any()


@pytest.mark.long
@pytest.mark.parametrize(("scale", "values"), [(None, [0, 1]), (0.25, [0.15, 0.65]), (0, [0.3])])
def test_piecewise_noise_has_the_mean_and_the_scale_that_it_tells(scale, values):
    losses = S.Piecewise([[[0.3, 1]], [[0.9, 0]]], [50], S.LossBounds(0, 1, noise_scale=scale))
    env = dataclasses.replace(COINS, losses=losses)
    seen = run(env, L.Uniform(), 100, 64, history=True).history.loss.values[0]
    assert_allclose(np.unique(seen[:, :50, 0]), values, rtol=1e-6)
    assert_mean(seen[:, :50, 0].ravel(), 0.3)
    assert_mean(seen[:, 50:, 0].ravel(), 0.9)
    assert_array_equal(seen[0, :, 1], np.arange(100) < 50)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (plain(0.5, 0.5), {}, "no room to vary"),
        (COINS, {"family": plain}, "ranges must give"),
        (COINS, {"family": lambda x: x, "ranges": {"x": (1, 0)}}, r"ranges\['x'\] must be a pair"),
        (COINS, {"family": lambda x: x, "ranges": {"x": (0, 1)}}, "What family returns"),
        (COINS, {"family": lambda x: x, "ranges": {"y": (0, 1)}}, "family failed at {'y'"),
        (COINS, {"metric": "error"}, "no metric 'error'"),
        (COINS, {"segments": 0}, "segments must be"),
        (jb.data.from_log(None, [0, 1] * 50, [0, 1] * 50), {}, "a log has only"),
    ],
)
def test_bad_input_is_named(env, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.worst_case(env, L.LinUCB(), horizon=10, **options)


def test_piecewise_losses_outside_their_bounds_are_refused():
    with pytest.raises(ValueError, match="reach 2, past the highest"):
        dataclasses.replace(COINS, losses=S.Piecewise([[[0, 2]]], [], S.LossBounds(0, 1)))
