"""A game split into what is compiled, its program, and what is only data."""

import contextlib
import contextvars
import functools
import inspect
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.game import overreading
from jaxbandits.game.play import Game
from jaxbandits.game.precision import working_in
from jaxbandits.identity import parts
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.loops import Style
from jaxbandits.kernels.trees import in_working_precision, is_data, path_name
from jaxbandits.metrics import TRACE
from jaxbandits.runner import tracing
from jaxbandits.runner.packing import NotTheSame, packed_or_why_not
from jaxbandits.support import checks

_TRACED: contextvars.ContextVar[dict[Any, "Program"]] = contextvars.ContextVar("traced")
_COPIES: contextvars.ContextVar[dict[Any, Any]] = contextvars.ContextVar("copies")
_MOST_OWN_HYPERPARAMETERS = 8
LARGE_TABLE = 4096  # entries, past which all lanes share an array
_MOST_TRACED = 256
_ENOUGH_UNIFORMS: set[tuple[Any, ...]] = set()


class Data(NamedTuple):
    """A game's arrays: those that all lanes share, and those that each has for itself."""

    shared: list[Any]
    own: list[Any]


class Program:
    """A game with shapes in place of its arrays. Equal programs compile once.

    Built-in parts are compared by their structure, and the user's by their `code`.

    Attributes:
        trace_key: For `safe_jit.trace_key`, so that it compiles the very traces that were hashed.
        paths: The name of each array in the game, such as "learner.eta".
        is_own: Whether each lane of a batch has that array for itself.
        x64: Whether it works in float64.
    """

    def __init__(self, outline: Game, is_users: bool, is_own: tuple[bool, ...]) -> None:
        self._leaves, self._structure = jax.tree.flatten(outline)
        self.shapes = tuple(filter(_is_shape, self._leaves))
        self.trace_key = object() if is_users else None
        self.x64 = outline.problem.horizon.dtype == np.float64  # type: ignore[attr-defined]
        self._traces = {
            style: tracing.Traces(self.game, self.shapes, self.trace_key, style, self.x64)
            for style in Style
        }
        self.code = tracing.code_of(self.traces(), outline.learner.name) if is_users else None
        self._identify(is_own)

    def _identify(self, is_own: tuple[bool, ...]) -> None:
        self.is_own = is_own
        if self.code is None:
            self._identity = (self._structure, is_own, *self._leaves)
        elif self.code.untracked:
            self._identity = (self.trace_key, is_own)  # compiled, it holds objects that may change
        else:
            self._identity = (self.code.digest, self.code.carry, self.is_own)
        self._hash = hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    def owning(self, places: Collection[int]) -> "Program":
        """The same program, in which each lane also has the arrays at these places for itself."""
        other = object.__new__(Program)  # `copy` would pack it for a worker
        vars(other).update(vars(self))
        other._identify(tuple(flag or i in places for i, flag in enumerate(self.is_own)))
        return other

    def traces(self, style: Style = Style.KERNEL) -> tracing.Traces:
        return self._traces[style]

    def parted(self, arrays: Sequence[Any]) -> Data:
        pairs = list(zip(arrays, self.is_own, strict=True))
        return Data([x for x, is_own in pairs if not is_own], [x for x, is_own in pairs if is_own])

    def joined(self, data: Data) -> list[Any]:
        shared, own = map(iter, data)
        return [next(own if is_own else shared) for is_own in self.is_own]

    @functools.cached_property
    def paths(self) -> list[str]:
        leaves = jax.tree.leaves_with_path(self.game(self.shapes))
        return [path_name(path) for path, leaf in leaves if _is_shape(leaf)]

    def scalar_metrics(self, with_traces: bool = False) -> list[str]:
        """The names of the game's metrics that are single numbers."""
        found = [name for name, x in self.traces().read.shapes.items() if not x.shape]
        names = [name.removeprefix(TRACE) for name in found if with_traces or TRACE not in name]
        return [*names, "loss_per_round", *["dynamic_regret"] * ("regret" in names)]

    def game(self, arrays: Iterable[Any]) -> Game:
        places = [i for i, leaf in enumerate(self._leaves) if _is_shape(leaf)]
        data = dict(zip(places, arrays, strict=True))
        leaves = [data.get(i, leaf) for i, leaf in enumerate(self._leaves)]
        return jax.tree.unflatten(self._structure, leaves)

    def in_its_precision(self) -> contextlib.AbstractContextManager[None]:
        return working_in(self.x64, self.game(self.shapes))

    def opened(self) -> "Program":
        return self

    @functools.cached_property
    def _packed(self) -> bytes | str:
        return packed_or_why_not(self.game(self.shapes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Sent, (self._packed, self.code and self.code.digest, self.is_own)


class Sent(NamedTuple):
    """A program on its way to a worker, or the reason why it could not be packed."""

    packed: bytes | str
    digest: str | None
    is_own: tuple[bool, ...]

    def opened(self) -> Program:
        """The copy is traced again, as it may import files that differ from those of the sender."""
        return _opened(self, jax.dtypes.canonicalize_dtype(float))


@functools.lru_cache(maxsize=_MOST_TRACED)
def _opened(sent: Sent, precision: np.dtype) -> Program:
    if isinstance(sent.packed, str):
        raise NotTheSame(sent.packed)
    try:
        program = Program(pickle.loads(sent.packed), sent.digest is not None, sent.is_own)
    except Exception as error:
        raise NotTheSame(f"{type(error).__name__}: {error}") from error
    if (program.code and program.code.digest) != sent.digest:
        raise NotTheSame("it computes something else there")
    return program


def require_metric(programs: Iterable[Program], metric: str, or_trace: bool = False) -> None:
    """Refuse a metric that is a single number in none of the programs."""
    if metric not in (names := [x for one in programs for x in one.scalar_metrics(or_trace)]):
        raise ValueError(
            f"There is no metric {metric!r} here that is a single number. Choose from: "
            f"{', '.join(dict.fromkeys(names))}.{' Traces need traces = true.' * or_trace}"
        )


def _is_shape(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _is_own(path: str, array: Any, varying: Sequence[str]) -> bool:
    """So a grid's points, a search's candidates and a gradient's steps can share a batch."""
    is_hyperparameter = array.dtype.kind == "f" and array.size <= _MOST_OWN_HYPERPARAMETERS
    if path.startswith("learner.") and is_hyperparameter:
        return True
    is_traced = checks.is_traced(array) and not path.startswith("learner.")
    return (is_traced or path.startswith(tuple(varying))) and array.size <= LARGE_TABLE


@functools.lru_cache(maxsize=_MOST_TRACED)
def _first_equal(program: Program) -> Program:
    """It may have traces already."""
    return program


def _converted(leaf: Any) -> Any:
    """`in_working_precision`. A study's runs share one copy of a large table."""
    if not isinstance(leaf, np.ndarray) or leaf.size <= LARGE_TABLE:
        return in_working_precision(leaf)
    copies, key = _COPIES.get({}), (id(leaf), jax.dtypes.canonicalize_dtype(float))
    if key not in copies:
        copies[key] = leaf, in_working_precision(leaf)  # with the leaf, whose id then stays its own
    return copies[key][1]


def split(
    game: Game, varying: Sequence[str] = (), x64: bool | None = None
) -> tuple[Program, list[Any]]:
    """The program, and the game's floats and arrays. Their precision is by default JAX's.

    The arrays under the paths in `varying` may differ between the lanes of a batch.
    """
    arrays, is_own = [], []

    def shape(path: Any, leaf: Any) -> Any:
        if not is_data(leaf):
            return leaf
        arrays.append(array := _converted(leaf))
        is_own.append(_is_own(path_name(path), array, varying))
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    x64 = jax.config.values["jax_enable_x64"] if x64 is None else x64
    with jax.enable_x64(x64):
        outline = jax.tree.map_with_path(shape, game)
    if not (user_defined := parts.user_defined(game)):
        return _first_equal(Program(outline, False, tuple(is_own))), arrays
    leaves, structure = jax.tree.flatten(outline)
    by_value = (jax.ShapeDtypeStruct, int, float, str)
    key = (
        structure,
        *is_own,
        *map(id, user_defined),
        *((type(leaf), leaf) if isinstance(leaf, by_value) else id(leaf) for leaf in leaves),
    )
    traced = _TRACED.get({})
    with contextlib.suppress(ValueError, TypeError):  # static fields that cannot be compared
        if key in traced:
            return traced[key], arrays
    with working_in(x64, game):
        try:
            program = Program(outline, True, tuple(is_own))
        except IndexError:  # as from reading uniforms where there are none
            overreading.require_enough(game)
            raise
        _require_enough_uniforms(game, program, user_defined)
    with contextlib.suppress(ValueError, TypeError):
        traced[key] = program
    return program, arrays


def _require_enough_uniforms(game: Game, program: Program, user_defined: list[Any]) -> None:
    """Once for each version of the code. A slice that was cut short leaves no mark in a trace."""
    methods = (
        one for kind in user_defined if isinstance(kind, type) for one in vars(kind).values()
    )
    key = (
        program.code and program.code.digest,
        *(x.__code__ for x in methods if inspect.isfunction(x)),
    )
    if key not in _ENOUGH_UNIFORMS:
        overreading.require_enough(game)
        _ENOUGH_UNIFORMS.add(key)


@contextlib.contextmanager
def code_unchanged() -> Iterator[None]:
    """Inside, the user can edit nothing: games that differ only in their data are traced once."""
    token, copies = _TRACED.set(_TRACED.get({})), _COPIES.set(_COPIES.get({}))
    try:
        yield
    finally:
        _TRACED.reset(token)
        _COPIES.reset(copies)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` for a function whose first argument is a program."""

    @functools.wraps(function)
    def under_trace_key(program: Program, *rest: Any) -> Any:
        with safe_jit.trace_key(program.trace_key), jax.default_matmul_precision("highest"):
            return function(program, *rest)

    return safe_jit.jit(under_trace_key, 1)
