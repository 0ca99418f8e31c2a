"""Every route by which a user's code runs avoids the sum that jax 0.10.2 miscompiles."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from tests.helpers import L, quick_and_long, run

SHAPES = (91, 14), (30, 14), (30, 91, 14)
OPERANDS = tuple(np.random.default_rng(0).normal(size=s).astype(np.float32) for s in SHAPES)
ENV = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[0.0, 1.0]]))


def scaled(a, b, x):
    return x * (a * b[:, None]).sum(2, keepdims=True)


RIGHT = scaled(*OPERANDS)
with_jvp, with_vjp = jax.custom_jvp(scaled), jax.custom_vjp(scaled)
with_jvp.defjvp(functools.partial(jax.jvp, scaled))
with_vjp.defvjp(functools.partial(jax.vjp, scaled), lambda pull, slopes: pull(slopes))
WRAPPED = {
    "plain": scaled,
    "jit": jax.jit(scaled),
    "custom_jvp": with_jvp,
    "custom_vjp": with_vjp,
    "checkpoint": jax.checkpoint(scaled),
    "cond": lambda a, b, x: jax.lax.cond(a[0, 0] < 9, scaled, lambda a, b, x: x, a, b, x),
    "loop": lambda a, b, x: jax.lax.fori_loop(
        0, 1 + (a[0, 0] > 9), lambda _, x: scaled(a, b, x), x
    ),
}


def errors(operands):
    """The largest error under each wrapper."""
    return jnp.stack([jnp.abs(one(*operands) - RIGHT).max() for one in WRAPPED.values()])


class Sums(L.Learner):
    """Plays the costly arm after any wrong sum: in `resolve`, `init`, or a round."""

    operands: tuple = OPERANDS
    early: float = 0.0
    feedback = "semi"

    def resolve(self, problem):
        return Sums(self.operands, float(errors(OPERANDS).max()))

    def init(self, problem, key):
        return errors(self.operands) + self.early

    def act(self, problem, state, round):
        action = jax.nn.one_hot(1 * ((state + errors(self.operands)).max() > 1e-2), 2)
        return L.Decision(action, action)

    def update(self, problem, state, round, feedback):
        return state


class InNumPy:
    def __init__(self, problem, rng):
        self.early = errors(OPERANDS).max()

    def act(self, x):
        return int(self.early + errors(OPERANDS).max() > 1e-2)

    def update(self, x, action, loss):
        pass


def regret():
    return jb.expected_regret(ENV, Unresolved(), horizon=2, seeds=1)


class Unresolved(Sums):
    def resolve(self, problem):
        return self


def worst(scale):
    return errors([one * scale for one in OPERANDS]).max()


ROUTES = {
    "simulate": lambda: run(ENV, Sums(), 2, 1).loss,
    "FromNumPy": lambda: run(ENV, L.FromNumPy(InNumPy), 2, 1).loss,
    "run_eagerly": lambda: jb.testing.run_eagerly(ENV, Sums(), horizon=1)[0].decision.action[1],
    "replay": lambda: jb.testing.replay(ENV, Sums(), [[1]], [[1, 0]], [[0, 1]])[0, 1],
    "expected_regret": regret,
    "the user's jit": lambda: jax.jit(regret)(),
    "bounds": lambda: (
        jb.losses.Function(lambda t: worst(t * 1.0).reshape(1, 1)).bounds(ENV.contexts, 1).highest
    ),
    "Sampler": lambda: (
        jb.contexts.Sampler(
            lambda key: 1 + worst(jnp.ceil(jax.random.uniform(key)))[None], samples=1
        ).max_norm
        - 1
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_long_sum_of_two_broadcasts_is_right(route):
    assert_allclose(ROUTES[route](), 0, atol=1e-2)


TOLLS = np.zeros(2)


def tolled(costs):
    return jax.nn.one_hot(jnp.argmin(costs + TOLLS), 2)


def tolled_in_a_loop(costs):
    return jax.lax.fori_loop(0, 2, lambda _, action: tolled(costs), costs)


def with_oracle(minimise):
    losses = jb.losses.Linear([[0.0, 1.0]])
    return jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Oracle(2, 1, minimise), losses)


def with_losses():
    losses = jb.losses.Function(lambda t: (0 * t + TOLLS)[None])
    return jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), losses)


class TolledInABranch(L.Learner):
    """It needs exactly two uniforms, so the trace that looks for overreading fails."""

    feedback = "semi"

    def draws(self, problem):
        return 2

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        def action(uniforms):
            return tolled(jnp.arange(2) + 0 * TOLLS * uniforms)

        return L.Decision(jax.lax.cond(round.t > 0, action, action, round.uniforms))

    def update(self, problem, state, round, feedback):
        return None


EDITED = {
    "learner": lambda: run(with_oracle(tolled), TolledInABranch(), 10, 1).loss[0, 0, -1],
    "oracle": lambda: run(with_oracle(tolled), L.BestPolicy(), 10, 1).loss[0, 0, -1],
    "in a loop": lambda: run(with_oracle(tolled_in_a_loop), L.BestPolicy(), 10, 1).loss[0, 0, -1],
    "xla": lambda: run(with_oracle(tolled), L.BestPolicy(), 10, 1, engine="xla").loss[0, 0, -1],
    "losses": lambda: run(with_losses(), L.Uniform(), 10, 1).loss[0, 0, -1],
    "expected_regret": lambda: (
        jb.expected_regret(with_losses(), L.Uniform(), horizon=10, seeds=1) > 0
    ),
}


@pytest.mark.parametrize("route", quick_and_long(EDITED, "oracle", "losses", "learner"))
def test_a_float64_array_that_is_changed_in_place_is_read_anew(route):
    for toll in (0, 5, 0):
        TOLLS[0] = toll
        assert bool(EDITED[route]()) == bool(toll)
