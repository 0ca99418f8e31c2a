"""Rewards, as losses."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.contexts.base import regressed_one
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.wrapper import Wrapper
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Gains(Wrapper):
    """Reads the values of `process` as rewards g, so that more is better.

    Learners are shown the loss 1 − g, which keeps rewards in [0, 1] inside [0, 1]. They are shown
    −g where adding 1 would change the problem: if actions differ in size, or if the losses would
    stop being linear, as on arm features or on contexts without a constant direction. Regret is
    the reward forgone in both cases.

    Args:
        process: The loss process whose values are read as rewards.

    Attributes:
        offset: The constant in the loss `offset` − g, which is 1 or 0. It is set when an
            `Environment` takes this process.
    """

    offset: int
    _ones: Float[np.ndarray, "d K"] | None  # the Θ under which every loss is 1

    def __init__(self, process: LossProcess) -> None:
        self.process = checks.instance("process", process, LossProcess, "Bernoulli(click_rates)")
        self.offset, self._ones = 0, None

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        self.process.check(contexts, actions)
        if not actions.negative_costs:
            raise ValueError(
                f"Gains makes costs negative, and this {type(actions).__name__} cannot minimise "
                "those: on a graph with cycles, the route of most reward is NP-hard to find. Give "
                "losses of at least 0, or use routes.acyclic(lengths)."
            )

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        process = self.process.fitted_to(contexts, actions)
        plain = updated(self, process=process, offset=0, _ones=None)
        with jax.ensure_compile_time_eval():
            sizes = {
                float(actions.minimise(jnp.full(actions.K, sign)).sum()) for sign in (1.0, -1.0)
            }
        if len(sizes) > 1:
            return plain
        if type(process).theta is LossProcess.theta:
            return updated(plain, offset=1)
        constant = regressed_one(contexts)
        if contexts.per_arm or constant @ contexts.mean < 1 - 1e-10:
            return plain
        return updated(plain, offset=1, _ones=np.outer(constant, np.ones(actions.K)))

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return self._mirrored(self.process.bounds(contexts, horizon), contexts)

    def public(self) -> Any:
        return self.process.public()

    def _mirrored(self, gains: LossBounds, contexts: Contexts) -> LossBounds:
        usual = gains.usual and self._mirrored(gains.usual, contexts)
        lowest, highest = self.offset - gains.highest, self.offset - gains.lowest
        column, matrix = gains.column_norm, gains.matrix_norm if gains.has_matrix_norm else None
        if self.offset:
            column, matrix = usual.magnitude if usual else checks.larger(-lowest, highest), None
        if self._ones is not None:
            least = contexts.smallest_eigenvalue  # λ‖θ‖² ≤ E[(xᵀθ)²]
            column = column / math.sqrt(least) if least else math.inf
            column = checks.smaller(
                column, gains.column_norm + np.linalg.norm(self._ones[:, 0]).item()
            )
            matrix = column * math.sqrt(self._ones.shape[1])
        noise = gains.noise_scale, gains.heavy_tails, usual
        return LossBounds(lowest, highest, column, matrix, *noise)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"] | None:
        if (theta := self.process.theta(state, t)) is None:
            return None
        return -theta if self._ones is None else self._ones - theta

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return self.offset - self.process.mean(state, t, context)

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        return self.offset - self.process.sample(problem, state, t, context, uniforms)
