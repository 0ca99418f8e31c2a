"""Metrics of one's own, in every place that takes a metric."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits.metrics import Last, Metric, Sum
from jaxbandits.results import statistics
from tests.helpers import L, assert_mean, command, finals, plain, run

PULLS = Sum(lambda step: step.action)
REWARD = Sum(lambda step: 1 - step.losses @ step.action, higher_is_better=True)
ENV = plain(0.0, 1.0, metrics={"reward": REWARD, "pulls": PULLS})


class Coin(L.Learner):
    """It plays the worse arm with probability p in each round, or else once and for all."""

    p: float = 0.5
    once: float = 0.0
    feedback = "semi"
    at_most_one = ("p",)

    def init(self, problem, key):
        return {"first": jnp.zeros(()), "rounds": jnp.zeros(())}

    def act(self, problem, state, round):
        uniform = jnp.where((self.once > 0) & (round.t > 1), state["first"], round.uniforms[0])
        return L.Decision(jnp.where(uniform < self.p, jnp.array([0, 1]), jnp.array([1, 0])))

    def update(self, problem, state, round, feedback):
        first = jnp.where(round.t == 1, round.uniforms[0], state["first"])
        return {"first": first, "rounds": state["rounds"] + 1}


class Longest(Metric):
    """The longest streak of one action."""

    def init(self, env):
        return 0, 0

    def update(self, env, state, step):
        streak = 1 + state[0] * (step.action == step.previous_action).all()
        return streak, jnp.maximum(state[1], streak)

    def read(self, env, state):
        return state[1]


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_uniform_play_has_its_closed_forms(engine):
    switches = Sum(lambda step: (step.action != step.previous_action).any())
    env = plain(
        0.1, 0.2, 0.3, 0.4, metrics={"pulls": PULLS, "switches": switches, "run": Longest()}
    )
    result = run(env, L.Uniform(), 41, 1024, engine=engine, history=True, record=5)
    pulls, arms = result.metrics["pulls"], result.history.action.values[0].argmax(-1)
    assert pulls.dims == ("learner", "seed", "round", "pulls_0")
    assert_mean(pulls[0, :, -1], 41 / 4)
    assert_mean(finals(result, "switches")[0], 3 * 40 / 4)
    longest = [np.diff(np.flatnonzero(np.diff(row, prepend=-1, append=-1))).max() for row in arms]
    assert_array_equal(finals(result, "run")[0], longest)
    assert_allclose(result.metrics["regret"], pulls.values @ [0, 0.1, 0.2, 0.3], atol=1e-5)
    assert result.metrics.keys() >= {"loss", "loss_per_round", "dynamic_regret", "hindsight_regret"}


def test_a_metric_sees_the_state_and_the_instance_and_changes_no_other():
    own = {"state": Last(lambda s: s.state["rounds"]), "theta": Last(lambda s: s.instance.thetas)}
    result = run({"plain": plain(0.0, 1.0), "own": plain(0.0, 1.0, metrics=own)}, Coin(), 20, 3)
    assert_array_equal(*result.regret)
    assert_array_equal(result["own"].metrics["state"][0, 0], result.rounds)
    assert_array_equal(result["own"].metrics["theta"][0, 0, 0], [[[0, 1]]])
    assert result.metrics["state"][0].isnull().all()


def test_more_can_be_better_everywhere(tmp_path):
    result = run(ENV, jb.grid(Coin(), p=[0.9, 0.1, 0.5], once=[0.0]), 50, 32, store=tmp_path)
    loaded = jb.Result.load(tmp_path)
    for one in (result, loaded):
        assert one.best_runs("reward") == one.best_runs("regret") == [1]
        assert one.edges("reward") == ["Coin, p = 0.1"]
        assert (one.compare(one.runs[0].name, "reward").ci_low > 0).all()
        assert "Mean reward at T = 50" in one.table("markdown", "reward")
        assert one.plot("reward").get_ylabel() == one.boxplot("reward").get_ylabel() == "reward"
        assert one.heatmap(metric="reward").lines[0].get_xdata() == [0]
    assert loaded.metrics["pulls"].equals(result.metrics["pulls"])
    with pytest.raises(ValueError, match="is an array.*result.metrics"):
        result.summary("pulls")


def test_worst_case_and_tune_follow_the_direction():
    def family(gap):
        return jb.losses.Linear([[0.0, gap]])

    options = {"family": family, "ranges": {"gap": (0, 1)}, "generations": 4, "candidates": 8}
    found = jb.worst_case(ENV, Coin(1.0), horizon=10, metric="reward", seeds=2, **options)
    assert found.parameters["gap"] > 0.9
    assert found.regret == pytest.approx(10 * (1 - found.parameters["gap"]), abs=1e-4)
    assert "an upper bound" in repr(found)
    tuned = jb.tune(ENV, Coin(), ["p"], horizon=20, metric="reward", steps=10, seeds=32)
    assert tuned.learner.p < 0.3
    assert tuned.regret > tuned.initial_regret
    with pytest.raises(ValueError, match="no metric 'pulls' here that is a single number"):
        jb.worst_case(ENV, Coin(), horizon=10, metric="pulls", **options)


def test_any_quantile_is_reported_and_can_choose():
    result = run(ENV, jb.grid(Coin(), p=[0.2, 0.3], once=[0.0, 1.0]), 100, 200)
    table = result.summary(quantiles=[0.5, 0.999])
    assert_allclose(table[["median", "q99.9"]], np.quantile(finals(result), [0.5, 0.999], 1).T)
    assert result.best(20, quantile=0.95).runs[0].hyperparameters == {"p": 0.2, "once": 0}
    assert result.runs[result.best_runs(quantile=0.5)[0]].point["once"] == 1
    with pytest.raises(ValueError, match="quantile must lie in"):
        result.summary(quantiles=[95])


def test_a_rate_gets_a_binomial_interval():
    env = plain(0.0, 1.0, metrics={"wrong": Last(lambda step: step.action[1] > 0)})
    result = run(env, jb.grid(Coin(), p=[0.0, 0.1, 1.0]), 3, 40)
    count = run(plain(0.0, 1.0, metrics={"n": Sum(lambda step: step.t < 0)}), L.Uniform(), 3, 9)
    assert count.summary("n").ci_high.item() == 0
    for row in result.summary("wrong").itertuples():
        exact = stats.binomtest(round(40 * row.mean), 40).proportion_ci()
        assert_allclose([row.ci_low, row.ci_high], exact, atol=1e-9)
    assert "0.000 \\[0.000, 0.088\\]" in result.table("markdown", "wrong")


@pytest.mark.parametrize(("gains", "losses"), [(0.02, 0.0), (0.1, 0.05), (0.4, 0.3)])
def test_the_difference_of_two_rates_is_covered(gains, losses):
    rng = np.random.default_rng(0)
    pairs = rng.choice([1.0, -1, 0], (40, 4000), p=[gains, losses, 1 - gains - losses])
    found = statistics.rate_difference(pairs, 0.95)
    assert np.mean((found["ci_low"] < gains - losses) & (gains - losses < found["ci_high"])) > 0.93


def test_a_seed_without_a_value_is_not_averaged_away():
    env = plain(0.0, 1.0, metrics={"odd": Last(lambda step: jnp.log(step.action[0] - 0.5))})
    with pytest.warns(jb.RunWarning, match="odd is not finite for"):
        result = run(env, Coin(), 5, 16)
    assert result.summary("odd")[["mean", "median"]].isna().all(axis=None)
    assert result.summary()["mean"].notna().all()


def test_a_store_computes_again_for_an_edited_metric(tmp_path):
    for scale in (1, 2):
        env = plain(0.0, 1.0, metrics={"t": Last(lambda step, scale=scale: scale * step.t)})
        assert finals(run(env, L.Uniform(), 5, 1, store=tmp_path), "t") == 5 * scale


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"regret": PULLS}, "cannot use the name 'regret'"),
        ([PULLS], "metrics must be of type Mapping"),
        ({"x": lambda step: 1}, r"metrics\['x'\] must be of type Metric"),
        ({"x": Sum(lambda step: 1 if step.t > 2 else 0)}, "jnp.where"),
        ({"p": PULLS}, "no grid's axis"),
        ({"x": Last(lambda step: {"a": step.t})}, "one number or one array"),
    ],
)
def test_a_faulty_metric_is_refused_before_a_kernel_is_made(metrics, message, compiles):
    with pytest.raises((TypeError, ValueError), match=message):
        run(plain(0.0, 1.0, metrics=metrics), jb.grid(Coin(), p=[0.5]))
    assert "kernel" not in compiles


def test_replace_checks_its_arguments_and_keeps_the_rest():
    env = plain(0.0, 1.0, delay=range(3), about="Mine.").replace(available=0.5)
    assert (env.about, env.delay.longest, env.available.tolist()) == ("Mine.", 2, [0.5, 0.5])
    with pytest.raises(TypeError, match="Did you mean 'metrics'"):
        env.replace(metric={})


FILE = """
format = 1
horizon = 200
seeds = 64
metric = "reward"

[[environments]]
instance = { kind = "bernoulli_arms", means = [0.1, 0.9] }
feedback = { kind = "Graph", adjacency = [[1, 1], [0, 1]] }
cost = { kind = "Switching", price = 0.5 }
metrics.reward = { kind = "Sum", function = "parts:reward", higher_is_better = true }
stop = "parts:enough"

[learners]
Exp3 = { kind = "Exp3", grid = { eta = [1e-6, 0.3] } }

[[figures]]
name = "time"
kind = "boxes"
metric = "stopping_time"
"""


def test_an_experiment_file_takes_every_part(tmp_path):
    (tmp_path / "parts.py").write_text(
        "def reward(step): return step.action[0]\ndef enough(metrics): return metrics['loss'] > 9\n"
    )
    (tmp_path / "a.toml").write_text(FILE)
    command("run", "a.toml", "--out", "out", cwd=tmp_path)
    (row,) = pd.read_csv(tmp_path / "out" / "summary.csv").itertuples()
    assert (row.metric, row.eta, row.unstopped_seeds) == ("reward", 0.3, 0)
    assert (tmp_path / "out" / "time.png").exists()
    (tmp_path / "a.toml").write_text(FILE.replace('"stopping_time"', '"error"'))
    assert (
        "figures.0: There is no metric 'error'"
        in command("run", "a.toml", cwd=tmp_path, check=False).stderr
    )
