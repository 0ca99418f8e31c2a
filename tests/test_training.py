"""`tune` as a training loop: signed parameters, networks, risks, starts and curricula."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from benchmarks.gradients import Recurrent, network, shuffled
from tests.helpers import L, finals, run
from tests.test_gradient_rules import ARMS, MEASURED, Coin, Leaning

BRIEF = {"horizon": 200, "test_seeds": 64}


@pytest.mark.parametrize("start", [0.5, 1e-6, 0.0, -0.5])
def test_a_signed_number_starts_anywhere_and_crosses_zero(start):
    assert jb.tune(ARMS, Coin(start), ["logit"], **BRIEF).learner.logit < -2


def test_a_number_declared_positive_stays_so():
    class Positive(Coin):
        above_zero = ("logit",)

    assert 0 < jb.tune(ARMS, Positive(0.5), ["logit"], **BRIEF).learner.logit < 0.1


class Exploring(Coin):
    """Its regret is least at a `logit` of 1e-4, and it fails below 0."""

    def act(self, problem, state, round):
        p = jnp.tanh(jnp.log(self.logit / 1e-4) ** 2 / 20)
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] < p), 2), jnp.array([1 - p, p]))


def test_a_rate_of_the_users_still_moves_over_decades():
    tuned = jb.tune(ARMS, Exploring(0.01), ["logit"], **BRIEF)
    assert_allclose(tuned.learner.logit, 1e-4, rtol=0.2)
    assert not tuned.history.skipped.any()


class Linear(L.Learner):
    """Draws from a softmax of the context. If it is greedy, it does so by an argmax."""

    weights: object
    is_greedy: bool = False
    feedback = "semi"

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        x = round.context.x
        logits = self.weights(x) if callable(self.weights) else x @ self.weights
        if self.is_greedy:
            noisy = logits + jax.random.gumbel(round.key, logits.shape)
            return L.Decision(jax.nn.one_hot(noisy.argmax(), len(logits)))
        policy = problem.actions.with_marginals(jax.nn.softmax(logits))
        return L.Decision(policy.sample(round.uniforms))

    def update(self, problem, state, round, feedback):
        return None


def layers():
    return eqx.nn.MLP(3, 3, 8, 1, key=jax.random.key(0))


@pytest.mark.parametrize(
    ("learner", "rule"),
    [
        (Linear(-jnp.eye(3)), "score"),
        (Linear(np.zeros((3, 3)), True), "differences"),
        (Linear(layers()), "score"),
        (Linear(layers(), True), "directions"),
    ],
)
def test_arrays_and_networks_are_learnt_and_keep_their_types(learner, rule):
    env = jb.instances.stochastic()
    tuned = jb.tune(env, learner, ["weights"], horizon=100, steps=60, test_seeds=64)
    assert tuned.rule == rule
    assert tuned.regret < tuned.initial_regret / 3
    assert_allclose(tuned.regret, finals(run(env, tuned.learner, 100, 64)).mean(), rtol=1e-5)
    assert jax.tree.map(type, tuned.learner) == jax.tree.map(type, learner)
    assert tuned.plot().lines


def test_a_risk_moves_the_best_point():
    class Committing(Coin):
        """With probability p⁴ / 2 it plays arm 1 throughout, and else with probability 1 − p."""

        def init(self, problem, key):
            return jax.random.uniform(key)

        def act(self, problem, state, round):
            p = jax.nn.sigmoid(self.logit)
            return L.Decision(jax.nn.one_hot(1 * ((state < p**4 / 2) | (round.uniforms[0] > p)), 2))

        def update(self, problem, state, round, feedback):
            return state

    options = {"horizon": 100, "seeds": 1024, "test_seeds": 4096}
    risk = jb.gradients.CVaR(0.8)
    usual, careful = (
        jb.tune(ARMS, Committing(0.3), ["logit"], risk=one, **options) for one in (None, risk)
    )
    p = np.linspace(0, 1, 1001)
    best = p[np.argmin(1 - (1 - p**4 / 2) * p)]
    assert abs(jax.nn.sigmoid(usual.learner.logit) - best) < 0.05
    tails = [
        jb.expected_regret(ARMS, one.learner, horizon=100, seeds=4096, risk=risk)
        for one in (usual, careful)
    ]
    assert_allclose(careful.regret, tails[1], rtol=1e-4)
    assert careful.interval[0] < careful.regret < careful.interval[1] < 0.9 * tails[0]


def test_a_metric_of_which_more_is_better_is_raised_from_the_best_start():
    starts = [Leaning(jnp.array([-9.0, 9.0]), fade=1.0), Leaning()]
    tuned = jb.tune(MEASURED, starts, ["rate"], horizon=20, metric="gain", steps=5)
    assert tuned.learner is tuned.learners[1]
    assert tuned.regret > tuned.initial_regret


def test_starts_take_a_curriculum_side_by_side():
    prior = jb.losses.Prior(
        lambda key: jb.losses.Bernoulli(shuffled(key)[None]), jb.losses.LossBounds(0, 1)
    )
    env, net = ARMS.replace(losses=prior), network(4)
    starts = [Recurrent(jax.tree.map(jnp.zeros_like, net)), Recurrent(net)]
    options = {"horizon": [10, 30], "steps": [80, 20], "seeds": 128}
    tuned = jb.tune(env, starts, ["net"], **options)
    assert tuned.learner is tuned.learners[1]
    assert tuned.regret < 0.8 * tuned.initial_regret
    assert tuned.history.regret[70:80].max() < tuned.history.regret[80:].min()
    own = tuned.curve[tuned.curve.start == 1]
    assert own.step.tolist() == list(range(0, 101, 10))
    held_out = range(2**31 - 256, 2**31)
    assert_allclose(own.regret.iloc[-1], finals(run(env, tuned.learner, 30, held_out)).mean(), 1e-5)
    assert eqx.tree_equal(jb.tune(env, starts[1], ["net"], **options).learner, tuned.learner)
    assert_allclose(tuned.plot_curve().lines[1].get_ydata(), own.regret)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": [5, 9], "steps": [1, 2, 3]}, "one for each of the 2 horizons"),
        ({"horizon": []}, "horizon is empty"),
        ({"horizon": [5, 0]}, "horizon must be"),
        ({"horizon": [5, 9], "steps": 15_000}, "summed over the horizons"),
    ],
)
def test_a_bad_curriculum_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jb.tune(ARMS, Coin(0.5), ["logit"], **options)


def test_an_attention_layer_runs_and_keeps_its_dropout():
    class Attending(eqx.Module):
        layer: eqx.nn.MultiheadAttention

        def __call__(self, x):
            return self.layer(*[jnp.stack([x, 1 - x])] * 3)[0]

    learner = Linear(Attending(eqx.nn.MultiheadAttention(1, 3, key=jax.random.key(0))))
    tuned = jb.tune(jb.instances.stochastic(), learner, ["weights"], horizon=20, test_seeds=64)
    assert tuned.rule == "score"
    assert tuned.learner.weights.layer.dropout.p == 0
    assert tuned.regret < 0.8 * tuned.initial_regret
