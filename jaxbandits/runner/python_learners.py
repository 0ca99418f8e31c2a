"""A `FromNumPy` learner: its key, and its objects for one batch, here or in a worker."""

import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.identity import modules
from jaxbandits.identity.description import describe
from jaxbandits.learners import FromNumPy
from jaxbandits.problem import Problem
from jaxbandits.runner import generators
from jaxbandits.runner.packing import NotTheSame, packed_or_why_not, state_digest
from jaxbandits.runner.players import Player, Recipe, Turn, own_copy


class PythonBatch:
    """One batch's recipe, which was `packed` before any batch. It watches what the seeds share."""

    def __init__(self, recipe: Recipe, packed: bytes | str) -> None:
        self.recipe, self._packed = recipe, packed
        self._fingerprints: set[int] = set()
        self.note_shared_data()

    def note_shared_data(self) -> None:
        self._fingerprints.add(hash(packed_or_why_not(self.recipe.learner.make)))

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


class PythonLearner:
    """This process plays the user's own objects, and any other a copy.

    Attributes:
        identity: What a store knows it by. No program can tell all that Python code depends on, so
            the user's `version` stands for the code.
        untracked: Why a store cannot reuse its runs, if it cannot.
    """

    def __init__(self, learner: FromNumPy, problem: Problem) -> None:
        states = {}
        for name, value in learner.parameters.items():
            try:
                own_copy({name: value})
                states[name] = learner.version and state_digest(value)
            except Exception as error:
                raise TypeError(
                    f"The parameter {name} of {learner.name} cannot be copied for each seed, nor "
                    f"known to a store ({error}). Make it in the class's __init__."
                ) from error
        self.identity = [learner.name, learner.version, describe(learner.slot()), states]
        advice = "give FromNumPy a version=, and change it whenever you change the class"
        self.untracked = [] if learner.version else [f"it is plain Python, so {advice}"]
        copied = set(map(id, generators.held_by(learner.parameters)))
        reached = generators.held_by([learner.make, learner.parameters], through_code=True)
        self._recipe = Recipe(learner, problem, [one for one in reached if id(one) not in copied])

    def batch(self) -> contextlib.AbstractContextManager[PythonBatch]:
        return contextlib.nullcontext(PythonBatch(self._recipe, self._packed))

    @functools.cached_property
    def _packed(self) -> bytes | str:
        return packed_or_why_not(self._recipe)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copy, (self._packed, os.getpid())


class _Copy(NamedTuple):
    packed: bytes | str
    sender: int

    @contextlib.contextmanager
    def batch(self) -> Iterator[PythonBatch]:
        """Any error may come from the copying, so the sender has to try for itself."""
        if isinstance(self.packed, str):
            raise NotTheSame(self.packed)
        before = set(sys.modules)
        try:
            yield PythonBatch(pickle.loads(self.packed), self.packed)
        except Exception as error:
            raise NotTheSame(f"{type(error).__name__}: {error}") from error
        finally:
            # A file here may differ from the module that the sender has in memory.
            imported = [x for x in sorted(sys.modules.keys() - before) if modules.is_users_file(x)]
            for name in imported if os.getpid() != self.sender else ():
                del sys.modules[name]
        if imported and os.getpid() != self.sender:
            raise NotTheSame(f"it imports {imported[0]} as it runs, and not at the top of its file")
