"""Jobs of the sizes that many papers use, each with peers: short loops in NumPy or plain JAX.

A peer plays the same game, but keeps no metrics and breaks no ties at random.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxbandits as jb
from jaxbandits.learners import Decision, Learner

NO_CONTEXT = jb.contexts.MHot(1, 1)
NOISE = 0.1


class Job(NamedTuple):
    """Each of the `peers` plays so many rounds of all the `seeds`."""

    env: jb.Environment
    learner: Learner
    seeds: int
    peers: dict[str, Callable[[int], Any]]


def _directions(rng: np.random.Generator, *shape: int) -> np.ndarray:
    x = rng.standard_normal(shape, np.float32)
    return x / np.sqrt(np.einsum("...d,...d", x, x))[..., None]


def _scanned(first: Any, play: Callable[[Any, Any, Any], Any], seeds: int) -> Callable[[int], Any]:
    """The usual JAX program: `play(state, key, t)` in a loop, under `vmap` and `jit`."""

    def one_seed(key: Any, horizon: Any) -> Any:
        def one_round(t: Any, state: Any) -> Any:
            return play(state, jax.random.fold_in(key, t), t)

        return jax.lax.fori_loop(1, horizon + 1, one_round, first)

    run, keys = jax.jit(jax.vmap(one_seed, (0, None))), jax.random.split(jax.random.key(0), seeds)
    return lambda horizon: jax.block_until_ready(run(keys, horizon))


def arms(K: int, seeds: int, thompson: bool = False) -> Job:
    """UCB1 or Thompson sampling on Bernoulli arms."""
    rng, every = np.random.default_rng(0), np.arange(seeds)
    means = rng.uniform(0.2, 0.8, K)

    def in_numpy(horizon: int) -> None:
        plays, lost = np.ones((seeds, K), np.float32), np.zeros((seeds, K), np.float32)
        for t in range(1, horizon + 1):
            if thompson:
                indices = rng.beta(1 + lost, 1 + plays - lost)
            else:
                indices = lost / plays - np.sqrt(np.float32(1.5 * np.log(t)) / plays)
            arm = indices.argmin(1)
            plays[every, arm] += 1
            lost[every, arm] += rng.random(seeds) < means[arm]

    def play(state: Any, key: Any, t: Any) -> Any:
        (plays, lost), (for_arm, for_loss) = state, jax.random.split(key)
        if thompson:
            arm = jax.random.beta(for_arm, 1 + lost, 1 + plays - lost).argmin()
        else:
            arm = (lost / plays - jnp.sqrt(1.5 * jnp.log(t) / plays)).argmin()
        loss = jax.random.bernoulli(for_loss, jnp.asarray(means)[arm])
        return plays.at[arm].add(1), lost.at[arm].add(loss)

    in_jax = _scanned((jnp.ones(K), jnp.zeros(K)), play, seeds)
    env = jb.Environment(NO_CONTEXT, jb.actions.Arms(K), jb.losses.Bernoulli([means]))
    learner = jb.learners.CombTS() if thompson else jb.learners.CombUCB1()
    return Job(env, learner, seeds, {"NumPy": in_numpy, "plain JAX": in_jax})


def oful(K: int, d: int, seeds: int, fresh: bool = False) -> Job:
    """One θ for arms on the sphere, which are fixed or drawn afresh in each round."""
    rng, every = np.random.default_rng(0), np.arange(seeds)
    theta, table = _directions(rng, d), _directions(rng, K, d)

    def in_numpy(horizon: int) -> None:
        inverse = np.tile(np.eye(d, dtype=np.float32), (seeds, 1, 1))
        target = np.zeros((seeds, d), np.float32)
        for _ in range(horizon):
            phi = _directions(rng, seeds, K, d) if fresh else np.broadcast_to(table, (seeds, K, d))
            solved = phi @ inverse
            widths = np.sqrt(np.abs(np.einsum("skd,skd->sk", solved, phi)))
            arm = ((solved @ target[..., None])[..., 0] - widths).argmin(1)
            gain = solved[every, arm] / np.sqrt(1 + widths[every, arm, None] ** 2)
            inverse -= gain[:, :, None] * gain[:, None]
            losses = phi[every, arm] @ theta + rng.normal(0, NOISE, seeds)
            target += phi[every, arm] * losses[:, None]

    def play(state: Any, key: Any, t: Any) -> Any:
        (inverse, target), (for_arms, for_loss) = state, jax.random.split(key)
        phi = jax.random.normal(for_arms, (K, d)) if fresh else jnp.asarray(table)
        phi = phi / jnp.linalg.norm(phi, axis=1, keepdims=True) if fresh else phi
        squares = ((solved := phi @ inverse) * phi).sum(1)
        arm = (solved @ target - jnp.sqrt(jnp.abs(squares))).argmin()
        loss = phi[arm] @ theta + NOISE * jax.random.normal(for_loss)
        change = jnp.outer(solved[arm], solved[arm] / (1 + squares[arm]))
        return inverse - change, target + loss * phi[arm]

    in_jax = _scanned((jnp.eye(d), jnp.zeros(d)), play, seeds)
    given = (jb.contexts.Sphere(d), K) if fresh else (table,)
    losses = jb.losses.Shared(theta, jb.losses.Gaussian(NOISE))
    env = jb.Environment(jb.contexts.ArmFeatures(*given), jb.actions.Arms(K), losses)
    return Job(env, jb.learners.CombLinUCB(), seeds, {"NumPy": in_numpy, "plain JAX": in_jax})


def classes(d: int, K: int, rows: int = 5000) -> tuple[np.ndarray, np.ndarray, jb.Environment]:
    """Features, the losses of guessing each class, and the environment of both."""
    rng = np.random.default_rng(0)
    features = _directions(rng, rows, d)
    labels = (features @ _directions(rng, K, d).T).argmax(1)
    losses = (labels[:, None] != np.arange(K)).astype(np.float32)
    parts = jb.contexts.Finite(features), jb.actions.Arms(K), jb.losses.Table(losses)
    return features, losses, jb.Environment(*parts)


def linucb(d: int, seeds: int, K: int = 10) -> Job:
    """Disjoint models on a table. NumPy is fastest seed by seed, as one then fits the cache."""
    (features, losses, env), rng = classes(d, K), np.random.default_rng(0)

    def in_numpy(horizon: int) -> None:
        for _ in range(seeds):
            inverses = np.tile(np.eye(d, dtype=np.float32), (K, 1, 1))
            targets = np.zeros((K, d), np.float32)
            for row in rng.integers(len(features), size=horizon):
                solved = (inverses.reshape(K * d, d) @ (x := features[row])).reshape(K, d)
                squares = solved @ x
                arm = (np.einsum("kd,kd->k", solved, targets) - np.sqrt(np.abs(squares))).argmin()
                inverses[arm] -= solved[arm, :, None] * (solved[arm] / (1 + squares[arm]))
                targets[arm] += losses[row, arm] * x

    def play(state: Any, key: Any, t: Any) -> Any:
        (inverses, targets), row = state, jax.random.randint(key, (), 0, len(features))
        squares = (solved := inverses @ (x := jnp.asarray(features)[row])) @ x
        arm = ((solved * targets).sum(1) - jnp.sqrt(jnp.abs(squares))).argmin()
        change = jnp.outer(solved[arm], solved[arm] / (1 + squares[arm]))
        return inverses.at[arm].add(-change), targets.at[arm].add(jnp.asarray(losses)[row, arm] * x)

    in_jax = _scanned((jnp.tile(jnp.eye(d), (K, 1, 1)), jnp.zeros((K, d))), play, seeds)
    return Job(env, jb.learners.LinUCB(), seeds, {"NumPy": in_numpy, "plain JAX": in_jax})


class Network(Learner):
    """ε-greedy on a network with one hidden layer, which takes a step of Adam in each round."""

    hidden: int
    feedback = "semi"

    def draws(self, problem: Any) -> int:
        return 2

    def first(self, d: int, K: int) -> Any:
        rng = np.random.default_rng(0)
        layers = _directions(rng, d, self.hidden), _directions(rng, self.hidden, K) / 10
        return (weights := jax.tree.map(jnp.asarray, layers)), optax.adam(1e-3).init(weights)

    def predicted(self, weights: Any, x: Any) -> Any:
        return jax.nn.relu(x @ weights[0]) @ weights[1]

    def chosen(self, state: Any, x: Any, uniforms: Any) -> Any:
        K = len(losses := self.predicted(state[0], x))
        return jax.nn.one_hot(
            jnp.where(uniforms[0] < 0.05, uniforms[1] * K // 1, losses.argmin()).astype(int), K
        )

    def trained(self, state: Any, x: Any, action: Any, loss: Any) -> Any:
        slopes = jax.grad(lambda w: jnp.square(action * self.predicted(w, x) - loss).sum())(
            state[0]
        )
        steps, moments = optax.adam(1e-3).update(slopes, state[1])
        return optax.apply_updates(state[0], steps), moments

    def init(self, problem: Any, key: Any) -> Any:
        return self.first(problem.contexts.d, problem.actions.K)

    def act(self, problem: Any, state: Any, round: Any) -> Decision:
        return Decision(self.chosen(state, round.context.x, round.uniforms))

    def update(self, problem: Any, state: Any, round: Any, feedback: Any) -> Any:
        return self.trained(state, round.context.x, feedback.action, feedback.loss)


def network(d: int, hidden: int, seeds: int, K: int = 10) -> Job:
    (features, losses, env), learner = classes(d, K), Network(hidden)

    def play(state: Any, key: Any, t: Any) -> Any:
        uniforms = jax.random.uniform(key, (3,))
        row = (uniforms[2] * len(features)).astype(int)
        action = learner.chosen(state, x := jnp.asarray(features)[row], uniforms)
        return learner.trained(state, x, action, action * jnp.asarray(losses)[row])

    return Job(env, learner, seeds, {"plain JAX": _scanned(learner.first(d, K), play, seeds)})


class GPUCB(Learner):
    """On a grid of the unit interval. Its state is the posterior's mean and covariance."""

    feedback = "semi"

    def first(self, K: int) -> Any:
        grid = jnp.linspace(0, 1, K)
        return jnp.zeros(K), jnp.exp(-50 * jnp.square(grid[:, None] - grid))

    def chosen(self, state: Any) -> Any:
        return (state[0] - 2 * jnp.sqrt(jnp.maximum(state[1].diagonal(), 0))).argmin()

    def conditioned(self, state: Any, arm: Any, loss: Any) -> Any:
        mean, covariance = state
        gain = covariance[arm] / (covariance[arm, arm] + NOISE)
        return mean + gain * (loss - mean[arm]), covariance - gain[:, None] * covariance[arm]

    def init(self, problem: Any, key: Any) -> Any:
        return self.first(problem.actions.K)

    def act(self, problem: Any, state: Any, round: Any) -> Decision:
        return Decision(jax.nn.one_hot(self.chosen(state), problem.actions.K))

    def update(self, problem: Any, state: Any, round: Any, feedback: Any) -> Any:
        return self.conditioned(state, feedback.action.argmax(), feedback.loss.sum())


def gaussian_process(K: int, seeds: int) -> Job:
    means, learner = np.sin(np.linspace(0, 9, K, dtype=np.float32)), GPUCB()

    def play(state: Any, key: Any, t: Any) -> Any:
        arm = learner.chosen(state)
        loss = jnp.asarray(means)[arm] + NOISE**0.5 * jax.random.normal(key)
        return learner.conditioned(state, arm, loss)

    losses = jb.losses.Linear([means], jb.losses.Gaussian(NOISE**0.5))
    env = jb.Environment(NO_CONTEXT, jb.actions.Arms(K), losses)
    return Job(env, learner, seeds, {"plain JAX": _scanned(learner.first(K), play, seeds)})


class Spectral(Learner):
    """Linear Thompson sampling on arm features, by way of an eigendecomposition."""

    feedback = "semi"

    def draws(self, problem: Any) -> int:
        return problem.contexts.d

    def init(self, problem: Any, key: Any) -> Any:
        return jnp.eye(problem.contexts.d), jnp.zeros(problem.contexts.d)

    def act(self, problem: Any, state: Any, round: Any) -> Decision:
        sizes, axes = jnp.linalg.eigh(state[0])
        noise = NOISE * jb.kernels.randomness.normals(round.uniforms) / jnp.sqrt(sizes)
        return Decision(
            problem.actions.minimise(round.context.x @ (axes @ (state[1] @ axes / sizes + noise)))
        )

    def update(self, problem: Any, state: Any, round: Any, feedback: Any) -> Any:
        x = feedback.action @ round.context.x
        return state[0] + jnp.outer(x, x), state[1] + feedback.loss.sum() * x


def spectral(d: int, seeds: int) -> Job:
    return Job(oful(50, d, seeds, fresh=True).env, Spectral(), seeds, {})


def dense(kind: Any, d: int, K: int, m: int, count: int, seeds: int) -> Job:
    """A learner of Zierahn et al., which sums over `count` dense contexts in each round."""
    rng = np.random.default_rng(0)
    contexts = jb.contexts.Finite(rng.dirichlet(np.ones(d), count))
    env = jb.Environment(contexts, jb.actions.MSets(K, m), jb.losses.Bernoulli(rng.random((d, K))))
    return Job(env, kind(3e-3, 3e-3), seeds, {})
