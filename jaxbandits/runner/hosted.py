"""The engine for a `FromNumPy` learner: Python chooses the actions, and XLA does the rest."""

import collections
import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.game.ledger import Shown
from jaxbandits.game.play import Carry, Played
from jaxbandits.game.rollout import Chunk
from jaxbandits.identity import reading
from jaxbandits.kernels import careful
from jaxbandits.losses.log import Log
from jaxbandits.problem import Decision
from jaxbandits.runner.engines import SMALLEST_BLOCK, Demand, Engine, Playing, Seeds
from jaxbandits.runner.guest import Guest, Visit
from jaxbandits.runner.program import Data, Program, compiled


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
        batch: Any = (self._program, *jax.device_put((data.shared, seeds)))
        with self._turn_at_lapack(), self._guest.visit(seeds.tolist()) as visit:
            players = _Players(visit, self._keeps_history, *batch)
            yield Playing(
                functools.partial(_start, *batch),
                players.advance,
                functools.partial(reading.unforeseen, players.seen, self._guest.reach),
            )


class _Players:
    """One object of the user's class for each seed of a batch."""

    def __init__(
        self, visit: Visit, keeps_history: bool, program: Program, arrays: list[Any], seeds: Array
    ) -> None:
        self.learner, self.K = visit.learner, visit.problem.actions.K
        self.keeps_history, self.batch = keeps_history, (program, arrays, seeds)
        self.seen: set[tuple[str, str]] = set()
        with careful.eagerly(), reading.watched(self.seen):
            self.players = [
                self.learner.make(visit.problem, np.random.default_rng(seed), **own)
                for seed, own in zip(seeds.tolist(), visit.parameters, strict=True)
            ]
        self.replays = program.game(arrays).env.log is not None
        problem = visit.problem
        fixed = [problem, problem.contexts, problem.actions, *jax.tree.leaves(problem)]
        self.uncopied = {id(part): part for part in fixed}
        self.is_told_what_is_awake = self.learner.handles_sleep
        self.due = [collections.defaultdict(list) for _ in self.players]  # type: ignore[var-annotated]

    def advance(self, carry: Carry, stops: Int[np.ndarray, " stops"]) -> Chunk:
        stops = stops.astype(np.int32)
        readings, history = [], []
        shown = _show(*self.batch, stops[0] + 1, carry)
        for first, last in itertools.pairwise(stops):
            for t in range(first + 1, last + 1):
                matched = None
                if self.replays:
                    carry, shown, matched = self._until_matched(t, carry, shown)
                xs, losses = np.asarray(shown.context.x), np.asarray(shown.losses)
                awake = None if shown.available is None else np.asarray(shown.available)
                with careful.eagerly(), reading.watched(self.seen):
                    actions = np.stack(list(self._round(t, shown, matched)), 1).astype(xs.dtype)
                carry, shown = _settle(*self.batch, np.int32(t), carry, shown, actions)
                history += [Played(xs, actions, losses, awake)] * self.keeps_history  # type: ignore[arg-type]
            readings.append(_read(*self.batch[:2], last, carry))
        return Chunk(carry, _stacked(readings), _stacked(history) if history else None)

    def _until_matched(
        self, t: int, carry: Carry, shown: Shown
    ) -> tuple[Carry, Shown, Float[np.ndarray, "K lanes"]]:
        """Each player acts on a log's events, until it plays as one of them did.

        A copy acts, and takes its place on a match, since `act` may count rounds or the like.
        """
        actions, is_matched = np.zeros(shown.losses.shape), np.zeros(len(self.players), bool)
        before, awake = list(self.players), np.ones(self.K, bool)
        while not is_matched.all():
            xs = np.asarray(shown.context.x, float)
            with careful.eagerly(), reading.watched(self.seen):
                for lane in np.flatnonzero(~is_matched):
                    self.players[lane] = player = copy.deepcopy(before[lane], dict(self.uncopied))
                    actions[:, lane] = self._choice(player, xs[:, lane].copy(), awake)
            carry, shown, found = _try(*self.batch, np.int32(t), carry, actions.copy())
            is_matched = np.asarray(found)
        return carry, shown, actions

    def _round(
        self, t: int, shown: Shown, matched: Float[np.ndarray, "K lanes"] | None
    ) -> Iterator[Float[np.ndarray, " K"]]:
        """Each player acts, unless it has `matched` a log already, and then learns what is due."""

        def by_lane(values: Any, dtype: type, otherwise: Any = None) -> Any:
            if values is None:
                return itertools.repeat(otherwise)
            return np.moveaxis(np.asarray(values), -1, 0).astype(dtype)

        for player, due, x, losses, awake, skipped, delay, chosen in zip(
            self.players,
            self.due,
            by_lane(shown.context.x, float),
            by_lane(shown.losses, float),
            by_lane(shown.available, bool, np.ones(self.K, bool)),
            by_lane(shown.skipped, bool, False),
            by_lane(shown.delay, int, 0),
            by_lane(matched, float),
            strict=False,
        ):
            action = np.zeros(self.K)
            if not skipped:
                action = self._choice(player, x, awake) if chosen is None else chosen
                loss = action * losses if self.learner.feedback == "semi" else action @ losses
                due[t + delay].append((x, action.copy(), loss))
            for lesson in due.pop(t, ()):
                player.update(*lesson)
            yield action

    def _choice(
        self, player: Any, x: Float[np.ndarray, "*K d"], awake: Bool[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        choice = (
            player.act(x, available=awake.copy()) if self.is_told_what_is_awake else player.act(x)
        )
        action = np.asarray(choice)
        if action.ndim == 0 and action.dtype.kind in "iu" and 0 <= choice < self.K:
            action = np.arange(self.K) == choice
        if action.shape != (self.K,):
            raise TypeError(
                f"{self.learner.name}.act must return a 0/1 vector of length K = {self.K}, or an "
                f"arm's number below K; got {choice!r}."
            )
        return action.astype(float)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *rows: np.stack(rows), *trees)


def _each_lane(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.vmap(function, -1, -1)(*arguments)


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
        lambda carry, shown, action: game.settle(carry, shown, Decision(action)), *round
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
def _read(program: Program, arrays: list[Any], t: Array, carry: Carry) -> dict[str, Array]:
    return _each_lane(functools.partial(program.game(arrays).read, t), carry)
