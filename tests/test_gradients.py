"""Gradients of regret, against paired differences and a closed form, and tuning by them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.engine.llvm import Kernel
from jaxbandits.gradients import estimate, rollouts, rule_for, scales
from jaxbandits.gradients.coordinates import Coordinates
from jaxbandits.gradients.tunable import Tunable
from tests.helpers import ROOT, L, cell, finals, python, quick_and_long, run
from tests.test_oracles import environment

ENV, long = cell(3, 2, 3, 1, good=0.2), pytest.mark.long


def regret(eta, gamma=0.1, **options):
    return jb.expected_regret(ENV, L.CO2FTRL(eta, gamma), **{"horizon": 300, "seeds": 48} | options)


def test_the_value_is_the_plain_runs_under_every_transformation():
    plain = finals(run(ENV, L.CO2FTRL(0.02, 0.1), 300, 48)).mean()
    value, slope = jax.value_and_grad(regret)(0.02)
    assert_allclose([regret(0.02), value, jax.jit(regret)(0.02)], plain, rtol=1e-6)
    assert slope < 0
    assert_allclose(jax.jacfwd(regret)(0.02), slope, rtol=1e-4)
    assert_allclose(
        jax.jit(jax.vmap(jax.grad(regret)))(jnp.array([0.01, 0.02]))[1], slope, rtol=1e-3
    )


@long
@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_checkpointing_changes_no_gradient(monkeypatch, engine):
    whole = jax.value_and_grad(regret)(0.02, horizon=131, engine=engine, rule="tangent")
    monkeypatch.setattr(rollouts, "_KEPT_ENTRIES", 0)
    assert rollouts.memory(131, np.zeros(1)).rounds == 16  # eight whole blocks, and three rounds
    in_blocks = jax.value_and_grad(regret)(0.02, horizon=131, engine=engine, rule="tangent")
    assert_allclose(in_blocks, whole, rtol=1e-4)


def test_the_room_for_states_holds_the_run_and_grows_as_its_root():
    for horizon, entries in itertools.product([1, 131, 10**5, 2 * 10**9], [0, 25, 10**6]):
        rounds, blocks, _ = rollouts.memory(horizon, np.empty(entries))
        assert rounds * blocks >= horizon
        assert (rounds + blocks) * entries <= 2**19 + (4 * horizon**0.5 + 16) * entries


@pytest.mark.parametrize(
    "rule", quick_and_long(["tangent", "differences", "directions"], "differences")
)
def test_the_engines_agree(rule):
    def each_seed(engine):
        both = jax.value_and_grad(
            lambda rates, seed: regret(*rates, rule=rule, engine=engine, horizon=40, seeds=seed)
        )
        return np.column_stack(
            jax.vmap(both, (None, 0))(jnp.array([0.05, 0.1]), jnp.arange(11)[:, None])
        )

    kernel, xla = each_seed("kernel"), each_seed("xla")
    assert (xla != 0).any(0).all()
    assert_allclose(kernel, xla, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("engine", quick_and_long(["kernel", "xla"], "kernel"))
@pytest.mark.parametrize("rule", ["tangent", "differences"])
def test_traced_seeds_and_nested_maps_give_what_single_calls_give(rule, engine):
    both = jax.value_and_grad(
        lambda eta, seeds: regret(eta, seeds=seeds, horizon=40, rule=rule, engine=engine)
    )
    etas, seeds = jnp.array([0.03, 0.1]), np.arange(15, dtype=np.uint32).reshape(3, 5)
    mapped = jax.jit(jax.vmap(jax.vmap(both, (None, 0)), (0, None)))(etas, seeds)
    single = [[both(eta, row) for row in seeds] for eta in etas]
    assert_allclose(np.stack(mapped, -1), single, rtol=1e-4, atol=1e-4)


@long
@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_float64_keeps_its_digits_under_jit(float64, engine):
    both = jax.value_and_grad(lambda eta: regret(eta, horizon=40, engine=engine))
    plain = finals(run(ENV, L.CO2FTRL(0.02, 0.1), 40, 48, engine=engine)).mean()
    assert_allclose(both(0.02)[0], plain, rtol=1e-12)
    assert_allclose(jax.jit(both)(0.02), both(0.02), rtol=1e-12)


def test_a_second_derivative_and_an_unknown_engine_are_refused():
    with pytest.raises(TypeError, match="first derivatives only"):
        jax.hessian(regret)(0.02)
    with pytest.raises(ValueError, match="engine must"):
        regret(0.02, engine="llvm")


@pytest.mark.parametrize("rule", ["tangent", "differences"])
def test_gamma_costs_its_closed_form_once_the_arm_is_known(rule):
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[0.0, 1.0]]))
    slope = jax.jacfwd(
        lambda gamma: jb.expected_regret(
            env, L.NCFTRL(50.0, gamma), horizon=4000, seeds=64, rule=rule
        )
    )(0.3)
    assert_allclose(slope, 4000 / 2, rtol=0.03)


SIX = {
    "CO2-FTRL": (lambda eta: L.CO2FTRL(eta, 0.1), 2, 0.02),
    "Exp3-Tensor": (lambda eta: L.Exp3Tensor(eta, 0.1), 2, 0.008),
    "RealLinExp3": (lambda eta: L.RealLinExp3(eta, 0.1), 2, 0.005),
    "ComBand": (lambda eta: L.ComBand(eta, 0.1), 2, 0.01),
    "NC-FTRL": (lambda eta: L.NCFTRL(eta, 0.1), 2, 0.03),
    "FTRL-LC": (lambda eta: L.FTRLLC(0.001 / eta), 1, 0.05),
    "one per context": (lambda eta: L.OnePerContext(L.NCFTRL(eta, 0.1)), 2, 0.1),
}


@pytest.mark.parametrize("name", quick_and_long(SIX, "CO2-FTRL"))
def test_the_tangent_agrees_with_paired_differences(name):
    (make, m, best), options = SIX[name], {"horizon": 2000, "seeds": 512}
    env, names = cell(4, 2, 4, m, good=0.25), ["scale"] if name == "FTRL-LC" else ["eta", "gamma"]
    telling = np.zeros(len(names), bool)
    for eta in (best / 16, best / 4, best):
        tangent, differences = (
            estimate(env, make(eta), names, rule=rule, **options)
            for rule in ("tangent", "differences")
        )
        value = jb.expected_regret(env, make(eta), **options)
        errors = np.hypot(tangent.standard_error, differences.standard_error)
        print(
            name,
            eta,
            f"regret {value:.0f}",
            tangent.gradient.values.round(1),
            differences.gradient.values.round(1),
            errors.values.round(1),
        )
        slack = np.maximum(4 * errors, 0.15 * np.abs(differences.gradient))
        assert (np.abs(tangent.gradient - differences.gradient) < slack).all()
        telling |= np.abs(differences.gradient) > 2 * slack
    assert telling.all()  # somewhere, a slope of zero or of half the size would have failed


def test_the_tangent_is_never_a_default_and_needs_linear_losses():
    labelled = jb.data.from_labels(np.eye(3), [0, 1, 2])
    cases = [
        (ENV, L.FTRLLC()),
        (ENV, L.LinUCB()),
        (ENV, L.CO2FTRL(estimator=jb.estimators.MGR())),
        (labelled, L.CO2FTRL()),
    ]
    assert [rule_for(*case, horizon=10) for case in cases] == ["differences"] * 4
    with pytest.raises(ValueError, match="needs linear losses"):
        jb.expected_regret(labelled, L.CO2FTRL(), horizon=10, seeds=1, rule="tangent")


@pytest.mark.long
def test_changing_losses_on_continuous_contexts():
    env, learner = jb.instances.switch(200, continuous=True), L.LinUCB()
    assert_allclose(
        jb.expected_regret(env, learner, horizon=200, seeds=16),
        finals(run(env, learner)).mean(),
        rtol=1e-5,
    )
    smooth = L.NCFTRL(0.05, 0.1)
    value, slope = jax.value_and_grad(
        lambda eta: jb.expected_regret(
            env, L.NCFTRL(eta, 0.1), horizon=200, seeds=16, rule="tangent"
        )
    )(0.05)
    assert_allclose(value, finals(run(env, smooth, 200, 16)).mean(), rtol=1e-5)
    assert abs(slope) > 0


@long
def test_gradients_reach_optax_schedules():
    def closed(ends):
        return regret(optax.linear_schedule(ends[0], ends[1], 300), rule="tangent")

    slope = jax.grad(regret)(0.02, rule="tangent")
    assert_allclose(jax.grad(closed)(jnp.array([0.02, 0.02])).sum(), slope, rtol=1e-3)
    schedule = L.ScheduleOf(
        optax.linear_schedule, init_value=0.02, end_value=0.02, transition_steps=300
    )
    table = estimate(ENV, L.CO2FTRL(schedule, 0.1), ["eta"], horizon=300, seeds=48, rule="tangent")
    assert_allclose(table.gradient.sum(), 0.02 * slope, rtol=1e-3)


@pytest.mark.parametrize(
    ("learner", "name", "message"),
    [
        (L.CO2FTRL(), "etaa", "Did you mean 'eta'"),
        (L.CO2FTRL(estimator=jb.estimators.MGR(5)), "steps", "is an integer"),
        (L.LinUCB("theory"), "radius", "holds no float"),
        (L.CO2FTRL(gamma=0), "gamma", "is 0"),
        (L.CO2FTRL(lambda count: 0.1 + 0 * count), "eta", "ScheduleOf"),
    ],
)
def test_what_cannot_be_tuned_is_refused(learner, name, message):
    with pytest.raises(ValueError, match=message):
        jb.tune(ENV, learner, [name], horizon=10)


def test_the_coordinates_return_to_the_start_and_carry_the_gradient():
    class Holding(L.Wrapper):
        own: dict

    own = {"signed": -0.2, "zero": 0.0, "matrix": np.eye(2)}
    learner = Holding(L.CO2FTRL(L.Schedule([0.1, 3.0]), 0.3), own)
    tunable = Tunable(learner, ["eta", "gamma", "own"], ENV.problem(10))
    coordinates = Coordinates(tunable)
    assert [one.kind for one in coordinates.axes.values()] == [
        "log",
        "logit",
        "linear",
        "sinh",
        "linear",
    ]
    values, pull_back = jax.vjp(coordinates.values, coordinates.start)
    gradient = jax.tree.map(jnp.cos, values)
    by_hand = coordinates.gradient(tunable.start, gradient)
    for path, start in tunable.start.items():
        assert_allclose(values[path], start, rtol=1e-5)
        assert_allclose(by_hand[path], pull_back(gradient)[0][path], rtol=1e-5)


class Cliff(L.Learner):
    """Plays arm 0 less as `size` grows, and fails past 2."""

    size: float
    feedback = "semi"

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        p = jnp.where(self.size > 2, jnp.nan, 1 / (1 + self.size))
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] > p), 2), jnp.array([p, 1 - p]))

    def update(self, problem, state, round, feedback):
        return None


class Eager(Cliff):
    """Its `gamma` is no probability: it plays arm 0 with probability 1 / (1 + gamma)."""

    size: float = 0.0
    gamma: float = 9.0
    above_zero = ("gamma",)

    def act(self, problem, state, round):
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] > 1 / (1 + self.gamma)), 2))


def test_only_declared_probabilities_are_kept_under_one():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    options = {"horizon": 200, "steps": 3, "test_seeds": 64}
    slope = estimate(env, Eager(), ["gamma"], horizon=200, seeds=64).iloc[0]
    assert abs(slope.gradient + 200 * 9 / 10**2) < 4 * slope.standard_error
    assert jb.tune(env, Eager(), ["gamma"], **options).learner.gamma > 9
    with pytest.warns(jb.RunWarning, match="made the regret worse"):
        jb.tune(env, Eager(), ["gamma"], optimizer=optax.sgd(-1.0), **options)
    nested = L.OnePerContext(L.NCFTRL(0.1, L.Schedule([0.1, 0.2])))
    assert [scales.of(nested, x).is_probability for x in ("base.eta", "base.gamma.values")] == [
        False,
        True,
    ]


class CallsBack(Eager):
    """No kernel can hold a call into Python."""

    def update(self, problem, state, round, feedback):
        jax.debug.callback(lambda: None)


def test_code_that_the_kernel_lacks_runs_on_xla_unless_the_kernel_is_asked_for():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    options = {"horizon": 20, "seeds": 4}
    with pytest.warns(jb.RunWarning, match="callback.*test_gradients.py"):
        value = jb.expected_regret(env, CallsBack(), **options)
    assert value == jb.expected_regret(env, Eager(), **options) > 0
    with pytest.raises(NotImplementedError, match="callback"):
        jb.expected_regret(env, CallsBack(), **options, engine="kernel")


def test_a_kernel_that_gets_a_users_code_wrong_is_not_used(monkeypatch):
    class Counts(Eager):
        def init(self, problem, key):
            return 0.0

        def update(self, problem, state, round, feedback):
            return state + 1

    def wrong(self, *arguments, right=Kernel.__call__):
        outcome = right(self, *arguments)
        return outcome._replace(state=2 * outcome.state)

    monkeypatch.setattr(Kernel, "__call__", wrong)
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    with pytest.raises(ValueError, match="disagrees with JAX.*state"):
        jax.jit(
            lambda gamma: jb.expected_regret(
                env, Counts(gamma=gamma), horizon=9, seeds=2, engine="kernel"
            )
        )(1.0)


def test_non_finite_steps_are_reported_and_skipped():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    slope = estimate(env, Cliff(1.0), ["size"], horizon=200, seeds=64).iloc[0]
    assert abs(slope.gradient + 200 / 4) < 4 * slope.standard_error
    with pytest.warns(jb.RunWarning, match="skipped the steps"):
        tuned = jb.tune(env, Cliff(0.5), ["size"], horizon=200, steps=12, test_seeds=64)
    assert 0 < tuned.history.skipped.sum() < 12
    assert 1 < tuned.learner.size <= 2
    with pytest.raises(FloatingPointError, match="No step"):
        jb.tune(env, Cliff(3.0), ["size"], horizon=200, steps=2)


@pytest.mark.long
def test_tuning_linucb_by_differences_over_two_environments(tmp_path):
    envs = [jb.instances.stochastic(gap=gap) for gap in (0.2, 0.4)]
    tuned = jb.tune(
        envs,
        L.LinUCB(radius=10),
        ["radius"],
        horizon=1000,
        optimizer=optax.sgd(0.5),
        steps=15,
        test_seeds=64,
    )
    assert tuned.rule == "differences"
    assert tuned.regret < tuned.initial_regret / 4
    assert_allclose(
        tuned.regret,
        np.mean([finals(run(env, tuned.learner, 1000, 64)) for env in envs]),
        rtol=1e-5,
    )
    jb.plots.save(ax := tuned.plot(), tmp_path / "descent.png")
    assert_allclose(ax.lines[0].get_ydata(), tuned.history.regret)
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == ["regret", "radius"]


def test_tune_takes_a_line_search_and_names_an_optimiser_that_it_cannot_take():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    options = {"horizon": 200, "steps": 3, "test_seeds": 64}
    tuned = jb.tune(env, Eager(gamma=1.0), ["gamma"], optimizer=optax.lbfgs(), **options)
    assert tuned.regret < tuned.initial_regret / 2
    for unfit in (optax.adam, optax.lookahead(optax.sgd(0.1), 2, 0.5)):
        with pytest.raises(TypeError, match="optimizer must be"):
            jb.tune(env, Eager(), ["gamma"], optimizer=unfit, **options)


def test_the_tangent_is_limited_by_the_features_that_a_learner_sees():
    env = cell(40, 1, 8, 1)
    options = {"horizon": 2, "seeds": 1, "rule": "tangent"}
    for learner in (L.ComBand(), L.OnePerContext(L.Exp3Tensor())):
        assert jb.expected_regret(env, learner, **options) >= 0
    with pytest.raises(ValueError, match="at most 256 rows"):
        jb.expected_regret(env, L.Exp3Tensor(), **options)


@long
@pytest.mark.parametrize("kind", [L.CO2FTRL, L.Exp3Tensor])
def test_tuning_from_theory_reaches_a_fine_grids_best(kind):
    env = environment((5, 2, 5, 2))
    tuned = jb.tune(env, kind(), ["eta", "gamma"], horizon=5000)
    grid = jb.grid(kind(), eta=np.geomspace(0.001, 0.05, 12), gamma=np.geomspace(0.003, 0.3, 7))
    best = (
        run(env, grid, 5000, range(1000, 1128), record=1).best(range(256)).summary()["mean"].item()
    )
    print(kind.__name__, tuned, best)
    assert tuned.regret < 1.1 * best


@long
def test_a_learned_schedule_beats_the_best_constant():
    env = jb.instances.stochastic(gap=0.2)
    grid = jb.grid(L.CO2FTRL(gamma=0.01), eta=np.geomspace(0.005, 0.2, 16))
    constant = run(env, grid, 2000, range(5000, 5512), record=1).best(1).summary().eta.item()
    tuned = jb.tune(env, L.CO2FTRL(L.Schedule([constant] * 16), 0.01), ["eta"], horizon=2000)
    paired = run(
        env, {"constant": L.CO2FTRL(constant, 0.01), "learned": tuned.learner}, 2000, 2048
    ).compare("constant")
    print(paired, tuned.learner.eta.values)
    assert paired.ci_high.item() < 0


MEMORY = """
import jax, jaxbandits as jb
from benchmarks.common import peak_mebibytes
losses = jb.losses.RandomBernoulli(5, 5, 2)
env = jb.Environment(jb.contexts.MHot(5, 2), jb.actions.MSets(5, 2), losses)
def regret(eta):
    return jb.expected_regret(env, jb.learners.Exp3Tensor(eta, 0.01), horizon=100_000, seeds=16,
        rule="tangent")
slope = jax.grad(regret)(2e-4)
print(slope, peak_mebibytes() * 2**20)
"""


@long
def test_a_long_reverse_pass_fits_in_two_gigabytes():
    slope, peak = map(float, python("-c", MEMORY, cwd=ROOT).stdout.split())
    print(slope, peak)
    assert slope < 0 < peak < 2e9


def test_an_optimiser_may_branch_in_python():
    def update(slopes, state, params=None):
        return {name: -0.5 * x if x.sum() > 0 else -x / 2 for name, x in slopes.items()}, state

    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 0.0]]))
    branching = optax.GradientTransformation(lambda point: (), update)
    options = {"horizon": 50, "steps": 3, "seeds": 8, "test_seeds": 8}
    own, plain = (
        jb.tune(env, Eager(), ["gamma"], optimizer=one, **options)
        for one in (branching, optax.sgd(0.5))
    )
    assert own.history.gamma.nunique() == 3
    assert own.learner.gamma == pytest.approx(plain.learner.gamma)
