"""Columns that are neither arms nor features, in files, data frames and arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

from jaxbandits.data import from_csv, from_labels, from_losses

N, RNG = 200, np.random.default_rng(0)
RETURNS = pd.DataFrame(RNG.normal(0.1, [0.1, 1, 0.5], (N, 3)).round(2), columns=list("abc"))
LABELS = np.repeat([0, 1, 2, 3], N // 4)
DAYS = pd.bdate_range("2020-01-01", periods=N)

# A name, the cells, and whether the name and the cells make it certain.
NOT_ARMS = {
    "counter": ("x", np.arange(N), True),
    "counter from 1": ("x", np.arange(N) + 1, True),
    "filtered index": ("index", np.sort(RNG.choice(900, N, replace=False)), True),
    "yyyymmdd": ("x", DAYS.strftime("%Y%m%d").astype(int), True),
    "shuffled dates": ("x", RNG.permutation(DAYS.strftime("%Y%m%d").astype(int)), True),
    "total": ("Total", RETURNS.sum(axis=1).round(2), True),
    "rounded average": ("row_mean", RETURNS.mean(axis=1).round(2), True),
    "unnamed total": ("x", RETURNS.sum(axis=1).round(2), False),
    "running total": ("total", RETURNS.sum(axis=1).cumsum(), False),
    "unix time": ("x", 1.7e9 + RNG.exponential(60, N).cumsum(), False),
    "seconds": ("x", np.arange(N) * 0.25, False),
    "spreadsheet days": ("x", 43831 + np.arange(N), False),
    "year": ("x", 2020 + np.arange(N) // 150, False),
    "hour of the day": ("x", np.arange(N) % 24, False),
    "month": ("x", np.arange(N) // 5 % 12 + 1, False),
    "hhmm": ("x", np.arange(N) // 4 % 24 * 100 + np.arange(N) % 4 * 15, False),
    "user": ("user_id", RNG.integers(9, size=N), False),
}
NOT_FEATURES = {
    "counter": ("x", np.arange(N), True),
    "ID": ("PassengerId", RNG.permutation(900)[:N], True),
    "filtered index": ("x", np.sort(RNG.choice(900, N, replace=False)), False),
    "shuffled index": ("x", RNG.permutation(N), False),
    "date": ("x", DAYS.strftime("%Y%m%d").astype(int), False),
    "unix time": ("x", 1.7e9 + RNG.exponential(60, N).cumsum(), False),
    "label": ("x", LABELS, False),
    "label, coded otherwise": ("x", np.array([7.5, 1, 4, 2])[LABELS], False),
}


def loaded(source, table, tmp_path, labels=None, **options):
    if source == "file":
        (table if labels is None else table.assign(y=labels)).to_csv(
            path := tmp_path / "t.csv", index=False
        )
        task = {"kind": "gains"} if labels is None else {"labels": "y"}
        return from_csv(path, **task, prepare=False, **options)
    table = table.to_numpy() if source == "array" else table
    if labels is None:
        return from_losses(table, "gains", rescale=False, **options)
    return from_labels(table, labels, prepare=False, **options)


@pytest.mark.parametrize("source", ["file", "frame", "array"])
@pytest.mark.parametrize(
    ("case", "labels"),
    [(one, None) for one in NOT_ARMS.values()] + [(one, LABELS) for one in NOT_FEATURES.values()],
    ids=[*NOT_ARMS, *(f"feature: {name}" for name in NOT_FEATURES)],
)
def test_it_is_left_out_or_refused_until_use_or_drop_decides(source, case, labels, tmp_path):
    (name, cells, is_certain), table = case, RETURNS.copy()
    table.insert(1, name, np.asarray(cells))
    if source == "array" and name != "x":  # without its name, less can be known
        if name in ("total", "user_id", "PassengerId"):
            pytest.skip("Only its name gives it away.")
        is_certain = False
    title = 1 if source == "array" else name

    def numbers(**options):
        env = loaded(source, table, tmp_path, labels, **options)
        return env.about, -env.losses.thetas[:, 0] if labels is None else env.contexts.points

    if is_certain:
        about, kept = numbers()
        assert f"Column {title!r}" in about
        assert_allclose(kept, RETURNS)
    else:
        with pytest.raises(ValueError, match=rf"column {title!r}.*drop=\[{title!r}\].*use"):
            numbers()
    assert_allclose(numbers(drop=title)[1], RETURNS)
    assert_allclose(numbers(use="*")[1], table)


@pytest.mark.parametrize(
    "days", [DAYS, DAYS.astype(str), DAYS.strftime("%d/%m/%Y %H:%M"), DAYS.day_name()]
)
def test_dates_and_words_are_no_arm(days, tmp_path):
    for source in "file", "frame":
        assert loaded(source, RETURNS.assign(when=days), tmp_path).names == ("a", "b", "c")


def test_the_labels_are_no_feature():
    table = RETURNS.assign(y=np.array(list("uvwx"))[LABELS])
    assert "Column 'y' is the label itself" in from_labels(table, table.y).about
    for leaky, labels in (table, LABELS), (pd.get_dummies(table, drop_first=True), LABELS):
        with pytest.raises(ValueError, match="gives the label away"):
            from_labels(leaky, labels)
    marks = RNG.random((N, 3)) < 0.5
    with pytest.raises(ValueError, match=r"drop=\[3, 4, 5\]"):
        from_labels(np.hstack([RETURNS, marks]), marks)


def test_a_few_gaps_do_not_hide_the_label():
    for codes in 2.0 * LABELS, np.array(list("uvwx"))[LABELS]:
        table = RETURNS.assign(code=pd.Series(codes).mask(np.arange(N) % 40 == 0))
        with pytest.raises(ValueError, match="'code' gives the label away"):
            from_labels(table, LABELS, missing="impute")


def test_a_column_of_lists_can_be_dropped_and_a_label_can_be_a_number():
    table = pd.DataFrame(RETURNS.to_numpy()).assign(genres=[[1, 2]] * N)
    table[3] = LABELS
    assert from_labels(table, 3, drop="genres", prepare=False).contexts.d == 3


def test_what_only_resembles_them_is_kept():
    ramp = np.linspace(0, 1, N)
    for table in (
        RETURNS.assign(safe=0.05, drifting=ramp, lottery=5000.0 * (np.arange(N) == 7)),
        RETURNS.assign(route_time=np.abs(RETURNS.b), day=RETURNS.c + 1),
        np.column_stack([ramp, 1 - ramp]),
        np.column_stack([ramp] * 3),
        RNG.integers(2, size=(N, 4)),
        np.exp(RETURNS.cumsum() / 100),
    ):
        assert table.shape[1] == from_losses(table, "losses").actions.K
    for features in (
        RETURNS.assign(feathers=LABELS == 0, hour=np.arange(N) % 24, sorted=ramp),
        np.eye(4)[LABELS],
    ):
        assert from_labels(features, LABELS, prepare=False).contexts.d == features.shape[1]
    for name in "iris", "wine", "breast_cancer", "digits":
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        assert "left out" not in from_labels(table, "target").about
