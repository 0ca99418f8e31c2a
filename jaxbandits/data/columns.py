"""Makes data frames of users' tables, picks their columns, and names their cells in messages."""

import fnmatch
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbandits.support import text

Names = str | Sequence[str]


def frame(name: str, values: Any) -> pd.DataFrame:
    """An array, a list, a dictionary, a series or a data frame, as a data frame."""
    refuse_different_indexes(f"The series in {name}", values)
    try:
        table = pd.DataFrame(
            values
            if hasattr(values, "iloc") or isinstance(values, dict | list | np.ma.MaskedArray)
            else np.asarray(values)
        )
    except ValueError as error:
        raise ValueError(f"{name} must be a table with a row for each example: {error}") from None
    if table.empty:
        raise ValueError(
            f"{name} must have at least one row and one column, got shape {table.shape}."
        )
    return table


def refuse_different_indexes(name: str, *tables: Any) -> None:
    """Rows are paired by position, which is sure to be meant only if their indexes agree."""
    indexes = [
        part.index
        for table in tables
        for part in (table.values() if isinstance(table, dict) else [table])
        if isinstance(part, pd.DataFrame | pd.Series)
    ]
    if not all(one.equals(indexes[0]) for one in indexes):
        raise ValueError(
            f"{name} have different indexes. To pair rows by index, pass b.loc[a.index] for b; to "
            "pair them by position, pass b.to_numpy()."
        )


def named(table: pd.DataFrame, argument: str, wanted: Names) -> list[Any]:
    """The columns with these names, in any letter case. `*` stands for any text."""
    found: list[Any] = []
    for name in map(str, [wanted] if isinstance(wanted, str | int) else wanted):
        pattern = re.sub(r"[\[?]", r"[\g<0>]", name.strip().casefold())
        matches = (
            [name]
            if name in table
            else [one for one in table if fnmatch.fnmatchcase(str(one).casefold(), pattern)]
        )
        if not matches:
            raise ValueError(
                f"{argument}: there is no column {name!r}. "
                f"{text.nearest(name, map(str, table.columns[:200]))}"
                + " If the header is not the first line, set skip_rows."
                * (table.index.name == "line")
            )
        found += matches
    return list(dict.fromkeys(found))


def is_index(table: pd.DataFrame) -> Bool[np.ndarray, " columns"]:
    """Which are leading columns with no name, as pandas and R write the row labels."""
    is_unnamed = [bool(re.match(r"Unnamed: \d", str(title))) for title in table.columns]
    return np.logical_and.accumulate(is_unnamed, dtype=bool)


def without_index(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The other columns. Warns of an index that is neither text nor distinct whole numbers."""
    if (is_unnamed := is_index(table)).all():
        raise ValueError(f"{name} has no column left to use.")
    for title, column in table.loc[:, is_unnamed].items():
        numbers = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce").dropna()
        if not (numbers.is_unique and (numbers % 1 == 0).all()):
            warnings.warn(
                f"{name}: column {title!r} has no name, and is left out as an index. If it is "
                "data, name it; if not, drop it.",
                stacklevel=3,
            )
    return table.loc[:, ~is_unnamed]


def counts_rows(column: pd.Series) -> bool:
    """Whether a column of text numbers the rows from 0 or 1."""
    return any(all(cell == str(k) for k, cell in enumerate(column, start)) for start in (0, 1))


def row_name(table: pd.DataFrame, row: int) -> str:
    return f"{table.index.name or 'row'} {table.index[row]}"


def place(name: str, table: pd.DataFrame, row: int, column: int) -> str:
    return f"{name}: {row_name(table, row)}, column {table.columns.tolist()[column]!r}"


def is_blank(value: Any) -> bool:
    return bool(pd.isna(value)) or not str(value).strip()


def missing(name: str, table: pd.DataFrame, row: int, column: int) -> ValueError:
    cell = table.iat[row, column]
    return ValueError(
        f"{place(name, table, row, column)} is missing{f' ({cell!r})' * (not is_blank(cell))}. "
        'Fill it in, or set missing="drop" to leave out such rows, or missing="impute".'
    )
