"""Every learner: against the authors' traces, its NumPy reference, and the protocol."""

import re

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxbandits as jb
from jaxbandits import reference as R
from jaxbandits import rollout
from jaxbandits.game import Game
from jaxbandits.kernels import ridge
from jaxbandits.runner import program as programs
from tests.helpers import (
    L,
    assert_mean,
    cell,
    data,
    finals,
    quick_and_long,
    rounds_of,
    run,
    setting,
    skewed,
)

T = 150
NAMED = {
    "CO2-FTRL": L.CO2FTRL,
    "NC-FTRL": L.NCFTRL,
    "ComBand": L.ComBand,
    "RealLinExp3": L.RealLinExp3,
}
ARMS, SETS = skewed(jb.actions.Arms(3)), skewed(jb.actions.MSets(5, 2), d=3, count=6)


@pytest.mark.parametrize("trace", data("replay.json"), ids=lambda trace: trace["learner"])
def test_matches_the_authors_trace(trace):
    env = cell(*(trace[key] for key in "dsKm"))
    learner = NAMED[trace["learner"]](trace["eta"], trace["gamma"])
    *history, marginals = (
        [step[key] for step in trace["rounds"]]
        for key in ("context", "action", "losses", "marginals")
    )
    assert_allclose(jb.testing.replay(env, learner, *history), marginals, rtol=0, atol=1e-4)


def bounds(env):
    found = env.problem(T).bounds
    return found.lowest, found.highest


def spanner():
    basis = ridge.barycentric_spanner(ARMS.contexts.points)
    return basis.T @ basis


def printed_stack(s, first):
    return R.Epochs(
        s, T, lambda arm: R.Corral(s, T, R.AdaptiveRealLinExp3, arm, True, 0.003), first
    )


def data_dependent_stack(s, first):
    predictor = R.BallRidge(s)
    return R.Epochs(
        s,
        T,
        lambda arm: R.DataDependentCorral(
            s, T, lambda k: R.MWULC(k, 300), arm, True, c1=1, c2=0.1, predictor=predictor
        ),
        first,
    )


# Each gives its environment, the learner, and its twin from a setting and the first candidate.
TWINS = {
    "CO2-FTRL": (SETS, L.CO2FTRL(0.2, 0.1), lambda s, _: R.CO2FTRL(s, 0.2, 0.1)),
    "CO2-FTRL, one-hot": (
        cell(3, 1, 8, 3),
        L.CO2FTRL(0.2, 0.1),
        lambda s, _: R.CO2FTRL(s, 0.2, 0.1),
    ),
    "Exp3-Tensor": (SETS, L.Exp3Tensor(0.05, 0.2), lambda s, _: R.Exp3Tensor(s, 0.05, 0.2)),
    "Exp3-Tensor, one-hot": (
        cell(3, 1, 5, 2),
        L.Exp3Tensor(0.02, 0.2),
        lambda s, _: R.Exp3Tensor(s, 0.02, 0.2),
    ),
    "Exp3-Tensor, paths": (
        skewed(jb.actions.Paths(jb.actions.grid_edges(2, 3), 0, 5)),
        L.Exp3Tensor(0.05, 0.2),
        lambda s, _: R.Exp3Tensor(s, 0.05, 0.2),
    ),
    "RealLinExp3": (SETS, L.RealLinExp3(0.05, 0.2), lambda s, _: R.RealLinExp3(s, 0.05, 0.2)),
    "ComBand": (SETS, L.ComBand(0.05, 0.2), lambda s, _: R.ComBand(s, 0.05, 0.2)),
    "NC-FTRL": (SETS, L.NCFTRL(0.2, 0.1), lambda s, _: R.NCFTRL(s, 0.2, 0.1)),
    "one per context": (
        SETS,
        L.OnePerContext(L.ComBand(0.1, 0.2)),
        lambda s, _: R.OnePerContext(s, lambda: R.ComBand(s, 0.1, 0.2)),
    ),
    "Uniform": (SETS, L.Uniform(), lambda s, _: R.Uniform(s)),
    "FTRL-LC": (ARMS, L.FTRLLC(0.1, 0.5, 0.2), lambda s, _: R.FTRLLC(s, T, 0.05, 0.02)),
    "the extension at m = 1": (
        ARMS,
        L.CombinatorialFTRLLC(0.03),
        lambda s, _: R.FTRLLC(s, T, 0.03, 0.03),
    ),
    "Adaptive-RealLinExp3": (ARMS, L.AdaptiveRealLinExp3(), lambda s, _: R.AdaptiveRealLinExp3(s)),
    "MWU-LC": (ARMS, L.MWULC(300), lambda s, _: R.MWULC(s, 300)),
    "MWU-LC, ball": (ARMS, L.MWULC(300, L.Ridge()), lambda s, _: R.MWULC(s, 300, R.BallRidge(s))),
    "MWU-LC, spanner": (
        ARMS,
        L.MWULC(300, L.Ridge("spanner")),
        lambda s, _: R.MWULC(s, 300, R.SpannerRidge(s, spanner())),
    ),
    "Corral": (
        ARMS,
        L.Corral(L.AdaptiveRealLinExp3(), scale=0.02, candidate=1),
        lambda s, _: R.Corral(s, T, R.AdaptiveRealLinExp3, 1, False, 0.02),
    ),
    "data-dependent Corral": (
        ARMS,
        L.DataDependentCorral(L.MWULC(300), c1=1, c2=1),
        lambda s, _: R.DataDependentCorral(s, T, lambda k: R.MWULC(k, 300), 0, c1=1, c2=1),
    ),
    "3 + 4 + 6": (ARMS, L.BoBWRealLinExp3("exclude", 0.003), printed_stack),
    "3 + 5 + 1": (ARMS, L.BoBWMWULC("exclude", 1, 300, 1, 0.1, L.Ridge()), data_dependent_stack),
    "LinUCB": (SETS, L.LinUCB(0.5, 2), lambda s, _: R.LinUCB(s, 0.5, 2)),
    "LinUCB, theory": (
        ARMS,
        L.LinUCB("theory"),
        lambda s, _: R.LinUCB(s, lambda t: 1 + (2 * np.log((1 + t) * T)) ** 0.5 / 2),
    ),
    "CombUCB1": (SETS, L.CombUCB1(0.3), lambda s, _: R.CombUCB1(s, 0.3 * np.ptp(bounds(SETS)))),
    "Exp3": (
        ARMS,
        L.Exp3(),
        lambda s, _: R.Exp3(s, (2 * np.log(3) / (3 * T)) ** 0.5, *bounds(ARMS)),
    ),
    "Tsallis-INF": (ARMS, L.TsallisINF(), lambda s, _: R.TsallisINF(s, *bounds(ARMS))),
}


def own_draws(memo, twin):
    """What the JAX learner drew, as its twin takes it."""
    if hasattr(memo, "point"):
        return {"point": memo.point}
    if memo is None:
        return {}
    proposal = getattr(twin, "corral", twin).arms[memo.proposal.action.argmax()]
    return {"heard": memo.heard, "proposal": proposal, **own_draws(memo.proposal.memo, None)}


@pytest.mark.parametrize("name", TWINS)
def test_matches_its_reference_round_by_round(name, float64):
    env, learner, make_twin = TWINS[name]
    steps = rounds_of(env, learner, T, seed=3)
    twin = make_twin(setting(env), int(steps[0][2].get("candidate", 0)))
    for shown, decision, traces in steps:
        row = int(shown.context.index)
        assert_allclose(decision.marginals, twin.marginals(row), atol=1e-6)
        if hasattr(twin, "q_low"):
            assert twin.q_low <= traces["q"] + 1e-12
        twin.update(row, decision.action, shown.losses, **own_draws(decision.memo, twin))
    if isinstance(learner, L.Epochs):
        assert traces["switches"] == twin.switches > 0


def test_ftrl_lc_reference_values(float64):
    env = jb.instances.stochastic()
    learner = L.FTRLLC().resolve(env.problem(100_000))
    first = rounds_of(env, L.FTRLLC(), 1, horizon=100_000)[0][2]
    assert_allclose(
        [learner._c1, 1 / first["eta"], first["gamma"]], [49.544374, 828.93063, 0.030103], rtol=1e-6
    )
    state = jb.testing.run_eagerly(env, L.FTRLLC(), horizon=100_000, rounds=1)[0].state
    assert_allclose(learner._c1 * state.growth[0], 84.577537)


def test_stability_constants_and_first_rate():
    two, three = (jb.instances.stochastic(K=K).problem(100_000) for K in (2, 3))
    assert_allclose(
        [L.AdaptiveRealLinExp3().stability(p) for p in (two, three)],
        [[3593.27, 8.3178], [12814.21, 19.775]],
        rtol=1e-4,
    )
    assert_allclose(
        [L.MWULC().stability(p) for p in (two, three)],
        [[1.1902e9, 5.9755e5], [2.8190e9, 1.1263e6]],
        rtol=1e-4,
    )
    assert_allclose(
        1 / rounds_of(jb.instances.stochastic(), L.MWULC(), 1)[0][2]["eta"], 1527.286, rtol=1e-5
    )


def test_epochs_switch_on_a_scripted_sequence():
    problem = ARMS.problem(7)  # c₂ ln T = 1.95, so the first epoch lasts at least 4 rounds
    learner = L.Epochs(L.Corral(L.AdaptiveRealLinExp3(), c2=1)).resolve(problem)
    fresh = learner.init(problem, jax.random.key(0))
    fresh = fresh._replace(corral=fresh.corral._replace(candidate=np.int32(0)))

    def step(state, arm):
        source = jb.kernels.randomness.source(np.uint32(0), 2, 1)
        round = L.Round(np.int32(1), ARMS.contexts.row(0), np.full(2, 0.3), source)
        action, memo = jax.nn.one_hot(arm, 3), learner.act(problem, state, round).memo
        state = learner.update(problem, state, round, L.Feedback(action, action, memo))
        return state, state

    states = jax.lax.scan(step, fresh, np.array([2, 1, 2, 1] + [0] * 8 + [0] * 10 + [2] * 10))[1]
    assert_array_equal(np.flatnonzero(np.diff(states.switches, prepend=0)) + 1, [4, 12, 32])
    assert_array_equal(states.corral.candidate[np.array([3, 11, 31])], [1, 0, 2])
    for reset, first in zip(
        *map(
            jax.tree.leaves,
            (states.corral._replace(candidate=None), fresh.corral._replace(candidate=None)),
        ),
        strict=True,
    ):
        assert_array_equal(reset[11], first)


def test_thompson_sampling_draws_from_its_posterior():
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[1.0, 1.0]]))
    actions = run(env, L.LinTS(0.7), 2, 4000, history=True).history.action.values[0]
    # After one loss of 1, the arm played is N(1/2, 0.7²/2), and the other N(0, 0.7²).
    assert_mean((actions[:, 0] * actions[:, 1]).sum(1), special.ndtr(-0.5 / (0.7 * 1.5**0.5)))


def test_one_per_context_tunes_each_copy_for_its_share():
    problem = SETS.problem(10_000)
    etas = L.OnePerContext(L.NCFTRL()).resolve(problem).hyperparameters()["eta"]
    assert_allclose(
        sorted(etas), sorted((np.log(2.5) / (2.5 * 10_000 * SETS.contexts.weights)) ** 0.5)
    )


def test_a_given_value_changes_no_other():
    problem = SETS.problem(10_000)
    assert L.CO2FTRL(eta=5.0).resolve(problem).gamma == L.CO2FTRL().resolve(problem).gamma


def test_schedules_give_each_round_its_rate():
    steps = rounds_of(
        ARMS, L.CO2FTRL(L.Schedule([1, 0.01, 0.04]), optax.linear_schedule(0.5, 0.1, 4)), 5
    )
    assert_allclose(
        [[traces["eta"], traces["gamma"]] for *_, traces in steps],
        [[1, 0.5], [0.1, 0.4], [0.01, 0.3], [0.02, 0.2], [0.04, 0.1]],
        rtol=1e-5,
    )


EVERY = {
    one.name: one
    for one in [
        L.CO2FTRL(),
        L.Exp3Tensor(),
        L.RealLinExp3(),
        L.ComBand(),
        L.NCFTRL(),
        L.OnePerContext(L.NCFTRL()),
        L.Uniform(),
        L.BestPolicy(),
        L.FTRLLC(0.1),
        L.CombinatorialFTRLLC(),
        L.AdaptiveRealLinExp3(),
        L.MWULC(100),
        L.BoBWRealLinExp3("exclude", 0.1),
        L.BoBWMWULC("all", 1, 100, 36, 6, L.Ridge()),
        L.LinUCB(),
        L.LinTS(),
        L.CombUCB1(),
        L.Exp3(),
        L.TsallisINF(),
    ]
}


@pytest.mark.parametrize(
    "name",
    quick_and_long(EVERY, "CO2-FTRL", "Exp3-Tensor", "NC-FTRL-OPC", "FTRL-LC", "LinTS"),
)
def test_protocol(name):
    """check_learner raises for any breach. The fast rollout must play what a plain scan does."""
    jb.testing.check_learner(EVERY[name], ARMS, horizon=40)
    fast = run(ARMS, EVERY[name], 40, 8, history=True, traces=True).history.action[0, 3]
    assert_array_equal(
        fast, [decision.action for _, decision, _ in rounds_of(ARMS, EVERY[name], 40, seed=3)]
    )


@pytest.mark.parametrize("name", [*EVERY, "MGR"])
def test_a_chunk_lowers_for_cuda_without_the_host(name):
    learner = EVERY.get(name, L.Exp3Tensor(estimator=jb.estimators.MGR()))
    problem = ARMS.problem(10)
    program, arrays = programs.split(Game(ARMS, problem, learner.resolve(problem)))
    chunk = jax.jit(lambda arrays, *rest: rollout.advance(program.game(arrays), *rest, stride=64))
    traced = chunk.trace(
        arrays,
        np.arange(256, dtype=np.uint32),
        programs.first_carry(program, 256),
        np.zeros(3, np.int32),
        np.int32(1),
    )
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text
    assert not re.search("callback|infeed|outfeed|stablehlo.send|lapack", text)
    assert all("HIGHEST" in line for line in text.splitlines() if "stablehlo.dot_general" in line)


@pytest.mark.long
def test_all_stay_finite_for_a_million_rounds():
    result = jb.simulate(ARMS, EVERY, horizon=10**6, seeds=16)
    assert np.isfinite(finals(result)).all()
