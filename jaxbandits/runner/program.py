"""A game split into what is compiled, its program, and what is only data."""

import dataclasses
import functools
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxbandits import description, rollout
from jaxbandits.game import Carry, Game
from jaxbandits.kernels.fusion import tuned_jit
from jaxbandits.runner.packing import pack


@dataclasses.dataclass(frozen=True)
class Program:
    """A game's structure, sizes, dtypes and foreign code. Equal programs compile once."""

    structure: Any
    constants: tuple[Any, ...]  # None where an array goes
    shapes: tuple[jax.ShapeDtypeStruct, ...]
    code: str  # so that a function whose globals have changed is traced again

    def game(self, arrays: Iterable[Any]) -> Game:
        places = [i for i, leaf in enumerate(self.constants) if leaf is None]
        data = dict(zip(places, arrays, strict=True))
        leaves = [data.get(i, leaf) for i, leaf in enumerate(self.constants)]
        return jax.tree.unflatten(self.structure, leaves)

    @functools.cached_property
    def _packed(self) -> bytes:
        return pack(self.game(self.shapes))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._packed, self.code)


@functools.lru_cache(maxsize=256)
def _unpack(packed: bytes, code: str) -> Program:
    # Cached, since a user's function unpickled twice is two functions, and would compile twice.
    return _program(pickle.loads(packed), code)


def _program(outline: Game, code: str) -> Program:
    """From a game whose arrays are replaced by their shapes."""
    leaves, structure = jax.tree.flatten(outline)
    constants = tuple(None if isinstance(leaf, jax.ShapeDtypeStruct) else leaf for leaf in leaves)
    shapes = tuple(leaf for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct))
    return Program(structure, constants, shapes, code)


def is_data(leaf: Any) -> bool:
    return isinstance(leaf, float) or eqx.is_array(leaf)


def split(game: Game) -> tuple[Program, list[Any]]:
    """The program, and the game's floats and arrays in the working precision."""
    arrays = []

    def outline(leaf: Any) -> Any:
        if not is_data(leaf):
            return leaf
        array = leaf if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf)
        dtype = jax.dtypes.canonicalize_dtype(float if array.dtype.kind == "f" else array.dtype)
        arrays.append(array.astype(dtype, copy=False))
        return jax.ShapeDtypeStruct(array.shape, dtype)

    return _program(jax.tree.map(outline, game), description.foreign_code(game)[0]), arrays


@functools.partial(jax.jit, static_argnums=0)
def start(program: Program, arrays: list[Any], seeds: Any) -> Carry:
    return rollout.start(program.game(arrays), seeds)


@functools.partial(tuned_jit, static_argnums=(0, 1))
def advance(program: Program, history_length: int, arrays: list[Any], *arguments: Any) -> Any:
    seeds, carry, stops, used = arguments
    return rollout.advance(program.game(arrays), seeds, carry, stops, used, history_length)


def first_carry(program: Program, batch: int) -> Carry:
    """The shapes of a batch's carry."""
    return start.eval_shape(
        program, list(program.shapes), jax.ShapeDtypeStruct((batch,), np.uint32)
    )


Advance = Callable[[Carry, np.ndarray, np.int32], Any]
"""`advance` for one batch: from a carry, the stops and how many are used."""
