"""The built-in learners' results, which come with the package. `make league` updates them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.game import fit
from jaxbandits.game.play import Game
from jaxbandits.identity import parts
from jaxbandits.identity.description import describe, digest
from jaxbandits.leagues import playing, rivals
from jaxbandits.leagues.playing import Outcome
from jaxbandits.leagues.suites import POINTS, VERSION, Suite
from jaxbandits.learners import Learner
from jaxbandits.learners.searches import Trials, search
from jaxbandits.results import archive
from jaxbandits.runner.placement import Placement

FOLDER = Path(__file__).parent / "results"


class Shipped(NamedTuple):
    """One suite's. Each field goes by a learner's label, and the first two then by a problem.

    Attributes:
        keys: What each outcome was computed from.
        seconds: The time of a round, on the machine that made the file.
    """

    outcomes: dict[str, dict[str, Outcome]]
    keys: dict[str, dict[str, str]]
    seconds: dict[str, float]


def read(suite: Suite) -> Shipped:
    about, arrays = archive.read_arrays(FOLDER / f"{suite.name}.npz")
    outcomes = {
        label: {name: Outcome(arrays.get(f"{label}/{name}"), *rest) for name, rest in own.items()}
        for label, own in about["outcomes"].items()
    }
    return Shipped(outcomes, about["keys"], about["seconds"])


def _write(suite: Suite, shipped: Shipped) -> None:
    arrays = {
        f"{label}/{name}": one.finals.astype(np.float32)
        for label, own in shipped.outcomes.items()
        for name, one in own.items()
        if one.finals is not None
    }
    rest = {k: {name: one[1:] for name, one in own.items()} for k, own in shipped.outcomes.items()}
    about = shipped._asdict() | {"outcomes": rest}
    archive.write_arrays(FOLDER / f"{suite.name}.npz", about, arrays, compressed=True)


def key(learner: Learner, suite: Suite, name: str) -> str:
    """Of the rules, the problem, the learner, its first settings, and the revisions of them all."""
    env, horizon, metric = suite.problems[name]
    problem = env.problem(horizon)
    arrays = (x for x in jax.tree.leaves(env) if isinstance(x, np.ndarray | float | int))
    pieces: list[object] = [VERSION, POINTS, suite.search_seeds, suite.seeds, horizon, metric]
    pieces += [type(env.losses).__name__, list(map(_size, arrays))]
    pieces += [describe(learner)]
    with contextlib.suppress(ValueError):  # if it cannot play there
        fit.require("", learner, env)
        points = [point for point, _ in Trials(search(learner, POINTS), problem).first()]
        game = Game(env, problem, learner.resolve(problem))
        pieces += [[f"{x:.3g}" for one in points for x in one.values()], parts.corrections(game)]
    return digest(pieces)


def _size(array: Any) -> str:
    """The same on every machine, whose last digits and choice of eigenvectors may differ.

    The factor π keeps round numbers away from the ties of rounding.
    """
    return f"{round(np.pi * np.square(array, dtype=float).sum(), 9):.4g}"


def stale(suite: Suite, shipped: Shipped) -> Iterator[tuple[str, dict[str, str]]]:
    """Each learner that lacks a current outcome, with the new keys of those problems."""
    for label, learner in rivals.of(suite).items():
        keys = {name: key(learner, suite, name) for name in suite.problems}
        if new := {k: x for k, x in keys.items() if x != shipped.keys.get(label, {}).get(k)}:
            yield label, new


def update(suite: Suite) -> Iterator[str]:
    """Compute what is stale, and time every learner again. It yields the stale labels."""
    try:
        shipped = read(suite)
    except FileNotFoundError:
        shipped = Shipped({}, {}, {})
    learners = rivals.of(suite)
    for label, keys in stale(suite, shipped):
        yield label
        found = playing.play(learners[label], suite, keys, Placement(progress=False, device="cpu"))
        shipped.outcomes.setdefault(label, {}).update(found)
        shipped.keys.setdefault(label, {}).update(keys)
        _write(suite, shipped)
    current = Shipped({}, {}, {})
    for label, learner in learners.items():
        own = current.outcomes[label] = {k: shipped.outcomes[label][k] for k in suite.problems}
        current.keys[label] = {k: shipped.keys[label][k] for k in suite.problems}
        if played := [name for name, one in own.items() if one.finals is not None]:
            current.seconds[label] = playing.seconds_a_round(learner, suite.problems[played[0]])
    _write(suite, current)
