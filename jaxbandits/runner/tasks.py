"""A task: advance one batch of seeds for a few seconds, wherever it is sent."""

import contextlib
import dataclasses
import functools
import math
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from jaxbandits.game import rollout
from jaxbandits.game.play import Carry, Played
from jaxbandits.identity import reading
from jaxbandits.identity.reach import Reach
from jaxbandits.runner import program as programs
from jaxbandits.runner.guest import Guest
from jaxbandits.runner.hosted import Hosted
from jaxbandits.runner.program import Advance, Program

CHUNK_SECONDS = 0.25  # how long Ctrl-C may have to wait
HISTORY_CHUNK = 1024
_STOPS = 32  # the most readings in one chunk
_ONE_AT_A_TIME = threading.Lock()


class Position(NamedTuple):
    """How far a batch has come. `carry` is the list of its arrays, or None before round 1."""

    t: int
    carry: list[np.ndarray] | None
    chunk: int


class Cast(NamedTuple):
    """A game as it is sent, with the `FromNumPy` learner that plays in it, if one does."""

    program: Program
    arrays: list[np.ndarray]
    guest: Guest | None

    def _reaches(self) -> list[Reach]:
        return [one.reach for one in (self.program.code, self.guest) if one is not None]

    @property
    def doubts(self) -> str:
        """Why a change to the user's code in it could go unseen."""
        return "; ".join(dict.fromkeys(why for one in self._reaches() for why in one.doubts))

    @property
    def homebound(self) -> str:
        """Why a copy of it could differ unnoticed, so that no worker may run it."""
        if imports := [name for one in self._reaches() for name in one.imports]:
            return f"it imports {min(imports)} inside a function, and not at the top of its file"
        return "; ".join(dict.fromkeys(self.guest.reach.doubts)) if self.guest else ""


class Report(NamedTuple):
    """The new position, and what was recorded on the way, with the seeds last.

    `unforeseen` names what a `FromNumPy` learner read that its key does not cover.
    """

    position: Position
    readings: dict[str, Float[np.ndarray, "recorded *shape batch"]]
    history: Played | None
    unforeseen: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Task:
    """Calling it plays chunks until the horizon, or until its `seconds` are up.

    Attributes:
        rehearsal: The game of the first pass, if the ledger needs two.
        exclusive: Whether it calls LAPACK, which hangs in two threads at once under jax 0.10.2.
        device: Its number among the local devices.
    """

    cast: Cast
    rehearsal: Cast | None
    seeds: UInt32[np.ndarray, " batch"]
    rounds: Int[np.ndarray, " recorded"]
    position: Position
    history: bool
    x64: bool
    seconds: float
    exclusive: bool
    device: int

    def __call__(self) -> Report:
        device = jax.local_devices()[self.device]
        lock = (
            _ONE_AT_A_TIME
            if self.exclusive and device.platform == "cpu"
            else contextlib.nullcontext()
        )
        with lock, jax.enable_x64(self.x64), jax.default_device(device):
            t, leaves, chunk = self.position
            if leaves is None:
                carry = self._start(self.cast)
                if self.rehearsal is not None:
                    first = self._play(
                        self.rehearsal, self._start(self.rehearsal), 0, 1, math.inf, 0
                    )
                    carry = rollout.with_comparators(
                        carry, jax.device_put(first.readings["comparator"])
                    )
            else:
                structure = jax.tree.structure(
                    programs.first_carry(self.cast.program.opened(), len(self.seeds))
                )
                carry = jax.tree.unflatten(structure, jax.device_put(leaves))
            seconds = math.inf if self.cast.guest else self.seconds  # Python's objects stay here
            report = self._play(self.cast, carry, t, chunk, seconds, HISTORY_CHUNK * self.history)
        report.readings.pop("comparator", None)
        return report

    def _start(self, cast: Cast) -> Carry:
        return programs.start(cast.program.opened(), cast.arrays, self.seeds)

    def _play(
        self, cast: Cast, carry: Carry, t: int, chunk: int, seconds: float, history_length: int
    ) -> Report:
        data = jax.device_put((cast.arrays, self.seeds))
        batch: Any = (cast.program.opened(), history_length, *data)
        course = carry, t, chunk, seconds, history_length
        if cast.guest is None:
            return self._chunks(functools.partial(programs.advance, *batch), *course)
        with cast.guest.visit(self.seeds.tolist()) as visit:
            report = self._chunks(hosted := Hosted(visit, *batch), *course)
        return report._replace(unforeseen=reading.unforeseen(hosted.seen, cast.guest.reach))

    def _chunks(
        self,
        advance: Advance,
        carry: Carry,
        t: int,
        chunk: int,
        seconds: float,
        history_length: int,
    ) -> Report:
        """They grow or shrink to `CHUNK_SECONDS`. Their lengths change no result."""
        readings, histories, deadline = [], [], time.perf_counter() + seconds
        while True:
            stops = _stops(self.rounds, t, min(chunk, history_length or chunk))
            padded = np.pad(stops, (0, _STOPS + 1 - len(stops))).astype(np.int32)
            began = time.perf_counter()
            carry, *recorded = advance(carry, padded, np.int32(len(stops) - 1))
            read, history = jax.device_get(recorded)
            pace = (stops[-1] - t) / max(time.perf_counter() - began, 1e-4)
            readings.append(_rows(read, 1 + np.flatnonzero(np.isin(stops[1:], self.rounds))))
            histories.append(_rows(history, np.arange(stops[-1] - t if history_length else 0)))
            t, chunk = int(stops[-1]), max(1, chunk // 2, min(8 * chunk, int(pace * CHUNK_SECONDS)))
            if t == self.rounds[-1] or time.perf_counter() > deadline:
                position = Position(t, jax.device_get(jax.tree.leaves(carry)), chunk)
                return Report(position, _joined(readings), _joined(histories))


def _stops(rounds: Int[np.ndarray, " recorded"], t: int, chunk: int) -> Int[np.ndarray, " stops"]:
    """Round t, the recorded rounds of the next chunk, and its last round."""
    end = min(t + chunk, int(rounds[-1]))
    first, last = np.searchsorted(rounds, [t + 1, end])
    return np.array([t, *rounds[first:last][:_STOPS], end])[: _STOPS + 1]


def _rows(tree: Any, rows: Int[np.ndarray, " n"]) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)
