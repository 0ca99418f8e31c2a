"""Reads CSV files through pandas. Where a file is ambiguous, the error names the option to set."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from jaxbandits import checks
from jaxbandits.contexts.base import MOST_FEATURES
from jaxbandits.contexts.finite import MOST_ENTRIES
from jaxbandits.data import columns, problems
from jaxbandits.environment import Environment

LARGEST_FILE = 100 * 2**20
MOST_ROWS = 1_000_000
_SEPARATORS = {",": '","', ";": '";"', "\t": r'"\t"', "|": '"|"'}
_TOTALS = ("total", "totals", "grand total", "sum")

Names = str | Sequence[str]


def read_csv(
    path: str | os.PathLike[str],
    separator: str = ",",
    skip_rows: int = 0,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """The cells of a CSV file as text, indexed by line number, without empty rows and columns.

    It may be a .zip or .gz. Its first row that is neither empty nor skipped is the header.
    """
    path, skip_rows = Path(path), checks.whole_number("skip_rows", skip_rows, 0)
    if not isinstance(separator, str) or len(separator) != 1:
        raise ValueError(f"separator must be one character, got {separator!r}.")
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is past the limit of {LARGEST_FILE // 2**20} MiB. Use a sample of its rows."
        )

    def read(**options: object) -> pd.DataFrame:
        try:
            return pd.read_csv(
                path,
                sep=separator,
                header=None,
                skiprows=skip_rows,
                encoding=encoding,
                dtype=str,
                na_filter=False,
                **options,
            )
        except UnicodeError:
            raise ValueError(
                f'{path} is not {encoding} text. Set encoding, such as "cp1252" or "utf-16", '
                "or save it as CSV UTF-8."
            ) from None
        except pd.errors.ParserError as error:
            raise ValueError(
                f"{path} has rows of different lengths ({str(error).strip()}). Set skip_rows if a "
                "title stands above the header, or separator if the columns are parted otherwise."
            ) from None
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} cannot be read as CSV: {error}") from None

    first = read(nrows=1).iloc[0]
    _refuse_other_separator(path, first, separator)
    most = min(MOST_ROWS, MOST_ENTRIES // len(first))
    if (
        len(first) > 2 * MOST_FEATURES
        or len(cells := read(names=range(len(first)), skip_blank_lines=False, nrows=most + 1))
        > most
    ):
        raise ValueError(
            f"{path} is past the limit of {MOST_ROWS:,} rows, {2 * MOST_FEATURES:,} columns and "
            f"{MOST_ENTRIES:,} cells. Use a part of it."
        )
    cells = cells.apply(lambda column: column.str.strip()).set_axis(
        pd.RangeIndex(len(cells), name="line") + skip_rows + 1
    )
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any()]
    if len(cells) < 2:
        raise ValueError(f"{path} needs a header and at least one row below it.")
    header = cells.iloc[0]
    if (header == "").any():
        raise ValueError(
            f"{path}: the header, line {header.name}, has no name for column "
            f"{(header == '').idxmax() + 1}. Set skip_rows if that line is a title; otherwise "
            "name the column, or remove it."
        )
    if header.duplicated().any():
        raise ValueError(
            f"{path}: the header, line {header.name}, has {header[header.duplicated()].iloc[0]!r} "
            "twice. Give each column a name of its own."
        )
    for _, column in cells.items():
        last = column.iloc[-1]
        if last.casefold() in _TOTALS and (column == last).sum() == 1:
            raise ValueError(
                f"{path}: the last row, line {cells.index[-1]}, is marked {last!r}. Remove it if "
                "it sums the others, or else rename that cell."
            )
    return cells.iloc[1:].set_axis(list(header), axis=1)


def _refuse_other_separator(path: Path, first: pd.Series, separator: str) -> None:
    for mark, written in _SEPARATORS.items():
        if mark != separator and len(first) == 1 and mark in first.iloc[0]:
            raise ValueError(
                f"{path} starts with {first.iloc[0][:60]!r}, which is a single column. Set "
                f"separator={written}, "
                'and decimal="," if its numbers have commas; or skip_rows if that line is a title.'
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
) -> Environment:
    """`from_labels` for a file with `labels`, or `from_losses` for one with a `kind`.

    Columns are named in any letter case, and `*` stands for any text, as in "Class*".

    Args:
        path: The CSV file.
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
    """
    if (labels is None) == (kind is None):
        raise ValueError(
            'Give either labels, to name the label columns, or kind="losses" or "gains".'
        )
    checks.one_of("decimal", decimal, (".", ","))
    table = read_csv(path, separator, skip_rows, encoding)
    marked = [] if labels is None else columns.named(table, "labels", labels)
    unused = {*marked, *columns.named(table, "drop", drop)}
    kept = [
        name
        for name in (table.columns if use is None else columns.named(table, "use", use))
        if name not in unused
    ]
    if not kept:
        raise ValueError(f"{path} has no column left to use.")

    def numeric(names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(columns.numbers(str(path), table[names], decimal), table.index, names)

    if kind is not None:
        return problems.from_losses(numeric(kept), kind, 1 if m is None else m, repeat, prepare)
    return problems.from_labels(
        numeric(kept), numeric(marked) if len(marked) > 1 else table[marked], m, prepare
    )
