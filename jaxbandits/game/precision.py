"""Chooses between float32 and float64 for a run. docs/precision.md states the rule.

A sum of T terms of size M rounds each further term by up to T M / 2²⁴. Where the terms repeat, so
does that error, and it then competes with the gaps between the losses.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxbandits.game import declarations, probes
from jaxbandits.game.environment import Environment
from jaxbandits.identity import parts
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.learners.base import within
from jaxbandits.problem import Problem
from jaxbandits.support import checks

Precision = Literal["auto", "float32", "float64"]

_SAFE_ROUNDS, _SAFE_ROUNDS_FOR_PLAIN_SUMS, _MOST_ROUNDS = 100_000, 10_000, 2**22
_ERROR_OVER_GAP, _ERROR_OVER_GAP_FOR_PLAIN_SUMS = 1.5, 0.1
_LEAST_SPREAD = 1e-4  # of the losses' size: float32 then keeps three digits of a gap
_WORST_CONDITION = 1e5
_SITUATIONS = 64


def checked_precision(precision: Any) -> Precision:
    return checks.one_of("precision", precision, get_args(Precision))


@contextlib.contextmanager
def working_in(x64: bool, *code: Any) -> Iterator[None]:
    """Inside, JAX has that precision, for tracing these parts.

    The user's own `jit` may keep a NumPy array that they read in one precision, and hand it to the
    other. So JAX's caches are cleared on the way in and out, if any part is theirs.
    """
    with contextlib.ExitStack() as stack:
        if x64 != jax.config.values["jax_enable_x64"] and parts.user_defined(code):
            jax.clear_caches()
            stack.callback(jax.clear_caches)
        stack.enter_context(jax.enable_x64(x64))
        yield


class Chooser:
    """For the runs of one environment. It samples the losses only if there is a doubt.

    Losses that are traced are taken to be well scaled, and to have gaps that may be tiny.
    """

    def __init__(self, env: Environment, problem: Problem, wanted: Precision = "auto") -> None:
        self._env, self._problem, self._is_traced = env, problem, checks.is_traced(env)
        is_set = checked_precision(wanted) == "auto" and jnp.result_type(float) == np.float64
        self._wanted = "float64" if is_set else wanted

    def needs_float64(self, learner: Learner) -> bool:
        if self._wanted != "auto":
            return self._wanted == "float64"
        return bool(self._is_beyond_float32(learner))

    def _is_beyond_float32(self, learner: Learner) -> bool:
        problem, horizon = self._problem, self._problem.horizon
        if horizon > _MOST_ROUNDS or self._is_badly_scaled:
            return True
        inverts = any(part.inverts_covariance for part in within(learner))
        if self._is_ill_conditioned and (inverts or parts.user_defined(learner)):
            return True
        if any(part.needs_float64(problem) for part in within(learner)):
            return True
        # The built-in learners compensate their sums, or add random terms. The user's may not.
        sums_plainly = bool(parts.user_defined(learner)) and not isinstance(learner, FromNumPy)
        is_random = not problem.contexts.is_finite or (
            self._env.losses.draws(problem) > 0
            and not checks.holds(problem.bounds.noise_scale == 0)
        )
        safe = _SAFE_ROUNDS_FOR_PLAIN_SUMS if sums_plainly and not is_random else _SAFE_ROUNDS
        if horizon <= safe * min(1, 10 * self._relative_range):
            return False
        allowed = _ERROR_OVER_GAP_FOR_PLAIN_SUMS if sums_plainly else _ERROR_OVER_GAP
        return horizon / 2**24 > allowed * self._relative_gap

    @property
    def _relative_range(self) -> float:
        bounds = self._problem.bounds.typical
        width = bounds.highest - bounds.lowest
        return width / bounds.magnitude if not self._is_traced and 0 < width < math.inf else 1

    @functools.cached_property
    def _is_ill_conditioned(self) -> bool:
        """Whether float32 loses a solve in Σ, if no ridge is added to it."""
        if (contexts := self._env.contexts).per_arm:
            return False
        on_span = contexts.smallest_eigenvalue or np.linalg.norm(contexts.whitener, 2) ** -2
        return bool(contexts.max_norm**2 > _WORST_CONDITION * on_span)

    @functools.cached_property
    def _is_badly_scaled(self) -> bool:
        """Whether float32 loses the gaps, or a ridge of 1, in a single round."""
        contexts, bounds = self._env.contexts, self._problem.bounds.typical
        if contexts.max_norm**2 > _WORST_CONDITION or self._relative_range < _LEAST_SPREAD:
            return True
        if self._is_traced:
            return False
        if math.inf > bounds.magnitude > 1e15 or 0 < bounds.magnitude < 1e-15:  # squares must fit
            return True
        if declarations.has_declared_losses(self._env):  # float32 may have made its means equal
            return np.ptp(self._means, axis=1).max() < _LEAST_SPREAD * np.abs(self._means).max()
        tables = [x for x in jax.tree.leaves(self._env.losses) if isinstance(x, np.ndarray)]
        tables = [x for x in tables if x.dtype.kind == "f" and x.ndim > 1 and x.size]
        return any(0 < np.ptp(x, axis=-1).max() < _LEAST_SPREAD * np.abs(x).max() for x in tables)

    @functools.cached_property
    def _means(self) -> Float[np.ndarray, "situations K"]:
        with checks.explaining_traces(type(self._env.losses).__name__):
            means = probes.mean_losses(self._problem, self._env.losses, _SITUATIONS)
        return np.where(np.isfinite(means), means, 0).astype(float)

    @functools.cached_property
    def _relative_gap(self) -> float:
        """The least difference between two mean losses of one round, over the size of a loss."""
        if not self._env.contexts.is_finite or self._env.log is not None or self._is_traced:
            return 0
        size = self._problem.bounds.typical.magnitude
        size = size if math.isfinite(size) else np.abs(self._means).max()
        gaps = np.diff(np.sort(self._means), axis=1)
        gaps = gaps[gaps > 1e-6 * size]  # not those of rounding
        return gaps.min() / size if len(gaps) else 1
