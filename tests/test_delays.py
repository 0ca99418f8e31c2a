"""Feedback that comes late."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits import reference as R
from jaxbandits.actions import Arms
from tests.helpers import EVERY, L, assert_mean, finals, plain, quick_and_long, run, skewed, tabled

ARMS = skewed(Arms(3))
REFUSED = {"MWU-LC", "BoBW-RealLinExp3", "BoBW-MWU-LC"}


def late(env, delay):
    return dataclasses.replace(env, delay=delay)


def test_exp3_that_observes_nothing_in_time_plays_uniformly():
    assert_mean(finals(run(plain(0.1, 0.9, delay=100), L.Exp3(), 100, 4000))[0], 40)


@pytest.mark.parametrize("delay", [0, range(1), {0: 1.0, 5: 0.0}])
def test_a_delay_of_zero_is_no_delay(delay):
    with_it, without = (run(env, L.Exp3(), history=True) for env in (late(ARMS, delay), ARMS))
    assert with_it.runs == without.runs
    assert with_it.history.identical(without.history)
    assert with_it.regret.identical(without.regret)


class Diary(L.Learner):
    """Notes for each round how many it had observed before that one, and whether all fits."""

    feedback = "semi"

    def init(self, problem, key):
        return {"seen": jnp.int32(0), "place": jnp.full(41, -1), "fits": jnp.bool_(True)}

    def act(self, problem, state, round):
        memo = jnp.stack([round.t, round.uniforms[0], round.context.x[0]])
        return L.Decision(jax.nn.one_hot(round.t % 3, 3), memo=memo)

    def update(self, problem, state, round, feedback):
        decision = self.act(problem, state, round)
        fits = (feedback.memo == decision.memo).all() & (feedback.action == decision.action).all()
        fits &= jnp.allclose(feedback.loss, decision.action * (round.context.x @ THETA), atol=1e-6)
        place = state["place"].at[round.t].set(state["seen"])
        return {"seen": state["seen"] + 1, "place": place, "fits": state["fits"] & fits}

    def trace(self, problem, state, t):
        return {"seen": state["seen"]}


THETA = ARMS.losses.thetas[0]
DELAYS = {
    "fixed": {4: 1.0},
    "uniform": dict.fromkeys(range(2, 6), 0.25),
    "uneven": {0: 0.7, 9: 0.3},
}


@pytest.mark.parametrize("engine", ["kernel", pytest.param("xla", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", quick_and_long(DELAYS, "uneven"))
def test_each_round_is_observed_once_after_its_delay_and_oldest_first(name, engine):
    dist = DELAYS[name]
    env = late(skewed(Arms(3), noise=0), range(2, 6) if name == "uniform" else dist)
    result = run(env, Diary(), 40, 300, traces=True, final_states=True, engine=engine)
    state, seen = result.final_states["Diary"], result.traces.seen.values[0]
    assert state["fits"].all()
    assert_array_equal((state["place"] >= 0).sum(1), state["seen"])
    place = state["place"][:, 1:31]
    arrival = 1 + (seen[:, None, :] <= place[:, :, None]).sum(2)
    delays = (arrival - np.arange(1, 31)).reshape(-1, 1)
    assert (place >= 0).all()
    assert set(delays.ravel()) == set(dist)
    assert_mean(delays == list(dist), list(dist.values()))
    assert_array_equal(np.argsort(arrival, 1, stable=True), np.argsort(place, 1))


def estimates(state):
    return state["estimates"] if isinstance(state, dict) else state


WEIGHTED = {
    "CO2-FTRL": L.CO2FTRL(1, 0.3),
    "Exp3-Tensor": L.Exp3Tensor(1, 0.3),
    "RealLinExp3": L.RealLinExp3(1, 0.3),
    "RobustLinExp3": L.RobustLinExp3(1, 0.3),
    "FTRL-LC": L.FTRLLC(0.01, gamma_scale=2),
    "Adaptive-RealLinExp3": L.AdaptiveRealLinExp3(),
    "MGR": L.CO2FTRL(1, 0.5, jb.estimators.MGR(steps=400)),
}


@pytest.mark.parametrize("name", quick_and_long(WEIGHTED, "CO2-FTRL"))
def test_estimates_stay_unbiased(name):
    result = run(late(ARMS, 10), WEIGHTED[name], 30, 4000, final_states=True)
    assert_mean(estimates(*result.final_states.values()), 20 * THETA, sigmas=4)


@pytest.mark.long
@pytest.mark.parametrize(
    "learner",
    [L.NCFTRL(1, 0.3), L.ComBand(1, 0.3), L.OnePerContext(L.NCFTRL(lambda t: 1 / (t + 1), 0.3))],
)
def test_so_do_those_without_a_context_under_a_random_delay(learner):
    env = plain(0.1, 0.9, 0.5, delay={0: 0.5, 10: 0.5})
    (state,) = run(env, learner, 30, 20_000, final_states=True).final_states.values()
    state = state["states"] if isinstance(state, dict) else state
    assert_mean(state.reshape(-1, 3), 25 * np.array([0.1, 0.9, 0.5]), sigmas=4)


@pytest.mark.parametrize("kind", [L.Exp3, pytest.param(L.TsallisINF, marks=pytest.mark.long)])
def test_a_weight_is_the_probability_of_the_draw(kind):
    env, delay, horizon = plain(0.0, 1.0, 0.5, delay=7), 7, 40
    learner = kind(0.5) if kind is L.Exp3 else kind()
    result = run(env, learner, horizon, 3, history=True, final_states=True)
    setting = R.Setting(np.ones((1, 1)), np.ones(1), np.eye(3))
    for actions, state in zip(
        result.history.action.values[0], *result.final_states.values(), strict=True
    ):
        twin, probabilities = (
            R.Exp3(setting, 0.5, 0, 1) if kind is L.Exp3 else R.TsallisINF(setting, 0, 1),
            [],
        )
        for t in range(horizon):
            twin.t = t + 1
            probabilities.append(twin._next_policy())
            if (s := t - delay) >= 0:
                twin.cumulative_losses += actions[s] * [0, 1, 0.5] / probabilities[s]
        assert_allclose(state, twin.cumulative_losses - twin.cumulative_losses.min(), 1e-3, 1e-4)


class Weighing(L.Learner):
    remembers: bool
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(problem.actions.K)

    def act(self, problem, state, round):
        dist = problem.actions.exponential_weights(state, 0.1)
        return L.Decision(dist.sample(round.uniforms), dist.mean(), dist.mean())

    def update(self, problem, state, round, feedback):
        probabilities = feedback.memo if self.remembers else jax.nn.softmax(-0.1 * state)
        return state + feedback.loss / probabilities


class Declared(Weighing):
    handles_delay = True


def test_a_learner_that_would_weigh_by_todays_probability_is_refused(compiles):
    env = plain(0.1, 0.9, delay=3)
    for name in REFUSED:
        with pytest.raises(ValueError, match="cannot run under a delay. Use FTRLLC"):
            run(env, EVERY[name])
    for learner in (Weighing(False), L.OnePerContext(Weighing(False))):
        with pytest.raises(ValueError, match="divide by feedback.memo"):
            run(env, learner)
    assert "kernel" not in compiles
    for learner in (Weighing(True), Declared(False)):
        assert jb.gradients.rule_for(env, learner, horizon=10) == "differences"


@pytest.mark.long
def test_every_other_learner_runs_and_both_engines_agree():
    env, learners = late(ARMS, range(6)), {name: EVERY[name] for name in EVERY.keys() - REFUSED}
    kernel, xla = (finals(run(env, learners, 40, 16, engine=one)) for one in ("kernel", "xla"))
    assert np.isfinite(kernel).all()
    assert (np.isclose(kernel, xla, atol=1e-3).mean(1) > 0.8).all()


@pytest.mark.long
def test_a_delayed_run_resumes_tunes_and_steps(tmp_path):
    env = late(tabled(Arms(4)), 5)
    stored = [
        run(late(env, delay), L.CombLinUCB(), 50, store=tmp_path) for delay in (5, 6, range(7))
    ]
    assert len({one.runs[0].key for one in stored}) == 3
    value = jb.expected_regret(env, L.CombLinUCB(), horizon=50, seeds=16)
    assert value == pytest.approx(finals(stored[0]).mean(), rel=1e-5)
    steps = jb.testing.run_eagerly(env, L.CombLinUCB(), horizon=50, rounds=8)
    assert [step.state.seen[0] for step in steps] == [0, 0, 0, 0, 0, 1, 2, 3]
    with pytest.raises(ValueError, match="without a delay"):
        jb.expected_regret(late(ARMS, 2), L.CO2FTRL(), horizon=9, seeds=2, rule="tangent")


class Follower:
    """Plays the arm whose number is the count of the rounds observed."""

    def __init__(self, problem, rng):
        self.seen = 0

    def act(self, x):
        return self.seen % 3

    def update(self, x, action, loss):
        self.seen += 1


@pytest.mark.long
def test_a_numpy_learner_meets_the_same_delays():
    env = late(skewed(Arms(3), noise=0), range(6))
    arms = run(env, L.FromNumPy(Follower), 40, 4, history=True).history.action[0].values.argmax(2)
    seen = run(env, Diary(), 40, 4, traces=True).traces.seen.values[0]
    assert_array_equal(arms[:, 1:], seen[:, :-1] % 3)


@pytest.mark.parametrize(
    ("delay", "message"),
    [
        (-1, "delay must be at least 0"),
        (1.5, "delay must be a whole number"),
        (10**9, "past the limit of 32. Use a delay of at most"),
        (range(10**12), "past the limit"),
        (range(-1, 3), "at least 0"),
        (range(0), "empty"),
        ((0, 5), r"range\(low, high \+ 1\)"),
        ({0: 0.5, 3: 0.4}, "sum to 1"),
        ({0: 0.5, 10**12: 0.5}, "past the limit"),
    ],
)
def test_bad_delays(delay, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plain(0.1, 0.9, delay=delay)


def test_a_large_memo_counts_against_the_buffer(compiles):
    env = late(skewed(Arms(100), d=20, count=40), 10_000)
    with pytest.raises(ValueError, match="past the limit of 32"):
        run(env, L.CO2FTRL())
    assert "kernel" not in compiles


@pytest.mark.long
def test_a_numpy_learner_beside_code_of_ones_own_gets_each_delay():
    env = plain(0.0, 1.0, 1.0, available=lambda t: jnp.ones(3))
    seen = [finals(run(late(env, delay), L.FromNumPy(Patient), 20, 1)).item() for delay in (0, 5)]
    assert seen == [1, 6]


class Patient(Follower):
    handles_delay = True

    def act(self, x, available):
        return 0 if self.seen else 1
