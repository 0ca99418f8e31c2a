"""One seed's object of a `FromNumPy` class."""

import contextlib
import copy
import inspect
import numbers
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbandits.learners import FromNumPy
from jaxbandits.problem import Problem
from jaxbandits.runner import generators
from jaxbandits.runner.packing import SHARED_GENERATORS


class Recipe(NamedTuple):
    """What players are made from. `shared` are the generators among the class's globals."""

    learner: FromNumPy
    problem: Problem
    shared: Sequence[Any]


class Arrival(NamedTuple):
    """The arguments of one call of `update`."""

    x: Any
    action: Any
    loss: Any
    observed: Any
    info: Any


class Turn(NamedTuple):
    """One seed's round: what it was shown, whether it acted, and the feedback that arrived."""

    x: Float[np.ndarray, "*K d"]
    awake: Bool[np.ndarray, " K"]
    acts: bool
    due: list[Arrival]


def own_copy(parameters: dict[str, Any]) -> dict[str, Any]:
    """Modules and the two global generators cannot be copied, and need not be."""
    modules = [one for one in parameters.values() if isinstance(one, types.ModuleType)]
    kept = [*SHARED_GENERATORS.values(), *modules]
    return copy.deepcopy(parameters, {id(one): one for one in kept})


class Player:
    """Its numbers depend on its seed alone. Make and use it inside `generators.lent`."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._learner, self._problem, shared = recipe
        self._shared = shared
        self._is_told_what_is_awake = self._learner.handles_sleep
        self._due: list[Arrival] = []
        asked = inspect.signature(self._learner.make.update).parameters  # type: ignore[attr-defined]
        self._extras = [name for name in ("observed", "info") if name in asked]
        parameters, rng = own_copy(self._learner.parameters), np.random.default_rng(seed)
        generators.reseed(generators.held_by(parameters), seed)
        with generators.lent(shared):  # which each seed must find as they were
            self._streams = generators.Streams(shared, seed)
            with self._streams:
                self._object = self._learner.make(self._problem, rng, **parameters)
            # Its __init__ may have seeded any of them with a constant.
            self._streams.reseed(seed)
        others = {id(rng.bit_generator), *map(id, shared)}
        generators.reseed(
            (x for x in generators.held_by(self._object) if id(x) not in others), seed
        )

    def copy(self) -> "Player":
        problem = self._problem
        fixed = [self._learner, self._shared, problem, problem.contexts, problem.actions]
        kept = [*fixed, *jax.tree.leaves(problem), *SHARED_GENERATORS.values()]
        return copy.deepcopy(self, {id(part): part for part in kept})

    def _vector(self, method: str, choice: Any) -> Float[np.ndarray, " K"]:
        action, K = np.asarray(choice), self._problem.actions.K
        if action.ndim == 0 and action.dtype.kind in "iu" and 0 <= choice < K:
            action = np.arange(K) == choice
        if action.shape != (K,):
            raise TypeError(
                f"{self._learner.name}.{method} must return a 0/1 vector of length K = {K}, or an "
                f"arm's number below K; got {choice!r}."
            )
        return action.astype(float)

    def act(
        self, x: Float[np.ndarray, "*K d"], awake: Bool[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        told = {"available": awake.copy()} if self._is_told_what_is_awake else {}
        with self._streams:
            self._catch_up()
            return self._vector("act", self._object.act(x.copy(), **told))

    def learn(self, due: list[Arrival], can_wait: bool = False) -> bool:
        """It returns whether the learner then stops.

        Swapping the generators costs more than a simple learner, so if the feedback `can_wait`, it
        is learnt just before the next action.
        """
        self._due += due
        if can_wait:
            return False
        with self._streams:
            self._catch_up()
            return self._learner.stops and bool(self._object.stop())

    def _catch_up(self) -> None:
        for one in self._due:
            self._object.update(*one[:3], **{name: getattr(one, name) for name in self._extras})
        self._due = []

    def recommend(self, x: Float[np.ndarray, "*K d"]) -> Float[np.ndarray, " K"]:
        """A copy is asked, so that which rounds are recorded changes no draw."""
        twin = self.copy()
        with twin._streams:
            return self._vector("recommend", twin._object.recommend(x))

    def play(self, turn: Turn) -> Float[np.ndarray, " K"]:
        action = self.act(turn.x, turn.awake) if turn.acts else np.zeros(len(turn.awake))
        self.learn(copy.deepcopy(turn.due))
        return action

    def generator_states(self) -> set[str]:
        shared = set(map(id, self._shared))
        own = [one for one in generators.held_by(self._object) if id(one) not in shared]
        return {*map(generators.digest, own), *self._streams.digests()}

    def state(self) -> dict[str, Float[np.ndarray, "..."]]:
        """The object's attributes that are real numbers, or arrays or lists of them."""
        found = {}
        for name, value in getattr(self._object, "__dict__", {}).items():
            if isinstance(value, numbers.Real | np.generic | np.ndarray | jax.Array | list | tuple):
                with contextlib.suppress(ValueError, TypeError):  # a ragged list, or a key
                    if (array := np.asarray(value)).dtype.kind in "biuf":
                        found[name] = array.astype(float)
        return found


def require_own_streams(players: Sequence[Player]) -> None:
    """Their generators began apart, so two in one state have been seeded with a constant since."""
    states = [player.generator_states() for player in players]
    if len(set().union(*states)) < sum(map(len, states)):
        raise ValueError(
            f"{players[0]._learner.name} seeds a generator with a constant as it plays, so its "
            "seeds draw the same numbers. Draw from the `rng` that its __init__ is given."
        )
