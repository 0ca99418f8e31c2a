"""NeuralLinear: linear Thompson sampling on the last hidden layer of a network."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import played, randomness
from jaxbandits.kernels.trees import row, with_row
from jaxbandits.learners import spaces
from jaxbandits.learners.assumptions import light_tails
from jaxbandits.learners.base import FeatureUse, FeedbackKind, Learner
from jaxbandits.learners.linear.least_squares import Fits, LinTS
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support import checks
from jaxbandits.support.lazy import optax
from jaxbandits.support.parameters import updated

MOST_ENTRIES = 50_000_000  # in a seed's memory, or in its regressions


class Network(eqx.Module):
    """ReLU layers, and then a linear prediction of each sub-action's loss."""

    layers: list[eqx.nn.Linear]

    def __init__(self, sizes: Sequence[int], key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, len(sizes) - 1)
        pairs = zip(itertools.pairwise(sizes), keys, strict=True)
        with jax.enable_x64(False):  # so that a seed starts alike in both precisions
            self.layers = [eqx.nn.Linear(*pair, key=own) for pair, own in pairs]

    def hidden(self, x: Float[Array, " d"]) -> Float[Array, " h"]:
        for layer in self.layers[:-1]:
            x = jax.nn.relu(layer(x))
        return x

    def features(self, x: Float[Array, " d"]) -> Float[Array, " features"]:
        return jnp.append(self.hidden(x), 1)

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, " K"]:
        return self.layers[-1](self.hidden(x))


class Memory(NamedTuple):
    """Past rounds: the input, and each sub-action played with its loss. K marks an empty place."""

    inputs: Float[Array, "*rounds d"]
    arms: Int[Array, "*rounds m"]
    losses: Float[Array, "*rounds m"]


class Trained(NamedTuple):
    network: Network
    optimiser: Any
    fits: Fits
    memory: Memory


class NeuralLinear(Learner):
    """NeuralLinear (Riquelme, Tucker and Snoek 2018).

    A network learns to predict each sub-action's loss from the context. With z its last hidden
    layer and a constant, each round is one of `LinTS` on z:

        G_k = ridge·I + Σ z zᵀ,   θ_k = G_k⁻¹ Σ ℓ_k z,   over the rounds that played k
        A   = argmin_A Σ_k A_k zᵀθ̃_k,   θ̃_k ~ N(θ_k, scale² G_k⁻¹)

    After every `period` rounds, Adam takes `steps` steps on the squared error of random batches of
    past rounds. Every G_k and θ_k is then computed again, from the new z of those rounds.

    The context is standardised by the problem's moments, and the losses are scaled into [0, 1] by
    its bounds. Ties are broken at random.

    Departures: the paper also learns the variance of the noise, and trains by RMSProp. It keeps
    every round, where this keeps the last `memory`. The defaults are ours.

    Args:
        scale: The factor on the standard deviation of the sampled θ̃_k. 0 is greedy.
        ridge: The regularisation of each ridge regression, which must be positive.
        learning_rate: That of Adam.
        hidden: The width of the hidden layer, or a list of the widths of several.
        period: The number of rounds between two trainings.
        steps: The number of steps in a training.
        batch: The number of rounds in a batch.
        memory: The most past rounds that it keeps.
    """

    scale: float
    ridge: float
    learning_rate: float
    hidden: Any
    period: int
    steps: int
    batch: int
    memory: int
    _kept: int = eqx.field(default=0, kw_only=True)
    _moments: Any = eqx.field(default=None, kw_only=True)
    feedback: ClassVar[FeedbackKind] = "semi"
    arm_features: ClassVar[FeatureUse] = "refused"
    handles_delay: ClassVar[bool | None] = True

    def __init__(
        self,
        scale: float = 0.25,
        ridge: float = 1.0,
        learning_rate: float = 0.01,
        hidden: int | Sequence[int] = 32,
        period: int = 100,
        steps: int = 50,
        batch: int = 64,
        memory: int = 8192,
    ) -> None:
        self.scale = checks.real_number("scale", scale)
        self.ridge = checks.positive_number("ridge", ridge)
        self.learning_rate = checks.positive_number("learning_rate", learning_rate)
        if isinstance(hidden, list | tuple) and hidden:
            self.hidden = tuple(checks.whole_number("each of hidden", x, 1, 4096) for x in hidden)
        else:
            self.hidden = checks.whole_number("hidden", hidden, 1, 4096)
        self.period = checks.whole_number("period", period, 1, 2**31 - 1)
        self.steps = checks.whole_number("steps", steps, 1, 1_000_000)
        self.batch = checks.whole_number("batch", batch, 1, 65_536)
        self.memory = checks.whole_number("memory", memory, 1, 2**24)

    @property
    def _widths(self) -> tuple[int, ...]:
        return self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)

    @property
    def _head(self) -> LinTS:
        return LinTS(self.scale, self.ridge)

    def resolve(self, problem: Problem) -> Self:
        problem.bounds.typical.require_finite_range(self.name, "Or use LinTS.")
        # A power of two, so that near horizons share one compiled program.
        kept = min(self.memory, 2 ** int(problem.horizon - 1).bit_length())
        sizes = {
            "memory": kept * (problem.contexts.d + 2 * problem.actions.m),
            "hidden": problem.actions.K * self._widths[-1] ** 2,
        }
        for name, size in sizes.items():
            if size > MOST_ENTRIES:
                raise ValueError(
                    f"With this {name}, each seed would hold {size:,} numbers, past the limit of "
                    f"{MOST_ENTRIES:,}. Give {self.name} a smaller {name}."
                )
        return updated(self, _kept=kept, _moments=_standardising(problem.contexts))

    def search_space(self, problem: Problem) -> spaces.SearchSpace:
        return super().search_space(problem) | {"scale": (0.01, 1), "learning_rate": (3e-4, 0.1)}

    def broken_assumptions(self, problem: Problem) -> list[str]:
        return light_tails(problem)

    def draws(self, problem: Problem) -> int:
        return problem.actions.K

    def init(self, problem: Problem, key: PRNGKeyArray) -> Trained:
        d, K, shape = problem.contexts.d, problem.actions.K, (self._kept, problem.actions.m)
        network = jax.tree.map(lambda x: x.astype(float), Network([d, *self._widths, K], key))
        memory = Memory(jnp.zeros((self._kept, d)), jnp.full(shape, K, jnp.int32), jnp.zeros(shape))
        h = self._widths[-1] + 1
        fits = Fits(jnp.zeros((K, h, h)) + jnp.eye(h) / jnp.sqrt(self.ridge), jnp.zeros((K, h)))
        return Trained(network, optax.adam(self.learning_rate).init(network), fits, memory)

    def act(self, problem: Problem, state: Trained, round: Round) -> Decision:
        return self._head.act(problem, state.fits, self._with_features(state.network, round))

    def update(self, problem: Problem, state: Trained, round: Round, feedback: Feedback) -> Trained:
        losses = feedback.action * problem.bounds.to_unit_interval(feedback.loss)
        shown = self._with_features(state.network, round)
        fits = self._head.update(problem, state.fits, shown, Feedback(feedback.action, losses))
        chosen = played.selector(feedback.action, problem.actions.m)
        arms = jnp.where(chosen.any(1), played.places(chosen), problem.actions.K)
        new = Memory(self._input(round), arms, chosen @ losses)
        memory = with_row(state.memory, (round.t - 1) % self._kept, new)

        def retrained() -> tuple[Network, Any, Fits]:
            count = jnp.minimum(round.t, self._kept)
            network, optimiser = self._trained(state, memory, count, round.key)
            return network, optimiser, self._fitted(network, memory, count, problem.actions.K)

        is_due = round.t % self.period == 0
        return Trained._make([*lax.cond(is_due, retrained, lambda: (*state[:2], fits)), memory])

    def _input(self, round: Round) -> Float[Array, " d"]:
        means, inverse_deviations = self._moments
        return (round.context.x - means) * inverse_deviations

    def _with_features(self, network: Network, round: Round) -> Round:
        return dataclasses.replace(round, context=Context(network.features(self._input(round))))

    def _trained(
        self, state: Trained, memory: Memory, count: Int[Array, ""], key: PRNGKeyArray
    ) -> tuple[Network, Any]:
        def error(network: Network, batch: Memory) -> Float[Array, ""]:
            predictions = jax.vmap(network)(batch.inputs)[:, None]
            was_played = batch.arms[..., None] == jnp.arange(predictions.shape[-1])
            return (
                jnp.square(was_played * (predictions - batch.losses[..., None])).sum() / self.batch
            )

        def step(i: Int[Array, ""], now: tuple[Network, Any]) -> tuple[Network, Any]:
            places = (randomness.uniforms_from_key(key, self.batch, i) * count).astype(jnp.int32)
            slopes = jax.grad(error)(now[0], jax.tree.map(lambda x: x[places], memory))
            changes, optimiser = optax.adam(self.learning_rate).update(slopes, now[1])
            return eqx.apply_updates(now[0], changes), optimiser

        return lax.fori_loop(0, self.steps, step, (state.network, state.optimiser))

    def _fitted(self, network: Network, memory: Memory, count: Int[Array, ""], K: int) -> Fits:
        """Each regression from the first `count` rounds. Row K gathers the empty places."""

        def add(i: Int[Array, ""], sums: Any) -> Any:
            x, arms, losses = row(memory, i)
            z = network.features(x)
            for arm, loss in zip(arms, losses, strict=True):
                gram, target = row(sums, arm)
                sums = with_row(sums, arm, (gram + jnp.outer(z, z), target + loss * z))
            return sums

        identity = jnp.eye(h := self._widths[-1] + 1)
        empty = jnp.zeros((K + 1, h, h)), jnp.zeros((K + 1, h))
        grams, targets = (x[:K] for x in lax.fori_loop(0, count, add, empty))
        # Rounding must not leave a sum of z zᵀ indefinite, however small the ridge.
        ridges = jnp.maximum(self.ridge, 64 * jnp.finfo(grams.dtype).eps * grams)
        factors = jnp.linalg.cholesky(grams + identity * ridges, symmetrize_input=False)
        roots = jax.scipy.linalg.solve_triangular(factors, identity + 0 * grams, lower=True).mT
        return Fits(
            roots, jnp.einsum("kij,kj->ki", roots, jnp.einsum("ki,kij->kj", targets, roots))
        )


def _standardising(contexts: Contexts) -> tuple[Float[Any, " d"], Float[Any, " d"]]:
    """The means and the inverse deviations. In float32 a large mean would swamp a variance.

    A constant feature becomes 0, as the layers have their own biases.
    """
    squares, xp = contexts.covariance.diagonal(), checks.namespace(contexts)
    variances = squares - contexts.mean**2
    return contexts.mean, xp.where(variances > 1e-12 * squares, variances, xp.inf) ** -0.5
