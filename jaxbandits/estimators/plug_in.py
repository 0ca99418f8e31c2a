"""Covariances from a fresh sample of contexts, and the choice of a default estimator."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxbandits.contexts import FiniteContexts
from jaxbandits.contexts.spanning import EXACT_SHARE, MOST_SAMPLES
from jaxbandits.estimators.base import Estimator, Policy, Resampling
from jaxbandits.estimators.exact import Exact
from jaxbandits.estimators.summed import Statistic, Summed, Support
from jaxbandits.kernels.loops import each
from jaxbandits.problem import Problem, Round
from jaxbandits.support import checks


class PlugIn(Summed):
    """The exact estimator's formulas, on the round's context and `samples` fresh ones.

    With the round's own context among them, the sample's S leaves the estimate unbiased, as long as
    the sample spans R^d. For each of its contexts is as likely to be the round's as any other, so
    given the sample, the estimate's mean is S⁻¹ S Θ.

    A thousandth of the exploration term is exact and not sampled, so that S can always be inverted.

    Args:
        samples: The number of fresh contexts drawn in each round. None means max(64, 16d), or more
            if that is needed to span R^d 99 times in 100.
    """

    samples: int | None

    revision: ClassVar[int] = 2

    def __init__(self, samples: int | None = None) -> None:
        if samples is not None:
            samples = checks.whole_number("samples", samples, 1, MOST_SAMPLES)
        self.samples = samples

    def resolve(self, problem: Problem, theory: Callable[[], Resampling]) -> Self:
        d, needed = problem.contexts.d, problem.contexts.samples_to_span()
        if needed > MOST_SAMPLES:
            raise ValueError(
                f"A feature of these contexts is so rare that even {MOST_SAMPLES:,} samples a "
                "round would miss it, and PlugIn would be biased. Drop it, or list the contexts "
                "with Finite(points, weights), and use estimator=Exact()."
            )
        if self.samples is not None and self.samples < needed:
            raise ValueError(
                f"samples must be at least {needed:,} to span these contexts, whose d is {d}; got "
                f"{self.samples}."
            )
        return type(self)(self.samples or max(64, 16 * d, needed))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"samples": self.samples}

    def support(
        self, problem: Problem, policy: Policy, round: Round, statistic: Statistic
    ) -> Support:
        contexts, count = problem.contexts, self.samples or 0
        xs = jax.vmap(contexts.sample)(round.source.ghosts(count, contexts.draws)).x
        xs, exact = jnp.concatenate([xs, round.context.x[None]]), EXACT_SHARE * policy.gamma
        exploring = statistic(policy.exploration)
        greedy = each(lambda x: statistic(policy.greedy(x)), xs)
        sampled = (1 - policy.gamma) * greedy + (policy.gamma - exact) * exploring
        # Whitened, Σ is the identity, so the d basis vectors carry the exact term.
        return Support(
            jnp.concatenate([xs @ contexts.whitener.T, jnp.eye(contexts.d)]),
            jnp.concatenate([jnp.full(count + 1, 1 / (count + 1)), jnp.full(contexts.d, exact)]),
            jnp.concatenate([sampled, jnp.tile(exploring, (contexts.d, 1))]),
        )


def resolved(
    estimator: Estimator | None, problem: Problem, theory: Callable[[], Resampling]
) -> Estimator:
    """The given estimator, or else the exact one for finite contexts and the plug-in for others.

    Args:
        estimator: The estimator that the learner was given, or None for the default.
        problem: The problem as the estimator sees it, whose contexts must span R^d.
        theory: A function of no arguments that returns the `Resampling` of the learner's theorem.
            Among the built-in estimators, only `MGR` calls it.
    """
    problem.contexts.require_full_rank("An estimator")
    if estimator is None:
        estimator = Exact() if isinstance(problem.contexts, FiniteContexts) else PlugIn()
    return estimator.resolve(problem, theory)
