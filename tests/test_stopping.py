"""Stopping rules, recommendations, and the wrappers that forward them."""

import jax
import jax.numpy as jnp
import loky
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits.runner import tasks, workers
from tests.helpers import (
    EVERY,
    L,
    assert_mean,
    finals,
    plain,
    positive,
    quick_and_long,
    run,
    with_every_part,
)

PULLS = {"pulls": jb.metrics.Sum(lambda step: step.action)}
BUDGET = plain(0.1, 0.2, 0.3, 0.4, metrics=PULLS, stop=lambda metrics: metrics["pulls"][0] >= 20)
COINS = jb.instances.bernoulli_arms([0.4, 0.6])


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_a_budget_ends_each_seed_in_its_own_round_whatever_the_horizon(engine):
    """Two billion rounds of these seeds would take days."""
    result = run(BUDGET, L.Uniform(), 2_000_000_000, 600, engine=engine, record=[10, 70, 500])
    times, pulls = finals(result, "stopping_time")[0], result.metrics["pulls"].values[0]
    assert_mean(times, 80)
    assert_mean((times - 80) ** 2, stats.nbinom(20, 0.25).var())
    assert_array_equal(pulls[:, -1, 0], 20)
    assert_array_equal(pulls.sum(-1), np.minimum(result.rounds, times[:, None]))
    assert_allclose(result.regret[0], pulls @ [0, 0.1, 0.2, 0.3], atol=1e-5)
    assert_allclose(finals(result, "loss_per_round"), finals(result, "loss") / times)
    assert_allclose(result.loss_per_round[0, :, -1], finals(result, "loss")[0] / times)
    assert_array_equal(result.metrics["stopping_time"][0, :, 1].notnull(), times <= 70)


def test_a_seed_that_has_not_stopped_is_never_averaged_in():
    times = finals(run(BUDGET, L.Uniform(), 1000, 64), "stopping_time")[0]
    late = np.sum(times > 90)
    with pytest.warns(jb.RunWarning, match=f"{late} of 64 seeds had not stopped"):
        result = run(BUDGET, L.Uniform(), 90, 64)
    for one in (result, result.survivors()):
        (row,) = one.summary("stopping_time").itertuples()
        assert np.isnan([row.mean, row.ci_low, row.q95]).all()
        assert (row.median, row.unstopped_seeds, row.failed_seeds) == (np.median(times), late, 0)
    assert f"n/a ({late} not stopped)" in result.table("markdown", "stopping_time")
    assert f"({late} not stopped)" in result.boxplot("stopping_time").get_xticklabels()[
        0
    ].get_text().replace("\n", " ")
    assert result.summary()["mean"].notna().all()


CHANGING = jb.losses.Drifting(*np.random.default_rng(0).uniform(size=(2, 2, 4)), 20)
ENVS = {
    "two passes": jb.Environment(jb.contexts.Ball(2), jb.actions.Arms(4), CHANGING),
    "finite": jb.Environment(jb.contexts.MHot(2, 1), jb.actions.Arms(4), CHANGING),
    "late and asleep": positive(jb.actions.Arms(4), delay=range(3), available=0.6),
}


@pytest.mark.parametrize("name", ENVS)
def test_a_stopped_run_is_the_start_of_the_whole_one(name):
    env = ENVS[name].replace(metrics=PULLS)
    whole = run(env, L.Exp3(0.01), 80, 20, history=True)
    cut = run(
        env.replace(stop=lambda m: m["pulls"][0] >= 3), L.Exp3(0.01), 80, 20, history=True, record=4
    )
    times = finals(cut, "stopping_time")[0].astype(int)
    for metric in ("regret", "dynamic_regret", "loss"):
        at_stop = whole.metrics[metric].values[0, np.arange(20), times - 1]
        assert_allclose(finals(cut, metric)[0], at_stop, atol=1e-5)
    is_played = np.arange(80)[:, None] < times[:, None, None]
    assert_array_equal(cut.history.action[0], whole.history.action[0] * is_played)


class Alternates(L.Learner):
    """It plays two arms in turn, and recommends the first unless that has lost more."""

    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(2)

    def act(self, problem, losses, round):
        return L.Decision(jax.nn.one_hot(round.t % 2, 2))

    def update(self, problem, losses, round, feedback):
        return losses + feedback.loss

    def recommend(self, problem, losses, context):
        return jax.nn.one_hot(losses.argmin(), 2)


class Sequential(L.Wrapper):
    """Wald's test: it stops when one arm is so many losses ahead."""

    lead: float = 3.0

    def stop(self, problem, losses, t):
        return (t % 2 == 0) & (jnp.abs(losses[0] - losses[1]) >= self.lead)


class SequentialInNumPy:
    def __init__(self, problem, rng):
        self.t, self.losses = 0, np.zeros(2)

    def act(self, x):
        return (self.t + 1) % 2

    def update(self, x, action, loss):
        self.t, self.losses = self.t + 1, self.losses + loss

    def stop(self):
        return self.t % 2 == 0 and np.ptp(self.losses) >= 3

    def recommend(self, x):
        return self.losses.argmin()


def test_a_fixed_budget_errs_as_the_binomial_says():
    result = run(COINS, Alternates(), 20, 2048)
    first, second = (stats.binom(10, p).pmf(np.arange(11)) for p in (0.4, 0.6))
    assert_mean(finals(result, "error")[0], np.tril(np.outer(first, second), -1).sum())
    assert_allclose(result.metrics["simple_regret"], 0.2 * result.metrics["error"], atol=1e-6)
    assert "stopping_time" not in result.metrics
    assert not finals(run(plain(0.5, 0.5), Alternates(), 3, 1), "error").any()


def test_a_sequential_test_follows_the_gamblers_ruin():
    result = run(COINS, Sequential(Alternates()), 10_000, 2048)
    error = 1 / (1 + (0.36 / 0.16) ** 3)
    assert_mean(finals(result, "error")[0], error)
    assert_mean(finals(result, "stopping_time")[0], 2 * 3 * (1 - 2 * error) / 0.2)
    steps = jb.testing.run_eagerly(COINS, Sequential(Alternates()), horizon=10_000)
    assert len(steps) == finals(result, "stopping_time")[0, 0]
    with pytest.warns(jb.RunWarning, match="had not stopped"):
        assert np.isnan(run(COINS, Sequential(Alternates()), 20, 32).summary("error")["mean"]).all()


def test_a_point_that_did_not_stop_is_passed_over_only_if_it_cannot_be_the_best():
    with pytest.warns(jb.RunWarning, match="had not stopped"):
        result = run(COINS, jb.grid(Sequential(Alternates()), lead=[1, 8]), 100, 64)
    assert result.best_runs("stopping_time") == [0]
    with pytest.raises(ValueError, match=r"lead=8\) may have the best error"):
        result.best(metric="error")


def test_a_numpy_class_stops_and_recommends_alike():
    learners = [Sequential(Alternates()), L.FromNumPy(SequentialInNumPy)]
    for metric in run(COINS, learners, 100_000, 20, record=[4, 20]).metrics.values():
        assert_allclose(*metric, atol=1e-5)


class Remembers(Alternates):
    """It recommends the best arm of the last context."""

    def update(self, problem, state, round, feedback):
        return -round.context.x


def test_one_per_context_stops_with_its_last_copy_and_is_judged_on_a_new_context():
    env = jb.Environment(jb.contexts.MHot(2, 1), COINS.actions, jb.losses.Linear([[0, 1], [1, 0]]))
    result = run(env, L.OnePerContext(Sequential(Alternates())), 200, 16, history=True)
    assert not finals(result, "error").any()
    assert (result.history.context.sum("round").min("feature") >= 6).all()
    assert_mean(finals(run(env, Remembers(), 1, 512), "error")[0], 1 / 2)


def test_a_stopped_batch_resumes_from_a_store(tmp_path, monkeypatch):
    whole, call, seen = run(BUDGET, L.Uniform(), 5000, 40), tasks.Task.__call__, []

    def interrupted(task):
        seen.append(task.position.t)
        if task.position.t > 70 and len(seen) < 100:
            seen.extend([0] * 100)
            raise KeyboardInterrupt
        return call(task)

    monkeypatch.setattr(workers.here, "seconds", 0)
    monkeypatch.setattr("jaxbandits.runner.batches._BYTES_A_SECOND", np.inf)
    monkeypatch.setattr(tasks.Task, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(BUDGET, L.Uniform(), 5000, 40, store=tmp_path)
    count = len(seen)
    resumed = run(BUDGET, L.Uniform(), 5000, 40, store=tmp_path)
    assert seen[count] > 70
    for name, values in whole.metrics.items():
        assert resumed.metrics[name].equals(values)


class Illegal(Alternates):
    def recommend(self, problem, losses, context):
        return jnp.ones(2)


class Numbered(Alternates):
    def recommend(self, problem, losses, context):
        return losses.argmin()


def test_faulty_rules_are_named():
    with pytest.warns(jb.RunWarning, match="recommended something outside the action set"):
        assert run(COINS, Illegal(), 5, 2).summary("error")["mean"].isna().all()
    for env, learner, message in [
        (BUDGET.replace(stop=lambda m: 9 - m["loss"]), L.Uniform(), "one True or False"),
        (COINS, Numbered(), "recommend must return a 0/1 vector"),
        (BUDGET.replace(stop=lambda m: m["pulls"] > 3), L.Uniform(), "one True or False"),
        (BUDGET.replace(stop=lambda m: m["pull"] > 3), L.Uniform(), "Did you mean 'pulls'"),
        (ENVS["two passes"].replace(stop=lambda m: m["regret"] > 3), L.Uniform(), "while it plays"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            run(env, learner)


class Commits(Alternates):
    stop: int = 10


def test_a_field_called_stop_is_no_stopping_rule():
    assert "stopping_time" not in run(COINS, Commits(), 5, 1).metrics


@pytest.mark.parametrize("name", quick_and_long(sorted(EVERY.keys() - {"BestPolicy"}), "CO2-FTRL"))
def test_a_wrapper_is_its_base(name):
    env, learner = positive(jb.actions.Arms(3)), EVERY[name]
    result = run(env, {"bare": learner, "wrapped": L.Wrapper(learner)}, 30, 4, traces=True)
    for values in (result.regret, *result.traces.values()):
        assert_array_equal(*values)
    bare, wrapped = (
        (run.hyperparameters, run.notes, run.bound, run.theorem) for run in result.runs
    )
    assert bare == wrapped


class Counts(L.Wrapper):
    def init(self, problem, key):
        return super().init(problem, key), 0

    def base_state(self, state):
        return state[0]

    def update(self, problem, state, round, feedback):
        return super().update(problem, state, round, feedback), state[1] + 1


def test_a_wrapper_with_a_state_forwards_the_rest_and_keeps_the_limits_of_its_base():
    result = run(COINS, [base := Sequential(Alternates()), Counts(base)], 999, 8, final_states=True)
    assert_array_equal(*result.metrics["error"])
    assert_array_equal(
        result.final_states[result.runs[1].name]["1"], finals(result, "stopping_time")[0]
    )
    with pytest.raises(ValueError, match="cannot keep to the sub-actions that are awake"):
        run(plain(0.0, 1.0, available=0.5), Counts(L.CO2FTRL()))


@pytest.mark.long
def test_every_part_reaches_a_worker_process():
    here = run(*with_every_part(), 500, 20)
    with loky.ProcessPoolExecutor(1) as executor:
        there = run(*with_every_part(), 500, 20, executor=executor)
    for name, values in here.metrics.items():
        assert there.metrics[name].equals(values)
