"""A set offers what it can: oracles, refusals, `check_actions`, and learners on each kind."""

import dataclasses

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.actions import (
    ActionSet,
    Explicit,
    Matchings,
    MSets,
    Oracle,
    Routes,
    SpanningTrees,
)
from jaxbandits.actions.distributions import Listed
from jaxbandits.testing import ActionSetError, check_actions
from tests import stepping
from tests.helpers import EVERY, L, assert_same_dist, finals, positive, quick_and_long, run

S = jb.losses
ROUTES, TREES = stepping.SETS["routes"], stepping.SETS["trees"]
TABLE = np.array([[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [1, 0, 1, 1, 0], [0, 0, 0, 1, 0]], float)


def two_least(costs):
    return costs.argsort().argsort() < 2


class Rows(ActionSet):
    """Only `minimise`, on a field that a run traces."""

    table: np.ndarray
    K: int = 5
    m: int = 3

    def minimise(self, costs):
        return jnp.asarray(self.table)[(self.table @ costs).argmin()]


PAIRS = Oracle(5, 2, two_least)


def test_the_cover_and_the_span_come_from_the_minimiser():
    rows = Rows(TABLE)
    assert_array_equal(rows.playable(), [1, 1, 1, 1, 0])
    assert all(action in TABLE.tolist() for action in rows.cover().tolist())
    assert_allclose(rows.span() @ rows.span().T, np.linalg.pinv(TABLE) @ TABLE, atol=1e-9)
    assert Oracle(4, 2, Matchings(2, 2).minimise).span().shape == (4, 2)


def test_an_oracle_plays_as_the_set_that_it_minimises_over():
    own, built_in = (finals(run(positive(one), L.CombTS())) for one in (PAIRS, MSets(5, 2)))
    assert_array_equal(own, built_in)


BAD_ORACLES = {
    "0/1 vector, but.*entry": lambda costs: jax.nn.softmax(-costs),
    "0/1 vector of length K = 5.*shape \\(2,\\)": lambda costs: costs.argsort()[:2],
    "chose 5 sub-actions.*m is 2.*ties": lambda costs: costs <= jnp.sort(costs)[1],
    "negative_costs=False": lambda costs: two_least(costs) + 0 * jnp.sqrt(costs),
    "traced array": lambda costs: np.eye(5)[np.asarray(costs).argmin()],
}


@pytest.mark.parametrize("message", BAD_ORACLES)
def test_a_function_that_gives_no_action_is_refused(message):
    with pytest.raises((ValueError, TypeError), match=f"minimise .*{message}"):
        Oracle(5, 2, BAD_ORACLES[message])


@pytest.mark.long
def test_an_oracle_that_goes_wrong_late_fails_its_seeds():
    late = Oracle(5, 2, lambda costs: two_least(costs) * (1 + (costs.max() > 50)))
    with pytest.warns(jb.RunWarning, match="16 of 16 seeds.*Oracle gives NaN"):
        run(positive(late), L.FTPL(), 1000)


@pytest.mark.long
def test_a_minimiser_that_takes_too_many_or_not_the_least_is_reported():
    tying = spoilt(minimise=lambda _, costs: 1.0 * (costs <= jnp.sort(costs)[1]))
    with pytest.warns(jb.RunWarning, match="16 of 16 seeds.*at most m ones.*check_actions"):
        run(positive(tying), L.CombUCB1())
    with pytest.warns(jb.RunWarning, match="16 of 16 seeds.*round 1.*minimise.*not exact"):
        run(positive(Oracle(5, 2, lambda costs: two_least(-costs))), L.CombTS())


@pytest.mark.parametrize(
    ("actions", "learner", "lack", "able", "unable"),
    [
        (ROUTES, L.CO2FTRL(), "entropic projection.*acyclic", "ContextualFTPL", "Exp3Tensor"),
        (TREES, L.OnePerContext(L.NCFTRL()), "entropic projection", "Exp3Tensor", "CO2FTRL"),
        (Matchings(5, 9), L.ComBand(), "exponential weights", "CO2FTRL", "RealLinExp3"),
        (ROUTES, L.Exp3(), "one of K arms", "FTPL", "NCFTRL"),
        (Matchings(2, 2), L.Hybrid(), "separable", "CombTS", "LBINFV"),
        (Rows(TABLE), L.Uniform(), "uniform distribution", "FTPL", "RealLinExp3"),
    ],
)
def test_a_learner_is_refused_with_those_that_run(actions, learner, lack, able, unable, compiles):
    with pytest.raises(ValueError, match=f"{learner.name} cannot.*{lack}.*Use.*{able}") as error:
        run(positive(actions), learner)
    assert unable not in str(error.value).partition("Use")[2]
    assert not compiles


class Hedge(L.Learner):
    feedback = "semi"

    def init(self, problem, key):
        return jnp.zeros(problem.actions.K)

    def act(self, problem, state, round):
        return L.Decision(problem.actions.exponential_weights(state, 1.0).sample(round.uniforms))

    def update(self, problem, state, round, feedback):
        return state - feedback.loss


class Greedy(Hedge):
    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(state - round.t))


def test_so_is_a_learner_of_ones_own():
    with pytest.raises(ValueError, match="Hedge cannot.*exponential weights.*CombTS"):
        run(positive(ROUTES), Hedge())


def test_losses_that_routes_cannot_minimise_are_refused():
    env = positive(ROUTES)
    with pytest.raises(ValueError, match="Gains makes costs negative.*acyclic"):
        dataclasses.replace(env, losses=S.Gains(env.losses))
    with pytest.raises(ValueError, match="mean of -1.*negative cycle"):
        run(dataclasses.replace(env, losses=S.Linear(-np.ones((2, 6)))), L.CombTS())


@pytest.mark.long
def test_a_negative_cycle_met_in_a_run_is_named_and_noise_alone_makes_none():
    with pytest.warns(jb.RunWarning, match="16 of 16 seeds.*negative cycle.*admissible"):
        run(positive(ROUTES), Greedy())
    noisy = run(positive(ROUTES, noise=S.Gaussian(1)), [L.CombTS(), L.LinTS(), L.CombUCB1()])
    assert not noisy.failures()
    assert noisy.hindsight_regret is None


SETS = {
    "matchings": Matchings(3, 4),
    "trees": SpanningTrees(nx.wheel_graph(5)),
    "routes": Routes(nx.wheel_graph(6), 1, 3),
    "oracle": PAIRS,
    "own": Rows(TABLE),
    "oracle without negative costs": Oracle(6, 3, ROUTES.minimise, negative_costs=False),
}


def offered(env):
    with pytest.raises(ValueError, match="Use one of") as error:
        run(env, L.Hybrid())
    return [getattr(L, name)() for name in str(error.value)[:-1].split("one of ")[1].split(", ")]


@pytest.mark.long
@pytest.mark.parametrize("name", SETS)
def test_every_learner_that_is_offered_runs_and_learns(name):
    env = positive(SETS[name])
    result = run(env, offered(env), 20_000, record=20)
    assert not result.failures()
    regret = result.regret.mean("seed")
    assert (regret[:, -1] - regret[:, -2] < regret[:, 0] + 3).all()
    learning = regret.sel(learner=["ContextualFTPL", "LinTS", "CombLinUCB"])
    assert (learning[:, -1] - learning[:, -2] < learning[:, 0] / 3).all()


@pytest.mark.long
@pytest.mark.parametrize("name", SETS)
def test_sleep_delay_and_changing_losses_work_on_every_set(name):
    env = positive(SETS[name], available=0.9, delay=range(3))
    losses = S.Switching([env.losses.thetas[0], env.losses.thetas[0, ::-1]], after=100)
    env = dataclasses.replace(env, losses=losses)
    learners = [L.BestPolicy(), L.CombTS(), L.CombUCB1(), L.CombLinUCB()]
    result = run(env, learners, 1000, record=5)
    assert not result.failures()
    assert_allclose(finals(result)[0], 0, atol=1e-3)
    assert (finals(result, "dynamic_regret")[1:] > 0).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("matchings", L.CO2FTRL(0.1, 0.05)),
        ("matchings", L.Uniform()),
        ("trees", L.Exp3Tensor(0.02, 0.1)),
        ("routes", L.CombTS()),
        ("trees", EVERY["FTPL"]),
    ],
)
def test_regret_has_the_distribution_that_it_has_on_the_listed_set(name, learner):
    both = SETS[name], Explicit(SETS[name].listed())
    assert_same_dist(*(run(positive(one), learner, 300, 256).regret[0] for one in both))


@pytest.mark.long
@pytest.mark.parametrize(("name", "kind"), [("matchings", L.CO2FTRL), ("trees", L.Exp3Tensor)])
def test_the_gradient_of_regret_is_that_on_the_listed_set(name, kind):
    def slope(actions):
        def regret(eta):
            return jb.expected_regret(
                positive(actions), kind(eta, 0.2), horizon=200, seeds=256, rule="tangent"
            )

        return jax.grad(regret)(0.02)

    assert_allclose(slope(SETS[name]), slope(Explicit(SETS[name].listed())), rtol=0.1)


@pytest.mark.long
def test_the_smallest_gap_of_routes_is_that_of_their_list():
    both = SETS["routes"], Explicit(SETS["routes"].listed())
    assert_allclose(*(positive(one).describe(10).smallest_gap for one in both), atol=1e-6)


SOUND = {
    **stepping.SETS,
    **{f"larger {name}": one for name, one in SETS.items()},
    "many m-sets": MSets(30, 5),
    "many matchings": Matchings(7, 8),
    "many trees": SpanningTrees(nx.grid_2d_graph(5, 5)),
    "many routes": Routes(nx.grid_2d_graph(8, 8), (0, 0), (7, 7)),
}


@pytest.mark.parametrize("name", quick_and_long(SOUND, "larger oracle"))
def test_check_actions_passes_a_sound_set(name):
    assert check_actions(SOUND[name]) is None


def spoilt(**methods):
    return type("Spoilt", (MSets,), methods)(4, 2)


SOUND_PAIRS = MSets(4, 2)


class Misdrawn(Listed):
    def sample(self, uniforms):
        return super().sample(uniforms**2)


class Unpaired(Listed):
    def pair_moments(self):
        return jnp.outer(self.mean(), self.mean())[np.triu_indices(4)]


def naive(self, costs, eta):
    weights = jnp.exp(-eta * self.listed() @ (costs - 9))
    return Listed(self.listed(), weights / weights.sum())


EVEN = SOUND_PAIRS.listed(), np.full(6, 1 / 6)
FAULTS = {
    "minimise is not exact": lambda: Oracle(5, 2, lambda c: two_least(-c)),
    "minimise is not exact.*negative_costs": lambda: Oracle(5, 2, lambda c: two_least(abs(c))),
    "minimise cannot be compiled.*jnp.where": lambda: spoilt(
        minimise=lambda _, c: jnp.ones(4) if c[0] > 0 else c
    ),
    "minimise gave.*not a 0/1": lambda: spoilt(minimise=lambda _, c: c),
    "minimise gave.*not in the set": lambda: spoilt(listed=lambda _: EVEN[0][1:]),
    "count is 7": lambda: spoilt(count=7),
    "contains accepts": lambda: spoilt(contains=lambda _, a: a.sum() <= 2),
    "cover leaves out sub-action 2": lambda: spoilt(cover=lambda _: EVEN[0][:1]),
    "span does not hold": lambda: spoilt(span=lambda _: np.eye(4)[:, :3]),
    "exponential_weights gave the mean": lambda: spoilt(
        exponential_weights=lambda _, c, eta: SOUND_PAIRS.exponential_weights(c, 2 * eta)
    ),
    "exponential_weights.*subtract the largest": lambda: spoilt(exponential_weights=naive),
    "uniform.*draws average": lambda: spoilt(uniform=lambda _: Misdrawn(*EVEN)),
    "uniform.*pair_moments disagree": lambda: spoilt(uniform=lambda _: Unpaired(*EVEN)),
    "uniform.*not the right pairs": lambda: spoilt(uniform=lambda s: s.cover_distribution()),
    "entropic_projection.*does not minimise": lambda: spoilt(
        entropic_projection=lambda s, c, eta: s.exponential_weights(c, 3 * eta)
    ),
    "regularised_leader.*does not minimise": lambda: spoilt(
        regularised_leader=lambda _, c, psi: SOUND_PAIRS.regularised_leader(-c, psi)
    ),
    "design leaves": lambda: spoilt(design=lambda _: Listed.evenly(EVEN[0][:4])),
}


@pytest.mark.parametrize("message", quick_and_long(FAULTS, "minimise is not exact"))
def test_check_actions_says_what_to_fix(message):
    with pytest.raises(ActionSetError, match=message):
        check_actions(FAULTS[message]())
