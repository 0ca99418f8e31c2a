"""The rules as compiled programs, of which the most recently used are kept."""

import contextlib
import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxbandits.engine import choice, xla
from jaxbandits.engine.base import Lanes
from jaxbandits.engine.devices import Card
from jaxbandits.engine.on_gpu import OnGpu
from jaxbandits.game.play import Game
from jaxbandits.gradients import batches, rules
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.rules import Outcome
from jaxbandits.identity import traces
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful, loops
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.loops import Style
from jaxbandits.runner import tracing
from jaxbandits.runner.program import Program, carry_of_one_seed
from jaxbandits.support.alerts import RunWarning

_KEPT_PROGRAMS = 32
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

    @property
    def lane_bytes(self) -> int:
        """Under XLA."""
        return self.program.traces(Style.XLA).footprint.seed_bytes

    def split(self, arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The shared arrays, and a lane's own."""
        return [x for i, x in enumerate(arrays) if i not in self.own], [arrays[i] for i in self.own]

    def one_lane(self, shared: Shared, own: Own) -> Outcome:
        common, mine = iter(shared.arrays), dict(zip(self.own, own.arrays, strict=True))
        arrays = [mine[i] if i in mine else next(common) for i in range(len(self.program.shapes))]
        steps = self.program.traces(loops.style.value).steps(arrays, own.seed)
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


class Compiled:
    """One program for all equal plans. Each engine is made when it is first wanted."""

    def __init__(self) -> None:
        self.few_launches = xla.for_gpu(self._one_lane)
        self._on_cpu: choice.Choice | None = None
        self._on_gpus: dict[tuple[choice.Request, Card], OnGpu] = {}
        self._told = {""}

    def wanted_by(self, plan: Plan, shared: Shared, own: Own) -> Self:
        """XLA traces again for each width, and an earlier plan's code may have changed since."""
        self._plan, self._shared = plan, shared
        self._example = Own(
            np.zeros((), np.uint32), [_example(x, own.seed.ndim) for x in own.arrays]
        )
        return self

    def trouble(self, card: Card | None) -> str:
        return (self._cpu() if card is None else self._gpu("auto", card).planned).trouble

    def ready(self, request: choice.Request, card: Card | None) -> choice.Choice:
        if card is None:
            return self._cpu()
        trial = functools.partial(_trial, self._shared, self._example)
        with jax.core.eval_context():  # the trial runs now, even under the caller's jit
            return self._gpu(request, card).proven(trial, contextlib.nullcontext())

    def tell(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            warnings.warn(f"expected_regret {warning}", RunWarning, stacklevel=2)

    def _shapes(self) -> Any:
        given = self._shared, self._example
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), given)

    def _cpu(self) -> choice.Choice:
        if self._on_cpu is None:
            plan, (shared, own) = self._plan, self._shapes()
            trial = plan.program.code and functools.partial(_trial, self._shared, self._example)
            with jax.core.eval_context(), on_host():
                planned = choice.chosen(plan.engine, self._one_lane, shared, own, trial)
            self._on_cpu = choice.loaded(plan.engine, self._one_lane, planned)
        return self._on_cpu

    def _gpu(self, request: choice.Request, card: Card) -> OnGpu:
        if (request, card) not in self._on_gpus:
            plain = self.few_launches, self._plan.lane_bytes
            with jax.core.eval_context():
                lanes = OnGpu(request, self._one_lane, self._shapes(), card, *plain, is_brief=False)
            self._on_gpus[request, card] = lanes
        return self._on_gpus[request, card]

    def _one_lane(self, shared: Shared, own: Own) -> Outcome:
        outcome = self._plan.one_lane(shared, own)
        # A few rounds' regret would hide most errors from the trial of a user's code.
        return outcome if self._plan.program.code else outcome._replace(state=None)


def compiled(plan: Plan, shared: Shared, own: Own) -> Compiled:
    """A user's code is tried on the first lane of these arguments."""
    setting = jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    return _compiled(plan, setting).wanted_by(plan, shared, own)


@functools.lru_cache(maxsize=_KEPT_PROGRAMS)
def _compiled(plan: Plan, generator_setting: bool) -> Compiled:
    return Compiled()


def _example(rows: Array, lane_axes: int) -> np.ndarray:
    """The first lane's value, or if that is traced one that suits a rate and a probability."""
    if batches.is_traced(rows):
        return np.full(rows.shape[lane_axes:], 0.25).astype(rows.dtype)
    return np.asarray(rows[(0,) * lane_axes])


def _trial(shared: Shared, example: Own, lanes: Lanes) -> None:
    seeds = np.arange(_TRIAL_SEEDS, dtype=np.uint32)
    own = Own(seeds, [x[None] for x in example.arrays]).at(np.arange(_TRIAL_SEEDS))
    for horizon in _TRIAL_HORIZONS:
        interruptible(lanes, Shared(shared.arrays, np.int32(horizon), np.True_), own)
