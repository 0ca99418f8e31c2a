"""What the user's parts declare is checked, before a run and during it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from tests.helpers import L, quick_and_long, run

S = jb.losses
MEANS = np.array([0.3, 0.6])


def arms(losses, contexts=None):
    return jb.Environment(contexts or jb.contexts.MHot(1, 1), jb.actions.Arms(2), losses)


class Coins(S.LossProcess):
    """Bernoulli losses, with the mistake that it is given."""

    mistake: str = ""
    stationary = True

    def bounds(self, contexts, horizon):
        scale = 0.1 if self.mistake == "noise" else None
        norm = 0.5 if self.mistake == "norm" else None
        return S.LossBounds(0, 0.9 if self.mistake == "bounds" else 1, norm, noise_scale=scale)

    def theta(self, state, t):
        is_turned = {"drifts": t > 90, "one round": t == 77}.get(self.mistake, False)
        return jnp.where(is_turned, MEANS[::-1], MEANS)[None]

    def mean(self, state, t, context):
        return self.theta(state, t)[0] ** (2 if self.mistake == "theta" else 1)

    def draws(self, problem):
        return 1 if self.mistake == "uniforms" else 2

    def sample(self, problem, state, t, context, uniforms):
        shift = {"sample": 0.03, "slightly": 0.003}.get(self.mistake, 0)
        coins = uniforms[:2] < self.mean(state, t, context) + shift
        return coins + 2.0 * ((t == 77) & (self.mistake == "one loss"))


BEFORE = {
    "bounds": r"a loss of 1 in round 1, outside the bounds \[0, 0.9\]",
    "drifts": "stationary = True, but the mean of sub-action 0 is 0.3 in round 1 and 0.6",
    "sample": "sample that disagrees with its mean: for sub-action . the mean is",
    "theta": "x @ theta is 0.3",
    "noise": "noise_scale is 0.1, but it reaches 0.47",
    "norm": "column_norm is 0.5, but it reaches 0.6",
    "uniforms": "has 1 uniform a round, but it reads 2",
}
DURING = {"one loss": "In round 77, a loss was outside", "one round": "by round 77 its means had"}


@pytest.mark.parametrize("mistake", BEFORE)
def test_a_false_declaration_is_refused_before_the_run(mistake, compiles):
    with pytest.raises(ValueError, match=f"Coins .*{BEFORE[mistake]}"):
        run(arms(Coins(mistake)), L.Uniform(), 1000)
    assert "kernel" not in compiles


@pytest.mark.parametrize("mistake", DURING)
def test_one_that_the_samples_miss_fails_the_seeds(mistake):
    with pytest.warns(jb.RunWarning, match=DURING[mistake]):
        assert run(arms(Coins(mistake)), L.Uniform(), 1000).summary()["mean"].isna().all()


MISTAKES = BEFORE | DURING | {"slightly": "disagrees with its mean"}


@pytest.mark.parametrize("mistake", quick_and_long(MISTAKES, "slightly", "one round"))
def test_check_environment_finds_each(mistake):
    with pytest.raises(ValueError, match=MISTAKES[mistake]):
        jb.testing.check_environment(arms(Coins(mistake)))


def test_so_do_wrappers_and_gradients():
    with pytest.raises(ValueError, match="Coins has a sample that disagrees"):
        jb.expected_regret(arms(S.Gains(Coins("sample"))), L.Uniform(), horizon=10, seeds=1)


def test_an_adversary_is_held_to_its_bound():
    with pytest.raises(
        ValueError, match=r"Adaptive .* outside the bounds \[-1, 1\].*Raise its bound"
    ):
        run(arms(S.Adaptive(lambda t, past: jnp.array([[3.0, 2.0]]))), L.Uniform())
    late = S.Adaptive(lambda t, past: past.counts.sum() / 100 * jnp.ones((1, 2)))
    with pytest.warns(jb.RunWarning, match="In round 102, a loss was outside"):
        run(arms(late), L.Uniform())


class Tiring(S.LossProcess):
    """The arm last played loses more."""

    stationary = True

    def bounds(self, contexts, horizon):
        return S.LossBounds(0, 2)

    def init(self, problem, key):
        return jnp.zeros(2)

    def mean(self, state, t, context):
        return MEANS + state

    def update(self, state, context, action):
        return action


def test_means_that_follow_the_state_are_not_stationary():
    with pytest.warns(jb.RunWarning, match="stationary = True, but by round 2"):
        run(arms(Tiring()), L.Uniform())


def test_a_context_past_a_given_norm_fails_its_seed_and_an_estimate_binds_nobody():
    def rarely_long(key):
        return jnp.where(jax.random.uniform(key, (1,)) < 0.001, 2.0, 1.0)

    def env(max_norm):
        return arms(S.Linear([MEANS]), jb.contexts.Sampler(rarely_long, max_norm, samples=10))

    with pytest.warns(jb.RunWarning, match="longer than max_norm"):
        run(env(1), L.Uniform(), 2000)
    assert not run(env(None), L.Uniform(), 2000).failures()


class Drawn(Coins):
    """Sound losses that a careless test would refuse."""

    def bounds(self, contexts, horizon):
        return S.LossBounds(0, 1 if self.mistake == "rare" else np.inf)

    def theta(self, state, t):
        return jnp.full((1, 2), {"rare": 1e-7, "pareto": 6, "lognormal": np.exp(2)}[self.mistake])

    def sample(self, problem, state, t, context, uniforms):
        return {
            "rare": 1.0 * (uniforms < 1e-7),
            "pareto": jnp.exp(jb.kernels.exponentials(uniforms) / 1.2),
            "lognormal": jnp.exp(2 * jb.kernels.normals(uniforms)),
        }[self.mistake]


class Lying(Coins):
    misreports = True


SOUND = {
    **{name: arms(Drawn(name)) for name in ("rare", "pareto", "lognormal")},
    "coins": arms(Coins()),
    "on purpose": arms(Lying("sample")),
    "routing": jb.instances.routing(),
}


@pytest.mark.parametrize("name", quick_and_long(SOUND, "pareto", "on purpose"))
def test_a_sound_environment_passes(name):
    assert jb.testing.check_environment(SOUND[name]) is None


class Reads(L.Learner):
    how: str
    count: int = 2
    feedback = "semi"

    def draws(self, problem):
        return self.count

    def init(self, problem, key):
        return None

    def update(self, problem, state, round, feedback):
        return state

    def act(self, problem, state, round):
        u = round.uniforms
        value = {
            "index": lambda: u[2],
            "slice": lambda: u[:3].sum(),
            "rest": lambda: u[1:][1],
            "computed": lambda: u[1 + round.t % 2],
            "loop": lambda: jax.lax.fori_loop(0, 3, lambda i, total: total + u[i], 0.0),
            "from the end": lambda: u[-1] + u[:-1].sum() + u[u.argmin()],
        }[self.how]()
        return L.Decision(jax.nn.one_hot(1 * (value % 1 < 0.5), 2))


WAYS = ["index", "slice", "rest", "computed", "loop"]


@pytest.mark.parametrize("how", WAYS)
def test_reading_more_uniforms_than_were_asked_for_is_refused(how):
    with pytest.raises(ValueError, match="Reads has 2 uniforms a round.*define `draws`"):
        run(arms(S.Linear([MEANS])), Reads(how))
    with pytest.raises(jb.testing.LearnerError, match="define `draws`"):
        jb.testing.check_learner(Reads(how), arms(S.Linear([MEANS])))


@pytest.mark.parametrize("how", quick_and_long([*WAYS, "from the end"], "computed", "from the end"))
def test_with_enough_of_them_it_runs(how):
    assert not run(arms(S.Linear([MEANS])), Reads(how, 3), 10, 2).failures()
