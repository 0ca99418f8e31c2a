"""The compiled baseline: CO2-FTRL and Exp3-Tensor as float64 Numba loops, one seed after another.

The problem is that of `numpy_over_seeds`. Contexts and actions are held as the indices of their
ones, so that sums skip the zeros. Tables have the C contexts on their last axis, along which the
loops vectorise. Nothing is allocated within a round.
"""

import itertools
import math

import numba
import numpy as np
from jaxtyping import Float, Int

# Weights are kept above exp(-this), so that they are never denormal and never sum to zero.
LOG_RANGE = 600.0

compiled = numba.njit(fastmath=True, error_model="numpy")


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
    """The final pseudo-regret of "CO2-FTRL" or "Exp3-Tensor" in `seeds` independent runs.

    The first call for each learner compiles it, for every size at once.
    """
    if name not in LEARNERS:
        raise ValueError(f"Unknown learner {name!r}: choose from {list(LEARNERS)}.")
    means = np.ascontiguousarray(means, dtype=np.float64)
    features = _subsets(d, s)
    mean_losses = means[features].sum(axis=1)
    # Shifted so that an action's entries sum to its gap to the context's best action.
    gaps = mean_losses - np.sort(mean_losses)[:, :m].mean(axis=1, keepdims=True)
    if name == "CO2-FTRL":
        explored = (np.arange(math.ceil(K / m) * m).reshape(-1, m) % K).astype(np.uint32)
    else:
        explored = _subsets(K, m)
    problem = features, _pairs(features), explored, _pairs(explored), means, gaps
    rng = np.random.default_rng(0)
    play = LEARNERS[name]
    return np.array([play(*problem, float(eta), float(gamma), horizon, rng) for _ in range(seeds)])


@compiled
def _co2_ftrl(features, feature_pairs, cover, _, means, gaps, eta, gamma, horizon, rng):
    """One seed of `jaxbandits.reference.CO2FTRL`."""
    (d, K), (C, s), (E, m) = means.shape, features.shape, cover.shape
    exploration = np.zeros(K)
    for k in cover.ravel():
        exploration[k] += gamma / E
    theta, factors, leader = np.zeros((K, d)), np.empty((K, d)), np.empty((K, C))
    scale, free_sum, mass_left = np.empty(C), np.empty(C), np.empty(C)
    packed, sigma, vector = np.empty(d * (d + 1) // 2), np.empty((d, d)), np.empty(d)
    played = np.empty(m, np.uint32)
    regret = 0.0
    for _t in range(horizon):
        if not _sub_action_weights(theta, eta, features, 1, factors, leader):
            _exponentiate(leader, scale)
        _project(leader, m, scale, free_sum, mass_left)

        context = int(rng.random() * C)
        if rng.random() < gamma:
            block = int(rng.random() * E)
            for j in range(m):
                played[j] = cover[block, j]
        else:
            _draw_m_set(leader, context, rng.random(), played)

        for k in played:
            regret += gaps[context, k]
            loss = _draw_loss(means, features, context, k, rng)
            if loss == 0:
                continue
            packed[:] = 0.0
            for c in range(C):
                p = ((1 - gamma) * leader[k, c] + exploration[k]) / C
                for pair in range(feature_pairs.shape[1]):
                    packed[feature_pairs[c, pair]] += p
            for i in range(d):
                for j in range(i + 1):
                    sigma[i, j] = packed[_pair(i, j)]
            vector[:] = 0.0
            for j in range(s):
                vector[features[context, j]] = loss
            _solve(sigma, vector)
            for i in range(d):
                theta[k, i] += vector[i]
    return regret


@compiled
def _exp3_tensor(
    features, feature_pairs, actions, action_pairs, means, gaps, eta, gamma, horizon, rng
):
    """One seed of `jaxbandits.reference.Exp3Tensor`, with m < K."""
    (d, K), (C, s), (N, m) = means.shape, features.shape, actions.shape
    theta, factors, weights = np.zeros((K, d)), np.empty((K, d)), np.empty((K, C))
    policy, scratch = np.empty((N, C)), np.empty(C)
    moments = np.empty((K * (K + 1) // 2, C))
    by_context = np.empty(len(moments))
    packed = np.empty((d * (d + 1) // 2, len(moments)))
    psi, vector = np.empty((K * d, K * d)), np.empty(K * d)
    # Where each entry of kron(A Aᵀ, x xᵀ) lies among the products of the two triangles.
    flat, unpack = packed.ravel(), np.empty((K * d, K * d), np.uint32)
    for i in range(K * d):
        for j in range(K * d):
            unpack[i, j] = _pair(i % d, j % d) * len(moments) + _pair(i // d, j // d)
    regret = 0.0
    for _t in range(horizon):
        multiply = _sub_action_weights(theta, eta, features, m, factors, weights)
        _action_policy(weights, multiply, actions, gamma, policy, scratch)

        context, chosen, left = int(rng.random() * C), 0, rng.random()
        while chosen < N - 1 and left >= policy[chosen, context]:
            left -= policy[chosen, context]
            chosen += 1
        loss = 0.0
        for j in range(m):
            regret += gaps[context, actions[chosen, j]]
            loss += _draw_loss(means, features, context, actions[chosen, j], rng)
        if loss == 0:
            continue

        moments[:] = 0.0
        for a in range(N):
            for pair in range(action_pairs.shape[1]):
                row = action_pairs[a, pair]
                for c in range(C):
                    moments[row, c] += policy[a, c]
        packed[:] = 0.0
        for c in range(C):
            for entry in range(len(moments)):
                by_context[entry] = moments[entry, c] / C
            for pair in range(feature_pairs.shape[1]):
                row = feature_pairs[c, pair]
                for entry in range(len(moments)):
                    packed[row, entry] += by_context[entry]
        for i in range(K * d):
            for j in range(i + 1):
                psi[i, j] = flat[unpack[i, j]]
        vector[:] = 0.0
        for j in range(m):
            for i in range(s):
                vector[actions[chosen, j] * d + features[context, i]] = loss
        _solve(psi, vector)
        for k in range(K):
            for i in range(d):
                theta[k, i] += vector[k * d + i]
    return regret


LEARNERS = {"CO2-FTRL": _co2_ftrl, "Exp3-Tensor": _exp3_tensor}


@compiled
def _sub_action_weights(theta, eta, features, power, factors, out):
    """Fill out[K, C] in proportion to exp(-η xᵀ θ_k), and return True.

    A weight is a product of s factors, so this takes K d exponentials rather than K C. If a product
    of `power` weights might underflow, it fills in their logarithms instead and returns False.
    """
    (K, d), (C, s) = theta.shape, features.shape
    lowest = 0.0
    for i in range(d):
        least = theta[0, i]
        for k in range(K):
            least = min(least, theta[k, i])
        for k in range(K):
            factors[k, i] = eta * (least - theta[k, i])
            lowest = min(lowest, factors[k, i])
    multiply = lowest * s * power > -LOG_RANGE
    for k in range(K):
        if multiply:
            for i in range(d):
                factors[k, i] = math.exp(factors[k, i])
        for c in range(C):
            out[k, c] = factors[k, features[c, 0]]
        for j in range(1, s):
            for c in range(C):
                factor = factors[k, features[c, j]]
                out[k, c] = out[k, c] * factor if multiply else out[k, c] + factor
    return multiply


@compiled
def _exponentiate(table, largest):
    """Turn each column of log-weights into weights, of which the largest is 1."""
    rows, C = table.shape
    for c in range(C):
        largest[c] = table[0, c]
    for row in range(1, rows):
        for c in range(C):
            largest[c] = max(largest[c], table[row, c])
    for row in range(rows):
        for c in range(C):
            table[row, c] = math.exp(max(table[row, c] - largest[c], -LOG_RANGE))


@compiled
def _project(weights, m, scale, free_sum, mass_left):
    """Turn each column w into min(1, c w) with sum m, by at most m rescales and no sort."""
    K, C = weights.shape
    scale[:] = 0.0
    for _ in range(m):
        free_sum[:] = 0.0
        mass_left[:] = m
        for k in range(K):
            for c in range(C):
                capped = weights[k, c] * scale[c] > 1
                free_sum[c] += 0.0 if capped else weights[k, c]
                mass_left[c] -= capped
        # The scale only grows; the maximum keeps it where rounding has capped all m.
        for c in range(C):
            scale[c] = max(scale[c], mass_left[c] / free_sum[c])
    for k in range(K):
        for c in range(C):
            weights[k, c] = min(1.0, weights[k, c] * scale[c])


@compiled
def _action_policy(weights, multiply, actions, gamma, policy, scratch):
    """Fill policy[N, C], exploration included, from the output of `_sub_action_weights`."""
    (N, m), C = actions.shape, len(scratch)
    for a in range(N):
        k = actions[a, 0]
        for c in range(C):
            policy[a, c] = weights[k, c]
        for j in range(1, m):
            k = actions[a, j]
            if multiply:
                for c in range(C):
                    policy[a, c] *= weights[k, c]
            else:
                for c in range(C):
                    policy[a, c] += weights[k, c]
    if not multiply:
        _exponentiate(policy, scratch)
    scratch[:] = 0.0
    for a in range(N):
        for c in range(C):
            scratch[c] += policy[a, c]
    for c in range(C):
        scratch[c] = (1 - gamma) / scratch[c]
    for a in range(N):
        for c in range(C):
            policy[a, c] = policy[a, c] * scratch[c] + gamma / N


@compiled
def _draw_m_set(marginals, context, offset, played):
    """Systematic sampling: lay the marginals end to end, and take those under offset + 0, 1, ..."""
    k, edge = 0, marginals[0, context]
    for j in range(len(played)):
        while edge <= offset + j and k < len(marginals) - 1:
            k += 1
            edge += marginals[k, context]
        played[j] = k


@compiled
def _draw_loss(means, features, context, k, rng):
    """The loss of sub-action k, for which only s entries of Θ need drawing."""
    loss = 0.0
    for j in range(features.shape[1]):
        loss += rng.random() < means[features[context, j], k]
    return loss


@compiled
def _solve(matrix, vector):
    """Solve in place by Cholesky's method, from the lower triangle of a positive definite matrix.

    Written out, because LAPACK catches up only at around a hundred rows.
    """
    n = len(vector)
    for j in range(n):
        pivot, partial = matrix[j, j], vector[j]
        for k in range(j):
            pivot -= matrix[j, k] * matrix[j, k]
            partial -= matrix[j, k] * vector[k]
        # The diagonal holds reciprocals, so that there is one division a column.
        matrix[j, j] = reciprocal = 1 / math.sqrt(pivot)
        vector[j] = partial * reciprocal
        for i in range(j + 1, n):
            entry = matrix[i, j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = entry * reciprocal
    for j in range(n - 1, -1, -1):
        vector[j] = solved = vector[j] * matrix[j, j]
        for k in range(j):
            vector[k] -= matrix[j, k] * solved


@compiled
def _pair(i, j):
    """Where entry (i, j) of a symmetric matrix lies in its packed lower triangle."""
    high, low = max(i, j), min(i, j)
    return high * (high + 1) // 2 + low


def _subsets(n: int, size: int) -> Int[np.ndarray, "count size"]:
    # Unsigned, so that Numba does not check for negative indices.
    return np.array(list(itertools.combinations(range(n), size)), dtype=np.uint32)


def _pairs(subsets: Int[np.ndarray, "count size"]) -> Int[np.ndarray, "count pairs"]:
    """Where the ones of each v vᵀ lie in its packed lower triangle."""
    ordered = np.sort(subsets, axis=1)
    high, low = (ordered[:, index] for index in np.tril_indices(subsets.shape[1]))
    return np.ascontiguousarray(high * (high + 1) // 2 + low)
