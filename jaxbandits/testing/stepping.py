"""Runs one seed round by round: eagerly, or through a recorded history."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float
from scipy import spatial

from jaxbandits.contexts import ArmFeatures, Context, Contexts, FiniteContexts
from jaxbandits.game import contract, environment, fit
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Game
from jaxbandits.game.precision import Chooser, working_in
from jaxbandits.identity import parts
from jaxbandits.kernels import careful, randomness
from jaxbandits.kernels.trees import as_traced
from jaxbandits.learners import Decision, FromNumPy, Learner
from jaxbandits.problem import Problem
from jaxbandits.runner import program as programs
from jaxbandits.support import checks
from jaxbandits.support.parameters import updated


class Step(NamedTuple):
    """One round of `run_eagerly`. `losses` are all K of them, and `state` is after the update."""

    t: int
    context: Float[Array, "*K d"]
    decision: Decision
    losses: Float[Array, " K"]
    state: Any


def run_eagerly(
    env: Environment, learner: Learner, *, horizon: int, seed: int = 0, rounds: int | None = None
) -> list[Step]:
    """Play one seed with concrete values, so that `print` and breakpoints work in the learner.

    The draws are those of `simulate`. It takes milliseconds a round: `rounds` stops it early.
    """
    problem = environment.checked(env).problem(horizon)
    env.require_losses("run_eagerly")
    number = jnp.asarray(randomness.seed_number(seed))
    last = (
        int(problem.horizon)
        if rounds is None
        else checks.whole_number("rounds", rounds, 1, int(problem.horizon))
    )
    with working_in(Chooser(env, problem).needs_float64(_traceable(learner, env)), env, learner):
        return _steps(env, learner, env.problem(horizon), number, last)


def _steps(
    env: Environment, learner: Learner, problem: Problem, number: Array, last: int
) -> list[Step]:
    with careful.eagerly():
        game, steps = fit.game(env, problem, learner.resolve(problem)), []
    game = as_traced(game)
    draw, show, settle = (
        careful.jit(careful.afresh(one)) for one in (game.draw, game.show, game.settle)
    )
    in_python = _without_jit if parts.foreign(game) else contextlib.nullcontext
    with jax.default_matmul_precision("highest"), careful.usual_promotion():
        with in_python():
            carry = game.start(number)
        for t in map(jnp.int32, range(1, last + 1)):
            shown = show(t, carry, uniforms := draw(number, t))
            with in_python():
                carry, decision = game.respond(number, t, carry, uniforms, shown)
            steps.append(Step(int(t), shown.context.x, decision, shown.losses, carry.learner))
            carry = settle(t, carry, shown, Decision(decision.action))
    return steps


@contextlib.contextmanager
def _without_jit() -> Iterator[None]:
    """The user's own jit, cond or scan would hide values, and could reuse an older trace."""
    with careful.eagerly(), jax.disable_jit():
        yield


def _traceable(learner: Learner, env: Environment) -> Learner:
    if isinstance(learner, FromNumPy):
        raise ValueError(
            "A FromNumPy learner is plain Python already: debug it under simulate(..., workers=1)."
        )
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    fit.require(learner.name, learner, updated(env, feedback="semi"))
    return learner


@careful.eagerly()
def replay(
    env: Environment,
    learner: Learner,
    contexts: Float[ArrayLike, "T *K d"] | list,
    actions: Float[ArrayLike, "T K"] | list,
    losses: Float[ArrayLike, "T K"] | list,
    draws: Float[ArrayLike, "T draws"] | list | None = None,
    *,
    horizon: int | None = None,
    seed: int = 0,
) -> Float[np.ndarray, "T K"]:
    """Feed a recorded history to a learner, and return its marginals before each round.

    Args:
        env: Gives the problem. Its loss process is not drawn from.
        learner: Any learner whose decisions carry marginals.
        contexts: Each round's context: a vector, or on arm features a table [K, d].
        actions: Each round's action, played in place of the learner's own choice.
        losses: Each round's K losses. The learner sees only what its feedback reveals.
        draws: Each round's uniforms for the learner, or only enough for one action. By default,
            and for the rest, those of `seed`.
        horizon: The horizon that the learner is tuned for. By default, the history's length.
        seed: The seed of the learner's own randomness.
    """
    xs = checks.finite_array("contexts", contexts, "T, d", "T, K, d")
    T, K = len(xs), environment.checked(env).actions.K
    problem = env.problem(T if horizon is None else horizon)
    if problem.delay or problem.sleeping:
        raise ValueError(
            "A history does not say when feedback came, or what was awake. Give replay an "
            "environment without delay and available, or use run_eagerly."
        )
    resolved = _traceable(learner, env).resolve(problem)
    played = _table("actions", actions, (T, K))
    checks.refuse_entries("actions", played, (played != 0) & (played != 1), "must be 0 or 1")
    is_short = np.shape(draws)[1:] == (problem.actions.draws,)  # type: ignore[arg-type]
    width = problem.actions.draws if is_short else resolved.draws(problem)
    history = (
        _contexts(env.contexts, _table("contexts", xs, (T, *env.contexts.x_shape))),
        played,
        _table("losses", losses, (T, K)),
        None if draws is None else _table("draws", draws, (T, width)),
    )
    program, arrays = programs.split(Game(env, problem, resolved))
    return np.asarray(_marginals(program, arrays, randomness.seed_number(seed), history))


@programs.compiled
def _marginals(program: programs.Program, arrays: list[Any], seed: Array, history: Any) -> Array:
    game = program.game(arrays)
    learner, problem = game.learner, game.problem

    def one_round(state: Any, recorded: Any) -> tuple[Any, Array]:
        t, (context, action, losses, uniforms) = recorded
        own = game.shares(game.draw(seed, t))[-1]
        uniforms = (
            own if uniforms is None else jnp.append(uniforms, own[len(uniforms) :])[: len(own)]
        )
        round = game.round(seed, t, uniforms, context)
        decision = contract.checked_decision(learner, learner.act(problem, state, round), problem)
        if decision.marginals is None:
            raise ValueError(
                f"{learner.name}.act gives no marginals: return Decision(action, marginals)."
            )
        feedback = learner.observe(Decision(action, decision.marginals, decision.memo), losses)
        return learner.update(problem, state, round, feedback), decision.marginals

    rounds = jnp.arange(1, len(history[1]) + 1, dtype=jnp.int32)
    with jax.default_matmul_precision("highest"):
        return lax.scan(one_round, game.start(seed).learner, (rounds, history))[1]


def _table(name: str, values: Any, shape: tuple[int, ...]) -> Float[np.ndarray, "T ..."]:
    table = checks.finite_array(name, values, "T, n", "T, K, d")
    if table.shape != shape:
        raise ValueError(
            f"{name} must have a row for each round, shape {shape}; got {table.shape}."
        )
    return table


def _contexts(law: Contexts, xs: Float[np.ndarray, "T *K d"]) -> Context:
    """The contexts with their row numbers, if there are rows."""
    if not law.is_finite:
        return Context(cast(Array, xs))
    points: Any = law.points if isinstance(law, FiniteContexts) else cast(ArmFeatures, law).features
    distances, rows = spatial.KDTree(points.reshape(len(points), -1)).query(xs.reshape(len(xs), -1))
    if distances.max() > 1e-5 * law.max_norm:
        raise ValueError(f"contexts[{distances.argmax()}] is not one of the environment's points.")
    return Context(cast(Array, points[rows]), rows.astype(np.int32))
