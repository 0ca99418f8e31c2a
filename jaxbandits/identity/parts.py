"""The built-in parts, which are known by their names, their arguments and their numbers."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

_PARTS = """
    Game Environment Problem LossBounds RandomDelay
    Arms Explicit Matchings MSets Oracle Paths Product Routes SpanningTrees
    ArmFeatures Ball ClippedSquare Finite MHot Rows Sampler Simplex Sphere TruncatedGaussian
    _ScaledContexts
    Adaptive Bernoulli Corrupted Drifting Function Linear RandomBernoulli Reactive Scaled Sequence
    Gains Gaussian Misreported Shared SharedNoise StudentT Switching Table
    Exact MGR PlugIn
    AdaptiveRealLinExp3 BestPolicy CO2FTRL ComBand CombUCB1 CombinatorialFTRLLC Corral
    DataDependentCorral Epochs Exp3 Exp3Tensor FTRLLC LinTS LinUCB MWULC NCFTRL
    OnePerContext RealLinExp3 Ridge Schedule ScheduleOf Slot TsallisINF Uniform _Zero
    CombLinTS CombLinUCB CWOFUL DiscountedLinUCB RobustLinExp3 SquareCB
    CombTS ContextualFTPL FTPL Hybrid Idle LBINFV CoinFlips Proportional Log Piecewise
"""
_ONCE_CLIPPED = "CombTS", "Exp3", "FTPL", "Hybrid", "LBINFV", "TsallisINF"
NUMERICS = dict.fromkeys(_PARTS.split(), 1) | {
    **dict.fromkeys(["CombUCB1", "LinTS", "LinUCB"], 3),
    **dict.fromkeys(["CombLinTS", "CombLinUCB", "CWOFUL", "Epochs", "SquareCB"], 2),
    **dict.fromkeys(["Log", "PlugIn", "Slot", *_ONCE_CLIPPED], 2),
}
"""Raise a part's number when its results change, so that no store serves the old ones. "Game"
stands for the simulator, and "Slot" for `FromNumPy`. A class not listed is treated as a user's.
"""


def _thompson_can_tie(learner: Any, problem: Any) -> bool:
    points = getattr(problem.contexts, "points", np.ones((1, 1)))
    return learner.scale == 0 or not points.any(1).all()


def _rivals_can_tie(learner: Any, problem: Any) -> bool:
    """They tie only if an epoch never plays its candidate: over 16 rounds, a chance near 2⁻¹⁶."""
    return 2 * np.log(problem.horizon) * learner.corral.constants()[1] < 16


def _can_drift(learner: Any, problem: Any) -> bool:
    return learner._is_long


def _has_unbounded_noise(learner: Any, problem: Any) -> bool:
    return problem.bounds.usual is not None


_ONLY_WHERE = {
    **{(name, 2): _has_unbounded_noise for name in _ONCE_CLIPPED},
    ("Epochs", 2): _rivals_can_tie,
    ("LinTS", 2): _thompson_can_tie,
    ("LinTS", 3): _can_drift,
    ("LinUCB", 3): _can_drift,
}
"""Corrections that leave a part's other runs as they were."""

_SCALARS = (type(None), bool, int, float, str, bytes)
_ARRAYS = (np.ndarray, np.generic, jax.Array, jax.ShapeDtypeStruct)


def is_ours(kind: type) -> bool:
    return kind.__name__ in NUMERICS and _in_package(kind)


def _in_package(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "jaxbandits"


def _nodes(value: Any) -> Iterator[Any]:
    """The parts in `value`, static fields too, and whatever else in it is not plain data."""
    if isinstance(value, eqx.Module):
        yield value
        children: Any = (getattr(value, field.name) for field in dataclasses.fields(value))
    elif type(value) in (tuple, list) or (isinstance(value, tuple) and _in_package(type(value))):
        children = value
    elif type(value) is dict:
        children = [*value, *value.values()]
    else:
        if type(value) not in _SCALARS and not (
            isinstance(value, _ARRAYS) and value.dtype != object
        ):
            yield value
        return
    for child in children:
        if type(child) not in _SCALARS:
            yield from _nodes(child)


def foreign(value: Any) -> list[Any]:
    """The classes, functions and objects in `value` that are neither built in nor plain data."""
    return [
        type(node) if isinstance(node, eqx.Module) else node
        for node in _nodes(value)
        if not is_ours(type(node))
    ]


def corrections(game: Any) -> dict[str, int]:
    """The built-in parts of a game whose numbers have been raised."""
    found = {}
    for part in filter(lambda node: is_ours(type(node)), _nodes(game)):
        name = type(part).__name__
        number = NUMERICS[name]
        while (name, number) in _ONLY_WHERE and not _ONLY_WHERE[name, number](part, game.problem):
            number -= 1
        if number > 1:
            found[name] = number
    return found
