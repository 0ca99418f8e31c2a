"""Labelled examples and recorded losses as environments."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbandits import losses
from jaxbandits.actions import Arms, MSets
from jaxbandits.contexts import MHot, Rows
from jaxbandits.contexts.finite import refuse_huge
from jaxbandits.data import classes, columns, gaps, numerals, screening, summaries
from jaxbandits.data import features as feature_columns
from jaxbandits.data.columns import Names
from jaxbandits.data.features import Preparation
from jaxbandits.data.numerals import Parsed
from jaxbandits.game.environment import Environment
from jaxbandits.support import checks
from jaxbandits.support.alerts import warn

MOST_CLASSES = 1000


def from_labels(
    features: Any,
    labels: Any,
    m: int | None = None,
    prepare: Preparation = True,
    check_totals: bool = True,
    categorical: Names = (),
    missing: gaps.Missing = "error",
    *,
    use: Names | None = None,
    drop: Names = (),
    replace: bool = True,
) -> Environment:
    """Each round shows a random row. A sub-action loses 0 if it is a label of that row, else 1.

    Real data does not follow a linear model, so regret is measured against the best action for each
    row. For class labels, that is the number of mistakes. `env.about` says what was done to the
    features, and `env.names` lists the sub-actions.

    Different spellings are never merged into one class. Labels that include both `cat` and `Cat`,
    both `cat` and `cat.`, or both `1` and `1.0` are refused. Codes such as `038` and `38` are two
    classes, with a warning.

    Args:
        features: An array, data frame or sparse matrix with a row for each example. A column of
            text, or of pandas' categorical type, is one-hot encoded.
        labels: A class for each row, as numbers or text, which gives arms; or a 0/1 matrix with a
            column for each label, which gives m-sets; or the name of such a column of `features`.
        m: How many labels to pick. By default 1 for classes, or a matrix's mean number per row.
        prepare: Whether to centre the features, divide them by their ranges, add a constant, and
            scale each row to norm 1. "whiten" also makes them uncorrelated, which raises the
            smallest eigenvalue of their covariance. With False, the one-hot features come after the
            numerical ones, and redundant one-hot features are left out.
        check_totals: Whether to refuse a data frame's row that summarises the others.
        categorical: The columns whose numbers are codes, or that hold categories although they look
            like something else.
        missing: What to do with a missing value. "error" refuses it, and "drop" leaves out its row.
            "impute" replaces a missing number by its column's median, and makes a missing category
            a category of its own. Both "drop" and "impute" leave out a row that has no label, or no
            value at all.
        use: The columns of features. By default all. Row numbers and the like are then left out or
            refused, as `help(jb.data)` describes.
        drop: Columns to leave out.
        replace: Whether rows are drawn with replacement. If not, each seed makes one pass over
            them, in an order of its own.
    """
    xs, marked = columns.frame("features", features), []
    if columns.is_name(labels):
        labels = xs[marked := columns.named(xs, "labels", labels)]
    ys = columns.frame("labels", labels)
    if len(xs) != len(ys):
        raise ValueError(
            f"features and labels must have the same number of rows, got {len(xs):,} and "
            f"{len(ys):,}."
        )
    columns.refuse_different_indexes("features and labels", features, labels)
    kept = columns.chosen(xs, use, drop, marked)
    refuse_huge("features", len(xs), len(kept) + bool(prepare))
    check_totals = check_totals and isinstance(features, pd.DataFrame)
    parsed = numbers("features", xs.drop(columns=marked), kept, check_totals)
    return labelled(parsed, columns.vouched(xs, use), ys, m, prepare, categorical, missing, replace)


def labelled(
    parsed: Parsed,
    vouched: list[Any],
    ys: pd.DataFrame,
    m: int | None,
    prepare: Preparation,
    categorical: Names,
    missing: gaps.Missing,
    replace: bool,
    decimal: str = ".",
) -> Environment:
    """`from_labels`, once the cells of the features have been read."""
    header = pd.concat([parsed.table[:0], ys[:0]], axis=1)
    declared = columns.named(header, "categorical", categorical)
    has_label, unlabelled = _labelled_rows(ys, declared, gaps.checked(missing))
    parsed, left_out = screening.features(parsed, vouched + declared, ys, "label")
    if not has_label.all():
        parsed = Parsed(parsed.name, parsed.table[has_label], parsed.values[has_label])
    found = feature_columns.read(parsed, declared, missing)
    ys = ys[has_label][found.rows]
    if ys.shape[1] == 1:
        codes, names = classes.read("labels", ys)
        if not 2 <= len(names) <= MOST_CLASSES:
            raise ValueError(
                f"labels must have between 2 and {MOST_CLASSES:,} classes, got {len(names):,}. Is "
                "it the right column?"
            )
        if 2 * len(names) > len(codes) > 40:
            warn(
                f"labels has {len(names):,} classes in {len(codes):,} rows. Is it the right "
                "column?",
                UserWarning,
            )
        refuse_huge("labels, with a column for each class,", len(codes), len(names))
        marks = codes[:, None] == np.arange(len(names))
    else:
        ys = columns.without_index("labels", ys)
        marks, names = numerals.read(ys, decimal), list(map(str, ys.columns))
        numerals.refuse_others(Parsed("labels", ys, marks))
        rule = "must be one column of classes, or hold only 0 and 1"
        checks.refuse_entries("labels", marks, (marks != 0) & (marks != 1), rule)
    actions = _sets(len(names), max(1, round(marks.sum(1).mean())) if m is None else m)

    contexts = Rows(found.points(prepare), replace)
    order = (
        f"Rows are drawn with replacement, so in T rounds each is met T/{len(marks):,} times on "
        "average. replace=False makes one pass."
        if replace
        else "Each seed meets each row at most once, in an order of its own."
    )
    about = (
        f"{len(marks):,} rows; {found.described(prepare)}: rank {contexts.rank}, "
        f"λ = {contexts.smallest_eigenvalue:.3g}.{left_out}{found.about}{unlabelled} "
        f"{actions.m} of {actions.K} labels a round. {order} Regret is against the best labels of "
        "each row, which no linear policy need reach."
    )
    table = losses.Table(1.0 - marks)
    return Environment(contexts, actions, table, about=about, names=tuple(names))


def _labelled_rows(
    ys: pd.DataFrame, declared: list[Any], missing: gaps.Missing
) -> tuple[Bool[np.ndarray, " rows"], str]:
    """The rows to keep, and a sentence on any others."""
    if missing == "error":
        return np.ones(len(ys), bool), ""
    is_gap = gaps.in_table(ys, declared)
    has_label = gaps.kept_rows("labels", ys, is_gap, "drop")
    if has_label.all():
        return has_label, ""
    dropped = f" {np.sum(~has_label):,} rows without a label were dropped."
    if marked := [cell for cell in pd.unique(ys.values[is_gap]) if not columns.is_blank(cell)]:
        warn(
            f"The label {marked[0]!r} is read as missing.{dropped} If it is a class, name the "
            "labels' column in categorical.",
            UserWarning,
        )
    elif missing == "impute":
        warn(f"Labels are never imputed.{dropped}", UserWarning)
    return has_label, dropped


def from_losses(
    table: Any,
    kind: Literal["losses", "gains"],
    m: int = 1,
    repeat: bool = False,
    rescale: bool = True,
    check_totals: bool = True,
    missing: gaps.Missing = "error",
    *,
    use: Names | None = None,
    drop: Names = (),
) -> Environment:
    """Row t of `table` holds the K losses or gains of round t. There is no context.

    Regret is measured against the best fixed action.

    Args:
        table: An array or data frame with a column for each sub-action.
        kind: Whether the numbers are "losses" or "gains". There is no default.
        m: How many sub-actions to pick.
        repeat: Whether to start again after the last row.
        rescale: Whether to divide by the largest absolute value, so that losses lie in [−1, 1].
        check_totals: Whether to refuse a data frame's row that summarises the others, and to look
            for such a column.
        missing: What to do with a missing value. "error" refuses it, "drop" leaves out its round,
            and "impute" replaces it by its column's median.
        use: The columns of sub-actions. By default all. Dates, totals and the like are then left
            out or refused, as `help(jb.data)` describes.
        drop: Columns to leave out.
    """
    given = columns.frame("table", table)
    kept = columns.chosen(given, use, drop)
    parsed = numbers("table", given, kept, check_totals and isinstance(table, pd.DataFrame))
    vouched = columns.vouched(given, use)
    return recorded(parsed, vouched, kind, m, repeat, rescale, check_totals, missing)


def recorded(
    parsed: Parsed,
    vouched: list[Any],
    kind: Literal["losses", "gains"],
    m: int,
    repeat: bool,
    rescale: bool,
    check_totals: bool,
    missing: gaps.Missing,
) -> Environment:
    """`from_losses`, once the cells have been read."""
    sign = 1 if checks.one_of("kind", kind, ("losses", "gains")) == "losses" else -1
    parsed, left_out = screening.arms(parsed, vouched, check_totals)
    source, table, values = parsed
    is_gap, names = gaps.in_table(table), list(map(str, table.columns))
    numerals.refuse_others(parsed, is_gap)
    values = gaps.filled(values[gaps.kept_rows(source, table, is_gap, gaps.checked(missing))])
    actions, values = _sets(len(names), m), sign * values
    divisor = (np.abs(values).max() or 1) if rescale else 1
    about = (
        f"{len(values):,} rounds of recorded {kind}, {'negated and ' * (sign < 0)}divided by "
        f"{divisor:g}.{left_out}{gaps.about(table, is_gap, missing)} Regret is against the "
        f"best fixed {actions.m} of {actions.K}."
    )
    sequence = losses.Sequence(values[:, None] / divisor, repeat=repeat)
    return Environment(MHot(1, 1), actions, sequence, about=about, names=tuple(names))


def numbers(name: str, table: pd.DataFrame, kept: list[Any], check_totals: bool) -> Parsed:
    """The `kept` columns, and their cells as numbers or NaN."""
    values = numerals.read(used := table if kept == list(table.columns) else table[kept])
    if check_totals:
        summaries.refuse(name, table, used.columns, values)
    return Parsed(name, used, values)


def _sets(K: int, m: int) -> Arms | MSets:
    return Arms(K) if m == 1 else MSets(K, m)
