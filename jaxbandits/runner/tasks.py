"""A task: advance one batch of seeds for about a second, wherever it is sent."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from jaxbandits.rollout import Played
from jaxbandits.runner import program as programs
from jaxbandits.runner.program import Program

CHUNK_SECONDS = 0.25  # how long Ctrl-C may have to wait
HISTORY_CHUNK = 1024
_STOPS = 32  # the most readings in one chunk


class Position(NamedTuple):
    """How far a batch has come. `carry` is the list of its arrays, or None before round 1."""

    t: int
    carry: list[np.ndarray] | None
    chunk: int


class Task(NamedTuple):
    program: Program
    arrays: list[np.ndarray]
    seeds: UInt32[np.ndarray, " batch"]
    rounds: Int[np.ndarray, " recorded"]
    position: Position
    history: bool
    x64: bool
    seconds: float


class Report(NamedTuple):
    """The new position, and what was recorded on the way, with the seeds last."""

    position: Position
    readings: dict[str, Float[np.ndarray, "recorded *shape batch"]]
    history: Played | None


def perform(task: Task) -> Report:
    """Play chunks until the horizon, or until the task's time is up.

    Chunks grow or shrink to `CHUNK_SECONDS`. Their lengths change no result.
    """
    with jax.enable_x64(task.x64):
        arrays, seeds = jax.device_put((task.arrays, task.seeds))
        t, leaves, chunk = task.position
        carry = programs.start(task.program, arrays, seeds)
        if leaves is not None:
            carry = jax.tree.unflatten(jax.tree.structure(carry), jax.device_put(leaves))
        history_length = HISTORY_CHUNK if task.history else 0
        readings, histories = [], []
        deadline = time.perf_counter() + task.seconds
        while True:
            stops = _stops(task.rounds, t, min(chunk, history_length or chunk))
            padded = np.pad(stops, (0, _STOPS + 1 - len(stops))).astype(np.int32)
            carry, read, history = programs.advance(
                task.program, history_length, arrays, seeds, carry, padded, np.int32(len(stops) - 1)
            )
            began = time.perf_counter()  # after compiling, since the call returns before it runs
            read, history = jax.device_get((read, history))
            pace = (stops[-1] - t) / max(time.perf_counter() - began, 1e-4)
            recorded = 1 + np.flatnonzero(np.isin(stops[1:], task.rounds))
            readings.append(_rows(read, recorded))
            histories.append(_rows(history, np.arange(stops[-1] - t if task.history else 0)))
            t, chunk = int(stops[-1]), max(1, min(8 * chunk, int(pace * CHUNK_SECONDS)))
            if t == task.rounds[-1] or time.perf_counter() > deadline:
                position = Position(t, jax.device_get(jax.tree.leaves(carry)), chunk)
                return Report(position, _joined(readings), _joined(histories))


def _stops(rounds: Int[np.ndarray, " recorded"], t: int, chunk: int) -> Int[np.ndarray, " stops"]:
    """Round t, the recorded rounds of the next chunk, and its last round."""
    end = min(t + chunk, int(rounds[-1]))
    return np.array([t, *rounds[(rounds > t) & (rounds < end)], end])[: _STOPS + 1]


def _rows(tree: Any, rows: Int[np.ndarray, " n"]) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)
