"""Ready-made environments: lower bounds, the three regimes, routing, and published experiments."""

import itertools
import math

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxbandits import costs, feedback, losses
from jaxbandits.actions import ActionSet, Arms, Matchings, MSets, Paths, Product, grid_edges
from jaxbandits.actions.base import MOST_SUBACTIONS
from jaxbandits.contexts import (
    ArmFeatures,
    Ball,
    Contexts,
    MHot,
    Simplex,
    Sphere,
    TruncatedGaussian,
)
from jaxbandits.contexts.continuous import ClippedSquare
from jaxbandits.game.environment import Environment
from jaxbandits.losses.correlated import SharedNoise
from jaxbandits.losses.misreported import Misreported
from jaxbandits.losses.preferences import Winner
from jaxbandits.support import checks

__all__ = [
    "abrupt_changes",
    "alternating",
    "bernoulli_arms",
    "bernoulli_grid",
    "cascade",
    "corrupted",
    "duels",
    "full_bandit_lower_bound",
    "gaussian_arms",
    "gaussian_grid",
    "gaussian_process",
    "late_bloomer",
    "lies",
    "logistic_arms",
    "routing",
    "semi_bandit_lower_bound",
    "stochastic",
    "switch",
]


def semi_bandit_lower_bound(
    d: int, K: int, horizon: int, epsilon: float | None = None, shared: bool = True
) -> Environment:
    """Theorem 18 of Zierahn et al.: one-hot contexts, and one random arm of mean 1/2 − ε.

    The theorem does not fix ε. The bound covers only learners that share nothing between contexts;
    set `shared=False` to give each context its own best arm.

    Args:
        d: The number of contexts, which are one-hot.
        K: The number of arms.
        horizon: T, which is used only for the default ε.
        epsilon: ε, the gap in [0, 1/2] between the best arm and the others. None means min(1/4,
            √(dK/T)/4).
        shared: Whether all contexts have the same best action. If not, each draws its own.
    """
    contexts, arms = MHot(d, 1), Arms(K)
    if epsilon is None:
        epsilon = min(1, math.sqrt(d * K / checks.whole_number("horizon", horizon))) / 4
    good = 0.5 - checks.real_number("epsilon", epsilon, 0, 0.5)
    return Environment(contexts, arms, losses.RandomBernoulli(d, K, 1, good, 0.5, shared))


def full_bandit_lower_bound(
    d: int, K: int, m: int, horizon: int, shared: bool = True
) -> Environment:
    """Theorem 19 of Zierahn et al.: m groups of K/m arms, with noise that all entries share.

    Losses are 1/2 − εA* + ζ clipped to [0, 1], where ζ has the variance σ² = 1/(192 + 96 ln T) and
    ε = σ√(dmK/(4T)).

    Args:
        d: The number of contexts, which are one-hot.
        K: The number of sub-actions, which must be a multiple of m and at least 2m.
        m: The number of groups, from each of which an action takes one arm.
        horizon: T, which sets σ and ε.
        shared: Whether all contexts have the same best action. If not, each draws its own.
    """
    contexts, K, m = MHot(d, 1), checks.whole_number("K", K), checks.whole_number("m", m)
    if K % m or 2 * m > K:
        raise ValueError(f"K must be a multiple of m and at least 2m, got K = {K} and m = {m}.")
    std = (192 + 96 * math.log(checks.whole_number("horizon", horizon))) ** -0.5
    epsilon = std * math.sqrt(d * m * K / (4 * horizon))
    return Environment(contexts, Product([K // m] * m), SharedNoise(K, epsilon, std, bool(shared)))


def stochastic(
    d: int = 3,
    K: int = 3,
    m: int = 1,
    gap: float = 0.5,
    noise: float = 0.5,
    one_best: bool = False,
    continuous: bool = False,
) -> Environment:
    """Context i makes the m sub-actions from i·m on cost −gap/2, and the rest gap/2.

    Args:
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of sub-actions in an action. 1 gives `Arms`, and more give `MSets`.
        gap: The difference between the mean losses of the best sub-actions and the others.
        noise: The half-width of the uniform noise on each loss.
        one_best: Whether the first m sub-actions are the best in every context.
        continuous: Whether contexts are uniform on the simplex. If not, they are one-hot.
    """
    sets, theta = _sets(d, K, m, continuous), _gapped(d, K, m, gap)
    return Environment(*sets, losses.Linear(theta[[0] * d] if one_best else theta, noise))


def corrupted(
    budget: float,
    d: int = 3,
    K: int = 3,
    m: int = 1,
    gap: float = 0.5,
    noise: float = 0.5,
    continuous: bool = False,
) -> Environment:
    """`stochastic`, with the sub-actions rotated for as long as the corruption `budget` lasts.

    Args:
        budget: The total corruption, counted as in `jb.losses.Corrupted`.
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of sub-actions in an action. 1 gives `Arms`, and more give `MSets`.
        gap: The difference between the mean losses of the best sub-actions and the others.
        noise: The half-width of the uniform noise on each loss.
        continuous: Whether contexts are uniform on the simplex. If not, they are one-hot.
    """
    sets, theta = _sets(d, K, m, continuous), _gapped(d, K, m, gap)
    return Environment(*sets, losses.Corrupted(theta, _rotated(theta, m), budget, noise))


def switch(
    horizon: int,
    d: int = 3,
    K: int = 3,
    m: int = 1,
    gap: float = 0.5,
    noise: float = 0.5,
    continuous: bool = False,
) -> Environment:
    """`stochastic`, but the best sub-actions change after a third of the horizon.

    Args:
        horizon: T, which places the switch after round ⌊T/3⌋.
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of sub-actions in an action. 1 gives `Arms`, and more give `MSets`.
        gap: The difference between the mean losses of the best sub-actions and the others.
        noise: The half-width of the uniform noise on each loss.
        continuous: Whether contexts are uniform on the simplex. If not, they are one-hot.
    """
    sets, theta = _sets(d, K, m, continuous), _gapped(d, K, m, gap)
    after = checks.whole_number("horizon", horizon) // 3
    phases = [theta, _rotated(theta, m)]
    return Environment(*sets, losses.Switching(phases, after, noise=noise))


def late_bloomer(
    horizon: int, d: int = 3, K: int = 3, m: int = 1, noise: float = 0.5, continuous: bool = False
) -> Environment:
    """m sub-actions cost 1/2 until T/10, and then −1/2. The next m cost 0, and the rest 1/4.

    Args:
        horizon: T, which places the switch after round ⌊T/10⌋.
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of sub-actions in an action. 1 gives `Arms`, and more give `MSets`.
        noise: The half-width of the uniform noise on each loss.
        continuous: Whether contexts are uniform on the simplex. If not, they are one-hot.
    """
    sets, group = _sets(d, K, m, continuous), _groups(d, K, m)
    phases = [np.select([group == 0, group == 1], [cost, 0], 0.25) for cost in (0.5, -0.5)]
    after = checks.whole_number("horizon", horizon) // 10
    return Environment(*sets, losses.Switching(phases, after, noise=noise))


def alternating(
    d: int = 3, K: int = 3, m: int = 1, noise: float = 0.5, continuous: bool = False
) -> Environment:
    """The gap stays 1/8 while the best cost is −1/2 and 3/8 in turn, in phases growing by 1.6.

    After the stochastically constrained adversary of Zimmert and Seldin (2021).

    Args:
        d: The dimension of a context.
        K: The number of sub-actions.
        m: The number of sub-actions in an action. 1 gives `Arms`, and more give `MSets`.
        noise: The half-width of the uniform noise on each loss.
        continuous: Whether contexts are uniform on the simplex. If not, they are one-hot.
    """
    sets, gaps = _sets(d, K, m, continuous), 0.125 * (_groups(d, K, m) > 0)
    after = np.cumsum(np.ceil(1.6 ** np.arange(43)))  # as many as 32 bits can count
    return Environment(*sets, losses.Switching([gaps - 0.5, gaps + 0.375], after, noise=noise))


def routing(
    rows: int = 4, columns: int = 4, d: int = 3, noise: float = 0.1, seed: int = 0
) -> Environment:
    """Cross a grid from corner to corner. A context is a mixture of d traffic conditions.

    Each condition leaves one route clear, with delays of 0.1 an edge against 0.9 elsewhere. The
    first two routes run round the grid's two sides, and further ones are drawn from `seed`.

    Args:
        rows: The number of rows of nodes.
        columns: The number of columns of nodes.
        d: The number of traffic conditions.
        noise: The half-width of the uniform noise on each edge's delay.
        seed: The seed that chooses the clear route of each condition after the first two.
    """
    contexts, edges = Simplex(d), grid_edges(rows, columns)
    actions = Paths(edges, 0, rows * columns - 1)
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    steps = [1] * (columns - 1) + [columns] * (rows - 1)
    theta = np.full((d, len(edges)), 0.9)
    for i in range(d):
        route = steps if i == 0 else steps[::-1] if i == 1 else rng.permutation(steps)
        nodes = np.cumsum([0, *route])
        theta[i, [edges.index(edge) for edge in itertools.pairwise(nodes)]] = 0.1
    return Environment(contexts, actions, losses.Linear(theta, noise))


def gaussian_grid(side: int = 31, d: int = 200, prior: float = 10, noise: float = 1) -> Environment:
    """Section 6.1 of Wen, Kveton and Ashkan (2015): paths across a grid of side × side nodes.

    Each seed draws its edges' features from N(0, I) and its θ from N(0, prior² I). The noise is
    N(0, noise²).

    Args:
        side: The number of nodes along each side of the grid.
        d: The dimension of an edge's features.
        prior: The standard deviation of each entry of θ.
        noise: The standard deviation of the Gaussian noise.
    """
    edges, d = grid_edges(side, side), checks.whole_number("d", d)
    prior, reach = (
        checks.positive_number("prior", checks.fixed("prior", prior)),
        math.sqrt(d) + 8,
    )  # passed once in e^32
    return Environment(
        ArmFeatures(TruncatedGaussian(d, 1, reach), len(edges), fresh=False),
        Paths(edges, 0, side**2 - 1),
        losses.Shared(TruncatedGaussian(d, prior, prior * reach), losses.Gaussian(noise)),
    )


def bernoulli_arms(means: list[float], m: int = 1, alternate: bool = False) -> Environment:
    """Choose m Bernoulli arms, which lose 1 with the probabilities `means`. There is no context.

    With `alternate` their gaps stay, while the least mean is 0 and the greatest 1 in turn. The
    first phase lasts one round, and each next one ⌈1.6 times the last⌉ (Zimmert and Seldin 2021).

    Args:
        means: The mean loss of each of the K arms, in [0, 1].
        m: The number of arms chosen in each round.
        alternate: Whether the means shift between phases, as above. If not, they are constant.
    """
    coins = losses.Bernoulli(checks.traceable_array("means", means, "K")[None])
    sets = _sets(1, coins.means.size, m, continuous=False)
    if not alternate:
        return Environment(*sets, coins)
    lengths = itertools.accumulate(range(41), lambda last, _: -(-8 * last // 5), initial=1)
    phases = [coins.means - coins.means.min(), 1 - (coins.means.max() - coins.means)]
    return Environment(*sets, losses.CoinFlips(losses.Switching(phases, np.cumsum([*lengths]))))


def gaussian_arms(means: list[float], std: float = 1.0) -> Environment:
    """Choose one of some arms with Gaussian losses. There is no context.

    Args:
        means: The mean loss of each of the K arms.
        std: The standard deviation of each loss.
    """
    row = checks.traceable_array("means", means, "K")[None]
    return Environment(MHot(1, 1), Arms(row.size), losses.Linear(row, losses.Gaussian(std)))


def cascade(click_rates: Float[ArrayLike, " items"] | list, slots: int) -> Environment:
    """The cascade model of Kveton, Szepesvári, Wen and Ashkan (2015).

    The learner shows an ordered list. The user clicks the first item that attracts, and the items
    after it are not observed. A round costs 1 if there is no click.

    The actions are `Matchings(slots, items)`, so `action.reshape(slots, items)` has the one-hot
    vector of each slot's item in its row.

    Args:
        click_rates: The probability that each item attracts. More is better.
        slots: The length of a list.
    """
    items = losses.Attractions(click_rates, slots)
    size = items.slots * len(items.click_rates)
    checks.whole_number("slots × the number of click_rates", size, 1, MOST_SUBACTIONS)
    lists = Matchings(items.slots, len(items.click_rates))
    return Environment(MHot(1, 1), lists, items, feedback.Cascade(), cost=costs.Multiplicative())


def duels(preferences: Float[ArrayLike, "K K"] | list, winner: Winner = "condorcet") -> Environment:
    """Duelling bandits: the learner picks two arms, and sees only which of them wins.

    The actions are `Product([K, K])`, so `action.reshape(2, K)` has the one-hot vectors of the two
    arms, which may be the same. A round's regret is the mean of their gaps to the `winner`.

    Args:
        preferences: A K × K matrix, with the probability that arm i beats arm j at [i, j].
        winner: The arm that regret is measured against. "condorcet" is the one that is preferred to
            every other, and a gap is its probability of winning less 1/2. "copeland" is preferred
            to the largest share of the others, and "borda" has the largest mean probability of
            beating one of them. A gap is then the difference in that score.
    """
    gaps = losses.Preferences(preferences, winner)
    return Environment(MHot(1, 1), Product([len(gaps.preferences)] * 2), gaps, feedback.Duel())


def logistic_arms(norm: float = 1.0, d: int = 2, K: int = 20) -> Environment:
    """K fresh arms in the unit ball, with logistic losses, as in Faury et al. (2022).

    Args:
        norm: ‖θ‖. All the entries of θ are equal.
        d: The dimension of an arm's features.
        K: The number of arms, whose features are drawn again in each round.
    """
    arms = ArmFeatures(Ball(d), K)
    theta = checks.real_number("norm", norm) * np.full(arms.d, arms.d**-0.5)
    return Environment(arms, Arms(K), losses.Logistic(theta))


def gaussian_process(
    points: Float[ArrayLike, "K *d"] | list | int = 100,
    lengthscale: float = 0.2,
    kernel: str = "rbf",
    noise: float = 0.1,
) -> Environment:
    """Each arm is a point, and each seed draws their mean losses from a Gaussian process.

    Args:
        points: A table with a row for each arm; a list of numbers; or a count, for so many evenly
            spaced in [0, 1].
        lengthscale: The distance over which the function changes.
        kernel: "rbf" for the squared exponential, or "matern52", "matern32" or "matern12".
        noise: The standard deviation of the Gaussian noise. That of the function is 1.
    """
    if np.ndim(points) == 0:
        points = np.linspace(0, 1, checks.whole_number("points", points, 2, MOST_SUBACTIONS))
    table = checks.finite_array("points", points, "K", "K, d")
    process = losses.GaussianProcess(lengthscale, kernel, noise=noise)
    return Environment(ArmFeatures(table.reshape(len(table), -1)), Arms(len(table)), process)


def bernoulli_grid(side: int = 5, gap: float = 0.2) -> Environment:
    """Section 7 of Kveton, Wen, Ashkan and Szepesvári (2015): paths across side × side nodes.

    The left and bottom edges lose 1 with probability (1 − gap)/2, and the others with (1 + gap)/2.

    Args:
        side: The number of nodes along each side of the grid.
        gap: The difference in [0, 1] between the mean losses of the best path's edges and the
            others.
    """
    edges, gap = grid_edges(side, side), checks.real_number("gap", gap, 0, 1)
    is_best = np.array([head % side == 0 or tail >= side * (side - 1) for tail, head in edges])
    means = (1 + np.where(is_best, -1, 1) * gap) / 2
    return Environment(MHot(1, 1), Paths(edges, 0, side**2 - 1), losses.Bernoulli([means]))


def abrupt_changes(K: int = 50, noise: float = 1) -> Environment:
    """The first experiment of Russac, Vernade and Cappé (2019), with K fresh arms in the unit disc.

    The rewards' θ is (1, 0), (−1, 0) and (0, 1) for 1,000 rounds each, and then (0, −1). The noise
    is N(0, noise²).

    Args:
        K: The number of arms, whose features are drawn again in each round.
        noise: The standard deviation of the Gaussian noise.
    """
    thetas = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    gains = losses.Switching(thetas, after=[1000, 2000, 3000], noise=losses.Gaussian(noise))
    return Environment(ArmFeatures(ClippedSquare(), K), Arms(K), losses.Gains(gains))


def lies(
    budget: float, rounds: int = 1, d: int = 5, K: int = 20, noise: float = 0.1
) -> Environment:
    """K fresh arms on the sphere, ‖θ‖ = 1 and N(0, noise²) noise. The first losses are false.

    In each of the first `rounds`, the loss seen is moved by budget / rounds against its mean's
    sign. Regret counts the true means, as in He, Zhou, Zhang and Gu (2022).

    Args:
        budget: The total amount by which the observed losses are moved.
        rounds: The number of rounds, from the first, over which the budget is spread evenly.
        d: The dimension of an arm's features.
        K: The number of arms, whose features are drawn again in each round.
        noise: The standard deviation of the Gaussian noise.
    """
    contexts = ArmFeatures(Sphere(d), K)
    process = Misreported(np.eye(contexts.d)[0], losses.Gaussian(noise), budget, rounds)
    return Environment(contexts, Arms(K), process)


def _sets(d: int, K: int, m: int, continuous: bool) -> tuple[Contexts, ActionSet]:
    return Simplex(d) if continuous else MHot(d, 1), Arms(K) if m == 1 else MSets(K, m)


def _groups(d: int, K: int, m: int) -> np.ndarray:
    """For each context, the sub-actions in blocks of m, counted from that context's best."""
    return (np.arange(K) - m * np.arange(d)[:, None]) % K // m


def _rotated(theta: Float[np.ndarray, "d K"], m: int) -> Float[np.ndarray, "d K"]:
    return checks.namespace(theta).roll(theta, m, axis=1)


def _gapped(d: int, K: int, m: int, gap: float) -> Float[np.ndarray, "d K"]:
    return checks.real_number("gap", gap) * ((_groups(d, K, m) > 0) - 0.5)
