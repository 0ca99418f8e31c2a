"""A game split into what is compiled, its program, and what is only data."""

import contextlib
import contextvars
import functools
import inspect
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.game import overreading
from jaxbandits.game.play import Carry, Game
from jaxbandits.game.precision import working_in
from jaxbandits.identity import parts
from jaxbandits.kernels import careful
from jaxbandits.kernels.loops import Style
from jaxbandits.kernels.trees import in_working_precision, is_data
from jaxbandits.runner import tracing
from jaxbandits.runner.packing import NotTheSame, packed_or_why_not

_TRACED: contextvars.ContextVar[dict[Any, "Program"]] = contextvars.ContextVar("traced")
_COPIES: contextvars.ContextVar[dict[Any, Any]] = contextvars.ContextVar("copies")
_MOST_OWN_ENTRIES, _MOST_OWN_LOSSES = 8, 4096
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
        edition: For `careful.edition`, so that it compiles the very traces that were hashed.
        x64: Whether it works in float64.
    """

    def __init__(self, outline: Game, is_foreign: bool) -> None:
        self._leaves, self._structure = jax.tree.flatten(outline)
        self.shapes = tuple(filter(_is_shape, self._leaves))
        self.edition = object() if is_foreign else None
        self.x64 = outline.problem.horizon.dtype == np.float64  # type: ignore[attr-defined]
        self._is_own = _own_leaves(outline)
        self._traces = {
            style: tracing.Traces(self.game, self.shapes, self.edition, style, self.x64)
            for style in Style
        }
        self.code = tracing.code_of(self.traces(), outline.learner.name) if is_foreign else None
        if self.code is None:
            self._identity = (self._structure, *self._leaves)
        elif self.code.reach.callbacks or self.code.reach.doubts:
            self._identity = (self.edition,)  # compiled, it holds objects that may change
        else:
            self._identity = (self.code.digest, self.code.carry, self._is_own)
        self._hash = hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    def traces(self, style: Style = Style.KERNEL) -> tracing.Traces:
        return self._traces[style]

    def parted(self, arrays: Sequence[Any]) -> Data:
        pairs = list(zip(arrays, self._is_own, strict=True))
        return Data([x for x, is_own in pairs if not is_own], [x for x, is_own in pairs if is_own])

    def joined(self, data: Data) -> list[Any]:
        shared, own = map(iter, data)
        return [next(own if is_own else shared) for is_own in self._is_own]

    def with_losses(self, data: Data, losses: Sequence[Any]) -> Data:
        """One run's `data`, with other arrays for its loss process."""
        arrays = self.joined(data)
        for place, array in zip(self._places_of_losses, losses, strict=True):
            arrays[place] = array[..., None] if self._is_own[place] else array
        return self.parted(arrays)

    @functools.cached_property
    def _places_of_losses(self) -> list[int]:
        leaves = jax.tree.leaves_with_path(self.game(self.shapes))
        paths = [path for path, leaf in leaves if _is_shape(leaf)]
        return [i for i, path in enumerate(paths) if _is_under(path, "env", "losses")]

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
        return Sent, (self._packed, self.code and self.code.digest)


class Sent(NamedTuple):
    """A program on its way to a worker, or the reason why it could not be packed."""

    packed: bytes | str
    digest: str | None

    def opened(self) -> Program:
        """The copy is traced again, as it may import files that differ from those of the sender."""
        return _opened(self, jax.dtypes.canonicalize_dtype(float))


@functools.lru_cache(maxsize=_MOST_TRACED)
def _opened(sent: Sent, precision: np.dtype) -> Program:
    if isinstance(sent.packed, str):
        raise NotTheSame(sent.packed)
    try:
        program = Program(pickle.loads(sent.packed), sent.digest is not None)
    except Exception as error:
        raise NotTheSame(f"{type(error).__name__}: {error}") from error
    if (program.code and program.code.digest) != sent.digest:
        raise NotTheSame("it computes something else there")
    return program


def _is_shape(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _is_under(path: Sequence[Any], *fields: str) -> bool:
    return tuple(getattr(key, "name", None) for key in path[: len(fields)]) == fields


def _own_leaves(outline: Game) -> tuple[bool, ...]:
    """Which arrays each lane has for itself, so that a grid's points, or a search's candidates,
    can share a batch.
    """

    def is_own(path: Any, leaf: jax.ShapeDtypeStruct) -> bool:
        if path[0].name == "learner":
            return leaf.dtype.kind == "f" and leaf.size <= _MOST_OWN_ENTRIES
        is_of_losses = _is_under(path, "env", "losses") or _is_under(path, "problem", "bounds")
        return outline.own_losses and is_of_losses and leaf.size <= _MOST_OWN_LOSSES

    leaves = jax.tree.leaves_with_path(outline)
    return tuple(is_own(path, leaf) for path, leaf in leaves if _is_shape(leaf))


@functools.lru_cache(maxsize=_MOST_TRACED)
def _first_equal(program: Program) -> Program:
    """It may have traces already."""
    return program


def _converted(leaf: Any) -> Any:
    """`in_working_precision`. A study's runs share one copy of a large table."""
    if not isinstance(leaf, np.ndarray) or leaf.size <= _MOST_OWN_LOSSES:
        return in_working_precision(leaf)
    copies, key = _COPIES.get({}), (id(leaf), jax.dtypes.canonicalize_dtype(float))
    if key not in copies:
        copies[key] = leaf, in_working_precision(leaf)  # with the leaf, whose id then stays its own
    return copies[key][1]


def split(game: Game) -> tuple[Program, list[Any]]:
    """The program, and the game's floats and arrays in the working precision."""
    arrays = []

    def shape(leaf: Any) -> Any:
        if not is_data(leaf):
            return leaf
        arrays.append(array := _converted(leaf))
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    outline = jax.tree.map(shape, game)
    if not (foreign := parts.foreign(game)):
        return _first_equal(Program(outline, False)), arrays
    leaves, structure = jax.tree.flatten(outline)
    by_value = (jax.ShapeDtypeStruct, int, str)
    key = (
        structure,
        *map(id, foreign),
        *((type(leaf), leaf) if isinstance(leaf, by_value) else id(leaf) for leaf in leaves),
    )
    traced = _TRACED.get({})
    with contextlib.suppress(ValueError, TypeError):  # static fields that cannot be compared
        if key in traced:
            return traced[key], arrays
    program = Program(outline, True)
    _require_enough_uniforms(game, program, foreign)
    with contextlib.suppress(ValueError, TypeError):
        traced[key] = program
    return program, arrays


def _require_enough_uniforms(game: Game, program: Program, foreign: list[Any]) -> None:
    """Once for each edition of the code. A slice that was cut short leaves no mark in a trace."""
    methods = (one for kind in foreign if isinstance(kind, type) for one in vars(kind).values())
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
    def under_edition(program: Program, *rest: Any) -> Any:
        with careful.edition(program.edition), jax.default_matmul_precision("highest"):
            return function(program, *rest)

    return careful.jit(under_edition, 1)


def carry_of_one_seed(program: Program) -> Carry:
    return program.traces().start.shapes
