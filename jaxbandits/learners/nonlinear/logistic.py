"""Learners for losses that are 1 with probability sigmoid(φᵀθ).

As in `embedding`, φ is an arm's feature vector, or else the context, with a θ for each sub-action.
"""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbandits.kernels import logistic, played, ridge
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.kernels.trees import row
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import bounded_losses
from jaxbandits.learners.base import FeedbackKind, Learner, least_awake
from jaxbandits.learners.linear import embedding
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Estimates(NamedTuple):
    """For each block a square root of V⁻¹, the estimate w, and ECOLog's compensated sum C."""

    roots: Float[Array, "blocks d d"]
    thetas: Float[Array, "blocks d"]
    excess: Float[Array, "blocks 2"]


class _Online(Learner):
    """After each loss it takes a proximal step to a new w, and V grows by sigmoid′(φᵀw) φ φᵀ."""

    feedback: ClassVar[FeedbackKind] = "semi"
    handles_delay: ClassVar[bool | None] = True

    @abc.abstractmethod
    def stepped(self, root: Array, w: Array, x: Array, y: Array) -> tuple[Array, ArrayLike]:
        """The new w, and what is added to C."""

    def resolve(self, problem: Problem) -> Self:
        problem.bounds.typical.require_finite_range(self.name, "Or use CombLinUCB.")
        return self

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return bounded_losses(problem)

    def first(self, problem: Problem, precision: Float[ArrayLike, ""]) -> Estimates:
        fit = embedding.first_fit(problem, precision)
        return Estimates(fit.roots, fit.thetas, jnp.zeros((len(fit.thetas), 2)))

    def update(
        self, problem: Problem, state: Estimates, round: Round, feedback: Feedback
    ) -> Estimates:
        def one_block(root: Array, w: Array, excess: Array, x: Array, y: Array) -> Any:
            w, added = self.stepped(root, w, x, y)
            p = jax.nn.sigmoid(x @ w)
            root = ridge.absorb(root, w, None, jnp.sqrt(p * (1 - p)) * x, p)[0]
            return root, w, compensated_add(excess, jnp.asarray(added))

        def step(held: Any, seen: Any) -> tuple[Any, None]:
            if problem.contexts.per_arm:
                return jax.tree.map(lambda x: x[None], one_block(*row((*held, *seen), 0))), None
            return played.updated(one_block, held, feedback.action, problem.actions.m, *seen), None

        xs, losses = embedding.observations(problem, round, feedback)
        ys = jnp.clip(problem.bounds.to_unit_interval(losses), 0, 1)
        if len(xs) == 1:
            return Estimates(*step((*state,), (xs[0], ys[0]))[0])
        return Estimates(*lax.scan(step, (*state,), (xs, ys))[0])


class ECOLog(_Online):
    """ECOLog (Faury, Abeille, Jun and Calauzènes 2022), without a warm-up.

    With s the sigmoid, ℓ_y the logistic loss of the label y, and V = λI at first:

        w  ← argmin_{‖v‖ ≤ S} ‖v − w‖²_V / 2 + ℓ_y(v)
        w̄  = argmin_{‖v‖ ≤ S} ‖v − w‖²_V / 2 + ℓ_0(v) + ℓ_1(v)
        C += 2 (1 + S) (ℓ_y(w̄) − ℓ_y(w)) − ‖w − w̄‖_V / 2,   V += s′(φᵀw) φ φᵀ
        r² = 2λS² + (1 + S)² (√λ / 2 + 2 ln(2 √(1 + t / 4λ) / δ) / √λ) + C
        A  = argmin_A Σ_k A_k (s(φ_kᵀw) − scale · r ‖φ_k‖_{V⁻¹})

    Without arm features, each sub-action has its own w, V and C. Losses are scaled into [0, 1] by
    the problem's bounds. Ties are broken at random.

    Departures: this is the rule of the authors' program, whose radius is not the paper's. They take
    a few gradient steps towards each minimiser, and here it is found to rounding.

    Args:
        scale: A factor on the confidence radius r. 0 is greedy.
        ridge: λ, which must be positive.
        delta: δ, the probability with which the confidence set may fail.
        norm: S, a bound on ‖θ‖. None takes it from the problem's bounds.
    """

    scale: float
    ridge: float
    delta: float
    norm: Any
    at_most_one: ClassVar[tuple[str, ...]] = ("delta",)

    def __init__(
        self, scale: float = 1.0, ridge: float = 5.0, delta: float = 0.05, norm: float | None = None
    ) -> None:
        self.scale = checks.real_number("scale", scale)
        self.ridge = checks.positive_number("ridge", ridge)
        self.delta = checks.positive_number("delta", delta, 1)
        self.norm = None if norm is None else checks.positive_number("norm", norm)

    def resolve(self, problem: Problem) -> Self:
        if self.norm is None:
            problem.bounds.require_finite_column_norm(self.name, "Or give it a norm.")
        norm = (
            checks.nonzero_or(problem.bounds.column_norm, 1.0) if self.norm is None else self.norm
        )
        return updated(super().resolve(problem), norm=norm)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.001, 1), "ridge": (0.01, 10)}

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Estimates:
        return self.first(problem, self.ridge)

    def radii(self, state: Estimates, t: Int[Array, ""]) -> Float[Array, " blocks"]:
        S, root = self.norm, jnp.sqrt(self.ridge)
        growth = root / 2 + 2 * jnp.log(2 * jnp.sqrt(1 + t / (4 * self.ridge)) / self.delta) / root
        squares = 2 * self.ridge * S**2 + (1 + S) ** 2 * growth + state.excess[:, 0]
        return jnp.sqrt(jnp.maximum(squares, 0))

    def act(self, problem: Problem, state: Estimates, round: Round) -> Decision:
        phi = embedding.vectors(problem, round)
        means = jax.nn.sigmoid(embedding.predictions(phi, state.thetas))
        widths = embedding.widths(embedding.squared_widths(phi, state.roots))
        indices = means - self.scale * self.radii(state, round.t) * widths
        action = least_awake(problem, round, indices + problem.bounds.unit_offset)
        return Decision(action, action)

    def stepped(self, root: Array, w: Array, x: Array, y: Array) -> tuple[Array, ArrayLike]:
        w = logistic.proximal(root, w, x, y, 1, self.norm).point
        neutral, squared_distance = logistic.proximal(root, w, x, 1.0, 2, self.norm)
        gap = logistic.log_loss(x @ neutral, y) - logistic.log_loss(x @ w, y)
        return w, 2 * (1 + self.norm) * gap - jnp.sqrt(squared_distance) / 2


class LogisticTS(_Online):
    """Thompson sampling for logistic losses, by Laplace's approximation (Chapelle and Li 2011).

    With s the sigmoid, ℓ_y the logistic loss of the label y, and w = 0 and V = I / prior² at first:

        A = argmin_A Σ_k A_k s(φ_kᵀθ̃),   θ̃ ~ N(w, scale² V⁻¹)
        w ← argmin_v ‖v − w‖²_V / 2 + ℓ_y(v),   V += s′(φᵀw) φ φᵀ

    Without arm features, each sub-action has its own w and V. Losses are scaled into [0, 1] by the
    problem's bounds. Ties are broken at random.

    Departures: their Algorithm 3 keeps only the diagonal of V, and takes a batch in each step. Here
    V is whole, and a batch is one loss.

    Args:
        scale: A factor on the standard deviation of the draw. 0 is greedy.
        prior: The prior standard deviation of each entry of θ. None means S/√d for the problem's
            bound S on ‖θ‖, but at least 1.
    """

    scale: float
    prior: Any

    def __init__(self, scale: float = 1.0, prior: float | None = None) -> None:
        self.scale = checks.real_number("scale", scale)
        self.prior = None if prior is None else checks.positive_number("prior", prior)

    def resolve(self, problem: Problem) -> Self:
        if (prior := self.prior) is None:
            problem.bounds.require_finite_column_norm(self.name, "Or give it a prior.")
            prior = checks.larger(problem.bounds.column_norm / problem.contexts.d**0.5, 1.0)
        return updated(super().resolve(problem), prior=prior)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        prior = {"prior": (self.prior / 3, 30 * self.prior)}
        return super().search_space(problem) | {"scale": spaces.WIDTH} | prior

    def draws(self, problem: Problem) -> int:
        return 1 + embedding.draws_to_perturb(problem)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Estimates:
        return self.first(problem, self.prior**-2)

    def act(self, problem: Problem, state: Estimates, round: Round) -> Decision:
        logits = embedding.perturbed(problem, round, state, self.scale, round.uniforms[1:])
        # On arms the logits give the same choice, and never round to a tie.
        is_plain = problem.actions.m == 1 and problem.actions.negative_costs
        costs = logits if is_plain else jax.nn.sigmoid(logits) + problem.bounds.unit_offset
        return Decision(least_awake(problem, round, costs))

    def stepped(self, root: Array, w: Array, x: Array, y: Array) -> tuple[Array, ArrayLike]:
        return logistic.proximal(root, w, x, y).point, 0.0
