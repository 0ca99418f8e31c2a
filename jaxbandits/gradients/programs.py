"""The rules as compiled programs, of which the most recently used are kept."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxbandits.engine import choice, kernel
from jaxbandits.engine.base import Lanes
from jaxbandits.game.play import Game
from jaxbandits.gradients import batches, rules
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.rules import Outcome
from jaxbandits.identity import traces
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful, loops
from jaxbandits.runner import tracing
from jaxbandits.runner.program import Program, carry_of_one_seed
from jaxbandits.support.alerts import RunWarning

_KEPT_PROGRAMS = 32
_XLA_LANES_ON_A_CPU, _XLA_LANES_ELSEWHERE = 64, 1024
_XLA_BATCH_BYTES = 2**28
_TRIAL_HORIZONS, _TRIAL_SEEDS = (1, 2, 4), 4


class Shared(NamedTuple):
    """What all lanes share. `reverses` turns a tangent's reverse pass on."""

    arrays: list[Any]
    horizon: Int[Any, ""]
    reverses: Bool[Any, ""]


class Tangent(NamedTuple):
    """What shapes a reverse pass.

    Attributes:
        moving: The places, among the game's arrays, of those that are differentiated.
        slopes: A hash of the derivatives of the user's code, which may have rules of its own.
    """

    moving: tuple[int, ...]
    room: rules.Memory
    slopes: str


class Plan(NamedTuple):
    """All that decides what is compiled.

    Attributes:
        own: The places, among the game's arrays, of those that each lane has for itself.
    """

    program: Program
    own: tuple[int, ...]
    engine: choice.Request
    tangent: Tangent | None = None

    def split(self, arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The shared arrays, and a lane's own."""
        return [x for i, x in enumerate(arrays) if i not in self.own], [arrays[i] for i in self.own]

    def one_lane(self, shared: Shared, own: Own) -> Outcome:
        common, mine = iter(shared.arrays), dict(zip(self.own, own.arrays, strict=True))
        arrays = [mine[i] if i in mine else next(common) for i in range(len(self.program.shapes))]
        steps = self.program.traces(for_kernel=loops.in_turn.value).steps(arrays, own.seed)
        if self.tangent is None:
            return rules.plain(steps, shared.horizon)
        moving, room, _ = self.tangent
        game_at, values = _game_at(self.program, moving, arrays), [arrays[i] for i in moving]
        # As one call, which the check against JAX compiles at once.
        back = jax.jit(functools.partial(rules.pull_back, game_at, values, own.seed))  # noqa: TID251
        with careful.edition(self.program.edition):
            return rules.tangent(steps, back, values, shared.horizon, room, shared.reverses)


def _game_at(program: Program, moving: tuple[int, ...], arrays: Sequence[Array]) -> rules.GameAt:
    def game_at(values: Sequence[Array]) -> Game:
        moved = dict(zip(moving, values, strict=True))
        return program.game(moved.get(i, array) for i, array in enumerate(arrays))

    return game_at


def tangent_of(program: Program, moving: tuple[int, ...], horizon: int) -> Tangent:
    carry = carry_of_one_seed(program)

    def one_round(arrays: list[Array], seed: Array, t: Array, carry: Any) -> Any:
        values, game_at = [arrays[i] for i in moving], _game_at(program, moving, arrays)
        return rules.pull_back(game_at, values, seed, t, carry, rules.floats(carry.learner))

    slopes = ""
    if program.code is not None:
        arguments = program.shapes, tracing.SEED, tracing.ROUND, carry
        slopes = traces.fingerprint(jax.make_jaxpr(careful.afresh(one_round))(*arguments), Reach())
    return Tangent(moving, rules.memory(horizon, carry.learner), slopes)


def run(plan: Plan, shared: Shared, own: Own) -> Outcome:
    """Every lane's outcome, without its state."""
    compiled = _compiled(plan, jax.config.jax_threefry_partitionable)  # type: ignore[attr-defined]
    engine, lanes, _ = compiled.chosen(plan, shared, own)

    def stateless(shared: Shared, own: Own) -> Outcome:
        return lanes(shared, own)._replace(state=None)

    if engine == "kernel":
        moving = plan.tangent.moving if plan.tangent else ()
        regret = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float))
        shapes = Outcome(regret, [plan.program.shapes[i] for i in moving])  # type: ignore[arg-type]
        return batches.on_kernel(stateless, kernel.LANES(), shapes, shared, own)
    most = _XLA_LANES_ON_A_CPU if jax.default_backend() == "cpu" else _XLA_LANES_ELSEWHERE
    lane_bytes = plan.program.traces(for_kernel=False).footprint.seed_bytes
    count, most = math.prod(own.lanes), min(most, max(_XLA_BATCH_BYTES // lane_bytes, 1))
    return batches.on_xla(stateless, math.ceil(count / math.ceil(count / most)), shared, own)


class _Compiled:
    """One program for all equal plans. Its engine is chosen when it is first wanted."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._choice: choice.Choice | None = None

    def chosen(self, plan: Plan, shared: Shared, own: Own) -> choice.Choice:
        # XLA traces again for each width, and what an earlier plan's code reads may have changed.
        self._plan = plan
        if self._choice is None:
            example = Own(np.zeros((), np.uint32), [_example(x, own.seed.ndim) for x in own.arrays])
            common, mine = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (shared, example)
            )
            trial = functools.partial(_trial, shared, example) if plan.program.code else None
            with jax.core.eval_context():  # the trial runs now, even under the caller's jit
                self._choice = choice.chosen(plan.engine, self._one_lane, common, mine, trial)
            if self._choice.trouble:
                warnings.warn(
                    f"expected_regret runs on XLA, which is usually slower. {self._choice.trouble} "
                    'With engine="xla", there is no such warning.',
                    RunWarning,
                    stacklevel=2,
                )
        return self._choice

    def _one_lane(self, shared: Shared, own: Own) -> Outcome:
        outcome = self._plan.one_lane(shared, own)
        # A few rounds' regret would hide most errors from the trial of a user's code.
        return outcome if self._plan.program.code else outcome._replace(state=None)


@functools.lru_cache(maxsize=_KEPT_PROGRAMS)
def _compiled(plan: Plan, generator_setting: bool) -> _Compiled:
    return _Compiled(plan)


def _example(rows: Array, lane_axes: int) -> np.ndarray:
    """The first lane's value, or if that is traced one that suits a rate and a probability."""
    if batches.is_traced(rows):
        return np.full(rows.shape[lane_axes:], 0.25).astype(rows.dtype)
    return np.asarray(rows[(0,) * lane_axes])


def _trial(shared: Shared, example: Own, lanes: Lanes) -> None:
    seeds = np.arange(_TRIAL_SEEDS, dtype=np.uint32)
    own = Own(seeds, [x[None] for x in example.arrays]).at(np.arange(_TRIAL_SEEDS))
    for horizon in _TRIAL_HORIZONS:
        lanes(Shared(shared.arrays, np.int32(horizon), np.True_), own)
