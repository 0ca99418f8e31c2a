"""Contexts and losses divided by constants."""

import dataclasses
from typing import Any

from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.contexts import ArmFeatures, Context, Contexts, Finite, FiniteContexts, Rows
from jaxbandits.losses.base import LossProcess
from jaxbandits.problem import LossBounds, Problem


def scaled_contexts(contexts: Contexts, divisor: float) -> Contexts:
    if isinstance(contexts, ArmFeatures):
        given = contexts.features
        scaled = scaled_contexts(given, divisor) if isinstance(given, Contexts) else given / divisor
        return ArmFeatures(scaled, contexts.K, contexts.fresh)
    if isinstance(contexts, Rows):
        return Rows(contexts.points / divisor, contexts.replace)
    if isinstance(contexts, FiniteContexts):
        return Finite(contexts.points / divisor, contexts.weights)
    return _ScaledContexts(contexts, divisor)


class _ScaledContexts(Contexts):
    inner: Contexts
    divisor: float

    def __init__(self, inner: Contexts, divisor: float) -> None:
        self.inner, self.divisor = inner, divisor
        moments = inner.mean / divisor, inner.covariance / divisor**2, inner.max_norm / divisor
        self.set_moments("contexts", *moments)

    @property
    def draws(self) -> int:
        return self.inner.draws

    def samples_to_span(self) -> int:
        return self.inner.samples_to_span()

    def require_current(self) -> None:
        self.inner.require_current()

    def sample(self, uniforms: Float[Array, " draws"]) -> Context:
        return Context(self.inner.sample(uniforms).x / self.divisor)

    @property
    def has_several(self) -> bool:
        return getattr(self.inner, "has_several", False)

    def several(self, few: Float[Array, " few"], count: int) -> Float[Array, "count d"]:
        return self.inner.several(few, count) / self.divisor  # type: ignore[attr-defined]


class Scaled(LossProcess):
    """The losses that `inner` gives the unscaled `contexts`, divided by `loss_divisor`."""

    inner: LossProcess
    contexts: Contexts
    context_divisor: float
    loss_divisor: float

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return self.inner.stationary

    @property
    def adaptive(self) -> bool:
        return self.inner.adaptive

    @property
    def is_linear(self) -> bool:
        return self.inner.is_linear

    @property
    def misreports(self) -> bool:  # type: ignore[override]
        return self.inner.misreports

    def _problem(self, problem: Problem) -> Problem:
        return dataclasses.replace(problem, contexts=self.contexts)

    def _context(self, context: Context) -> Context:
        return Context(context.x * self.context_divisor, context.index)

    @property
    def _theta_factor(self) -> float:
        return self.context_divisor / self.loss_divisor

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        old, factor = self.inner.bounds(self.contexts, horizon), self._theta_factor
        losses = old.lowest / self.loss_divisor, old.highest / self.loss_divisor
        norms = old.column_norm * factor, old.matrix_norm * factor if old.has_matrix_norm else None
        return LossBounds(*losses, *norms, old.noise_scale / self.loss_divisor)

    def draws(self, problem: Problem) -> int:
        return self.inner.draws(self._problem(problem))

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return self.inner.init(self._problem(problem), key)

    def instance_of(self, state: Any) -> Any:
        return self.inner.instance_of(state)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"] | None:
        theta = self.inner.theta(state, t)
        return None if theta is None else theta * self._theta_factor

    def mean(self, state: Any, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return self.inner.mean(state, t, self._context(context)) / self.loss_divisor

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        losses = self.inner.sample(
            self._problem(problem), state, t, self._context(context), uniforms
        )
        return losses / self.loss_divisor

    def update(self, state: Any, context: Context, action: Float[Array, " K"]) -> Any:
        return self.inner.update(state, self._context(context), action)

    def uncorrupted(self, horizon: int) -> tuple[LossProcess, float] | None:
        clean = self.inner.uncorrupted(horizon)
        return clean and (dataclasses.replace(self, inner=clean[0]), clean[1] * self._theta_factor)
