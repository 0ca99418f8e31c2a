"""Follow the perturbed leader, which needs only `minimise` and ignores the context."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbandits.kernels import randomness
from jaxbandits.kernels.linalg import compensated_add
from jaxbandits.learners import spaces
from jaxbandits.learners.base import UnitLossLearner, cheapest_awake
from jaxbandits.problem import Capped, Decision, Feedback, Problem, Round
from jaxbandits.support import checks


class State(NamedTuple):
    losses: Float[Array, "2 K"]
    capped: Capped


class _Resampled(NamedTuple):
    wanted: Int[Array, " K"]  # how often each sub-action must still come up
    counts: Int[Array, " K"]
    draws: Int[Array, ""]


class FTPL(UnitLossLearner):
    """FTPL with Fréchet perturbations and geometric resampling (Honda, Ito and Tsuchiya 2023).

        A  = argmin_A (L − r/η)·A,   r_k = (−ln U_k)^(−1/2),   η = scale/√t
        L += n A ℓ,   n_k the number of fresh draws of A until one holds k

    One series of draws serves all k, as in Neu and Bartók (2016). With `repeats`, n is the mean of
    so many counts: the paper's GR10 is `repeats=10`. Its guarantee is for m = 1. Losses are scaled
    into [0, 1] by the problem's bounds, and the estimates moved back.

    Departure: a round makes at most `cap` draws. That shrinks the estimate's mean by the factor
    1 − (1 − x_k)^cap for a sub-action of probability x_k, and is reported whenever it happens.

    Args:
        scale: The factor in the learning rate η = scale/√t.
        repeats: The number of geometric counts that are averaged into each n_k.
        cap: The largest number of resampling draws in one round, which must be at least `repeats`.
    """

    scale: float
    repeats: int
    cap: Int[np.ndarray, ""]
    handles_sleep: ClassVar[bool] = False

    def __init__(self, scale: float = 1.0, repeats: int = 1, cap: int = 10_000_000) -> None:
        self.scale = checks.positive_number("scale", scale)
        self.repeats = checks.whole_number("repeats", repeats, 1, 10_000)
        self.cap = np.asarray(checks.whole_number("cap", cap, self.repeats, 2**30), np.int32)

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.1, 30)}

    def draws(self, problem: Problem) -> int:
        return 2

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        return State(jnp.zeros((2, problem.actions.K)), Capped(jnp.int32(0)))

    def act(self, problem: Problem, state: State, round: Round) -> Decision:
        spread = jnp.sqrt(round.t.astype(float)) / self.scale

        def draw(number: Int[Array, ""]) -> Float[Array, " K"]:
            uniforms = randomness.series(round.uniforms, problem.actions.K, number)
            r = lax.rsqrt(randomness.exponentials(uniforms))
            return cheapest_awake(problem, round, state.losses[0] - spread * r)

        def again(now: _Resampled) -> _Resampled:
            is_wanted = now.wanted > 0
            wanted = now.wanted - (is_wanted & (draw(now.draws + 1) != 0))
            return _Resampled(wanted, now.counts + is_wanted, now.draws + 1)

        def goes_on(now: _Resampled) -> Bool[Array, ""]:
            return now.wanted.any() & (now.draws < self.cap)

        # The counts do not depend on the losses, so they are made here, where `draw` is at hand.
        action = draw(jnp.int32(0))
        wanted = self.repeats * (action > 0).astype(jnp.int32)
        last = lax.while_loop(goes_on, again, _Resampled(wanted, 0 * wanted, jnp.int32(0)))
        return Decision(action, memo=(last.counts.astype(float) / self.repeats, last.wanted.any()))

    def update(self, problem: Problem, state: State, round: Round, feedback: Feedback) -> State:
        (counts, is_capped), bounds = feedback.memo, problem.bounds
        estimate = counts * bounds.to_unit_interval(feedback.loss) + bounds.unit_offset
        losses = compensated_add(state.losses, estimate)
        return State(losses, Capped(state.capped.rounds + is_capped))
