"""Tables and CSV files as environments."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

from jaxbandits.data import files, from_csv, from_labels, from_losses
from tests.helpers import L, finals, run

CLEAN = "width,height,class\n1.5,2,cat\n-0.25,7,dog\n3,1e-1,cat\n4,4,NA\n"


def test_real_features_are_prepared_and_regret_counts_mistakes():
    wine = load_wine(as_frame=True)
    features = wine.data.assign(twice=2 * wine.data.proline, constant=7)
    env = from_labels(features, wine.target_names[wine.target])
    assert (env.contexts.d, env.names) == (14, ("class_0", "class_1", "class_2"))
    assert "rank 14" in env.about
    assert_allclose(np.linalg.norm(env.contexts.points, axis=1), 1)
    result = run(env, [L.LinUCB(), L.Uniform(), L.BestPolicy()], 3000)
    assert_array_equal(result.regret, result.loss)
    assert_allclose(result.summary().loss_per_round, [0.02, 2 / 3, 0], atol=0.02)


def test_a_label_matrix_becomes_m_sets():
    marks = np.array([[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 1]])
    env = from_labels(np.eye(3), marks, prepare=False)
    assert (env.actions.K, env.actions.m) == (4, 2)
    assert_array_equal(env.losses.losses, 1 - marks)


def test_recorded_gains_are_played_in_order():
    gains = np.array([[1, 0], [0, 4], [2, 0]])
    result = run(from_losses(gains, "gains"), L.BestPolicy(), 3, 1, history=True)
    assert_array_equal(result.history.loss[0, 0], -gains / 4)
    assert_array_equal(finals(result, "loss"), [[-1]])


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (pd.DataFrame({"a": [1, None, 2]}), [0, 1, 0], "row 1, column 'a' is missing"),
        ([[1, "x"], [2, 3]], [0, 1], "row 0, column 1 is 'x'"),
        (np.eye(3), ["a", None, "b"], "labels: row 1.*missing"),
        (np.eye(3), [0, 1], "same number of rows"),
        (np.eye(3), ["a", "A", "b"], "letter case"),
        (np.eye(2), [[0, 2], [1, 0]], "only 0 and 1"),
        (np.zeros((300_000, 1)), np.zeros(300_000), "past the limit"),
    ],
)
def test_bad_tables_are_named(features, labels, message):
    with pytest.raises(ValueError, match=message):
        from_labels(features, labels)


def loaded(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    env = from_csv(tmp_path / name, labels="class", prepare=False, **options)
    return env.contexts.points.tolist(), env.losses.losses.argmin(1).tolist(), env.names


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": (CLEAN, {}, None),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}, None),
    "empty rows": ("\n" + CLEAN.replace("cat\n", "cat\n\n,,\n"), {}, None),
    "empty column": (CLEAN.replace("\n", ",\n"), {}, None),
    "spaces and letter case": (CLEAN.replace(",", ", ").replace("class", "CLASS"), {}, None),
    "typeset minus": (CLEAN.replace("-", "−"), {}, None),
    "compressed": (gzip.compress(CLEAN.encode()), {"name": "data.csv.gz"}, None),
    "semicolons": (GERMAN, {"separator": ";", "decimal": ","}, 'separator=";"'),
    "title": ("My data\n" + CLEAN, {"skip_rows": 1}, "skip_rows"),
    "padded title": ("My data,,\n,,\n" + CLEAN, {"skip_rows": 1}, "skip_rows"),
    "UTF-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, "encoding"),
}


@pytest.mark.parametrize(("content", "options", "hint"), SAVED.values(), ids=SAVED)
def test_a_file_as_users_save_it(tmp_path, content, options, hint):
    if hint:
        with pytest.raises(ValueError, match=hint):
            loaded(tmp_path, content)
    assert loaded(tmp_path, content, **options) == (
        [[1.5, 2], [-0.25, 7], [3, 0.1], [4, 4]],
        [0, 1, 0, 2],
        ("cat", "dog", "NA"),
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (GERMAN, {"separator": ";"}, """line 2, column 'width' is '1,5'.*decimal=",\""""),
        (CLEAN, {"decimal": ","}, """'1.5'.*decimal=".\""""),
        (CLEAN.replace("\n-0.25,7", "\n\n-0.25,"), {}, "line 4, column 'height' is missing"),
        (CLEAN.replace("dog", ""), {}, "line 3, column 'class' is missing"),
        (CLEAN.replace("class", "clas"), {}, "Did you mean 'clas'"),
        (CLEAN.replace("height", "width"), {}, "'width' twice"),
        (CLEAN + "1,2,3,4\n", {}, "different lengths"),
        (CLEAN + "8.25,13.1,Total\n", {}, "line 6, is marked 'Total'"),
        ("", {}, "cannot be read"),
    ],
)
def test_a_faulty_file_is_named_by_line_and_column(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=message):
        loaded(tmp_path, content, **options)


def test_an_accent_typed_in_two_ways_is_one_class():
    assert from_labels(np.eye(3), ["\u00e9", "e\u0301", "a"]).names == ("a", "\u00e9")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_ROWS", 3)
    with pytest.raises(ValueError, match="past the limit"):
        loaded(tmp_path, CLEAN)
