"""Gives each seed of a `FromNumPy` learner its own stream from each generator within its reach."""

import contextlib
import copy
import io
import random
import threading
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits.identity.description import pickled_digest
from jaxbandits.runner import packing
from jaxbandits.runner.packing import SHARED_GENERATORS

_PYTHONS, _NUMPYS = SHARED_GENERATORS["random"], SHARED_GENERATORS["numpy.random"]
_CODE = (type, types.FunctionType, types.ModuleType)
_IN_USE = threading.RLock()


def held_by(value: Any, through_code: bool = False) -> list[Any]:
    """The generators inside an object, as far as pickle can follow it, but for the global two.

    With `through_code`, also those among the globals of the user's classes and functions in it.
    """
    found: dict[int, Any] = {}
    opaque = (np.ndarray, jax.Array, random.SystemRandom, *_CODE * (not through_code))

    class Finder(packing.Pickler):
        def persistent_id(self, one: Any) -> int | None:
            if one is _PYTHONS or one is _NUMPYS or isinstance(one, opaque):
                return 0
            if isinstance(one, random.Random | np.random.BitGenerator | np.random.RandomState):
                found[id(one)] = one
            return 0 if isinstance(one, random.Random | np.random.BitGenerator) else None

        def reducer_override(self, one: Any) -> Any:
            if (reduced := super().reducer_override(one)) is not NotImplemented:
                return reduced
            try:
                reducer = self.dispatch_table.get(type(one), lambda x: x.__reduce_ex__(4))
                return NotImplemented if isinstance(one, _CODE) else reducer(one)
            except Exception:  # such as a lock, or an open file
                return int, ()

    with contextlib.suppress(Exception):
        packing.pack(value, Finder) if through_code else Finder(io.BytesIO(), []).dump(value)
    return list(found.values())


def reseed(generators: Iterable[Any], seed: int) -> None:
    """From the seed and their present states. Seed 0 keeps the streams as they were given."""
    for one in generators if seed else ():
        if isinstance(one, random.Random):
            one.seed(f"{one.random()} {seed}")
        elif isinstance(one, np.random.BitGenerator):
            one.state = type(one)(np.random.SeedSequence([one.random_raw(), seed])).state


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):  # it also keeps a spare normal
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.state


def digest(generator: Any) -> str:
    """Of its present state."""
    return pickled_digest(_state(generator))


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.state = state


@contextlib.contextmanager
def lent(shared: Sequence[Any]) -> Iterator[None]:
    """Inside, `Streams` may use these and the global two. Then they are put back as they were."""
    with _IN_USE:
        every, numpys = [*shared, _PYTHONS, _NUMPYS], np.random.get_bit_generator()
        states = [*map(_state, every)]
        try:
            yield
        finally:
            np.random.set_bit_generator(numpys)
            for generator, state in zip(every, states, strict=True):
                _set_state(generator, state)


class Streams:
    """One seed's states of the generators that all seeds share. `with` puts them in place."""

    def __init__(self, shared: Sequence[Any], seed: int) -> None:
        self._shared = [*shared, _PYTHONS]
        self._states = [*map(_state, shared), random.Random(0).getstate()]
        self._numpys = np.random.PCG64(2**32)  # no seed's `rng`; swapped whole, which is faster
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        with self:
            reseed([*self._shared, self._numpys], seed)

    def digests(self) -> list[str]:
        """Those of the global two."""
        return [digest(self._numpys), pickled_digest(self._states[-1])]

    def __enter__(self) -> None:
        np.random.set_bit_generator(self._numpys)
        for generator, state in zip(self._shared, self._states, strict=True):
            _set_state(generator, state)

    def __exit__(self, *_: Any) -> None:
        self._states = [*map(_state, self._shared)]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Streams":
        twin = copy.copy(self)
        twin._numpys = copy.deepcopy(self._numpys)
        return twin
