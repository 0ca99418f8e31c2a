"""Picks the columns of a table, and reads them as numbers or as classes."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbandits import text


def frame(name: str, values: Any) -> pd.DataFrame:
    """An array, a list, a series or a data frame, as a data frame."""
    try:
        table = pd.DataFrame(
            values
            if hasattr(values, "iloc") or isinstance(values, dict | list)
            else np.asarray(values)
        )
    except ValueError as error:
        raise ValueError(f"{name} must be a table with a row for each example: {error}") from None
    if table.empty:
        raise ValueError(
            f"{name} must have at least one row and one column, got shape {table.shape}."
        )
    return table


def named(table: pd.DataFrame, argument: str, wanted: str | Sequence[str]) -> list[str]:
    """The columns with these names, in any letter case. `*` stands for any text."""
    found: list[str] = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        pattern = re.sub(r"[\[?]", r"[\g<0>]", name.strip().casefold())
        matches = (
            [name]
            if name in table
            else [one for one in table if fnmatch.fnmatchcase(one.casefold(), pattern)]
        )
        if not matches:
            raise ValueError(
                f"{argument}: there is no column {name!r}. "
                f"{text.nearest(name, table.columns[:200])} If the header is not the first line, "
                "set skip_rows."
            )
        found += matches
    return list(dict.fromkeys(found))


def _place(name: str, table: pd.DataFrame, row: int, column: int) -> str:
    return (
        f"{name}: {table.index.name or 'row'} {table.index[row]}, column {table.columns[column]!r}"
    )


def _is_blank(value: Any) -> bool:
    return bool(pd.isna(value)) or not str(value).strip()


def numbers(
    name: str, table: pd.DataFrame, decimal: str = "."
) -> Float[np.ndarray, "rows columns"]:
    """The table as floats, or an error with the row and column of the first other value."""

    def parsed(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float)
        words = column.astype(str).str.strip().str.lower().replace({"true": "1", "false": "0"})
        words = words.str.replace("−", "-")
        if decimal != ".":  # a point is then a thousands mark or a mistake, and is not guessed at
            words = words.str.replace(".", "?", regex=False).str.replace(decimal, ".", regex=False)
        return pd.to_numeric(words, errors="coerce").astype(float)

    array = np.column_stack([parsed(column) for _, column in table.items()])
    if len(bad := np.argwhere(~np.isfinite(array))):
        value = table.iat[*bad[0]]
        if _is_blank(value):
            raise ValueError(
                f"{_place(name, table, *bad[0])} is missing. Fill it in, or remove the row."
            )
        other = "," if decimal == "." else "."
        is_decimal = re.fullmatch(rf"[-+]?\d*[{other}]\d+([eE][-+]?\d+)?", str(value))
        fix = (
            f'If that is a decimal mark, set decimal="{other}".'
            if is_decimal
            else "Mend it, or leave the column out."
        )
        raise ValueError(
            f"{_place(name, table, *bad[0])} is {value!r}, which is not a finite number. {fix}"
        )
    return array


def classes(name: str, table: pd.DataFrame) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """For one column of labels: each row's class number, and the classes in sorted order."""
    column = table.iloc[:, 0].astype(object)
    if (blank := column.map(_is_blank).to_numpy(bool)).any():
        raise ValueError(
            f"{_place(name, table, int(blank.argmax()), 0)} is missing. Fill it in, or remove the "
            "row."
        )
    words = column.astype(str).str.strip().str.normalize("NFC")  # é can be typed in two ways
    values = pd.to_numeric(words, errors="coerce")
    codes, _ = pd.factorize(values if values.notna().all() else words.str.casefold(), sort=True)
    spellings = words.groupby(codes).unique()
    for each in spellings if values.isna().any() else ():
        if len(each) > 1:
            raise ValueError(
                f"{name} has {each[0]!r} and {each[1]!r}, which differ only in letter case. Spell "
                "each class one way."
            )
    return codes, [each[0] for each in spellings]
