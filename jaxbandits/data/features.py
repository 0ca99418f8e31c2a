"""A table's columns as the points of finite contexts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbandits.contexts.finite import refuse_huge
from jaxbandits.data import categories, classes, gaps, numerals

_NULL = 1e-5  # a singular value below this share of the largest is the rounding of a printed table
_MOST_NAMED = 8
_FIX = "Mend it, or leave the column out. If it holds categories, name it in categorical."


class Features(NamedTuple):
    """The `numbers` and `indicators` of those `rows` that are kept, and what was done."""

    numbers: Float[np.ndarray, "kept numeric"]
    indicators: Float[np.ndarray, "kept categories"]
    rows: Bool[np.ndarray, " rows"]
    about: str

    def points(self, prepare: bool) -> Float[np.ndarray, "kept d"]:
        if prepare:
            return _prepared(np.hstack([self.numbers, self.indicators]))
        return np.hstack([self.numbers, _independent(self.indicators, self.numbers)])

    def described(self, prepare: bool) -> str:
        done = (
            "standardised, given a constant, whitened, and scaled to rows of norm 1"
            if prepare
            else "used as given"
        )
        return f"{self.numbers.shape[1] + self.indicators.shape[1]} features, {done}"


def read(
    name: str,
    table: pd.DataFrame,
    values: Float[np.ndarray, "rows columns"],
    declared: Sequence[Any],
    missing: gaps.Missing,
) -> Features:
    """`values` are the cells as `numerals.read` gives them. `declared` columns hold categories."""
    is_category = categories.found(name, table, table.columns.isin(declared))
    is_gap = gaps.in_table(table, declared)
    numerals.refuse_others(name, table, np.where(is_gap | is_category, 0, values), _FIX)
    rows = gaps.kept_rows(name, table, is_gap, missing)
    numbers = gaps.filled(np.where(is_gap, np.nan, values)[rows][:, ~is_category])
    categories.warn_of_numbered(name, table.columns[~is_category], numbers)

    coded, lists = [], []
    # By name, so that the order of the columns does not decide which indicators are redundant.
    for k in sorted(np.flatnonzero(is_category), key=lambda k: str(table.columns[k])):
        title, is_known = table.columns.tolist()[k], ~is_gap[rows, k]
        known, names = classes.read(f"{name}: column {title!r}", table.iloc[rows, [k]][is_known])
        codes = np.full(len(is_known), len(names))
        codes[is_known] = known
        names += ["a gap"] * (not is_known.all())
        coded += [(codes, len(names))] * (len(names) > 1)
        more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
        lists.append(f"{title} ({', '.join(names[:_MOST_NAMED])}{more})")
    if coded:
        width = numbers.shape[1] + sum(count for _, count in coded)
        refuse_huge(f"{name}, with its {width:,} features,", 1, width, int(rows.sum()))
    indicators = [codes[:, None] == np.arange(count) for codes, count in coded]
    about = f" Indicators stand for {'; '.join(lists)}." * bool(lists)
    about += gaps.about(table, is_gap, missing)
    return Features(numbers, np.hstack([numbers[:, :0], *indicators]), rows, about)


def _prepared(points: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows rank"]:
    varying = points[:, np.ptp(points, axis=0) > 0]
    standard = np.column_stack([(varying - varying.mean(0)) / varying.std(0), np.ones(len(points))])
    whitened, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    whitened = whitened[:, sizes > _NULL * sizes[0]]
    return whitened / np.linalg.norm(whitened, axis=1, keepdims=True)


def _independent(
    indicators: Float[np.ndarray, "rows categories"], numbers: Float[np.ndarray, "rows numeric"]
) -> Float[np.ndarray, "rows fewer"]:
    """Without those that earlier columns determine, as contexts must span their space."""
    basis, kept = np.linalg.qr(numbers)[0] if indicators.size else numbers, []
    for k, column in enumerate(indicators.T):
        rest = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(rest)) > _NULL * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / size])
            kept.append(k)
    return indicators[:, kept]
