"""A researcher's own learner: checked, debugged, in NumPy, and sent to workers."""

import dataclasses
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits import reference
from tests.helpers import L, finals, python, quick_and_long, run, setting, skewed

ENV = skewed(jb.actions.MSets(4, 2))


@jax.jit
def jitted_draw():
    return np.random.rand(1)  # noqa: NPY002


class Planted(L.Learner):
    """ε-greedy on arms, with the mistake that it is given."""

    mistake: str = ""
    feedback = "semi"

    def init(self, problem, key):
        if self.mistake == "generator in init":
            return np.random.default_rng().random(4)
        return {"key": key, "text": "a", "dtype": jnp.zeros(4, int)}.get(self.mistake, jnp.zeros(4))

    def act(self, problem, state, round):
        if self.mistake == "if" and round.t > 3:
            return None
        greedy = problem.actions.minimise(state * 1.0)
        distribution = problem.actions.with_marginals(0.8 * greedy + 0.05)
        uniforms = jnp.full(1, 0.3) if self.mistake == "frozen draw" else round.uniforms
        if self.mistake == "np.random":
            uniforms = np.random.rand(1)  # noqa: NPY002
        if self.mistake == "generator":
            uniforms = np.random.default_rng().random(1)
        if self.mistake == "random in a loop":
            uniforms = jax.lax.fori_loop(0, 1, lambda _, u: 0 * u + random.random(), uniforms)
        if self.mistake == "np.random under jit":
            uniforms = jitted_draw()
        action = distribution.sample(uniforms)
        action = {
            "number": action.argmax(),
            "outside": action * (round.t != 9),
            "greedy": greedy,
        }.get(self.mistake, action)
        return L.Decision(action, distribution.mean())

    def update(self, problem, state, round, feedback):
        if self.mistake == "shape":
            return jnp.append(state, 0)
        return state + feedback.loss / (feedback.action if self.mistake == "nan" else 1)


MISTAKES = {
    "shape": "shapes and dtypes.*4.*became.*5",
    "dtype": "int32.*became float32",
    "key": "round.key",
    "text": "only arrays",
    "if": "traced array.*jnp.where",
    "number": "one_hot",
    "outside": "round 9.*not in the action set",
    "greedy": "marginals disagree",
    "frozen draw": "marginals disagree",
    "np.random": "outside JAX",
    "generator": "outside JAX",
    "generator in init": "init draws random numbers outside JAX",
    "nan": "non-finite in round 1.*run_eagerly",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_check_learner_names_each_mistake(mistake):
    with pytest.raises(jb.testing.LearnerError, match=MISTAKES[mistake]):
        jb.testing.check_learner(Planted(mistake), horizon=20)


@pytest.mark.parametrize("mistake", ["generator", "random in a loop", "np.random under jit"])
def test_a_frozen_draw_never_becomes_a_curve(mistake):
    with pytest.raises(TypeError, match="outside JAX"):
        run(skewed(jb.actions.Arms(4)), Planted(mistake), 20)


def test_a_frozen_draw_in_the_losses_is_refused_too():
    losses = jb.losses.Function(lambda t: jnp.full((2, 3), random.random()))
    with pytest.raises(TypeError, match="or its environment, draws random numbers outside JAX"):
        run(jb.Environment(jb.contexts.MHot(2, 1), jb.actions.Arms(3), losses), L.Uniform(), 20)


def test_an_action_outside_the_set_never_becomes_a_curve():
    jb.testing.check_learner(Planted(), horizon=20)
    with pytest.warns(jb.RunWarning, match="outside the action set"):
        assert np.isnan(finals(run(skewed(jb.actions.Arms(4)), Planted("outside"), 20))).all()


def test_eager_mode_has_concrete_values_and_the_same_draws():
    seen = []

    class Curious(Planted):
        def act(self, problem, state, round):
            seen.append(int(round.t))
            return super().act(problem, state, round)

    env = skewed(jb.actions.Arms(4))
    steps = jb.testing.run_eagerly(env, Curious(), horizon=50, seed=2, rounds=12)
    assert seen == list(range(1, 13))
    assert_array_equal(
        [step.decision.action for step in steps],
        run(env, Planted(), 50, [2], history=True).history.action[0, 0, :12],
    )


def test_replay_takes_the_draws_for_one_action_and_adds_the_tie_breakers():
    env = skewed(jb.actions.Arms(4))
    history = env.contexts.points[:1], np.eye(4)[:1], np.zeros((1, 4))
    assert_array_equal(jb.testing.replay(env, L.LinUCB(), *history, [[0.0]]), [[1, 0, 0, 0]])
    assert jb.testing.replay(env, L.LinUCB(), *history, [[1 - 2**-24]])[0, 0] == 0


class NumPyLinUCB:
    def __init__(self, problem, rng, radius):
        self.points, self.twin = problem.contexts.points, reference.LinUCB(setting(problem), radius)

    def row(self, x):
        return int(np.abs(self.points - x).sum(1).argmin())

    def act(self, x):
        return self.twin.marginals(self.row(x))

    def update(self, x, action, loss):
        self.twin.update(self.row(x), action, loss)


class FirstOfEquals(L.LinUCB):
    def act(self, problem, state, round):
        in_order = jnp.linspace(0, 0.9, problem.actions.K)
        return super().act(problem, state, dataclasses.replace(round, uniforms=in_order))


@pytest.mark.parametrize("workers", quick_and_long([1, 2], 2))
def test_a_numpy_class_meets_the_same_draws(workers):
    env = jb.Environment(
        ENV.contexts, ENV.actions, jb.losses.Reactive(ENV.losses.thetas[0], 0.5, 0.2)
    )
    learners = {"ours": FirstOfEquals(), "theirs": L.FromNumPy(NumPyLinUCB, radius=1.0)}
    result = run(
        env,
        {label: jb.grid(one, radius=[0.2, 1]) for label, one in learners.items()},
        60,
        3,
        workers=workers,
        history=True,
    )
    assert_array_equal(*result.history.action)
    assert result.runs[-1].engine == "numpy"
    assert_allclose(*result.regret, atol=1e-5)
    with pytest.raises(TypeError, match="FromNumPy"):
        run(env, NumPyLinUCB)


class Holes(jb.losses.LossProcess):
    """The loss of arm 1 is infinite in round 7."""

    stationary = True

    def bounds(self, contexts, horizon):
        return jb.losses.LossBounds(-6, 6)

    def mean(self, state, t, context):
        return jnp.array([0.0, 1.0])

    def sample(self, problem, state, t, context, uniforms):
        return jnp.array([0.0, 1 + jax.scipy.special.ndtri(0.5 * (t != 7))])


class Unlucky(jb.contexts.Sphere):
    def sample(self, uniforms):
        return jb.contexts.Context(jnp.log(0 * uniforms[:1]))


@pytest.mark.parametrize(
    ("contexts", "losses", "blame"),
    [
        (jb.contexts.MHot(1, 1), Holes(), "losses were not finite in round 7.*kernels.normals"),
        (Unlucky(1), jb.losses.Linear([[0, 1]]), "contexts were not finite in round 1"),
        (jb.contexts.MHot(1, 1), jb.losses.Linear([[1e38, 1e38]]), "overflowed.*in round 4"),
    ],
)
def test_the_part_that_went_non_finite_is_named(contexts, losses, blame, tmp_path):
    env = jb.Environment(contexts, jb.actions.Arms(2), losses)
    with pytest.warns(jb.RunWarning, match=blame) as seen:
        result = run(env, L.Uniform(), 10, store=tmp_path, precision="float32")
    assert "learner" not in str(seen[0].message)
    assert np.isnan(finals(result)).all()
    assert jb.Result.load(tmp_path).failures() == result.failures()
    if "overflowed" in blame:  # which the default precision avoids
        assert_allclose(finals(run(env, L.Uniform(), 10), "loss"), 1e39)
        return
    with pytest.raises(FloatingPointError, match=blame):
        jb.testing.check_learner(L.Uniform(), env, horizon=10)


def test_a_learner_that_fails_first_keeps_the_blame():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(4), Reacting())
    with pytest.warns(jb.RunWarning, match="outside the action set"):
        run(env, Planted("outside"), 20)


class Reacting(Holes):
    """Its losses are not finite after an empty action."""

    def init(self, problem, key):
        return 1.0

    def mean(self, state, t, context):
        return jnp.ones(4) / state

    def sample(self, problem, state, t, context, uniforms):
        return self.mean(state, t, context)

    def update(self, state, context, action):
        return action.sum()


class Counting(Reacting):
    """Its state begins as a Python integer, and becomes a float."""

    def init(self, problem, key):
        return 1

    def update(self, state, context, action):
        return state + action.sum()


def test_a_python_number_in_the_losses_state_takes_the_type_of_its_update():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(4), Counting())
    assert_allclose(finals(run(env, L.Uniform(), 3, 1), "loss"), 1 + 1 / 2 + 1 / 3, rtol=1e-6)


SCRIPT = """
import jax.numpy as jnp, jaxbandits as jb

class Fixed(jb.learners.Learner):
    costs: tuple = (0.0, 1.0, 2.0)
    sign: float = 1.0
    feedback = "full"
    def init(self, problem, key): return None
    def act(self, problem, state, round):
        return jb.learners.Decision(problem.actions.minimise(self.sign * jnp.array(self.costs)))
    def update(self, problem, state, round, feedback): return None

losses = jb.losses.Function(lambda t: jnp.array([[0.0, 0.5, 1.0]]))
env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(3), losses)
class Middle:
    def __init__(self, problem, rng): pass
    def act(self, x): return 1
    def update(self, x, action, loss): pass

learners = [jb.grid(Fixed(), sign=[1, -1]), jb.learners.FromNumPy(Middle)]
result = jb.simulate(env, learners, horizon=100, seeds=2, workers=2, store="kept")
print(*result.summary()["mean"], result.runs[1].key)
"""


def test_a_script_without_a_main_guard_uses_workers_and_finds_its_store_again(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    first, second = (python("script.py", cwd=tmp_path).stdout.split() for _ in range(2))
    assert first[:3] == ["0.0", "100.0", "50.0"]
    assert first == second
