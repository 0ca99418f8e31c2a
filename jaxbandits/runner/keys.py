"""The key under which a store keeps a run: a hash of all that its numbers depend on, but seeds."""

import hashlib
import uuid
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from jaxbandits.game import regret
from jaxbandits.game.play import Game
from jaxbandits.identity import parts
from jaxbandits.identity.description import describe, digest
from jaxbandits.kernels.trees import in_working_precision, is_data
from jaxbandits.learners import Learner
from jaxbandits.runner.setups import Setup


class Keys:
    """For the runs of one study. `conditions` are its environment, precision and what it keeps."""

    def __init__(self, conditions: dict[str, Any], rounds: Int[np.ndarray, " recorded"]) -> None:
        self._described = digest([conditions, rounds.tolist()])
        self._traced = digest([conditions | {"environment": None}, rounds.tolist()])

    def of(self, given: Learner, resolved: Learner, game: Game, setup: Setup) -> str:
        """Stores depend on the key of built-in parts: it must never change but by a `revision`."""
        if setup.untracked:
            return digest(uuid.uuid4().hex)
        code, python = setup.program.code, setup.python_identity()
        in_users_env = game.has_users_env
        pieces: list[Any] = [self._traced if in_users_env else self._described]
        if code is None and not python:
            learner = resolved if parts.user_defined(given) else given
            pieces += [describe(learner), describe(resolved.hyperparameters())]
        if code is not None:
            leaves = jax.tree.leaves(game if in_users_env else game.learner)
            arrays = [in_working_precision(leaf) for leaf in leaves if is_data(leaf)]
            pieces += [code.digest, [hashlib.sha256(x.tobytes()).hexdigest() for x in arrays]]
        pieces += python
        if regret.has_hindsight(game.env, game.problem) and not game.hindsight:
            pieces.append("no hindsight regret")  # so that a run's seeds all have the same metrics
        corrections = parts.corrections(game)
        return digest([*pieces, corrections] if corrections else pieces)
