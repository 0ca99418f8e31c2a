"""Logged data, replayed."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

import jaxbandits as jb
from jaxbandits.data import from_labels, from_log
from tests.helpers import EVERY, L, assert_mean, assert_same_law, finals, quick_and_long, run

pytestmark = pytest.mark.filterwarnings("error:.*propensities:UserWarning")


def two_arms(first, count=100_000):
    """A log that plays the arm which loses 0.5 with this chance, and else one that loses 0.13."""
    rng = np.random.default_rng(0)
    arms = 1 * (rng.random(count) >= first)
    losses = rng.random(count) < np.array([0.5, 0.13])[arms]
    return np.ones((count, 1)), arms, losses, np.array([first, 1 - first])[arms]


@pytest.mark.parametrize("first", quick_and_long([0.5, 0.9], 0.9))
def test_uniform_play_loses_the_mean_of_the_arms_whatever_the_log_preferred(first):
    *events, chances = two_arms(first)
    env = from_log(*events, None if first == 0.5 else chances)
    result = run(env, L.Uniform(), 4000, 32, history=True)
    row = result.summary().iloc[0]
    assert [row.loss_per_round, row["mean"]] == pytest.approx([0.315] * 2, abs=0.006)
    assert_mean(result.history.action.values.reshape(-1, 2), 0.5)
    assert 0.95 < row.log_rounds / (100_000 * (1 - first)) < 1
    assert f"{row.log_rounds:,} rounds" in env.about
    assert (result.regret, result.dynamic_regret, result.hindsight_regret) == (None,) * 3
    assert "regret" not in (repr(result) + result.table() + result.plot().get_ylabel()).lower()
    with pytest.raises(ValueError, match="A log has no regret"):
        result.summary("regret")


class Greedy:
    """Plays, in each of two contexts, the arm that has lost least in all."""

    def __init__(self, problem, rng):
        self.sums, self.acts, self.updates = np.zeros((2, 3)), 0, 0

    def act(self, x):
        self.acts += 1
        return int((x @ self.sums).argmin())

    def update(self, x, action, loss):
        self.updates += 1
        assert action is None or self.acts == self.updates  # an unmatched event leaves no mark
        self.sums += np.outer(x, loss)


class GreedyInJax(L.Learner):
    feedback = "semi"

    def init(self, problem, key):
        return np.zeros((2, 3), np.float32)

    def act(self, problem, sums, round):
        return L.Decision(problem.actions.minimise(round.context.x @ sums))

    def update(self, problem, sums, round, feedback):
        return sums + round.context.x[:, None] * feedback.loss


@pytest.mark.parametrize("how", quick_and_long(["kernel", "xla", "numpy"], "kernel"))
def test_it_is_the_algorithm_of_li_et_al_event_for_event(how):
    rng = np.random.default_rng(1)
    xs, arms = np.eye(2)[rng.integers(2, size=900)], rng.integers(3, size=900)
    losses, player, kept = rng.integers(1, 99, 900) / 128, Greedy(None, None), []
    for x, arm, loss in zip(xs, arms, losses, strict=True):
        if player.act(x) == arm:
            player.update(x, None, loss * np.eye(3)[arm])
            kept.append(loss)
    env = from_log(xs, arms, losses, prepare=False, shuffle=False)
    learner, options = (
        (L.FromNumPy(Greedy), {}) if how == "numpy" else (GreedyInJax(), {"engine": how})
    )
    result = run(env, learner, 200, 2, record=200, **options)
    assert_array_equal(result.loss[0], [np.cumsum(kept)[:200]] * 2)


@pytest.mark.long
@pytest.mark.parametrize("is_uniform", [True, False])
def test_labels_turned_into_a_log_give_what_direct_simulation_does(is_uniform):
    wine, rng, count = load_wine(), np.random.default_rng(0), 400_000
    direct, rows = from_labels(wine.data, wine.target), rng.integers(178, size=count)
    chances = np.where(np.eye(3)[wine.target[rows]], 0.8, 0.1) if not is_uniform else None
    laws = np.full((count, 3), 1 / 3) if is_uniform else chances
    arms = (rng.random((count, 1)) > laws.cumsum(1)[:, :2]).sum(1)
    log = from_log(
        direct.contexts.points[rows], arms, arms != wine.target[rows], chances, prepare=False
    )
    learners = [L.LinUCB(), L.RealLinExp3(0.02, 0.05), L.TsallisINF()]
    replayed, simulated = (run(env, learners, 500, 256, record=5).loss for env in (log, direct))
    for ours, theirs in zip(replayed.values, simulated.values, strict=True):
        assert_same_law(ours, theirs)


@pytest.mark.long
def test_no_event_is_met_twice_and_seeds_meet_them_in_other_orders():
    env = from_log(None, np.arange(600) % 2, np.arange(600.0))
    history = run(env, L.Uniform(), env.log.rounds, 8, history=True).history
    met = history.loss.values[0].sum(-1)
    assert all(len(set(row)) == env.log.rounds for row in met)
    assert_array_equal(met % 2, history.action.values[0, ..., 1])
    assert len({tuple(row) for row in met}) == 8


@pytest.mark.long
def test_a_log_that_runs_out_is_reported():
    env = from_log(None, np.arange(2000) // 1000, np.ones(2000), shuffle=False)
    with pytest.warns(jb.RunWarning, match="The log had no event left in round"):
        result = run(env, L.Uniform(), env.log.rounds, 4)
    assert (len(result.failed_seeds["Uniform"]), result.summary().seeds.item()) == (4, 0)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in EVERY if name != "BestPolicy"])
def test_every_learner_runs_on_a_log(name):
    rng = np.random.default_rng(0)
    xs, arms = np.eye(2)[rng.integers(2, size=9000)], rng.integers(3, size=9000)
    result = run(from_log(xs, arms, rng.random(9000), prepare=False), EVERY[name], 100, 4)
    assert_allclose(finals(result, "loss"), 50, atol=15)


@pytest.mark.long
def test_a_replay_is_stored_tuned_and_delayed(tmp_path):
    env = dataclasses.replace(from_log(*two_arms(0.9)), delay=3)
    result = run(env, jb.grid(L.Exp3(), eta=[1e-6, 0.03]), 1000, store=tmp_path)
    assert jb.Result.load(tmp_path).summary().equals(result.summary())
    assert result.best().summary()["mean"].item() < 0.2


FEATURES, ARMS, LOSSES, CHANCES = two_arms(0.9, 1000)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"propensities": None}, "not uniform.*Give propensities"),
        ({"propensities": CHANCES * (np.arange(1000) != 7)}, r"above 0.*propensities\[7\] is 0"),
        ({"propensities": np.tile([1, 0], (1000, 1))}, "above 0"),
        ({"propensities": 100 * CHANCES}, "at most 1"),
        ({"propensities": np.full((1000, 2), 0.9)}, "sums to 1"),
        ({"actions": ARMS + 1}, "never plays arm 0"),
        ({"actions": ARMS / 2}, "arm numbers"),
        ({"actions": np.eye(2)[ARMS]}, "one-hot"),
        ({"losses": LOSSES[1:]}, "losses must have a row for each"),
        ({"losses": np.where(ARMS, np.nan, 0)}, "losses must be finite"),
        ({"actions": pd.Series(ARMS), "losses": pd.Series(LOSSES)[::-1]}, "different indexes"),
    ],
)
def test_a_bad_log_is_named(changed, message):
    given = {"features": FEATURES, "actions": ARMS, "losses": LOSSES, "propensities": CHANCES}
    with pytest.raises(ValueError, match=message):
        from_log(**given | changed)


def test_a_log_that_followed_the_features_needs_its_propensities_by_name():
    rng = np.random.default_rng(0)
    sign = rng.choice([-1, 1], 4000)
    chances = pd.DataFrame({"treat": 0.5 + 0.2 * sign, "control": 0.5 - 0.2 * sign})
    arms = np.where(rng.random(4000) < chances.treat, "treat", "control")
    frame = pd.DataFrame({"sign": sign, "arm": arms, "loss": 0.0})
    with pytest.raises(ValueError, match="not uniform.*depends on the features"):
        from_log(frame, "arm", "loss")
    log = from_log(frame, "arm", "loss", chances, shuffle=False).log
    assert_array_equal(log.propensities, np.where(arms == "treat", chances.treat, chances.control))


@pytest.mark.long
@pytest.mark.parametrize(("count", "K"), [(200, 2), (5000, 3), (5000, 50)])
def test_uniform_logs_raise_no_alarm(count, K):
    for rng in map(np.random.default_rng, range(100)):
        features = np.column_stack([rng.lognormal(0, 2, (count, 3)), rng.random((count, 5)) < 0.01])
        assert from_log(features, rng.integers(K, size=count), np.zeros(count)).actions.K == K


def test_propensities_that_do_not_fit_the_actions_warn():
    with pytest.warns(UserWarning, match="do not fit the actions"):
        from_log(FEATURES, ARMS, LOSSES, np.full(1000, 0.5))


def test_what_a_log_cannot_give_is_refused_before_anything_compiles(compiles):
    env = from_log(FEATURES, np.array(["old", "new"])[ARMS], LOSSES, CHANCES)
    assert (env.names, env.log.rounds) == (("new", "old"), 62)
    with pytest.raises(ValueError, match="horizon is 100, but this log can fill only 62"):
        run(env, L.Uniform(), 100)
    for attempt in (
        lambda: run(env, L.BestPolicy(), 10),
        lambda: jb.expected_regret(env, L.Exp3(), horizon=10, seeds=2),
        lambda: jb.testing.run_eagerly(env, L.Exp3(), horizon=10),
        lambda: env.describe(10),
        lambda: dataclasses.replace(env, losses=jb.losses.Gains(env.losses)),
    ):
        with pytest.raises(ValueError, match="a log"):
            attempt()
    assert "kernel" not in compiles
