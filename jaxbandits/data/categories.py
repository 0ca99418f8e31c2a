"""Tells a column of categories from one of numbers, and refuses what is neither."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbandits.data import columns, gaps, numerals

_FEW = 20  # so many different words are categories, however few rows repeat one
_DATE = (
    r"\d{1,4}[-/.](\d{1,2}|[^\W\d]{3,9})[-/.]\d{1,4}.*|\d{1,2}:\d\d.*|.*\b\d{1,2},? .*\b\d{4}\b.*"
)
_AMOUNT = r"[-+−(]?[^\w\s+−(<>≤≥-]{0,3}\s*[-+−]?[.,]?\d[\d.,'’\s]*\D{0,10}"
_RANK = r"(?i)\d+(st|nd|rd|th|\+)\D*"
_NO_WORD = r"\W+|#[A-Z/0]+[!?]"  # a dash, or a spreadsheet's error
_MONTH = r"\d{4}[-/ ]?(-\d\d|[QW]\d{1,2})"


def found(name: str, table: pd.DataFrame, given: Bool[np.ndarray, " columns"]) -> np.ndarray:
    """Which columns hold categories: those that are `given`, and those that hold text."""
    is_category = [is_given or _is_words(name, table, k) for k, is_given in enumerate(given)]
    return np.array(is_category, bool)


def _is_words(name: str, table: pd.DataFrame, k: int) -> bool:
    column = table.iloc[:, k]
    if pd.api.types.is_numeric_dtype(column):
        return False
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column[~gaps.in_column(column)].astype(str).str.strip()
    counts = cells.value_counts(sort=False)
    words = pd.Series(counts.index, dtype=object)

    def are_most(which: pd.Series) -> bool:
        marks = which.to_numpy(bool)
        return 2 * counts[marks].sum() >= len(cells) or 2 * marks.sum() > len(words)

    def refusal(what: str, fix: str) -> ValueError:
        row = int(np.argmin(gaps.in_column(column)))
        return ValueError(
            f"{columns.place(name, table, row, k)} is {cells.iloc[0]!r}, and the column seems to "
            f"hold {what}. {fix}, or if it holds categories, name it in categorical."
        )

    if not is_declared:
        is_number = numerals.are_numerals(words) | words.str.fullmatch("(?i)[-+]?inf")
        if is_number.any() and are_most(is_number | words.str.fullmatch(_NO_WORD)) or cells.empty:
            return False
        if column.dtype.kind in "mM" or are_most(words.str.fullmatch(_DATE)):
            fix = "Name it in drop, or make numbers of it and name that in use"
            raise refusal("dates or times", fix)
        if are_most(words.str.fullmatch(_AMOUNT) & ~words.str.fullmatch(_RANK)):
            raise refusal("amounts with a unit", "Save it as plain numbers")
    if len(words) > max(_FEW, len(cells) / 2) or 3 < len(words) == len(cells):
        what = f"identifiers, as {len(words):,} of its {len(cells):,} values differ"
        raise refusal(what, "Name it in drop")
    return True


def holds_dates(column: pd.Series) -> bool:
    """Whether the column holds dates or times, either as pandas types or as text."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.iloc[:1000].astype(str).str.strip()
    return column.dtype.kind in "mM" or cells.str.fullmatch(f"{_DATE}|{_MONTH}").mean() > 0.9


def holds_words(column: pd.Series) -> bool:
    """Whether it holds only words: nothing like 5%, yes or #DIV/0!, which may mean a number."""
    cells = column[~gaps.in_column(column)].drop_duplicates().astype(str).str.strip()
    could_be = cells.str.fullmatch(rf"(?is).*\d.*|y|n|yes|no|[-+]?inf|{_NO_WORD}")
    return len(cells) > 0 and not could_be.any()
