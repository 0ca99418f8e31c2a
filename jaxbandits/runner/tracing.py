"""Traces a game once for all purposes, and learns from that what a user's code computes today."""

import dataclasses
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from jaxbandits.engine import llvm
from jaxbandits.game.play import Game
from jaxbandits.game.precision import working_in
from jaxbandits.game.rollout import Steps
from jaxbandits.identity import traces
from jaxbandits.identity.description import digest
from jaxbandits.kernels import branches, loops, safe_jit
from jaxbandits.kernels.loops import Style
from jaxbandits.runner.footprint import Footprint, calls_lapack, footprint
from jaxbandits.support import checks

SEED, ROUND = jax.ShapeDtypeStruct((), np.uint32), jax.ShapeDtypeStruct((), np.int32)
DRAWS_IN_INIT = "its init draws random numbers outside JAX"
_RETRACES = 3  # a frozen coin flip still passes one time in eight
_STEADY: set[str] = set()  # the code that has been seen to give the same trace each time

GameOf = Callable[[Sequence[Any]], Game]


@dataclasses.dataclass(frozen=True)
class Traced:
    """A function as it once was. Calling it adds one operation to a trace, and reads no Python."""

    jaxpr: Any
    shapes: Any

    def __call__(self, *arguments: Any) -> Any:
        results = core.jaxpr_as_fun(self.jaxpr)(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.shapes), results)

    def digest(self, untracked: list[str]) -> str:
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(self.shapes)]
        return digest([traces.fingerprint(self.jaxpr, untracked), paths])


class Traces:
    """A game's start, round and metrics, as functions of its arrays. Each is traced when asked for.

    The engines trace apart, because `kernels.loops` gives them different loops.
    """

    def __init__(
        self, game_of: GameOf, shapes: Sequence[Any], trace_key: object, style: Style, x64: bool
    ) -> None:
        self._game_of, self._shapes = game_of, shapes
        self._trace_key, self._style, self._x64 = trace_key, style, x64
        self.has_users_code = trace_key is not None

    def _traced(self, function: Callable[..., Any], *arguments: Any) -> Traced:
        @jax.jit  # noqa: TID251 (only ever traced)
        def step(arrays: Sequence[Any], *rest: Any) -> Any:
            return function(self._game_of(arrays), *rest)

        with (
            working_in(self._x64, self._game_of(self._shapes)),
            llvm.tracing(),
            loops.style(self._style),
            safe_jit.trace_key(self._trace_key),
        ):
            jaxpr, shapes = jax.make_jaxpr(step, return_shape=True)(self._shapes, *arguments)
            checks.refuse_hidden(jaxpr.consts)
            if self.has_users_code:  # every built-in loop has a cap
                jaxpr = branches.guarded_trace(jaxpr)
        return Traced(safe_jit.detached(jaxpr), shapes)

    @functools.cached_property
    def start(self) -> Traced:
        return self._traced(Game.start, SEED)

    @functools.cached_property
    def round(self) -> Traced:
        return self._traced(Game.play, SEED, ROUND, self.start.shapes)

    @functools.cached_property
    def read(self) -> Traced:
        return self._traced(Game.read, SEED, ROUND, self.start.shapes)

    @functools.cached_property
    def footprint(self) -> Footprint:
        return footprint(self.round.jaxpr.jaxpr)

    @functools.cached_property
    def calls_lapack(self) -> bool:
        return any(calls_lapack(one.jaxpr.jaxpr) for one in (self.start, self.round, self.read))

    def steps(self, arrays: Sequence[Any], seed: Any) -> Steps:
        return Steps(
            functools.partial(self.start, arrays, seed),
            functools.partial(self.round, arrays, seed),
            functools.partial(self.read, arrays, seed),
        )

    def retraced(self, trace_key: object) -> "Traces":
        return Traces(self._game_of, self._shapes, trace_key, self._style, self._x64)


class Code(NamedTuple):
    """What a game computes.

    Attributes:
        digest: A hash of the traces of its start, a round and its metrics.
        carry: The structure of what a round hands to the next.
        untracked: Why the hash may miss a change, if it may.
    """

    digest: str
    carry: Any
    untracked: list[str]


def code_of(first: Traces, learner: str) -> Code:
    """Raises a `TypeError` for a round that draws from Python or NumPy: such a draw would become a
    constant of the program, the same in every round and seed.
    """
    untracked: list[str] = []
    name = f"{learner}, or its environment,"
    with checks.explaining_traces(name):
        start, generator = first.start.digest(untracked), _generator()
        round = first.round.digest(untracked)
        frozen = generator != _generator()
        code, trace_key = digest([start, round, first.read.digest(untracked)]), object()
        for _ in range(0 if code in _STEADY else _RETRACES):
            other = first.retraced(trace_key)
            untracked += [DRAWS_IN_INIT] * (other.start.digest([]) != start)
            frozen |= other.round.digest([]) != round
    if frozen:
        raise TypeError(f"{name} {checks.FROZEN_DRAW_HINT}")
    if DRAWS_IN_INIT not in untracked:
        _STEADY.add(code)
    return Code(code, jax.tree.structure(first.start.shapes), list(dict.fromkeys(untracked)))


def _generator() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002
