"""The variance-matched tangent: reverse mode through each round's expected loss.

The actions are held fixed, and each estimate of Θ gets the derivative that `estimators.Summed`
states. That is an approximation, so this rule runs only where it is asked for by name.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbandits.estimators.summed import Summed
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Carry
from jaxbandits.gradients import rollouts
from jaxbandits.gradients.programs import Plan, Shared
from jaxbandits.gradients.rollouts import Outcome, floats
from jaxbandits.gradients.runs import Found, Runs, Seeds, Traced
from jaxbandits.identity import traces
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.psi import LARGEST_FACTORED
from jaxbandits.learners import Learner
from jaxbandits.learners.base import EstimatingLearner
from jaxbandits.learners.one_per_context import as_played
from jaxbandits.problem import Problem
from jaxbandits.runner.tracing import ROUND, SEED
from jaxbandits.support.parameters import updated


def lack(env: Environment, problem: Problem, learner: Learner, metric: str) -> str | None:
    """What it needs and this game lacks, if anything."""
    inner: Any
    inner, seen = as_played(learner, problem)
    is_smooth = isinstance(inner, EstimatingLearner) and inner.smooth
    if not (is_smooth and isinstance(inner.estimator, Summed)):
        return "a smooth policy with the estimator Exact or PlugIn"
    if not env.losses.is_linear or env.losses.adaptive:
        return "linear losses that do not adapt to the learner"
    if env.extras.keys() - {"metrics"} or learner.stops:
        return "the default cost and feedback, and no stopping rule"
    if metric not in ("regret", "dynamic_regret"):
        return "the regret or the dynamic regret as its metric"
    if problem.delay:
        return "feedback without a delay"
    rows = inner.solves_psi and inner.estimation_problem(seen).contexts.d * seen.actions.K
    return f"a Ψ of at most {LARGEST_FACTORED} rows" if rows > LARGEST_FACTORED else None


@dataclasses.dataclass(frozen=True)
class Tangent(Plan):
    """Its setting says whether to take the way back.

    Attributes:
        derivatives: A hash of those of the user's code, which may have rules of its own.
    """

    derivatives: str = ""
    cost: ClassVar[int] = 4

    def trial_settings(self) -> Any:
        return np.True_

    def outcome(self, arrays: list[Array], seed: UInt32[Array, ""], shared: Shared) -> Outcome:
        steps = self.steps(arrays, seed)
        # As one call, which the check against JAX compiles at once.
        pull_back = jax.jit(functools.partial(self.pull_back, arrays, seed))  # noqa: TID251

        def parted(carry: Carry) -> tuple[Any, Carry]:
            return carry.learner, carry._replace(learner=None)

        def play(t: Int[Array, ""], carry: tuple[Any, Carry]) -> tuple[Any, Carry]:
            return parted(steps.play(t, carry[1]._replace(learner=carry[0]))[0])

        def one_pass(first: Carry, is_last: Bool[Array, ""]) -> tuple[Carry, list[Array]]:
            def back(t: Int[Array, ""], state: Any, adjoint: tuple[Any, Any]) -> tuple[Any, Any]:
                earlier, terms = pull_back(t, first._replace(learner=state), adjoint[0])
                return earlier, jax.tree.map(jnp.add, adjoint[1], terms)

            adjoint = floats(first.learner), [arrays[i] for i in self.moving]
            (state, last), (_, gradient) = rollouts.there_and_back(
                *(play, back, parted(first), jax.tree.map(jnp.zeros_like, adjoint)),
                *(shared.horizon, self.room, shared.settings & is_last),
            )
            return last._replace(learner=state), gradient

        return rollouts.passes(steps, shared.horizon, one_pass, self.metric)

    def pull_back(
        self, arrays: list[Array], seed: Array, t: Array, carry: Carry, later: Any
    ) -> tuple[Any, list[Array]]:
        """One round in reverse: from the slopes of the next state, those of this round's state, and
        the round's share of the gradient. The comparator does not depend on the learner.
        """

        def step(state: Any, values: Sequence[Array]) -> tuple[Any, Float[Array, ""]]:
            game = self.program.game(rollouts.with_values(arrays, self.moving, values))
            moved = carry._replace(learner=eqx.combine(state, carry.learner))
            uniforms = game.draw(seed, t)
            shown = game.rounds.show(moved.world, t, uniforms)
            moved, played = updated(game, with_tangent=True).respond(seed, moved, shown, uniforms)
            return floats(moved.learner), shown.means @ played.decision.marginals

        values = [arrays[i] for i in self.moving]
        return jax.vjp(step, floats(carry.learner), values)[1]((later, jnp.ones(())))


def _planned(runs: Runs, moving: tuple[int, ...]) -> Tangent:
    program, carry = runs.program, runs.program.traces().start.shapes
    room = rollouts.memory(runs.method.horizon, carry.learner)
    plan = Tangent(program, runs.method.metric, moving, room)
    if program.code is None:
        return plan

    def one_round(arrays: list[Array], seed: Array, t: Array, carry: Carry) -> Any:
        return plan.pull_back(arrays, seed, t, carry, floats(carry.learner))

    with program.in_its_precision():
        traced = jax.make_jaxpr(safe_jit.retraced(one_round))(program.shapes, SEED, ROUND, carry)
    return dataclasses.replace(plan, derivatives=traces.fingerprint(traced, []))


def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> Found:
    known = runs.method.reversible
    if runs.program not in known or known[runs.program].moving != moving:
        known[runs.program] = _planned(runs, moving)
    values, gradients, _ = runs.at(known[runs.program], traced, seeds, np.True_)
    return Found(values[0], {i: one[0] for i, one in zip(moving, gradients, strict=True)})
