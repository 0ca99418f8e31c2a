"""Labelled examples and recorded losses as environments."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbandits import losses
from jaxbandits.actions import Arms, MSets
from jaxbandits.contexts import Finite, MHot
from jaxbandits.contexts.finite import refuse_huge
from jaxbandits.data import classes, columns, numerals, summaries
from jaxbandits.game.environment import Environment
from jaxbandits.support import checks

MOST_CLASSES = 1000
_NULL = 1e-5  # a singular value below this share of the largest is the rounding of a printed table


def from_labels(
    features: Any,
    labels: Any,
    m: int | None = None,
    prepare: bool = True,
    check_totals: bool = True,
) -> Environment:
    """Each round shows a random row. A sub-action loses 0 if it is a label of that row, else 1.

    No linear model is true of real data, so regret is against the best action for each row: for
    class labels, it is the number of mistakes. `env.about` says so, and what was done to the
    features; `env.names` lists the sub-actions.

    Args:
        features: An array or data frame with a row for each example.
        labels: A class for each row, as numbers or text, which gives arms; or a 0/1 matrix with a
            column for each label, which gives m-sets.
        m: How many labels to pick. By default 1 for classes, or a matrix's mean number a row.
        prepare: Standardise, add a constant, drop null directions, whiten, and normalise rows.
        check_totals: Whether to refuse a data frame's row that summarises the others.
    """
    xs, ys = columns.frame("features", features), columns.frame("labels", labels)
    if len(xs) != len(ys):
        raise ValueError(
            f"features and labels must have the same number of rows, got {len(xs):,} and "
            f"{len(ys):,}."
        )
    columns.refuse_different_indexes("features and labels", features, labels)
    refuse_huge("features", len(xs), xs.shape[1] + bool(prepare))
    points, _ = _numbers("features", xs, check_totals and isinstance(features, pd.DataFrame))
    if ys.shape[1] == 1:
        codes, names = classes.read("labels", ys)
        if not 2 <= len(names) <= MOST_CLASSES:
            raise ValueError(
                f"labels must have between 2 and {MOST_CLASSES:,} classes, got {len(names):,}. Is "
                "it the right column?"
            )
        marks = (codes[:, None] == np.arange(len(names))).astype(float)
    else:
        marks, names = _numbers("labels", ys, check_totals=False)
        checks.refuse_entries(
            "labels",
            marks,
            (marks != 0) & (marks != 1),
            "must be one column of classes, or hold only 0 and 1",
        )
    actions = _sets(len(names), max(1, round(marks.sum(1).mean())) if m is None else m)

    contexts = Finite(_prepared(points) if prepare else points)
    done = (
        "standardised, given a constant, whitened, and scaled to rows of norm 1"
        if prepare
        else "used as given"
    )
    about = (
        f"{len(points):,} rows; {points.shape[1]} features, {done}: rank {contexts.d}, "
        f"λ = {contexts.smallest_eigenvalue:.3g}. {actions.m} of {actions.K} labels a round. "
        "Regret is against the best labels of each row, which no linear policy need reach."
    )
    return Environment(contexts, actions, losses.Table(1 - marks), about=about, names=tuple(names))


def _prepared(points: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows rank"]:
    varying = points[:, np.ptp(points, axis=0) > 0]
    standard = np.column_stack([(varying - varying.mean(0)) / varying.std(0), np.ones(len(points))])
    whitened, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    whitened = whitened[:, sizes > _NULL * sizes[0]]
    return whitened / np.linalg.norm(whitened, axis=1, keepdims=True)


def from_losses(
    table: Any,
    kind: Literal["losses", "gains"],
    m: int = 1,
    repeat: bool = False,
    rescale: bool = True,
    check_totals: bool = True,
) -> Environment:
    """Row t of `table` holds the K losses or gains of round t. There is no context.

    Regret is against the best fixed action.

    Args:
        table: An array or data frame with a column for each sub-action.
        kind: Whether large numbers are "losses" or "gains". There is no default.
        m: How many sub-actions to pick.
        repeat: Whether to start again after the last row.
        rescale: Whether to divide by the largest absolute value, so that losses lie in [−1, 1].
        check_totals: Whether to refuse a data frame's row that summarises the others.
    """
    sign = 1 if checks.one_of("kind", kind, ("losses", "gains")) == "losses" else -1
    given = columns.frame("table", table)
    values, names = _numbers("table", given, check_totals and isinstance(table, pd.DataFrame))
    if check_totals:
        summaries.warn_of_column(names, values)
    actions, values = _sets(len(names), m), sign * values
    divisor = (np.abs(values).max() or 1) if rescale else 1
    about = (
        f"{len(values):,} rounds of recorded {kind}, {'negated and ' * (sign < 0)}divided by "
        f"{divisor:g}. Regret is against the best fixed {actions.m} of {actions.K}."
    )
    sequence = losses.Sequence(values[:, None] / divisor, repeat=repeat)
    return Environment(MHot(1, 1), actions, sequence, about=about, names=tuple(names))


def _numbers(
    name: str, table: pd.DataFrame, check_totals: bool
) -> tuple[Float[np.ndarray, "rows columns"], list[str]]:
    """The values and the names of all columns but an unnamed index."""
    used = columns.without_index(name, table)
    values = numerals.read(used)
    if check_totals:
        summaries.refuse(name, table.loc[:, ~table.columns.isin(used.columns)], values)
    numerals.refuse_others(name, used, values)
    return values, list(map(str, used.columns))


def _sets(K: int, m: int) -> Arms | MSets:
    return Arms(K) if m == 1 else MSets(K, m)
