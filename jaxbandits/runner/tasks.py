"""A task: advance one batch of seeds for a few seconds, wherever it is sent."""

import dataclasses
import math
import threading
import time
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxbandits.engine import choice, devices
from jaxbandits.engine.devices import DeviceRequest, Gpu, Kind
from jaxbandits.game import rollout
from jaxbandits.game.play import Carry, Played
from jaxbandits.metrics import COMPARATOR
from jaxbandits.runner import forecast
from jaxbandits.runner.engines import STOPS, Playing, Seeds
from jaxbandits.runner.forecast import Target
from jaxbandits.runner.setups import Setup

CHUNK_SECONDS = 0.25  # how long Ctrl-C may have to wait
HISTORY_CHUNK = 1024
HISTORY_CHUNK_WITH_STOPS = 32  # the engines then copy the whole table in each round


class Position(NamedTuple):
    """How far a batch has come. `carry` is the list of its arrays, or None before round 1."""

    t: int
    carry: list[np.ndarray] | None
    chunk: int


class Report(NamedTuple):
    """The new position, and what was recorded on the way, with the lanes last.

    `states` are those of learners in Python. The other fields say what played it, and what the
    user should know of that.
    """

    position: Position
    metrics: dict[str, Float[np.ndarray, "recorded *shape lanes"]]
    history: Played | None
    engine: str = ""
    device: str = ""
    warning: str = ""
    states: list[dict[str, np.ndarray]] | None = None


@dataclasses.dataclass(frozen=True)
class Task:
    """Calling it plays chunks until the horizon, or until its `seconds` are up.

    Attributes:
        first_pass: The game that finds the comparators, if the regret needs two passes.
        history: The most rounds in a chunk if their history is kept, or else 0.
        stop: In a thread, this ends it after the chunk in hand.
    """

    setup: Setup
    first_pass: Setup | None
    seeds: Seeds
    rounds: Int[np.ndarray, " recorded"]
    position: Position
    target: Target
    wanted: DeviceRequest
    history: int
    final_states: bool
    x64: bool
    seconds: float
    stop: threading.Event | None

    def __call__(self) -> Report:
        return devices.surviving(self.target.kind, self._played)

    def _played(self, kind: Kind, cpu_reason: str) -> Report:
        # These settings belong to a thread.
        with jax.enable_x64(self.x64), devices.borrowed(self.wanted, kind) as gpu:
            comparators, fallback = self._comparators(gpu)
            engine = self.setup.engine(self.target.engine, self.history, gpu)
            with engine.playing(self.setup.data, self.seeds) as playing:
                self._require_wanted()
                t, leaves, chunk = self.position
                if leaves is None:
                    carry = playing.start()
                else:
                    carry = jax.tree.unflatten(jax.tree.structure(engine.carry), leaves)
                if comparators is not None:
                    carry = rollout.with_comparators(carry, comparators)
                seconds = self.seconds if engine.resumable else math.inf
                report = self._chunks(playing, carry, t, chunk, seconds, self.history)
                if playing.states is not None:
                    report = report._replace(states=playing.states() if self.final_states else [])
        report.metrics.pop(COMPARATOR, None)
        return report._replace(
            engine=playing.engine,
            device=engine.device,
            warning=choice.warning(playing.fallback or fallback) or forecast.warning(cpu_reason),
        )

    @property
    def _is_stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()

    def _require_wanted(self) -> None:
        if self._is_stopped:
            raise CancelledError

    def _comparators(self, gpu: Gpu | None) -> tuple[Any, str]:
        """What any first pass finds, and why its engine fell back, if it did."""
        if (setup := self.first_pass) is None:
            return None, ""
        engine = setup.engine(self.target.engine, 0, gpu)
        with engine.playing(setup.data, self.seeds) as playing:
            self._require_wanted()
            report = self._chunks(playing, playing.start(), 0, self.position.chunk, math.inf, 0)
        self._require_wanted()
        return report.metrics[COMPARATOR], playing.fallback

    def _chunks(
        self, playing: Playing, carry: Carry, t: int, chunk: int, seconds: float, history: int
    ) -> Report:
        """They grow or shrink to `CHUNK_SECONDS`. Their lengths change no result."""
        metrics, histories, deadline = [], [], time.perf_counter() + seconds
        wanted = max(CHUNK_SECONDS, playing.least_seconds)
        while True:
            most = chunk
            if (
                carry.stopped_in is not None
            ):  # seeds that have stopped are sorted out between chunks
                soon = max(t // 8, chunk // 200, 32)
                most = min(chunk, soon) if carry.is_running.any() else int(self.rounds[-1])
            stops, recorded = _stops(self.rounds, t, min(most, history or most))
            began, length = time.perf_counter(), int(stops[-1]) - t
            carry, read, played = playing.advance(carry, stops)
            pace = length / max(time.perf_counter() - began, 1e-4)
            metrics.append(_first_rows(read, recorded))
            histories.append(_first_rows(played, length))
            t, chunk = t + length, max(1, chunk // 2, min(8 * chunk, int(pace * wanted)))
            if t == self.rounds[-1] or time.perf_counter() > deadline or self._is_stopped:
                position = Position(t, [*map(np.asarray, jax.tree.leaves(carry))], chunk)
                return Report(position, _joined(metrics), _joined(histories))


def _stops(
    rounds: Int[np.ndarray, " recorded"], t: int, chunk: int
) -> tuple[Int[np.ndarray, " stops"], int]:
    """Round t, the recorded rounds of the next chunk and its last; and how many are recorded."""
    end = min(t + chunk, int(rounds[-1]))
    first, last = np.searchsorted(rounds, [t, end], side="right")
    recorded = rounds[first : min(last, first + STOPS)]
    is_whole = len(recorded) == STOPS or end in recorded[-1:]
    return np.array([t, *recorded.tolist(), *[end] * (not is_whole)]), len(recorded)


def _first_rows(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda x: np.array(np.asarray(x)[:count]), tree)


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)
