"""The seeds of a `FromNumPy` learner are independent, whatever it draws from."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import jaxbandits as jb
from tests.helpers import L, finals, plain, quick_and_long, run

ENV = plain(0.0, 1.0)
GENERATOR, LEGACY = np.random.default_rng(0), np.random.RandomState(0)


class Coin:
    def __init__(self, problem, rng, source, given=None):
        self.source, self.given, self.own = source, given, np.random.default_rng(0)
        if source == "seeded in init":
            np.random.seed(0)  # noqa: NPY002

    def act(self, x):
        draws = {
            "parameter": lambda: self.given.random(),
            "nested parameter": lambda: self.given[0].rvs(),
            "own": self.own.random,
            "global": GENERATOR.random,
            "legacy global": lambda: stats.norm.cdf(LEGACY.randn()),
            "random": lambda: random.random(),
        }
        return int(draws.get(self.source, lambda: np.random.rand())() < 0.5)  # noqa: NPY002

    def update(self, x, action, loss):
        pass


def frozen():
    distribution = stats.uniform()
    distribution.random_state = np.random.RandomState(0)
    return [distribution]


GIVEN = {"parameter": np.random.default_rng(0), "nested parameter": frozen()}
SOURCES = [*GIVEN, "own", "global", "legacy global", "random", "np.random", "seeded in init"]


@pytest.mark.parametrize("source", SOURCES)
def test_each_seed_has_its_own_stream_whatever_its_batch(source):
    learner, states = L.FromNumPy(Coin, source=source, given=GIVEN.get(source)), []

    def arms(seeds):
        legacy = str(np.random.get_state())  # noqa: NPY002
        states.append((random.getstate(), GENERATOR.bit_generator.state, legacy))  # noqa: NPY002
        return run(ENV, learner, 41, seeds, history=True).history.action.values[0, :, :, 1]

    first, second = arms([0, 1, 2, 3]), arms([3, 9, 8, 1])
    assert len(np.unique(first, axis=0)) == 4
    assert stats.binomtest(int(first.sum()), first.size).pvalue > 1e-4
    assert_array_equal(first[[3, 1]], second[[0, 3]])
    assert states[0] == states[1]


class Shares:
    """With `reads`, it learns from a table that all its objects have."""

    plays = np.zeros(2)

    def __init__(self, problem, rng, reads):
        self.reads = reads

    def act(self, x):
        return int(self.plays.sum() % 3 == 0) if self.reads else 0

    def update(self, x, action, loss):
        self.plays += action


@pytest.mark.parametrize("workers", quick_and_long([1, 2], 1))
def test_seeds_that_learn_from_one_another_are_refused_but_may_keep_a_tally(workers):
    with pytest.raises(ValueError, match="not independent.*class attribute"):
        run(ENV, L.FromNumPy(Shares, reads=True), 20, 3, workers=workers)
    assert_array_equal(finals(run(ENV, L.FromNumPy(Shares, reads=False), 20, 4)), 0)


class Commits:
    """It explores for 300 rounds, into a list that each new object empties."""

    losses = []

    def __init__(self, problem, rng):
        self.t, self.best = 0, None
        self.losses.clear()

    def act(self, x):
        self.t += 1
        if self.t == 301:
            self.best = int(len(self.losses) > 300)
        return self.best or 0

    def update(self, x, action, loss):
        self.losses.append(loss)


def test_so_are_those_that_do_so_late_and_when_they_are_run_again():
    for _ in range(2):
        with pytest.raises(ValueError, match="not independent"):
            run(ENV, L.FromNumPy(Commits), 310, 2)


class SeedsLate(Coin):
    def act(self, x):
        if self.source == "own":
            self.own = np.random.default_rng(0)
        else:
            np.random.seed(0)  # noqa: NPY002
        return super().act(x)


@pytest.mark.parametrize("source", ["own", "np.random"])
def test_a_constant_seed_during_the_run_is_refused(source):
    with pytest.raises(ValueError, match="seeds a generator with a constant"):
        run(ENV, L.FromNumPy(SeedsLate, source=source), 5, 2)


class Keeps:
    def __init__(self, problem, rng):
        self.rng, self.name, self.plays, self.losses = rng, "text", np.zeros(2), []

    def act(self, x):
        return self.rng.integers(2)

    def update(self, x, action, loss):
        self.plays += action
        self.losses += [1] * int(loss.sum())


def test_the_final_state_is_the_objects_numbers(tmp_path):
    result = run(ENV, L.FromNumPy(Keeps, version=1), 20, 20, final_states=True, store=tmp_path)
    for one in (result, jb.Result.load(tmp_path)):
        state = one.final_states["Keeps"]
        assert state.keys() == {"plays", "losses"}
        assert_array_equal(state["plays"][:, 1], finals(result)[0])
        assert_array_equal(np.nansum(state["losses"], 1), finals(result)[0])


class Weighs(Keeps):
    def update(self, x, action, loss):
        self.plays += self.estimate(loss)

    def estimate(self, loss):
        return loss / 0.5


class Declared(Weighs):
    handles_delay = True


def test_under_a_delay_what_may_be_an_importance_weight_must_be_declared():
    env = plain(0.0, 1.0, delay=2)
    with pytest.raises(ValueError, match="handles_delay = True"):
        run(env, L.FromNumPy(Weighs), 5, 2)
    assert_array_equal(*finals(run(env, [L.FromNumPy(Declared), L.FromNumPy(Keeps)], 5, 2)))
