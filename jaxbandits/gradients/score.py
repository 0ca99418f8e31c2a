"""The score-function rule, in reverse mode, with the actions held fixed.

For a metric that sums the terms c_t, and actions drawn with the probabilities p_t, the gradient is

    E Σ_t [∇ E(c_t | the past) + (Σ_{s > t} c_s − Σ_{s > t} c′_s) ∇ ln p_t]

where c′ is from a second run on the same contexts and losses, with other draws for the learner.
Each run is the other's baseline. The expectation of c_t is known for a loss or a regret, from the
marginals; otherwise c_t joins the later terms. For a metric that is no sum, or a risk, the whole of
Σ_t ∇ ln p_t is weighted by the difference between the two runs' results.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.costs import Additive
from jaxbandits.game import regret
from jaxbandits.game.endings import last_round
from jaxbandits.game.play import Carry, Game
from jaxbandits.game.rollout import Steps
from jaxbandits.gradients import rollouts, smoothness
from jaxbandits.gradients.programs import Plan, Shared
from jaxbandits.gradients.rollouts import Outcome, floats
from jaxbandits.gradients.runs import Found, Runs, Seeds, Traced, weighted
from jaxbandits.gradients.scored import scored
from jaxbandits.kernels import branches, randomness, safe_jit
from jaxbandits.kernels.trees import either
from jaxbandits.metrics import Cumulative
from jaxbandits.support.checks import holds, namespace

_STREAMS: Any = np.array([randomness.LEARNER, randomness.SECOND_RUN], np.uint32)
_SIGNS = np.array([1, -1], np.float32)
# True marginals pass this test of Bernstein's form but for a probability of about 1e-9.
_SIGMAS, _RARE_EVENTS = 6.5, 40


class _Terms(NamedTuple):
    """Of one round. If the marginals are true, the `surprise` has mean 0."""

    cost: Float[Array, ""]
    log_probability: Float[Array, ""]
    surprise: Float[Array, ""]


def _summed(game: Game, metric: str) -> Cumulative | None:
    """A sum over the rounds that has the gradient of the `metric`, if there is one."""
    metrics = {"dynamic_regret": regret.DynamicRegret()} | game.metrics
    if isinstance(own := metrics.get(metric), Cumulative):
        return own
    is_comparator_fixed = not (game.env.losses.adaptive or game.stops)
    if not is_comparator_fixed or metric not in ("regret", "hindsight_regret"):
        return None
    return regret.DynamicRegret() if metric == "regret" else regret.Loss()


def _kept(game: Game, carry: Carry) -> dict[str, Any]:
    """All that the learner's actions can change, but for the metrics."""
    names = ["learner", "pending", "previous_action"] + ["world"] * game.env.losses.adaptive
    return {name: getattr(carry, name) for name in names}


@dataclasses.dataclass(frozen=True)
class Score(Plan):
    """Its value holds the two runs' metrics, and their summed surprises and squares of those.

    Attributes:
        is_summed: Whether it gives the gradient itself. If not, it gives half the difference of the
            two runs' scores. Only then are their metrics found.
        has_marginals: As in `smoothness.Analysis`.
    """

    is_summed: bool = True
    has_marginals: bool = True
    cost: ClassVar[int] = 10
    value_shape: ClassVar[tuple[int, ...]] = (4,)

    def _averages(self, game: Game) -> bool:
        """Whether a round's cost is taken in expectation over its action."""
        is_linear = type(_summed(game, self.metric)) in (regret.DynamicRegret, regret.Loss)
        is_additive = type(game.env.cost) is Additive
        return self.is_summed and self.has_marginals and is_linear and is_additive

    def _round(
        self, arrays: list[Array], seed: Array, first: Carry, t: Array, stream: Array, kept: Any
    ) -> tuple[Any, _Terms]:
        game, carry = scored(self.program.game(arrays), stream), first._replace(**kept)
        uniforms = game.draw(seed, t)
        shown = game.rounds.show(carry.world, t, uniforms)
        carry, step = game.respond(seed, carry, shown, uniforms)
        decision, cost, surprise = step.decision, jnp.zeros(()), jnp.zeros(())
        if self.has_marginals:
            surprise = (step.action - decision.marginals) @ decision.marginals / game.env.actions.m
        if self.is_summed and (summed := _summed(game, self.metric)):
            averaged = step._replace(action=decision.marginals, losses=shown.losses)
            cost += summed.term(game.env, averaged if self._averages(game) else step)
        terms = _Terms(cost, decision.log_probability, surprise)
        return _kept(game, game.settle(carry, step)), terms

    def _ends(self, arrays: list[Array], seed: Array, horizon: Array) -> tuple[Array, Array]:
        """The metric of each run, and its last round."""
        steps = self.steps(arrays, seed)

        def end(stream: UInt32[Array, ""]) -> tuple[Array, Array]:
            play = branches.guarded(scored(self.program.game(arrays), stream).play)
            own = Steps(steps.start, functools.partial(play, seed), steps.read)

            def one_pass(first: Carry, is_last: Bool[Array, ""]) -> tuple[Carry, list[Array]]:
                last = rollouts.plain(own, horizon)(first, is_last)[0]
                return last, [last_round(horizon, last.stopped_in)]

            value, (last,), _ = rollouts.passes(own, horizon, one_pass, self.metric)
            return value, last

        return lax.map(end, jnp.asarray(_STREAMS))

    def outcome(self, arrays: list[Array], seed: UInt32[Array, ""], shared: Shared) -> Outcome:
        game, values = self.program.game(arrays), [arrays[i] for i in self.moving]
        results, lasts = jnp.zeros(2), jnp.full(2, shared.horizon)
        if game.stops or not self.is_summed:
            results, lasts = self._ends(arrays, seed, shared.horizon)

        def started(values: list[Array]) -> Carry:
            return self.steps(rollouts.with_values(arrays, self.moving, values), seed).start()

        def one(values: list[Array], t: Array, stream: Array, last: Array, kept: Any) -> Any:
            moved = rollouts.with_values(arrays, self.moving, values)
            after, terms = self._round(moved, seed, first, t, stream, kept)
            nothing = kept, jax.tree.map(jnp.zeros_like, terms)
            return either(t <= last, (after, terms), nothing) if game.stops else (after, terms)

        first, zero = started(values), jnp.int32(0)
        one = _undetached(one, values, zero, _STREAMS[0], zero, _kept(game, first))

        @jax.jit  # noqa: TID251 (as one call, which the check against JAX compiles at once)
        def both(values: list[Array], t: Int[Array, ""], kept: Any) -> tuple[Any, _Terms]:
            return jax.vmap(one, (None, None, 0, 0, 0))(values, t, _STREAMS, lasts, kept)

        def play(t: Int[Array, ""], carry: tuple[Any, Array]) -> tuple[Any, Array]:
            kept, terms = both(values, t, carry[0])
            return kept, carry[1] + jnp.stack([terms.surprise, terms.surprise**2]).sum(1)

        @jax.jit  # noqa: TID251
        def back(t: Int[Array, ""], kept: Any, adjoint: tuple[Any, ...]) -> tuple[Any, ...]:
            def step(state: Any, values: list[Array]) -> tuple[Any, Array, Array]:
                after, terms = both(values, t, eqx.combine(state, kept))
                return floats(after), terms.cost, terms.log_probability

            later, total, ahead = adjoint  # how much more the first run has yet to pay
            (_, costs, _), pull_back = jax.vjp(step, floats(kept), values)
            with_this = ahead + costs[0] - costs[1]
            weight = ahead if self._averages(game) else with_this if self.is_summed else 1.0
            halves = jnp.full_like(costs, 0.5)
            earlier, terms = pull_back((later, halves, halves * _SIGNS * weight))
            return earlier, jax.tree.map(jnp.add, total, terms), with_this

        pair = jax.tree.map(lambda x: jnp.stack([x, x]), _kept(game, first))
        zeros = jax.tree.map(jnp.zeros_like, (floats(pair), values, jnp.zeros(())))
        (last, surprises), (earlier, gradient, _) = rollouts.there_and_back(
            play, back, (pair, jnp.zeros(2)), zeros, lasts.max(), self.room, jnp.bool_(True)
        )
        start = _undetached(lambda values: floats(_kept(game, started(values))), values)
        (initial,) = jax.vjp(start, values)[1](jax.tree.map(lambda x: x.sum(0), earlier))
        gradient = jax.tree.map(jnp.add, gradient, initial)
        return Outcome(jnp.concatenate([results, surprises]), gradient, last["learner"])


def _undetached(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function` without its `stop_gradient`s, which would hide a parameter's true effect."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    call = core.jaxpr_as_fun(safe_jit.rewritten(branches.guarded_trace(traced), _without_stop))
    structure = jax.tree.structure(shapes)
    return lambda *given: jax.tree.unflatten(structure, call(*jax.tree.leaves(given)))


def _without_stop(eqn: core.JaxprEqn) -> list[core.JaxprEqn]:
    return [eqn.replace(primitive=lax.copy_p) if eqn.primitive.name == "stop_gradient" else eqn]


def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> Found:
    program, method, game = runs.program, runs.method, runs.outline
    room = rollouts.memory(method.horizon, [_kept(game, program.traces().start.shapes)] * 2)
    is_summed = method.risk.is_mean and _summed(game, method.metric) is not None
    has_marginals = smoothness.analysis(program, method.metric).has_marginals
    plan = Score(program, method.metric, moving, room, is_summed, has_marginals)
    values, gradients, _ = runs.at(plan, traced, seeds)
    (first, second, surprise, square), xp = values[0].T, namespace(values)
    is_false = abs(surprise.sum()) > _SIGMAS * xp.sqrt(square.sum()) + _RARE_EVENTS
    if method.rule == "score" and holds(is_false):
        raise ValueError(
            f"{game.learner.name} does not play its actions with the marginals that it declares, "
            "so their gradient would be wrong. Correct them, or leave rule out."
        )
    weights = xp.ones_like(first) if is_summed else method.risk.contrast(first, second)
    weights = xp.where(is_false, math.nan, weights)
    return Found(None, {i: weighted(x[0], weights) for i, x in zip(moving, gradients, strict=True)})
