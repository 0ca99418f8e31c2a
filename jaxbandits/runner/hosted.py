"""The engine for a `FromNumPy` learner: Python chooses the actions, and XLA does the rest."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.game.ledger import Shown
from jaxbandits.game.play import Carry, Played
from jaxbandits.game.rollout import Chunk
from jaxbandits.identity import reading
from jaxbandits.kernels import branches, careful
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.losses.log import Log
from jaxbandits.problem import Decision
from jaxbandits.runner import generators
from jaxbandits.runner.engines import SMALLEST_BLOCK, Demand, Engine, Playing, Seeds
from jaxbandits.runner.guest import Guest, Visit
from jaxbandits.runner.players import Player, Turn, require_own_streams
from jaxbandits.runner.program import Data, Program, compiled

# One seed's rounds are kept, to tell whether the others affect it: once early, and then at the end.
_EARLY_ROUND, _KEPT_BYTES, _BYTES_A_TURN = 256, 2**27, 800


class Hosted(Engine):
    name = "numpy"
    resumable = False

    def __init__(self, program: Program, guest: Guest, history: int) -> None:
        super().__init__(program.traces())
        self._program, self._guest, self._keeps_history = program, guest, history > 0

    def batch_size(self, demand: Demand) -> int:
        return min(demand.seeds, SMALLEST_BLOCK)

    @contextlib.contextmanager
    def playing(self, data: Data, seeds: Seeds) -> Iterator[Playing]:
        with self._turn_at_lapack(), self._guest.visit() as visit:
            batch = _Batch(visit, self._keeps_history, self._program, data.shared, seeds)
            yield Playing(
                functools.partial(batch.run, _start),
                batch.advance,
                functools.partial(reading.unforeseen, batch.seen, self._guest.reach),
                states=lambda: [player.state() for player in batch.players],
            )
            batch.require_independent()


class _Batch:
    """A player for each seed, and the environment's half of their rounds."""

    def __init__(
        self, visit: Visit, keeps_history: bool, program: Program, arrays: list[Any], seeds: Seeds
    ) -> None:
        self._visit, self._keeps_history = visit, keeps_history
        self._program, self._data = program, jax.device_put((arrays, seeds))
        self._replays_log = program.game(arrays).env.log is not None
        self._kept: list[tuple[Turn, Float[np.ndarray, " K"]]] = []
        self.seen: set[tuple[str, str]] = set()
        with generators.lent(visit.recipe.shared), self._in_users_code():
            self.players = [Player(visit.recipe, seed) for seed in seeds.tolist()]
        visit.note_shared_data()
        self._seeds = seeds.tolist()

    @contextlib.contextmanager
    def _in_users_code(self) -> Iterator[None]:
        with careful.eagerly(), reading.watched(self.seen):
            yield

    def run(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Only an environment of the user's could hang, and be worth a thread in each round."""
        call = functools.partial(step, self._program, *self._data, *arguments)
        return call() if self._program.code is None else interruptible(call)

    def advance(self, carry: Carry, stops: Int[np.ndarray, " stops"]) -> Chunk:
        stops = stops.astype(np.int32)
        readings, history = [], []
        shown = self.run(_show, stops[0] + 1, carry)
        with generators.lent(self._visit.recipe.shared):
            for first, last in itertools.pairwise(stops):
                for t in range(first + 1, last + 1):
                    carry, shown, played = self._round(t, carry, shown)
                    history += [played] * self._keeps_history
                readings.append(self.run(_read, last, carry))
        if stops[0] < _EARLY_ROUND <= stops[-1]:
            self.require_independent()
        return Chunk(carry, _stacked(readings), _stacked(history) if history else None)

    def _distinct(self) -> list[Player]:
        """Lanes to spare repeat a seed."""
        return list(dict(zip(self._seeds, self.players, strict=True)).values())

    def require_independent(self) -> None:
        require_own_streams(self._distinct())
        if self._kept:
            with careful.eagerly():
                self._visit.require_independent(self._seeds[-1], *zip(*self._kept, strict=True))

    def _round(self, t: int, carry: Carry, shown: Shown) -> tuple[Carry, Shown, Played]:
        """The carry after round t, the next round's half, and what was played."""
        matched: Any = itertools.repeat(None)
        if self._replays_log:
            carry, shown, matched = self._until_matched(t, carry, shown)
        xs, losses = np.asarray(shown.context.x), np.asarray(shown.losses)
        awake = None if shown.available is None else np.asarray(shown.available)
        turns = list(
            map(
                functools.partial(Turn, t),
                _by_lane(xs, float),
                _by_lane(losses, float),
                _by_lane(awake, bool, np.ones(len(losses), bool)),
                _by_lane(shown.skipped, bool, False),
                _by_lane(shown.delay, int, 0),
            )
        )
        with self._in_users_code():
            chosen = list(map(Player.play, self.players, turns, matched))
        if t * (_BYTES_A_TURN + turns[-1].x.nbytes + 3 * chosen[-1].nbytes) < _KEPT_BYTES:
            self._kept.append((copy.deepcopy(turns[-1]), chosen[-1]))
        if t == 1:
            require_own_streams(self._distinct())
        actions = np.stack(chosen, 1).astype(xs.dtype)
        carry, shown = self.run(_settle, np.int32(t), carry, shown, actions)
        return carry, shown, Played(xs, actions, losses, awake)  # type: ignore[arg-type]

    def _until_matched(
        self, t: int, carry: Carry, shown: Shown
    ) -> tuple[Carry, Shown, Float[np.ndarray, "lanes K"]]:
        """Each player acts on a log's events, until it plays as one of them did.

        A copy acts, and takes its place on a match, since `act` may count rounds or the like.
        """
        actions, is_matched = np.zeros(shown.losses.shape), np.zeros(len(self.players), bool)
        before = list(self.players)
        while not is_matched.all():
            xs = np.asarray(shown.context.x, float)
            awake = np.broadcast_to(
                True if shown.available is None else shown.available, actions.shape
            )
            with self._in_users_code():
                for lane in np.flatnonzero(~is_matched):
                    self.players[lane] = player = before[lane].copy()
                    actions[:, lane] = player.choice(xs[:, lane].copy(), awake[:, lane])
            carry, shown, found = self.run(_try, np.int32(t), carry, actions.copy())
            is_matched = np.asarray(found)
        return carry, shown, actions.T


def _by_lane(values: Any, dtype: type, otherwise: Any = None) -> Any:
    if values is None:
        return itertools.repeat(otherwise)
    return np.moveaxis(np.asarray(values), -1, 0).astype(dtype)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *rows: np.stack(rows), *trees)


def _each_lane(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.vmap(branches.guarded(function), -1, -1)(*arguments)


@compiled
def _start(program: Program, arrays: list[Any], seeds: Array) -> Carry:
    return _each_lane(program.game(arrays).start, seeds)


@compiled
def _show(program: Program, arrays: list[Any], seeds: Array, t: Array, carry: Carry) -> Shown:
    game = program.game(arrays)
    return _each_lane(lambda seed, carry: game.show(t, carry, game.draw(seed, t)), seeds, carry)


@compiled
def _settle(
    program: Program, arrays: list[Any], seeds: Array, t: Array, *round: Any
) -> tuple[Carry, Shown]:
    """Close round t, and show the next."""
    game = program.game(arrays)
    carry = _each_lane(
        lambda carry, shown, action: game.settle(t, carry, shown, Decision(action)), *round
    )
    return carry, _show(program, arrays, seeds, t + 1, carry)


@compiled
def _try(
    program: Program, arrays: list[Any], seeds: Array, t: Array, carry: Carry, actions: Array
) -> tuple[Carry, Shown, Array]:
    """Show the log's next event to the lanes whose actions are not those of this one."""
    log = cast(Log, program.game(arrays).env.log)
    cursors, is_matched = _each_lane(log.tried, carry.losses, actions)
    carry = carry._replace(losses=cursors)
    return carry, _show(program, arrays, seeds, t, carry), is_matched


@compiled
def _read(
    program: Program, arrays: list[Any], seeds: Array, t: Array, carry: Carry
) -> dict[str, Array]:
    return _each_lane(functools.partial(program.game(arrays).read, t), carry)
