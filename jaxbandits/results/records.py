"""What a study is, and the plain arrays that it fills: what results and stores have in common."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxbandits.identity.description import describe, digest

# The three kinds of array in a record, by the start of their names.
READINGS, HISTORY, STATE = "readings/", "history/", "state"


class Run(NamedTuple):
    """One learner at one point of its grid, as it was really run.

    Attributes:
        learner: Its label.
        point: The grid's values for this run; empty without a grid.
        hyperparameters: All its values, with those that theory gave.
        notes: The assumptions of its theorem that did not hold.
        settings: The learner as it was given, part by part.
        bound: Its theorem's bound at each recorded round, if it has one.
        key: A hash of everything on which its numbers depend, but the seeds.
        engine: What computed it: "kernel" or "xla", or "numpy" for a `FromNumPy` learner. If a
            store holds work of both, "kernel+xla". Empty until something is computed.
    """

    learner: str
    point: dict[str, Any]
    hyperparameters: dict[str, Any]
    notes: list[str]
    settings: Any
    bound: list[float] | None
    key: str
    engine: str = "xla"

    @property
    def name(self) -> str:
        """The label, with the grid's values if there are any."""
        values = ", ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.point.items()
        )
        return f"{self.learner} ({values})" if values else self.learner


class Manifest(NamedTuple):
    """A study. `provenance` has its environment, precision, versions and device."""

    runs: list[Run]
    seeds: Int[np.ndarray, " seeds"]
    rounds: Int[np.ndarray, " recorded"]
    provenance: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        runs = [run._asdict() for run in self.runs]
        return {
            "runs": runs,
            "seeds": self.seeds.tolist(),
            "rounds": self.rounds.tolist(),
            "provenance": self.provenance,
        }

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> "Manifest":
        runs = [Run(**run) for run in given["runs"]]
        for run in runs:  # JSON has no tuples
            run.hyperparameters.update(
                {name: tuple(v) for name, v in run.hyperparameters.items() if isinstance(v, list)}
            )
        return cls(
            runs,
            np.array(given["seeds"], np.int64),
            np.array(given["rounds"], np.int64),
            given["provenance"],
        )

    def with_engines(self, records: Sequence["Record"]) -> "Manifest":
        runs = [
            run._replace(engine="+".join(record.engines()) or run.engine)
            for run, record in zip(self.runs, records, strict=True)
        ]
        return self._replace(runs=runs)

    def gives_its_keys(self) -> bool:
        """Whether the keys follow by the rule of release 0.1.0, whose files had no checksum."""
        names = ("environment", "precision", "numerics", "traces", "history", "final_states")
        shared = digest([{name: self.provenance[name] for name in names}, self.rounds.tolist()])
        return all(
            run.key == digest([shared, run.settings, describe(run.hyperparameters)])
            for run in self.runs
        )


@functools.cache
def _versions() -> dict[str, str]:
    names = ("jaxbandits", "jax", "jaxlib", "numpy")
    return {name: importlib.metadata.version(name) for name in names}


def machine() -> dict[str, Any]:
    device = (
        f"{jax.local_devices()[0].device_kind} ({platform.machine()}) × {jax.local_device_count()}"
    )
    return {"versions": _versions() | {"python": platform.python_version()}, "device": device}


class Record:
    """One run's arrays, each with the seeds first. What is not yet computed is NaN.

    Attributes:
        reached: The last round that each seed has played.
        error: Why a task of this run failed, if one did.
    """

    def __init__(self, seeds: int) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.reached = np.zeros(seeds, np.int64)
        self.error: str | None = None
        self._played_by: dict[str, Bool[np.ndarray, " seeds"]] = {}

    def reach(self, places: Int[np.ndarray, " n"], t: int, engines: Iterable[str]) -> None:
        """Note that these engines have brought these seeds to round t."""
        self.reached[places] = t
        for engine in engines:
            self._played_by.setdefault(engine, np.zeros(len(self.reached), bool))[places] = True

    def engines(self, places: Int[np.ndarray, " n"] | slice = slice(None)) -> list[str]:
        return sorted(name for name, played in self._played_by.items() if played[places].any())

    def clear(self, places: Int[np.ndarray, " n"]) -> None:
        for array in (self.reached, *self._played_by.values(), *self.arrays.values()):
            array[places] = np.nan if array.dtype.kind == "f" else 0

    def array(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The array of that name, made if it is new. `shape` is one seed's."""
        if name not in self.arrays:
            blank = np.nan if np.dtype(dtype).kind == "f" else 0
            self.arrays[name] = np.full((len(self.reached), *shape), blank, dtype)
        return self.arrays[name]

    def named(self, prefix: str) -> dict[str, np.ndarray]:
        return {
            name.removeprefix(prefix): array
            for name, array in self.arrays.items()
            if name.startswith(prefix)
        }
