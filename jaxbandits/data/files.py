"""Files as tables and as environments. Where one is ambiguous, the error names what to set."""

import functools
import os
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from jaxbandits.contexts.base import MOST_FEATURES
from jaxbandits.contexts.finite import MOST_ENTRIES
from jaxbandits.data import columns, formats, gaps, headers, numerals, problems, summaries
from jaxbandits.data.columns import Names
from jaxbandits.data.headers import Header
from jaxbandits.game.environment import Environment
from jaxbandits.support import checks

LARGEST_FILE = 100 * 2**20
MOST_ROWS = 1_000_000
_FEWEST_COUNTED = 6  # a shorter 1, 2, 3 is as likely to be data
_SEPARATORS = {",": '","', ";": '";"', "\t": r'"\t"', "|": '"|"'}


def read_csv(
    path: str | os.PathLike[str],
    separator: str = ",",
    skip_rows: int = 0,
    encoding: str = "utf-8-sig",
    header: Header = None,
    skip_footer: int = 0,
    check_totals: bool = True,
    sheet: str | None = None,
) -> pd.DataFrame:
    """The cells of a file as text, indexed by line number, without empty rows and columns.

    It may be a .zip, a .gz or an .xlsx. An unnamed index column is left out. The arguments are
    those of `from_csv`.
    """
    cells = _cells(Path(path), separator, skip_rows, skip_footer, encoding, sheet)
    table = headers.named(Path(path), cells, header)
    if check_totals:
        summaries.refuse_by_label(str(path), table)
    return columns.without_index(str(path), table)


def _cells(
    path: Path,
    separator: str,
    skip_rows: int,
    skip_footer: int,
    encoding: str,
    sheet: str | None,
    decimal: str = ".",
) -> pd.DataFrame:
    """The rows and columns that hold anything. Lines count from 1, and columns from 0."""
    skip_rows = checks.whole_number("skip_rows", skip_rows, 0)
    skip_footer = checks.whole_number("skip_footer", skip_footer, 0)
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is past the limit of {LARGEST_FILE // 2**20} MiB. Use a sample of its rows."
        )
    if path.suffix.lower() in formats.WORKBOOKS:
        cells = formats.workbook_cells(
            path, sheet, decimal, skiprows=skip_rows, nrows=MOST_ROWS + 1
        )
        width = cells.shape[1]
    elif sheet is not None:
        raise ValueError(f"sheet is for a workbook, but {path} is not an .xlsx file.")
    else:
        cells, width = _csv_cells(path, separator, skip_rows, encoding)
    _refuse_large(path, len(cells), width)
    cells = cells.apply(lambda column: column.str.strip()).set_axis(
        pd.RangeIndex(len(cells), name="line") + skip_rows + 1
    )
    cells = cells[(cells != "").any(axis=1)]
    cells = cells.iloc[: -skip_footer or None]
    filled = cells != ""
    if (is_long := filled.iloc[:, width:].any(axis=1)).any():
        raise formats.ragged(path, f"line {is_long.idxmax()} is longer than the first")
    return cells.loc[:, filled.any()]


def _csv_cells(
    path: Path, separator: str, skip_rows: int, encoding: str
) -> tuple[pd.DataFrame, int]:
    """The cells, with a spare column for a trailing separator, and the first line's length."""
    if not isinstance(separator, str) or len(separator) != 1:
        raise ValueError(f"separator must be one character, got {separator!r}.")
    read = functools.partial(
        formats.csv_cells,
        path,
        encoding,
        sep=separator,
        skiprows=skip_rows,
        skipinitialspace=separator != " ",  # or quotes after a space stay in the cell
    )
    first = read(nrows=1).iloc[0]
    _refuse_other_separator(path, first, separator)
    _refuse_large(path, 1, width := len(first))
    most = min(MOST_ROWS, MOST_ENTRIES // width)
    return read(names=range(width + 1), skip_blank_lines=False, nrows=most + 1), width


def _refuse_large(path: Path, rows: int, width: int) -> None:
    if rows > MOST_ROWS or width > 2 * MOST_FEATURES or rows * width > MOST_ENTRIES:
        raise ValueError(
            f"{path} is past the limit of {MOST_ROWS:,} rows, {2 * MOST_FEATURES:,} columns and "
            f"{MOST_ENTRIES:,} cells. Use a part of it."
        )


def _refuse_other_separator(path: Path, first: pd.Series, separator: str) -> None:
    for mark, written in _SEPARATORS.items():
        if mark != separator and len(first) == 1 and mark in first.iloc[0]:
            raise ValueError(
                f"{path} starts with {first.iloc[0][:60]!r}, which is a single column. Set "
                f"separator={written}, or skip_rows if that line is a title."
            )


def _warn_if_counter(path: str | os.PathLike[str], column: pd.Series) -> None:
    is_named_so = str(column.name).casefold() in ("index", "id", "round", "step", "t")
    if (is_named_so or len(column) >= _FEWEST_COUNTED) and columns.counts_rows(column):
        warnings.warn(
            f"{path}: column {column.name!r} counts the rows, like an index, but is read as data. "
            "Name it in drop, or set use.",
            stacklevel=3,
        )


def from_csv(
    path: str | os.PathLike[str],
    labels: Names | None = None,
    kind: Literal["losses", "gains"] | None = None,
    use: Names | None = None,
    drop: Names = (),
    m: int | None = None,
    prepare: bool = True,
    repeat: bool = False,
    separator: str = ",",
    decimal: str = ".",
    skip_rows: int = 0,
    encoding: str = "utf-8-sig",
    header: Header = None,
    thousands: str | None = None,
    skip_footer: int = 0,
    check_totals: bool = True,
    sheet: str | None = None,
    categorical: Names = (),
    missing: gaps.Missing = "error",
) -> Environment:
    """`from_labels` for a file with `labels`, or `from_losses` for one with a `kind`.

    Columns are named in any letter case, and `*` stands for any text, as in "Class*".

    Args:
        path: The CSV file, or the .xlsx workbook.
        labels: The column of classes, or the columns of 0/1 labels.
        kind: "losses" or "gains", if the columns are recorded rounds of those.
        use: The columns of features, or of losses. By default, all the others.
        drop: Columns to leave out, such as a date.
        m: How many sub-actions to pick.
        prepare: Whether to prepare the features, or to rescale the losses.
        repeat: Whether recorded losses start again after the last row.
        separator: The character between columns.
        decimal: The decimal mark.
        skip_rows: How many lines stand above the header.
        encoding: The file's encoding.
        header: True if the first row names the columns. If it is data: False, which names them
            "1", "2" and so on, or a list of names. By default, a doubtful first row is reported.
        thousands: The mark between groups of three digits, or "" if there is none.
        skip_footer: How many rows to leave off the end, not counting empty ones.
        check_totals: Whether to refuse a row that summarises the others.
        sheet: The name of a workbook's sheet, if several hold data.
        categorical: The features whose numbers are codes. Columns of words need not be named.
        missing: "drop" or "impute", for a file with gaps.
    """
    if (labels is None) == (kind is None):
        raise ValueError(
            'Give either labels, to name the label columns, or kind="losses" or "gains".'
        )
    if kind is not None and categorical:
        raise ValueError("categorical is for features. Recorded losses must all be numbers.")
    gaps.checked(missing)
    checks.one_of("decimal", decimal, (".", ","))
    if checks.one_of("thousands", thousands, (None, "", *numerals.GROUP_MARKS)) == decimal:
        raise ValueError(f"thousands and decimal are both {decimal!r}. Set decimal to the other.")
    cells = _cells(Path(path), separator, skip_rows, skip_footer, encoding, sheet, decimal)
    table = headers.named(Path(path), cells, header)
    marked = [] if labels is None else columns.named(table, "labels", labels)
    unused = {*marked, *columns.named(table, "drop", drop)}
    usable = table.loc[:, ~columns.is_index(table)]
    wanted = table.columns if use is None else columns.named(usable, "use", use)
    kept = [name for name in wanted if name not in unused]
    source = str(path)
    used = columns.without_index(source, table[kept])
    values = numerals.read(used, decimal, thousands)
    if check_totals:
        numeric = used.columns[np.isfinite(values).all(0)]
        classes = table[marked[0]] if len(marked) == 1 else None
        summaries.refuse(source, table.drop(columns=[*numeric, *marked]), values, classes)
    if kind is None:
        env = problems.labelled(
            source, used, values, table[marked], m, prepare, categorical, missing, decimal
        )
    else:
        m = 1 if m is None else m
        env = problems.recorded(
            source, used, values, kind, m, repeat, prepare, check_totals, missing
        )
    if thousands is None and (separator, decimal) != (",", "."):
        numerals.warn_if_thousands(source, used.loc[:, np.isfinite(values).any(0)], decimal)
    if use is None:
        _warn_if_counter(path, used.iloc[:, 0])
    return env
