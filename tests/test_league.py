"""The league: its statistics, its entrants, its files, and stale shipped results."""

import functools
import inspect

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.leagues import League, playing, rivals, shipped, suites
from jaxbandits.leagues.playing import Outcome
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.study import Study, run_studies
from jaxbandits.support import parameters
from tests.helpers import L, command, quick_and_long

suite_named = functools.cache(suites.named)
UPDATE = "The shipped results are stale. Raise a revision or suites.VERSION, and run `make league`."


@pytest.mark.parametrize("name", quick_and_long(suites.NAMES, "arms", "fixed-confidence"))
def test_the_shipped_results_are_of_todays_problems_learners_and_spaces(name):
    suite = suite_named(name)
    found = shipped.read(suite)
    assert dict(shipped.stale(suite, found)) == {}, UPDATE
    assert list(found.outcomes) == list(rivals.of(suite)), UPDATE
    assert 8 <= len(suite.problems) <= 12


def test_a_revision_a_space_or_a_problem_that_changes_is_noticed(monkeypatch):
    suite = suite_named("arms")
    key = functools.partial(shipped.key, L.UCB(), name="large gaps")
    keys = {key(suite), key(suite._replace(problems={"large gaps": suite.problems["small gaps"]}))}
    monkeypatch.setattr(L.UCB, "revision", 2, raising=False)
    keys.add(key(suite))
    monkeypatch.setattr(jb.learners.spaces, "WIDTH", (0.1, 3))
    assert len(keys | {key(suite)}) == 4


def assert_plays_as_shipped(suite, label, name):
    """Rounding differs between processors, so seeds may differ, but only as if by luck."""
    outcome, fixture = shipped.read(suite).outcomes[label][name], suite.problems[name]
    learner = rivals.of(suite)[label]
    values = {parameters.find(learner, key): x for key, x in outcome.settings.items()}
    study = Study(
        fixture.env, parameters.replaced(learner, values), fixture.horizon, suite.seeds, 1
    )
    run_studies([study], Placement(1))
    finals, note = playing.scored(study, 0, fixture)
    assert bool(note) == bool(outcome.note), UPDATE
    if not note:
        changes = finals - outcome.finals
        assert abs(changes.mean()) <= 4 * stats.sem(changes) + 1e-3 * abs(finals.mean()), UPDATE


@pytest.mark.long
@pytest.mark.parametrize("name", suites.NAMES)
def test_each_rival_and_each_problem_still_plays_as_shipped(name):
    """This notices a change that raised no revision. The rivals take the problems in turn."""
    suite = suite_named(name)
    for problem in suite.problems:
        assert_plays_as_shipped(suite, "Uniform", problem)
    for i, (label, own) in enumerate(shipped.read(suite).outcomes.items()):
        if played := [problem for problem, one in own.items() if one.finals is not None]:
            assert_plays_as_shipped(suite, label, played[i % len(played)])


def test_every_built_in_learner_takes_part_unless_no_suite_has_its_kind_of_problem():
    entered = [one for name in suites.NAMES for one in rivals.of(suite_named(name)).values()]
    kinds = {type(part).__name__ for one in entered for part in L.base.within(one)}
    public = {
        k for k in L.__all__ if inspect.isclass(x := getattr(L, k)) and issubclass(x, L.Learner)
    }
    to_build_on = {"Learner", "LinearLeader", "StableLearner", "Wrapper", "FromNumPy", "BestPolicy"}
    elsewhere = {"CascadeKLUCB", "CascadeUCB1", "DoubleTS", "RUCB", "Exp3G", "GPUCB"}
    assert public - kinds == to_build_on | elsewhere


def test_a_built_in_learner_that_is_entered_gets_its_shipped_score():
    league = jb.league(L.UCB(), problems=["prior", "large gaps"], workers=1)
    assert league.yours == {"UCB (yours)": ["scale"]}
    assert "UCB (yours) was tuned in: scale." in league.table("markdown")
    assert league.scores.problem.values.tolist() == ["large gaps", "prior"]
    scores = league.scores.sel(learner=["UCB (yours)", "UCB", "Uniform"]).values.T
    np.testing.assert_allclose(scores[0], scores[1], 1e-3)
    np.testing.assert_array_equal(scores[2], 1)
    settings = league.details().settings["large gaps", "UCB (yours)"]
    env = suite_named("arms").problems["large gaps"].env
    regret = jb.simulate(env, L.UCB(**settings), horizon=3000, seeds=240).summary()["mean"].item()
    assert scores[0, 0] == pytest.approx(regret / (3000 * 0.9 * 0.3), 0.003)


def made_up(rng, seeds=240):
    """A has the scores 0.5 and 0.2, B has 0.55 and cannot play, and C fails on the first."""
    luck = rng.gamma(4, 25, (2, seeds))
    noise = rng.normal(0, 5, (3, 2, seeds))
    a, b, c = np.array([[0.5, 0.2], [0.55, 0], [np.nan, 0.1]])[..., None] * luck + noise
    finals = {"Uniform": luck, "A": a, "B": [b[0], None], "C$_$": c}
    outcomes = {
        label: {
            name: Outcome(x, 80.0, tried=24 * (label == "A"))
            for name, x in zip("pq", own, strict=True)
        }
        for label, own in finals.items()
    }
    return League("arms", outcomes, dict.fromkeys(finals, 1.5e-8), {"A": ["x"]}), luck, a


def test_ranks_tails_and_missing_scores():
    league, luck, a = made_up(np.random.default_rng(0))
    table = league.summary()
    assert table.mean_rank.to_dict() == {"A": 1.75, "B": 2, "C$_$": 2.5, "Uniform": 3.5}
    assert table.problems.tolist() == [2, 1, 2, 2]
    assert table.score.isna().tolist() == [False, False, True, False]
    worst = [one[one > np.quantile(one, 0.95)].mean() for one in a]
    assert table.worst_5_percent["A"] == pytest.approx(np.mean(worst / luck.mean(1)))
    assert table.untuned["A"] == pytest.approx(np.mean(80 / luck.mean(1)))
    assert "| A (tuned) | 1.8 | 0.3" in league.table("markdown")
    assert r"C\$\_\$ & 2.5 & n/a" in league.table("latex")
    cells = [text.get_text() for text in league.plot().axes[0].texts]
    assert cells == ["0.50", "0.20", "0.55", "failed", "0.10", "1.00", "1.00"]
    assert all(tag in league._repr_html_() for tag in ("<img", "<table"))


def test_the_paired_intervals_cover_the_truth_95_times_in_100():
    rng, hits = np.random.default_rng(1), []
    for _ in range(200):
        a, b = made_up(rng)[0].summary().loc[["A", "B"]].itertuples()
        hits.append([a.ci_low < 0.35 < a.ci_high, b.difference_low < 0.05 < b.difference_high])
    np.testing.assert_allclose(np.mean(hits, 0), 0.95, atol=0.04)


class Hasty(L.EmpiricalBest):
    def stop(self, problem, state, t):
        return t >= 20


def test_a_learner_that_stops_soon_by_erring_often_has_no_score():
    with pytest.warns(jb.RunWarning, match=r"erred in \d\d% of seeds"):
        league = jb.league(Hasty(L.Uniform()), "identification", problems="large gaps")
    assert league.suite == "fixed-confidence"
    assert league.scores.learner[-1] == "Hasty(Uniform)"
    assert np.isnan(league.scores[0, -1])
    assert "Hasty(Uniform) declares nothing to tune." in repr(league)
    assert league.plot().axes[0].images[0].get_extent()[:2] == [-0.5, 0.5]


def test_a_problem_that_a_learner_cannot_play_is_left_out_with_the_reason():
    with pytest.warns(UserWarning, match="cannot play 'delay'.*must observe each round"):
        league = jb.league({"Mine": Impatient()}, problems=["delay", "prior"])
    assert league.summary().problems["Mine"] == 1


class Impatient(L.Learner):
    feedback, handles_delay = "semi", False

    def init(self, problem, key):
        return jnp.zeros(problem.actions.K)

    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(state))

    def update(self, problem, state, round, feedback):
        return state + feedback.loss


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"suite": "arm"}, "suite must be"),
        ({"problems": ["dealy"]}, "'dealy' is none.*delay"),
        ({"learner": jb.search(L.UCB())}, "give UCB itself"),
        ({"learner": jb.grid(L.UCB(), scale=[1])}, "give UCB itself"),
        ({"learner": L.UCB(), "suite": "identification"}, "recommends no arm"),
        ({"learner": L.TrackAndStop()}, "suite='fixed-confidence'"),
        ({"learner": L.RUCB()}, "can play none of these problems.*duel"),
    ],
)
def test_bad_entries_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.league(**arguments)


def test_the_command_enters_a_learner_from_a_file_and_spares_other_files(tmp_path):
    source = "import jax.numpy as jnp\nfrom jaxbandits import learners as L\n"
    (tmp_path / "my learner.py").write_text(source + inspect.getsource(Impatient))
    words = "league", "my learner.py:Impatient", "--problem", "prior", "--out", "out"
    assert "Impatient" in command(*words, cwd=tmp_path).stdout
    assert "Impatient" in pd.read_csv(tmp_path / "out" / "league.csv").learner.tolist()
    (tmp_path / "out" / "league.tex").write_text("My own table")
    refusal = command(*words, cwd=tmp_path, check=False).stderr
    assert [name in refusal for name in ("league.tex", "league.pdf", "league.png")] == [1, 0, 0]
    assert (tmp_path / "out" / "league.tex").read_text() == "My own table"
