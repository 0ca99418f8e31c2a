"""Index learners: each plays the action whose sub-actions have the least summed index."""

import abc
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.kernels import divergences, played, randomness
from jaxbandits.kernels.linalg import compensated_step
from jaxbandits.kernels.trees import row, with_row
from jaxbandits.learners import spaces
from jaxbandits.learners.arms.averages import Averages, spread
from jaxbandits.learners.assumptions import bounded_losses, light_tails
from jaxbandits.learners.base import FeatureUse, FeedbackKind, Learner, least_awake
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated

MOST_REMEMBERED = 10_000_000  # losses in a window
_MOST_DRAWN_TIES = 64  # with more sub-actions, their tie-breaking uniforms derive from one


class IndexLearner(Learner):
    """Until every sub-action has been seen, it plays an action with the most unseen ones."""

    feedback: ClassVar[FeedbackKind] = "semi"
    handles_delay: ClassVar[bool | None] = True
    arm_features: ClassVar[FeatureUse] = "ignored"

    @abc.abstractmethod
    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        """From the mean losses, and their counts, which are at least 1."""

    def ties(self, problem: Problem, round: Round) -> Float[Array, " K"] | None:
        """The tie-breaking uniforms, if they do not derive from the round's first."""
        return None

    def draws(self, problem: Problem) -> int:
        return 1

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any:
        return Averages.empty(problem.actions.K)

    def act(self, problem: Problem, state: Any, round: Round) -> Decision:
        actions, unseen = problem.actions, state.plays == 0
        knows_reach = (
            actions.negative_costs and actions.defines("cover") and actions.offers("cover")
        )
        if knows_reach:
            unseen &= actions.playable()
        indices = self.indices(problem, state.means, jnp.maximum(state.plays, 1), round)
        if problem.sleeping or not knows_reach:  # one may stay unseen, so the indices count too
            costs = jnp.where(unseen, -3 * jnp.abs(indices).sum() - 1, indices)
        else:
            costs = jnp.where(unseen.any(), -1.0 * unseen, indices)
        action = least_awake(problem, round, costs, self.ties(problem, round))
        return Decision(action, action)

    def update(self, problem: Problem, state: Any, round: Round, feedback: Feedback) -> Any:
        return state.after(feedback.action, feedback.loss, problem.actions.m)


class _ForBoundedLosses(IndexLearner):
    def resolve(self, problem: Problem) -> Self:
        otherwise = "Or use UCB or LinUCB, whose radius you choose."
        problem.bounds.typical.require_finite_range(self.name, otherwise)
        return self

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return bounded_losses(problem)


class CombUCB1(_ForBoundedLosses):
    """The algorithm of Kveton, Wen, Ashkan and Szepesvári (2015), for losses scaled into [0, 1].

        A = argmin_A Σ_k A_k (mean_k − scale √(1.5 ln t / n_k))

    Until every sub-action has been seen, it plays an action with the most unseen ones. Ties are
    broken at random. Losses are scaled by the problem's bounds, or under unbounded noise by its
    usual ones, with a warning. On a set that takes no negative costs, an unseen sub-action costs 0.

    Departures: the paper has ln(t − 1) for ln t. Its first phase keeps one observation of each
    sub-action, and here all of that phase's observations are kept.

    Args:
        scale: A factor on the confidence width. 1 is the paper's, and 0 is greedy.
    """

    scale: float

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = checks.real_number("scale", scale)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": spaces.WIDTH}

    def revision(self, problem: Problem) -> int:
        return 3 + (problem.actions.K > _MOST_DRAWN_TIES)

    def draws(self, problem: Problem) -> int:
        return problem.actions.K if problem.actions.K <= _MOST_DRAWN_TIES else 1

    def ties(self, problem: Problem, round: Round) -> Float[Array, " K"] | None:
        return round.uniforms if len(round.uniforms) == problem.actions.K else None

    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        widths = self.scale * jnp.sqrt(1.5 * jnp.log(round.t.astype(float)) / plays)
        bounds = problem.bounds.typical
        return means - (bounds.highest - bounds.lowest) * widths


class KLUCB(_ForBoundedLosses):
    """KL-UCB (Garivier and Cappé 2011), for losses scaled into [0, 1] by the problem's bounds.

    With kl the divergence of two coins, it plays each arm once, and then that of least index:

        index_k = min {q : n_k kl(mean_k, q) ≤ scale (ln t + c ln ln t)}

    On other action sets it minimises the summed indices. Ties are broken at random.

    Departures: ln ln t counts as 0 while it is negative. Under unbounded noise, a scaled mean
    outside [0, 1] keeps its value, and takes the confidence width of the nearer end.

    Args:
        c: The factor on ln ln t. The theorem has 3, and the paper advises 0 in practice.
        scale: A factor on the whole threshold. 1 is the paper's, and 0 is greedy.
    """

    c: float
    scale: float

    def __init__(self, c: float = 0.0, scale: float = 1.0) -> None:
        self.c, self.scale = checks.real_number("c", c), checks.real_number("scale", scale)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.01, 3)}

    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        log_round, bounds = jnp.log(round.t.astype(float)), problem.bounds.typical
        threshold = self.scale * (log_round + self.c * jnp.log(jnp.maximum(log_round, 1)))
        inside = jnp.clip(scaled := bounds.to_unit_interval(means), 0, 1)
        least = divergences.lower_bound("bernoulli", inside, threshold / plays) + (scaled - inside)
        return bounds.lowest + (bounds.highest - bounds.lowest) * least


class _ForSubGaussianNoise(IndexLearner):
    scale: float
    noise: Any

    def __init__(self, scale: float = 1.0, noise: float | None = None) -> None:
        self.scale = checks.real_number("scale", scale)
        self.noise = None if noise is None else checks.real_number("noise", noise)

    def resolve(self, problem: Problem) -> Self:
        return updated(self, noise=spread(problem, self.noise, self.name))

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": spaces.WIDTH}

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return light_tails(problem)

    def width(self, rounds: Int[Array, ""], plays: Int[Array, " n"]) -> Float[Array, " n"]:
        return self.scale * self.noise * jnp.sqrt(2 * jnp.log(rounds.astype(float)) / plays)


class UCB(_ForSubGaussianNoise):
    """UCB for σ-sub-Gaussian noise (Katehakis and Robbins 1995).

    It plays each arm once, and then that of least index:

        index_k = mean_k − scale · σ √(2 ln t / n_k)

    On other action sets it minimises the summed indices. Ties are broken at random. For losses in
    [0, 1], σ is 1/2, and `scale=2` is the UCB1 of Auer, Cesa-Bianchi and Fischer (2002).

    Args:
        scale: A factor on the confidence width. 0 is greedy.
        noise: σ. None takes the problem's, or if the context varies, half the losses' range.
    """

    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        return means - self.width(round.t, plays)


class GaussianTS(_ForSubGaussianNoise):
    """Thompson sampling for Gaussian noise, under a flat prior (Korda, Kaufmann and Munos 2013).

    It plays each arm once, and then that of least draw:

        index_k ~ N(mean_k, scale² σ² / n_k)

    On other action sets it minimises the summed draws. Ties are broken at random.

    Args:
        scale: A factor on the standard deviation of the draws. 0 is greedy.
        noise: σ. None takes the problem's, or if the context varies, half the losses' range.
    """

    def draws(self, problem: Problem) -> int:
        return 1 + randomness.draws_to_expand(problem.actions.K)

    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        normals = randomness.normals(randomness.expanded(round.uniforms[1:], len(means)))
        return means + self.scale * self.noise * normals / jnp.sqrt(plays.astype(float))

    def act(self, problem: Problem, state: Averages, round: Round) -> Decision:
        return Decision(super().act(problem, state, round).action)  # its marginals are unknown


class Window(NamedTuple):
    """Counts and compensated sums over the window, and a ring of its rounds."""

    plays: Int[Array, " K"]
    sums: Float[Array, " K"]
    errors: Float[Array, " K"]
    arms: Int[Array, "window m"]  # K where an action has fewer than m sub-actions
    losses: Float[Array, "window m"]
    oldest: Int[Array, ""]

    @property
    def means(self) -> Float[Array, " K"]:
        return self.sums / jnp.maximum(self.plays, 1)


class SlidingWindowUCB(_ForSubGaussianNoise):
    """SW-UCB (Garivier and Moulines 2011): `UCB` on the last τ rounds alone.

    With the means and counts over that window, it plays an arm that is missing from it, or else
    that of least index:

        index_k = mean_k − scale · σ √(2 ln min(t, τ) / n_k)

    For losses with the range B = 2σ, the paper's ξ is scale² / 2, and its theorem needs scale > 1.
    Under a delay, the window holds the last τ rounds whose feedback has come.

    Args:
        window: τ. None means 2 √(T ln T), the paper's value for B = 1 and one change. For Υ
            changes, divide that by √Υ.
        scale: A factor on the confidence width. 0 is greedy.
        noise: σ. None takes the problem's, or if the context varies, half the losses' range.
    """

    window: Any

    def __init__(
        self, window: int | None = None, scale: float = 1.0, noise: float | None = None
    ) -> None:
        super().__init__(scale, noise)
        self.window = None if window is None else checks.whole_number("window", window)

    def resolve(self, problem: Problem) -> Self:
        T, m = problem.horizon, problem.actions.m
        window = self.window or math.ceil(2 * math.sqrt(T * math.log(max(T, 2))))
        if window * m > MOST_REMEMBERED:
            raise ValueError(
                f"window must be at most {MOST_REMEMBERED // m:,} here, got {window:,}. To forget "
                "nothing, use UCB."
            )
        return updated(super().resolve(problem), window=window)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        longest = min(problem.horizon, MOST_REMEMBERED // problem.actions.m)
        return super().search_space(problem) | {"window": (longest / 100, longest)}

    def indices(
        self, problem: Problem, means: Float[Array, " n"], plays: Int[Array, " n"], round: Round
    ) -> Float[Array, " n"]:
        return means - self.width(jnp.minimum(round.t, self.window), plays)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Window:
        K, shape = problem.actions.K, (self.window, problem.actions.m)
        ring = jnp.full(shape, K, jnp.int32), jnp.zeros(shape)
        return Window(*Averages.empty(K), *ring, oldest=jnp.int32(0))

    def update(self, problem: Problem, state: Window, round: Round, feedback: Feedback) -> Window:
        K, ring = problem.actions.K, (state.arms, state.losses)
        # Where every round teaches, the place follows from the round, and all seeds share it.
        place = state.oldest if problem.delay or problem.sleeping else (round.t - 1) % self.window
        arms, losses = row(ring, place)
        leaving = arms[:, None] == jnp.arange(K)
        plays = state.plays + feedback.action.astype(jnp.int32) - leaving.sum(0, jnp.int32)
        sums = compensated_step(state.sums, state.errors, feedback.loss - losses @ leaving)
        chosen = played.selector(feedback.action, problem.actions.m)
        new = jnp.where(chosen.any(1), played.places(chosen), K), chosen @ feedback.loss
        oldest = jnp.where(state.oldest + 1 < self.window, state.oldest + 1, 0)
        return Window._make([plays, *sums, *with_row(ring, place, new), oldest])
