"""The baseline to beat: CO2-FTRL and Exp3-Tensor in float64 NumPy, vectorised over seeds.

Contexts are uniform over the 0/1 vectors of length d with s ones, actions are the m-sets of K
sub-actions, and the entries of Θ are Bernoulli. S is the number of seeds in a batch, C of contexts
and N of actions. An action is held as the indices of its ones. Policies have their short axis
first, because NumPy reduces slowly along a short last axis.
"""

import itertools
import math

import numpy as np
from jaxtyping import Float, Int

# Seeds run in batches whose policy table has about this many entries, so that it stays in cache.
POLICY_ENTRIES = 2**18
# Weights are kept above exp(this), so that the uncapped ones never sum to zero.
LOG_WEIGHT_FLOOR = -600.0


def run(
    name: str,
    d: int,
    s: int,
    K: int,
    m: int,
    means: Float[np.ndarray, "d K"],
    eta: float,
    gamma: float,
    horizon: int,
    seeds: int,
) -> Float[np.ndarray, " seeds"]:
    """The final pseudo-regret of "CO2-FTRL" or "Exp3-Tensor" in `seeds` independent runs."""
    if name not in LEARNERS:
        raise ValueError(f"Unknown learner {name!r}: choose from {list(LEARNERS)}.")
    features = _subsets(d, s)
    points = _indicators(features, d)
    policy_rows = K if name == "CO2-FTRL" else math.comb(K, m)
    batches = min(seeds, math.ceil(seeds * policy_rows * len(points) / POLICY_ENTRIES))
    rng = np.random.default_rng(0)
    regrets = []
    for batch in np.array_split(np.arange(seeds), batches):
        learner = LEARNERS[name](points, K, m, eta, gamma, len(batch))
        regrets.append(_play(learner, features, m, means, horizon, len(batch), rng))
    return np.concatenate(regrets)


class CO2FTRL:
    """`jaxbandits.reference.CO2FTRL` for S seeds at once."""

    def __init__(
        self, points: Float[np.ndarray, "C d"], K: int, m: int, eta: float, gamma: float, S: int
    ) -> None:
        C, d = points.shape
        self.points, self.m, self.eta, self.gamma = points, m, eta, gamma
        self.seeds = np.arange(S)
        self.theta = np.zeros((K, S, d))
        self.cover = np.arange(math.ceil(K / m) * m).reshape(-1, m) % K
        table, self.unpack = _packed_outer_products(points)
        self.context_table = (1 - gamma) * table / C
        exploration = _indicators(self.cover, K).mean(axis=0)
        self.exploration_covariances = gamma * np.outer(exploration, table.mean(axis=0))

    def act(
        self, contexts: Int[np.ndarray, " S"], rng: np.random.Generator
    ) -> Int[np.ndarray, "S m"]:
        K, S, d = self.theta.shape
        log_weights = (-self.eta * self.theta).reshape(K * S, d) @ self.points.T
        self.leader = _project(log_weights.reshape(K, S, -1), self.m)
        coin, offset = rng.random((2, S))
        edges = self.leader[:-1, self.seeds, contexts].cumsum(axis=0)
        systematic = (edges[..., None] <= offset[:, None] + np.arange(self.m)).sum(axis=0)
        explored = self.cover[(offset * len(self.cover)).astype(int)]
        return np.where(coin[:, None] < self.gamma, explored, systematic)

    def update(
        self,
        contexts: Int[np.ndarray, " S"],
        played: Int[np.ndarray, "S m"],
        losses: Float[np.ndarray, "S m"],
    ) -> None:
        columns, seeds = played.ravel(), self.seeds.repeat(self.m)
        packed = self.leader[columns, seeds] @ self.context_table
        packed += self.exploration_covariances[columns]
        observed = losses.reshape(-1, 1) * self.points[contexts[seeds]]
        covariances = packed.take(self.unpack, axis=1)
        self.theta[columns, seeds] += np.linalg.solve(covariances, observed[..., None])[..., 0]


class Exp3Tensor:
    """`jaxbandits.reference.Exp3Tensor` for S seeds at once, with m < K."""

    def __init__(
        self, points: Float[np.ndarray, "C d"], K: int, m: int, eta: float, gamma: float, S: int
    ) -> None:
        C, d = points.shape
        self.points, self.eta, self.gamma = points, eta, gamma
        self.seeds = np.arange(S)
        self.theta = np.zeros((K, S, d))
        self.subsets = _subsets(K, m)
        self.actions = _indicators(self.subsets, K)
        context_table, unpack_context = _packed_outer_products(points)
        self.action_table, unpack_action = _packed_outer_products(self.actions)
        self.context_table = (1 - gamma) * context_table / C
        self.exploration_psi = gamma * np.outer(self.action_table.mean(0), context_table.mean(0))
        # Where each entry of kron(A Aᵀ, x xᵀ) lies among the products of the two triangles.
        unpack = unpack_action[:, None, :, None] * context_table.shape[1] + unpack_context[:, None]
        self.unpack = unpack.reshape(K * d, K * d)

    def act(
        self, contexts: Int[np.ndarray, " S"], rng: np.random.Generator
    ) -> Int[np.ndarray, "S m"]:
        K, S, d = self.theta.shape
        N = len(self.actions)
        scores = (-self.eta * self.theta).reshape(K * S, d) @ self.points.T
        weights = (self.actions @ scores.reshape(K, -1)).reshape(N, S, -1)
        weights -= weights.max(axis=0)
        np.exp(weights, out=weights)
        weights *= 1 / weights.sum(axis=0)
        self.softmax = weights
        policy = (1 - self.gamma) * weights[:, self.seeds, contexts] + self.gamma / N
        self.chosen = (policy[:-1].cumsum(axis=0) <= rng.random(S)).sum(axis=0)
        return self.subsets[self.chosen]

    def update(
        self,
        contexts: Int[np.ndarray, " S"],
        played: Int[np.ndarray, "S m"],
        losses: Float[np.ndarray, "S m"],
    ) -> None:
        K, S, d = self.theta.shape
        N, _, C = self.softmax.shape
        by_action = (self.softmax.reshape(N * S, C) @ self.context_table).reshape(N, S, -1)
        packed = self.action_table.T @ by_action.swapaxes(0, 1) + self.exploration_psi
        psi = packed.reshape(S, -1).take(self.unpack, axis=1)
        scaled_contexts = losses.sum(axis=1, keepdims=True) * self.points[contexts]
        observed = self.actions[self.chosen][:, :, None] * scaled_contexts[:, None, :]
        estimate = np.linalg.solve(psi, observed.reshape(S, K * d, 1))
        self.theta += estimate.reshape(S, K, d).swapaxes(0, 1)


LEARNERS: dict[str, type[CO2FTRL | Exp3Tensor]] = {"CO2-FTRL": CO2FTRL, "Exp3-Tensor": Exp3Tensor}


def _play(
    learner: CO2FTRL | Exp3Tensor,
    features: Int[np.ndarray, "C s"],
    m: int,
    means: Float[np.ndarray, "d K"],
    horizon: int,
    S: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, " S"]:
    mean_losses = means[features].sum(axis=1)
    # Shifted so that an action's entries sum to its gap to the context's best action.
    gaps = mean_losses - np.sort(mean_losses)[:, :m].mean(axis=1, keepdims=True)
    regret = np.zeros((S, m))
    for _ in range(horizon):
        contexts = rng.integers(len(features), size=S)
        played = learner.act(contexts, rng)
        # Only the s×m entries of Θ that reach the learner are drawn.
        p = means[features[contexts].T[:, :, None], played]
        losses = (rng.random(p.shape) < p).sum(axis=0, dtype=np.float64)
        learner.update(contexts, played, losses)
        regret += gaps[contexts[:, None], played]
    return regret.sum(axis=1)


def _project(log_weights: Float[np.ndarray, "K S C"], m: int) -> Float[np.ndarray, "K S C"]:
    """min(1, c w) with sum m, by at most m - 1 rescales and no sort. Overwrites its argument."""
    log_weights -= log_weights.max(axis=0)
    weights = np.exp(np.maximum(log_weights, LOG_WEIGHT_FLOOR, out=log_weights), out=log_weights)
    scale = m / weights.sum(axis=0)
    for _ in range(m - 1):
        free = weights <= 1 / scale
        if free.all():
            break
        mass_left = m - len(weights) + free.sum(axis=0)
        # The scale only grows; the maximum keeps it where rounding has capped all m.
        scale = np.maximum(scale, mass_left / (weights * free).sum(axis=0))
    weights *= scale
    return np.minimum(weights, 1.0, out=weights)


def _subsets(n: int, size: int) -> Int[np.ndarray, "count size"]:
    return np.array(list(itertools.combinations(range(n), size)))


def _indicators(subsets: Int[np.ndarray, "count size"], n: int) -> Float[np.ndarray, "count n"]:
    return np.eye(n)[subsets].sum(axis=1)


def _packed_outer_products(
    rows: Float[np.ndarray, "count n"],
) -> tuple[Float[np.ndarray, "count pairs"], Int[np.ndarray, "n n"]]:
    """The upper triangle of each v vᵀ, and the indices that unpack one into the whole matrix."""
    n = rows.shape[1]
    i, j = np.triu_indices(n)
    unpack = np.empty((n, n), dtype=np.intp)
    unpack[i, j] = unpack[j, i] = np.arange(len(i))
    return rows[:, i] * rows[:, j], unpack
