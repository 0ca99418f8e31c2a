"""The arguments of a study, checked and put in one form."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxbandits.game.environment import Environment
from jaxbandits.kernels.randomness import LARGEST_SEED
from jaxbandits.learners import Learner
from jaxbandits.learners.grids import Grid
from jaxbandits.learners.searches import Search
from jaxbandits.support import checks

Entrant = Learner | Grid | Search
Learners = Entrant | Sequence[Entrant] | Mapping[str, Entrant]

MOST_ENVIRONMENTS = 500
MOST_SEEDS = 10_000_000
MOST_RECORDED_ROUNDS = 1_000_000


def environments(env: Environment | Mapping[str, Environment]) -> dict[Any, Environment]:
    """By their names, or the only one by None."""
    if isinstance(env, list | tuple):
        raise TypeError('env is a list. Name the environments in a dict: {"easy": a, "hard": b}.')
    if not isinstance(env, Mapping):
        return {None: env}
    if not 0 < len(env) <= MOST_ENVIRONMENTS:
        raise ValueError(f"env must hold 1 to {MOST_ENVIRONMENTS} environments, got {len(env):,}.")
    for name in env:
        if not (isinstance(name, str) and name):
            raise TypeError(f'The keys of env must be names, such as "d = 4"; got {name!r}.')
    return dict(env)


@contextlib.contextmanager
def blaming_environment(name: str | None) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if name is None:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"env[{name!r}]: {error}") from error


def labelled(learners: Learners) -> dict[str, Grid | Search]:
    """The learners by their labels. Those without one take their own name."""
    if isinstance(learners, Mapping):
        grids = {label: _as_grid(f"learners[{label!r}]", one) for label, one in learners.items()}
    else:
        is_many = isinstance(learners, list | tuple) and not isinstance(learners, Grid | Search)
        given: Any = learners if is_many else [learners]
        listed = [_as_grid("each of learners", one) for one in given]
        grids = {one.name: one for one in listed}
        if len(grids) < len(listed):
            raise ValueError(
                f"learners has two with one name: {[one.name for one in listed]}. "
                "Pass a dict from your own labels to the learners."
            )
    if not grids:
        raise ValueError("learners is empty: pass at least one, such as jb.learners.CO2FTRL().")
    for label in grids:
        if not isinstance(label, str):
            raise TypeError(f"The keys of learners must be text labels, got {label!r}.")
    return grids


def _as_grid(name: str, given: Any) -> Grid | Search:
    if isinstance(given, Grid | Search):
        return given
    return Grid(learner(name, given).name, [({}, given)])


def learner(name: str, given: Any) -> Learner:
    kind = given if isinstance(given, type) else type(given)
    if hasattr(given, "act") and not issubclass(kind, Learner):
        raise TypeError(
            f"{name} is a plain Python learner: pass jb.learners.FromNumPy(ItsClass) in its place."
        )
    return checks.instance(name, given, Learner, "jb.learners.CO2FTRL()")


def seed_numbers(seeds: int | Iterable[int]) -> Int[np.ndarray, " seeds"]:
    """Seeds 0 to n − 1 for a count n, or else the seeds themselves."""
    if isinstance(seeds, jax.Array) and (
        jax.dtypes.issubdtype(seeds.dtype, jax.dtypes.prng_key)
        or (seeds.shape == (2,) and seeds.dtype == np.uint32)
    ):
        raise TypeError("seeds looks like a random key. Give a count, or a list of whole numbers.")
    if not _is_many(seeds):
        return np.arange(checks.whole_number("seeds", seeds, 1, MOST_SEEDS), dtype=np.int64)
    numbers = _whole_numbers("seeds", seeds, 0, LARGEST_SEED, MOST_SEEDS)
    values, counts = np.unique(numbers, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"seeds must all differ, but {values[counts.argmax()]} is repeated, and would give the "
            "same run twice."
        )
    return numbers


def recorded_rounds(record: int | Iterable[int], horizon: int) -> Int[np.ndarray, " recorded"]:
    """So many evenly spaced rounds, or else the given ones. The horizon is always the last."""
    if _is_many(record):
        return np.union1d(
            _whole_numbers("record", record, 1, horizon, MOST_RECORDED_ROUNDS), horizon
        )
    count = min(checks.whole_number("record", record, 1, MOST_RECORDED_ROUNDS), horizon)
    return np.arange(1, count + 1, dtype=np.int64) * horizon // count


def _is_many(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _whole_numbers(name: str, values: Any, low: int, high: int, most: int) -> Int[np.ndarray, " n"]:
    listed = values if hasattr(values, "__len__") else list(values)
    if not 0 < len(listed) <= most:
        raise ValueError(f"{name} must hold between 1 and {most:,} numbers, got {len(listed):,}.")
    numbers = checks.finite_array(name, list(listed), "count")
    bad = (numbers % 1 != 0) | (numbers < low) | (numbers > high)
    checks.refuse_entries(name, numbers, bad, f"must be whole numbers from {low} to {high:,}")
    return numbers.astype(np.int64)
