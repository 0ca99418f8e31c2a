"""A table's columns as the points of finite contexts."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxbandits.contexts.finite import blocks, refuse_huge
from jaxbandits.data import categories, classes, gaps, numerals
from jaxbandits.support import checks

Preparation = bool | Literal["whiten"]

_NULL = 1e-5  # a singular value below this share of the largest is the rounding of a printed table
_MOST_NAMED = 12
_FIX = "Fix it, or name the column in drop. If it holds categories, name it in categorical."


class Features(NamedTuple):
    """The numerical and one-hot features of the `rows` that are kept, and a note on them.

    `titles` names the column from which each feature came.
    """

    numbers: Float[np.ndarray, "kept numeric"]
    indicators: Bool[np.ndarray, "kept categories"]
    rows: Bool[np.ndarray, " rows"]
    titles: list[str]
    about: str

    def points(self, prepare: Preparation) -> Float[np.ndarray, "kept d"]:
        checks.one_of("prepare", prepare, (True, False, "whiten"))
        extra = self.indicators if prepare else _independent(self.indicators, self.numbers)
        raw = np.hstack([self.numbers, extra]) if extra.size else self.numbers
        return _prepared(raw, prepare == "whiten") if prepare else raw

    def described(self, prepare: Preparation) -> str:
        scaled = "whitened" if prepare == "whiten" else "divided by their ranges"
        done = f"centred, {scaled}, given a constant, and scaled to rows of norm 1"
        done = done if prepare else "used as given"
        return f"{self.numbers.shape[1] + self.indicators.shape[1]} features, {done}"


def read(parsed: numerals.Parsed, declared: Sequence[Any], missing: gaps.Missing) -> Features:
    """Reads a table as features. The `declared` columns are known to hold categories."""
    name, table, values = parsed
    is_category = categories.found(name, table, table.columns.isin(declared))
    # Unless gaps are to be dropped or imputed, an answer of "?" is a category like any other.
    is_gap = gaps.in_table(table, declared, list(table.columns[is_category & (missing == "error")]))
    numerals.refuse_others(parsed, is_gap | is_category, _FIX)
    rows = gaps.kept_rows(name, table, is_gap, missing)
    is_whole = rows.all() and not is_category.any()
    numbers = gaps.filled(values if is_whole else values[np.ix_(rows, ~is_category)])

    coded, lists, titles = [], [], list(map(str, table.columns[~is_category]))
    are_named = any(isinstance(title, str) for title in table.columns[~is_category])
    about = f" Numbers come from {_some(titles)}." * are_named
    # By name, so that the order of the columns does not decide which indicators are redundant.
    for k in sorted(np.flatnonzero(is_category), key=lambda k: str(table.columns[k])):
        title, is_known = table.columns.tolist()[k], ~is_gap[rows, k]
        known, names = classes.read(f"{name}: column {title!r}", table.iloc[rows, [k]][is_known])
        codes = np.full(len(is_known), len(names))
        codes[is_known] = known
        names += ["missing"] * (not is_known.all())
        coded += [(codes, len(names))] * (len(names) > 1)
        titles += [str(title)] * len(names) * (len(names) > 1)
        lists.append(f"{title} ({_some(names)})")
    if coded:
        width = numbers.shape[1] + sum(count for _, count in coded)
        refuse_huge(f"{name}, with its {width:,} features,", 1, width, int(rows.sum()))
    indicators = [codes[:, None] == np.arange(count) for codes, count in coded]
    about += f" Indicators stand for {'; '.join(lists)}." * bool(lists)
    about += gaps.about(table, is_gap, missing)
    return Features(numbers, np.hstack([is_gap[rows, :0], *indicators]), rows, titles, about)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more


def _prepared(
    raw: Float[np.ndarray, "rows features"], whiten: bool
) -> Float[np.ndarray, "rows rank"]:
    """Centres and scales the features. docs/your-data.md gives the steps, and the reasons."""
    ranges = np.ptp(raw, axis=0)
    is_varying, mean = ranges > 0, raw.mean(0)

    def scaled(rows: slice) -> Float[np.ndarray, "block varying"]:
        return (raw[rows] - mean)[:, is_varying] / ranges[is_varying]

    covariance = sum(block.T @ block for block in map(scaled, blocks(*raw.shape))) / len(raw)
    sizes, axes = np.linalg.eigh(covariance)
    is_spanned = sizes > _NULL**2 * sizes.max(initial=0)
    axes = axes[:, is_spanned] / (np.sqrt(sizes[is_spanned]) if whiten else 1)
    points = np.empty((len(raw), is_spanned.sum() + 1))
    # The constant carries each arm's mean loss, which is learnt far sooner if it weighs as much as
    # all the other features together.
    points[:, -1] = 1 if whiten or not sizes.any() else np.sqrt(sizes.sum())
    for rows in blocks(*raw.shape):
        points[rows, :-1] = scaled(rows) @ axes if whiten or not is_spanned.all() else scaled(rows)
        points[rows] /= np.linalg.norm(points[rows], axis=1, keepdims=True)
    return points


def _independent(
    indicators: Bool[np.ndarray, "rows categories"], numbers: Float[np.ndarray, "rows numeric"]
) -> Bool[np.ndarray, "rows fewer"]:
    """Drops the indicators that earlier columns determine, to keep the covariance invertible."""
    basis, kept = np.linalg.qr(numbers)[0] if indicators.size else numbers, []
    for k, column in enumerate(1.0 * one for one in indicators.T):
        rest = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(rest)) > _NULL * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / size])
            kept.append(k)
    return indicators[:, kept]
