"""Missing values, or gaps: finding them, and dropping their rows or filling them in."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbandits.data import columns, numerals
from jaxbandits.support import checks
from jaxbandits.support.alerts import warn

Missing = Literal["error", "drop", "impute"]

# As R, spreadsheets, databases and the UCI repository write one. "None" is too often a category.
_WORDS = r"(?i)#?n/?a|n\.a\.|<na>|nan|null"
_MARKS = rf"{_WORDS}|\?"


def checked(missing: Any) -> Missing:
    return checks.one_of("missing", missing, get_args(Missing))


def in_column(column: pd.Series, marks: str = _MARKS) -> Bool[np.ndarray, " rows"]:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, cells = pd.factorize(column)
    words = pd.Series([str(cell).strip() for cell in cells], dtype=object)
    return np.append(((words == "") | words.str.fullmatch(marks)).to_numpy(bool), True)[codes]


def in_table(
    table: pd.DataFrame, declared: Sequence[Any] = (), worded: Sequence[Any] = ()
) -> Bool[np.ndarray, "rows columns"]:
    """Marks the missing cells of a table.

    In a text column that is `declared` categorical, or has pandas' categorical type, only empty
    cells are missing, as NA may well be North America. In the `worded` columns, `?` is a category.
    """

    def marks(title: Any, column: pd.Series) -> str:
        if title in declared or isinstance(column.dtype, pd.CategoricalDtype):
            cells = column[~in_column(column)].drop_duplicates()
            if not numerals.are_numerals(cells).all():
                return ""
        return _WORDS if title in worded else _MARKS

    return np.array([in_column(x, marks(title, x)) for title, x in table.items()]).T


def kept_rows(
    name: str, table: pd.DataFrame, is_gap: Bool[np.ndarray, "rows columns"], missing: Missing
) -> Bool[np.ndarray, " rows"]:
    """Raises for the first gap, unless `missing` says what to do with it."""
    if (is_empty := is_gap.all(0)).any():
        title = table.columns.tolist()[is_empty.argmax()]
        raise ValueError(f"{name}: column {title!r} is missing in every row. Name it in drop.")
    if missing == "error" and is_gap.any():
        raise columns.missing(name, table, *np.argwhere(is_gap)[0])
    kept = np.logical_or(missing != "drop", ~is_gap.any(1))
    if missing == "impute" and (is_void := _void_rows(is_gap)).any():
        warn(
            f"{name}: {is_void.sum():,} rows have no value at all, and are dropped. The first is "
            f"{columns.row_name(table, int(is_void.argmax()))}.",
            UserWarning,
        )
        kept = ~is_void
    if not kept.any():
        raise ValueError(
            f'{name} has a gap in every row, so missing="drop" leaves none. Use "impute", or leave '
            f"out some of the columns with missing values: {_counts(table, is_gap)}."
        )
    return kept


def filled(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
    """Replaces each NaN by its column's median."""
    is_gap = np.isnan(values)
    return np.where(is_gap, np.nanmedian(values, 0), values) if is_gap.any() else values


def about(table: pd.DataFrame, is_gap: Bool[np.ndarray, "rows columns"], missing: Missing) -> str:
    if not is_gap.any():
        return ""
    if missing == "drop":
        rows = is_gap.any(1).sum()
        return f" {rows:,} rows were dropped for missing values in {_counts(table, is_gap)}."
    is_void = _void_rows(is_gap)
    dropped = f" {is_void.sum():,} rows with no value were dropped." * bool(is_void.any())
    counts = _counts(table, is_gap[~is_void])
    return f" Missing values were imputed in {counts}." * bool(counts) + dropped


def _void_rows(is_gap: Bool[np.ndarray, "rows columns"]) -> Bool[np.ndarray, " rows"]:
    """Marks the rows with no value at all, such as a footer, if there are several columns."""
    return np.logical_and(is_gap.all(1), is_gap.shape[1] > 1)


def _counts(table: pd.DataFrame, is_gap: Bool[np.ndarray, "rows columns"]) -> str:
    counts = zip(table.columns, is_gap.sum(0), strict=True)
    return ", ".join(f"{title} ({count:,})" for title, count in counts if count)
