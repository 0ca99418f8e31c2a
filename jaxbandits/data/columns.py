"""Makes data frames of users' tables, picks their columns, and names their cells in messages."""

import fnmatch
import hashlib
import math
import os
import re
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt32
from scipy import sparse

from jaxbandits.contexts.finite import MOST_ENTRIES
from jaxbandits.support import checks, text
from jaxbandits.support.alerts import warn

Names = str | int | Sequence[str | int]


def _unlabelled(values: Any) -> Any:
    """JAX sorts the keys of a dict, which it cannot do for a mix of names and numbers."""
    if not isinstance(values, dict | list):
        return values
    parts = values.values() if isinstance(values, dict) else values
    return [list(part.values()) if isinstance(part, dict) else part for part in parts]


def frame(name: str, values: Any) -> pd.DataFrame:
    """An array, a list, a dictionary, a series or a sparse matrix, as a data frame."""
    if isinstance(values, str | os.PathLike):
        raise TypeError(
            f"{name} must be a table, and not a path. Read the file first, as with pandas."
        )
    if math.prod(getattr(values, "shape", ())) > MOST_ENTRIES:
        raise ValueError(
            f"{name} has shape {values.shape}, past the limit of {MOST_ENTRIES:,} entries, zeros "
            "included. Use fewer rows or columns."
        )
    values = values.toarray() if sparse.issparse(values) else values
    refuse_different_indexes(f"The series in {name}", values)
    checks.fixed(name, _unlabelled(values))
    pandas_reads = hasattr(values, "iloc") or isinstance(values, dict | list | np.ma.MaskedArray)
    try:
        table = pd.DataFrame(values if pandas_reads else np.asarray(values), copy=False)
    except ValueError as error:
        raise ValueError(f"{name} must be a table with a row for each example: {error}") from None
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns called {twice!r}. Rename one, or remove it.")
    if table.empty:
        raise ValueError(
            f"{name} must have at least one row and one column, got shape {table.shape}."
        )
    # SciPy gives the categories of an ARFF file as bytes.
    for k in np.flatnonzero([isinstance(cell, bytes) for cell in table.iloc[0]]):
        table = table.copy(deep=False)
        table.isetitem(k, table.iloc[:, k].str.decode("utf-8").astype("category"))
    for k in np.flatnonzero([isinstance(x, list | dict | set | np.ndarray) for x in table.iloc[0]]):
        if table.shape[1] == 1:
            raise ValueError(f"{name} holds lists. Spread them over columns, one number to a cell.")
        table = table.copy(deep=False)
        table.isetitem(k, table.iloc[:, k].map(str))
    return table


def is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def index_digest(*tables: Any) -> UInt32[np.ndarray, " 2"] | None:
    """A hash of the index of the first table that has a pandas index."""
    for table in tables:
        if isinstance(table, pd.DataFrame | pd.Series):
            hashes = pd.util.hash_pandas_object(table.index).to_numpy().tobytes()
            return np.frombuffer(hashlib.blake2b(hashes, digest_size=8).digest(), np.uint32)
    return None


def refuse_different_indexes(name: str, *tables: Any) -> None:
    """Raises if the pandas indexes differ, as pairing the rows by position may then be wrong."""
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
    for name in map(str, [wanted] if is_name(wanted) else cast(Any, wanted)):
        pattern = re.sub(r"[\[?]", r"[\g<0>]", name.strip().casefold())
        similar = (one for one in table if fnmatch.fnmatchcase(str(one).casefold(), pattern))
        matches = [name] if name in table else list(similar)
        if not matches:
            is_file = table.index.name == "line"
            raise ValueError(
                f"{argument}: there is no column {name!r}. "
                f"{text.nearest(name, map(str, table.columns[:200]))}"
                + " If the header is not the first line, set skip_rows." * is_file
                + " If the file has none, set header=False." * (is_file and "1" not in table)
            )
        found += matches
    return list(dict.fromkeys(found))


def chosen(table: pd.DataFrame, use: Names | None, drop: Names, others: Sequence[Any] = ()) -> Any:
    """The names of the columns in `use`, by default all, except those in `drop` and `others`."""
    unused = {*others, *named(table, "drop", drop)}
    wanted = table.columns if use is None else named(table, "use", use)
    if not (kept := [name for name in wanted if name not in unused]):
        raise ValueError("No column is left to use. Check use and drop.")
    return kept


def vouched(table: pd.DataFrame, use: Names | None) -> list[Any]:
    """The columns that the user has asked for. A `*` does not ask for an unnamed index."""
    unnamed = set(table.columns[is_index(table)]) - set(np.array(use, object, ndmin=1))
    asked = [] if use is None else named(table, "use", use)
    return [name for name in asked if name not in unnamed]


def is_index(table: pd.DataFrame) -> Bool[np.ndarray, " columns"]:
    """Marks the leading columns that have no name, which is how pandas and R write row labels."""
    is_unnamed = [bool(re.match(r"Unnamed: \d", str(title))) for title in table.columns]
    return np.logical_and.accumulate(is_unnamed, dtype=bool)


def without_index(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Drops an unnamed index. Warns if that is neither text nor distinct whole numbers."""
    if (is_unnamed := is_index(table)).all():
        raise ValueError(f"{name} has no column left to use.")
    for title, column in table.loc[:, is_unnamed].items():
        numbers = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce").dropna()
        if not (numbers.is_unique and (numbers % 1 == 0).all()):
            warn(
                f"{name}: column {title!r} has no name, and is left out as an index. If it is "
                "data, name it; if not, drop it.",
                UserWarning,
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
    is_marked = not is_blank(cell := table.iat[row, column])
    return ValueError(
        f"{place(name, table, row, column)} is missing{f' ({cell!r})' * is_marked}. "
        'Fill it in, or set missing="drop" to leave out such rows, or missing="impute".'
        + " If it is a category, name the column in categorical."
        * is_marked
    )
