"""The estimators of the papers' listings, which need only samples of the context."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbandits.estimators.base import Estimator, Policy, Resampling
from jaxbandits.kernels import mgr
from jaxbandits.kernels.loops import each
from jaxbandits.problem import Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

BLOCK = 64  # ghost samples drawn at a time
MOST_DRAWS = 2**32 - 2**20  # in one round: they are addressed in 32 bits


class MGR(Estimator):
    """Matrix Geometric Resampling, matrix-free: see `jaxbandits.kernels.mgr`.

    Each round draws M = `steps` ghost contexts and actions from the policy, shared by all columns.
    Once resolved, `bias_bound` is (1 − β λ_min(S))^(M+1) at the least λ_min(S) that exploration
    allows: the largest share of Θ that the estimate's mean can miss.

    Args:
        steps: M, the number of ghost samples in a round. None takes the value from the learner's
            theorem, rounded up.
        beta: The step size β, which must be at most one over the largest norm of a sample. None
            takes the value from the learner's theorem.
    """

    steps: Any
    beta: Any
    bias_bound: Any
    varies: bool

    def __init__(self, steps: int | None = None, beta: float | None = None) -> None:
        self.steps = None if steps is None else checks.whole_number("steps", steps, 0, 2**30)
        self.beta = None if beta is None else checks.positive_number("beta", beta)
        self.bias_bound, self.varies = None, False

    def resolve(self, problem: Problem, theory: Callable[[], Resampling]) -> Self:
        plan = theory()
        beta = plan.beta if self.beta is None else self.beta
        if isinstance(beta, float) and beta * plan.largest_sample > 1 + 1e-9:
            raise ValueError(
                f"beta = {beta:g} is too large for these contexts, and MGR could diverge. It must "
                f"be at most {1 / plan.largest_sample:g}, one over the largest norm of a sample."
            )
        steps = math.ceil(plan.steps) if self.steps is None else int(self.steps)
        if steps > min(2**30, MOST_DRAWS // (problem.contexts.draws + problem.actions.draws)):
            raise ValueError(
                f"MGR would take {steps:,} steps a round, past its limit. Give steps=, or use "
                "PlugIn()."
            )
        bias = None if plan.floor is None else (1 - beta * plan.floor) ** (steps + 1.0)
        if isinstance(bias, jax.core.Tracer):  # only reported, and not worth a gradient
            bias = None
        varies = plan.varies and (self.steps is None or self.varies)
        return updated(
            self, steps=np.asarray(steps, np.int32), beta=beta, bias_bound=bias, varies=varies
        )

    def settings(self) -> dict[str, Any]:
        steps = "by round" if self.varies else int(self.steps)
        bias = {} if self.bias_bound is None else {"bias_bound": float(self.bias_bound)}
        return super().settings() | {"steps": steps, "beta": float(self.beta), **bias}

    def turns(self) -> int:
        return math.ceil(int(self.steps) / BLOCK)

    def cost_warning(self, run: str, rounds: int, duration: str) -> str:
        steps = int(self.steps)
        return (
            f"MGR will draw about {steps:,} ghost samples a round for {run}, and "
            f"{steps * rounds:.1e} in all: roughly {duration} of one CPU core's time. For less, "
            "give MGR(steps=), or use PlugIn() or Exact()."
        )

    def _resample(
        self,
        problem: Problem,
        policy: Policy,
        round: Round,
        kind: mgr.RankOne,
        b: Array,
        weigh: Callable[[Array], Array] = lambda action: action,
    ) -> Array:
        steps = jnp.asarray(policy.steps if self.varies else self.steps)
        split = problem.contexts.draws
        width = split + (policy.draws or problem.actions.draws)

        def ghost(uniforms: Float[Array, " draws"]) -> tuple[Array, Array]:
            x = problem.contexts.sample(uniforms[:split]).x
            return x, weigh(policy(x).sample(uniforms[split:]))

        def block(number: Int[Array, ""], y: Array) -> Array:
            uniforms = round.source.ghosts(BLOCK, width, number)
            counted = number * BLOCK + jnp.arange(BLOCK) < steps
            return kind.resample(each(ghost, uniforms), self.beta, b, y, counted)

        return self.beta * lax.fori_loop(jnp.int32(0), (steps + BLOCK - 1) // BLOCK, block, b)

    def directions(
        self, problem: Problem, policy: Policy, round: Round, chosen: Float[Array, "n K"]
    ) -> Float[Array, "d n"]:
        b = jnp.broadcast_to(round.context.x[:, None], (problem.contexts.d, len(chosen)))
        return self._resample(problem, policy, round, mgr.COLUMNS, b, lambda a: chosen @ a)

    def semi_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        d, K = problem.contexts.d, problem.actions.K
        if problem.actions.m <= 4 * d:
            return super().semi_bandit(problem, policy, round, feedback)
        # For long actions, to pick the played columns out of each ghost costs more than all K do.
        b = jnp.broadcast_to(round.context.x[:, None], (d, K))
        return self._resample(problem, policy, round, mgr.COLUMNS, b) * feedback.loss

    def full_bandit(
        self, problem: Problem, policy: Policy, round: Round, feedback: Feedback
    ) -> Float[Array, "d K"]:
        b = jnp.outer(round.context.x, feedback.action)
        return self._resample(problem, policy, round, mgr.TENSORS, b) * feedback.loss
