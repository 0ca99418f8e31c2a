"""Tables with words, codes and gaps."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxbandits.data import from_csv, from_labels, from_losses

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = """age,town,zip,class
30,Oslo,10,a
,Bergen,20,b
50,Oslo,20,a
20,NA,10,b
41,Bergen,30,b
35,Oslo,30,a
28,Bergen,10,a
"""
FRAME = pd.read_csv(io.StringIO(TABLE))


def loaded(tmp_path, content=TABLE, **options):
    (path := tmp_path / "data.csv").write_text(content, "utf-8")
    return from_csv(path, labels="class", **options)


def test_a_file_and_a_frame_give_the_indicators_written_out_by_hand(tmp_path):
    options = {"categorical": "ZIP", "missing": "impute", "prepare": False}
    ages = [30, 32.5, 50, 20, 41, 35, 28]
    towns, zips = np.eye(3)[[1, 0, 1, 2, 0, 1, 0]], np.eye(3)[[0, 1, 1, 0, 2, 2, 0], :2]
    for env in loaded(tmp_path, **options), from_labels(FRAME, "class", **options):
        assert_array_equal(env.contexts.points, np.column_stack([ages, towns, zips]))
        assert "town (Bergen, Oslo, missing); zip (10, 20, 30)" in env.about
        assert "imputed in age (1), town (1)" in env.about


def test_prepared_indicators_have_the_geometry_of_pandas_dummies():
    whole = FRAME.dropna().astype({"zip": "category"})
    dummies = pd.get_dummies(whole.drop(columns="class"), drop_first=True)
    ours, theirs = (
        from_labels(one, whole["class"], prepare="whiten") for one in (whole.iloc[:, :3], dummies)
    )
    inner = [env.contexts.points @ env.contexts.points.T for env in (ours, theirs)]
    assert_allclose(*inner, atol=1e-9)


def test_dropping_keeps_each_row_with_its_label(tmp_path):
    content = TABLE.replace("35,Oslo,30,a", "35,Oslo,30,")
    env = loaded(tmp_path, content, missing="drop", prepare=False)
    assert env.contexts.points[:, 0].tolist() == [30, 50, 41, 28]
    assert env.losses.losses.argmin(1).tolist() == [0, 0, 1, 0]
    assert (
        "2 rows were dropped for missing values in age (1), town (1). 1 rows without" in env.about
    )
    with pytest.warns(UserWarning, match="never imputed"):
        assert loaded(tmp_path, content, missing="impute").contexts.count == 6


def test_na_is_a_category_in_a_column_of_words_that_is_named_so(tmp_path):
    env = loaded(tmp_path, missing="drop", categorical="town")
    assert ("town (Bergen, NA, Oslo)" in env.about, env.contexts.count) == (True, 6)


def test_a_label_called_na_is_dropped_aloud_unless_it_is_declared(tmp_path):
    content = TABLE.replace(",b\n", ",NA\n").replace("10,a", "10,b")
    with pytest.warns(UserWarning, match="'NA' is read as missing"):
        assert loaded(tmp_path, content, missing="drop").names == ("a", "b")
    assert loaded(tmp_path, content, missing="drop", categorical="class").names == ("a", "b", "NA")


def test_a_blank_among_several_labels_drops_its_row_and_blames_no_other_cell():
    marks = pd.DataFrame({"a": [1, 0, None, 1], "b": [0, 1, 1, 1]})
    env = from_labels([1, 2, 3, 4], marks, missing="drop", prepare=False)
    assert env.contexts.points.ravel().tolist() == [1, 2, 4]


def test_a_row_with_no_feature_is_not_invented(tmp_path):
    with pytest.warns(UserWarning, match="no value at all.*line 9"):
        assert loaded(tmp_path, TABLE + ",,,Source: ONS", missing="impute").names == ("a", "b")


def test_gaps_in_recorded_losses():
    table = pd.DataFrame({"a": [1, None, 5, 2], "b": [0, 1, 0, 1]})
    kept = [from_losses(table, "losses", rescale=False, missing=x) for x in ("drop", "impute")]
    assert [env.losses.thetas[:, 0, 0].tolist() for env in kept] == [[1, 5, 2], [1, 2, 5, 2]]


def with_column(*cells):
    return "\n".join(map(",".join, zip(["x", *cells], ["class", *"ababab"], strict=True)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_column("1", "2", "oops", "4", "", "7"), "line 4, column 'x' is 'oops'.*categorical"),
        (with_column("no", "no", "no", "no", "1.5", "2.5"), "line 2, column 'x' is 'no'"),
        (with_column("1", "inf", "2", "4", "3", "7"), "line 3, column 'x' is 'inf'"),
        (with_column("Ann", "Bo", "Cy", "Di", "Ed", "Flo"), "line 2, column 'x'.*identifiers"),
        (with_column(*["2024-01-31", "2024-02-01"] * 3), "dates"),
        (with_column(*["31/01/2024", "1 Feb 2024"] * 3), "dates"),
        (with_column(*["5%", "7.5%"] * 3), "amounts"),
        (with_column(*["$5", "-$7.50"] * 3), "amounts"),
        (with_column(*["5 kg", "7 kg"] * 3), "amounts"),
        (with_column(*["$1.2M", "$300K", "2 lb"] * 2), "amounts"),
        (with_column(*["#DIV/0!", "-", "3"] * 2), "line 2, column 'x' is '#DIV/0!'"),
        (with_column(*["up", "down"] * 3) + "\nx,class\nup,a", "line 8 repeats the header"),
        (with_column(*["Male", "male", "female"] * 2), "letter case"),
        (with_column(*[""] * 6), "missing in every row"),
        (TABLE + "204,Total,130,\n", "line 9, is marked 'Total'"),
    ],
)
def test_what_is_neither_numbers_nor_categories_is_refused(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        loaded(tmp_path, content, missing="impute")


@pytest.mark.parametrize("words", ["1st 2nd 3rd", "A11 A12 A13", "18-25 26-40 41+", "None Low 4WD"])
def test_words_with_digits_are_categories(tmp_path, words):
    assert "rank 3" in loaded(tmp_path, with_column(*words.split() * 2)).about


@pytest.mark.parametrize("mark", ["", "NA", "?", "n/a", "NULL", "NaN"])
def test_by_default_a_gap_is_an_error_that_names_both_ways_on(tmp_path, mark):
    content = with_column("1", mark, "3", "4", "9", "7")
    with pytest.raises(ValueError, match='line 3, column .x. is missing.*"drop".*"impute"'):
        loaded(tmp_path, content)
    assert loaded(tmp_path, content, missing="impute", prepare=False).contexts.points[1] == 4


def test_a_question_mark_among_words_is_a_category_unless_gaps_are_dropped(tmp_path):
    content = with_column("up", "?", "down", "up", "?", "down")
    assert "x (?, down, up)" in loaded(tmp_path, content).about
    assert loaded(tmp_path, content, missing="drop").contexts.count == 4
