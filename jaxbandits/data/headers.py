"""Names the columns of a file, and refuses a first row that might be data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbandits.data import columns, numerals

Header = bool | Sequence[str] | None

_SAMPLE = 1000  # rows that the first is compared with
_NO_VALUE = r"(?i)#?n\.?/?a\.?|nan|null|none|missing|-?inf"


def named(path: Path, cells: pd.DataFrame, header: Header) -> pd.DataFrame:
    """The rows of data, with their columns named."""
    if not (header is None or isinstance(header, bool | list | tuple)):
        raise TypeError(f"header must be True, False or a list of names, got {header!r}.")
    has_header = header is None or header is True
    if len(cells) < 1 + has_header:
        raise ValueError(f"{path} needs a row of data, below a header unless header=False.")
    if not has_header:
        count = cells.shape[1]
        names = list(map(str, header if isinstance(header, Sequence) else range(1, count + 1)))
        if not len(names) == len(set(names)) == count:
            raise ValueError(
                f"header must have {count} different names, one for each column of {path}; got "
                f"{names}."
            )
        return cells.set_axis(names, axis=1)
    first, body = cells.iloc[0], cells.iloc[1:]
    if header is None:
        _object_to_data(path, first, body.iloc[:_SAMPLE])
    again = body[body.iloc[:, -1] == first.iloc[-1]]
    if (is_again := (again == first).all(axis=1)).any() and not numerals.are_numerals(first).all():
        raise ValueError(
            f"{path}: line {is_again.idxmax()} repeats the header. Remove it, or if the first "
            "line is data, set header=False."
        )
    return body.set_axis(_names(path, first), axis=1)


def _object_to_data(path: Path, first: pd.Series, body: pd.DataFrame) -> None:
    is_value = numerals.are_numerals(first) | first.str.fullmatch(_NO_VALUE)
    is_number = body.apply(numerals.are_numerals)
    in_doubt = first[is_value & is_number.any()]
    is_word = first.map(lambda cell: cell[:1].isalpha()) & ~is_value
    is_number_or_date = is_number | body.apply(lambda column: column.str.match("[0-9]+[-/:]"))
    if (is_word & is_number_or_date.all()).any():
        return
    # Among words, a name is seldom a value of its own column too.
    recurs = (body[(body != first).any(axis=1)] == first).any() & (first != "")
    if in_doubt.empty and 2 * recurs.sum() <= len(first):
        return
    # Columns are often numbered, as by pandas or by year. But 0, 1 is a likely row of losses.
    are_numbered = in_doubt.str.isdecimal().all() and (np.diff(in_doubt.map(int)) == 1).all()
    if first.iloc[0] == "" and (are_numbered or columns.counts_rows(body.iloc[:, 0])):
        return
    if are_numbered and len(in_doubt) > 2 and _are_unlike(in_doubt.map(int), body[in_doubt.index]):
        return
    raise ValueError(
        f"{path}: line {first.name}, {', '.join(first)[:60]!r}, may be data and not a header. If "
        'it is data, set header=False, which names the columns "1", "2" and so on, or give header '
        "a list of names. If it names the columns, set header=True."
    )


def _are_unlike(numbers: pd.Series, body: pd.DataFrame) -> bool:
    """Whether `numbers` cannot be data, as `body` has no row of whole numbers or none so large."""
    values = np.fmin(numerals.read(body), numerals.read(body, ","))
    is_larger = numbers.max() > np.nanmax(np.abs(values), initial=0) * 1.5
    return bool(is_larger or not (values % 1 == 0).all(1).any())


def _names(path: Path, first: pd.Series) -> list[str]:
    names = list(first)
    for k in range(int((first != "").argmax())):
        names[k] = f"Unnamed: {k}"  # as pandas calls an index that it reads back
        while names.count(names[k]) > 1:
            names[k] += ".1"
    if "" in names:
        raise ValueError(
            f"{path}: the header, line {first.name}, has no name for column "
            f"{first.index[names.index('')] + 1}. Set skip_rows if that line is a title; otherwise "
            "name the column, or remove it."
        )
    if (is_repeat := pd.Index(names).duplicated()).any():
        raise ValueError(
            f"{path}: the header, line {first.name}, has {names[is_repeat.argmax()]!r} twice. Give "
            "each column a name of its own, or if that line is data, set header=False."
        )
    return names
