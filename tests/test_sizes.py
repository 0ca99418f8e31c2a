"""Large problems and few seeds take other paths through the engine, to the same numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits.actions import Arms, Explicit, MSets
from jaxbandits.contexts import ArmFeatures, Ball, Finite, MHot, Sphere
from jaxbandits.engine import choice, llvm
from jaxbandits.engine.llvm.rules import RULES
from jaxbandits.game import regret
from jaxbandits.kernels import played, randomness
from jaxbandits.runner import engines, executables
from jaxbandits.runner.study import Study
from tests.helpers import EVERY, L, finals, positive, quick_and_long, run, uniforms

S = jb.losses
RNG = np.random.default_rng(0)


def linear(d, actions, contexts=None, noise=None):
    theta = np.random.default_rng(0).uniform(-1, 1, (d, actions.K)) / d**0.5
    return jb.Environment(contexts or Sphere(d), actions, S.Linear(theta, noise or S.Gaussian(0.1)))


def kernel_of(env, learner):
    setup = Study(env, learner, 100, 1).jobs[0].setup
    return setup.engine("kernel", 0).executable.planned.lanes


def test_the_sizes_choose_the_layout():
    small, medium, large = (kernel_of(linear(d, Arms(6)), L.LinUCB()) for d in (2, 12, 150))
    assert [one.width(500) for one in (small, medium, large)] == [llvm.LANES(), llvm.LANES(), 1]
    assert [one.width(1) for one in (small, medium, large)] == [llvm.LANES(), 1, 1]


@pytest.mark.parametrize("d", [12, 150])
def test_a_seeds_bits_depend_on_neither_its_company_nor_the_workers(d):
    env = linear(d, Arms(6))
    many = run(env, L.LinUCB(), 60, 20, final_states=True, workers=1)
    few = run(env, L.LinUCB(), 60, [3, 17], final_states=True, workers=2)
    assert_array_equal(few.regret, many.regret[:, [3, 17]])
    for x, y in zip(*(jax.tree.leaves(one.final_states) for one in (few, many)), strict=True):
        assert_array_equal(x, y[np.array([3, 17])])


def test_threads_share_out_single_seeds():
    setup = Study(linear(150, Arms(6)), L.LinUCB(), 100, 4).jobs[0].setup
    demand = engines.Demand(4, 4, 4, 1e-5, None)
    assert setup.engine("kernel", 0).batch_size(demand) == 1


@pytest.mark.parametrize("name", quick_and_long(EVERY, "CO2-FTRL", "CombTS"))
def test_every_learner_has_the_same_bits_in_order_and_the_same_rounds_within_a_seed(name):
    setup = Study(positive(Arms(9), d=7), EVERY[name], 100, 1).jobs[0].setup
    kernel, seeds = (
        setup.engine("kernel", 0).executable.planned.lanes,
        np.arange(9, dtype=np.uint32),
    )
    data, shapes = setup.side_by_side([setup], [9]).data, setup.program.traces().start.shapes
    games = [engines._playing(kernel.in_layout(one), shapes, data, seeds) for one in llvm.Layout]
    carry, wrong = games[0].start(), 0
    for t in range(12):
        across, within, in_order = (one.advance(carry, np.array([t, t + 1])) for one in games)
        jax.tree.map(assert_array_equal, in_order, across)
        pairs = zip(*map(jax.tree.leaves, (within.carry, carry := across.carry)), strict=True)
        close = [np.isclose(x, y, 1e-3, 1e-4, True).reshape(-1, 9).all(0) for x, y in pairs]
        wrong += np.sum(~np.all(close, 0))
    assert wrong <= 2  # rounding may flip a tie


def test_a_layout_for_few_seeds_that_is_wrong_is_not_used(nothing_compiled, monkeypatch):
    class Mine(L.Wrapper):
        pass

    env, in_layout = linear(12, Arms(6)), llvm.Kernel.in_layout

    def spoilt(kernel, layout):
        function = in_layout(kernel, layout)
        if layout is llvm.Layout.IN_ORDER:
            call = function.__call__
            wrong = lambda _, *given: jax.tree.map(lambda x: x + 1, call(*given))  # noqa: E731
            function.__class__ = type("Wrong", (type(function),), {"__call__": wrong})
        return function

    monkeypatch.setattr(llvm.Kernel, "in_layout", spoilt)
    alone, among = (run(env, Mine(L.LinUCB()), 30, n, workers=1).regret for n in (1, 16))
    assert_array_equal(alone, among[:, :1])


def test_a_second_process_need_not_translate(nothing_compiled, monkeypatch):
    env = linear(3, Arms(4))
    first = run(env, L.LinUCB(), 30).regret
    executables.forget()
    monkeypatch.setattr(llvm.Kernel, "in_layout", None)
    assert_array_equal(run(env, L.LinUCB(), 30, engine="kernel").regret, first)


PLAYED = {
    "coins": jb.Environment(MHot(3, 2), Arms(70), S.Bernoulli(RNG.random((3, 70)))),
    "gaussian": linear(3, MSets(70, 3)),
    "student": linear(3, Arms(9), noise=S.StudentT(3)),
    "uneven": linear(3, Explicit(np.eye(20) + np.eye(20, k=5)), noise=0.5),
}


@pytest.mark.parametrize("name", quick_and_long(PLAYED, "coins", "uneven"))
def test_the_losses_drawn_alone_are_those_of_a_whole_draw(name):
    alone = run(PLAYED[name], L.Uniform(), 50, 5)
    whole = run(PLAYED[name], L.Uniform(), 50, 5, history=True, engine="xla").history
    paid = (whole["action"] * whole["loss"]).sum(["round", "sub_action"])
    assert_allclose(finals(alone, "loss"), paid, atol=1e-4)
    kept = run(PLAYED[name], L.Uniform(), 50, 5, history=True).history
    assert_allclose(kept["loss"], whole["loss"], 1e-4, 1e-5)


@pytest.mark.parametrize("ones", [(), (0,), (299,), (0, 7), (4, 5, 200)])
def test_updating_the_played_rows_is_updating_all(ones):
    def function(total, count, seen):
        return total + seen * total, count + (seen != 0)

    action = jnp.zeros(300).at[jnp.array(ones, int)].set(1)
    state, seen = (uniforms(300), jnp.arange(300)), action * (1 + jnp.arange(300))
    got = played.updated(function, state, action, 3, seen)
    jax.tree.map(assert_allclose, got, jax.vmap(function)(*state, seen))


@pytest.mark.parametrize("kind", quick_and_long([L.CombLinUCB, L.CWOFUL], L.CombLinUCB))
@pytest.mark.parametrize("ridge", [1.0, 1e-4])
def test_widths_kept_by_rank_one_stay_those_of_the_fit(kind, ridge):
    phi = RNG.normal(size=(80, 32)) / 6
    env = jb.Environment(ArmFeatures(phi), MSets(80, 2), S.Shared(phi[0], S.Gaussian(0.1)))
    ages = []
    for horizon in (9, 1000):
        (fit,) = run(
            env, kind(ridge=ridge), horizon, 6, final_states=True, engine="kernel"
        ).final_states.values()
        used = fit["kept.age"] < 1
        widths = np.square(phi @ fit["roots"][:, 0]).sum(2)
        assert_allclose(fit["kept.squared_widths"][used], widths[used], rtol=2e-5)
        assert_allclose(fit["kept.means"][used], (fit["thetas"][:, 0] @ phi.T)[used], atol=1e-5)
        ages += list(fit["kept.age"][used])
    assert max(ages) > 0.2


class Spectral(L.Learner):
    """Thompson sampling that keeps a decomposition, signs and all."""

    method: str
    feedback = "semi"

    def draws(self, problem):
        return 3

    def init(self, problem, key):
        return jnp.eye(3), jnp.eye(3), jnp.zeros(3)

    def act(self, problem, state, round):
        _, root, target = state
        theta = root @ (target @ root + round.uniforms - 0.5)
        return L.Decision(problem.actions.minimise(round.context.x @ theta))

    def update(self, problem, state, round, feedback):
        x = feedback.action @ round.context.x
        gram = state[0] + jnp.outer(x, x)
        if self.method == "qr":
            root = jnp.linalg.inv(jnp.linalg.qr(jnp.linalg.cholesky(gram).T)[1])
        else:
            sizes, axes = (
                jnp.linalg.eigh(gram) if self.method == "eigh" else jnp.linalg.svd(gram)[1::-1]
            )
            root = axes / jnp.sqrt(sizes)
        return gram, root, state[2] + x * feedback.loss.sum()


@pytest.mark.parametrize("method", quick_and_long(["eigh", "svd", "qr"], "eigh"))
def test_a_learner_that_decomposes_runs_on_the_kernel(method):
    env = jb.Environment(ArmFeatures(Sphere(3), 5), Arms(5), S.Shared([0.6, 0, -0.8], 0.1))
    result = run(env, Spectral(method), 300, final_states=True)
    assert result.runs[0].engine == "kernel"
    gram, root, _ = next(iter(result.final_states.values())).values()
    assert_allclose(root @ root.mT @ gram, np.tile(np.eye(3), (16, 1, 1)), atol=1e-4)


def test_a_broken_rule_is_caught_beside_eigenvectors(nothing_compiled, monkeypatch):
    env = jb.Environment(ArmFeatures(Sphere(3), 5), Arms(5), S.Shared([0.6, 0, -0.8], 0.1))
    monkeypatch.setitem(RULES, "sqrt", RULES["abs"])
    with pytest.raises(choice.Mismatch):
        run(env, Spectral("eigh"), 5, engine="kernel")


def test_hashed_words_are_independent_across_places_and_keys():
    keys = jnp.asarray(uniforms(4000, 2))
    near = keys.at[:, 0].set(keys[0, 0]), keys.at[:, 1].set(keys[0, 1])
    for few in (keys, *near):
        words = np.asarray(
            jax.vmap(randomness.hashed, (0, None))(few, jnp.arange(256, dtype=jnp.uint32))
        )
        for part in (words >> 27, words >> 8 & 31, words & 31):
            for a, b in (
                (part[:, ::2], part[:, 1::2]),
                (part[:, :128], part[:, 128:]),
                (part[::2], part[1::2]),
            ):
                assert (
                    stats.chisquare(np.bincount((32 * a + b).ravel(), minlength=1024)).pvalue > 1e-4
                )


def test_normal_pairs_are_those_of_box_and_muller():
    words = RNG.integers(2**32, size=(2, 200_000), dtype=np.uint32)
    words[:, :4] = [[0, 0, 2**32 - 1, 2**32 - 1], [0, 2**32 - 1, 0, 2**32 - 1]]
    pairs, (u, v) = (
        np.asarray(randomness.normal_pairs(*map(jnp.asarray, words))),
        (words >> 8) / 2**24,
    )
    exact = np.sqrt(2**-24 - 2 * np.log1p(-u)) * np.exp(
        1j * np.pi * (v + 2**-25 - 0.5 + words[1] % 2)
    )
    assert_allclose(pairs, [exact.real, exact.imag], atol=3e-6)
    assert stats.kstest(pairs.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("kind", [Sphere, Ball])
def test_fresh_arms_are_independent_and_isotropic(kind):
    x = np.asarray(jax.vmap(ArmFeatures(kind(3), 5).sample)(uniforms(40_000, 2)).x, float)
    lengths = np.linalg.norm(x, axis=2, keepdims=True)
    for column in (x / lengths).reshape(-1, 15).T:  # uniform, as Archimedes found
        assert stats.kstest(column, "uniform", (-1, 2)).pvalue > 1e-4
    assert abs(np.corrcoef(x.reshape(-1, 15).T) - np.eye(15)).max() < 0.025
    assert abs(np.corrcoef(np.square(x[:, :, 0]).T) - np.eye(5)).max() < 0.025
    if kind is Ball:
        assert stats.kstest(lengths.ravel() ** 3, "uniform").pvalue > 1e-3
    else:
        assert_allclose(lengths, 1, 1e-6)


ROWS = Finite(RNG.dirichlet(np.ones(2), 1500))


def test_hindsight_regret_on_many_contexts_must_be_asked_for(tmp_path):
    env = linear(2, Arms(3), ROWS)
    plain = run(env, L.Uniform(), 40, 3, store=tmp_path)
    asked = run(env.replace(hindsight=True), L.Uniform(), 40, 3, store=tmp_path, history=True)
    with pytest.raises(ValueError, match="hindsight=True"):
        plain.summary("hindsight_regret")
    assert_allclose(asked.loss, plain.loss, atol=1e-6)
    stored = run(env.replace(hindsight=True), L.Uniform(), 40, 3, store=tmp_path)
    assert_array_equal(stored.hindsight_regret, asked.hindsight_regret)
    by_name = jb.expected_regret(env, L.Uniform(), horizon=40, seeds=3, metric="hindsight_regret")
    assert_allclose(by_name, finals(asked, "hindsight_regret").mean(), rtol=1e-5)
    with pytest.raises(TypeError, match="hindsight"):
        env.replace(hindsight="yes")
    with pytest.raises(ValueError, match="hindsight=True needs"):
        env.replace(hindsight=True, available=0.5)


def test_a_search_turns_on_the_hindsight_regret_that_it_names():
    env = jb.instances.bernoulli_arms(np.linspace(0.1, 0.9, 70))
    sizes = {"segments": 1, "generations": 1, "candidates": 4, "seeds": 2, "test_seeds": 2}
    found = jb.worst_case(env, L.Uniform(), horizon=9, metric="hindsight_regret", **sizes)
    assert_allclose(found.regret, finals(found.result, "hindsight_regret").mean())


def test_two_passes_over_many_contexts_give_the_regret_of_their_sums(monkeypatch):
    env = jb.Environment(ROWS, Arms(3), S.Switching(RNG.random((2, 2, 3)), after=25))
    in_two = run(env, L.LinUCB(), 90, 3)
    assert Study(env, L.LinUCB(), 90, 3).jobs[0].first_pass is not None
    monkeypatch.setattr(regret, "_MANY_CONTEXTS", 2000)
    assert Study(env, L.LinUCB(), 90, 3).jobs[0].first_pass is None
    assert_allclose(in_two.regret, run(env, L.LinUCB(), 90, 3).regret, atol=1e-4)


@pytest.mark.parametrize(("K", "m"), [(7, 1), (7, 3), (8, 4), (5, 5)])
def test_the_plays_of_a_cover_are_counted_without_listing_it(K, m):
    count, plays = (actions := MSets(K, m)).cover_plays()
    assert count == len(actions.cover())
    assert_array_equal(plays, actions.cover().sum(0))
