"""`jb.search`: its budget, its spaces, its widening, and its place in results and stores."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from benchmarks import search as benchmark
from jaxbandits import experiments
from jaxbandits.experiments.cost import cost
from jaxbandits.experiments.report import Report
from jaxbandits.learners.searches import Axis, Trials
from jaxbandits.results.store import Store
from jaxbandits.runner.placement import Placement
from tests.helpers import EVERY, OTHERS, L, plain, positive, quick_and_long, run

ENV = jb.instances.bernoulli_arms([0.6, 0.3, 0.5])
TWO = plain(0.0, 1.0)


class Bowl(L.Learner):
    """It plays the worse arm in a share of the rounds that is least at x = 1000, y = 0.02."""

    x: float = 1.0
    y: float = 0.1
    count: int = 3
    feedback = None

    def init(self, problem, key):
        return jnp.zeros(())

    def act(self, problem, state, round):
        distance = jnp.log10(self.x / 1000) ** 2 + jnp.log10(self.y / 0.02) ** 2
        is_worse = round.t <= problem.horizon * (0.1 + distance / 30)
        return L.Decision(jax.nn.one_hot(is_worse.astype(int), 2))

    def update(self, problem, state, round, feedback):
        return state + jnp.where(self.y > 3, jnp.nan, 0)


def space(learner, env=ENV, horizon=1000):
    return learner.resolve(problem := env.problem(horizon)).search_space(problem)


def test_a_search_leaves_its_range_to_reach_a_known_optimum():
    """Settings with y > 3 fail, which must neither warn nor stop the search."""
    assert space(Bowl()) == {"x": (0.01, 100), "y": (0.001, 10)}
    result = run(TWO, jb.search(Bowl()), 1000, 2)
    assert [one.trial for one in result.runs] == [*range(24)]
    assert result.runs[0].point == {"x": 1, "y": 0.1}
    assert result.failed_seeds
    best = result.best()
    assert not set(best.seeds) & set(result.seeds)
    assert 100 <= best.summary()["mean"].item() <= 102


def test_a_search_that_is_still_gaining_at_its_end_says_so():
    result = run(TWO, jb.search(Bowl(), 2, x=(1, 100)), 1000, 2)
    with pytest.warns(jb.RunWarning, match="x = .*give the search more points"):
        result.best()


def test_a_search_whose_settings_all_fail_warns_once():
    with pytest.warns(jb.RunWarning, match="2 of 2 seeds failed") as caught:
        run(TWO, jb.search(Bowl(y=5.0), 6, x=None), 1000, 2)
    assert len(caught) == 1


def test_each_setting_gives_the_numbers_of_that_learner_alone_and_none_compiles(compiles):
    run(ENV, L.NCFTRL(), 300)
    compiles.clear()
    envs = {"a": ENV, "b": jb.instances.bernoulli_arms([0.5, 0.45, 0.9])}
    result = run(envs, jb.search(L.NCFTRL(), 10), 300)
    assert "kernel" not in compiles
    assert result.regret.dims == ("environment", "learner", "point", "seed", "round")
    assert result["a"].runs[-1].point != result["b"].runs[-1].point
    for one in result["b"].runs[1::4]:
        alone = run(envs["b"], L.NCFTRL(**one.point), 300).regret[0]
        np.testing.assert_array_equal(result.regret.sel(environment="b", point=one.trial)[0], alone)


def test_tables_say_which_rows_are_tuned(tmp_path):
    grid = jb.grid(L.Exp3(), eta=[0.01, 0.1])
    best = run(ENV, [jb.search(L.UCB(), 12), grid, jb.search(L.CombTS())]).best()
    best.save(tmp_path / "best.npz")
    for result in best, jb.Result.load(tmp_path / "best.npz"):
        assert result.summary().tuned.tolist() == [True, True, False]
        table = result.table("markdown", baseline="UCB")
        assert all(
            x in table for x in ("| UCB (tuned) |", "| CombTS |", "best of 2 to 12 settings")
        )
    assert "tuned" not in run(ENV, L.UCB()).table().lower()


def test_a_search_resumes_from_its_store_and_its_shards_meet(tmp_path):
    searched = jb.search(L.UCB(), 7)
    whole = run(ENV, searched)
    for _ in range(5):
        for shard in range(2):
            last = run(ENV, searched, store=tmp_path, shard=(shard, 2))
    for result in last, jb.Result.load(tmp_path):
        assert [one.point for one in result.runs] == [one.point for one in whole.runs]
        np.testing.assert_array_equal(result.regret, whole.regret)


CASES = {name: (positive(jb.actions.Arms(3)), one) for name, one in EVERY.items()} | OTHERS
NOTHING_TO_TUNE = """
    Uniform BestPolicy Adaptive-RealLinExp3 Tsallis-INF CombTS TrackAndStop KLLUCB LinGapE
    ChernoffStopping SuccessiveRejects SequentialHalving
"""


@pytest.mark.parametrize("name", CASES)
def test_every_built_in_learner_accepts_the_first_settings_of_its_space(name):
    env, learner = CASES[name]
    points = Trials(jb.search(learner), env.problem(1000)).first()
    assert len(points) == (1 if name in NOTHING_TO_TUNE.split() else 9)
    assert points[0][1] is learner


def test_a_stopping_rule_is_never_tuned_but_the_play_beneath_it_is():
    class Hasty(Bowl):
        def stop(self, problem, state, t):
            return t > self.x

    assert space(Hasty()) == {}
    assert list(space(L.ChernoffStopping(L.UCB()))) == ["base.scale"]
    result = run(ENV, jb.search(L.ChernoffStopping(L.UCB()), 6), 20_000)
    assert result.best_runs() == result.best_runs("stopping_time") != result.best_runs("regret")


def test_spaces_follow_the_scale_of_the_problem():
    small, large = (jb.instances.gaussian_arms([0, size], size) for size in (1, 100))
    for learner, name, factor in (L.LinUCB(), "radius", 100), (L.NCFTRL(), "eta", 0.01):
        ends = space(learner, small)[name], space(learner, large)[name]
        np.testing.assert_allclose(np.multiply(ends[0], factor), ends[1])


def test_the_default_space_of_your_fields():
    class Mine(L.Wrapper):
        share: float = 0.5
        shift: float = -2.0
        scale: float = 1.0
        at_most_one = ("share",)

    found = space(Mine(L.UCB()))
    np.testing.assert_allclose(
        [found["share"], found["shift"]], [(1 / 101, 100 / 101), (-200, -0.02)]
    )
    point, learner = Trials(jb.search(Mine(L.UCB())), ENV.problem(100)).first()[-1]
    assert point == {
        **{name: getattr(learner, name) for name in ("share", "shift", "scale")},
        "base__scale": learner.base.scale,
    }


def test_a_schedule_is_kept_and_a_plain_class_offers_its_defaults():
    class Plain:
        def __init__(self, problem, rng, explore=0.1, count=2): ...
        def act(self, x): ...
        def update(self, x, action, loss): ...

    scheduled = L.NCFTRL(eta=L.Schedule([0.1, 0.01]))
    for learner, paths in (scheduled, ["gamma"]), (L.FromNumPy(Plain), ["parameters.explore"]):
        assert list(Trials(jb.search(learner), ENV.problem(100)).axes) == paths


def test_axes_keep_to_their_kinds():
    assert [Axis(0.01, 100, False, False).value(u) for u in (0, 0.5, 1.5)] == [0.01, 1, 10_000]
    assert [Axis(0.1, 0.9, True, False).value(u) for u in (0.5, 2)] == [0.5, 0.99863]
    assert [Axis(0, 2, False, False).value(u) for u in (-1, 0.25, 2)] == [0, 0.5, 4]
    whole = run(TWO, jb.search(Bowl(), count=(1, 3)), 10, 1)
    assert all(type(one.point["count"]) is int for one in whole.runs)


def test_the_plots_of_a_grid_serve_a_search():
    result = run(ENV, jb.search(L.LinUCB("theory"), 9))
    assert len(result.sensitivity("radius").lines[0].get_xdata()) == 8
    assert np.isfinite(result.heatmap().images[0].get_array().filled(np.nan)).sum() == 8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.search(L.UCB), "learner is the class UCB"),
        (lambda: jb.search(L.UCB(), 1), "points must be between 2 and 500"),
        (lambda: jb.search(L.UCB(), scael=None), "no parameter 'scael'"),
        (lambda: jb.search(L.UCB(), scale=[1, 2, 3]), "use jb.grid"),
        (lambda: jb.search(L.UCB(), scale=(2, 1)), "low < high"),
        (lambda: run(ENV, jb.search(L.UCB(), noise=None)), "no usual range for noise"),
        (lambda: run(ENV, jb.search(L.UCB(), metric="error")), "no metric 'error'"),
        (
            lambda: run(
                ENV, [jb.search(L.UCB(), metric="loss"), jb.search(L.Exp3(), metric="regret")]
            ),
            "different metrics",
        ),
    ],
)
def test_bad_searches_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_an_experiment_file_can_search(tmp_path):
    (file := tmp_path / "file.toml").write_text(
        inspect.cleandoc("""
        format = 1
        horizon = 200
        seeds = 8
        environments = [{ instance = { kind = "bernoulli_arms", means = [0.6, 0.3, 0.5] } }]
        learners = { A = { kind = "UCB", search = 10 }, B = { kind = "CombTS" } }
        figures = [{ name = "s", kind = "sensitivity", x = "scale" }]
        """)
    )
    experiment = experiments.load(file)
    assert cost(experiment, 1).runs == 12
    experiment.run(Placement(1, store=Store(tmp_path / "out")))
    Report(tmp_path / "out", experiment.outline).write()
    tried, summary = (pd.read_csv(tmp_path / "out" / x) for x in ("grid.csv", "summary.csv"))
    assert len(tried) == 10
    assert summary.scale[0] == tried.scale[tried["mean"].idxmin()]
    assert "A (tuned)" in (tmp_path / "out" / "table.md").read_text("utf-8")


@pytest.mark.parametrize("name", quick_and_long(["Exp3", "FTRLLC", "LinUCB", "Hybrid"], "Exp3"))
def test_a_search_comes_within_a_fifth_of_a_fine_grid(name):
    assert benchmark.ratios(name, benchmark.problems()[name][2])["fresh"] < 1.2


class Searching(Bowl):
    search: int = 1


def test_a_learner_with_an_argument_called_search_still_gets_it(tmp_path):
    (file := tmp_path / "file.toml").write_text(
        inspect.cleandoc("""
        format = 1
        horizon = 10
        seeds = 1
        environments = [{ instance = { kind = "bernoulli_arms", means = [0.6, 0.3] } }]
        learners = { A = { kind = "tests.test_search:Searching", search = 10 } }
        """)
    )
    (study,) = experiments.load(file).studies()
    assert study.jobs[0].run.hyperparameters["search"] == 10


class Mixing:
    def __init__(self, problem, rng, share=0.5):
        self.rng, self.share = rng, share

    def act(self, x):
        return self.rng.choice(2, p=[self.share, 1 - self.share])

    def update(self, x, action, loss): ...


def test_a_plain_class_that_raises_on_some_settings_is_still_tuned():
    with pytest.warns(jb.RunWarning, match="did not finish.*not non-negative"):
        result = run(TWO, jb.search(L.FromNumPy(Mixing), 12), 50, 2)
    assert len(result.runs) == 12
    assert 0.5 < result.runs[result.best_runs()[0]].point["share"] <= 1
    careful = L.FromNumPy(type("Careful", (Mixing,), {"at_most_one": ("share",)}))
    assert not run(TWO, jb.search(careful, 12), 50, 2).partial


def test_floats_are_tuned_however_they_are_written_and_a_discount_stays_below_one():
    class Plain(Mixing):
        def __init__(self, problem, rng, share=0.5, rate: float = 1, size=3): ...

    for learner, names in (Bowl(1, 0.99), "x y"), (L.FromNumPy(Plain, share=1), "share rate"):
        points = [x for x, _ in Trials(jb.search(learner), ENV.problem(100)).first()[1:]]
        assert all(list(x) == names.split() and {*map(type, x.values())} == {float} for x in points)
        assert all(x.get("y", 0) < 1 for x in points)


def test_a_misspelt_probability_is_refused():
    class Misspelt(Bowl):
        at_most_one = ("yy",)

    with pytest.raises(ValueError, match="at_most_one names 'yy'"):
        run(TWO, jb.search(Misspelt()))
