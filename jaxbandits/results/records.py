"""What a study is, and the plain arrays that it fills: what results and stores have in common."""

import platform
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
from jaxtyping import Bool, Int

from jaxbandits.results import upgrade
from jaxbandits.support import labels, version

# The kinds of array in a record, by the start of their names.
METRICS, HISTORY, INSTANCE, STATE = "readings/", "history/", "instance/", "state"
_LABELS = ("learner", "environment")
_COMMON = ("traces", "history", "final_states", "versions", "device")


def values_as_text(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )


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
        device: Where: "cpu", "gpu" or "cpu+gpu".
        environment: Its environment's name, in a study of several.
        theorem: The source of `bound`.
        precision: "float32" or "float64".
        trial: Its number among the settings of a search, from 0; None outside a search.
        chosen_from: If it was tuned, the number of settings of which it was the best on other
            seeds, and otherwise 0.
    """

    learner: str
    point: dict[str, Any]
    hyperparameters: dict[str, Any]
    notes: list[str]
    settings: Any
    bound: list[float] | None
    key: str
    engine: str = "xla"
    device: str = "cpu"
    environment: str | None = None
    theorem: str = ""
    precision: str = "float32"
    trial: int | None = None
    chosen_from: int = 0

    @property
    def place(self) -> dict[str, Any]:
        """Where it lies in a result's arrays. A search's settings lie on no grid."""
        return {"learner": self.learner} | (
            self.point if self.trial is None else {"point": self.trial}
        )

    @property
    def values(self) -> str:
        """The `point`, as text."""
        return values_as_text(self.point)

    @property
    def name(self) -> str:
        """The label, with the grid's values if there are any."""
        return labels.joined(self.learner, f" ({self.values})") if self.point else self.learner

    def to_json(self) -> dict[str, Any]:
        maths = [field for field in _LABELS if isinstance(getattr(self, field), labels.Math)]
        return self._asdict() | ({"maths": maths} if maths else {})

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> "Run":
        fields = dict(given)
        for field in fields.pop("maths", ()):
            fields[field] = labels.trusted(fields[field])
        fields["hyperparameters"] = {  # JSON has no tuples
            name: tuple(value) if isinstance(value, list) else value
            for name, value in given["hyperparameters"].items()
        }
        return cls(**fields)


class Makers(NamedTuple):
    """The engines and the kinds of device that have played some seeds."""

    engines: Sequence[str] = ()
    devices: Sequence[str] = ()


class Manifest(NamedTuple):
    """A study. `provenance` has its environment, precision, versions and device.

    In a study of several environments, `provenance["environments"]` has each one's own. If they
    differ in their horizons, that includes their "rounds", and `rounds` holds those of them all.
    """

    runs: list[Run]
    seeds: Int[np.ndarray, " seeds"]
    rounds: Int[np.ndarray, " recorded"]
    provenance: dict[str, Any]

    @classmethod
    def joined(cls, parts: Mapping[Any, "Manifest"]) -> "Manifest":
        """Studies of the same seeds, by their environments' names; or one, by None."""
        first = next(iter(parts.values()))
        if None in parts:
            return first
        runs = [run._replace(environment=name) for name, one in parts.items() for run in one.runs]
        provenance = {key: first.provenance[key] for key in _COMMON}
        provenance["precision"] = "+".join(sorted({run.precision for run in runs}))
        rounds = np.unique(np.concatenate([one.rounds for one in parts.values()]))
        provenance["environments"] = {
            name: one.provenance
            | ({"rounds": one.rounds.tolist()} if len(one.rounds) < len(rounds) else {})
            for name, one in parts.items()
        }
        return cls(runs, first.seeds, rounds, provenance)

    def places(self) -> dict[Any, list[int]]:
        """Where each environment's runs are."""
        found: dict[Any, list[int]] = {}
        for place, run in enumerate(self.runs):
            found.setdefault(run.environment, []).append(place)
        return found

    def part(self, name: str | None) -> "Manifest":
        """One of the studies that were `joined`."""
        if name is None:
            return self
        runs = [run._replace(environment=None) for run in self.runs if run.environment == name]
        provenance = dict(self.provenance["environments"][name])
        rounds = np.asarray(provenance.pop("rounds", self.rounds))
        return Manifest(runs, self.seeds, rounds, provenance)

    def to_json(self) -> dict[str, Any]:
        numbers = {"seeds": self.seeds.tolist(), "rounds": self.rounds.tolist()}
        return self._asdict() | numbers | {"runs": [run.to_json() for run in self.runs]}

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> "Manifest":
        seeds, rounds = (np.array(given[key], np.int64) for key in ("seeds", "rounds"))
        runs = [Run.from_json(run) for run in upgrade.study(given)["runs"]]
        return cls(runs, seeds, rounds, given["provenance"])

    def with_makers(self, records: Sequence["Record"]) -> "Manifest":
        runs = []
        for run, record in zip(self.runs, records, strict=True):
            engine, device = map("+".join, record.makers())
            runs.append(run._replace(engine=engine or run.engine, device=device or run.device))
        return self._replace(runs=runs)


def machine() -> dict[str, Any]:
    device = (
        f"{jax.local_devices()[0].device_kind} ({platform.machine()}) × {jax.local_device_count()}"
    )
    modules = {"jaxbandits": version, "jax": jax, "jaxlib": jaxlib, "numpy": np}
    versions = {name: module.__version__ for name, module in modules.items()}
    return {"versions": versions | {"python": platform.python_version()}, "device": device}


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
        self._played_by: dict[tuple[str, str], Bool[np.ndarray, " seeds"]] = {}

    def reach(self, places: Int[np.ndarray, " n"], t: int, makers: Makers) -> None:
        """Note that these makers have brought these seeds to round t."""
        self.reached[places] = t
        for key in ((field, name) for field, names in makers._asdict().items() for name in names):
            self._played_by.setdefault(key, np.zeros(len(self.reached), bool))[places] = True

    def makers(self, places: Int[np.ndarray, " n"] | slice = slice(None)) -> Makers:
        keys = sorted(key for key, played in self._played_by.items() if played[places].any())
        return Makers(*([name for own, name in keys if own == field] for field in Makers._fields))

    def clear(self, places: Int[np.ndarray, " n"]) -> None:
        for array in (self.reached, *self._played_by.values(), *self.arrays.values()):
            array[places] = np.nan if array.dtype.kind == "f" else 0

    def array(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The array of that name, made if it is new. `shape` is one seed's."""
        if name not in self.arrays:
            blank = np.nan if np.dtype(dtype).kind == "f" else 0
            self.arrays[name] = np.full((len(self.reached), *shape), blank, dtype)
        return self.arrays[name]

    def put(self, name: str, places: Int[np.ndarray, " n"], rows: np.ndarray) -> None:
        """An attribute of a learner in Python may differ in shape by seed, and is then padded."""
        array = self.array(name, rows.shape[1:], rows.dtype)
        if array.shape[1:] != rows.shape[1:]:
            axes = max(array.ndim, rows.ndim)
            array, rows = (x.reshape(x.shape + (1,) * (axes - x.ndim)) for x in (array, rows))
            shape = np.maximum(array.shape[1:], rows.shape[1:])
            array, rows = (
                np.pad(x, [(0, 0), *((0, n) for n in shape - x.shape[1:])], constant_values=np.nan)
                for x in (array, rows)
            )
            self.arrays[name] = array
        array[places] = rows

    def named(self, prefix: str) -> dict[str, np.ndarray]:
        named = (name for name in self.arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): self.arrays[name] for name in named}
