"""Runs one seed round by round: eagerly, or through a recorded history."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float
from scipy import spatial

from jaxbandits.contexts import ArmFeatures, Context, Contexts, FiniteContexts
from jaxbandits.game import contract, environment, fit
from jaxbandits.game.environment import Environment
from jaxbandits.game.play import Carry, Game
from jaxbandits.game.precision import Chooser, working_in
from jaxbandits.identity import parts
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.kernels.trees import as_traced
from jaxbandits.learners import Decision, FromNumPy, Learner
from jaxbandits.problem import Problem, Step
from jaxbandits.runner import program as programs
from jaxbandits.support import checks


def run_eagerly(
    env: Environment, learner: Learner, *, horizon: int, seed: int = 0, rounds: int | None = None
) -> list[Step]:
    """Play one seed with concrete values, so that `print` and breakpoints work in the learner.

    It returns a `Step` for each round, until the seed stops. The draws are those of `simulate`.
    Each round takes milliseconds, so give `rounds` to stop early.
    """
    problem = environment.checked(env).problem(horizon)
    env.require_losses("run_eagerly")
    number = jnp.asarray(randomness.seed_number(seed))
    last = int(problem.horizon)
    last = last if rounds is None else checks.whole_number("rounds", rounds, 1, last)
    with working_in(Chooser(env, problem).needs_float64(_traceable(learner, env)), env, learner):
        return _steps(env, learner, env.problem(horizon), number, last)


def _steps(
    env: Environment, learner: Learner, problem: Problem, number: Array, last: int
) -> list[Step]:
    with safe_jit.eagerly():
        game, steps = fit.game(env, problem, learner.resolve(problem)), []
    game = as_traced(game)
    draw = safe_jit.jit(safe_jit.retraced(game.draw))
    show = safe_jit.jit(
        safe_jit.retraced(lambda *at: game.rounds.show(*at)._replace(instance=None))
    )
    in_python = _without_jit if parts.user_defined(game) else contextlib.nullcontext
    with jax.default_matmul_precision("highest"), safe_jit.usual_promotion():
        with in_python():
            carry = game.start(number)
        for t in map(jnp.int32, range(1, last + 1)):
            step = show(carry.world, t, uniforms := draw(number, t))
            step = step._replace(instance=game.env.losses.instance_of(carry.world.losses))
            with in_python():
                carry, step = game.respond(number, carry, step, uniforms)
                carry = game.settle(carry, step)
            steps.append(step)
            if carry.stopped_in:
                break
    return steps


@contextlib.contextmanager
def _without_jit() -> Iterator[None]:
    """Disables jit, as the user's own jit, cond or scan would hide values or reuse an old trace."""
    with safe_jit.eagerly(), jax.disable_jit():
        yield


def _traceable(learner: Learner, env: Environment) -> Learner:
    if isinstance(learner, FromNumPy):
        raise ValueError(
            "A FromNumPy learner is plain Python already: debug it under simulate(..., workers=1)."
        )
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    fit.require(learner.name, learner, env)
    return learner


@safe_jit.eagerly()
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
        env: The environment that defines the problem. No losses are drawn from it.
        learner: Any learner whose decisions carry marginals.
        contexts: Each round's context: a vector, or on arm features a table [K, d].
        actions: Each round's action, played in place of the learner's own choice.
        losses: Each round's K losses. The learner sees only what the feedback model reveals.
        draws: Each round's uniforms for the learner, or only enough for one action. Any that are
            not given come from `seed`.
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

    def one_round(carry: Carry, recorded: Any) -> tuple[Carry, Array]:
        t, (context, action, losses, given) = recorded
        own = (uniforms := game.draw(seed, t))[randomness.LEARNER]
        if given is not None:
            uniforms[randomness.LEARNER] = jnp.append(given, own[len(given) :])[: len(own)]
        step = Step(t, context, losses, losses, jnp.ones(len(losses), bool))
        round = game.round(seed, step, uniforms)
        decision = learner.act(problem, carry.learner, round)
        decision = contract.checked_decision(learner, decision, problem)
        if decision.marginals is None:
            raise ValueError(
                f"{learner.name}.act gives no marginals: return Decision(action, marginals)."
            )
        step = game.observe(carry, step, Decision(action, None, decision.memo), uniforms)
        last = None if carry.previous_action is None else action
        state = game.learn(carry.learner, round, step)
        return carry._replace(learner=state, previous_action=last), decision.marginals

    rounds = jnp.arange(1, len(history[1]) + 1, dtype=jnp.int32)
    with jax.default_matmul_precision("highest"):
        return lax.scan(one_round, game.start(seed), (rounds, history))[1]


def _table(name: str, values: Any, shape: tuple[int, ...]) -> Float[np.ndarray, "T ..."]:
    table = checks.finite_array(name, values, "T, n", "T, K, d")
    if table.shape != shape:
        raise ValueError(
            f"{name} must have a row for each round, shape {shape}; got {table.shape}."
        )
    return table


def _contexts(contexts: Contexts, xs: Float[np.ndarray, "T *K d"]) -> Context:
    """The contexts with their row numbers, if there are rows."""
    if not contexts.is_finite:
        return Context(cast(Array, xs))
    points: Any = (
        contexts.points
        if isinstance(contexts, FiniteContexts)
        else cast(ArmFeatures, contexts).features
    )
    distances, rows = spatial.KDTree(points.reshape(len(points), -1)).query(xs.reshape(len(xs), -1))
    if distances.max() > 1e-5 * contexts.max_norm:
        raise ValueError(f"contexts[{distances.argmax()}] is not one of the environment's points.")
    return Context(cast(Array, points[rows]), rows.astype(np.int32))
