"""Objects to a row or a column that summarises the others, such as a total or an average."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbandits.data import columns

_TOTAL = r"(?:grand |sub[- ]?)?total(?:s|e|es)?|sum|summe|gesamt\w*|totaal|somme|итого|合计|合計"
_AVERAGE = "all|overall|averages?|avg|means?|median|mittelwert|durchschnitt|moyenne|promedio|平均"
_SUMMARY = f"{_TOTAL}|{_AVERAGE}"
_HINT = rf"\b(?:{_SUMMARY}|min|max|minimum|maximum|std|stdev|sd)\b|^$"
_LONGEST_FOOTER = 3
_MOST_HINTS = 20
# A row is refused if data would fit as well with at most this chance, with a hint and without.
_CHANCE_IF_HINTED, _CHANCE = 0.3, 1e-5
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
    others: pd.DataFrame,
    values: Float[np.ndarray, "rows used"],
    classes: pd.Series | None = None,
) -> None:
    """Raises for a summary among the rows of `values`. The `others` columns may label it."""
    labels = others.reset_index(allow_duplicates=True).select_dtypes(exclude="number")
    labels.index = others.index
    refuse_by_label(name, labels, classes)
    hinted = _hinted_rows(labels if classes is None else labels.assign(_classes=classes))
    count = len(values)
    for row in sorted({0, *hinted, *range(count)[-_LONGEST_FOOTER:]}):
        start = max((above + 1 for above in hinted if above < row), default=0)
        # A total stands above the rows, below its own group, or below them all.
        for body in [values[start:row], values[:row]] if row else [values[1:]]:
            if statistic := _statistic(values[row], body, row in hinted):
                raise ValueError(
                    f"{name}: {columns.row_name(others, row)} equals the {statistic} of other "
                    f"rows, like a total or an average. {_FIX}"
                )


def warn_of_column(titles: list[str], values: Float[np.ndarray, "rows K"]) -> None:
    """Warns if the last sub-action is called a total or an average, and is that of the others."""
    *terms, last = values[:100].T
    is_hinted = re.search(_HINT, titles[-1].casefold()) and len(terms) > 1
    if is_hinted and (statistic := _statistic(last, np.array(terms), is_hinted=True)):
        warnings.warn(
            f"Column {titles[-1]!r} equals the {statistic} of the others, like a total or an "
            "average, but is played. Leave it out, or set check_totals=False.",
            stacklevel=3,
        )


def _hinted_rows(labels: pd.DataFrame) -> list[int]:
    """The rows whose label is blank or has a word for a summary. Only a total may recur."""
    is_hinted = np.zeros(len(labels), bool)
    for _, column in labels.items():
        cells = column.map(lambda cell: "" if pd.isna(cell) else str(cell).casefold())
        words = [
            word
            for word, count in cells.value_counts().items()
            if re.search(_HINT if count == 1 else rf"\b({_TOTAL})\b", word)
        ]
        is_hinted |= cells.isin(words).to_numpy()
    return np.flatnonzero(is_hinted)[-_MOST_HINTS:].tolist()


def _statistic(
    row: Float[np.ndarray, " used"], body: Float[np.ndarray, "rows used"], is_hinted: bool
) -> str | None:
    """The statistic of `body` that the row equals in every column, up to rounding.

    As in a spreadsheet, gaps do not count.
    """
    filled = np.isfinite(row) & (np.isfinite(body).sum(0) > 1)
    row, body = row[filled], np.where(np.isfinite(body), body, np.nan)[:, filled]
    if not filled.any():
        return None
    rounding = _last_place(row[None]) / 2 + 1e-6 * np.abs(row)
    place = _last_place(np.nan_to_num(body[:100]))
    hidden = np.where(place < 1, place, 0) * len(body) ** 0.5  # a sum sees the unprinted digits
    least, most = np.nanmin(body, 0), np.nanmax(body, 0)
    trials = [
        ("sum", np.nansum(body, 0), rounding + hidden),
        ("mean", np.nanmean(body, 0), rounding + hidden / len(body)),
    ]
    if is_hinted:
        trials += [
            ("median", np.nanmedian(body, 0), rounding),
            ("minimum", least, rounding),
            ("maximum", most, rounding),
            ("standard deviation", np.nanstd(body, 0, ddof=1), rounding),
        ]
    for statistic, expected, slack in trials:
        if (np.abs(row - expected) > slack).any():
            continue
        is_like = np.abs(body - row) <= slack
        spread = np.maximum(most, row) - np.minimum(least, row)
        chance = np.maximum(is_like.mean(0), 2 * slack / (spread + 2 * slack)).prod()
        if is_hinted and (chance <= _CHANCE_IF_HINTED or (statistic == "sum" and row.any())):
            return statistic
        # A sum of small whole numbers has few digits to show, but dwarfs its terms.
        outliers = (np.abs(row) > 1.5 * np.maximum(-least, most)).sum()
        dwarfs = (outliers > 1 and len(body) > 2) or (outliers > 0 and len(body) > 9)
        if dwarfs or (chance <= _CHANCE and not is_like.all(1).any()):
            return statistic
    return None


def _last_place(values: Float[np.ndarray, "rows used"]) -> Float[np.ndarray, " used"]:
    """The place of each column's last decimal: 0.01 for 1.25, and 1 for 300."""
    places = np.full(values.shape[1], 1e-12)
    for decimals in reversed(range(12)):
        places[np.isclose(values, values.round(decimals), 1e-14, 0).all(0)] = 10.0**-decimals
    return places
