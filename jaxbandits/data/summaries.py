"""Refuses a row or a column that summarises the others, such as a total or an average."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbandits.data import columns

_TOTAL = r"(?:grand |sub[- ]?)?total(?:s|e|es)?|sum|summe|gesamt\w*|totaal|somme|итого|合计|合計"
_AVERAGE = "all|overall|averages?|avg|means?|median|mittelwert|durchschnitt|moyenne|promedio|平均"
_SUMMARY = f"{_TOTAL}|{_AVERAGE}"
# Each statistic, and the labels that suggest it. A blank label suggests a sum or a mean.
_STATISTICS: dict[str, tuple[Callable[..., Any], str]] = {
    "sum": (np.nansum, rf"\b({_SUMMARY})\b|^$"),
    "mean": (np.nanmean, rf"\b({_SUMMARY})\b|^$"),
    "median": (np.nanmedian, r"\bmedian\b"),
    "minimum": (np.nanmin, r"\bmin(imum)?\b"),
    "maximum": (np.nanmax, r"\bmax(imum)?\b"),
    "standard deviation": (functools.partial(np.nanstd, ddof=1), r"\b(std|stdev|sd)\b"),
}
_HINT = "|".join(words for _, words in _STATISTICS.values())
_LONGEST_FOOTER = 3
_MOST_HINTS, _MOST_TRIED = 20, 2**21
_FIX = (
    "Remove it, or give from_csv skip_footer, the number of rows to leave off the end. If it is "
    "data, set check_totals=False."
)


def refuse_by_label(name: str, table: pd.DataFrame, classes: pd.Series | None = None) -> None:
    """Raises if the last row, and no other, is called a total or an average."""
    trials = [(column, _SUMMARY) for _, column in table.items()]
    if classes is not None:
        trials.append((classes, _TOTAL))  # "Average" is a likely class
    for column, words in trials:
        last = column.iloc[-1]
        if re.fullmatch(rf"\W*({words})\W*", str(last).casefold()) and (column == last).sum() == 1:
            raise ValueError(
                f"{name}: the last row, {columns.row_name(table, -1)}, is marked {last!r}, like a "
                f"total or an average. {_FIX}"
            )


def refuse(
    name: str,
    table: pd.DataFrame,
    used: pd.Index,
    values: Float[np.ndarray, "rows used"],
    classes: pd.Series | None = None,
) -> None:
    """Raises if a row of `values` is a summary. Columns that are not `used` may hold its label."""
    is_data = ~columns.is_index(table[used])
    others = table.drop(columns=used[np.isfinite(values).all(0) & is_data])
    values = values if is_data.all() else values[:, is_data]
    labels = others.reset_index(allow_duplicates=True).select_dtypes(exclude="number")
    labels.index = others.index
    refuse_by_label(name, labels, classes)
    hinted = _hinted_rows(labels if classes is None else labels.assign(_classes=classes))
    count = len(values)
    if values.size > _MOST_TRIED:  # its widest columns tell as much, and need no copy of the rest
        widest = np.argsort(-np.nan_to_num(np.ptp(values, axis=0)))
        values = values[:, widest[: max(_MOST_TRIED // count, 4)]]
    for row in sorted({0, *hinted, *range(count)[-_LONGEST_FOOTER:]}):
        start = max((above + 1 for above in hinted if above < row), default=0)
        # A total stands above the rows, below its own group, or below them all.
        for body in [values[start:row], values[:row]] if row else [values[1:]]:
            if statistic := _statistic(values[row], body, hinted.get(row)):
                raise ValueError(
                    f"{name}: {columns.row_name(others, row)} equals the {statistic} of other "
                    f"rows, like a total or an average. {_FIX}"
                )


def of_columns(
    titles: pd.Index, values: Float[np.ndarray, "rows K"]
) -> Iterator[tuple[int, str, bool]]:
    """Each column that summarises the others: its position, how, and whether that is certain.

    It is certain if its name says so too. A column that merely equals the mean of the others may be
    a real arm, such as an equally weighted portfolio.
    """
    names = [str(title).strip().casefold() for title in titles]
    words = [name.replace("_", " ") for name in names]
    is_hinted = np.array([bool(re.search(_HINT, one)) for one in words], bool)
    whole = values[np.isfinite(values).all(1)]
    rows = whole[np.linspace(0, len(whole) - 1, min(len(whole), 200)).astype(int)]
    slack, total = _last_place(rows) / 2, rows.sum(1)
    slack = np.where(slack < 0.5, slack, 0) + 1e-7 * np.abs(rows).max(0, initial=0)
    for k, name in enumerate(names if len(names) > 2 and len(rows) else ()):
        terms = rows[:, ~is_hinted].T
        if is_hinted[k] and len(terms) > 1 and (found := _statistic(rows[:, k], terms, words[k])):
            yield k, f"is the {found} of the others", True
        if re.fullmatch(rf"\W*({_SUMMARY})\W*", name):
            yield k, "is named like a total or an average", False
        for statistic, count in ("sum", 1), ("mean", len(names) - 1):
            allowed = slack[k] + slack.sum() / count
            is_equal = np.abs(rows[:, k] - (total - rows[:, k]) / count).max() <= allowed
            is_rich = len(np.unique(rows[:, k])) > 2 and np.ptp(rows[:, k]) > 10 * allowed
            # Among equal arms, or beside arms of zero, a copy is a mean or a sum too.
            if is_equal and is_rich and len(rows) > 5 and _copies(rows, k, allowed) == 1:
                yield k, f"equals the {statistic} of the others", False


def _copies(rows: Float[np.ndarray, "rows K"], k: int, slack: float) -> int:
    return int((np.abs(rows - rows[:, [k]]).max(0) <= slack).sum())


def _hinted_rows(labels: pd.DataFrame) -> dict[int, str]:
    """The rows whose label is blank or has a word for a summary. Only a total may recur."""
    hinted: dict[int, str] = {}
    for _, column in labels.items():
        cells = column.map(lambda cell: "" if pd.isna(cell) else str(cell).casefold())
        counts, total = cells.value_counts().items(), rf"\b({_TOTAL})\b"
        words = [word for word, count in counts if re.search(_HINT if count == 1 else total, word)]
        for row in np.flatnonzero(cells.isin(words)).tolist():
            hinted[row] = hinted.get(row) or cells.iloc[row]
    return dict(sorted(hinted.items())[-_MOST_HINTS:])


def _statistic(
    row: Float[np.ndarray, " used"], body: Float[np.ndarray, "rows used"], label: str | None
) -> str | None:
    """The statistic of `body` that the row equals in every column, up to rounding.

    Only those that the `label` suggests are tried, and without a label only the sum. As in a
    spreadsheet, missing values are skipped.
    """
    filled = np.isfinite(row) & (np.isfinite(body).sum(0) > 1)
    row, body = row[filled], np.where(np.isfinite(body), body, np.nan)[:, filled]
    if not row.any():
        return None
    rounding = _last_place(row[None]) / 2 + 1e-6 * np.abs(row)
    place = _last_place(np.nan_to_num(body[:100]))
    hidden = np.where(place < 1, place, 0) * len(body) ** 0.5  # a sum sees the unprinted digits
    if label is None:
        # Ordinary data often equals a sum of very few terms, or of terms that cancel.
        is_telling = len(body) > 2 and body.size > 5 and (abs(row) > np.nanmax(abs(body), 0)).any()
        if len(row) < 3 and (body < 0).any():
            hidden = np.zeros_like(hidden)
        is_sum = (abs(row - np.nansum(body, 0)) <= rounding + hidden).all()
        return "sum" if is_telling and is_sum else None
    if not label:  # or else any middling whole number would pass for a rounded mean
        rounding = np.where(rounding < 0.5, rounding, 1e-6 * abs(row))
    for statistic, (of, words) in _STATISTICS.items():
        slack = rounding + {"sum": hidden, "mean": hidden / len(body)}.get(statistic, 0)
        if re.search(words, label) and (abs(row - of(body, 0)) <= slack).all():
            return statistic if (abs(body - row) > slack).any() else None
    return None


def _last_place(values: Float[np.ndarray, "rows used"]) -> Float[np.ndarray, " used"]:
    """The place of each column's last decimal: 0.01 for 1.25, and 1 for 300."""
    places = np.full(values.shape[1], 1e-12)
    for decimals in reversed(range(12)):
        places[np.isclose(values, values.round(decimals), 1e-14, 0).all(0)] = 10.0**-decimals
    return places
