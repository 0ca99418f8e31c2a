"""The engine for a `FromNumPy` learner: Python chooses the actions, and XLA does the rest."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbandits.game import delivery, endings
from jaxbandits.game.play import Carry, Game, Played
from jaxbandits.game.rollout import Chunk
from jaxbandits.kernels import branches, safe_jit
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.trees import blank_rows, either, with_row
from jaxbandits.problem import Step
from jaxbandits.runner import generators
from jaxbandits.runner.engines import SMALLEST_BLOCK, Demand, Engine, Playing, Seeds
from jaxbandits.runner.players import Arrival, Player, Turn, require_own_streams
from jaxbandits.runner.program import Data, Program, compiled
from jaxbandits.runner.python_learners import PythonBatch, PythonLearner

# One seed's rounds are kept, to tell whether the others affect it: once early, and then at the end.
_EARLY_ROUND, _KEPT_BYTES, _BYTES_A_TURN = 256, 2**27, 1200


class PythonEngine(Engine):
    resumable = False

    def __init__(self, program: Program, learner: PythonLearner, history: int) -> None:
        super().__init__(program.traces())
        self._program, self._learner, self._keeps_history = program, learner, history > 0

    def batch_size(self, demand: Demand) -> int:
        return min(demand.seeds, SMALLEST_BLOCK)

    @contextlib.contextmanager
    def playing(self, data: Data, seeds: Seeds) -> Iterator[Playing]:
        with self._turn_at_lapack(), self._learner.batch() as batch, safe_jit.eagerly():
            lanes = _Lanes(batch, self._keeps_history, self._program, data, seeds)
            yield Playing(
                functools.partial(lanes.run, _start),
                lanes.advance,
                "numpy",
                states=lambda: [player.state() for player in lanes.players],
            )
            lanes.require_independent()


class _View(NamedTuple):
    """What a player is shown, and whether it is to act."""

    x: Float[Any, "*K d"]
    awake: Bool[Any, " K"]
    acts: Bool[Any, ""]


class _Lanes:
    """A player for each seed. To the compiled game, the state of each is the action it chose."""

    def __init__(
        self, batch: PythonBatch, keeps_history: bool, program: Program, data: Data, seeds: Seeds
    ) -> None:
        self._batch, self._keeps_history, self._seeds = batch, keeps_history, seeds.tolist()
        self._program, self._data = program, jax.device_put((data, seeds))
        self._game = program.game(program.shapes)
        self._kept: list[tuple[Turn, Float[np.ndarray, " K"]]] = []
        with generators.lent(batch.recipe.shared):
            self.players = [Player(batch.recipe, seed) for seed in self._seeds]
        batch.note_shared_data()

    def run(self, function: Callable[..., Any], t: int = 0, carry: Carry | None = None) -> Any:
        """Only an environment of the user's could hang, and be worth a thread in each round."""
        call = functools.partial(function, self._program, *self._data, np.int32(t), carry)
        return call() if self._program.code is None else interruptible(call)

    def advance(self, carry: Carry, stops: Int[np.ndarray, " stops"]) -> Chunk:
        metrics, history, view = [], [], self.run(_show, stops[0] + 1, carry)
        with generators.lent(self._batch.recipe.shared):
            for first, last in itertools.pairwise(stops.tolist()):
                for t in range(first + 1, last + 1):
                    if not (self._keeps_history or carry.is_running.any()):
                        break
                    carry, view, played = self._round(t, carry, view, 1 < t < last)
                    history += [played] * self._keeps_history
                metrics.append(self._read(last, carry))
        if stops[0] < _EARLY_ROUND <= stops[-1]:
            self.require_independent()
        return Chunk(carry, _stacked(metrics), _stacked(history) if history else None)

    def _distinct(self) -> list[Player]:
        """Lanes to spare repeat a seed."""
        return list(dict(zip(self._seeds, self.players, strict=True)).values())

    def require_independent(self) -> None:
        require_own_streams(self._distinct())
        if self._kept:
            self._batch.require_independent(self._seeds[-1], *zip(*self._kept, strict=True))

    def _round(
        self, t: int, carry: Carry, view: _View, can_wait: bool
    ) -> tuple[Carry, _View, Played]:
        """The carry after round t, the view of the next round, and what was played."""
        running = carry.is_running
        carry, seen, actions = self._chosen(t, carry, view)
        carry, view, played, (counts, rows) = self.run(_play, t, carry)
        leaves, arrival = jax.tree.flatten(_lanes_first(rows))
        due = [
            [jax.tree.unflatten(arrival, [x[lane, i] for x in leaves]) for i in range(count)]
            for lane, count in enumerate(np.asarray(counts).tolist())
        ]
        turn = Turn(seen.x[-1], seen.awake[-1], seen.acts[-1], due[-1])
        turn_bytes = _BYTES_A_TURN + 2 * turn.x.nbytes + 5 * actions[-1].nbytes
        if running[-1] and t * turn_bytes < _KEPT_BYTES:
            self._kept.append((copy.deepcopy(turn), actions[-1]))
        # On a log each copy would learn it again, and a seed that stops has no next action.
        can_wait &= not (self._game.rounds.passes_over or self._game.stops)
        ends = [runs and self.players[i].learn(due[i], can_wait) for i, runs in enumerate(running)]
        if any(ends):
            carry = carry._replace(stopped_in=np.where(ends, np.int32(t), carry.stopped_in))
            view = self.run(_show, t + 1, carry)
        if t == 1:
            require_own_streams(self._distinct())
        return carry, view, played

    def _chosen(
        self, t: int, carry: Carry, view: _View
    ) -> tuple[Carry, _View, Float[np.ndarray, "lanes K"]]:
        """The carry with the players' actions in it, and the view that they answer.

        On a log a player may act on many events. A copy acts, and takes its place on a match,
        since `act` may count rounds or the like.
        """
        passes_over, before = self._game.rounds.passes_over, list(self.players)
        actions, waiting = np.zeros(carry.learner.shape[::-1]), np.asarray(view.acts)
        while True:
            seen = _lanes_first(view)
            for lane in np.flatnonzero(waiting):
                self.players[lane] = before[lane].copy() if passes_over else before[lane]
                actions[lane] = self.players[lane].act(seen.x[lane], seen.awake[lane])
            carry = carry._replace(learner=actions.T.astype(carry.learner.dtype))
            if passes_over:
                carry, view, is_matched = self.run(_try, t, carry)
            if not (passes_over and (waiting := ~np.asarray(is_matched)).any()):
                return carry, seen, actions

    def _read(self, t: int, carry: Carry) -> dict[str, Array]:
        if self._game.learner.recommends:
            xs = _lanes_first(self.run(_test_context, t, carry))
            actions = np.stack(list(map(Player.recommend, self.players, xs)), 1)
            carry = carry._replace(learner=actions.astype(carry.learner.dtype))
        return self.run(_read, t, carry)


def _lanes_first(tree: Any) -> Any:
    """In NumPy, with floats in float64."""

    def one(x: np.ndarray) -> np.ndarray:
        return x.transpose(-1, *range(x.ndim - 1)).astype(float if x.dtype.kind == "f" else x.dtype)

    return jax.tree.map(lambda x: one(np.asarray(x)), tree)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *rows: np.stack(rows), *trees)


def _for_each_lane(function: Callable[[Game, Array, Array, Any], Any]) -> Callable[..., Any]:
    def lanes(program: Program, data: Data, seeds: Array, t: Array, carry: Carry) -> Any:
        def one(own: list[Array], seed: Array, carry: Carry) -> Any:
            return function(program.game(program.joined(Data(data.shared, own))), seed, t, carry)

        return jax.vmap(branches.guarded(one), -1, -1)(data.own, seeds, carry)

    return compiled(lanes)


def _view(game: Game, seed: Array, t: Array, carry: Carry) -> _View:
    step = game.rounds.show(carry.world, t, game.draw(seed, t))
    idle = [x != 0 for x in (step.skipped, carry.stopped_in) if x is not None]
    return _View(step.context.x, step.available, ~jnp.array(idle, bool).any())


@_for_each_lane
def _play(game: Game, seed: Array, t: Array, carry: Carry) -> tuple[Carry, _View, Played, Any]:
    """A round in which the feedback that is due is listed for Python, and not learnt from."""

    def listed(step: Step) -> Arrival:
        given = step.feedback
        return Arrival(step.context.x, given.action, given.loss, given.observed, given.info)

    def post(inbox: Any, step: Step) -> Any:
        return inbox[0] + 1, with_row(inbox[1], inbox[0], listed(step))

    uniforms, deliveries = game.draw(seed, t), delivery.of(game.env)
    step = game.act(seed, carry, shown := game.rounds.show(carry.world, t, uniforms), uniforms)
    rows = blank_rows(deliveries.most_at_once, jax.tree.map(jnp.asarray, listed(step)))
    pending, inbox = deliveries.deliver(seed, carry.pending, (jnp.int32(0), rows), step, post)
    after = game.settle(carry._replace(pending=pending), step._replace(state=carry.learner))
    played = game.played(shown, step.action)
    if carry.stopped_in is not None:
        idle = carry, jax.tree.map(jnp.zeros_like, played)
        after, played = either(carry.stopped_in > 0, idle, (after, played))
    return after, _view(game, seed, t + 1, after), played, inbox


@_for_each_lane
def _try(game: Any, seed: Array, t: Array, carry: Carry) -> tuple[Carry, _View, Array]:
    """Moves on to the log's next event, unless the action is that of this one."""
    world, is_matched = game.rounds.tried(carry.world, carry.learner)
    carry = carry._replace(world=world)
    return carry, _view(game, seed, t, carry), is_matched


@_for_each_lane
def _test_context(game: Game, seed: Array, t: Array, carry: Carry) -> Array:
    return game.ending.test_context(carry.world, seed, endings.last_round(t, carry.stopped_in)).x


_start = _for_each_lane(lambda game, seed, t, carry: game.start(seed))
_show, _read = _for_each_lane(_view), _for_each_lane(Game.read)
