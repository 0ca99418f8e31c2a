"""What a log says of the policy that made it: the propensities, and the available arms."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxbandits.support import checks


class LoggingPolicy(NamedTuple):
    """For each event: the arm `played`, its propensity, and the arms `offered`, if not all were.

    `floors` holds each event's smallest propensity among the available arms. If only the played
    arm's propensity is known, it holds an upper bound on that.
    """

    played: Int[np.ndarray, " events"]
    propensities: Float[np.ndarray, " events"]
    floors: Float[np.ndarray, " events"]
    offered: Bool[np.ndarray, "events K"] | None

    @property
    def least(self) -> float:
        return float(self.floors.min())

    def of(self, events: Int[np.ndarray, " kept"]) -> "LoggingPolicy":
        return LoggingPolicy(*(None if one is None else one[events] for one in self))  # type: ignore[arg-type]


def require_length(name: str, given: Any, count: int) -> None:
    if len(given) != count:
        raise ValueError(
            f"{name} must have a row for each of the {count:,} actions, got {len(given):,}."
        )


def by_arm(name: str, given: Any, names: list[str]) -> Any:
    """Puts a data frame's columns in the order of the arms. Numbered arms may go by position."""
    if sparse.issparse(given):
        return given.toarray()
    if not isinstance(given, pd.DataFrame):
        return given
    table = given.rename(columns=lambda title: str(title).strip())
    if table.shape[1] == 1:
        return table.iloc[:, 0]
    if set(table.columns) == set(names):
        return table[names]
    if names != list(map(str, range(len(names)))):
        raise ValueError(
            f"{name} must have a column named for each arm, {names[:10]}; got "
            f"{list(table.columns[:10])}. If they are in that order, pass its .to_numpy()."
        )
    return table


def read(
    propensities: Any, available: Any, played: Int[np.ndarray, " events"], names: list[str]
) -> LoggingPolicy:
    K, events = len(names), np.arange(len(played))
    offered = None if available is None else _offered(available, played, names)
    counts = np.full(len(played), K) if offered is None else offered.sum(1)
    if propensities is None:
        return LoggingPolicy(played, 1 / counts, 1 / counts, offered)
    if isinstance(propensities, list) and isinstance(propensities[0], str):
        raise ValueError(
            "propensities may name one column only. For a column an arm, pass them as a data "
            f"frame, under the arms' names: {names[:10]}."
        )
    propensities = pd.DataFrame([propensities]) if isinstance(propensities, dict) else propensities
    given = np.atleast_1d(by_arm("propensities", propensities, names))
    given = checks.finite_array("propensities", given, "events", "events, K")
    if given.shape != played.shape and given.shape in ((1,), (K,), (1, K)):  # the same throughout
        given = np.broadcast_to(given, played.shape if given.size == 1 else (len(played), K))
    require_length("propensities", given, len(played))
    checks.refuse_entries("propensities", given, given > 1, "must be probabilities, at most 1")
    if given.ndim == 1:
        checks.refuse_entries("propensities", given, given <= 0, "must be above 0")
        others = np.where(counts > 1, (1 - given) / np.maximum(counts - 1, 1), 1)
        if counts.max() > 1 and not others[counts > 1].any():
            raise ValueError(
                "propensities are all 1, so the log never explored, and tells nothing of the arms "
                "that it did not play. Only a log of randomised choices can evaluate a policy."
            )
        # Rounding may print 1/3 as 0.334 or the like, which leaves too little for the others.
        floors = np.where(others < 0.99 * given, others, given)
        return LoggingPolicy(played, given, floors, offered)
    if given.shape[1] != K:
        raise ValueError(
            f"propensities must have one number for each event, or a row of K = {K}; got shape "
            f"{given.shape}. If some arms were never played, list them all in arms."
        )
    if (is_off := np.abs(given.sum(1) - 1) > min(0.0051 * K, 0.05)).any():  # as rounding may leave
        row = is_off.argmax()
        raise ValueError(
            f"propensities[{row}] must be a row that sums to 1, got {given[row].sum():g}."
        )
    is_offered = np.ones(K, bool) if offered is None else offered
    if (is_zero := (given <= 0) & is_offered).any():
        raise ValueError(
            "propensities must be above 0, as a log tells nothing of an arm that it could not "
            f"play, but propensities{np.argwhere(is_zero)[0].tolist()} is not. To keep learners "
            "and targets from such arms, give available=propensities > 0."
        )
    rule = "must be 0 for an arm that is not available"
    checks.refuse_entries("propensities", given, (given != 0) & ~is_offered, rule)
    given = given / given.sum(1, keepdims=True)
    floors = given.min(1, where=is_offered, initial=1)
    return LoggingPolicy(played, given[events, played], floors, offered)


def _offered(
    available: Any, played: Int[np.ndarray, " events"], names: list[str]
) -> Bool[np.ndarray, "events K"] | None:
    table = np.asarray(by_arm("available", available, names), order="C")
    if table.shape != (wanted := (len(played), len(names))):
        raise ValueError(
            f"available must have a row for each event and a column for each arm, {wanted}; got "
            f"{table.shape}. If some arms were never played, list them all in arms."
        )
    if not ((offered := table == 1) | (table == 0)).all():
        raise ValueError("available must hold only True and False, or 1 and 0.")
    if not (was_offered := offered[np.arange(len(played)), played]).all():
        row = was_offered.argmin()
        raise ValueError(
            f"available says that arm {names[played[row]]} was unavailable in event {row}, where "
            f"it was played. Its columns must be in the order {names[:10]}."
        )
    return None if offered.all() else offered
