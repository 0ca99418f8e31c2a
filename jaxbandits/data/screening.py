"""Finds the columns that are neither arms nor features: row numbers, dates, totals and labels.

A column that is certainly one of these is left out, and `env.about` says so. A column that only
might be is refused. The docstring of `jaxbandits.data` lists the rules.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbandits.data import categories, columns, gaps, summaries
from jaxbandits.data.numerals import Parsed

Column = Float[np.ndarray, " rows"]

# Fewer rows show a pattern by chance. Six count up from 0 or 1 hardly ever.
_ROWS_TO_COUNT, _ROWS_FOR_ORDER, _ROWS_TO_REPEAT = 6, 12, 20
_FAR, _LEAST_YEAR = 100, 1000  # a date is so many times the usual arm's losses, and so large
_ROW_NUMBER = r"(?i)index|idx|level_\d|row([ _]?(no|num|number|name)s?)?|no\.?|nr|#"
_IDENTIFIER = r"(?i:(.*[ _.])?id)|.*[a-z](Id|ID)"
_TIME = (
    r"(?i)(.*[ _.])?(date|datetime|timestamp)|t|ts|time|clock|year|quarter|month|week|weekday|day"
    "|hour|minute|second|round|step|period|trial|episode|epoch|iteration"
)


class Finding(NamedTuple):
    """A suspect column. `words` says why, as the text that follows its name in a message."""

    place: int
    words: str
    is_certain: bool


def features(
    parsed: Parsed,
    vouched: Sequence[Any],
    answers: pd.DataFrame,
    what: str,
    is_outcome: bool = False,
) -> tuple[Parsed, str]:
    """Screens the feature columns, except the `vouched` ones, which are taken as they are.

    `answers` holds what a learner must predict, and `what` names it in messages. `is_outcome` says
    that the answer is the outcome of an action. A feature that reveals it is then suspect, as the
    feature cannot have been known before the action.
    """
    found = [*_of_rows(parsed), *_dates(parsed), *_leaks(parsed, answers, what)]
    if is_outcome and parsed.table.shape[1] > 1:
        found += _thresholds(parsed.values, answers.to_numpy(float)[:, 0])
    return _screened(parsed, vouched, found, "a feature")


def arms(parsed: Parsed, vouched: Sequence[Any], check_totals: bool) -> tuple[Parsed, str]:
    _, table, values = parsed
    found = [*_of_rows(parsed), *_clocks(parsed)]
    others = np.setdiff1d(np.arange(table.shape[1]), [one.place for one in found])
    others = others[np.isfinite(values).any(0)[others]]
    if check_totals:
        for k, words, is_certain in summaries.of_columns(table.columns[others], values[:, others]):
            found.append(Finding(others[k], words, is_certain))
    return _screened(parsed, vouched, found, "an arm")


def _screened(
    parsed: Parsed, vouched: Sequence[Any], found: list[Finding], role: str
) -> tuple[Parsed, str]:
    """The columns that are left, and a sentence on the others."""
    name, table, values = parsed
    titles = table.columns.tolist()
    found = [one for one in found if titles[one.place] not in vouched]
    certain = {one.place: one for one in reversed(found) if one.is_certain}
    is_last = len(certain) == len(titles)
    if doubts := {one.place: one for one in found[::-1] if is_last or one.place not in certain}:
        said = "; ".join(f"column {titles[k]!r} {doubts[k].words}" for k in sorted(doubts)[:8])
        raise ValueError(
            f"{name}: {said}. To leave such columns out, give "
            f"drop={[titles[k] for k in sorted(doubts)]!r}. If one really is {role}, give use the "
            'columns to keep, or use="*" for all.'
        )
    if not certain:
        return parsed, ""
    kept = [k not in certain for k in range(len(titles))]
    about = (f" Column {titles[k]!r} {certain[k].words}, and is left out." for k in sorted(certain))
    return Parsed(name, table.loc[:, kept], values[:, kept]), "".join(about)


def _each(parsed: Parsed) -> Iterator[tuple[int, str, Column]]:
    """Each column's position and name, and those of its cells that are numbers."""
    for k, (title, column) in enumerate(zip(parsed.table.columns, parsed.values.T, strict=True)):
        yield k, str(title).strip(), column[np.isfinite(column)]


def _is_whole(x: Column) -> bool:
    return bool((x == x.round()).all())


def _is_sorted(x: Column, strictly: bool = False) -> bool:
    steps = np.diff(x)
    return bool(((steps >= 0).all() or (steps <= 0).all()) and (steps.all() or not strictly))


def _of_rows(parsed: Parsed) -> Iterator[Finding]:
    """The columns that name or number the rows. In a sorted table, they give the label away."""
    table, is_unnamed = parsed.table, columns.is_index(parsed.table)
    for k, title, x in _each(parsed):
        is_named = bool(re.fullmatch(_ROW_NUMBER, title) or re.fullmatch(_IDENTIFIER, title))
        if is_unnamed[k]:
            is_index = not len(x) or (_is_whole(x) and len(np.unique(x)) == len(x))
            is_level = is_unnamed.sum() > 1 and _is_whole(x)
            yield Finding(k, "has no name, like an index", is_index or is_level)
        elif is_named and _is_whole(x) and table.iloc[:, k].is_unique and len(table) > 2:
            yield Finding(k, "identifies the rows", True)
        elif len(x) < 3 or not _is_whole(x):
            continue
        elif x[0] in (0, 1) and (np.diff(x) == 1).all():
            if len(x) >= _ROWS_TO_COUNT or re.fullmatch(_TIME, title):
                yield Finding(k, "counts the rows", True)
        elif len(x) >= _ROWS_FOR_ORDER and _is_sorted(x, strictly=True):
            yield Finding(k, "is whole numbers in order, like row numbers or times", False)
        elif len(x) >= _ROWS_TO_REPEAT and np.ptp(x) == len(x) - 1 == len(np.unique(x)) - 1:
            yield Finding(k, "holds each number of a range once, like shuffled row numbers", False)


def _dates(parsed: Parsed) -> Iterator[Finding]:
    for k, title, x in _each(parsed):
        if len(x) < 3 or x.min() == x.max():
            continue
        is_stamp = re.fullmatch(_TIME, title) or x.min() > 1e8  # seconds since 1970
        if _are_dates(x) or (is_stamp and len(x) >= _ROWS_FOR_ORDER and _is_sorted(x)):
            yield Finding(k, "looks like dates or times", False)


def _are_dates(x: Column) -> bool:
    """Whether the numbers are dates written as yyyymmdd."""
    if not (len(x) and x.min() > 1800_00_00 and x.max() < 2200_00_00 and _is_whole(x)):
        return False
    days = np.unique(x).astype(int).astype(str)
    return bool(pd.to_datetime(days, format="%Y%m%d", errors="coerce").notna().all())


def _clocks(parsed: Parsed) -> Iterator[Finding]:
    """The columns of a table of losses that hold times or identifiers, and not losses."""
    numbers = [x for _, _, x in _each(parsed) if len(x)]
    sizes = sorted(size for x in numbers if (size := np.abs(x).max())) or [np.inf]
    usual, are_all_sorted = sizes[(len(sizes) - 1) // 2], all(map(_is_sorted, numbers))
    for k, title, x in _each(parsed):
        is_named = bool(re.fullmatch(_TIME, title) or re.fullmatch(_IDENTIFIER, title))
        if categories.holds_dates(parsed.table.iloc[:, k]) or _are_dates(x):
            yield Finding(k, "holds dates or times", True)
        elif not len(x):
            if categories.holds_words(parsed.table.iloc[:, k]):
                yield Finding(k, "holds words", True)
        elif is_named and (_is_whole(x) or _is_sorted(x)):
            yield Finding(k, "is named like a date, a time or an ID", False)
        elif len(x) >= _ROWS_TO_COUNT and np.median(np.abs(x)) > max(_FAR * usual, _LEAST_YEAR):
            yield Finding(k, "is far larger than the others, like a date or an ID", False)
        elif len(x) >= _ROWS_FOR_ORDER and _counts_up(x, is_large=np.abs(x).max() > usual):
            yield Finding(k, "counts up in equal steps, like a clock or a calendar", False)
        elif _is_sorted(x) and not are_all_sorted and _is_long(x) and np.abs(x).max() > 2 * usual:
            yield Finding(k, "moves one way only, like a clock or a running total", False)


def _is_long(x: Column) -> bool:
    return len(x) >= _ROWS_FOR_ORDER and len(np.unique(x)) >= _ROWS_TO_COUNT


def _counts_up(x: Column, is_large: bool) -> bool:
    """Whether the column mostly rises in equal steps, like hours, which also start again.

    If it `is_large`, it may also repeat its values, like months.
    """
    steps = np.diff(x)
    sizes, counts = np.unique(steps[steps != 0] if is_large else steps, return_counts=True)
    if not _is_whole(x) or len(np.unique(x)) < (4 if is_large else _ROWS_TO_COUNT):
        return False
    is_regular = counts.max() >= max(0.7 * counts.sum(), _ROWS_TO_COUNT)
    return bool(is_regular and sizes[counts.argmax()] > 0)


def _leaks(parsed: Parsed, answers: pd.DataFrame, what: str) -> Iterator[Finding]:
    """The columns that repeat one of the `answers`, under any coding."""
    _, table, values = parsed
    for title, answer in answers.items():
        if isinstance(title, str) and title in table and table[title].equals(answer):
            yield Finding(table.columns.get_loc(title), f"is the {what} itself", True)
    if len(table) < _ROWS_TO_REPEAT:
        return
    rows = np.random.default_rng(0).permutation(len(table))[:10_000]  # enough to rule out chance
    sample = [pd.factorize(x.mask(gaps.in_column(x)))[0] for _, x in table.iloc[rows].items()]
    counts = np.array([codes.max() + 1 for codes in sample])
    for _, answer in answers.iloc[rows].items():
        classes, names = pd.factorize(answer)
        if len(names) < 2 or len(rows) < 4 * len(names):
            numbers = pd.to_numeric(answer, errors="coerce").to_numpy(float)
            places = _multiples(values[rows], numbers)
        else:
            is_fixed = counts <= len(names)
            is_fixed[is_fixed] = [_follows(sample[k], classes) for k in np.flatnonzero(is_fixed)]
            # With nothing else to go by, it is a toy whose context is meant to be the answer.
            places = [] if is_fixed.all() else _recodings(sample, is_fixed & (counts > 1), classes)
        yield from (Finding(k, f"gives the {what} away", False) for k in places)


def _thresholds(values: Float[np.ndarray, "rows columns"], losses: Column) -> Iterator[Finding]:
    """The columns from which a threshold predicts a two-valued loss, as revenue reveals a click."""
    is_low = losses == losses.min()
    if (is_low | (losses == losses.max())).all():
        for k, x in enumerate(values.T):
            one, other = (x[side & np.isfinite(x)] for side in (is_low, ~is_low))
            is_enough = min(len(one), len(other)) >= _ROWS_FOR_ORDER
            if is_enough and (one.max() < other.min() or other.max() < one.min()):
                yield Finding(k, "gives the loss away", False)


def _follows(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether each class has one code, apart from a minority of missing values, coded as −1."""
    is_known = (codes >= 0) & (classes >= 0)
    codes, classes, by_class = codes[is_known], classes[is_known], np.zeros(len(codes), int)
    by_class[classes] = codes
    return bool(is_known.mean() > 0.5 and (by_class[classes] == codes).all())


def _recodings(
    sample: list[np.ndarray], is_fixed: Bool[np.ndarray, " columns"], classes: np.ndarray
) -> list[int]:
    """The columns that encode the class, among those that the class determines.

    These are any that tell all classes apart, or else a set of indicators that does. A single
    indicator, such as "has feathers", may be a real feature.
    """
    count, places = classes.max() + 1, np.flatnonzero(is_fixed).tolist()
    if len(classes) - np.bincount(classes + 1).max() < _ROWS_TO_COUNT:  # rare ones may coincide
        return []
    if whole := [k for k in places if sample[k].max() + 1 == count]:
        return whole
    codes = np.array([sample[k] for k in places])
    joint = np.unique(codes[:, (codes >= 0).all(0)], axis=1).shape[1] if places else 0
    return places if joint >= count else []


def _multiples(values: Float[np.ndarray, "rows columns"], answer: Column) -> list[int]:
    """The columns that are a multiple of a numerical answer, plus a constant."""
    is_known = np.isfinite(values)
    with np.errstate(all="ignore"):
        x, y = (np.where(is_known, one, 0) for one in (values, answer[:, None]))
        x, y = ((one - one.sum(0) / is_known.sum(0)) * is_known for one in (x, y))
        fits = (x * y).sum(0) ** 2 / ((x * x).sum(0) * (y * y).sum(0)) * (is_known.mean(0) > 0.5)
    return np.flatnonzero(fits > 1 - 1e-9).tolist() if values.shape[1] > 1 else []
