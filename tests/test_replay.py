"""Logged data, replayed."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

import jaxbandits as jb
from benchmarks import log_coverage
from jaxbandits.data import from_labels, from_log
from tests.helpers import EVERY, L, assert_mean, assert_same_dist, finals, quick_and_long, run


def two_arms(first, count=100_000):
    """A log that plays an arm of loss 0.5 with this probability, and else one of loss 0.13."""
    rng = np.random.default_rng(0)
    arms = 1 * (rng.random(count) >= first)
    losses = rng.random(count) < np.array([0.5, 0.13])[arms]
    return np.ones((count, 1)), arms, losses, np.array([first, 1 - first])[arms]


@pytest.mark.parametrize("first", quick_and_long([0.5, 0.9], 0.9))
def test_uniform_play_loses_the_mean_of_the_arms_whatever_the_log_preferred(first):
    *events, p = two_arms(first)
    env = from_log(*events, None if first == 0.5 else p)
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
    p = np.where(np.eye(3)[wine.target[rows]], 0.8, 0.1) if not is_uniform else None
    policy = np.full((count, 3), 1 / 3) if is_uniform else p
    arms = (rng.random((count, 1)) > policy.cumsum(1)[:, :2]).sum(1)
    log = from_log(direct.contexts.points[rows], arms, arms != wine.target[rows], p, prepare=False)
    learners = [L.LinUCB(), L.RealLinExp3(0.02, 0.05), L.TsallisINF()]
    replayed, simulated = (run(env, learners, 500, 256, record=5).loss for env in (log, direct))
    for ours, theirs in zip(replayed.values, simulated.values, strict=True):
        assert_same_dist(ours, theirs)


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
    """The arms come in streaks that the learner's fixed draws for a round sit out."""
    env = from_log(None, np.arange(2000) // 10 % 2, np.ones(2000), shuffle=False)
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


FEATURES, ARMS, LOSSES, LOGGED_P = two_arms(0.9, 1000)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"propensities": None}, "not uniform.*Give propensities"),
        ({"propensities": LOGGED_P * (np.arange(1000) != 7)}, r"above 0.*propensities\[7\] is 0"),
        ({"propensities": np.tile([1, 0], (1000, 1))}, "above 0"),
        ({"propensities": 100 * LOGGED_P}, "at most 1"),
        ({"propensities": np.full((1000, 2), 0.9)}, "sums to 1"),
        ({"propensities": np.full(1000, 0.5)}, "do not fit the actions"),
        ({"propensities": np.ones(1000)}, "never explored"),
        ({"available": np.tile([1, 0], (1000, 1))}, "arm 1 was unavailable"),
        ({"available": np.ones((1000, 3, 1))}, "a column for each arm"),
        ({"propensities": np.append(1, np.full(999, 0.5))}, "do not fit the actions"),
        ({"actions": np.arange(1000) // 500, "propensities": None}, "never played from event"),
        ({"features": np.outer(1 - LOSSES, [0, 9]) * LOGGED_P[:, None]}, "gives the loss away"),
        ({"arms": [0, 2]}, "lacks '1'"),
        ({"features": 1.0 - np.column_stack([LOSSES, np.arange(1000) % 7])}, "gives the loss away"),
        ({"actions": ARMS / 2}, "whole numbers"),
        ({"actions": np.eye(2)[ARMS]}, "one-hot"),
        ({"losses": LOSSES[1:]}, "losses must have a row for each"),
        ({"losses": np.where(ARMS, np.nan, 0)}, "losses must be finite"),
        ({"actions": pd.Series(ARMS), "losses": pd.Series(LOSSES)[::-1]}, "different indexes"),
    ],
)
def test_a_bad_log_is_named(changed, message):
    given = {"features": FEATURES, "actions": ARMS, "losses": LOSSES, "propensities": LOGGED_P}
    with pytest.raises(ValueError, match=message):
        from_log(**given | changed)


def test_a_log_that_followed_the_features_needs_its_propensities_by_name():
    rng = np.random.default_rng(0)
    sign = rng.choice([-1, 1], 4000)
    p = pd.DataFrame({"treat": 0.5 + 0.2 * sign, "control": 0.5 - 0.2 * sign})
    arms = np.where(rng.random(4000) < p.treat, "treat", "control")
    frame = pd.DataFrame({"sign": sign, "arm": arms, "loss": 0.0})
    with pytest.raises(ValueError, match="not uniform.*for some values of sign"):
        from_log(frame, "arm", "loss")
    log = from_log(frame, "arm", "loss", p, shuffle=False).log
    assert_array_equal(log.propensities, np.where(arms == "treat", p.treat, p.control))


@pytest.mark.long
@pytest.mark.parametrize(("count", "K"), [(200, 2), (5000, 3), (5000, 50)])
def test_uniform_logs_raise_no_alarm(count, K):
    for rng in map(np.random.default_rng, range(100)):
        features = np.column_stack([rng.lognormal(0, 2, (count, 3)), rng.random((count, 5)) < 0.01])
        assert from_log(features, rng.integers(K, size=count), np.zeros(count)).actions.K == K


@pytest.mark.parametrize("arms", [(1, 2, 3), (17, 240, 5001), (2.0, 0.0, 7.0)])
def test_arms_may_have_any_numbers(arms):
    env = from_log(None, np.tile(arms, 200), np.tile([0.2, 0.5, 0.8], 200))
    assert env.names == tuple(str(int(arm)) for arm in sorted(arms))
    assert jb.data.evaluate(env, {int(arm): arm == arms[2] for arm in arms})[
        "mean"
    ].snips == pytest.approx(0.8)


@pytest.mark.parametrize("form", ["rows", "played"])
def test_the_propensities_of_arms_not_played_shorten_the_replay(form):
    rng = np.random.default_rng(0)
    p = np.where(rng.random((4000, 1)) < 0.05, [1 - 1e-5, 1e-5], 0.5)
    arms = 1 * (rng.random(4000) < p[:, 1])
    given = p if form == "rows" else p[np.arange(4000), arms]
    with pytest.raises(ValueError, match="only 0 rounds.*1e-05.*jb.data.evaluate"):
        run(from_log(None, arms, np.zeros(4000), given), L.Uniform(), 100)


def arriving(first_event):
    """Every arm loses 0.9 until a third arrives, which loses nothing, and 0.3 from then on."""
    is_late = np.arange(12_000) >= first_event
    arms = np.random.default_rng(3).integers(2 + is_late)
    offers = np.column_stack([np.ones((12_000, 2), bool), is_late])
    return arms, np.where(is_late, 0.3 * (arms < 2), 0.9), offers


@pytest.mark.parametrize("first_event", [200, 6000])
def test_an_arm_that_arrived_late_is_refused(first_event):
    arms, losses, offers = arriving(first_event)
    for propensities in None, 1 / offers.sum(1):
        with pytest.raises(ValueError, match="arm 2.*give available"):
            from_log(None, arms, losses, propensities)


class Last:
    def __init__(self, problem, rng): ...
    def update(self, x, action, loss): ...
    def act(self, x, available):
        return int(np.flatnonzero(available)[-1])


@pytest.mark.parametrize("how", quick_and_long(["jax", "numpy"], "jax"))
def test_learners_keep_to_the_arms_on_offer(how):
    arms, losses, offers = arriving(6000)
    env = from_log(None, arms, losses, available=offers)
    learners = [L.Uniform(), L.LinUCB()] if how == "jax" else [L.FromNumPy(Last)]
    result = run(env, learners, 1000, 8, history=True)
    assert not (result.history.action > result.history.available).any()
    assert_allclose(result.summary()["mean"], [0.55, 0.45][-len(learners) :], atol=0.02)
    with pytest.raises(ValueError, match="cannot keep to the sub-actions that are awake"):
        run(env, L.RealLinExp3(), 10)


def test_a_learner_that_ignores_the_offers_fails():
    class Third(GreedyInJax):
        def act(self, problem, sums, round):
            return L.Decision(np.eye(3)[2])

    arms, losses, offers = arriving(6000)
    env = from_log(np.eye(2)[np.arange(12_000) % 2], arms, losses, available=offers, prepare=False)
    with pytest.warns(jb.RunWarning, match="4 of 4 seeds failed.*sleeping"):
        run(env, Third(), 50, 4)


def test_the_interval_of_a_fixed_policy_is_that_of_its_events(tmp_path):
    """Many seeds of uniform play average over the whole log, whose mean has a known error."""
    widths = []
    for rng in map(np.random.default_rng, range(8)):
        losses = rng.random(4000) < 0.5
        result = run(from_log(None, rng.integers(2, size=4000), losses), L.Uniform(), 1500, 128)
        row = result.summary().iloc[0]
        widths.append(row.ci_high - row["mean"])
    assert np.mean(widths) == pytest.approx(1.96 * 0.5 / 4000**0.5, rel=0.2)
    band = result.plot().collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 1500, 1].max() == pytest.approx(row.ci_high)
    with pytest.raises(ValueError, match="share one log"):
        jb.plots.curves(result.loss_per_round)
    result.save(tmp_path / "result.npz")
    assert jb.Result.load(tmp_path / "result.npz").table() == result.table()
    del result._records[0].arrays["readings/loss_by_block"]  # as earlier releases stored it
    assert result.summary()[["mean", "ci_high"]].isna().values.tolist() == [[False, True]]


@pytest.mark.parametrize("design", quick_and_long(log_coverage.DESIGNS, "two close arms"))
def test_intervals_cover_the_truth_over_independent_logs(design):
    learners = {"Uniform": L.Uniform(), "LinTS": L.LinTS()}
    for row in log_coverage.coverage(log_coverage.DESIGNS[design], 80, learners, 10_000):
        assert row["covered"] >= 0.85
        assert row["width over the ideal"] < 2


@pytest.mark.parametrize("given", [[0.9, 0.1], {1: 0.1, 0: 0.9}, np.tile([0.9, 0.09], (1000, 1))])
def test_propensities_may_be_given_once_or_rounded(given):
    assert_allclose(
        from_log(None, ARMS, LOSSES, given, shuffle=False).log.propensities, LOGGED_P, atol=0.01
    )


def test_a_log_may_drop_its_last_feature():
    frame = pd.DataFrame({"id": range(1000), "arm": ARMS, "loss": LOSSES, "p": LOGGED_P})
    with pytest.raises(ValueError, match=r"drop=\['id'\]"):
        from_log(frame, "arm", "loss", "p")
    assert from_log(frame, "arm", "loss", "p", drop="id").contexts.d == 1


def test_what_a_log_cannot_give_is_refused_before_anything_compiles(compiles):
    env = from_log(FEATURES, np.array(["old", "new"])[ARMS], LOSSES, LOGGED_P)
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
