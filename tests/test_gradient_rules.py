"""Each gradient rule against an enumerated game, and which rule a parameter gets."""

import dataclasses
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import jaxbandits as jb
from benchmarks import gradients as benchmark
from benchmarks.parts import every_kind
from jaxbandits.actions.distributions import Mixture
from jaxbandits.gradients import CVaR, estimate, risks, rollouts, rule_for
from tests.helpers import L, finals, quick_and_long, run

A, long = jb.actions, pytest.mark.long
MEANS, T = np.array([0.3, 0.7]), 4
ARMS = jb.instances.bernoulli_arms(MEANS)
MEASURED = ARMS.replace(
    metrics={
        "last": jb.metrics.Last(lambda step: step.action[1]),
        "gain": jb.metrics.Sum(lambda step: 1 - step.losses @ step.action, higher_is_better=True),
        "doubt": jb.metrics.Sum(lambda step: step.decision.marginals.prod()),
    }
)


class Leaning(L.Learner):
    """A softmax of scores that start at `first`, fade, and fall with each loss."""

    first: jax.Array = eqx.field(default_factory=lambda: jnp.array([-0.3, 0.0]))
    rate: float = 1.5
    fade: float = 0.8
    feedback = "semi"
    handles_delay = True

    def init(self, problem, key):
        return self.first

    def probabilities(self, state, round):
        weights = jnp.exp(state) * round.available
        return weights / weights.sum()

    def act(self, problem, state, round):
        p = self.probabilities(state, round)
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] >= p[0]), 2), p)

    def update(self, problem, state, round, feedback):
        return self.fade * state - self.rate * feedback.loss


def paths(first, rate, fade):
    """Every path's probability, with its actions and losses."""
    for actions, losses in itertools.product(*[list(itertools.product((0, 1), repeat=T))] * 2):
        scores, probability = np.array(first), 1.0
        for arm, loss in zip(actions, losses, strict=True):
            probability *= scipy.special.softmax(scores)[arm]
            probability *= MEANS[arm] if loss else 1 - MEANS[arm]
            scores = fade * scores - rate * loss * np.eye(2)[arm]
        yield probability, np.array(actions), np.array(losses)


def mean(p, values):
    return p @ values


def worst_quarter(p, values):
    order = np.argsort(-values)
    return np.diff(np.minimum(np.cumsum(p[order]), 0.25), prepend=0) @ values[order] / 0.25


def exact(metric, statistic=mean):
    """The gradient in `first`, and in the logarithms of `rate` and `fade`."""

    def objective(x):
        each = [(p, metric(*rest)) for p, *rest in paths(x[:2], *np.exp(x[2:]))]
        return statistic(*np.array(each).T)

    return scipy.optimize.approx_fprime([-0.3, 0, np.log(1.5), np.log(0.8)], objective, 1e-7)


def regret(actions, losses):
    return 0.4 * actions.sum()


OBJECTIVES = {
    "regret": ({}, regret, mean),
    "loss": ({"metric": "loss"}, lambda actions, losses: losses.sum(), mean),
    "a sum": ({"metric": "gain"}, lambda actions, losses: T - losses.sum(), mean),
    "no sum": ({"metric": "last"}, lambda actions, losses: actions[-1], mean),
    "CVaR": ({"risk": CVaR(0.75)}, regret, worst_quarter),
    "CVaR of a gain": (
        {"risk": CVaR(0.75), "metric": "gain"},
        lambda actions, losses: T - losses.sum(),
        lambda p, values: -worst_quarter(p, -values),
    ),
    "variance": ({"risk": jnp.var}, regret, lambda p, x: p @ x**2 - (p @ x) ** 2),
    "exceedance": ({"risk": lambda x: (x > 1).mean()}, regret, lambda p, x: p @ (x > 1)),
}


def assert_within_errors(table, expected, other_errors=0):
    errors = np.hypot(table.standard_error, other_errors)
    assert (np.abs(table.gradient - expected) <= 4 * errors).all(), (table, expected)
    assert (np.abs(expected) > 6 * errors).any(), (table, expected)  # or the test is blind


@pytest.mark.parametrize("objective", quick_and_long(OBJECTIVES, "regret", "CVaR", "variance"))
@pytest.mark.parametrize("rule", ["score", "differences", "directions"])
def test_each_rule_gives_the_gradient_of_an_enumerated_game(rule, objective):
    options, *truth = OBJECTIVES[objective]
    names, seeds = ["first", "rate", "fade"], 1_000_000 if rule == "directions" else 100_000
    table = estimate(MEASURED, Leaning(), names, horizon=T, seeds=seeds, rule=rule, **options)
    table = table.loc[["first[0]", "first[1]", "rate", "fade"]]
    assert table.scale.tolist() == ["linear", "linear", "log", "log"]
    assert (table.rule == rule).all()
    assert_within_errors(table, exact(*truth))


@pytest.mark.parametrize("rule", ["tangent", "score", "differences", "directions"])
def test_each_rule_gives_the_gradient_of_an_importance_weighted_learner(rule):
    """The tangent is exact but for third moments, which a small η keeps small."""

    def expected(logs, sums=(0.0, 0.0), left=6):
        eta, gamma = np.exp(logs)
        p = (1 - gamma) * scipy.special.softmax(-eta * np.array(sums)) + gamma / 2
        later = 0
        for arm, loss in itertools.product((0, 1), (0, 1)) if left > 1 else ():
            weight = p[arm] * (MEANS[arm] if loss else 1 - MEANS[arm])
            later += weight * expected(logs, sums + loss / p[arm] * np.eye(2)[arm], left - 1)
        return 0.4 * p[1] + later

    table = estimate(
        ARMS, L.NCFTRL(0.05, 0.2), ["eta", "gamma"], horizon=6, seeds=50_000, rule=rule
    )
    assert_within_errors(table, scipy.optimize.approx_fprime(np.log([0.05, 0.2]), expected, 1e-6))


@pytest.mark.parametrize("rule", ["score", "differences", "directions"])
@pytest.mark.parametrize("objective", quick_and_long(["regret", "CVaR", "variance"], "regret"))
def test_jax_gets_the_same_gradient_under_every_transformation(rule, objective):
    options = {"horizon": 12, "seeds": 40, "rule": rule} | OBJECTIVES[objective][0]
    both = jax.value_and_grad(lambda rate: jb.expected_regret(ARMS, Leaning(rate=rate), **options))
    value, slope = both(1.5)
    assert_allclose(value, jb.expected_regret(ARMS, Leaning(), **options), rtol=1e-6)
    assert_allclose(1.5 * slope, estimate(ARMS, Leaning(), ["rate"], **options).gradient, rtol=1e-3)
    mapped = np.array(jax.jit(jax.vmap(both))(jnp.array([1.0, 1.5])))
    assert_allclose(mapped[:, 1], [value, slope], rtol=1e-3)


def changing(t):
    return jnp.array([[0.3, 0.7]]) * (1 + (t > 5))


GAMES = {
    "delay": (ARMS.replace(delay=2), None),
    "sleep": (ARMS.replace(available=[0.7, 0.6]), None),
    "switching cost": (ARMS.replace(cost=jb.costs.Switching(0.5)), None),
    "stop": (ARMS.replace(stop=lambda metrics: metrics["loss"] >= 3), None),
    "stopping time": (ARMS.replace(stop=lambda metrics: metrics["loss"] >= 4), "stopping_time"),
    "adaptive": (ARMS.replace(losses=jb.losses.Reactive([[0.1, 0.6]], memory=3)), None),
    "changing": (ARMS.replace(losses=jb.losses.Function(changing)), None),
    "hindsight": (ARMS, "hindsight_regret"),
    "two passes": (
        ARMS.replace(
            contexts=jb.contexts.Simplex(2),
            losses=jb.losses.Drifting([[0, 1], [0.2, 0.5]], [[0, 0.2], [0, 1]], 9),
        ),
        None,
    ),
}


@pytest.mark.parametrize("name", quick_and_long(GAMES, "delay", "stop"))
def test_the_score_agrees_with_differences_in_every_kind_of_game(name):
    env, metric = GAMES[name]
    options = {"horizon": 10**6 if metric == "stopping_time" else 12, "metric": metric}
    score, differences = (
        estimate(env, Leaning(), ["first", "rate"], seeds=seeds, rule=rule, **options)
        for rule, seeds in (("auto", 20_000), ("differences", 200_000))
    )
    assert (score.rule == "score").all()
    assert_within_errors(score, differences.gradient, differences.standard_error)


SETS = {
    "pairs": A.MSets(5, 2),
    "many subsets": A.MSets(11, 5),
    "product": A.Product([2, 3]),
    "paths": A.Paths(A.grid_edges(3, 3), 0, 8),
    "trees": A.SpanningTrees([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]),
    "explicit": A.Explicit([[1, 0, 1], [0, 1, 0], [1, 1, 0]]),
}


@pytest.mark.parametrize("name", SETS)
def test_log_probabilities_give_a_distribution_with_the_right_moments(name):
    actions = SETS[name]
    weighted = actions.exponential_weights(jnp.sin(jnp.arange(actions.K) + 1.0), 1.0)
    each = [weighted, actions.uniform(), Mixture(weighted, actions.uniform(), jnp.asarray(0.3))]
    if actions.offers("with_marginals"):
        each.append(actions.with_marginals(weighted.mean()))
    for one in each:
        p = np.exp(jax.vmap(one.log_probability)(table := jnp.asarray(actions.listed())))
        assert_allclose(p.sum(), 1, atol=1e-4)
        assert_allclose((table.T * p) @ table, one.second_moment(), atol=1e-4)


class Weighing(L.Learner):
    rate: float = 0.7
    feedback = "semi"

    def init(self, problem, key):
        return jnp.cos(jnp.arange(problem.actions.K) + 1.0) / 3

    def policy(self, actions, state):
        return actions.exponential_weights(state, self.rate)

    def act(self, problem, state, round):
        policy = self.policy(problem.actions, state)
        return L.Decision(policy.sample(round.uniforms), policy.mean())

    def update(self, problem, state, round, feedback):
        return state + feedback.loss - feedback.action / 2


class Projecting(Weighing):
    def policy(self, actions, state):
        return actions.entropic_projection(state, self.rate)


class Ranking(Weighing):
    """Draws two sub-actions in turn, by Gumbel's trick."""

    def act(self, problem, state, round):
        logits = -self.rate * state
        one, other = jax.lax.top_k(logits + jax.random.gumbel(round.key, state.shape), 2)[1]
        second = jax.nn.log_softmax(logits - 1e9 * jax.nn.one_hot(one, len(state)))[other]
        action = jnp.zeros_like(state).at[jnp.array([one, other])].set(1)
        return L.Decision(action, log_probability=jax.nn.log_softmax(logits)[one] + second)


ON_SETS = {name: (name, Weighing()) for name in SETS}
ON_SETS |= {"systematic": ("pairs", Projecting()), "declared": ("pairs", Ranking())}


@pytest.mark.parametrize("name", quick_and_long(ON_SETS, "pairs", "declared"))
def test_the_score_agrees_with_differences_on_other_sets(name):
    actions, learner = SETS[ON_SETS[name][0]], ON_SETS[name][1]
    losses = jb.losses.Bernoulli([np.linspace(0.1, 0.9, actions.K)])
    env = jb.Environment(jb.contexts.MHot(1, 1), actions, losses)
    score, differences = (
        estimate(env, learner, ["rate"], horizon=10, seeds=50_000, rule=rule)
        for rule in ("auto", "differences")
    )
    assert score.rule.item() == "score"
    assert_within_errors(score, differences.gradient, differences.standard_error)


@jax.custom_jvp
def halved(x):
    return x


halved.defjvps(lambda change, *_: change / 2)


class Shaped(Leaning):
    """Its scores pass through a function."""

    function: object = None

    def probabilities(self, state, round):
        return jax.nn.softmax(self.function(state, round))


FUNCTIONS = {
    "relu": (lambda x, _: jax.nn.leaky_relu(x) + jax.nn.relu(x) + jax.nn.softplus(x), "score"),
    "round": (lambda x, _: jnp.round(x), "differences"),
    "threshold": (lambda x, _: jnp.where(x > -1, x, -5), "differences"),
    "argmin": (lambda x, _: x + jax.nn.one_hot(x.argmin(), 2), "differences"),
    "threshold on the round": (lambda x, round: jnp.where(round.t > 2, x, 0), "score"),
    "in a branch": (
        lambda x, round: jax.lax.cond(round.t > 2, jnp.floor, jnp.sin, x),
        "differences",
    ),
    "late in a loop": (
        lambda x, _: jax.lax.fori_loop(0, 2, lambda i, y: (y[1], jnp.sign(y[0])), (0 * x, x))[1],
        "differences",
    ),
    "custom derivative": (lambda x, _: halved(x), "differences"),
    "the draw's own uniform": (lambda x, round: x * round.uniforms[0], "differences"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_score_is_taken_only_where_the_parameters_act_smoothly(name):
    function, rule = FUNCTIONS[name]
    learner = Shaped(function=function)
    assert rule_for(ARMS, learner, ["rate"], horizon=9) == rule
    if rule != "score":
        with pytest.raises(ValueError, match='rule="score" needs'):
            estimate(ARMS, learner, ["rate"], horizon=9, seeds=2, rule="score")


def test_a_stop_gradient_hides_nothing():
    plain, stopped = (
        estimate(ARMS, Shaped(function=function), ["first", "rate"], horizon=9, seeds=16).gradient
        for function in (lambda x, _: x, lambda x, _: jax.lax.stop_gradient(x))
    )
    assert plain.all()
    assert_allclose(stopped, plain, rtol=1e-5)


class Greedy(Leaning):
    explore: float = 0.3

    def probabilities(self, state, round):
        return (1 - self.explore) * jax.nn.one_hot(state.argmax(), 2) + self.explore / 2


class Recommending(Leaning):
    def recommend(self, problem, state, context):
        return jax.nn.one_hot(state.argmax(), 2)


class Reinforcing(Leaning):
    """The gradient bandit: its update holds a softmax, and no importance weight."""

    def update(self, problem, state, round, feedback):
        slope = feedback.action - jax.nn.softmax(state)
        return state - self.rate * feedback.loss.sum() * slope


class Weighting(Leaning):
    def update(self, problem, state, round, feedback):
        return state - self.rate * feedback.loss / jax.nn.softmax(state)


def test_each_parameter_gets_a_rule_of_its_own():
    def rule(learner, *names, env=ARMS, **options):
        return rule_for(env, learner, names or None, horizon=9, **options)

    assert rule(Greedy(), "explore") == "score"
    assert rule(Greedy(), "rate") == rule(Greedy()) == "differences"
    assert rule(Reinforcing()) == rule(Recommending()) == "score"
    assert rule(Weighting()) == rule(Recommending(), metric="error") == "differences"
    assert rule(Leaning(), env=MEASURED, metric="doubt") == "differences"
    assert rule(L.NCFTRL(L.Schedule([0.1] * 17), 0.1)) == "differences/directions"
    assert rule(L.SquareCB(), "gamma") == "score"


@long
def test_no_built_in_learner_gets_the_score_for_all_its_parameters():
    env = jb.instances.stochastic()
    assert "score" not in {rule_for(env, one, horizon=9) for one in every_kind()}


def test_false_marginals_are_not_relied_on():
    class Boasting(Leaning):
        def act(self, problem, state, round):
            p = self.probabilities(state, round)
            return L.Decision(jax.nn.one_hot(jax.random.categorical(round.key, 9 * state), 2), p)

    def regret(x, rule):
        return jb.expected_regret(ARMS, Boasting(rate=x), horizon=50, seeds=64, rule=rule)

    slope = jax.jit(jax.grad(regret), static_argnums=1)
    with pytest.raises(ValueError, match="marginals that it declares"):
        jax.grad(regret)(0.3, "score")
    assert np.isnan(slope(0.3, "score"))
    assert slope(0.3, "auto") == slope(0.3, "differences") != 0


class Sharp(Leaning):
    def probabilities(self, state, round):
        return jax.nn.softmax(1e6 * (state + 2 * jnp.sin(round.t + jnp.array([0, 2]))))


FAILING = {
    "an expanding recurrence": (Reinforcing(rate=0.5), "rate", 2000),
    "an action that is never drawn": (Greedy(fade=1.0, explore=0.0), "explore", 50),
    "an action that is rarely drawn": (Greedy(fade=1.0, explore=1e-6), "explore", 50),
    "nearly an argmax": (Sharp(), "rate", 50),
}


@pytest.mark.parametrize("name", FAILING)
def test_a_score_that_fails_gives_way_to_differences(name):
    learner, field, horizon = FAILING[name]
    assert rule_for(ARMS, learner, [field], horizon=horizon) == "score"
    default, differences = (
        estimate(ARMS, learner, [field], horizon=horizon, seeds=1024, rule=rule)
        for rule in ("auto", "differences")
    )
    assert default.equals(differences)


class Wide(Reinforcing):
    rate: jax.Array

    def update(self, problem, state, round, feedback):
        return Reinforcing(rate=self.rate.mean()).update(problem, state, round, feedback)


def test_an_exploding_score_in_many_numbers_gives_way_to_directions():
    def regret(rate, horizon, rule):
        return jb.expected_regret(ARMS, Wide(rate=rate), horizon=horizon, seeds=256, rule=rule)

    rates = jnp.full(20, 0.5)
    for horizon, rule in ((5, "score"), (2000, "directions")):
        for slope in (jax.grad(regret), jax.jit(jax.grad(regret), static_argnums=(1, 2))):
            assert_allclose(slope(rates, horizon, "auto"), slope(rates, horizon, rule), rtol=1e-3)


class Declaring(Leaning):
    def act(self, problem, state, round):
        arm = jax.random.categorical(round.key, state)
        return L.Decision(jax.nn.one_hot(arm, 2), log_probability=jax.nn.log_softmax(state)[arm])


class Restarting(Declaring):
    def update(self, problem, state, round, feedback):
        state = super().update(problem, state, round, feedback)
        return jnp.where(state.min() < -2, 0, state)


class Perturbing(Leaning):
    def act(self, problem, state, round):
        z = jax.lax.stop_gradient(state + jax.random.normal(round.key, (2,)))
        density = jax.scipy.stats.norm.logpdf(z, state).sum()
        return L.Decision(jax.nn.one_hot(z.argmax(), 2), log_probability=density)


class Hoarding(Leaning):
    def init(self, problem, key):
        return self.first, jax.random.uniform(key, (9,))

    def act(self, problem, state, round):
        p = jax.nn.softmax(state[0])
        return L.Decision(jax.nn.one_hot(1 * (state[1][round.t - 1] > p[0]), 2), p)

    def update(self, problem, state, round, feedback):
        return super().update(problem, state[0], round, feedback), state[1]


def test_only_the_draw_of_the_action_is_excused():
    learners = Declaring(), Restarting(), Perturbing(), Hoarding()
    rules = [rule_for(ARMS, one, ["rate"], horizon=9) for one in learners]
    assert rules == ["score"] + ["differences"] * 3


@pytest.mark.parametrize("level", [0, 0.5, 0.73, 0.95])
def test_a_contrast_replaces_each_seed_in_turn(level):
    first, second = np.random.default_rng(0).integers(6, size=(2, 10)).astype(np.float32)
    risk = CVaR(level)
    replaced = [np.where(np.arange(10) == i, second, first) for i in range(10)]
    expected = [10 * (risk(first) - risk(one)) for one in replaced]
    for one in (risk, risks.checked(lambda values: risk(values), 1)):
        assert_allclose(one.contrast(first, second), expected, atol=1e-4)


@pytest.mark.parametrize("rule", ["auto", "score"])
def test_ties_do_not_hide_the_slope_of_a_median(rule):
    learner, options = Leaning(rate=0.1, fade=1.0), {"horizon": 200, "seeds": 8192}
    table = estimate(ARMS, learner, ["rate"], risk=jnp.median, rule=rule, **options)
    ends = [finals(run(ARMS, Leaning(rate=0.1 * x, fade=1.0), **options)) for x in (0.8, 1.2)]
    assert_allclose(table.gradient, np.diff(np.median(ends, -1)[:, 0]) / 0.4, rtol=0.5)


class Coin(L.Learner):
    """It declares no probabilities. On `ARMS` its regret is 0.4 T sigmoid(unit · (logit − at))."""

    logit: float
    unit: float = 1.0
    at: float = 0.0
    feedback = "semi"

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        p = jax.nn.sigmoid(self.unit * (self.logit - self.at))
        return L.Decision(jax.nn.one_hot(1 * (round.uniforms[0] < p), 2))

    def update(self, problem, state, round, feedback):
        return None


@pytest.mark.parametrize(
    ("logit", "unit", "at"),
    [(0, 1, 0), (1e-6, 1, 0), (-1e-6, 1, 0), (-1, 1, 0), (1e-4, 1e4, 0), (0.99, 100, 0.99)],
)
def test_differences_find_the_size_of_a_step(logit, unit, at):
    def regret(x):
        return jb.expected_regret(ARMS, Coin(x, float(unit), float(at)), horizon=1000, seeds=256)

    expected = 400 * unit * scipy.stats.logistic.pdf(unit * (logit - at))
    assert_allclose(jax.grad(regret)(float(logit)), expected, rtol=0.08)


def test_past_the_best_rate_the_default_follows_the_regret():
    env, options = jb.instances.stochastic(gap=0.2), {"horizon": 1000, "seeds": 2048}
    table = estimate(env, L.CO2FTRL(0.3, 0.001), ["eta"], **options)
    ends = [finals(run(env, L.CO2FTRL(0.3 * np.exp(x), 0.001), **options)) for x in (-0.3, 0.3)]
    assert (
        abs(table.gradient.item() - np.diff(ends, axis=0).mean() / 0.6)
        < 4 * table.standard_error.item()
        < 10
    )


def recurrent(net, **options):
    return jb.expected_regret(
        ARMS, benchmark.Recurrent(net), **{"horizon": 30, "seeds": 24} | options
    )


def flat(tree):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(tree)])


@long
def test_a_networks_gradient_is_that_of_a_plain_loop_in_any_engine_and_memory(monkeypatch):
    net, gradient = benchmark.network(6), jax.grad(recurrent)
    kernel = flat(gradient(net))
    assert_allclose(flat(gradient(net, engine="xla")), kernel, atol=1e-4)
    assert_allclose(flat(gradient(net, precision="float64")), kernel, atol=1e-4)
    ours, peer = (flat(jax.grad(one)(net, 0)) for one in benchmark.contestants(20_000, "cpu"))
    assert np.linalg.norm(ours - peer) < 0.25 * np.linalg.norm(peer)
    monkeypatch.setattr(rollouts, "_KEPT_ENTRIES", 0)
    assert_allclose(flat(gradient(net)), kernel, atol=1e-5)


@pytest.mark.parametrize("rule", quick_and_long(["score", "directions"], "score"))
def test_networks_can_be_mapped_side_by_side(rule):
    nets = [net := benchmark.network(4), jax.tree.map(lambda x: -2 * x, net)]
    both = jax.value_and_grad(lambda net, seeds: recurrent(net, seeds=seeds, rule=rule))
    seeds = np.arange(18, dtype=np.uint32).reshape(3, 6)
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *nets)
    mapped = jax.jit(jax.vmap(jax.vmap(both, (0, None)), (None, 0)))(stacked, seeds)
    one = jax.tree.map(lambda x: x[2, 1], mapped)
    assert_allclose(flat(one), flat(both(nets[1], seeds[2])), rtol=1e-3, atol=1e-4)


def test_a_table_names_every_number_of_a_network():
    learner = benchmark.Recurrent(benchmark.network(3))
    table = estimate(ARMS, learner, ["net"], horizon=30, seeds=24)
    assert len(table) == len(flat(learner))
    expected = jax.grad(recurrent)(learner.net)[1].weight[1, 2]
    assert_allclose(table.gradient["net.1.weight[1, 2]"], expected, rtol=1e-3)


def test_a_seeds_own_regret_has_no_derivative():
    def each(rate):
        return jb.expected_regret(ARMS, Leaning(rate=rate), horizon=9, seeds=8, per_seed=True)

    assert_allclose(jax.jit(each)(1.5), finals(run(ARMS, Leaning(), 9, 8))[0], rtol=1e-6)
    for transform in (jax.grad, jax.jacfwd, lambda f: jax.grad(jax.jit(f))):
        with pytest.raises(ValueError, match="risk="):
            transform(lambda rate: each(rate).max())(1.5)


def test_a_risk_is_that_statistic_of_the_seeds():
    values = np.sort(finals(run(ARMS, Leaning(), 30, 50))[0])
    tail = (values[-2:].sum() + values[-3] / 2) / 2.5
    for risk, expected in ((CVaR(0.95), tail), (CVaR(0), values.mean()), (jnp.std, values.std())):
        found = jb.expected_regret(ARMS, Leaning(), horizon=30, seeds=50, risk=risk)
        assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": 0.95}, "risk must be a function"),
        ({"risk": CVaR}, "call it"),
        ({"risk": jnp.sort}, "one number"),
        ({"risk": np.median}, "NumPy"),
        ({"risk": CVaR(), "per_seed": True}, "either"),
        ({"risk": CVaR(), "rule": "tangent"}, "no risk"),
        ({"seeds": jax.random.PRNGKey(3)}, "random key"),
        ({"rule": "reinforce"}, "rule must be"),
    ],
)
def test_a_bad_objective_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.expected_regret(ARMS, L.NCFTRL(), **{"horizon": 9, "seeds": 4} | options)


@pytest.mark.parametrize("level", [1, 95, -0.1])
def test_a_level_outside_the_unit_interval_is_refused(level):
    with pytest.raises(ValueError, match="level must"):
        dataclasses.replace(CVaR(), level=level)


def test_too_many_slopes_are_refused():
    with pytest.raises(ValueError, match="past the limit"):
        jax.grad(recurrent)(benchmark.network(64), seeds=100_000)
