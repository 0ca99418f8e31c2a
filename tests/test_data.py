"""Tables and CSV files as environments."""

import gzip
import io
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine

import jaxbandits as jb
from jaxbandits.data import cells, from_csv, from_labels, from_losses, read_csv, summaries
from tests.helpers import L, finals, run

# A doubt that a test does not expect is a false alarm.
pytestmark = pytest.mark.filterwarnings(
    "error:.*(header|index|total|thousands|classes):UserWarning"
)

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
        (sparse.csr_array((10**6, 1000)), np.zeros(10**6), "past the limit"),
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
    "semicolons": (GERMAN, {"separator": ";", "decimal": ","}, None),
    "semicolons, unannounced": (GERMAN, {}, None),
    "tabs": (CLEAN.replace(",", "\t"), {}, None),
    "bars": (CLEAN.replace(",", "|"), {}, None),
    "padded with blanks": ("  " + CLEAN.replace(",", "   ").replace("\n", " \n "), {}, None),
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
        (GERMAN, {"separator": ","}, 'single column. Set separator=";"'),
        ("1,5;2,5\n3,5;4,5\n", {}, 'separator="," or separator=";"'),
        ("a b class\n1 2 u\n3 v\n4 5 u\n", {}, "line 3 is shorter"),
        ("u,k,m\nv,j,m\nu,k,n\n", {}, "header=False"),
        (GERMAN, {"decimal": "."}, """line 2, column 'width' is '1,5'.*decimal=",\""""),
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
    monkeypatch.setattr(cells, "MOST_ROWS", 3)
    with pytest.raises(ValueError, match="past the limit"):
        loaded(tmp_path, CLEAN)


def saved(tmp_path, content, **options):
    """Loads text as a CSV file, or a data frame as a workbook, without any preparation."""
    if isinstance(content, pd.DataFrame):
        content.to_excel(path := tmp_path / "data.xlsx")
    else:
        (path := tmp_path / "data.csv").write_bytes(content.encode())
    kind = None if "labels" in options else "losses"
    return from_csv(path, kind=kind, prepare=False, **options)


def rounds(env):
    return np.asarray(env.losses.thetas)[:, 0].tolist()


def classes(env):
    return [env.names[k] for k in env.losses.losses.argmin(1)]


ROWS = [[0.1, 0.7], [0.45, 0.2], [0.3, 0.9]]
FRAME = pd.DataFrame(ROWS, columns=["a", "b"])


@pytest.mark.parametrize(
    "content",
    [
        "0.1,0.9\n0.2,0.8\n",
        "0,1\n1,0\n0,1\n",
        "0,1\n0.5,0.5\n",
        "0.5,0.5\n0.2,0.8\n",
        "5.1,3.5,setosa\n4.9,3.0,virginica\n",
        "2024-01-01,0.1,0.9\n2024-01-02,0.2,0.8\n",
        "start,1,4\nrun1,2,5\n",
        "NA,0.9\n0.2,0.8\n",
        ",0.9\n0.2,0.8\n",
        "True,False\nFalse,True\n",
        '"1,5","1,234.5"\n"2,5","3"\n',
        "2001,2002\n1990,2017\n",
        "1e-3,-.5\n2e-3,.5\n",
    ],
)
def test_a_first_row_that_may_be_data_is_not_taken_for_a_header(tmp_path, content):
    with pytest.raises(ValueError, match="line 1.*header=False.*header=True"):
        saved(tmp_path, content)


def test_the_header_argument_settles_the_first_row(tmp_path):
    content = "7,0.1,0.9\n3,0.2,0.8\n"
    assert rounds(saved(tmp_path, content, header=False, drop=1)) == [[0.1, 0.9], [0.2, 0.8]]
    assert classes(saved(tmp_path, content, header=["y", "a", "b"], labels="y")) == ["7", "3"]
    assert saved(tmp_path, content, header=True).names == ("7", "0.1", "0.9")
    with pytest.raises(ValueError, match="header must have 3 different names"):
        saved(tmp_path, content, header=["a", "b"])


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        (",0,1\n0,1,0\n1,0,1\n", {}, "0 1"),
        (",0.1,0.5\n0,1,0\n1,0,1\n", {}, "0.1 0.5"),
        ("1st,2nd\n0.5,7\n", {}, "1st 2nd"),
        ("best,0.5\n0.5,7\n", {}, "best 0.5"),
        ("date,0.1,0.5\n2024-01-01,0.5,7\n", {"drop": "date"}, "0.1 0.5"),
    ],
)
def test_numbers_can_be_names(tmp_path, content, options, names):
    assert saved(tmp_path, content, **options).names == tuple(names.split())


@pytest.mark.parametrize("names", [("0", "1", "2"), ("2019", "2020", "2021")])
def test_numbered_columns_are_names_if_they_cannot_be_data(tmp_path, names):
    assert saved(tmp_path, ",".join(names) + "\n0.5,1,0\n").names == names
    with pytest.raises(ValueError, match="header=False"):
        saved(tmp_path, ",".join(names) + "\n" + ",".join(names[::-1]))


@pytest.mark.parametrize("pair", [("1.1", "1.10"), ("038", "38")])
def test_labels_that_are_nearly_alike_are_two_classes(tmp_path, pair):
    labels = [*pair, "5"]
    table = pd.DataFrame({"x": [0.5, 0.1, 0.9], "y": labels})
    for content in table, table.to_csv():
        with pytest.warns(UserWarning, match=f"'{pair[0]}' and '{pair[1]}'"):
            assert classes(saved(tmp_path, content, labels="y")) == labels


@pytest.mark.parametrize(
    "pair", [("1", "1.0"), ("1e3", "1000"), ("+1", "1"), (1, "1.0"), ("cat", "cat."), ("a", "ａ")]
)
def test_one_class_spelt_in_two_ways_is_refused(pair):
    with pytest.raises(ValueError, match=re.escape(f"'{pair[0]}' and '{pair[1]}'")):
        from_labels(np.eye(2), list(pair))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["10", "9", "-1.5"], ("-1.5", "9", "10")),
        (np.array([2.0, 1.0, 2.0]), ("1.0", "2.0")),
        (pd.Series([1, 1.0, 2], dtype=object), ("1", "2")),
        ([2**53 + 1, 2**53, 0], ("0", str(2**53), str(2**53 + 1))),
        ([str(10**25 + 1), str(10**25), "0.5"], ("0.5", str(10**25), str(10**25 + 1))),
    ],
)
def test_numeric_classes_are_exact_and_in_order(labels, names):
    assert from_labels(np.eye(3), labels).names == names


WEEK = "day,a,b\nMon,1,4\nTue,2,5\nWed,3,6\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Total:,6,15",
        "** TOTAL **,7,7",
        "Average,2,5",
        "Mean (3 days),2.0,5.0",
        "Gesamt,6,15",
        "Yhteensä,6,15",
        ",6,15",
        ",2,5",
        "Sum,6,",
        "Total,6,15\nAverage,2,5",
        "Min,1,4\nMax,3,6",
        "Yhteensä,6,15\n\nKeskiarvo,2,5",
    ],
)
def test_a_summary_row_is_refused_until_it_is_skipped(tmp_path, footer):
    with pytest.raises(ValueError, match="line [56].*skip_footer"):
        saved(tmp_path, WEEK + footer, drop="day")
    count = footer.replace("\n\n", "\n").count("\n") + 1
    env = saved(tmp_path, WEEK + footer, drop="day", skip_footer=count)
    assert rounds(env) == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("statistics", [["sum"], ["sum", "mean"]])
def test_a_rounded_summary_with_no_label_is_found_by_arithmetic(tmp_path, statistics):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=list("abcd"))
    content = pd.concat([table, table.agg(statistics)]).to_csv(index=False, float_format="%.3f")
    with pytest.raises(ValueError, match="line 32"):
        saved(tmp_path, content)
    assert len(rounds(saved(tmp_path, content, check_totals=False))) == 30 + len(statistics)


@pytest.mark.parametrize(
    "content",
    [
        "day,a,b\nTotal,6,15\nMon,1,4\nTue,2,5\nWed,3,6\n",
        WEEK + "Subtotal,6,15\n" + "Thu,7,1\nFri,2,2\n" * 5,
    ],
)
def test_a_summary_elsewhere_is_refused(tmp_path, content):
    with pytest.raises(ValueError, match="equals the (sum|mean)"):
        saved(tmp_path, content, drop="day")


@pytest.mark.parametrize("last", ["Max,1,4", "Thu,2,5", ",2,5"])
def test_a_row_that_equals_only_a_statistic_that_its_label_does_not_name_is_data(tmp_path, last):
    content = "day,a,b\nMon,1,4\nTue,2,5\nWed,4,7\n" + last
    assert len(rounds(saved(tmp_path, content, drop="day"))) == 4


def test_a_summary_row_of_a_data_frame_is_refused(tmp_path):
    total = FRAME.copy()
    total.loc["Total"] = FRAME.sum()
    log = pd.DataFrame({"day": [1, 1, 1, 2, 2], "arm": list("aabab"), "loss": [1, 5, 2, 9, 4]})
    for table in total, log.pivot_table("loss", "day", "arm", margins=True):
        with pytest.raises(ValueError, match="last row"):
            from_losses(table, "losses")
        with pytest.raises(ValueError, match="last row"):
            from_labels(table, np.arange(len(table)))
        with pytest.raises(ValueError, match="last row"):
            saved(tmp_path, table)
        assert len(rounds(from_losses(table, "losses", check_totals=False))) == len(table)


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [2, 4], [3, 6]],
        [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]],
        [[0, 1], [1, 0], [0.5, 0.5]],
        [[1, 4], [3, 6], [2, 5]],
        [[0.5, 2]] * 9,
        [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]],
        np.sin(np.linspace(0, 2 * np.pi, 101)[:, None] + [0, 1, 2]).tolist(),
        np.minimum(np.arange(50)[:, None] * [0.031, 0.047], 1).tolist(),
    ],
)
def test_a_regular_table_is_no_summary(rows):
    assert rounds(from_losses(pd.DataFrame(rows), "losses", rescale=False)) == rows


def test_a_class_or_a_name_may_sound_like_a_summary(tmp_path):
    content = "who,x,y\nAnn,0.5,Good\nBob,0.1,Poor\nMax,0.9,Average\n"
    assert classes(saved(tmp_path, content, labels="y", drop="who")) == ["Good", "Poor", "Average"]


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("1,234", [1234, 1.234]),
        ("0,234", [0.234]),
        ("1,234.5", [1234.5]),
        ("-1.234,5", [-1234.5]),
        ("1.234.567", [1234567]),
        ("1 234", [1234]),
        ("1\u202f234,5", [1234.5]),
        ("1'234.5", [1234.5]),
    ],
)
def test_each_advice_on_marks_gives_the_value_that_it_states(tmp_path, cell, values):
    content = f'a,b\n"{cell}",987\n'
    with pytest.raises(ValueError, match="line 2, column 'a'") as error:
        saved(tmp_path, content)
    advice = re.findall(r'means (\S+), .*?decimal="(.)", thousands="(.?)"', str(error.value))
    assert [float(value) for value, *_ in advice] == values
    for value, decimal, thousands in advice:
        env = saved(tmp_path, content, decimal=decimal, thousands=thousands)
        assert rounds(env)[0][0] == float(value)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n"1,23",1\n', {"thousands": ","}, "not a finite number"),
        ('a,b\n"0,123",1\n', {"thousands": ","}, "not a finite number"),
        ('a,b\n"1234,567",1\n', {"thousands": ","}, "not a finite number"),
        ("a,b\n1,2\n", {"thousands": "."}, "both"),
        ("a,b\n1,234,987\n2,345,876\n", {}, "needs quotes"),
    ],
)
def test_a_doubtful_mark_is_refused(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=message):
        saved(tmp_path, content, **options)


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_may_part_thousands_is_refused_until_it_is_decided(tmp_path, separator, mark):
    content = f"a;b\n1{mark}234;987\n".replace(";", separator)
    with pytest.raises(ValueError, match="line 2, column 'a'.*decimal mark or a thousands mark"):
        saved(tmp_path, content)
    assert rounds(saved(tmp_path, content, thousands="")) == [[1.234, 987]]
    assert rounds(saved(tmp_path, content, thousands=mark)) == [[1234, 987]]
    other = ".,".replace(mark, "")
    for cell, first in (f"0{mark}500", 1.234), (f"2{other}5", 1234), (f"1{mark}000{mark}000", 1234):
        assert rounds(saved(tmp_path, f"{content}{cell}{separator}7"))[0] == [first, 987]


@pytest.mark.parametrize(
    ("separator", "first", "late", "value"),
    [
        (",", "7", "2.5", 2.5),
        (",", "7", " 2.5 ", 2.5),
        (",", "7", "−2", -2),
        (";", "7", "2,5", 2.5),
        (";", "7,5", "1.000", 1000),
        (";", "7,5", "1,234", 1.234),
        (" ", "7", "1e3", 1000),
        (";", "7", "1.000", "line 1503.*thousands mark"),
        (",", "7", "oops", "line 1503, column 'a' is 'oops'"),
        (",", "7", "NA", "line 1503, column 'a' is missing"),
        (",", "7", "", "line 1503, column 'a' is missing"),
        (",", "7", "1,2", "line 1503 is longer"),
    ],
)
def test_a_long_file_is_read_like_a_short_one(tmp_path, separator, first, late, value):
    rows = [("a", "y"), (first, "038"), *[("3", "5"), ("4", "038"), ("4", "5")] * 500, (late, "5")]
    content = "\n".join(map(separator.join, rows)) + "\n\n"
    if isinstance(value, str):
        with pytest.raises(ValueError, match=value):
            saved(tmp_path, content, labels="y")
    else:
        env = saved(tmp_path, content, labels="y")
        assert (env.contexts.points[1:, 0].tolist(), env.names) == (
            [3, 4, 4] * 500 + [value],
            ("5", "038"),
        )


OTHER_FORMATS = {
    "ARFF": "% fruit\n@RELATION f\n@attribute a numeric\n@attribute b {1,2}\n"
    + "@attribute y {u,v}\n@data\n1.5,1,u\n2,2,v\n4,1,v\n",
    "LIBSVM": "+1 1:0.5 3:2\n-1 1:0.1 2:4\n-1 2:1 3:7\n",
    "Vowpal Wabbit file": "1 | a:0.5 b\n2 |x a:2\n2 | b c:3\n",
    "Vowpal Wabbit log": "1:0.5:0.5 | a b:2\n2:1:0.5 | b\n2:0:0.5 | a\n",
}


@pytest.mark.parametrize("kind", OTHER_FORMATS)
def test_another_format_is_named_with_a_line_that_loads_it(tmp_path, kind):
    with pytest.raises(ValueError, match=f"{kind}.*not CSV") as error:
        saved(tmp_path, OTHER_FORMATS[kind], labels="y")
    names = {
        "pandas": pd,
        "scipy": scipy,
        "sklearn": sklearn,
        "jb": jb,
        "path": tmp_path / "data.csv",
    }
    exec(str(error.value).splitlines()[-1].strip(), names)
    env = names["env"]
    assert (env.actions.K, env.contexts.count, "b'" in env.about + env.names[0]) == (2, 3, False)


def test_sparse_matrices_load_like_dense_ones():
    rng = np.random.default_rng(0)
    x, marks = rng.normal(size=(50, 3)) * (rng.random((50, 3)) < 0.6), rng.random((50, 4)) < 0.5
    dense, ours = from_labels(x, marks), from_labels(sparse.csr_matrix(x), sparse.coo_array(marks))
    assert_array_equal(ours.contexts.points, dense.contexts.points)
    assert_array_equal(ours.losses.losses, dense.losses.losses)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([2, 0, 1], [0, 1, 2]),
        ([0, 1, 2], [1, 2, 3]),
        ([4, 4, 5], [4, 5, 4]),
        (list("abc"), list("abd")),
    ],
)
def test_indexes_that_disagree_are_refused(one, other):
    table, labels = FRAME.set_axis(one), pd.Series(list("uvw"), other)
    for features in table, table.a, {"a": table.a}:
        with pytest.raises(ValueError, match="different indexes"):
            from_labels(features, labels)
    assert classes(from_labels(table, labels.to_numpy())) == ["u", "v", "w"]
    with pytest.raises(ValueError, match="different indexes"):
        from_losses({"a": table.a, "b": FRAME.b.set_axis(other)}, "losses")


INDEXED = {
    "plain": FRAME,
    "shuffled": FRAME.set_axis([2, 0, 1]),
    "dates": FRAME.set_axis(pd.date_range("2024-01-01", periods=3)),
    "filtered": FRAME.set_axis([40, 7, 12]),
    "two levels": FRAME.set_axis(pd.MultiIndex.from_tuples([("u", 0), ("v", 1), ("w", 2)])),
    "round trip": pd.read_csv(io.StringIO(FRAME.to_csv())),
}


@pytest.mark.parametrize("table", INDEXED.values(), ids=INDEXED)
def test_an_index_is_neither_an_arm_nor_a_feature(tmp_path, table):
    assert rounds(saved(tmp_path, table.to_csv())) == ROWS
    assert rounds(saved(tmp_path, table)) == ROWS
    assert rounds(from_losses(table, "losses", rescale=False)) == ROWS
    env = saved(tmp_path, table.assign(y=list("uvu")).to_csv(), labels="y")
    assert env.contexts.points.tolist() == ROWS


def test_a_column_that_may_be_data_is_never_dropped_in_silence(tmp_path):
    content = FRAME.set_axis([0.5, 0.25, 2]).to_csv()
    with pytest.raises(ValueError, match="'Unnamed: 0' has no name"):
        saved(tmp_path, content)
    with pytest.warns(UserWarning, match="'Unnamed: 0' has no name"):
        read_csv(tmp_path / "data.csv")
    assert rounds(saved(tmp_path, content, drop="Unnamed*")) == ROWS
    assert rounds(saved(tmp_path, content, use=["Unnamed: 0", "a"]))[0] == [0.5, 0.1]
    with pytest.raises(ValueError, match="different lengths"):
        saved(tmp_path, "day,a\nMon,1,4\nTue,2,5\n", drop="day")


def test_read_csv_gives_text_without_the_row_numbers(tmp_path):
    FRAME[:1].to_csv(tmp_path / "data.csv")
    assert read_csv(tmp_path / "data.csv").to_dict() == {"a": {2: "0.1"}, "b": {2: "0.7"}}


@pytest.mark.parametrize("ends", [(",", "", ""), ("", ",", ","), ("", "", ","), (",", ",", ",")])
def test_trailing_commas_do_not_matter(tmp_path, ends):
    assert rounds(saved(tmp_path, "a,b{}\n5,2{}\n3,4{}\n".format(*ends))) == [[5, 2], [3, 4]]


def test_a_zip_holds_one_file_beside_what_the_system_adds(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        for name in "in/", "in/.DS_Store", "__MACOSX/in/._data.csv":
            archive.writestr(name, b"")
        archive.writestr("in/data.csv", FRAME.to_csv())
    assert rounds(from_csv(path, kind="losses", prepare=False)) == ROWS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(ValueError, match="in/data.csv.*other.csv.*not one file"):
        from_csv(path, kind="losses")


def test_a_workbook_keeps_its_numbers_whatever_the_decimal_mark(tmp_path):
    table = pd.DataFrame({"a": [1e-7, 1.234], "b": ["1,5", 987]})
    assert rounds(saved(tmp_path, table, decimal=",")) == [[table.a[0], 1.5], [1.234, 987]]


def test_a_row_of_errors_in_a_workbook_is_not_an_empty_row(tmp_path):
    pd.DataFrame({"a": [1, "#N/A", 2]}).to_excel(tmp_path / "data.xlsx", index=False)
    assert len(read_csv(tmp_path / "data.xlsx")) == 3


def test_one_of_several_sheets_must_be_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "data.xlsx") as workbook:
        pd.DataFrame().to_excel(workbook, sheet_name="empty")
        FRAME.to_excel(workbook, sheet_name="one")
        (2 * FRAME).to_excel(workbook, sheet_name="two", startrow=2, startcol=1)
    with pytest.raises(ValueError, match=r"\['one', 'two'\]. Set sheet"):
        from_csv(path, kind="losses")
    with pytest.raises(ValueError, match="Did you mean 'two'"):
        from_csv(path, kind="losses", sheet="twoo")
    assert_allclose(rounds(from_csv(path, kind="losses", prepare=False, sheet="two")), 2 * FRAME)


def test_a_workbook_needs_the_extra_and_keeps_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MOST_ROWS", 3)
    with pytest.raises(ValueError, match="past the limit"):
        saved(tmp_path, FRAME)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match=r"jaxbandits\[excel\]"):
        from_csv(tmp_path / "data.xlsx", kind="losses")


@pytest.mark.parametrize("suffix", ["zip", "csv.gz", "csv.bz2", "csv.xz", "xlsx", "xls", "ods"])
def test_a_file_that_cannot_be_opened_is_named(tmp_path, suffix):
    for content in CLEAN.encode(), gzip.compress(CLEAN.encode())[:-12]:
        with pytest.raises(ValueError, match=f"data.{suffix} cannot be read"):
            loaded(tmp_path, content, f"data.{suffix}")


def test_random_data_raises_no_alarm_and_its_total_does():
    generator = np.random.default_rng(0)
    for shape in [(5, 2), (12, 3), (200, 1), (200, 30)] * 5:
        for values in generator.random(shape).round(2), generator.integers(1, 6, shape):
            table = pd.DataFrame(values)
            summaries.refuse("table", table, table.columns, values.astype(float))
            table.loc[len(table)] = values.sum(0)
            with pytest.raises(ValueError, match="equals the sum"):
                from_losses(table, "losses")
