"""The default precision: float32 where it agrees with float64, and float64 elsewhere."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.runner.study import Study
from tests.helpers import L, cell, finals, plain, run

CLOSE = jb.instances.bernoulli_arms([0.9, 0.903])
OFFSET = plain(1e6, 1e6 + 0.01)


class UCB(L.Learner):
    """With plain sums, and types named as by someone who has only met float32."""

    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(2, jnp.float32), jnp.zeros(2, jnp.int32)

    def act(self, problem, state, round):
        sums, plays = state[0], jnp.maximum(state[1], 1e-9)
        widths = jnp.sqrt(jnp.log(1.0 + round.t) / (2 * plays))
        return L.Decision(problem.actions.minimise(sums / plays - widths))

    def update(self, problem, state, round, feedback):
        return state[0] + feedback.loss, state[1] + feedback.action.astype(int)


class Loosely(jb.losses.LossProcess):
    stationary = True

    def bounds(self, contexts, horizon):
        return jb.losses.LossBounds(0, 2e6)

    def mean(self, state, t, context):
        return jnp.array([1e6, 1e6 + 0.01])


def precision(env, learner, horizon, **options):
    return Study(env, learner, horizon, 1, **options).jobs[0].run.precision


def test_ordinary_runs_stay_in_float32():
    for env, learner, horizon in [
        (cell(12, 3, 8, 3), L.CO2FTRL(), 10**5),
        (cell(3, 1, 3, 1), L.Exp3Tensor(), 2 * 10**6),
        (jb.instances.routing(), L.CO2FTRL(), 10**5),
        (CLOSE, UCB(), 10**5),
        (plain(0.9, 0.1), UCB(), 10**6),
    ]:
        assert precision(env, learner, horizon) == "float32"


def test_long_runs_small_gaps_and_large_features_take_float64():
    large = jb.Environment(
        jb.contexts.Finite(1e3 * np.eye(2)), CLOSE.actions, jb.losses.Linear(np.eye(2))
    )
    for env, learner, horizon in [
        (CLOSE, L.NCFTRL(), 10**6),
        (CLOSE, UCB(), 2 * 10**5),
        (plain(0.1, 0.9), L.OnePerContext(L.Exp3()), 10**7),
        (jb.instances.bernoulli_arms([0.5, 0.5 + 1e-9]), L.Uniform(), 10),
        (large, L.LinUCB(), 10),
    ]:
        assert precision(env, learner, horizon) == "float64"
        assert precision(env, learner, horizon, precision="float32") == "float32"


def test_plain_sums_give_what_numpy_does_in_float64():
    means, sums, plays, T = np.array([0.9, 0.91]), np.zeros(2), np.full(2, 1e-9), 10**5
    for t in range(1, T + 1):
        arm = np.argmin(sums / plays - np.sqrt(np.log(1.0 + t) / (2 * plays)))
        sums[arm], plays[arm] = sums[arm] + means[arm], round(plays[arm]) + 1
    env = plain(*means)
    assert_allclose(finals(run(env, UCB(), T, 1)), 0.01 * plays[1], rtol=1e-3)
    assert finals(run(env, UCB(), T, 1, precision="float32")) != pytest.approx(
        0.01 * plays[1], 0.03
    )


@pytest.mark.long
@pytest.mark.parametrize("kind", [L.NCFTRL, L.CO2FTRL])
def test_ten_million_rounds_are_those_of_float64(kind):
    result = run(CLOSE, kind(), 10**7, record=1)
    with jax.enable_x64(True):
        assert_array_equal(result.regret, run(CLOSE, kind(), 10**7, record=1).regret)


@pytest.mark.long
@pytest.mark.parametrize("kind", [L.NCFTRL, L.CO2FTRL, L.LinUCB, L.TsallisINF])
@pytest.mark.parametrize(("gap", "horizon"), [(0.003, 10**5), (0.02, 5 * 10**5), (0.09, 2 * 10**6)])
def test_at_the_edge_of_the_rule_float32_is_within_its_interval(kind, gap, horizon):
    """That of 64 seeds. The paths part by rounding, so it takes more seeds to measure the bias."""
    env = jb.instances.bernoulli_arms([0.9, 0.9 + gap])
    single, double = (run(env, kind(), horizon, 384, precision=one) for one in ("auto", "float64"))
    assert single.runs[0].precision == "float32"
    assert abs((finals(single) - finals(double)).mean()) < 1.96 * finals(double).std() / 64**0.5


@pytest.mark.parametrize("losses", [OFFSET.losses, Loosely()], ids=["built in", "the user's"])
def test_a_gap_that_float32_cannot_hold(losses):
    env = jb.Environment(OFFSET.contexts, OFFSET.actions, losses)
    result = run(env, L.Uniform(), 50, 2, history=True, workers=2)
    assert_allclose(finals(result), 0.01 * result.history.action[..., 1].sum("round"), rtol=1e-6)


def test_each_run_has_its_own_which_is_stored_and_kept_by_best(tmp_path):
    result = run(plain(0.5, 0.52, 0.0, 1.0), [L.Uniform()], 10, 2, precision="float64")
    assert result.best().runs[0].precision == "float64"
    env = plain(0.9, 0.91)
    result = run(env, [L.Uniform(), UCB()], 10**5, 2, store=tmp_path)
    for one in (result, jb.Result.load(tmp_path)):
        assert [each.precision for each in one.runs] == ["float32", "float64"]
        assert one.provenance["precision"] == "float32+float64"
    assert jnp.zeros(1).dtype == np.float32


@pytest.mark.parametrize("engine", ["kernel", pytest.param("xla", marks=pytest.mark.long)])
def test_expected_regret_takes_the_same_one_also_under_jit_and_grad(engine):
    def regret(eta):
        return jb.expected_regret(OFFSET, L.Exp3(eta), horizon=200, seeds=16, engine=engine)

    with jax.enable_x64(True):
        right = np.array(jax.value_and_grad(regret)(0.0625))
    assert_allclose(right[0], finals(run(OFFSET, L.Exp3(0.0625), 200)).mean(), rtol=1e-6)
    for function in (jax.value_and_grad(regret), jax.value_and_grad(jax.jit(regret))):
        assert_allclose(function(0.0625), right, rtol=1e-4)


def test_code_that_cannot_run_in_float64_is_told_why_it_was_asked_to():
    class Narrow(UCB):
        def update(self, problem, state, round, feedback):
            return jax.lax.add(state[0], feedback.loss.astype("float32")), state[1]

    with pytest.raises(TypeError, match='in float64.*precision="float32"'):
        run(OFFSET, Narrow())
    with pytest.raises(ValueError, match="precision must be one of"):
        run(OFFSET, Narrow(), precision=64)


TOLLS = np.array([1e6 + 0.01, 1e6])


@jax.jit
def tolled(costs):
    return costs + TOLLS


class Tolled(UCB):
    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(tolled(jnp.zeros(2))))


@pytest.mark.parametrize("engine", ["kernel", pytest.param("xla", marks=pytest.mark.long)])
def test_the_users_jit_carries_no_array_from_one_precision_to_the_other(engine):
    """In float32 the two tolls tie, and the first arm is played."""
    for wanted, regret in [("float64", 5), ("float32", 0), ("float64", 5)]:
        assert tolled(jnp.zeros(2)).dtype == jax.jit(lambda x: x * TOLLS)(1.0).dtype == np.float32
        result = run(plain(0.0, 1.0), Tolled(), 5, 1, precision=wanted, engine=engine)
        assert finals(result) == regret


class EachOnce(UCB):
    def act(self, problem, state, round):
        arm = jax.lax.cond(round.t < 3, lambda: round.t - 1, lambda: jnp.argmin(state[0]))
        return L.Decision(jax.nn.one_hot(arm, 2))


class Remembers(Loosely):
    stationary = False

    def init(self, problem, key):
        return jnp.zeros(2, jnp.float32), jnp.int32(0)

    def mean(self, state, t, context):
        return state[0] + jax.nn.one_hot(state[1], 2)

    def update(self, state, context, action):
        return state[0] + action, action.argmax()


def test_code_written_for_float32_runs_in_float64_too():
    env = jb.Environment(OFFSET.contexts, OFFSET.actions, Remembers())
    learners = [EachOnce(), L.OnePerContext(EachOnce())]
    assert_array_equal(
        *(run(env, learners, 9, 1, precision=x).loss for x in ("float32", "float64"))
    )
