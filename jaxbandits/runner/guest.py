"""A `FromNumPy` learner: a hash of it, and its objects for one batch, here or in a worker."""

import contextlib
import functools
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.identity import objects, parts
from jaxbandits.identity.reach import Reach
from jaxbandits.learners import FromNumPy
from jaxbandits.problem import Problem
from jaxbandits.runner import generators
from jaxbandits.runner.packing import NotTheSame, packed_or_why_not
from jaxbandits.runner.players import Player, Recipe, Turn, own_copy


class Visit:
    """One batch's recipe, which was `packed` before any batch. It watches what the seeds share."""

    def __init__(self, recipe: Recipe, packed: bytes | str) -> None:
        self.recipe, self._packed = recipe, packed
        self._fingerprints: set[str] = set()
        self.note_shared_data()

    def note_shared_data(self) -> None:
        self._fingerprints.add(objects.fingerprint(self.recipe.learner.make, Reach()))

    def require_independent(
        self, seed: int, turns: Sequence[Turn], actions: Sequence[Float[np.ndarray, " K"]]
    ) -> None:
        """Refuse a class whose seeds have written to shared data, if that changed their play.

        A fresh copy of the class plays the seed again, alone. A second one tells whether the class
        is repeatable at all.
        """
        self.note_shared_data()
        learner, packed = self.recipe.learner, self._packed
        if isinstance(packed, str) or len(self._fingerprints) == 1:
            return

        def alone() -> list[Float[np.ndarray, " K"]]:
            recipe = pickle.loads(packed)
            with generators.lent(recipe.shared):
                return list(map(Player(recipe, seed).play, turns))

        try:
            is_shared = not np.array_equal(first := alone(), actions) and np.array_equal(
                first, alone()
            )
        except Exception:  # the copy lacks something, which says nothing of the original
            return
        if is_shared:
            raise ValueError(
                f"The seeds of {learner.name} are not independent: seed {seed} plays differently "
                "beside the others than alone. It changes something that they all share, such as a "
                "class attribute, a global or a default argument. Create that in __init__."
            )


class Guest:
    """This process plays the user's own objects, and any other a copy."""

    def __init__(self, learner: FromNumPy, problem: Problem) -> None:
        for name, value in learner.parameters.items():
            try:
                own_copy({name: value})
            except Exception as error:
                raise TypeError(
                    f"The parameter {name} of {learner.name} cannot be copied for each seed, nor "
                    f"known to a store ({error}). Make it in the class's __init__."
                ) from error
        self.name, self.reach = learner.name, Reach()
        known = learner, problem if parts.foreign(problem) else None
        self.digest = objects.fingerprint(known, self.reach)
        for clear in self.reach.caches:  # what they hold cannot be read, and may be from old code
            clear()
        copied = set(map(id, generators.held_by(learner.parameters)))
        shared = [one for one in self.reach.generators if id(one) not in copied]
        self._recipe = Recipe(learner, problem, shared)

    def visit(self) -> contextlib.AbstractContextManager[Visit]:
        return contextlib.nullcontext(Visit(self._recipe, self._packed))

    @functools.cached_property
    def _packed(self) -> bytes | str:
        return packed_or_why_not(self._recipe)

    @functools.cached_property
    def _sent(self) -> tuple[Any, ...]:
        looked_up = Reach(modules=self.reach.modules, files=self.reach.files)
        return self._packed, looked_up, looked_up.file_stamps()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copy, self._sent


class _Copy(NamedTuple):
    packed: bytes | str
    reach: Reach
    file_stamps: set[str]

    @contextlib.contextmanager
    def visit(self) -> Iterator[Visit]:
        """Any error may come from the copying, so the sender has to try for itself."""
        if isinstance(self.packed, str):
            raise NotTheSame(self.packed)
        if self.reach.file_stamps() != self.file_stamps:
            raise NotTheSame("a file that it names differs there")
        try:
            yield Visit(pickle.loads(self.packed), self.packed)
        except Exception as error:
            raise NotTheSame(f"{type(error).__name__}: {error}") from error
