"""Losses that keep another process's means, with noise that depends on those means."""

import math
from typing import Any, ClassVar

from jaxtyping import Array, Float, Int

from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import randomness
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.wrapper import Wrapper
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks


class CoinFlips(Wrapper):
    """Each sub-action loses 1 or 0, with the loss of `process` as the probability of 1.

    So `CoinFlips(Switching(...))` is Bernoulli losses whose means change.

    Args:
        process: The loss process that gives the probabilities, so its losses must lie in [0, 1].
    """

    def __init__(self, process: LossProcess) -> None:
        self.process = checks.instance("process", process, LossProcess, "Switching(thetas, after)")

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        means = self.process.bounds(contexts, horizon)
        if checks.holds((means.lowest < -1e-6) | (means.highest > 1 + 1e-6)):
            means = checks.known(means)
            raise ValueError(
                f"process must give probabilities in [0, 1], but its bounds are [{means.lowest:g}, "
                f"{means.highest:g}]. Scale it, and leave out its noise."
            )
        matrix_norm = means.matrix_norm if means.has_matrix_norm else None
        return LossBounds(0, 1, means.column_norm, matrix_norm)

    def draws(self, problem: Problem) -> int:
        return self.process.draws(problem) + problem.actions.K

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        coins, rest = uniforms[: problem.actions.K], uniforms[problem.actions.K :]
        return (coins < self.process.sample(problem, state, t, context, rest)).astype(float)


class Proportional(Wrapper):
    """Multiplies each loss of `process` by its own factor, which is uniform on 1 ± `noise`.

    No loss changes its sign.

    Args:
        process: The loss process whose losses are multiplied.
        noise: The half-width of the random factor, in [0, 1].
    """

    noise: float
    at_most_one: ClassVar[tuple[str, ...]] = ("noise",)

    def __init__(self, process: LossProcess, noise: float) -> None:
        self.process = checks.instance("process", process, LossProcess, "Linear(theta)")
        self.noise = checks.real_number("noise", noise, 0, 1)

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return self._widened(self.process.bounds(contexts, horizon))

    def _widened(self, given: LossBounds) -> LossBounds:
        def moved(end: float, sign: int) -> float:
            return end if checks.holds(abs(end) == math.inf) else end + sign * self.noise * abs(end)

        return LossBounds(
            moved(given.lowest, -1),
            moved(given.highest, 1),
            given.column_norm,
            given.matrix_norm if given.has_matrix_norm else None,
            (1 + self.noise) * given.noise_scale + self.noise * given.typical.magnitude,
            given.heavy_tails,
            given.usual and self._widened(given.usual),
        )

    def draws(self, problem: Problem) -> int:
        return self.process.draws(problem) + randomness.draws_to_expand(problem.actions.K)

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        split = randomness.draws_to_expand(problem.actions.K)
        factors = 1 + self.noise * (
            2 * randomness.expanded(uniforms[:split], problem.actions.K) - 1
        )
        return factors * self.process.sample(problem, state, t, context, uniforms[split:])
