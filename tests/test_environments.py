"""Contexts and losses against their definitions, and regret against a sum over the history."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits import contexts, losses
from tests.helpers import L, assert_mean, finals, run, skewed, uniforms

RNG = np.random.default_rng(0)
A, B = RNG.uniform(-0.5, 0.5, (2, 2, 3))
STACK = RNG.uniform(-0.5, 0.5, (60, 2, 3))
DISTRIBUTIONS = {
    "weighted": lambda: contexts.Finite(RNG.normal(size=(5, 3)), [1, 2, 3, 4, 10]),
    "long": lambda: contexts.Finite(RNG.normal(size=(90, 2)), RNG.uniform(1, 5, 90)),
    "m-hot": lambda: contexts.MHot(5, 2),
    "ball": lambda: contexts.Ball(3),
    "line": lambda: contexts.Ball(1),
    "sphere": lambda: contexts.Sphere(4),
    "simplex": lambda: contexts.Simplex(3),
    "gaussian": lambda: contexts.TruncatedGaussian(3),
    "sampler": lambda: contexts.Sampler(
        lambda key: jax.random.uniform(key, (2,)), 2**0.5, samples=2_000_000
    ),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_contexts_know_their_moments(name):
    dist = DISTRIBUTIONS[name]()
    xs = np.asarray(
        jax.jit(jax.vmap(lambda u: dist.sample(u).x))(uniforms(50_000, dist.draws)), float
    )
    assert_mean(xs, dist.mean)
    assert_mean(xs[:, :, None] * xs[:, None], dist.covariance)
    assert 0.97 * dist.max_norm < np.linalg.norm(xs, axis=1).max() < 1.00001 * dist.max_norm
    assert_allclose(dist.smallest_eigenvalue, np.linalg.eigvalsh(dist.covariance)[0])


@pytest.mark.parametrize("radius", [0.8, 50])
def test_truncated_gaussian_matches_rejection_sampling(radius):
    dist, plain = contexts.TruncatedGaussian(2, 0.7, radius), 0.7 * RNG.normal(size=(40_000, 2))
    xs = jax.vmap(lambda u: dist.sample(u).x)(jnp.asarray(uniforms(40_000, 3)))
    assert stats.ks_2samp(xs[:, 0], plain[np.linalg.norm(plain, axis=1) <= radius, 0]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("process", "expected"),
    [
        (losses.Sequence([A, B, -A], repeat=True), [A, B, -A, A, B, -A]),
        (losses.Switching([A, B], after=[1, 4]), [A, B, B, B, A, A]),
        (losses.Switching([A, B], every=2), [A, A, B, B, A, A]),
        (losses.Drifting(A, B, over=2), [A, (A + B) / 2, B, B, B, B]),
        (
            losses.Drifting(A, B, over=2, repeat=True),
            [A, (A + B) / 2, B, (A + B) / 2, A, (A + B) / 2],
        ),
        (losses.Function(lambda t: A * t), [A * t for t in range(1, 7)]),
        (losses.Corrupted(A, A + [[3], [4]], budget=14), [A + [[3], [4]]] * 2 + [A] * 4),
    ],
)
def test_sequences_and_their_bounds(process, expected):
    assert_allclose([process.theta(None, jnp.int32(t)) for t in range(1, 7)], expected, atol=1e-6)
    assert_allclose(process.bounds(contexts.MHot(2, 1), 6).highest, np.max(expected), rtol=1e-6)


def reactive_thetas(xs, actions):
    thetas, recent = [], np.zeros((2, 3))
    for x, action in zip(xs, actions, strict=True):
        thetas.append(A + 2 * recent)
        recent += (np.outer(x, action) - recent) / 5
    return np.array(thetas)


PROCESSES = {
    "stationary": (losses.Linear(A, 0.3), lambda xs, actions: np.array([A] * 60)),
    "oblivious": (losses.Sequence(STACK, 0.3), lambda xs, actions: STACK),
    "adaptive": (losses.Reactive(A, 2, 0.3, memory=5), reactive_thetas),
}


@pytest.mark.parametrize("name", PROCESSES)
@pytest.mark.parametrize(
    "dist",
    [contexts.Finite([[1, 0], [0.5, -0.7], [1, 0], [-0.2, 0.4]], [1, 2, 3, 2]), contexts.Ball(2)],
    ids=["finite", "continuous"],
)
def test_regret_is_against_the_best_policy_so_far(dist, name):
    (process, true_thetas), table = PROCESSES[name], 1 - np.eye(3)
    result = run(
        jb.Environment(dist, jb.actions.MSets(3, 2), process),
        L.LinUCB(0.3),
        60,
        3,
        record=[1, 7, 33],
        history=True,
    )
    for seed in range(3):
        xs, actions, drawn = (
            result.history[key].values[0, seed].astype(float)
            for key in ("context", "action", "loss")
        )
        thetas = true_thetas(xs, actions)
        means = np.einsum("td,tdk->tk", xs, thetas)
        assert 0.25 < np.abs(drawn - means).max() <= 0.30001
        for i, t in enumerate(result.rounds):
            best = table[(xs[:t] @ thetas[:t].sum(0) @ table.T).argmin(1)]
            assert_allclose(
                result.regret[0, seed, i], (means[:t] * (actions[:t] - best)).sum(), atol=1e-4
            )
            assert_allclose(
                result.loss[0, seed, i], paid := (drawn[:t] * actions[:t]).sum(), atol=1e-4
            )
            if isinstance(dist, contexts.Finite):
                least = sum(
                    (drawn[:t][(xs[:t] == x).all(1)].sum(0) @ table.T).min()
                    for x in np.unique(xs, axis=0)
                )
                assert_allclose(result.hindsight_regret[0, seed, i], paid - least, atol=1e-4)
    assert (result.hindsight_regret is None) == isinstance(dist, contexts.Ball)


def test_an_adversary_sees_the_last_action():
    punish = losses.Adaptive(lambda t, past: past.last_action[None] + past.counts / 1000, bound=2)
    result = run(
        jb.Environment(contexts.MHot(1, 1), jb.actions.Arms(3), punish),
        L.Uniform(),
        30,
        history=True,
    )
    actions, drawn = result.history.action.values[0], result.history.loss.values[0]
    assert_allclose(drawn[:, 1:], (actions + actions.cumsum(1) / 1000)[:, :-1], atol=1e-6)


def test_random_instances_are_each_seeds_own():
    random = losses.RandomBernoulli(3, 4, 2, good=0.1, bad=0.8)
    env = jb.Environment(contexts.MHot(3, 2), jb.actions.MSets(4, 2), random)
    history = run(env, L.Uniform(), 4000, [5, 6], history=True).history.isel(learner=0)
    assert not np.array_equal(random.instance(5).means, random.instance(6).means)
    for seed in (5, 6):
        means, own = random.instance(seed).means, history.sel(seed=seed)
        assert_array_equal((means == 0.1).sum(1), 2)
        assert_mean(own.loss.values - own.context.values @ means, 0)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.long
def test_lower_bound_instances_cost_uniform_play_their_gaps(shared):
    semi = jb.instances.semi_bandit_lower_bound(3, 4, 500, epsilon=0.2, shared=shared)
    assert_mean(finals(run(semi, L.Uniform(), 500, 64))[0], 500 * 0.2 * 3 / 4)
    assert ((means := semi.losses.instance(1).means) == means[0]).all() == shared
    full = jb.instances.full_bandit_lower_bound(3, 6, 2, 500, shared)
    std = (192 + 96 * np.log(500)) ** -0.5
    epsilon, result = std * (3 * 2 * 6 / 2000) ** 0.5, run(full, L.Uniform(), 500, 64, history=True)
    assert_mean(finals(result)[0], 500 * 2 * epsilon * 2 / 3)
    drawn = result.history.loss.values[0]
    assert_allclose(np.ptp(drawn, axis=2), epsilon, rtol=1e-3)
    assert_allclose(drawn.max(2).std(), std, rtol=0.02)
    assert (np.ptp(drawn.argmin(2), axis=1) == 0).all() == shared


@pytest.mark.long
def test_regimes_report_their_quantities():
    kind, gap, corruption, best, second = jb.instances.stochastic().describe(30_000)
    assert (kind, gap, corruption, best) == ("stochastic", 0.5, 0, -7500)
    assert_allclose(second, 30_000 * (1 / 16 + 1 / 12), rtol=0.02)
    corrupted = jb.instances.corrupted(708).describe(5000)
    assert corrupted[:2] == ("corrupted", 0.5)
    assert_allclose(corrupted[2:4], [1001 * 0.5**0.5, 0.25 * (1001 - 3999)])
    assert jb.instances.late_bloomer(1000).describe(1000)[:4] == ("adversarial", None, None, -400)
    env = skewed(jb.actions.Explicit([[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 1]]))
    totals = np.sort(env.contexts.points @ env.losses.thetas[0] @ env.actions.listed().T)
    assert_allclose(env.describe(10).smallest_gap, (totals[:, 1] - totals[:, 0]).min(), rtol=1e-4)


@pytest.mark.parametrize(
    "dist", [contexts.MHot(3, 2), contexts.TruncatedGaussian(3, 1, 2)], ids=["finite", "continuous"]
)
@pytest.mark.long
def test_rescaling_meets_the_norm_assumptions_and_divides_the_regret(dist):
    env = jb.Environment(dist, jb.actions.Arms(2), losses.Bernoulli(RNG.uniform(size=(3, 2))))
    with pytest.warns(jb.AssumptionWarning, match="rescaled"):
        run(env, L.FTRLLC(), 2, 1)
    scaled = env.rescaled(200)
    assert L.FTRLLC().broken_assumptions(scaled.problem(200)) == []
    for metric in ("regret", "loss"):
        assert_allclose(
            finals(run(scaled, L.Uniform()), metric) * scaled.losses.loss_divisor,
            finals(run(env, L.Uniform()), metric),
            rtol=1e-4,
            atol=1e-4,
        )


def test_the_best_policy_has_no_regret_at_the_horizon():
    regret = run(jb.instances.switch(300, continuous=True), L.BestPolicy(), 300).regret[0]
    assert_array_equal(regret.sel(round=300), 0)
    assert (regret.sel(round=99) > 1).all()
