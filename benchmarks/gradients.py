"""The score-function gradient of a recurrent policy, beside a plain run and a loop in plain JAX.

Both gradients play two runs a seed, each the other's baseline, and so have the same variance.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

import jaxbandits as jb
from benchmarks.common import report, seconds

HORIZON, MEANS, REPEATS, BATCHES = 200, np.array([0.4, 0.6]), 7, 500
USUAL_HIDDEN, FEW_SEEDS = 23, 32
Network = tuple[eqx.nn.GRUCell, eqx.nn.Linear]


def network(hidden: int) -> Network:
    keys = jax.random.split(jax.random.key(0))
    return eqx.nn.GRUCell(4, hidden, key=keys[0]), eqx.nn.Linear(hidden, 2, key=keys[1])


class Recurrent(jb.learners.Learner):
    net: Network
    feedback = "semi"

    def init(self, problem: Any, key: PRNGKeyArray) -> Float[Array, " hidden"]:
        return jnp.zeros(self.net[0].hidden_size)

    def act(self, problem: Any, state: Array, round: Any) -> jb.learners.Decision:
        policy = problem.actions.with_marginals(jax.nn.softmax(self.net[1](state)))
        return jb.learners.Decision(policy.sample(round.uniforms), policy.mean())

    def update(self, problem: Any, state: Array, round: Any, feedback: Any) -> Array:
        return self.net[0](jnp.concatenate([feedback.action, feedback.loss]), state)


def shuffled(key: PRNGKeyArray) -> Float[Array, " 2"]:
    return jnp.where(jax.random.bernoulli(key), MEANS, MEANS[::-1])


def by_hand(net: Network, key: PRNGKeyArray, seeds: int) -> Float[Array, ""]:
    """A number whose gradient is the estimate, with all seeds in each matrix product."""
    keys = jax.random.split(key, 3)
    means = jax.vmap(shuffled)(jax.random.split(keys[0], seeds))
    losses = jax.random.bernoulli(keys[1], means, (HORIZON, seeds, 2))
    coins = jax.random.uniform(keys[2], (HORIZON, 2, seeds))
    cell, head = (jax.vmap(jax.vmap(part)) for part in net)

    def one_round(states: Array, drawn: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        logs = jax.nn.log_softmax(head(states))
        actions = jax.nn.one_hot(1 * (drawn[1] >= jnp.exp(logs[..., 0])), 2)
        terms = (jnp.exp(logs) * (means - MEANS.min())).sum(-1), (actions * logs).sum(-1)
        return cell(jnp.concatenate([actions, actions * drawn[0]], -1), states), terms

    first = jnp.zeros((2, seeds, net[0].hidden_size))
    gaps, logs = jax.lax.scan(one_round, first, (losses, coins))[1]
    later = jax.lax.stop_gradient(gaps.sum(0) - gaps.cumsum(0))
    return (gaps + logs * (later - later[:, ::-1])).sum(0).mean()


def contestants(seeds: int, device: str) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """Ours and the loop, as functions of the network and the number of a batch of seeds."""
    prior = jb.losses.Prior(
        lambda key: jb.losses.Bernoulli(shuffled(key)[None]), jb.losses.LossBounds(0, 1)
    )
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), prior)

    def ours(net: Network, batch: Any) -> Array:
        given = {"horizon": HORIZON, "seeds": batch * seeds + np.arange(seeds), "device": device}
        return jb.expected_regret(env, Recurrent(net), **given)

    return ours, lambda net, batch: by_hand(net, jax.random.key(batch), seeds)


def compared(hidden: int, seeds: int, device: str) -> dict[str, Any]:
    net, (ours, peer) = network(hidden), contestants(seeds, device)

    def best(function: Callable[..., Any]) -> float:
        times = (seconds(lambda: jax.block_until_ready(function(net, 0))) for _ in range(REPEATS))
        return 1e3 * min(times)

    run, gradient, loop = (best(jax.jit(one)) for one in (ours, jax.grad(ours), jax.grad(peer)))
    return {
        "parameters": ravel_pytree(net)[0].size,
        "seeds": seeds,
        "run, ms": run,
        "gradient, ms": gradient,
        "plain runs": gradient / run,
        "by hand, ms": loop,
        "gain": loop / gradient,
        "without jit, ms": best(jax.grad(ours)),
    }


def variance(objective: Callable[..., Array]) -> float:
    """Of one seed's gradient, summed over the parameters."""
    gradient, net = jax.jit(jax.grad(objective)), network(USUAL_HIDDEN)
    each = [ravel_pytree(gradient(net, batch))[0] for batch in range(BATCHES)]
    return float(FEW_SEEDS * np.var(each, axis=0, ddof=1).sum())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--hidden", type=int, nargs="+", default=[8, USUAL_HIDDEN, 64])
    parser.add_argument("--seeds", type=int, nargs="+", default=[32, 256, 2048])
    given = parser.parse_args(arguments)
    with jax.default_device(jax.devices(given.device)[0]):
        rows = [compared(n, seeds, given.device) for n in given.hidden for seeds in given.seeds]
        ours, peer = map(variance, contestants(FEW_SEEDS, given.device))
    report("gradients", rows)
    print(f"The variance for one seed is {ours:.0f}, and by hand {peer:.0f}.")


if __name__ == "__main__":
    main()
