"""The statistical assertions can fail, and the engines' cases cover what they claim to."""

import numpy as np
import pytest

from tests import stepping
from tests.helpers import assert_mean, assert_same_dist

SAMPLES = np.random.default_rng(0).normal(size=(1000, 2))


@pytest.mark.parametrize("first", [0, np.nan, np.inf])
def test_samples_far_from_the_truth_never_pass(first):
    samples = np.vstack([[first, first], SAMPLES])
    with np.errstate(invalid="ignore"):
        with pytest.raises(AssertionError):
            assert_mean(samples, 1_000_000)
        with pytest.raises(AssertionError):
            assert_same_dist(samples, samples + 1_000_000)


def test_any_two_of_a_learner_a_set_and_an_estimator_meet_in_some_case():
    every = dict(stepping.every_case())
    assert len(stepping.CASES) < len(every)
    assert set().union(*map(stepping.pairs, stepping.CASES)) == set().union(
        *map(stepping.pairs, every)
    )
