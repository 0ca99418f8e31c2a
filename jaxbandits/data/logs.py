"""Logged bandit data as an environment."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from jaxbandits.actions import Arms
from jaxbandits.contexts import Finite
from jaxbandits.contexts.finite import refuse_huge
from jaxbandits.data import classes, columns, gaps, problems
from jaxbandits.data import features as feature_columns
from jaxbandits.data.columns import Names
from jaxbandits.game.environment import Environment
from jaxbandits.losses.log import Log
from jaxbandits.support import checks

MOST_EVENTS = 10_000_000
_STRIDES = 1024
_DEVIATIONS = 5  # by which an arm's weighted count may miss its mean
_DEVIATIONS_BY_FEATURE = 6  # there are many more of these tests


def from_log(
    features: Any,
    actions: Any,
    losses: Any,
    propensities: Any = None,
    *,
    prepare: bool = True,
    categorical: Names = (),
    missing: gaps.Missing = "error",
    shuffle: bool = True,
) -> Environment:
    """An environment that replays logged events (Li, Chu, Langford and Wang 2011).

    A learner is shown events until it plays the logged arm, and learns from that one alone. If the
    events are independent and every arm could be played in each, its rounds then have the law that
    they would have had live. A result gives the loss, and no regret. `env.about` and
    `env.log.rounds` say how long a horizon the log can fill.

    Args:
        features: An array or data frame with a row for each event, as for `from_labels`; or None.
        actions: Each event's arm, as a number from 0, or as a name. Like the next two, it may be
            the name of a column of `features`, which is then no feature.
        losses: What that arm lost. For a reward r in [0, 1], give 1 − r.
        propensities: The chance with which the log played that arm, or a row with the chance of
            every arm, by name or in the order of `env.names`. By default the log played uniformly.
        prepare: As in `from_labels`.
        categorical: As in `from_labels`.
        missing: As in `from_labels`, for gaps in the features.
        shuffle: Whether each seed meets the events in an order of its own, or in the log's.

    >>> import jaxbandits as jb
    >>> env = jb.data.from_log(None, actions=[0, 1] * 500, losses=[1.0, 0.0] * 500)
    >>> env.log.rounds
    436
    """
    if named := [one for one in (actions, losses, propensities) if isinstance(one, str)]:
        whole = columns.frame("features", features)
        titles = {name: columns.named(whole, "from_log", name)[0] for name in named}
        actions, losses, propensities = (
            whole[titles[one]] if isinstance(one, str) else one
            for one in (actions, losses, propensities)
        )
        features = None if len(titles) == whole.shape[1] else whole.drop(columns=[*titles.values()])
    columns.refuse_different_indexes(
        "features, actions, losses and propensities", features, actions, losses, propensities
    )
    arms, names = _arms(actions)
    lost = checks.finite_array("losses", losses, "events")
    table = columns.frame("features", np.ones(len(arms)) if features is None else features)
    chances = _chances(propensities, arms, names)
    for name, given in {"features": table, "losses": lost}.items():
        _require_length(name, given, arms)
    refuse_huge("features", 1, table.shape[1] + 1, len(table))
    used, values = problems.numbers("features", table, check_totals=False)
    declared = columns.named(used, "categorical", categorical)
    found = feature_columns.read("features", used, values, declared, gaps.checked(missing))
    arms, lost, chances = arms[found.rows], lost[found.rows], chances[found.rows]
    raw = np.hstack([found.numbers, found.indicators]) + 0.0
    _check_coverage(raw, arms, chances, names, is_given=propensities is not None)

    _, firsts, rows = np.unique(raw, axis=0, return_index=True, return_inverse=True)
    refuse_huge("features, in its different rows,", len(firsts), raw.shape[1])
    contexts = Finite(found.points(prepare)[firsts], np.bincount(rows := rows.ravel()))
    log = _log(rows, arms, lost, chances, len(names), shuffle)
    if log.rounds < 1:
        raise ValueError(
            f"This log cannot fill one round: of its {len(arms):,} events, about "
            f"{log.expected_rounds:.3g} would match, as the least propensity is {chances.min():.3g}"
            ". Replay needs a longer log, or a more uniform one."
        )
    how = f"whose least propensity is {chances.min():.3g}"
    how = "taken to be played uniformly" if propensities is None else how
    about = (
        f"A log of {len(arms):,} events on {len(names)} arms, {how}. Replay matches about "
        f"{log.expected_rounds:,.0f} of them, so it can give {log.rounds:,} rounds. "
        f"{found.described(prepare)}: rank {contexts.d}.{found.about} A log tells the loss a "
        "round, and no regret."
    )
    return Environment(contexts, Arms(len(names)), log, about=about, names=tuple(names))


def _log(
    rows: np.ndarray, arms: np.ndarray, lost: np.ndarray, chances: np.ndarray, K: int, shuffle: bool
) -> Log:
    if not shuffle:
        return Log(rows, arms, lost, chances, None, K)
    # The legacy generator, whose draws no release of NumPy changes.
    generator, count = np.random.RandomState(0), len(arms)  # noqa: NPY002
    order, strides = generator.permutation(count), generator.randint(1, count, _STRIDES)
    strides = np.resize(strides[np.gcd(strides, count) == 1], _STRIDES)
    return Log(rows[order], arms[order], lost[order], chances[order], strides, K)


def _arms(actions: Any) -> tuple[Int[np.ndarray, " events"], list[str]]:
    table = columns.frame("actions", actions)
    if table.shape[1] > 1 or len(table) > MOST_EVENTS:
        raise ValueError(
            f"actions must hold one arm's number for each of at most {MOST_EVENTS:,} events, got "
            f"shape {table.shape}. For one-hot rows, give actions.argmax(1)."
        )
    if (is_gap := gaps.in_column(column := table.iloc[:, 0], only_blanks=True)).any():
        place = columns.row_name(table, int(is_gap.argmax()))
        raise ValueError(f"actions: {place} is missing. Remove that event.")
    if pd.api.types.is_numeric_dtype(column):
        numbers, most = checks.finite_array("actions", column, "events"), problems.MOST_CLASSES
        rule = f"must be arm numbers from 0 to {most - 1}"
        bad = (numbers % 1 != 0) | (numbers < 0) | (numbers >= most)
        checks.refuse_entries("actions", numbers, bad, rule)
        arms, names = numbers.astype(int), list(map(str, range(int(numbers.max()) + 1)))
    else:
        arms, names = classes.read("actions", table)
    if not 2 <= len(names) <= problems.MOST_CLASSES:
        raise ValueError(
            f"actions must have between 2 and {problems.MOST_CLASSES:,} arms, got {len(names):,}."
        )
    return arms, names


def _require_length(name: str, given: Any, arms: np.ndarray) -> None:
    if len(given) != len(arms):
        raise ValueError(
            f"{name} must have a row for each of the {len(arms):,} actions, got {len(given):,}."
        )


def _chances(
    propensities: Any, arms: Int[np.ndarray, " events"], names: list[str]
) -> Float[np.ndarray, " events"]:
    K = len(names)
    if propensities is None:
        return np.full(len(arms), 1 / K)
    if isinstance(propensities, pd.DataFrame):
        propensities = _by_arm(propensities, names)
    given = checks.finite_array("propensities", propensities, "events", "events, K")
    _require_length("propensities", given, arms)
    rule = "must be above 0, as a log tells nothing of an arm that it could not play"
    checks.refuse_entries("propensities", given, given <= 0, rule)
    checks.refuse_entries("propensities", given, given > 1, "must be chances, at most 1")
    if given.ndim == 1:
        return given
    if given.shape[1] != K or not np.allclose(given.sum(1), 1, atol=0.01):
        raise ValueError(
            f"propensities must have one number for each event, or a row of K = {K} that sums to "
            f"1; got shape {given.shape}, and a first row that sums to {given[0].sum():g}."
        )
    return given[np.arange(len(arms)), arms]


def _by_arm(table: pd.DataFrame, names: list[str]) -> pd.DataFrame | pd.Series:
    """Its columns in the order of the arms. If those are numbered, it may be so already."""
    table = table.rename(columns=lambda title: str(title).strip())
    if table.shape[1] == 1:
        return table.iloc[:, 0]
    if set(table.columns) == set(names):
        return table[names]
    if names != list(map(str, range(len(names)))):
        raise ValueError(
            f"propensities must have a column named for each arm, {names[:10]}; got "
            f"{list(table.columns[:10])}."
        )
    return table


def _check_coverage(
    features: Float[np.ndarray, "events d"],
    arms: Int[np.ndarray, " events"],
    chances: Float[np.ndarray, " events"],
    names: list[str],
    is_given: bool,
) -> None:
    if not (plays := np.bincount(arms, minlength=len(names))).all():
        raise ValueError(
            f"actions never plays arm {names[plays.argmin()]}, so the log tells nothing of it. "
            "Number the arms from 0 without a gap, or give them as text."
        )
    if not (misfit := _misfit(features, arms, chances, names)):
        return
    if not is_given:
        raise ValueError(
            f"The log is not uniform, so its replay would be biased: {misfit}. Give propensities, "
            "and keep the arm and its loss out of the features."
        )
    warnings.warn(
        f"The propensities do not fit the actions: weighted by them, {misfit}. They may be wrong, "
        "or the arm was not on offer in every event. Either biases the replay.",
        stacklevel=3,
    )


def _misfit(
    features: Float[np.ndarray, "events d"],
    arms: Int[np.ndarray, " events"],
    chances: Float[np.ndarray, " events"],
    names: list[str],
) -> str:
    """If the chances p are right and no arm was ruled out, w = [arm k was played]/p has the mean 1
    for each k, whatever the features. This says where it plainly has not.
    """
    count, K = len(arms), len(names)
    weights = sparse.csr_array((1 / chances, (arms, np.arange(count))), (K, count))
    totals, squares = weights.sum(1), weights.power(2)
    variances = np.maximum(squares.sum(1) / totals - 1, 1e-9)
    deviations = np.abs(totals - count) / np.sqrt(count * variances)
    if deviations[k := deviations.argmax()] > _DEVIATIONS + 2 * np.sqrt(K / count):
        return f"arm {names[k]} is played {totals[k] / count:.2f} times as often as it should be"
    centred = features - features.mean(0)
    sizes = np.square(centred)
    seen = (squares - 2 * weights) @ sizes + sizes.sum(0)
    spreads = np.sqrt(np.maximum(seen, variances[:, None] * sizes.sum(0)))
    is_off = np.abs(weights @ centred) > _DEVIATIONS_BY_FEATURE * spreads
    if (is_off := (is_off & (np.ptp(features, axis=0) > 0)).any(1)).any():
        return f"whether arm {names[is_off.argmax()]} is played depends on the features"
    return ""
