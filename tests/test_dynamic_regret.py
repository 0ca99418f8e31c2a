"""Regret against each round's best action."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.results.records import METRICS
from tests.helpers import L, finals, plain, run

T = 1000
SWAP = jb.Environment(
    jb.contexts.MHot(1, 1),
    jb.actions.Arms(2),
    jb.losses.Switching([[[0.2, 0.8]], [[0.8, 0.2]]], after=T // 2),
)


@pytest.fixture(scope="module")
def swapped():
    return run(SWAP, [L.BestPolicy(), jb.grid(L.DiscountedLinUCB(), discount=[0.9, 1.0])], T, 8)


def test_the_best_fixed_arm_has_no_regret_but_a_dynamic_one(swapped):
    assert_allclose(finals(swapped)[0], 0, atol=1e-3)
    assert_allclose(finals(swapped, "dynamic_regret")[0], 0.3 * T, 1e-5)
    assert_allclose(swapped.dynamic_regret[..., -1], swapped.loss[..., -1] - 0.2 * T, atol=1e-3)


def test_it_is_a_metric_like_the_others(swapped, tmp_path):
    swapped.save(tmp_path / "result.npz")
    result, values = jb.Result.load(tmp_path / "result.npz"), finals(swapped, "dynamic_regret")
    assert_allclose(result.summary("dynamic_regret")["mean"], values.mean(1))
    differences = result.compare("BestPolicy", "dynamic_regret").difference
    assert_allclose(differences, (values[1:] - values[0]).mean(1))
    assert "Dynamic regret" in result.table("markdown", "dynamic_regret")
    assert result.plot("dynamic_regret").get_ylabel() == "Dynamic regret"
    assert result.best_runs("dynamic_regret") == [0, 1 + values[1:].mean(1).argmin()]


def test_under_stationary_losses_it_is_the_regret():
    result = run(plain(0.1, 0.9), L.Exp3())
    assert_array_equal(result.dynamic_regret, result.regret)
    assert result.dynamic_regret.name == "dynamic_regret"
    assert result.skipped_rounds is None


def test_seeds_stored_without_it_are_not_averaged_away():
    result = run(SWAP, L.BestPolicy(), T, 8)
    result._records[0].arrays[METRICS + "dynamic_regret"][:4] = np.nan
    with pytest.raises(ValueError, match="kept no dynamic regret"):
        result.summary("dynamic_regret")
