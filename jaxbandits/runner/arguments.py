"""The arguments of a study, checked and put in one form."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int, UInt32

from jaxbandits import checks
from jaxbandits.kernels.randomness import LARGEST_SEED
from jaxbandits.learners import Learner

Learners = Learner | Sequence[Learner] | Mapping[str, Learner]

MOST_SEEDS = 10_000_000
MOST_RECORDED_ROUNDS = 1_000_000


def named_learners(learners: Learners) -> dict[str, Learner]:
    """The learners by label. Those without one take their own name."""
    example = "jb.learners.CO2FTRL()"
    if isinstance(learners, Mapping):
        named = dict(learners)
    else:
        listed = learners if isinstance(learners, list | tuple) else [learners]
        checked = [checks.instance("each of learners", one, Learner, example) for one in listed]
        named = {learner.name: learner for learner in checked}
        if len(named) < len(listed):
            raise ValueError(
                f"learners has two with one name: {[learner.name for learner in checked]}. "
                "Pass a dict from your own labels to the learners."
            )
    if not named:
        raise ValueError(f"learners is empty: pass at least one, such as {example}.")
    for label, learner in named.items():
        if not isinstance(label, str):
            raise TypeError(f"The keys of learners must be text labels, got {label!r}.")
        checks.instance(f"learners[{label!r}]", learner, Learner, example)
        if learner.feedback not in ("semi", "full"):
            raise ValueError(
                f'learners[{label!r}].feedback must be "semi" or "full", got {learner.feedback!r}.'
            )
    return named


def seed_numbers(seeds: int | Iterable[int]) -> UInt32[np.ndarray, " seeds"]:
    """Seeds 0 to n − 1 for a count n, or else the seeds themselves."""
    if not _is_many(seeds):
        return np.arange(checks.whole_number("seeds", seeds, 1, MOST_SEEDS), dtype=np.uint32)
    numbers = _whole_numbers("seeds", seeds, 0, LARGEST_SEED, MOST_SEEDS)
    values, counts = np.unique(numbers, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"seeds must all differ, but {values[counts.argmax()]} is repeated, and would give the "
            "same run twice."
        )
    return numbers.astype(np.uint32)


def recorded_rounds(record: int | Iterable[int], horizon: int) -> Int[np.ndarray, " recorded"]:
    """So many evenly spaced rounds, or else the given ones. The horizon is always the last."""
    if _is_many(record):
        return np.union1d(_whole_numbers("record", record, 1, horizon, MOST_RECORDED_ROUNDS), horizon)
    count = min(checks.whole_number("record", record, 1, MOST_RECORDED_ROUNDS), horizon)
    return np.arange(1, count + 1, dtype=np.int64) * horizon // count


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _whole_numbers(name: str, values: Any, low: int, high: int, most: int) -> Int[np.ndarray, " n"]:
    listed = values if hasattr(values, "__len__") else list(values)
    if not 0 < len(listed) <= most:
        raise ValueError(f"{name} must hold between 1 and {most:,} numbers, got {len(listed):,}.")
    numbers = checks.finite_array(name, list(listed), "count")
    bad = (numbers % 1 != 0) | (numbers < low) | (numbers > high)
    checks.refuse_entries(name, numbers, bad, f"must be whole numbers from {low} to {high:,}")
    return numbers.astype(np.int64)
