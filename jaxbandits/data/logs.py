"""Logged bandit data as an environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbandits.actions import Arms
from jaxbandits.contexts import Finite
from jaxbandits.contexts.finite import grouped, refuse_huge
from jaxbandits.data import balance, classes, columns, gaps, logging_policy, problems, screening
from jaxbandits.data import features as feature_columns
from jaxbandits.data.columns import Names
from jaxbandits.data.features import Preparation
from jaxbandits.game.environment import Environment
from jaxbandits.losses.log import Log, Offers
from jaxbandits.support import checks

MOST_EVENTS = 10_000_000
_STRIDES = 1024


def from_log(
    features: Any,
    actions: Any,
    losses: Any,
    propensities: Any = None,
    *,
    available: Any = None,
    arms: Sequence[Any] | None = None,
    use: Names | None = None,
    drop: Names = (),
    prepare: Preparation = True,
    categorical: Names = (),
    missing: gaps.Missing = "error",
    shuffle: bool = True,
) -> Environment:
    """An environment that replays logged events (Li, Chu, Langford and Wang 2011).

    A learner is shown events until it plays the logged arm, and learns only from that event. If the
    events are independent, its rounds then have the distribution that they would have had live. A
    result gives the loss, and no regret. `env.about` and `env.log.rounds` give the longest horizon
    that the log supports. For a fixed policy, `evaluate` needs no replay.

    Args:
        features: An array, data frame or sparse matrix with a row for each event, as for
            `from_labels`; or None.
        actions: Each event's arm, as a whole number or a name. Like `losses` and `propensities`, it
            may be the name of a column of `features`, which is then not used as a feature.
        losses: What that arm lost. For a reward r in [0, 1], give 1 − r.
        propensities: The probability with which the log played that arm, or a row with every arm's
            probability, by name or in the order of `env.names`. One number or row may stand for all
            events. By default, the log is assumed to have played uniformly among the available
            arms.
        available: A row for each event, with True for each arm that could be played. Its columns
            are matched like those of `propensities`. By default, every arm was always available.
        arms: All the arms, in the order wanted. By default, those that were played, sorted.
        use: The columns of features. By default all, except row numbers and the like.
        drop: Columns to leave out.
        prepare: Whether to centre and scale the features, as `from_labels` does, or "whiten".
        categorical: The columns whose numbers are codes for categories.
        missing: What to do with a missing feature: "error" refuses it, "drop" leaves out the event,
            and "impute" fills it as `from_labels` does.
        shuffle: Whether each seed sees the events in an order of its own, or in the log's order.

    >>> import jaxbandits as jb
    >>> env = jb.data.from_log(None, actions=[0, 1] * 500, losses=[1.0, 0.0] * 500)
    >>> env.log.rounds
    436
    """
    if features is not None:
        features = columns.frame("features", given := features)
        is_indexed = isinstance(given, pd.DataFrame | pd.Series | dict)
    logged, marked = [actions, losses, propensities], []
    for i, one in enumerate(logged):
        if columns.is_name(one):
            if features is None:
                raise ValueError(f"{one!r} names a column of features, but that is None.")
            marked.append(title := columns.named(features, "from_log", one)[0])
            logged[i] = features[title]
        elif (
            isinstance(one, pd.Series)
            and features is not None
            and one.equals(features.get(one.name))
        ):
            marked.append(one.name)
    actions, losses, propensities = logged
    tables = [*[features] * (features is not None and is_indexed), *logged, available]
    columns.refuse_different_indexes(
        "features, actions, losses, propensities and available", *tables
    )
    played, names = _arms(actions, arms, propensities, available)
    lost = checks.finite_array("losses", losses, "events")
    if features is None or {*marked, *columns.named(features, "drop", drop)} == set(features):
        features, marked, drop = pd.DataFrame(np.ones(len(played))), [], ()
    for name, one in {"features": features, "losses": lost}.items():
        logging_policy.require_length(name, one, len(played))
    policy = logging_policy.read(propensities, available, played, names)

    kept = columns.chosen(features, use, drop, marked)
    refuse_huge("features", 1, len(kept) + 1, len(features))
    parsed = problems.numbers("features", features, kept, check_totals=False)
    declared = columns.named(parsed.table, "categorical", categorical)
    answer = pd.DataFrame({getattr(losses, "name", None): np.asarray(losses)}, features.index)
    vouched = columns.vouched(features, use) + declared
    parsed, left_out = screening.features(parsed, vouched, answer, "loss", is_outcome=True)
    found = feature_columns.read(parsed, declared, gaps.checked(missing))
    places = np.flatnonzero(found.rows)
    policy = policy.of(places)
    raw = np.hstack([found.numbers, found.indicators])
    if len(raw) < 2:
        raise ValueError(f"A log needs at least two events, got {len(raw)}.")
    lacking = balance.lacking(policy, raw, found.titles, names, is_given=propensities is not None)

    firsts, rows = _different(raw)
    contexts = Finite(found.points(prepare)[firsts], np.bincount(rows))
    order, strides = _order(len(rows)) if shuffle else (np.arange(len(rows)), None)
    log = Log(
        rows=rows[order],
        arms=policy.played[order].astype(np.int32),
        losses=lost[places][order],
        propensities=policy.propensities[order],
        least=0.0 if lacking else policy.least,
        offers=None if policy.offered is None else _offers(policy.offered[order]),
        strides=strides,
        places=places[order].astype(np.int32),
        given=len(lost),
        index=columns.index_digest(*tables),
        K=len(names),
        rejects=bool(policy.propensities.max() > policy.least * (1 + 1e-9)),
    )
    how = f"whose least propensity is {log.least:.3g}"
    how = f"in which {lacking}, so that its least propensity is unknown" if lacking else how
    how = "taken to be played uniformly" if propensities is None else how
    about = (
        f"A log of {len(rows):,} events on {len(names)} arms, {how}. Replay matches about "
        f"{log.expected_rounds:,.0f} of them, so it can give {log.rounds:,} rounds. "
        f"{found.described(prepare)}: rank {contexts.rank}.{left_out}{found.about} A log gives the "
        "loss per round, but no regret."
    )
    return Environment(contexts, Arms(len(names)), log, about=about, names=tuple(names))


def _different(table: np.ndarray) -> tuple[Int[np.ndarray, " different"], Int[np.ndarray, " rows"]]:
    """An index of each distinct row, and for each row the number of the distinct row it equals."""
    count, groups = grouped(table)
    groups = np.arange(count) if groups is None else groups
    places = np.empty(count, int)
    places[groups] = np.arange(len(table))
    return places, groups.astype(np.int32)


def _offers(offered: Bool[np.ndarray, "events K"]) -> Offers:
    places, which = _different(np.packbits(offered, 1))
    return Offers(offered[places], which)


def _order(count: int) -> tuple[Int[np.ndarray, " events"], Int[np.ndarray, " strides"]]:
    # The legacy generator, whose draws no release of NumPy changes.
    generator = np.random.RandomState(0)  # noqa: NPY002
    order, strides = generator.permutation(count), generator.randint(1, count, _STRIDES)
    return order, np.resize(strides[np.gcd(strides, count) == 1], _STRIDES).astype(np.int32)


def _arms(
    actions: Any, arms: Sequence[Any] | None, *by_arm: Any
) -> tuple[Int[np.ndarray, " events"], list[str]]:
    """Each event's arm, and the arms' names. The tables `by_arm` may add arms never played."""
    table = columns.frame("actions", actions)
    if table.shape[1] > 1 or len(table) > MOST_EVENTS:
        raise ValueError(
            f"actions must hold one arm for each of at most {MOST_EVENTS:,} events, got "
            f"shape {table.shape}. For one-hot rows, give actions.argmax(1)."
        )
    if (is_gap := gaps.in_column(column := table.iloc[:, 0], marks="")).any():
        place = columns.row_name(table, int(is_gap.argmax()))
        raise ValueError(f"actions: {place} is missing. Remove that event.")
    if column.dtype.kind in "bf":
        numbers = checks.finite_array("actions", column, "events")
        is_fraction = numbers % 1 != 0
        checks.refuse_entries("actions", numbers, is_fraction, "must be whole numbers or names")
        table = table.astype(int)
    played, names = classes.read("actions", table)
    for one in by_arm if arms is None else ():
        if np.ndim(one) == 2:
            for listed in getattr(one, "columns", ()), range(np.shape(one)[1]):
                if arms is None and set(names) < set(map(str, listed)):
                    arms = list(listed)
    if arms is not None:
        listed = pd.Index([str(one).strip() for one in arms])
        if not listed.is_unique or (lacking := set(names) - set(listed)):
            why = f"it lacks {min(lacking)!r}" if listed.is_unique else "it repeats one"
            raise ValueError(f"arms must list each arm of actions once, but {why}.")
        played, names = listed.get_indexer(names)[played], list(listed)
    if not 2 <= len(names) <= problems.MOST_CLASSES:
        raise ValueError(
            f"actions must have between 2 and {problems.MOST_CLASSES:,} arms, got {len(names):,}."
        )
    return played, names
