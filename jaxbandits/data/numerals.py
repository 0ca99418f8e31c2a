"""Reads cells as numbers, and finds which decimal and thousands marks fit them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbandits.data import columns

GROUP_MARKS = {",": ",", ".": r"\.", " ": "[ \u00a0\u2009\u202f]", "'": "['’]"}
_FIRST_GROUP = "[-+−]?[1-9][0-9]{0,2}"
_NUMERAL = "(?i)true|false|[-+−]?[0-9.,'’ \u00a0\u2009\u202f]*[0-9][.,]?(e[-+−]?[0-9]+)?"


class Parsed(NamedTuple):
    """A table, its cells as numbers or NaN, and the `name` that messages give it."""

    name: str
    table: pd.DataFrame
    values: Float[np.ndarray, "rows columns"]


def are_numerals(words: pd.Series) -> pd.Series:
    """Which of these look like a number, with any marks."""
    return words.astype(str).str.fullmatch(_NUMERAL, na=False)


def read(
    table: pd.DataFrame, decimal: str = ".", thousands: str | None = None
) -> Float[np.ndarray, "rows columns"]:
    """The table as floats, with NaN for each cell that is not a number."""

    def parsed(column: pd.Series) -> pd.Series:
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

    values = np.empty(table.shape, order="F")
    for k, (_, column) in enumerate(table.items()):
        if pd.api.types.is_numeric_dtype(column):
            values[:, k] = column.astype(float)
        else:
            codes, cells = pd.factorize(column)
            values[:, k] = np.append(parsed(pd.Series(np.asarray(cells, object))), np.nan)[codes]
    return values


def refuse_others(
    parsed: Parsed,
    excused: Bool[np.ndarray, "rows columns"] | bool = False,
    fix: str = "Fix it, or name the column in drop.",
) -> None:
    """Raises for the first cell that was not read as a finite number, and is not `excused`."""
    name, table, values = parsed
    if not len(bad := np.argwhere(~(np.isfinite(values) | excused))):
        return
    cell = table.iat[*bad[0]]
    if columns.is_blank(cell):
        raise columns.missing(name, table, *bad[0])
    readings = _readings(str(cell))
    if table.index.name != "line":
        readings = readings.replace("from_csv", "pandas.read_csv").replace('=""', "=None")
    raise ValueError(
        f"{columns.place(name, table, *bad[0])} is {cell!r}, which is not a finite number. "
        f"{readings or fix}"
    )


class Marks(NamedTuple):
    """One way to write numbers. `thousands` may be empty."""

    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        mark = GROUP_MARKS.get(self.thousands)
        grouped = f"|{_FIRST_GROUP}({mark}[0-9]{{3}})+" if mark else ""
        return f"(?i)([-+−]?[0-9]*{grouped})([{self.decimal}][0-9]*)?(e[-+−]?[0-9]+)?"


def possible(decimal: str | None, thousands: str | None) -> list[Marks]:
    """The pairs of marks that agree with the arguments. None allows any mark."""
    return [
        Marks(point, group)
        for point in (".," if decimal is None else decimal)
        for group in (["", *GROUP_MARKS] if thousands is None else [thousands])
        if point != group
    ]


def fitting(table: pd.DataFrame, ways: Sequence[Marks]) -> list[Marks]:
    """The `ways` that parse the most cells. A cell that none of them parses is reported later."""
    misses = np.zeros(len(ways), int)
    for _, column in table.select_dtypes(exclude="number").items() if len(ways) > 1 else ():
        cells = column.drop_duplicates()
        cells = cells[are_numerals(cells) & ~cells.str.isdecimal()]
        shapes = cells.str.replace("[1-9]", "1", regex=True).str.replace("(?<=1)0", "1", regex=True)
        shapes = shapes.drop_duplicates()
        misses += [(~shapes.str.fullmatch(one.pattern)).sum() for one in ways]
    return [one for one, count in zip(ways, misses, strict=True) if count == misses.min()]


def settled(name: str, table: pd.DataFrame, ways: Sequence[Marks]) -> Marks:
    """The marks to read a table with. Raises if two choices fit, but give different numbers."""
    ways = fitting(table, ways)
    others = [one for one in ways if one.decimal != ways[0].decimal]
    for k, (_, column) in enumerate(table.items() if others else ()):
        if not pd.api.types.is_numeric_dtype(column):
            is_marked = are_numerals(column) & column.str.contains("[.,]")
            if is_marked.any() and _readings(cell := column.iloc[row := is_marked.argmax()]):
                raise ValueError(
                    f"{columns.place(name, table, row, k)} is {cell!r}, and the other cells do not "
                    f"show whether that is a decimal mark or a thousands mark. {_readings(cell)}"
                )
    return ways[0]


def _readings(cell: str) -> str:
    """Each value that the cell may have, with the arguments that give it."""
    marks: dict[float, str] = {}
    for decimal, thousands in possible(None, None):
        if np.isfinite(value := read(pd.DataFrame([cell]), decimal, thousands).item()):
            marks.setdefault(value, f'decimal="{decimal}", thousands="{thousands}"')
    return " ".join(
        f"If it means {value:.15g}, give from_csv {how}." for value, how in marks.items()
    )
