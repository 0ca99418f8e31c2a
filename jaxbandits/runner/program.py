"""A game split into what is compiled, its program, and what is only data."""

import dataclasses
import functools
import math
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.extend import core

from jaxbandits import rollout
from jaxbandits.kernels.fusion import tuned_jit
from jaxbandits.rollout import Game
from jaxbandits.runner.packing import pack


@dataclasses.dataclass(frozen=True)
class Program:
    """A game's structure, sizes and dtypes. Games with equal programs share compiled code."""

    structure: Any
    constants: tuple[Any, ...]  # None where an array goes
    shapes: tuple[jax.ShapeDtypeStruct, ...]

    def game(self, arrays: Iterable[Any]) -> Game:
        places = [i for i, leaf in enumerate(self.constants) if leaf is None]
        data = dict(zip(places, arrays, strict=True))
        leaves = [data.get(i, leaf) for i, leaf in enumerate(self.constants)]
        return jax.tree.unflatten(self.structure, leaves)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (pack(self.game(self.shapes)),)


@functools.lru_cache(maxsize=256)
def _unpack(packed: bytes) -> Program:
    # Cached, since a user's function unpickled twice is two functions, and would compile twice.
    return _program(pickle.loads(packed))


def _program(outline: Game) -> Program:
    """From a game whose arrays are replaced by their shapes."""
    leaves, structure = jax.tree.flatten(outline)
    constants = tuple(None if isinstance(leaf, jax.ShapeDtypeStruct) else leaf for leaf in leaves)
    shapes = tuple(leaf for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct))
    return Program(structure, constants, shapes)


def split(game: Game) -> tuple[Program, list[np.ndarray]]:
    """The program, and the game's floats and arrays in the working precision."""
    arrays = []

    def outline(leaf: Any) -> Any:
        if not (isinstance(leaf, float) or eqx.is_array(leaf)):
            return leaf
        arrays.append(_working(leaf))
        return jax.ShapeDtypeStruct(arrays[-1].shape, arrays[-1].dtype)

    return _program(jax.tree.map(outline, game)), arrays


def _working(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    kind = float if array.dtype.kind == "f" else array.dtype
    return array.astype(jax.dtypes.canonicalize_dtype(kind), copy=False)


@functools.partial(jax.jit, static_argnums=0)
def start(program: Program, arrays: list[Any], seeds: Any) -> rollout.Carry:
    return rollout.start(program.game(arrays), seeds)


@functools.partial(tuned_jit, static_argnums=(0, 1))
def advance(program: Program, history_length: int, arrays: list[Any], *arguments: Any) -> Any:
    seeds, carry, stops, used = arguments
    return rollout.advance(program.game(arrays), seeds, carry, stops, used, history_length)


class Footprint(NamedTuple):
    """The size of one seed's round, read from its trace. Rough: it only plans the work.

    Attributes:
        operations: Array entries computed in a round.
        widest: Entries in the largest array that a round computes for one seed.
        carried: Entries in one seed's carry.
    """

    operations: int
    widest: int
    carried: int


@functools.lru_cache(maxsize=256)
def footprint(program: Program) -> Footprint:
    """Traces one round, which also brings out a learner's mistakes before anything compiles."""
    seed, t = jax.ShapeDtypeStruct((), np.uint32), jax.ShapeDtypeStruct((), np.int32)
    carry = jax.eval_shape(lambda arrays, seed: program.game(arrays).start(seed), program.shapes, seed)

    def one_round(arrays: list[Any], seed: Any, t: Any, carry: rollout.Carry) -> Any:
        game = program.game(arrays)
        return game.play(seed, t, carry, game.draw(seed, t))

    sizes = list(_sizes(jax.make_jaxpr(one_round)(program.shapes, seed, t, carry).jaxpr))
    return Footprint(
        operations=sum(size * repeats for size, repeats in sizes),
        widest=max(size for size, _ in sizes),
        carried=sum(leaf.size for leaf in jax.tree.leaves(carry)),
    )


def _sizes(jaxpr: core.Jaxpr, repeats: int = 1) -> Any:
    """The size of each operation's result, and how often a round computes it."""
    for eqn in jaxpr.eqns:
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _sizes(inner, repeats * eqn.params.get("length", 1))
        # A table with one row replaced is not computed anew.
        touched = eqn.invars[1:2] if eqn.primitive.name == "dynamic_update_slice" else eqn.outvars
        yield from ((math.prod(getattr(v.aval, "shape", ())), repeats) for v in touched)
