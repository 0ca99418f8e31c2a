"""Chooses an engine for a function, and holds the kernel to JAX's own answers before it is used."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, Literal, NamedTuple, get_args

import jax
import numpy as np
from jax.extend import core

from jaxbandits.engine import llvm, stepwise, xla
from jaxbandits.engine.base import DeviceFailure, Lanes, OneLane, Unsupported
from jaxbandits.engine.llvm import cache
from jaxbandits.identity.description import digest
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.support import checks

Request = Literal["auto", "kernel", "xla"]

Trial = Callable[[Lanes], Any]
"""Makes a few short calls with a few lanes. The first should hold no choice that a tie can flip."""

_TOO_MANY_FOR_TIES, _NUDGES = 4, 3
_RELATIVE, _OF_THE_LARGEST, _ABSOLUTE = 2e-3, 2e-4, 1e-5


class Mismatch(ValueError):
    """A kernel's results are not JAX's."""


class Choice(NamedTuple):
    """The engine, the function compiled by it, and what went wrong with the kernel, if anything."""

    engine: Literal["kernel", "xla"]
    lanes: Lanes
    fallback: str = ""


def checked(engine: Any) -> Request:
    return checks.one_of("engine", engine, get_args(Request))


def warning(fallback: str) -> str:
    """What follows the name of that which wanted the kernel, if it fell back to XLA."""
    return fallback and (
        f'runs on XLA, which is usually slower. {fallback} With engine="xla", there is no such '
        "warning."
    )


def tries_kernel(engine: Request) -> bool:
    return engine != "xla"


def chosen(
    engine: Request, function: OneLane, shared: Any, own: Any, trial: Trial | None = None
) -> Choice:
    """For the CPU. `shared` and `own` are the shapes of one lane's arguments.

    With a `trial`, a kernel must agree with JAX on its calls, once on each machine. If it does not,
    or cannot be made, "auto" gives XLA and the reason, and "kernel" raises it.
    """
    try:
        if tries_kernel(engine):
            fast = llvm.compiled(function, shared, own)
            if engine == "kernel" or fast.beats_xla:
                if trial is not None:
                    require_agreement([fast.digest], fast, function, (shared, own), trial)
                return Choice("kernel", fast)
    except Exception as error:
        return Choice("xla", xla.compiled(function), fallback_reason(engine, error))
    return Choice("xla", xla.compiled(function))


def loaded(engine: Request, function: OneLane, planned: Choice) -> Choice:
    """What was `chosen`, once a kernel is machine code in this process. It falls back likewise."""
    try:
        if isinstance(planned.lanes, llvm.Kernel):
            planned.lanes.load()
    except Exception as error:
        return Choice("xla", xla.compiled(function), fallback_reason(engine, error))
    return planned


def add_layout_for_few(
    kernel: llvm.Kernel, function: OneLane, shapes: tuple[Any, Any], trial: Trial | None
) -> None:
    """It is held to the same `trial`. If it fails that or a limit, the usual layout serves."""
    with contextlib.suppress(Unsupported, Mismatch):
        few = kernel.in_layout(llvm.Layout.IN_ORDER)
        if trial is not None:
            require_agreement([few.interface.digest], few, function, shapes, trial)
        kernel.for_few = few


def fallback_reason(engine: Request, error: Exception) -> str:
    """Why XLA takes the kernel's place. If the kernel was asked for by name, it raises `error`."""
    if engine == "kernel" or isinstance(error, CancelledError):
        raise error
    if isinstance(error, Unsupported | Mismatch | DeviceFailure):
        return str(error)
    cause = f"{type(error).__name__}: {error}".strip().rstrip(".")
    return f"The kernel could not be built or loaded ({cause})."


def require_agreement(
    key: list[str], fast: Lanes, function: OneLane, shapes: tuple[Any, Any], trial: Trial
) -> None:
    """Raises `Mismatch` unless JAX on the CPU gives what `fast` does. A pass is kept on disk."""
    check = functools.partial(_check, fast, function, shapes, trial)
    cache.fetched(digest(["agrees with JAX", *key]), check)


def _check(fast: Lanes, function: OneLane, shapes: tuple[Any, Any], trial: Trial) -> bytes:
    """One lane of each call is compared, and all of them only if one of those differs."""
    calls = []

    def recorded(shared: Any, own: Any) -> Any:
        calls.append((shared, own, fast(shared, own)))
        return calls[-1][-1]

    trial(recorded)
    with llvm.tracing():
        traced = jax.make_jaxpr(function)(*shapes)
    count = jax.tree.leaves(calls[0][-1])[0].shape[-1]

    def by_jax(arguments: list[Any]) -> list[np.ndarray]:
        with on_host():
            return [*map(np.asarray, interruptible(stepwise.evaluated, traced, arguments))]

    @functools.cache
    def difference(call: int, lane: int) -> tuple[int, str, float, float] | None:
        shared, own, results = calls[call]
        own, results = jax.tree.map(lambda x: np.asarray(x)[..., lane], (own, results))
        expected = by_jax(arguments := jax.tree.leaves((shared, own)))
        nudged = functools.cache(lambda seed: by_jax(_nudged(arguments, seed)))
        for i, (path, given) in enumerate(jax.tree.leaves_with_path(results)):
            if (wrong := ~_agree(given, right := expected[i])).any():
                # Where eigenvalues repeat, rounding picks their vectors, and JAX has no one answer.
                others = (
                    nudged(seed)[i] for seed in range(_NUDGES * _has_eigenvectors(traced.jaxpr))
                )
                if all(_agree(other, right).all() for other in others):
                    name = jax.tree_util.keystr(path, simple=True, separator=".")
                    return call, name, given[wrong][0].item(), right[wrong][0].item()
        return None

    if any(difference(call, call % count) for call in range(len(calls))):
        found = [difference(call, lane) for call in range(len(calls)) for lane in range(count)]
        # Lanes that all do the same meet the same tie, so they count once.
        distinct = {repr(one): one for one in found if one}
        wrong = sum(map(bool, found))
        if all(found[:count]) or len(distinct) >= _TOO_MANY_FOR_TIES or wrong > 2 * count:
            _, name, given, right = next(iter(distinct.values()))
            raise Mismatch(
                f"The kernel disagrees with JAX in {wrong} of {len(found)} samples, first in "
                f"{name}: {given:g} against {right:g}. Unless the code magnifies rounding errors, "
                "this is a bug in jaxbandits: please report it."
            )
    return b"passed"


def _has_eigenvectors(jaxpr: core.Jaxpr) -> bool:
    return any(
        eqn.primitive.name in ("eigh", "svd")
        or any(map(_has_eigenvectors, core.jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )


def _nudged(arrays: list[Any], seed: int) -> list[Any]:
    """The floats among them, each off by a few rounding errors."""
    rng = np.random.default_rng(seed)

    def one(x: np.ndarray) -> np.ndarray:
        return (x * (1 + np.finfo(x.dtype).eps * rng.integers(-4, 5, x.shape))).astype(x.dtype)

    return [one(x) if x.dtype.kind == "f" else x for x in map(np.asarray, arrays)]


def _agree(given: np.ndarray, right: np.ndarray) -> np.ndarray:
    if right.dtype.kind != "f":
        return given == right
    largest = np.abs(right).max(initial=0, where=np.isfinite(right))
    absolute = _ABSOLUTE + _OF_THE_LARGEST * largest
    return np.isclose(given, right, _RELATIVE, absolute, equal_nan=True)
