"""Optimism about one θ that all sub-actions share: OFUL, and its robust and forgetful forms."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.kernels.linalg import compensated_add, solve_positive_definite
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import light_tails, noise_scale
from jaxbandits.learners.base import FeedbackKind, Learner, least_awake
from jaxbandits.learners.linear import embedding
from jaxbandits.learners.linear.embedding import Fit
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class _Optimistic(Learner):
    scale: float
    ridge: float
    delta: Any
    noise: Any
    norm: Any
    feedback: ClassVar[FeedbackKind] = "semi"
    at_most_one: ClassVar[tuple[str, ...]] = ("delta",)
    handles_delay: ClassVar[bool | None] = True

    def _set(
        self,
        scale: float,
        ridge: float,
        delta: float | None,
        noise: float | None,
        norm: float | None,
    ) -> None:
        self.scale = checks.real_number("scale", scale)
        self.ridge = checks.positive_number("ridge", ridge)
        self.delta = None if delta is None else checks.positive_number("delta", delta, 1)
        self.noise = None if noise is None else checks.real_number("noise", noise)
        self.norm = None if norm is None else checks.real_number("norm", norm)

    def resolve(self, problem: Problem) -> Self:
        return updated(
            self,
            delta=1 / max(problem.horizon, 2) if self.delta is None else self.delta,
            noise=noise_scale(problem, self.noise, f"{self.name} a noise"),
            norm=embedding.theta_norm(problem, self.norm, f"{self.name} a norm"),
        )

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.003, 1)} | spaces.ridge(problem)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return light_tails(problem)

    def draws(self, problem: Problem) -> int:
        return 1

    def radius(self, problem: Problem, seen: Float[Array, ""]) -> Float[Array, ""]:
        """β after so many observations, before `scale`."""
        D = embedding.dimension(problem)
        growth = D * jnp.log1p(seen * problem.contexts.max_norm**2 / (self.ridge * D))
        spread = jnp.sqrt(growth - 2 * jnp.log(self.delta))
        return self.norm * jnp.sqrt(self.ridge) + self.noise * spread

    def _choice(
        self,
        problem: Problem,
        round: Round,
        seen: Float[Array, " 2"],
        means: Float[Array, " K"],
        squared_widths: Float[Array, " K"],
    ) -> Decision:
        bonus = self.scale * self.radius(problem, seen[0]) * embedding.widths(squared_widths)
        action = least_awake(problem, round, means - bonus)
        return Decision(action, action)

    def trace(
        self, problem: Problem, state: Any, t: Int[Array, ""]
    ) -> dict[str, Float[ArrayLike, ""]]:
        return {"radius": self.scale * self.radius(problem, state.seen[0])}


class _Recursive(_Optimistic):
    def init(self, problem: Problem, key: PRNGKeyArray) -> Fit:
        return embedding.first_fit(problem, self.ridge)._replace(kept=embedding.first_kept(problem))

    def revision(self, problem: Problem) -> int:
        return 2 + embedding.keeps(problem)

    def act(self, problem: Problem, state: Fit, round: Round) -> Decision:
        means, squared_widths, _ = embedding.estimates(embedding.vectors(problem, round), state)
        return self._choice(problem, round, state.seen, means, squared_widths)


class CombLinUCB(_Recursive):
    """CombLinUCB (Wen, Kveton and Ashkan 2015), for losses. With m = 1 it is OFUL.

    Over the n sub-actions played so far, with φ in R^D, ‖φ‖ ≤ L and λ the `ridge`:

        V = λI + Σ φ φᵀ,   θ̂ = V⁻¹ Σ φ ℓ
        A = argmin_A Σ_k A_k (φ_kᵀθ̂ − scale · β √(φ_kᵀV⁻¹φ_k))
        β = S √λ + σ √(2 ln(1/δ) + D ln(1 + nL²/(λD)))

    Without arm features, φ_k holds the context in the k-th of K blocks. Ties are broken at random.

    Departures: Wen et al.'s radius is this β for σ = 1, but a constant, with n = mT and δ = 1/(mT).
    Here it grows with n, as in Abbasi-Yadkori, Pál and Szepesvári (2011).

    Args:
        scale: A factor on the confidence radius β. 0 is greedy.
        ridge: λ, the regularisation of the ridge regression, which must be positive.
        delta: δ, the probability with which the confidence set may fail. None means 1/T.
        noise: σ, the sub-Gaussian scale of the noise. None takes it from the problem's bounds.
        norm: S, a bound on ‖θ‖. None takes it from the problem's bounds.
    """

    def __init__(
        self,
        scale: float = 1.0,
        ridge: float = 1.0,
        delta: float | None = None,
        noise: float | None = None,
        norm: float | None = None,
    ) -> None:
        self._set(scale, ridge, delta, noise, norm)

    def update(self, problem: Problem, state: Fit, round: Round, feedback: Feedback) -> Fit:
        return embedding.absorbed(problem, state, round, feedback)


class CWOFUL(_Recursive):
    """CW-OFUL (He, Zhou, Zhang and Gu 2022): `CombLinUCB`, trusting an uncertain φ less.

    With C the corruption `budget`, a bound on the summed changes to the losses played:

        w = min(1, α / √(φᵀV⁻¹φ)),   V += w φ φᵀ,   θ̂ = V⁻¹ Σ w φ ℓ
        α = (σ √D + S √λ) / C,       β is that of CombLinUCB, plus αC

    With `budget=0` it is CombLinUCB.

    Departures: the paper has m = 1, and here an action's sub-actions are weighted one after
    another. β grows with the observations, where the paper fixes it for the horizon.

    Args:
        budget: C, a bound on the total corruption. None means √T, for when it is not known.
        scale: A factor on the confidence radius β. 0 is greedy.
        ridge: λ, the regularisation of the ridge regression, which must be positive.
        delta: δ, the probability with which the confidence set may fail. None means 1/T.
        noise: σ, the sub-Gaussian scale of the noise. None takes it from the problem's bounds.
        norm: S, a bound on ‖θ‖. None takes it from the problem's bounds.
    """

    budget: Any

    def __init__(
        self,
        budget: float | None = None,
        scale: float = 1.0,
        ridge: float = 1.0,
        delta: float | None = None,
        noise: float | None = None,
        norm: float | None = None,
    ) -> None:
        self.budget = None if budget is None else checks.real_number("budget", budget)
        self._set(scale, ridge, delta, noise, norm)

    def resolve(self, problem: Problem) -> Self:
        budget = math.sqrt(problem.horizon) if self.budget is None else self.budget
        return updated(super().resolve(problem), budget=budget)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"budget": (1, problem.horizon / 10 + 10)}

    def _allowance(self, problem: Problem) -> Float[Array, ""]:
        """αC."""
        return self.noise * embedding.dimension(problem) ** 0.5 + self.norm * jnp.sqrt(self.ridge)

    def radius(self, problem: Problem, seen: Float[Array, ""]) -> Float[Array, ""]:
        return super().radius(problem, seen) + (self.budget > 0) * self._allowance(problem)

    def update(self, problem: Problem, state: Fit, round: Round, feedback: Feedback) -> Fit:
        def weight(width: Float[Array, ""]) -> Float[Array, ""]:
            allowed, exposed = self._allowance(problem), self.budget * width
            return jnp.where(exposed > allowed, allowed / exposed, 1)

        return embedding.absorbed(problem, state, round, feedback, weight)


def _least_ridge(diagonal: Any, precision: Any) -> Any:
    """Below this, rounding could leave a sum of φ φᵀ plus the ridge singular."""
    return 16 * float(jnp.finfo(precision).eps) * diagonal


class Discounted(NamedTuple):
    """Compensated sums: V − λI, W − λI, b and n."""

    once: Float[Array, "2 blocks d d"]
    twice: Float[Array, "2 blocks d d"]
    targets: Float[Array, "2 blocks d"]
    seen: Float[Array, " 2"]


class DiscountedLinUCB(_Optimistic):
    """D-LinUCB (Russac, Vernade and Cappé 2019): `CombLinUCB`, forgetting at the `discount` g.

    V and W start at λI. In each round, with the sums over the sub-actions played:

        V ← g V + Σ φ φᵀ + (1 − g) λI,     b ← g b + Σ φ ℓ,   θ̂ = V⁻¹ b
        W ← g² W + Σ φ φᵀ + (1 − g²) λI,   n ← g² n + |A|

    The width of φ is √(φᵀV⁻¹WV⁻¹φ), and β is CombLinUCB's for this n. It remembers about 1/(1 − g)
    rounds. If θ moves by B in all, the paper tunes g = 1 − (B/(DT))^(2/3).

    Departures: the paper has m = 1. W is the paper's; the authors' program puts the new V in place
    of the old W, which explores more. On the diagonal, λ is at least 16 rounding errors.

    Args:
        discount: g, the factor in (0, 1] by which past observations are discounted in each round.
        scale: A factor on the confidence radius β. 0 is greedy.
        ridge: λ, the regularisation of the ridge regression, which must be positive.
        delta: δ, the probability with which the confidence set may fail. None means 1/T.
        noise: σ, the sub-Gaussian scale of the noise. None takes it from the problem's bounds.
        norm: S, a bound on ‖θ‖. None takes it from the problem's bounds.
    """

    discount: float
    at_most_one: ClassVar[tuple[str, ...]] = ("discount", "delta")

    def __init__(
        self,
        discount: float = 0.99,
        scale: float = 1.0,
        ridge: float = 1.0,
        delta: float | None = None,
        noise: float | None = None,
        norm: float | None = None,
    ) -> None:
        self.discount = checks.positive_number("discount", discount, 1)
        self._set(scale, ridge, delta, noise, norm)

    def _swamps_ridge(self, problem: Problem, precision: type) -> bool:
        if isinstance(self.discount, jax.core.Tracer) or isinstance(self.ridge, jax.core.Tracer):
            return False
        memory = min(problem.horizon, 1 / max(1 - self.discount, 1e-30))
        diagonal = memory * problem.actions.m * problem.contexts.max_norm**2
        return _least_ridge(diagonal, precision) > self.ridge

    def needs_float64(self, problem: Problem) -> bool:
        return self._swamps_ridge(problem, np.float32)

    def resolve(self, problem: Problem) -> Self:
        if self._swamps_ridge(problem, np.float64):
            raise ValueError(
                f"Beside features of norm {problem.contexts.max_norm:.3g}, a ridge of "
                f"{self.ridge:g} is lost in rounding. Scale the features down, or raise ridge."
            )
        return super().resolve(problem)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {
            "discount": (0.9, 1 - 0.3 / (problem.horizon + 100))
        }

    def init(self, problem: Problem, key: PRNGKeyArray) -> Discounted:
        shape = 2, embedding.blocks(problem), problem.contexts.d
        matrices = jnp.zeros((*shape, problem.contexts.d))
        return Discounted(matrices, matrices, jnp.zeros(shape), jnp.zeros(2))

    def act(self, problem: Problem, state: Discounted, round: Round) -> Decision:
        identity, phi = jnp.eye(problem.contexts.d), embedding.vectors(problem, round)
        V, W = (
            sums[0] + identity * jnp.maximum(self.ridge, _least_ridge(sums[0], sums.dtype))
            for sums in (state.once, state.twice)
        )
        if phi.shape[1] > problem.contexts.d:
            solved = phi @ jax.vmap(solve_positive_definite, (0, None))(V, identity)
        else:
            solved = jax.vmap(solve_positive_definite)(V, phi.mT).mT
        squares = jnp.maximum((solved @ W * solved).sum(2).ravel(), 0)
        means = embedding.predictions(solved, state.targets[0])
        return self._choice(problem, round, state.seen, means, squares)

    def update(
        self, problem: Problem, state: Discounted, round: Round, feedback: Feedback
    ) -> Discounted:
        xs, ys = embedding.observations(problem, round, feedback)
        outer = jnp.einsum("sbi,sbj->bij", xs, xs)
        terms = outer, outer, jnp.einsum("sbi,sb->bi", xs, ys), feedback.action.sum()
        once = 1 - self.discount
        twice = once * (1 + self.discount)
        return Discounted._make(
            compensated_add(total, term - lost * total[0])
            for total, term, lost in zip(state, terms, (once, twice, once, twice), strict=True)
        )
