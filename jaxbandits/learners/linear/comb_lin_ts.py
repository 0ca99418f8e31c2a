"""CombLinTS: Thompson sampling for one θ that all sub-actions share."""

from typing import Any, ClassVar, Self

from jaxtyping import PRNGKeyArray

from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import light_tails, noise_scale
from jaxbandits.learners.base import FeedbackKind, Learner, least_awake
from jaxbandits.learners.linear import embedding
from jaxbandits.learners.linear.embedding import Fit
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

_LEAST_NOISE = 1e-3  # of the largest loss: with none, V would start singular


class CombLinTS(Learner):
    """CombLinTS (Wen, Kveton and Ashkan 2015), for losses.

    Over the sub-actions played so far, with σ the `noise` and θ ~ N(0, prior² I) at first:

        V = (σ / prior)² I + Σ φ φᵀ,   θ̂ = V⁻¹ Σ φ ℓ
        A = argmin_A Σ_k A_k φ_kᵀθ̃,    θ̃ ~ N(θ̂, σ² V⁻¹)

    Without arm features, φ_k holds the context in the k-th of K blocks. Ties are broken at random.

    Departure: the paper gives no default prior, and its theorem needs one of at least σ.

    Args:
        noise: σ, the standard deviation that the model assumes for the noise. None takes the
            problem's noise scale, but at least a thousandth of the bound on a loss.
        prior: The prior standard deviation of each entry of θ, which the paper calls λ. None means
            S/√D, where S is the problem's bound on ‖θ‖ in R^D.
    """

    noise: Any
    prior: Any
    feedback: ClassVar[FeedbackKind] = "semi"
    handles_delay: ClassVar[bool | None] = True

    revision: ClassVar[int] = 2

    def __init__(self, noise: float | None = None, prior: float | None = None) -> None:
        self.noise = None if noise is None else checks.positive_number("noise", noise)
        self.prior = None if prior is None else checks.positive_number("prior", prior)

    def resolve(self, problem: Problem) -> Self:
        root, prior, noise = embedding.dimension(problem) ** 0.5, self.prior, self.noise
        if prior is None:
            prior = (
                checks.nonzero_or(embedding.theta_norm(problem, None, f"{self.name} a prior"), 1)
                / root
            )
        if noise is None:
            noise = noise_scale(problem, None, f"{self.name} a noise")
            if problem.bounds.has_finite_range:
                noise = checks.larger(noise, _LEAST_NOISE * problem.bounds.magnitude)
            noise = checks.nonzero_or(noise, _LEAST_NOISE)
        return updated(self, noise=noise, prior=prior)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        size = spaces.loss_size(problem)
        prior = {"prior": (self.prior / 30, 3 * self.prior)}
        return super().search_space(problem) | {"noise": (0.01 * size, size)} | prior

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return light_tails(problem)

    def draws(self, problem: Problem) -> int:
        return 1 + embedding.draws_to_perturb(problem)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Fit:
        return embedding.first_fit(problem, (self.noise / self.prior) ** 2)

    def act(self, problem: Problem, state: Fit, round: Round) -> Decision:
        costs = embedding.perturbed(problem, round, state, self.noise, round.uniforms[1:])
        return Decision(least_awake(problem, round, costs))

    def update(self, problem: Problem, state: Fit, round: Round, feedback: Feedback) -> Fit:
        return embedding.absorbed(problem, state, round, feedback)
