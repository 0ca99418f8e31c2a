"""Losses xᵀΘ_t with additive noise, for sequences Θ_t that are fixed in advance.

On arm features, a vector θ takes the place of each matrix Θ.
"""

import abc
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.contexts.base import largest_norm
from jaxbandits.kernels import randomness
from jaxbandits.kernels.rounds import in_blocks
from jaxbandits.losses.base import LossProcess, bounds_between, check_shape
from jaxbandits.losses.noise import GivenNoise, as_noise, checked_noise
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks

_LAST_ROUND = 2**31 - 1


class Noisy(LossProcess):
    """Each sub-action gets its own `noise`. Losses are never clipped.

    `noise` is the half-width of uniform noise, `Gaussian`, `StudentT`, or a function that takes a
    JAX key and returns one number, or all K, with mean zero.
    """

    noise: GivenNoise

    @abc.abstractmethod
    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        """The bounds without the noise."""

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return as_noise(self.noise).added_to(self.mean_bounds(contexts, horizon))

    def draws(self, problem: Problem) -> int:
        return as_noise(self.noise).draws(problem.actions.K)

    def sample(
        self,
        problem: Problem,
        state: Any,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        noise = as_noise(self.noise)
        return self.mean(state, t, context) + noise.sample(uniforms, problem.actions.K)


class _Stacked(Noisy):
    """Θ_t is one of the matrices `thetas`, or lies between them."""

    thetas: Float[np.ndarray, "n d *K"]
    _argument: eqx.AbstractClassVar[str]

    def _set(self, noise: GivenNoise, **matrices: Any) -> None:
        arrays = {
            name: checks.traceable_array(name, value, "d, K", "d")
            for name, value in matrices.items()
        }
        if len({array.shape for array in arrays.values()}) > 1:
            shapes = " and ".join(str(array.shape) for array in arrays.values())
            raise ValueError(f"{' and '.join(arrays)} must have the same shape, got {shapes}.")
        self.thetas = checks.namespace(arrays).stack(list(arrays.values()))
        self.noise = checked_noise(noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        check_shape(self._argument, self.thetas.shape[1:], contexts, actions)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        return bounds_between(self.thetas, self.thetas, contexts)


class Linear(_Stacked):
    """Sub-action k loses xᵀ theta[:, k], plus its own noise.

    Args:
        theta: Θ, of shape [d, K], which is the same in every round.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
    """

    stationary: ClassVar[bool] = True
    _argument: ClassVar[str] = "theta"

    def __init__(self, theta: Float[ArrayLike, "d K"] | list, noise: GivenNoise = 0.0) -> None:
        self._set(noise, theta=checks.traceable_array("theta", theta, "d, K"))

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.asarray(self.thetas)[0]


class Shared(Noisy):
    """Sub-action k loses φ_kᵀ theta, plus its own noise. The φ_k come from `ArmFeatures`.

    Args:
        theta: θ, of shape [d]; or a context distribution, such as `Sphere(d)`, from which each seed
            draws its own θ.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.

    >>> import jaxbandits as jb
    >>> arms = jb.contexts.ArmFeatures([[1, 0], [0, 1], [1, 1]])
    >>> env = jb.Environment(arms, jb.actions.Arms(3), jb.losses.Shared([0.5, -0.25]))
    >>> jb.simulate(env, jb.learners.BestPolicy(), horizon=8, seeds=1).loss[0, 0, -1].item()
    -2.0
    """

    vector: Float[np.ndarray, " d"] | Contexts
    stationary: ClassVar[bool] = True

    def __init__(
        self, theta: Float[ArrayLike, " d"] | list | Contexts, noise: GivenNoise = 0.0
    ) -> None:
        is_drawn = isinstance(theta, Contexts)
        self.vector = theta if is_drawn else checks.traceable_array("theta", theta, "d")  # type: ignore[assignment]
        self.noise = checked_noise(noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        if not contexts.per_arm:
            raise ValueError(
                "Shared needs a vector for each sub-action: give jb.contexts.ArmFeatures as the "
                "contexts. On these contexts use Linear, with a column of theta for each."
            )
        shape = self.vector.x_shape if isinstance(self.vector, Contexts) else self.vector.shape
        check_shape("theta", shape, contexts, actions)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if not isinstance(self.vector, Contexts):
            return bounds_between(self.vector, self.vector, contexts)
        self.vector.require_current()
        norm = self.vector.max_norm
        return LossBounds(-norm * contexts.max_norm, norm * contexts.max_norm, norm, norm)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, " d"] | None:
        if not isinstance(self.vector, Contexts):
            return None
        return self.vector.sample(randomness.uniforms_from_key(key, self.vector.draws)).x

    def theta(self, state: Float[Array, " d"] | None, t: Int[Array, ""]) -> Float[Array, " d"]:
        return jnp.asarray(self.vector if state is None else state)


class Sequence(_Stacked):
    """Θ_t is `thetas[t − 1]`.

    Args:
        thetas: One Θ for each round, of shape [T, d, K], or [T, d] on arm features.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
        repeat: Whether the sequence starts again when it ends. If not, the horizon may not exceed
            its length.
    """

    repeat: bool
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "thetas[t]"

    def __init__(
        self,
        thetas: Float[ArrayLike, "T d *K"] | list,
        noise: GivenNoise = 0.0,
        repeat: bool = False,
    ) -> None:
        self.thetas = checks.traceable_array("thetas", thetas, "T, d, K", "T, d")
        self.noise, self.repeat = checked_noise(noise), bool(repeat)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        if horizon > len(self.thetas) and not self.repeat:
            raise ValueError(
                f"horizon is {horizon:,}, but the sequence of losses has only {len(self.thetas):,} "
                "rounds. Shorten the horizon, or set repeat=True."
            )
        return super().mean_bounds(contexts, horizon)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.asarray(self.thetas)[(t - 1) % len(self.thetas)]


class Switching(_Stacked):
    """Θ_t is constant within a phase, and moves to the next of `thetas` at each switch.

    From the last matrix it goes back to the first. Give exactly one of `after` and `every`.

    Args:
        thetas: One Θ for each phase, of shape [phases, d, K], or [phases, d] on arm features.
        after: The round, or the increasing list of rounds, after which a switch happens.
        every: The length of every phase, in rounds.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
    """

    after: Int[np.ndarray, " switches"] | None
    every: Int[np.ndarray, ""] | None
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "thetas[i]"

    def __init__(
        self,
        thetas: Float[ArrayLike, "n d *K"] | list,
        after: Iterable[int] | int | None = None,
        every: int | None = None,
        noise: GivenNoise = 0.0,
    ) -> None:
        self.thetas = checks.traceable_array("thetas", thetas, "phases, d, K", "phases, d")
        self.noise = checked_noise(noise)
        if (after is None) == (every is None):
            raise ValueError("Give either after=[rounds] or every=rounds, to say when to switch.")
        self.every = None if every is None else round_count("every", every)
        self.after = rounds = None if after is None else round_counts(after)
        if isinstance(rounds, np.ndarray) and np.any(np.diff(rounds) <= 0):
            raise ValueError(f"after must be in rising order, got {rounds.tolist()}.")

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        phase = (
            jnp.sum(t > jnp.asarray(self.after)) if self.every is None else (t - 1) // self.every
        )
        return jnp.asarray(self.thetas)[phase % len(self.thetas)]


class Drifting(_Stacked):
    """Θ_t moves along a straight line from `start` to `end`.

    Args:
        start: Θ in round 1, of shape [d, K], or [d] on arm features.
        end: Θ once `over` rounds have passed, of the same shape.
        over: The number of rounds that the move takes.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
        repeat: Whether Θ_t then goes back and forth at the same speed. If not, it stays at `end`.
    """

    over: Int[np.ndarray, ""]
    repeat: bool
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "start"

    def __init__(
        self,
        start: Float[ArrayLike, "d *K"] | list,
        end: Float[ArrayLike, "d *K"] | list,
        over: int,
        noise: GivenNoise = 0.0,
        repeat: bool = False,
    ) -> None:
        self._set(noise, start=start, end=end)
        self.over, self.repeat = round_count("over", over), bool(repeat)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        leg, share = (t - 1) // self.over, (t - 1) % self.over / self.over
        share = jnp.where(leg % 2, 1 - share, share) if self.repeat else jnp.where(leg, 1, share)
        return (1 - share) * self.thetas[0] + share * self.thetas[1]


class Corrupted(_Stacked):
    """`corrupted` replaces `theta` from round 1, for as long as the `budget` lasts.

    As in Kuroki et al. (2023), each corrupted round uses up an amount of the budget equal to the
    largest norm of a column of `corrupted` − `theta`.

    Args:
        theta: The true Θ, of shape [d, K], or [d] on arm features.
        corrupted: The Θ of the corrupted rounds, of the same shape.
        budget: The total corruption, which pays for as many whole rounds as it can.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
    """

    rounds: Real[np.ndarray, ""]
    stationary: ClassVar[bool] = False
    _argument: ClassVar[str] = "theta"

    def __init__(
        self,
        theta: Float[ArrayLike, "d *K"] | list,
        corrupted: Float[ArrayLike, "d *K"] | list,
        budget: float,
        noise: GivenNoise = 0.0,
    ) -> None:
        self._set(noise, theta=theta, corrupted=corrupted)
        xp = checks.namespace(self.thetas, budget)
        affordable = checks.real_number("budget", budget) / xp.maximum(self._cost(), 1e-30)
        rounds = xp.minimum(affordable * (1 + 1e-12), _LAST_ROUND)
        # As an integer, a traced count would have no derivative.
        self.rounds = (
            rounds * (1 + 1e-6) if checks.is_traced(rounds) else np.asarray(rounds, np.int32)
        )

    def _cost(self) -> Any:
        return largest_norm(((self.thetas[1] - self.thetas[0]) ** 2).sum(0))

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.where(t <= self.rounds, self.thetas[1], self.thetas[0])

    def uncorrupted(self, horizon: int) -> tuple[LossProcess, float]:
        clean = Shared if self.thetas.ndim == 2 else Linear
        return clean(self.thetas[0], self.noise), min(
            int(self.rounds), horizon
        ) * self._cost().item()


class Function(Noisy):
    """Θ_t is `function(t)`.

    Args:
        function: A function from the round t, counted from 1, to Θ_t, of shape [d, K], or [d] on
            arm features. Write it with `jax.numpy`, as t is a traced integer.
        noise: The noise added to each loss: the half-width of uniform noise, a `Gaussian`, a
            `StudentT`, or a function from a JAX key to one or K numbers of mean zero. The default
            adds none.
    """

    function: Callable[[Int[Array, ""]], Float[Array, "d *K"]]
    stationary: ClassVar[bool] = False

    def __init__(
        self, function: Callable[[Int[Array, ""]], Float[Array, "d *K"]], noise: GivenNoise = 0.0
    ) -> None:
        self.function, self.noise = function, checked_noise(noise)

    def check(self, contexts: Contexts, actions: ActionSet) -> None:
        shape = checks.result_shape(
            "function", self.function, "lambda t: jnp.sin(t) * theta", np.int32(1)
        )
        check_shape("function(t)", shape, contexts, actions)

    def mean_bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        """The bounds without the noise, found by evaluating every round."""
        found = []
        for rounds, thetas in in_blocks(self.function, horizon):
            xp = checks.namespace(thetas)
            if checks.holds((bad := ~xp.isfinite(thetas).reshape(len(rounds), -1).all(1)).any()):
                raise ValueError(
                    f"function(t) must be finite, but is not at t = {rounds[bad.argmax()]}."
                )
            one = bounds_between(thetas, thetas, contexts)
            found.append((-one.lowest, one.highest, one.column_norm, one.matrix_norm))
        lowest, *rest = xp.array(found).max(0)
        return LossBounds(-lowest, *rest)

    def theta(self, state: Any, t: Int[Array, ""]) -> Float[Array, "d *K"]:
        return jnp.asarray(self.function(t), float)


def round_count(name: str, value: Any, low: int = 1) -> Int[np.ndarray, ""]:
    """A count of rounds as an array, so that changing it does not recompile."""
    is_drawn = checks.is_traced(checks.known(value))  # as by a Prior; jax.grad is refused
    whole = value if is_drawn else checks.whole_number(name, value, low, _LAST_ROUND)
    return checks.namespace(whole).asarray(whole, np.int32)


def round_counts(after: Any) -> Any:
    xp = checks.namespace(after)
    return xp.array([round_count("each of after", t, 0) for t in xp.array(after).ravel()], np.int32)
