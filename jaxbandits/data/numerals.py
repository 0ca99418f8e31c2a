"""Reads cells as numbers, with the decimal and thousands marks that the user states."""

import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbandits.data import columns

GROUP_MARKS = {",": ",", ".": r"\.", " ": "[ \u00a0\u2009\u202f]", "'": "['’]"}
_FIRST_GROUP = "[-+−]?[1-9][0-9]{0,2}"
_NUMERAL = "(?i)true|false|[-+−]?[0-9.,'’ \u00a0\u2009\u202f]*[0-9][.,]?(e[-+−]?[0-9]+)?"


def are_numerals(words: pd.Series) -> pd.Series:
    """Which of these look like a number, with any marks."""
    return words.astype(str).str.fullmatch(_NUMERAL, na=False)


def read(
    table: pd.DataFrame, decimal: str = ".", thousands: str | None = None
) -> Float[np.ndarray, "rows columns"]:
    """The table as floats, with NaN for each cell that is not a number."""

    def parsed(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float)
        words = column.astype(str).str.strip().str.lower().replace({"true": "1", "false": "0"})
        words = words.str.replace("−", "-")
        if thousands:  # only between groups of three digits: pandas would read 1,5 as 15
            mark = GROUP_MARKS[thousands]
            grouped = f"{_FIRST_GROUP}({mark}[0-9]{{3}})+([{decimal}][0-9]*)?"
            is_grouped = words.str.fullmatch(grouped, na=False)
            words = words.mask(is_grouped, words.str.replace(mark, "", regex=True))
        if decimal != ".":  # a point that is left is a mistake, and is not guessed at
            words = words.str.replace(".", "?", regex=False).str.replace(decimal, ".", regex=False)
        return pd.to_numeric(words, errors="coerce").astype(float)

    return np.column_stack([parsed(column) for _, column in table.items()])


def refuse_others(
    name: str,
    table: pd.DataFrame,
    values: Float[np.ndarray, "rows columns"],
    fix: str = "Mend it, or leave the column out.",
) -> None:
    """Raises for the first cell that was not read as a finite number."""
    if not len(bad := np.argwhere(~np.isfinite(values))):
        return
    cell = table.iat[*bad[0]]
    if columns.is_blank(cell):
        raise columns.missing(name, table, *bad[0])
    raise ValueError(
        f"{columns.place(name, table, *bad[0])} is {cell!r}, which is not a finite number. "
        f"{_readings(str(cell)) or fix}"
    )


def warn_if_thousands(name: str, table: pd.DataFrame, decimal: str) -> None:
    """Warns if every decimal mark in a table of text could as well be a thousands mark."""
    example = None
    for k, (_, column) in enumerate(table.items()):
        is_marked = column.str.contains(decimal, regex=False)
        if not column[is_marked].str.fullmatch(f"{_FIRST_GROUP}[{decimal}][0-9]{{3}}").all():
            return
        if example is None and is_marked.any():
            example = is_marked.argmax(), k
    if example is not None:
        cell = table.iat[*example]
        warnings.warn(
            f"{columns.place(name, table, *example)} is {cell!r}, and is read as "
            f"{cell.replace(decimal, '.')}, but every {decimal!r} could be a thousands mark. "
            f"{_readings(cell)}",
            stacklevel=3,
        )


def _readings(cell: str) -> str:
    """Each value that the cell may have, with the arguments that give it."""
    marks: dict[float, str] = {}
    for decimal in ".,":
        for thousands in ("", *(mark for mark in GROUP_MARKS if mark != decimal)):
            if np.isfinite(value := read(pd.DataFrame([cell]), decimal, thousands).item()):
                marks.setdefault(value, f'decimal="{decimal}", thousands="{thousands}"')
    return " ".join(
        f"If it means {value:.15g}, give from_csv {how}." for value, how in marks.items()
    )
