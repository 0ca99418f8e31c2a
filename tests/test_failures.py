"""What fails a seed, what is said of it, and what then becomes of the statistics."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from tests import stepping
from tests.helpers import L, finals, quick_and_long, run

ENV = jb.instances.bernoulli_arms([0.4, 0.5])


class Elimination(L.Learner):
    """It gives an arm that is out the penalty `out`."""

    out: float
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(2), jnp.zeros(2), jnp.zeros(2)

    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(state[0] + state[2]))

    def update(self, problem, state, round, feedback):
        plays, sums = state[0] + feedback.action, state[1] + feedback.loss
        means, widths = sums / jnp.maximum(plays, 1), jnp.maximum(plays, 1) ** -0.5
        return plays, sums, jnp.where(means - widths > (means + widths).min(), self.out, state[2])


def test_an_infinity_in_the_state_is_no_failure():
    result = run(
        ENV, {"inf": Elimination(np.inf), "large": Elimination(1e30)}, 2000, final_states=True
    )
    assert np.isinf(result.final_states["inf"]["2"]).any()
    assert_array_equal(*finals(result))


class Fragile(L.Learner):
    """Its state turns NaN in the first round whose uniform is under `risk`."""

    risk: float = 0.01
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(())

    def act(self, problem, state, round):
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] < 0.5), 2))

    def update(self, problem, state, round, feedback):
        return state + jnp.where(round.uniforms[0] < self.risk, jnp.nan, 0)

    def trace(self, problem, state, t):
        return {"half_t": t / 2}


@pytest.fixture
def mixed():
    with pytest.warns(jb.RunWarning, match="Fragile: .* of 16 seeds failed.*survivors"):
        return run(ENV, {"Fragile": Fragile(), "Sound": Fragile(0.0)}, 70, traces=True)


def test_a_run_with_a_failed_seed_has_no_statistics(mixed):
    failed, row = mixed.failed_seeds["Fragile"], mixed.summary().loc["Fragile"]
    assert 0 < len(failed) == row.failed_seeds == 16 - row.seeds < 16
    assert ", ".join(map(str, failed)) in mixed.failures()[0]
    assert (
        row[["mean", "ci_low", "ci_high", "std", "median", "exponent", "loss_per_round"]]
        .isna()
        .all()
    )
    assert mixed.summary().loc["Sound", ["mean", "ci_low"]].notna().all()
    for baseline in ("Fragile", "Sound"):
        paired = mixed.compare(baseline)
        assert paired.difference.isna().all()
        assert not paired.significant.any()
    assert f"n/a ({len(failed)} failed)" in mixed.table("markdown", baseline="Sound")
    assert "failed_seeds" in repr(mixed)
    assert jb.Result.scaling({70: mixed})["mean"].isna().tolist() == [True, False]


def test_a_plot_names_it_and_draws_nothing_for_it(mixed):
    for ax in (mixed.plot(), jb.plots.curves(mixed.by_run())):
        lines = {line.get_label(): len(line.get_xdata()) for line in ax.lines}
        assert lines == {"Fragile (failed)": 0, "Sound": 70}
    assert mixed.boxplot().get_xticklabels()[0].get_text() == "Fragile (failed)"


def test_the_survivors_are_there_for_the_asking(mixed):
    healthy = mixed.regret.sel(learner="Sound").drop_sel(seed=mixed.failed_seeds["Fragile"])
    survivors = mixed.survivors()
    assert_allclose(survivors.summary()["mean"]["Fragile"], healthy[:, -1].mean())
    assert_allclose(survivors.plot().lines[0].get_ydata(), healthy.mean("seed"))
    assert survivors.compare("Sound").difference.item() == 0
    assert "Seeds that failed are left out" in survivors.table("markdown")


def test_a_trace_has_a_table(mixed):
    assert "| Sound | 35.0" in mixed.table("markdown", metric="half_t")


def test_the_best_point_is_one_that_did_not_fail():
    with pytest.warns(jb.RunWarning, match="risk=0.01.*failed"):
        result = run(ENV, jb.grid(Fragile(), risk=[0.01, 0.0]), 70, traces=True)
    assert result.best_runs() == [1]


class Breaks(L.Learner):
    """In round 37, in the way that it is given."""

    how: str
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(5000 if self.how == "large state" else 1)

    def act(self, problem, state, round):
        actions, is_due = problem.actions, round.t == 37
        costs = jnp.ones(actions.K).at[1].set(jnp.where(is_due & (self.how == "costs"), jnp.nan, 1))
        if self.how == "marginals":
            marginals = jnp.full(actions.K, (1 + is_due) * actions.m / actions.K)
            distribution = actions.with_marginals(marginals)
            return L.Decision(distribution.sample(round.uniforms), distribution.mean())
        return L.Decision(actions.minimise(costs) * ~(is_due & (self.how == "action")))

    def update(self, problem, state, round, feedback):
        if self.how == "passing":
            return jnp.where(round.t < 5, jnp.nan, jnp.zeros(1))
        return state + jnp.where((round.t == 37) & self.how.endswith("state"), jnp.nan, 0)


MESSAGES = {
    "costs": "not finite in round 37.*NaN costs given to minimise",
    "marginals": "not finite in round 37.*with_marginals",
    "action": "outside the action set in round 37",
    "state": "held NaN from round 37 on",
    "large state": "held NaN by round 50",
}


@pytest.mark.parametrize("how", MESSAGES)
def test_the_first_round_and_the_cause_are_named(how, tmp_path):
    with pytest.warns(jb.RunWarning, match=MESSAGES[how]) as caught:
        result = run(ENV, Breaks(how), 100, 2, record=2, store=tmp_path)
    assert jb.Result.load(tmp_path).failures() == result.failures() == [str(caught[0].message)]
    assert not any(word in result.failures()[0] for word in (" eta", "gamma", "survivors"))


def test_nan_that_has_gone_by_a_recorded_round_is_no_failure():
    assert not run(ENV, Breaks("passing"), 100, 2, record=2).failures()


@pytest.mark.parametrize("name", quick_and_long(stepping.SETS, "paths"))
def test_nan_costs_fail_a_seed_on_every_set(name):
    with pytest.warns(jb.RunWarning, match=MESSAGES["costs"]):
        run(stepping.environment(stepping.SETS[name]), Breaks("costs"), 40, 2, record=1)


def test_a_built_in_learner_is_told_the_round_and_only_its_own_arguments():
    """The first estimate, of eight times a loss, is past float32."""
    env = jb.Environment(
        jb.contexts.MHot(2, 1), jb.actions.Arms(4), jb.losses.Linear(np.full((2, 4), 5e37))
    )
    with pytest.warns(
        jb.RunWarning, match=r"in round 2\..*smaller eta or a larger gamma or precision"
    ):
        run(env, L.CO2FTRL(1.0, 1.0), 4, record=1, precision="float32")


def test_beating_a_minimiser_fails_the_seed():
    inexact = jb.actions.Oracle(3, 1, lambda costs: jax.nn.one_hot(jnp.argmin(costs[:2]), 3))
    env = jb.Environment(ENV.contexts, inexact, jb.losses.Linear([[0.5, 0.6, 0.4]]))

    class Sure(Fragile):
        def act(self, problem, state, round):
            return L.Decision(jax.nn.one_hot(2, 3))

    with pytest.warns(jb.RunWarning, match="failed"):
        assert run(env, Sure(0.0), 10).summary()["mean"].isna().all()


class Optimist(Fragile):
    """A sub-action costs −∞ until it is played. The last is out, and costs ∞."""

    def init(self, problem, key):
        return jnp.full(problem.actions.K, -jnp.inf).at[-1].set(jnp.inf)

    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(problem.among_awake(state, round.available)))

    def update(self, problem, state, round, feedback):
        return jnp.where((feedback.action > 0) & (state < jnp.inf), feedback.loss, state)


@pytest.mark.parametrize(
    "name", quick_and_long(sorted(stepping.SETS.keys() - {"routes"}), "listed")
)
def test_infinite_costs_are_minimised_on_every_set(name):
    env = dataclasses.replace(stepping.environment(stepping.SETS[name]), available=0.8)
    history = run(env, Optimist(), 30, 4, history=True).history.isel(learner=0)
    listed = env.actions.listed()
    can_avoid = (~history.available.values @ listed[listed[:, -1] == 0].T == 0).any(-1)
    assert can_avoid.any()
    assert not history.action.values[can_avoid][:, -1].any()
