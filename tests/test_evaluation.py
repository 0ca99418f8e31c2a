"""A fixed policy's loss, estimated from a log."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbandits as jb
from jaxbandits.data import evaluate, from_log
from tests.helpers import L, run

THETA = np.array([[0.3, -0.3, 0.0], [0.0, 0.1, -0.1]])


def logged(count, seed, sharpness=1.0):
    """Features, arms, losses and all propensities, for mean losses 0.5 + xᵀΘ."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (count, 2))
    propensities = special.softmax(sharpness * x @ [[1, 0, -1], [0, 1, 0]], 1)
    arms = (rng.random((count, 1)) > propensities.cumsum(1)[:, :2]).sum(1)
    return (
        x,
        arms,
        0.5 + (x @ THETA)[np.arange(count), arms] + rng.normal(0, 0.1, count),
        propensities,
    )


def by_sign(x):
    """It loses 0.5 − 0.3 E|x₀| = 0.35."""
    return np.eye(3)[1 * (x[:, 0] > 0)]


def test_ips_and_snips_are_their_formulas_in_the_users_order_of_events():
    x, arms, losses, propensities = logged(500, 0)
    target, is_kept = by_sign(x), np.arange(500) % 9 > 0
    x[~is_kept, 1] = np.nan
    table = evaluate(
        from_log(x, arms, losses, propensities, missing="drop"), target, confidence=0.9
    )
    w, losses = (target / propensities)[np.arange(500), arms][is_kept], losses[is_kept]
    assert_allclose(table["mean"][:2], [np.mean(w * losses), np.average(losses, weights=w)])
    assert_allclose(table.effective_sample_size, w.sum() ** 2 / (w**2).sum())
    interval = stats.ttest_1samp(w * losses, 0).confidence_interval(0.9)
    assert_allclose(
        table.loc["ips", ["ci_low", "ci_high"]], interval, atol=0.06 * np.diff(interval)[0]
    )


def test_the_intervals_cover_and_the_model_narrows_them():
    tables = []
    for seed in range(150):
        x, *rest = logged(1000, seed)
        tables.append(evaluate(from_log(x, *rest), by_sign(x)).to_numpy())
    mean, low, high, _ = np.transpose(tables)
    assert_allclose(((low <= 0.35) & (high >= 0.35)).mean(1), 0.95, atol=0.045)
    assert (np.abs(mean.mean(1) - 0.35) < 3 * stats.sem(mean, 1)).all()
    assert (np.diff((high - low).mean(1)) < 0).all()


def test_an_events_own_loss_never_enters_its_prediction():
    """Each event has a feature of its own, so a model that saw its loss would narrow DR."""
    rng = np.random.default_rng(0)
    x, arms, losses = np.eye(300), np.arange(300) % 2, rng.random(300)
    table = evaluate(from_log(x, arms, losses), [1, 0])
    assert table.ci_high.dr - table.ci_low.dr > 0.95 * (table.ci_high.snips - table.ci_low.snips)


def test_a_log_too_sharp_to_replay_is_still_evaluated():
    x, *rest = logged(100_000, 0, sharpness=6)
    log = from_log(x, *rest)
    with pytest.raises(ValueError, match="can fill only 0 rounds.*jb.data.evaluate"):
        run(log, L.Uniform(), 10)
    row = evaluate(log, np.eye(3)[2 * (x[:, 0] < 0)]).loc["dr"]
    assert row.ci_low < 0.5 + 0.075 < row.ci_high < row.ci_low + 0.01


def test_what_a_log_cannot_judge_is_refused():
    segment = np.arange(4000) % 2
    arms = np.where(segment, 0, np.random.default_rng(0).integers(2, size=4000))
    for forced, message in (
        (1, "propensity is 1"),
        (1 - 1e-6, "weights of target have a mean of 0.5"),
    ):
        log = from_log(segment, arms, 1.0 * arms, np.where(segment, forced, 0.5))
        assert evaluate(log, [1, 0])["mean"].snips == 0
        with pytest.raises(ValueError, match=message):
            evaluate(log, [0, 1])
    offers = pd.DataFrame({"1": segment == 0, "0": True})
    log = from_log(segment, arms, 1.0 * arms, available=offers)
    with pytest.raises(ValueError, match="arm 1 in event.*not available"):
        evaluate(log, [0.5, 0.5])
    for target, message in (
        ([0.5, 0.6], "sum to 1"),
        (arms, r"np.eye\(K\)"),
        ([2, -1], "probabilities"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluate(log, target)
    with pytest.raises(ValueError, match="from_log"):
        evaluate(jb.instances.stochastic(), [1, 0, 0])


def test_a_small_share_that_the_log_lacks_widens_the_interval():
    rng = np.random.default_rng(0)
    is_hidden = rng.random(100_000) < 0.05
    arms = np.where(is_hidden, 0, rng.integers(2, size=100_000))
    log = from_log(None, arms, 1.0 * (arms == 0), np.where(is_hidden, 1 - 1e-9, 0.5))
    table = evaluate(log, [0, 1])  # which loses 0.05, if arm 1 loses 1 where it is hidden
    assert ((table.ci_high > 0.05) & (table.ci_high < 0.07)).all()


@pytest.mark.parametrize("clicks", [0, 3])
def test_rare_clicks_get_wilsons_bound(clicks):
    arms, losses = np.arange(3000) % 10, np.ones(3000)
    losses[[1, *range(0, 10 * clicks, 10)]] = 0
    row = evaluate(from_log(None, arms, losses), {0: 1}).loc["snips"]
    wilson = stats.binomtest(clicks, 300).proportion_ci(method="wilson")
    assert 1 - row.ci_low == pytest.approx(wilson.high, rel=0.03)


def test_a_target_is_paired_with_the_events_by_its_index():
    x, arms, losses, propensities = logged(500, 0)
    frame, target = pd.DataFrame(x).assign(arm=arms, loss=losses), pd.DataFrame(by_sign(x))
    frame = frame.assign(p=propensities[np.arange(500), arms]).sample(frac=1, random_state=0)
    log = from_log(frame, frame.arm, "loss", frame.p)
    with pytest.raises(ValueError, match="different indexes"):
        evaluate(log, target)
    assert log.contexts.d == 3
    assert evaluate(log, target.loc[frame.index])["mean"].snips == pytest.approx(0.35, abs=0.03)


def test_a_log_in_which_an_arm_fades_away_judges_the_others():
    rng, share = np.random.default_rng(0), np.repeat([0.3, 1e-7], [1000, 9000])
    first = (1 - share) * rng.uniform(0.4, 0.6, 10_000)
    propensities = np.column_stack([first, 1 - share - first, share])
    arms = (rng.random((10_000, 1)) > propensities.cumsum(1)[:, :2]).sum(1)
    log = from_log(None, arms, arms / 2, propensities[np.arange(10_000), arms])
    assert evaluate(log, [0, 1, 0])["mean"].snips == pytest.approx(0.5)
    with pytest.raises(ValueError, match="cannot evaluate it"):
        evaluate(log, [0, 0, 1])
    with pytest.raises(ValueError, match="cannot be replayed.*jb.data.evaluate"):
        run(log, L.Uniform(), 10)
