"""Traces a game that holds the user's code, to learn what that code computes today."""

import contextlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.game.play import Carry, Game
from jaxbandits.identity import traces
from jaxbandits.identity.description import digest
from jaxbandits.identity.reach import Reach
from jaxbandits.kernels import careful
from jaxbandits.support import checks

SEED, ROUND = jax.ShapeDtypeStruct((), np.uint32), jax.ShapeDtypeStruct((), np.int32)
DRAWS_IN_INIT = "its init draws random numbers outside JAX"
_RETRACES = 3  # a frozen coin flip still passes one time in eight
_STEADY: set[str] = set()  # the code that has been seen to give the same trace each time

GameOf = Callable[[Sequence[Any]], Game]


class Code(NamedTuple):
    """What a game computes.

    Attributes:
        digest: A hash of the traces of its start, a round and a reading.
        carry: The structure of what a round hands to the next.
        reach: What its callbacks lead to, and any doubts.
    """

    digest: str
    carry: Any
    reach: Reach


def traced(game_of: GameOf, shapes: Sequence[jax.ShapeDtypeStruct], edition: object) -> Code:
    """Raises a `TypeError` for a round that draws from Python or NumPy: such a draw would become a
    constant of the program, the same in every round and seed.
    """
    reach, name = Reach(), f"{game_of(shapes).learner.name}, or its environment,"

    def hashed(reach: Reach, function: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
        """The function is wrapped anew, so that JAX traces it again."""
        jaxpr, shape = jax.make_jaxpr(
            lambda arrays, *rest: function(game_of(arrays), *rest), return_shape=True
        )(shapes, *arguments)
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(shape)]
        return digest([traces.fingerprint(jaxpr, reach), paths]), shape

    with _explained(name), jax.default_matmul_precision("highest"):
        with careful.edition(edition):
            start, carry = hashed(reach, Game.start, SEED)
            generator = _generator()
            round = hashed(reach, one_round, SEED, ROUND, carry)[0]
            frozen, callbacks = generator != _generator(), reach.callbacks.copy()
            reading = hashed(reach, Game.read, ROUND, carry)[0]
        code = digest([start, round, reading, jax.config.jax_threefry_partitionable])  # type: ignore[attr-defined]
        with careful.edition(object()):
            for _ in range(0 if code in _STEADY else _RETRACES):
                if hashed(again := Reach(), Game.start, SEED)[0] != start:
                    reach.doubts.append(DRAWS_IN_INIT)
                frozen |= hashed(again, one_round, SEED, ROUND, carry)[0] != round
                if again.callbacks != callbacks:
                    reach.doubts.append("a callback in it differs from one trace to the next")
    if frozen:
        raise TypeError(f"{name} {checks.FROZEN_DRAW_HINT}")
    if not reach.doubts:
        _STEADY.add(code)
    return Code(code, jax.tree.structure(carry), reach)


def one_round(game: Game, seed: Any, t: Any, carry: Carry) -> Any:
    return game.play(seed, t, carry, game.draw(seed, t))


def _generator() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(f"{name} {checks.TRACED_VALUE_HINT}") from error
