"""Covariances from a fresh sample of contexts, and the choice of a default estimator."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxbandits.contexts import FiniteContexts
from jaxbandits.estimators.base import Estimator, Policy, Resampling
from jaxbandits.estimators.exact import Exact
from jaxbandits.estimators.summed import Statistic, Summed, Support
from jaxbandits.kernels.loops import each
from jaxbandits.problem import Problem, Round
from jaxbandits.support import checks

MOST_SAMPLES = 100_000


class PlugIn(Summed):
    """The exact estimator's formulas, on `samples` fresh contexts a round: max(64, 16d) by default.

    Only the greedy share is sampled: S = (1 − γ) sample mean + γ exact exploration term, which can
    always be inverted. Inverting a sample mean overstates S⁻¹ by a share of about d / samples.
    """

    samples: int | None

    def __init__(self, samples: int | None = None) -> None:
        self.samples = (
            None if samples is None else checks.whole_number("samples", samples, 1, MOST_SAMPLES)
        )

    def resolve(self, problem: Problem, theory: Callable[[], Resampling]) -> Self:
        d = problem.contexts.d
        if self.samples is not None and self.samples < d:
            raise ValueError(
                f"samples must be at least d = {d} to span the contexts, got {self.samples}."
            )
        return type(self)(self.samples or max(64, 16 * d))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"samples": self.samples}

    def support(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Support:
        contexts, count = problem.contexts, self.samples or 0
        xs = jax.vmap(contexts.sample)(round.source.ghosts(count, contexts.draws)).x
        greedy = each(lambda x: statistic(policy.greedy(x)), xs)
        # Whitened, Σ is the identity, so the d basis vectors carry the exploration term exactly.
        exploring = jnp.broadcast_to(statistic(policy.exploration), (contexts.d, greedy.shape[1]))
        weights = [jnp.full(count, (1 - policy.gamma) / count), jnp.full(contexts.d, policy.gamma)]
        return Support(
            jnp.concatenate([xs @ contexts.whitener.T, jnp.eye(contexts.d)]),
            jnp.concatenate(weights),
            jnp.concatenate([greedy, exploring]),
        )


def resolved(
    estimator: Estimator | None, problem: Problem, theory: Callable[[], Resampling]
) -> Estimator:
    """The given estimator, or else the exact one for finite contexts and the plug-in for others."""
    if estimator is None:
        estimator = Exact() if isinstance(problem.contexts, FiniteContexts) else PlugIn()
    return estimator.resolve(problem, theory)
