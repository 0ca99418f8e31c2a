"""A learner sees what the environment's feedback model shows, and no more."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from tests.helpers import L, assert_mean, finals, plain, positive, run

F, LOSSES = jb.feedback, np.array([0.125, 0.25, 0.5, 1.0])
RING = np.eye(4) + np.roll(np.eye(4), 1, 1)


class Watches(L.Learner):
    """It plays arm 1, or else the first that is awake, and sums what it sees."""

    feedback: str
    handles_delay = True

    def init(self, problem, key):
        return {"loss": jnp.zeros(4), "observed": jnp.zeros(4)}

    def act(self, problem, state, round):
        costs = problem.among_awake(-jnp.eye(4)[1], round.available)
        return L.Decision(problem.actions.minimise(costs))

    def update(self, problem, state, round, feedback):
        observed = 0 if feedback.observed is None else feedback.observed
        return {"loss": state["loss"] + feedback.loss, "observed": state["observed"] + observed}


class WatchesInNumPy:
    def __init__(self, problem, rng):
        self.loss, self.observed = np.zeros(4), np.zeros(4)

    def act(self, x, available):
        return 1 if available[1] else int(available.argmax())

    def update(self, x, action, loss, observed):
        self.loss, self.observed = self.loss + loss, self.observed + observed


@pytest.mark.parametrize(
    ("model", "kind", "mask"),
    [
        ("semi", "semi", [0, 1, 0, 0]),
        (F.Graph(RING), "graph", [0, 1, 1, 0]),
        (F.Graph(RING), "semi", [0, 1, 0, 0]),
        (F.Graph(1 - np.eye(4)), "graph", [1, 0, 1, 1]),
        (F.FullInformation(), "full_information", [1, 1, 1, 1]),
    ],
)
def test_each_model_reveals_its_own_losses(model, kind, mask):
    state = run(plain(*LOSSES, feedback=model), Watches(kind), 8, 1, final_states=True).final_states
    assert_array_equal(state["Watches"]["observed"][0], 8 * np.array(mask))
    assert_array_equal(state["Watches"]["loss"][0], 8 * LOSSES * mask)


def test_a_numpy_class_gets_the_same_feedback_under_sleep_and_delay():
    env = plain(*LOSSES, feedback=F.Graph(RING), delay=range(4), available=0.4)
    both = [Watches("graph"), L.FromNumPy(WatchesInNumPy, "graph")]
    result = run(env, both, 40, 5, final_states=True, history=True)
    ours, theirs = result.final_states.values()
    jax.tree.map(assert_array_equal, ours, theirs)
    assert_array_equal(*result.history.action)
    assert (ours["observed"] <= result.history.available[0].sum("round")).all()
    assert result.skipped_rounds[0, :, -1].min() > 0


def test_side_observations_change_nothing_for_a_bandit_learner():
    env = positive(jb.actions.Arms(4))
    result = run({"a": env, "b": env.replace(feedback=F.Graph(RING))}, L.Exp3(), 50, 4)
    assert_array_equal(*finals(result))


class Consumption(F.FeedbackModel):
    kinds = ("budget",)
    count: int = 1

    def draws(self, problem):
        return self.count

    def observe(self, problem, kind, step, uniforms):
        return L.Feedback(step.action, step.action * step.losses, info={"used": uniforms[0]})


class Spends(Watches):
    def update(self, problem, state, round, feedback):
        return state | {"loss": state["loss"] + feedback.info["used"]}


@pytest.mark.parametrize("delay", [0, 3])
def test_a_model_of_ones_own_gives_any_arrays_from_a_stream_of_its_own(delay):
    used = jb.metrics.Sum(lambda step: step.feedback.info["used"])
    env = plain(*LOSSES, feedback=Consumption(), delay=delay, metrics={"used": used})
    result = run(env, Spends("budget"), 20, 256, final_states=True)
    learnt = result.final_states["Spends"]["loss"][:, 0]
    assert_allclose(learnt, result.metrics["used"].sel(round=20 - delay)[0], rtol=1e-5)
    assert_mean(learnt, (20 - delay) / 2)
    jb.testing.check_environment(env, horizon=10)


class Peeks(L.Exp3):
    def observe(self, decision, losses):
        return L.Feedback(decision.action, losses)


class Bare(Consumption):
    def observe(self, problem, kind, step, uniforms):
        return step.losses


@pytest.mark.parametrize(
    ("model", "learner", "message"),
    [
        ("semi", Watches("graph"), "needs the feedback 'graph'.*only 'semi', 'full'"),
        (F.Graph(1 - np.eye(4)), L.Exp3(), "needs the feedback 'semi'.*only 'graph'"),
        (F.Graph(np.eye(3)), L.Exp3(), "K = 4"),
        (F.Graph, L.Exp3(), "call it"),
        ("semi", Peeks(), "up to the environment"),
        (Bare(), Spends("budget"), "must return jb.learners.Feedback"),
        (Consumption(0), Spends("budget"), "Consumption has 0 uniforms"),
    ],
)
def test_what_has_no_meaning_is_refused_before_a_kernel_is_made(model, learner, message, compiles):
    with pytest.raises((TypeError, ValueError), match=message):
        run(plain(*LOSSES, feedback=model), learner)
    assert "kernel" not in compiles


def test_check_learner_finds_an_environment_for_each_built_in_kind():
    for kind in ("graph", "full_information"):
        jb.testing.check_learner(Watches(kind), horizon=5)
    with pytest.raises(ValueError, match="needs the feedback 'budget'"):
        jb.testing.check_learner(Spends("budget"))


def test_a_log_takes_only_metrics():
    arms = np.random.default_rng(0).integers(2, size=400)
    log = jb.data.from_log(None, arms, 1.0 * arms, np.full(400, 0.5))
    for given in ({"feedback": F.FullInformation()}, {"cost": jb.costs.Switching()}, {"stop": any}):
        with pytest.raises(ValueError, match="needs a simulator"):
            log.replace(**given)
    env = log.replace(metrics={"second": jb.metrics.Sum(lambda step: step.action[1])})
    assert_array_equal(
        finals(result := run(env, L.Uniform(), 50, 3), "second"), result.loss[..., -1]
    )


class Leaky(Consumption):
    kinds = ("semi", "full")

    def observe(self, problem, kind, step, uniforms):
        return L.Feedback(step.action, step.losses, observed=step.action > 0, info=1.0)


def test_a_model_is_held_to_its_mask_and_its_kind():
    env = plain(*LOSSES, feedback=Leaky())
    state = run(env, Watches("semi"), 8, 1, final_states=True).final_states["Watches"]
    assert_array_equal(state["loss"][0], [0, 2, 0, 0])
    with pytest.raises(TypeError, match="For the kind 'full', Leaky.observe must give one loss"):
        run(env, Watches("full"))


def test_a_skipped_round_consumes_nothing_and_a_baseline_needs_no_feedback():
    used = {"used": jb.metrics.Sum(lambda step: step.feedback.info["used"] > 0)}
    env = plain(*LOSSES, feedback=Consumption(), available=0.2, metrics=used)
    result = run(env, L.Uniform(), 30, 4)
    assert_array_equal(finals(result, "used"), 30 - finals(result, "skipped_rounds"))


class Told(WatchesInNumPy):
    feedback = "graph"

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.edges = problem.feedback.adjacency.sum()


def test_a_numpy_class_names_its_own_kind_and_is_told_the_graph():
    env = plain(*LOSSES, feedback="full_information")
    state = run(env, L.FromNumPy(Told), 8, 1, final_states=True).final_states["Told"]
    assert (state["edges"], state["observed"].sum()) == (16, 32)


def test_a_learner_that_asks_for_nothing_sees_no_more_than_the_sum():
    env = plain(*LOSSES).replace(actions=jb.actions.MSets(4, 2), feedback="full")
    state = run(env, Watches(None), 8, 1, final_states=True).final_states["Watches"]
    assert_array_equal(state["loss"], 8 * (LOSSES[0] + LOSSES[1]))
