"""One θ for all sub-actions, each with a vector of its own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from benchmarks import numpy_rivals, rivals
from jaxbandits import reference as R
from jaxbandits.actions import Arms, MSets, Paths, Product, grid_edges
from jaxbandits.contexts import ArmFeatures, Ball, MHot, Sphere
from tests.helpers import L, assert_mean, assert_same_dist, finals, quick_and_long, run, tabled

S = jb.losses
THETA, OTHER = np.array([0.6, -0.8, 0]), np.array([-0.3, 0.1, 0.9])
TABLES = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 7, 3))
T = 30
ROUNDS = np.arange(1, T + 1)[:, None]
CASES = {  # the contexts, the actions, the losses, and θ in each round
    "one table": (ArmFeatures(TABLES[0]), MSets(7, 3), S.Shared(THETA), THETA),
    "switching": (
        ArmFeatures(TABLES[[0, 1, 2, 1]]),
        Paths(grid_edges(2, 3), 0, 5),
        S.Switching([THETA, OTHER], after=10),
        np.where(ROUNDS > 10, OTHER, THETA),
    ),
    "drifting": (
        ArmFeatures(Ball(3), 7),
        Product([3, 4]),
        S.Drifting(THETA, OTHER, over=T),
        THETA + (ROUNDS - 1) / T * (OTHER - THETA),
    ),
    "corrupted": (
        ArmFeatures(Sphere(3), 7, fresh=False),
        Arms(7),
        S.Corrupted(THETA, -THETA, budget=8),
        np.where(ROUNDS > 4, THETA, -THETA),
    ),
    "a function": (
        ArmFeatures(TABLES),
        Arms(7),
        S.Function(lambda t: jnp.sin(t) * THETA),
        np.sin(ROUNDS) * THETA,
    ),
    "a sequence": (
        ArmFeatures(TABLES),
        Arms(7),
        S.Sequence(np.cos(ROUNDS) * THETA),
        np.cos(ROUNDS) * THETA,
    ),
}


@pytest.mark.parametrize("name", quick_and_long(CASES, "switching", "drifting"))
def test_losses_and_regrets_are_those_of_the_history(name):
    *parts, thetas = CASES[name]
    env, thetas = jb.Environment(*parts), np.broadcast_to(thetas, (T, 3))
    result = run(env, L.Uniform(), T, 4, history=True, record=3)
    history, listed = result.history.isel(learner=0), env.actions.listed()
    assert history.context.dims == ("seed", "round", "sub_action", "feature")
    features, actions = history.context.values, history.action.values
    means = np.einsum("stkd,td->stk", features, thetas)
    assert_allclose(history.loss, means, atol=1e-6)
    bounds = env.problem(T).bounds
    assert bounds.lowest - 1e-6 <= means.min()
    assert means.max() <= bounds.highest + 1e-6

    paid = (means * actions).sum(2)
    dynamic = (paid - (means @ listed.T).min(2)).cumsum(1)[:, result.rounds - 1]
    assert_allclose(result.dynamic_regret[0], dynamic, atol=1e-4)
    for i, t in enumerate(result.rounds):
        best = listed[(features[:, :t] @ thetas[:t].sum(0) @ listed.T).argmin(2)]
        regret = (paid[:, :t] - (means[:, :t] * best).sum(2)).sum(1)
        assert_allclose(result.regret[0, :, i], regret, atol=1e-4)


class Greedy(L.Learner):
    feedback = "semi"

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(round.context.features @ THETA))

    def update(self, problem, state, round, feedback):
        return state


class GreedyInNumPy:
    def __init__(self, problem, rng):
        pass

    def act(self, features):
        return int(np.argmin(features @ THETA))

    def update(self, features, action, loss):
        assert_allclose(loss, action * (features @ THETA), atol=1e-6)


@pytest.mark.long
def test_learners_of_ones_own_read_the_features():
    env = jb.Environment(ArmFeatures(Sphere(3), K=6), Arms(6), S.Shared(THETA))
    result = run(env, [Greedy(), L.FromNumPy(GreedyInNumPy)], 20, 3)
    assert not result.errors
    assert_array_equal(finals(result), 0)


@pytest.mark.long
def test_draws_are_independent_and_kept_only_if_asked():
    def drawn(contexts, losses=S.Shared(THETA)):  # noqa: B008
        env = jb.Environment(contexts, Arms(7), losses)
        return run(env, L.Uniform(), 2, 4000, history=True).history.isel(learner=0)

    fresh = drawn(ArmFeatures(Sphere(3), 7)).context.values.reshape(4000, -1)
    assert_mean(fresh[:, :, None] * fresh[:, None], np.eye(42) / 3)
    kept = drawn(ArmFeatures(Sphere(3), 7, fresh=False), S.Shared(Ball(3)))
    assert_array_equal(kept.context[:, 0], kept.context[:, 1])
    assert_mean(kept.context.values[:, 0] ** 2, 1 / 3)
    thetas = np.linalg.pinv(kept.context.values[:, 0]) @ kept.loss.values[:, 1, :, None]
    assert_mean(thetas * thetas.mT, np.eye(3) / 5)
    tables = drawn(ArmFeatures(TABLES)).context.values[:, 0, None]
    assert_mean(np.isclose(tables, TABLES).all((2, 3)), 1 / 3)


@pytest.mark.long
def test_the_block_embedding_written_out_as_arm_features_gives_the_same_distribution():
    theta, points = (
        np.random.default_rng(0).uniform(-0.5, 0.5, (2, 3)),
        np.array([[1, 0], [0.6, 0.8]]),
    )
    usual = jb.Environment(jb.contexts.Finite(points), Arms(3), S.Linear(theta, 0.3))
    tables = [np.kron(np.eye(3), x) for x in points]
    written = jb.Environment(ArmFeatures(tables), Arms(3), S.Shared(theta.T.ravel(), 0.3))
    learners = [
        L.CombLinUCB(),
        L.CombLinTS(),
        L.CWOFUL(),
        L.DiscountedLinUCB(),
        L.SquareCB(),
        L.RobustLinExp3(0.05, 0.1),
    ]
    results = [run(env, learners, 300, 2000, record=3).regret.values for env in (usual, written)]
    for one, other in zip(*results, strict=True):
        assert_same_dist(one, other)


def sphere_arms(K=100):
    losses = S.Shared(np.ones(5) / 5**0.5, noise=S.Gaussian(0.1))
    return jb.Environment(ArmFeatures(Sphere(5), K=K), Arms(K), losses)


def test_regret_on_the_sphere_grows_slowly():
    table = run(sphere_arms(), [L.CombLinUCB(), L.CombLinTS()], 2000, 16).summary()
    assert (table.exponent <= 0.6).all()
    assert (table["mean"] < 15).all()


@pytest.mark.long
@pytest.mark.parametrize("name", ["CombLinUCB", "CombLinTS"])
def test_on_the_sphere_it_agrees_with_a_plain_loop(name):
    horizon, theta, rng = 400, np.ones(5) / 5**0.5, np.random.default_rng(0)

    def one_seed():
        gram, target = np.eye(5) * (1 if name == "CombLinUCB" else 0.01 * 5), np.zeros(5)
        for n in range(horizon):
            arms = rng.normal(size=(100, 5))
            arms /= np.linalg.norm(arms, axis=1, keepdims=True)
            inverse = np.linalg.inv(gram)
            if name == "CombLinUCB":
                beta = 1 + 0.1 * np.sqrt(2 * np.log(horizon) + 5 * np.log(1 + n / 5))
                costs = arms @ inverse @ target - beta * np.sqrt((arms @ inverse * arms).sum(1))
            else:
                costs = arms @ rng.multivariate_normal(inverse @ target, 0.01 * inverse)
            arm = arms[costs.argmin()]
            gram += np.outer(arm, arm)
            target += arm * (arm @ theta + rng.normal(0, 0.1))
            yield arm @ theta - (arms @ theta).min()

    loop = np.array([np.cumsum(list(one_seed()))[99::100] for _ in range(300)])
    ours = run(sphere_arms(), getattr(L, name)(), horizon, 300, record=4).regret[0]
    assert_same_dist(ours, loop, sigmas=4)


@pytest.mark.long
@pytest.mark.parametrize("name", numpy_rivals.TWINS)
def test_the_benchmark_times_the_same_algorithm_in_numpy(name):
    for env, draw in rivals.problems(1000).values():
        learner = getattr(L, name)().resolve(env.problem(200))
        theirs = numpy_rivals.run(learner, draw, rivals.NOISE, 200, 1000)
        ours = finals(run(env, learner, 200, 1000))[0]
        assert ours.mean() == pytest.approx(theirs.mean(), abs=5 * (2 * ours.var() / 1000) ** 0.5)


@pytest.mark.long
def test_thompson_draws_on_sets_have_the_distribution_of_the_reference():
    env, rng = tabled(MSets(6, 2), noise=1.0), np.random.default_rng(0)
    tables, listed = env.contexts.features, env.actions.listed()

    def one_seed():
        twin = R.CombLinTS(R.Setting.of_tables(tables, listed), 0.5, 0.7)
        for context in rng.integers(len(tables), size=20):
            means, action = tables[context] @ env.losses.vector, twin.sample(context, rng)
            twin.update(context, action, means + rng.uniform(-1, 1, 6))
            yield means @ action - (listed @ means).min()

    loop = np.array([np.cumsum(list(one_seed())) for _ in range(2000)])
    assert_same_dist(run(env, L.CombLinTS(0.5, 0.7), 20, 2000).regret[0], loop)


@pytest.mark.long
def test_a_reactive_adversary_punishes_the_vectors_played_within_its_bounds():
    env = jb.Environment(
        ArmFeatures(np.abs(TABLES[0])), MSets(7, 3), S.Reactive(THETA, 2, memory=4)
    )
    history = run(env, L.Uniform(), T, 1, history=True).history.isel(learner=0, seed=0)
    recent, bounds = np.zeros(3), env.problem(T).bounds
    for action, losses in zip(history.action.values, history.loss.values, strict=True):
        assert_allclose(losses, np.abs(TABLES[0]) @ (THETA + 2 * recent), atol=1e-5)
        assert bounds.lowest <= losses.min()
        assert losses.max() <= bounds.highest
        recent += (action @ np.abs(TABLES[0]) - recent) / 4


@pytest.mark.long
@pytest.mark.parametrize("features", [(4 * TABLES,), (jb.contexts.TruncatedGaussian(3, 1, 3), 7)])
def test_rescaling_divides_the_regret(features):
    env = jb.Environment(ArmFeatures(*features), Arms(7), S.Shared(3 * THETA, 0.5))
    small = env.rescaled(T)
    assert small.contexts.max_norm == pytest.approx(1)
    regrets = [finals(run(one, L.Uniform(), T, 4)) for one in (env, small)]
    assert_allclose(regrets[1] * small.losses.loss_divisor, regrets[0], rtol=1e-4)


@pytest.mark.long
def test_the_regime_of_a_corrupted_theta():
    env = jb.Environment(ArmFeatures(TABLES), Arms(7), S.Corrupted(THETA, -THETA, budget=8))
    regime = env.describe(T)
    assert (regime.kind, regime.corruption) == ("corrupted", pytest.approx(8))
    assert regime.smallest_gap == pytest.approx(np.diff(np.sort(TABLES @ THETA))[:, 0].min(), 1e-4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (L.CombLinUCB, "scale", 1.0),
        (L.CombLinTS, "noise", 0.5),
        (L.CWOFUL, "budget", 5.0),
        (L.DiscountedLinUCB, "discount", 0.5),
        (L.SquareCB, "ridge", 5.0),
        (L.RobustLinExp3, "eta", 0.01),
    ],
)
def test_a_gradient_agrees_with_a_grid(kind, name, value):
    env, options = tabled(Arms(4)), {"horizon": 200, "seeds": 2000}
    slope = jax.grad(lambda x: jb.expected_regret(env, kind(**{name: x}), **options))(value)
    ends = jb.grid(kind(), **{name: value * np.exp([-0.2, 0.2])})
    low, high = jb.simulate(env, ends, **options).summary()["mean"]
    assert slope * value == pytest.approx((high - low) / 0.4, rel=0.1)


def test_learners_that_cannot_use_features_name_one_that_can(compiles):
    env = tabled(Arms(4))
    for learner in (L.CO2FTRL(), L.LinUCB(), L.BoBWRealLinExp3(), L.OnePerContext(L.Exp3())):
        for play in (jb.simulate, jb.expected_regret):
            with pytest.raises(ValueError, match="cannot use arm features. Use CombLinUCB"):
                play(env, learner, horizon=10, seeds=1)
    assert not compiles
    with pytest.warns(jb.AssumptionWarning, match="ignores the arm features.*CombLinUCB"):
        run(env, L.Exp3(), 10, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ArmFeatures([[1, np.nan]]), r"features must be finite, but features\[0, 1\]"),
        (lambda: ArmFeatures([1, 2]), r"\[K, d\] or \[C, K, d\]"),
        (lambda: ArmFeatures(Sphere(3)), "K must say how many"),
        (lambda: ArmFeatures(Sphere(3), 10**6), "past the limit"),
        (lambda: ArmFeatures(TABLES, K=3), "Leave K out"),
        (lambda: ArmFeatures(0 * TABLES), "all zero"),
        (lambda: S.Shared([1, np.inf]), "theta must be finite"),
        (lambda: jb.Environment(ArmFeatures(TABLES), Arms(7), S.Shared([1, 2])), "length d = 3"),
        (lambda: jb.Environment(ArmFeatures(TABLES), Arms(3), S.Shared(THETA)), "vectors for 7"),
        (lambda: jb.Environment(ArmFeatures(TABLES), Arms(7), S.Linear(TABLES[0].T)), "Use Shared"),
        (
            lambda: jb.Environment(ArmFeatures(TABLES), Arms(7), S.RandomBernoulli(3, 7, 1)),
            "Use Shared",
        ),
        (lambda: jb.Environment(MHot(3, 1), Arms(7), S.Shared(THETA)), "give jb.contexts.ArmF"),
        (lambda: jb.Environment(MHot(3, 1), Arms(7), S.Drifting(THETA, OTHER, 5)), "ArmFeatures"),
        (lambda: L.DiscountedLinUCB(1.5), "discount must lie in"),
        (lambda: L.CombLinUCB(delta=0), "delta must be above 0"),
        (lambda: run(tabled(MSets(4, 2)), L.SquareCB()), "one of K arms.*CombLinUCB"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.long
def test_tie_breakers_and_not_rounding_choose_among_unit_vectors():
    env = sphere_arms(20)
    kernel, xla = (
        run(env, L.CombLinUCB(), 1, 64, history=True, engine=one).history.action
        for one in ("kernel", "xla")
    )
    assert_array_equal(kernel, xla)


@pytest.mark.long
def test_forgetting_nothing_survives_large_dependent_features():
    table = 100 * np.array([[1, 0, 1], [0, 1, 1], [0.6, 0.6, 1.2]])
    env = jb.Environment(ArmFeatures(table), Arms(3), S.Shared([0.005, -0.003, 0], 0.1))
    result = run(env, [L.DiscountedLinUCB(1.0), L.CombLinUCB()], 20_000, 8)
    assert [one.precision for one in result.runs] == ["float64", "float32"]
    with pytest.raises(ValueError, match="ridge of 1e-09 is lost in rounding"):
        run(env, L.DiscountedLinUCB(1.0, ridge=1e-9), 20_000, 8)
    assert finals(result).max() < 10


@pytest.mark.long
def test_the_slope_in_a_discount_is_taken_near_it():
    losses = S.Switching([[1, 0], [0, 1]], every=1000, noise=0.5)
    env = jb.Environment(ArmFeatures(np.eye(2)), Arms(2), losses)

    def regret(discount):
        return jb.expected_regret(env, L.DiscountedLinUCB(discount), horizon=4000, seeds=256)

    slope = float(regret(0.955) - regret(0.945)) / 0.01
    assert float(jax.grad(regret)(0.95)) == pytest.approx(slope, rel=0.2)


@pytest.mark.parametrize(
    "losses", [S.Table(np.ones((1, 9))), S.Adaptive(lambda t, past: jnp.ones((1, 9)))]
)
def test_the_default_norm_bounds_theta_over_all_blocks(losses):
    problem = jb.Environment(MHot(1, 1), Arms(9), losses).problem(10)
    assert L.CombLinUCB().resolve(problem).norm == pytest.approx(3)
