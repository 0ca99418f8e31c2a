"""Labelled rows as contexts: their preparation, their order, their rank and their number."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_digits, load_wine

import jaxbandits as jb
from jaxbandits.contexts import finite
from jaxbandits.data import from_labels
from jaxbandits.kernels import randomness
from tests.helpers import EVERY, L, finals, quick_and_long, run


def test_the_preparations_are_as_documented():
    x, y = load_wine(return_X_y=True)

    def inner_products(rows, constant):
        rows = np.column_stack([rows, np.full(len(rows), constant)])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return rows @ rows.T

    scaled = (x - x.mean(0)) / np.ptp(x, axis=0)
    whitened = np.linalg.svd(scaled, full_matrices=False)[0] * len(x) ** 0.5
    for how, rows, constant in (True, scaled, scaled.var(0).sum() ** 0.5), ("whiten", whitened, 1):
        points = from_labels(x, y, prepare=how).contexts.points
        assert_allclose(points @ points.T, inner_products(rows, constant), atol=1e-9)


def test_on_pixels_the_default_is_as_good_as_scaling_by_hand():
    x, y = load_digits(return_X_y=True)
    by_hand = from_labels(np.column_stack([x / 16, np.ones(len(x))]), y, prepare=False)
    assert (by_hand.contexts.d, by_hand.contexts.rank) == (65, 62)
    ours, theirs = (
        finals(run(env, L.LinUCB(), 3000, 8)).mean() for env in (from_labels(x, y), by_hand)
    )
    assert ours < theirs < 0.2 * 3000


@pytest.mark.parametrize("name", quick_and_long(EVERY, "LinUCB", "RealLinExp3"))
def test_a_feature_of_zeros_changes_nothing_or_is_refused(name):
    rng = np.random.default_rng(0)
    x, y = rng.dirichlet([1, 1], 6), np.arange(6) % 3
    plain, padded = (from_labels(one, y, prepare=False) for one in (x, np.pad(x, [(0, 0), (0, 1)])))
    if EVERY[name].inverts_covariance or name.startswith("BoBW"):
        with pytest.raises(ValueError, match="rank is only 2.*LinUCB"):
            run(padded, EVERY[name], 100)
    else:
        ours, theirs = (finals(run(env, EVERY[name], 100, 64)).mean() for env in (padded, plain))
        assert ours == pytest.approx(theirs, rel=0.1, abs=1e-4)


@pytest.mark.parametrize("count", [1, 2, 5, 64, 65, 1000])
def test_each_seed_has_a_permutation_of_its_own_and_all_are_alike(count):
    keys = np.random.default_rng(0).integers(2**32, size=(3000, 2), dtype=np.uint32)
    each = jax.vmap(lambda key, place: randomness.permuted(key, place, count), (None, 0))
    orders = np.asarray(jax.jit(jax.vmap(each, (0, None)))(keys, np.arange(count)))
    assert (np.sort(orders) == np.arange(count)).all()
    if count > 2:
        for values, size in (
            (orders[:, 0], count),
            ((orders[:, 1] - orders[:, 0]) % count - 1, count - 1),
        ):
            assert stats.chisquare(np.bincount(values, minlength=size)).pvalue > 1e-3


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_one_pass_meets_each_row_once_and_leaves_nothing_to_memorise(engine):
    labels = np.random.default_rng(0).integers(2, size=40)
    once, again = (from_labels(np.eye(40), labels, prepare=False, replace=x) for x in (False, True))
    result = run(once, L.LinUCB(), 40, 32, history=True, engine=engine)
    met = result.history.context.values[0].argmax(-1)
    assert (np.sort(met) == np.arange(40)).all()
    assert len({tuple(order) for order in met}) == 32
    assert finals(result).mean() == pytest.approx(20, abs=2)
    assert "replacement" not in once.about + result.table()
    assert "each is met 5 times" in run(again, L.Uniform(), 200, engine=engine).table()
    for env in once, once.rescaled(40):
        with pytest.raises(ValueError, match="only 40 rounds.*replace=True"):
            run(env, L.Uniform(), 41)


def test_hindsight_regret_allows_for_equal_rows_with_other_labels():
    results = [
        run(from_labels([[1, 0], [0, 1], [0, 1]], labels, prepare=False), L.BestPolicy(), 900)
        for labels in ([0, 1, 1], [0, 1, 0])
    ]
    assert_array_equal(results[0].hindsight_regret, 0)
    assert_allclose(finals(results[1], "hindsight_regret"), -290, atol=40)


def test_a_large_table_is_worked_in_blocks_and_refused_only_to_sums(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-1, 2, (900, 5)) * 1.0, rng.integers(3, size=900)
    whole = from_labels(x, y).contexts
    monkeypatch.setattr(finite, "_BLOCK_ENTRIES", 500)
    monkeypatch.setattr(finite, "MOST_SUMMED_POINTS", 800)
    env = from_labels(x, y)
    assert_allclose(env.contexts.points, whole.points, atol=1e-12)
    assert_allclose(env.contexts.covariance, whole.covariance, atol=1e-12)
    assert finite.grouped(x)[0] == len(np.unique(x, axis=0))
    with pytest.raises(ValueError, match=r"Exact.*900 contexts.*PlugIn\(\)"):
        run(env, L.RealLinExp3(), 10)
    assert np.isfinite(finals(run(env, L.RealLinExp3(estimator=jb.estimators.PlugIn()), 10))).all()
