"""Files as tables and as environments. If a file is ambiguous, the error says what to set."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from jaxbandits.data import columns, dialects, gaps, headers, numerals, problems, summaries
from jaxbandits.data.cells import File
from jaxbandits.data.columns import Names
from jaxbandits.data.features import Preparation
from jaxbandits.data.headers import Header
from jaxbandits.data.numerals import Marks
from jaxbandits.game.environment import Environment
from jaxbandits.support import checks

_NO_MARK = "\x01"


def read_csv(
    path: str | os.PathLike[str],
    separator: str | None = None,
    skip_rows: int = 0,
    encoding: str = "utf-8-sig",
    header: Header = None,
    skip_footer: int = 0,
    check_totals: bool = True,
    sheet: str | None = None,
) -> pd.DataFrame:
    """The cells of a file as text, indexed by line number, without empty rows and columns.

    The file may also be a .zip, a .gz or an .xlsx. An unnamed index column is left out.

    Args:
        path: The file to read.
        separator: The character between columns, or " " for any run of blanks. None takes the one
            that fits the file.
        skip_rows: How many lines stand above the header.
        encoding: The file's encoding.
        header: True if the first row names the columns. If it is data: False, which names them "1",
            "2" and so on, or a list of names. With None, a first row that might be data is an
            error.
        skip_footer: How many rows to leave off the end, not counting empty ones.
        check_totals: Whether to refuse a row whose label says that it summarises the others.
        sheet: The name of a workbook's sheet, if several hold data.
    """
    file = File(Path(path), separator, skip_rows, skip_footer, encoding, sheet)
    table = headers.named(file.path, file.text(), header)
    if check_totals:
        summaries.refuse_by_label(str(path), table)
    return columns.without_index(str(path), table)


def from_csv(
    path: str | os.PathLike[str],
    labels: Names | None = None,
    kind: Literal["losses", "gains"] | None = None,
    use: Names | None = None,
    drop: Names = (),
    m: int | None = None,
    prepare: Preparation = True,
    repeat: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    encoding: str = "utf-8-sig",
    header: Header = None,
    thousands: str | None = None,
    skip_footer: int = 0,
    check_totals: bool = True,
    sheet: str | None = None,
    categorical: Names = (),
    missing: gaps.Missing = "error",
    replace: bool = True,
) -> Environment:
    """`from_labels` for a file with `labels`, or `from_losses` for one with a `kind`.

    Columns are named in any letter case, and `*` stands for any text, as in "Class*".

    A file that can be read in two ways is refused, and the error names the argument to set:

    - The first row might be data if it holds numbers, or words that recur in their columns. Set
      `header`.
    - `1.234` might have a decimal point or a thousands mark. If commas or blanks separate the
      columns, it is a decimal point. If semicolons, tabs or bars do, the marks are inferred from
      other cells, such as `0,5`. If no cell settles it, set `thousands`.

    Args:
        path: The CSV file, or the .xlsx workbook.
        labels: The column of classes, or the columns of 0/1 labels.
        kind: "losses" or "gains", if each row holds one round's losses or gains.
        use: The columns of features, or of losses. By default all except the labels. Row numbers,
            dates and the like are then left out or refused, as `help(jb.data)` describes.
        drop: Columns to leave out, such as a date.
        m: How many sub-actions to pick. By default 1, or for 0/1 labels the mean number per row.
        prepare: Whether to prepare the features, or to rescale the losses.
        repeat: Whether recorded losses start again after the last row.
        separator: The character between columns, or " " for any run of blanks. By default, the
            one that fits the file.
        decimal: The decimal mark. By default "." if commas or blanks separate the columns, and
            otherwise the one that fits the numbers.
        skip_rows: How many lines stand above the header.
        encoding: The file's encoding.
        header: True if the first row names the columns. If it is data: False, which names them "1",
            "2" and so on, or a list of names. By default, a first row that might be data is an
            error.
        thousands: The mark between groups of three digits, or "" if there is none.
        skip_footer: How many rows to leave off the end, not counting empty ones.
        check_totals: Whether to refuse a row that summarises the others.
        sheet: The name of a workbook's sheet, if several hold data.
        categorical: The features whose numbers are codes. Columns of words need not be named.
        missing: "drop" or "impute", for a file with missing values.
        replace: Whether labelled rows are drawn with replacement, or seen in one pass.
    """
    if (labels is None) == (kind is None):
        raise ValueError(
            'Give either labels, to name the label columns, or kind="losses" or "gains".'
        )
    if kind is not None and categorical:
        raise ValueError("categorical is for features. Recorded losses must all be numbers.")
    if kind is not None and not replace:
        raise ValueError("replace is for labelled rows. Recorded losses are played in their order.")
    gaps.checked(missing)
    file = File(Path(path), separator, skip_rows, skip_footer, encoding, sheet)
    ways = _ways(file, decimal, thousands)

    def roles(table: pd.DataFrame) -> tuple[list[Any], list[Any], list[Any]]:
        """The columns of labels, those that are used, and those of them that may be numbers."""
        marked = [] if labels is None else columns.named(table, "labels", labels)
        kept = columns.chosen(table, use, drop, marked)
        codes = columns.named(table, "categorical", categorical)
        return marked, kept, [name for name in kept if name not in codes]

    table, ways = _table(file, header, ways, lambda table: roles(table)[2])
    (marked, kept, numerical), source = roles(table), str(path)
    marks = numerals.settled(source, table[numerical], ways)
    used, vouched = table[kept], columns.vouched(table, use)
    values = numerals.read(used, *marks)
    if check_totals:
        classes = table[marked[0]] if len(marked) == 1 else None
        summaries.refuse(source, table.drop(columns=marked), used.columns, values, classes)
    parsed = numerals.Parsed(source, used, values)
    if kind is None:
        options = m, prepare, categorical, missing, replace, marks.decimal
        return problems.labelled(parsed, vouched, table[marked], *options)
    m = 1 if m is None else m
    return problems.recorded(parsed, vouched, kind, m, repeat, bool(prepare), check_totals, missing)


def _ways(file: File, decimal: str | None, thousands: str | None) -> list[Marks]:
    """The decimal and thousands marks that the file may use. They differ between countries."""
    checks.one_of("decimal", decimal, (None, ".", ","))
    checks.one_of("thousands", thousands, (None, "", *numerals.GROUP_MARKS))
    if file.is_workbook or file.separator in (",", dialects.BLANKS):
        decimal, thousands = decimal or ".", thousands or ""
    if not (ways := numerals.possible(decimal, thousands)):
        raise ValueError(f"thousands and decimal are both {decimal!r}. Set decimal to the other.")
    return ways


def _table(
    file: File, header: Header, ways: list[Marks], numerical: Callable[[pd.DataFrame], list[Any]]
) -> tuple[pd.DataFrame, list[Marks]]:
    """The named columns, and the `ways` that still fit. A long file's plain numbers are floats."""
    if (cells := file.head()) is not None and len(cells) > 2:
        head = headers.named(file.path, cells, header)
        wanted = head[numerical(head)]
        fitting = numerals.fitting(wanted, ways)
        # While the decimal mark is open, a number that has one makes the fast reading fail.
        mark = fitting[0].decimal if len({one.decimal for one in fitting}) == 1 else _NO_MARK
        plain = rf"([-+]?\d+([{mark}]\d*)?([eE][-+]?\d+)?)?"
        places = dict(zip(head.columns, cells.columns, strict=True))
        floats = {
            places[name]
            for name, column in wanted.items()
            if column.drop_duplicates().str.fullmatch(plain).all()
        }
        body = file.body(head.index[0], floats, mark) if floats else None
        if body is not None and body.columns.equals(cells.columns):
            return body.set_axis(head.columns, axis=1), fitting
    return headers.named(file.path, file.text(ways[0].decimal), header), ways
