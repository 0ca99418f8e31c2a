"""Environments that are built from traced values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from benchmarks.parts import every_kind
from tests.helpers import L, finals, quick_and_long, run

S, I, C = jb.losses, jb.instances, jb.contexts  # noqa: E741
UNIT = S.LossBounds(0, 1)


def arms(losses, K=2, **options):
    return jb.Environment(C.MHot(1, 1), jb.actions.Arms(K), losses, **options)


def on_features(losses):
    return jb.Environment(C.ArmFeatures([[1, 0], [0, 1], [0.6, 0.6]]), jb.actions.Arms(3), losses)


def scaled(x, key):
    return x * jax.random.normal(key)


class Gap(S.LossProcess):
    gap: float
    stationary = True

    def bounds(self, contexts, horizon):
        return S.LossBounds(0, self.gap)

    def mean(self, state, t, context):
        return jnp.array([0, self.gap])


PROBLEMS = {
    "means": lambda x: I.bernoulli_arms([0.1, x, 0.8]),
    "close means": lambda x: I.bernoulli_arms([0.39, x, 0.9]),
    "three best arms": lambda x: I.bernoulli_arms([x, x, x, 0.9]),
    "gap": lambda x: I.stochastic(gap=x),
    "many numbers": lambda x: I.stochastic(d=5, K=5, gap=x),
    "uniform noise": lambda x: I.stochastic(gap=0.2, noise=x),
    "Gaussian noise": lambda x: arms(S.Linear([[0, 0.3]], S.Gaussian(x))),
    "Student's noise": lambda x: arms(S.Linear([[0, 0.3]], S.StudentT(10 * x + 1, x))),
    "own noise": lambda x: arms(S.Linear([[0, 0.3]], functools.partial(scaled, x))),
    "theta": lambda x: on_features(S.Shared(jnp.array([x, 0.1]), S.Gaussian(0.2))),
    "prior": lambda x: arms(
        S.Prior(lambda key: S.Bernoulli(x * jax.random.uniform(key, (1, 2))), UNIT)
    ),
    "prior of functions": lambda x: arms(
        S.Prior(
            lambda key: S.Function(lambda t: x * jax.random.uniform(key, (1, 2)) * (t > 3)), UNIT
        )
    ),
    "random": lambda x: arms(S.RandomBernoulli(1, 2, 1, x, 0.45)),
    "one instance": lambda x: arms(S.RandomBernoulli(1, 2, 1, 0.1, x).instance(0)),
    "table": lambda x: arms(S.CoinFlips(S.Table([[0.1, x]]))),
    "gains": lambda x: arms(S.Gains(S.Linear([[0.1, x]], 0.1))),
    "coin flips": lambda x: I.bernoulli_arms([0.1, x], alternate=True),
    "proportional": lambda x: arms(S.Proportional(S.Linear([[0.1, x]]), x)),
    "piecewise": lambda x: arms(S.Piecewise([[[0.1, x]], [[x, 0.9]]], [20], UNIT)),
    "drifting": lambda x: arms(S.Drifting([[0.1, x]], [[0.1, 0.2]], 20, 0.2)),
    "budget": lambda x: I.corrupted(50 * x),
    "switch": lambda x: I.switch(60, gap=x, continuous=True),
    "lies": lambda x: I.lies(20 * x, rounds=10, d=2, K=3),
    "grid": lambda x: I.bernoulli_grid(3, x),
    "function": lambda x: arms(S.Function(lambda t, x=x: jnp.array([[0, x]]) * (t > 3))),
    "adaptive": lambda x: arms(S.Adaptive(lambda t, past: jnp.array([[0, x]]), noise=0.5)),
    "reactive": lambda x: arms(S.Reactive([[0, x]], x / 4, 0.2, memory=5)),
    "available": lambda x: arms(S.Linear([[0, 1]], 1.0), available=x),
    "function as available": lambda x: arms(
        S.Linear([[0, 1]], 1.0), available=lambda t: jnp.array([x, 1])
    ),
    "price": lambda x: I.stochastic().replace(cost=jb.costs.Switching(x)),
    "own bounds": lambda x: arms(Gap(x)),
}


def regret(name, learner, seeds, x):
    return jb.expected_regret(PROBLEMS[name](x), learner, horizon=60, seeds=seeds)


@pytest.mark.parametrize(
    "name", quick_and_long(PROBLEMS, "means", "three best arms", "gap", "prior")
)
def test_the_gradient_in_a_problem_is_the_slope_of_plain_runs(name):
    """The learner takes its confidence widths from the bounds, so they move too."""
    learner, step = L.CombLinUCB(scale=2), 0.004 if name == "close means" else 0.03
    below, here, above = (
        finals(run(PROBLEMS[name](0.4 + x), learner, 60, 20_000, record=1))[0]
        for x in (-step, 0, step)
    )
    slopes = (above - below) / (2 * step)
    value, slope = jax.value_and_grad(functools.partial(regret, name, learner, 20_000))(0.4)
    assert_allclose(value, here.mean(), rtol=2e-3)
    slack = 8 * slopes.std() / len(slopes) ** 0.5 + 0.06 * abs(slopes.mean())
    assert abs(slope - slopes.mean()) < slack < abs(slopes.mean()) / 2


@pytest.mark.parametrize("name", quick_and_long(PROBLEMS, "means", "gap", "prior"))
def test_a_problem_can_be_mapped_and_compiled(name):
    both = jax.value_and_grad(functools.partial(regret, name, L.CombLinUCB(scale=2), 500))
    xs = jnp.array([0.3, 0.4])
    values, slopes = jax.jit(jax.vmap(both))(xs)
    assert_allclose(values, [both.__wrapped__(x) for x in xs.tolist()], rtol=5e-3)
    assert_allclose(slopes[1], both(0.4)[1], rtol=0.1, atol=0.3)


@pytest.mark.long
@pytest.mark.parametrize("learner", every_kind(), ids=lambda one: one.name)
def test_every_learner_plays_a_traced_problem_as_a_plain_one(learner):
    function = functools.partial(regret, "gap", learner, 64)
    assert_allclose(jax.vmap(function)(jnp.array([0.25, 0.5]))[1], function(0.5), rtol=0.03)


def test_uniform_play_has_the_closed_form_in_each_mean():
    def uniform(means):
        return jb.expected_regret(I.bernoulli_arms(means), L.Uniform(), horizon=900, seeds=256)

    assert_allclose(jax.grad(uniform)(jnp.array([0.0, 0.01, 1.0])), [-600, 300, 300], rtol=0.01)


def test_a_step_in_a_prior_keeps_within_the_gap_however_few_the_seeds():
    def uniform(mean):
        def draw(key):
            return S.Bernoulli(jnp.array([[mean, 0.47]]) + 0.2 * jax.random.uniform(key))

        return jb.expected_regret(arms(S.Prior(draw, UNIT)), L.Uniform(), horizon=1000, seeds=4)

    for slope in (jax.grad(uniform), jax.jit(jax.grad(uniform))):
        assert_allclose(slope(0.45), -500, rtol=0.05)


def test_a_mean_out_of_range_is_refused_or_fails():
    function = functools.partial(regret, "means", L.Uniform(), 4)
    with pytest.raises(ValueError, match=r"means must lie in \[0, 1\].* is 1.2"):
        jax.grad(function)(1.2)
    assert np.isnan(jax.vmap(function)(jnp.array([0.5, 1.2]))).tolist() == [False, True]


class Holder:
    def __init__(self, x):
        self.x = x

    def __call__(self, t):
        return jnp.array([[0, self.x]])


class Hasty(L.Wrapper):
    def resolve(self, problem):
        return Hasty(L.Exp3(float(problem.bounds.highest)))


def hiding(x):
    class Hiding(L.Wrapper):
        def update(self, problem, state, round, feedback):
            return x * super().update(problem, state, round, feedback)

    return Hiding(L.Exp3())


def brief(env, learner=None, **options):
    return jb.expected_regret(env, learner or L.Uniform(), **{"horizon": 9, "seeds": 2} | options)


REFUSED = {
    "points": (lambda x: C.Finite([[x, 1]]), "points cannot be traced"),
    "std": (lambda x: C.TruncatedGaussian(2, x), "std cannot be traced"),
    "graph": (lambda x: jb.feedback.Graph([[1, x], [0, 1]]), "adjacency cannot be traced"),
    "delay": (lambda x: arms(Gap(1.0), delay={0: x, 1: 1 - x}), "cannot be traced"),
    "horizon": (lambda x: brief(I.stochastic(), horizon=x), "horizon cannot be traced"),
    "count of seeds": (lambda x: brief(I.stochastic(), seeds=x), "A count cannot be traced"),
    "table": (lambda x: jb.data.from_losses(x * jnp.eye(3), "losses"), "cannot be traced"),
    "rows": (lambda x: jb.data.from_losses([{0: x, "b": 1.0}], "losses"), "cannot be traced"),
    "columns": (lambda x: jb.data.from_losses({0: [x], "b": [1.0]}, "losses"), "cannot be traced"),
    "rescaled": (lambda x: I.stochastic(gap=x).rescaled(9), "cannot be traced"),
    "simulate": (lambda x: run(I.stochastic(gap=x), L.Uniform()), "Use jb.expected_regret"),
    "object": (lambda x: brief(arms(S.Function(Holder(x)))), "cannot reach"),
    "class": (lambda x: brief(I.stochastic(), hiding(x)), "cannot reach"),
    "resolve": (lambda x: brief(I.stochastic(gap=x), Hasty(L.Exp3())), "learner's resolve"),
    "phases": (
        lambda x: brief(I.switch(9).replace(available=lambda t: jnp.full(3, x))),
        "available cannot be traced",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("transform", ["grad", "vmap", "jit"])
def test_what_cannot_be_traced_is_refused_in_plain_words(name, transform):
    function, message = REFUSED[name]
    with pytest.raises(TypeError, match=message) as caught:
        getattr(jax, transform)(function)(jnp.array([0.5]) if transform == "vmap" else 0.5)
    assert type(caught.value) is TypeError


@pytest.mark.parametrize("rule", ["score", "tangent"])
def test_a_rule_for_learners_refuses_a_parameter_of_the_problem(rule):
    with pytest.raises(ValueError, match="parameters of the learner"):
        jax.grad(lambda x: brief(I.stochastic(gap=x), L.CO2FTRL(), rule=rule))(0.5)
