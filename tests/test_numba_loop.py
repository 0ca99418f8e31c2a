"""The two baselines of the benchmark against each other."""

import numpy as np
import pytest

from benchmarks import numpy_over_seeds


@pytest.mark.long
@pytest.mark.parametrize("name", ["CO2-FTRL", "Exp3-Tensor"])
@pytest.mark.parametrize(
    ("cell", "eta"),
    [((3, 2, 5, 2), 0.03), ((5, 2, 6, 3), 0.02), ((3, 2, 5, 2), 3.0)],
    ids=["small", "larger", "underflowing"],
)
def test_numba_loop_agrees_with_numpy_over_seeds(name, cell, eta):
    pytest.importorskip("numba")
    from benchmarks import numba_loop

    d, _, K, _ = cell
    means, gamma, horizon, seeds = np.random.default_rng(0).random((d, K)), 0.2, 400, 400
    looped = numba_loop.run(name, *cell, means, eta, gamma, horizon, seeds)
    batched = numpy_over_seeds.run(name, *cell, means, eta, gamma, horizon, seeds)
    assert looped.shape == batched.shape
    tolerance = 4 * np.sqrt((looped.var(ddof=1) + batched.var(ddof=1)) / seeds)
    assert abs(looped.mean() - batched.mean()) < tolerance
    # Otherwise a learner that learnt nothing would pass.
    frozen = numba_loop.run(name, *cell, means, 0.0, gamma, horizon, seeds)
    assert frozen.mean() - looped.mean() > 4 * tolerance
