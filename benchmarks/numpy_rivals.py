"""The learners for one θ in float64 NumPy, on arms, vectorised over S seeds.

Vectors come in blocks, [S, B, n, d]: on arm features one block of K, and on a context K blocks of
one. Only the block played is updated, and only the arm played gets noise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

Vectors = Float[np.ndarray, "S B n d"]
Draw = Callable[[np.random.Generator], tuple[Vectors, Float[np.ndarray, "S K"]]]
"""A round's vectors, and their mean losses."""


def run(
    learner: Any, draw: Draw, noise: float, horizon: int, seeds: int
) -> Float[np.ndarray, " S"]:
    """The final regrets of a resolved JAX learner's twin."""
    rng, lanes, regret = np.random.default_rng(0), np.arange(seeds), np.zeros(seeds)
    twin = TWINS[type(learner).__name__](learner, draw(rng)[0].shape)
    for _ in range(horizon):
        phi, means = draw(rng)
        arms = twin.act(phi, rng)
        block, row = np.divmod(arms, phi.shape[2])
        paid = means[lanes, arms]
        twin.update((lanes, block), phi[lanes, block, row], paid + noise * rng.normal(size=seeds))
        regret += paid - means.min(1)
    return regret


def _dot(phi: Vectors, thetas: Float[np.ndarray, "S B d"]) -> Float[np.ndarray, "S K"]:
    return np.einsum("sbnd,sbd->sbn", phi, thetas).reshape(len(phi), -1)


def _squares(phi: Vectors, matrices: Float[np.ndarray, "S B d d"]) -> Float[np.ndarray, "S K"]:
    return np.einsum("sbnd,sbnd->sbn", phi @ matrices, phi).reshape(len(phi), -1)


def _sampled(p: Float[np.ndarray, "S K"], rng: np.random.Generator) -> Int[np.ndarray, " S"]:
    return (p[:, :-1].cumsum(1) <= rng.random((len(p), 1))).sum(1)


class CombLinUCB:
    """Keeps V⁻¹ by the Sherman-Morrison formula."""

    def __init__(self, given: Any, shape: tuple[int, ...], ridge: float | None = None) -> None:
        S, B, _, d = shape
        self.given, self.D, self.n = given, B * d, 0.0
        self.inverse = np.tile(np.eye(d) / (ridge or given.ridge), (S, B, 1, 1))
        self.theta = np.zeros((S, B, d))

    def beta(self) -> float:
        given, D = self.given, self.D
        growth = D * np.log1p(self.n / (given.ridge * D)) - 2 * np.log(given.delta)
        return given.norm * given.ridge**0.5 + given.noise * growth**0.5

    def act(self, phi: Vectors, rng: np.random.Generator) -> Int[np.ndarray, " S"]:
        costs = _dot(phi, self.theta) - self.beta() * np.sqrt(_squares(phi, self.inverse))
        # At first all vectors of one length tie.
        return (costs + 1e-12 * rng.random(costs.shape) if self.n < self.D else costs).argmin(1)

    def weight(self, squares: Float[np.ndarray, " S"]) -> Any:
        return 1.0

    def update(self, at: Any, x: Float[np.ndarray, "S d"], y: Float[np.ndarray, " S"]) -> None:
        at = (slice(None), 0) if self.theta.shape[1] == 1 else at
        direction = np.einsum("sij,sj->si", self.inverse[at], x)
        squares = np.einsum("sd,sd->s", direction, x)
        gain = direction / (1 / self.weight(squares) + squares)[:, None]
        self.theta[at] += gain * (y - np.einsum("sd,sd->s", self.theta[at], x))[:, None]
        self.inverse[at] -= gain[:, :, None] * direction[:, None]
        self.n += 1


class CWOFUL(CombLinUCB):
    def allowance(self) -> float:
        return self.given.noise * self.D**0.5 + self.given.norm * self.given.ridge**0.5

    def beta(self) -> float:
        return super().beta() + self.allowance()

    def weight(self, squares: Float[np.ndarray, " S"]) -> Any:
        return np.minimum(1, self.allowance() / self.given.budget / np.sqrt(squares))


class CombLinTS(CombLinUCB):
    def __init__(self, given: Any, shape: tuple[int, ...]) -> None:
        super().__init__(given, shape, (given.noise / given.prior) ** 2)

    def act(self, phi: Vectors, rng: np.random.Generator) -> Int[np.ndarray, " S"]:
        if phi.shape[2] == 1:
            shift = np.sqrt(_squares(phi, self.inverse)) * rng.normal(size=phi.shape[:2])
            return (_dot(phi, self.theta) + self.given.noise * shift).argmin(1)
        normals = rng.normal(size=self.theta.shape)
        shift = np.einsum("sbij,sbj->sbi", np.linalg.cholesky(self.inverse), normals)
        return _dot(phi, self.theta + self.given.noise * shift).argmin(1)


class SquareCB(CombLinUCB):
    def act(self, phi: Vectors, rng: np.random.Generator) -> Int[np.ndarray, " S"]:
        guesses = _dot(phi, self.theta) / (1 + _squares(phi, self.inverse))
        gaps = guesses - guesses.min(1, keepdims=True)
        p, least = 1 / (gaps.shape[1] + self.given.gamma * gaps), gaps == 0
        p += least * ((1 - p.sum(1)) / least.sum(1))[:, None]
        return _sampled(p, rng)


class DiscountedLinUCB(CombLinUCB):
    """Forgetting changes all of V in every round, so it is inverted afresh."""

    def __init__(self, given: Any, shape: tuple[int, ...]) -> None:
        super().__init__(given, shape)
        self.prior = given.ridge * np.eye(shape[3])
        self.once, self.twice = np.zeros((2, *self.inverse.shape))
        self.target = np.zeros_like(self.theta)

    def act(self, phi: Vectors, rng: np.random.Generator) -> Int[np.ndarray, " S"]:
        gram = self.once + self.prior
        is_one = phi.shape[2] == 1
        solved = np.linalg.solve(gram, phi.mT).mT if is_one else phi @ np.linalg.inv(gram)
        widths = np.sqrt(_squares(solved, self.twice + self.prior))
        costs = _dot(solved, self.target) - self.beta() * widths
        return (costs + 1e-12 * rng.random(costs.shape) if self.n < self.D else costs).argmin(1)

    def update(self, at: Any, x: Float[np.ndarray, "S d"], y: Float[np.ndarray, " S"]) -> None:
        g, outer = self.given.discount, x[:, :, None] * x[:, None]
        at = (slice(None), 0) if self.theta.shape[1] == 1 else at
        for total, factor, term in (
            (self.once, g, outer),
            (self.twice, g**2, outer),
            (self.target, g, y[:, None] * x),
        ):
            total *= factor
            total[at] += term
        self.n = g**2 * self.n + 1


class RobustLinExp3:
    """For vectors whose covariance is I / d."""

    def __init__(self, given: Any, shape: tuple[int, ...]) -> None:
        S, B, n, d = shape
        self.given, self.theta, self.inverse = given, np.zeros((S, B, d)), d / n

    def act(self, phi: Vectors, rng: np.random.Generator) -> Int[np.ndarray, " S"]:
        costs, gamma = _dot(phi, self.theta), self.given.gamma
        weights = np.exp(self.given.eta * (costs.min(1, keepdims=True) - costs))
        p = (1 - gamma) / weights.sum(1, keepdims=True) * weights + gamma / costs.shape[1]
        arms = _sampled(p, rng)
        self.propensity = p[np.arange(len(arms)), arms]
        return arms

    def update(self, at: Any, x: Float[np.ndarray, "S d"], y: Float[np.ndarray, " S"]) -> None:
        self.theta[at] += x * (self.inverse * y / self.propensity)[:, None]


TWINS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (CombLinUCB, CombLinTS, CWOFUL, DiscountedLinUCB, SquareCB, RobustLinExp3)
}
