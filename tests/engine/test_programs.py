"""Random programs with nested loops and branches, and their gradients, equal XLA's exactly."""

import jax
import numpy as np
import pytest
from jax import lax

from tests.engine import programs
from tests.engine.cases import check, on_kernel


def seeds(quick, long):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.long) for s in range(quick, long))]


@pytest.mark.parametrize("seed", seeds(1, 18))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    check(list(programs.programs(rng)), rng, lanes=int(rng.integers(1, 30)))


@pytest.mark.parametrize("seed", seeds(1, 18))
def test_gradients_of_random_programs(seed):
    rng = np.random.default_rng(seed)
    with jax.enable_x64(True):
        check(list(programs.gradients(rng)), rng, lanes=11)


def test_nested_loops_that_differ_only_in_whose_carry_they_read_are_not_merged():
    def nested(x, reads_outer):
        def outer(a, _):
            def inner(b, _):
                return b * 2 + (a if reads_outer else b), None

            return lax.scan(inner, a, length=2)[0], None

        return lax.scan(outer, x, length=2)[0]

    both = on_kernel(lambda _, x: [nested(x, True), nested(x, False)], None, np.ones(1, np.int32))
    assert np.ravel(both).tolist() == [49, 81]
