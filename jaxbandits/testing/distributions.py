"""Checks the distributions of an action set against their draws and their definitions."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import special

from jaxbandits.kernels.separable import Regulariser
from jaxbandits.testing.frequencies import DRAWS, disagree
from jaxbandits.testing.sets import Subject, Table, shown

_SLACK = 5e-3  # on a marginal: the projection on a list is good to about 1e-3
_GAP = 0.02  # on an objective, for each sub-action of an action
_SPREAD = 200.0  # of the log-weights, which a long run reaches
_MOST_FOR_PAIRS = 200  # sub-actions


class _Draws(NamedTuple):
    draws: Table
    mean: Float[np.ndarray, " K"]
    pairs: Float[np.ndarray, "K K"] | None


def _examined(subject: Subject, method: str, *arguments: Any) -> _Draws:
    """A method's distribution, checked to draw actions that have its stated moments."""
    uniforms = subject.rng.integers(2**24, size=(DRAWS + 2, subject.actions.draws)) / 2**24
    uniforms[0], uniforms[1] = 0, 1 - 2**-24

    def examine(actions: Any, uniforms: Any, *given: Any) -> _Draws:
        dist, pairs = getattr(actions, method)(*given), None
        with contextlib.suppress(NotImplementedError):
            pairs = dist.second_moment() if subject.K <= _MOST_FOR_PAIRS else None
        return _Draws(jax.vmap(dist.sample)(uniforms), dist.mean(), pairs)

    dist = subject.traced(method, examine, *(jnp.asarray(x, float) for x in (uniforms, *arguments)))
    if dist.mean.shape != (subject.K,) or not np.isfinite(dist.mean).all():
        raise subject.error(
            method,
            f"gave a distribution whose mean is {shown(dist.mean)}, and not K finite numbers. If "
            "it takes exp, subtract the largest exponent first.",
        )
    subject.require_actions(method, dist.draws)
    draws = dist.draws[2:]
    if disagree(draws.mean(0), dist.mean).any():
        raise subject.error(
            method,
            f"gave a distribution whose mean is {shown(dist.mean)}, but whose {DRAWS:,} draws "
            f"average {shown(draws.mean(0))}. Fix sample or mean, and see that `draws` counts all "
            "the uniforms that sample reads.",
        )
    if dist.pairs is not None and disagree(draws.T @ draws / DRAWS, dist.pairs).any():
        raise subject.error(
            method,
            "gave a distribution whose pair_moments disagree with its draws. They are the upper "
            "triangle of E[A Aᵀ], row by row, with the diagonal.",
        )
    return dist


def _require_mean(subject: Subject, method: str, dist: _Draws, mean: np.ndarray, rule: str) -> None:
    if abs(dist.mean - mean).max() > _SLACK:
        raise subject.error(
            method, f"gave the mean {shown(dist.mean)}, and should give {shown(mean)}: {rule}."
        )


def _require_mass(subject: Subject, method: str, dist: _Draws, logs: np.ndarray, rule: str) -> None:
    table, p = subject.table, special.softmax(logs)
    _require_mean(subject, method, dist, p @ table, rule)
    draws = dist.draws[2:]
    if disagree(draws.T @ draws / DRAWS, (table.T * p) @ table).any():
        raise subject.error(method, f"has the right mean, but not the right pairs: {rule}.")


def _require_stationary(
    subject: Subject, method: str, point: np.ndarray, slopes: np.ndarray, objective: str
) -> None:
    """Raises unless `point` minimises a convex objective: no action may lie downhill from it."""
    rivals = subject.table
    if subject.actions.negative_costs:
        rivals = np.concatenate([rivals, subject.minimise(slopes[None])])
    if (gap := slopes @ point - (rivals @ slopes).min()) > _GAP * subject.m:
        raise subject.error(
            method,
            f"gave {shown(point)}, which does not minimise {objective} over the convex hull: "
            f"towards {shown(rivals[(rivals @ slopes).argmin()])} it falls at the rate {gap:.3g}.",
        )


def _exponential_weights(subject: Subject, costs: np.ndarray) -> None:
    method, rule = "exponential_weights", "an action's probability must be ∝ exp(−eta costs·A)"
    for eta in (0.7, _SPREAD / np.ptp(np.append(costs, 0))):
        dist = _examined(subject, method, costs, eta)
        if subject.is_whole:
            _require_mass(subject, method, dist, -eta * subject.table @ costs, rule)
        # Its mean cost exceeds the least by at most ln N / η.
        elif (
            dist.mean @ costs - (subject.table @ costs).min() > subject.K * np.log(2) / eta + _SLACK
        ):
            raise subject.error(method, f"favours costly actions: {rule}.")


def _uniform(subject: Subject, costs: np.ndarray) -> None:
    dist = _examined(subject, "uniform")
    if subject.is_whole:
        rule = "all actions must be equally likely"
        _require_mass(subject, "uniform", dist, np.zeros(len(subject.table)), rule)


def _entropic_projection(subject: Subject, costs: np.ndarray) -> None:
    method = "entropic_projection"
    mean = _examined(subject, method, costs, 0.7).mean
    slopes = 0.7 * costs + np.log(np.maximum(mean, 1e-30))
    _require_stationary(subject, method, mean, slopes, "eta costs·a + Σ (a ln a − a)")
    _examined(subject, method, costs, _SPREAD / np.ptp(np.append(costs, 0)))


def _with_marginals(subject: Subject, costs: np.ndarray) -> None:
    point = subject.rng.dirichlet(np.ones(len(subject.table))) @ subject.table
    dist = _examined(subject, "with_marginals", point)
    _require_mean(subject, "with_marginals", dist, point, "the marginals that it was given")


def _regularised_leader(subject: Subject, costs: np.ndarray) -> None:
    method, weights = "regularised_leader", subject.rng.uniform(1, 2, subject.K)

    def lead(actions: Any, costs: Any, weights: Any) -> Any:
        return actions.regularised_leader(costs, Regulariser(weights, 1.0, 0.5))

    given = jnp.asarray(costs, float), jnp.asarray(weights, float)
    x, rest, shift = subject.traced(method, lead, *given)
    if not np.allclose(x + rest, 1, atol=1e-5) or np.ptp(subject.table @ shift) > _SLACK:
        raise subject.error(
            method, "must give x, 1 − x, and a shift that adds the same to every action's cost."
        )
    slopes = costs - weights * (np.maximum(x, 1e-8) ** -0.5 + np.log(np.maximum(rest, 1e-30)))
    _require_stationary(subject, method, x, slopes, "costs·a + Σ ψ(a)")


def _design(subject: Subject, costs: np.ndarray) -> None:
    # The default serves no learner without exponential weights, and on a large set it is slow.
    if not (subject.actions.defines("design") or subject.actions.offers("exponential_weights")):
        return
    if (moment := _examined(subject, "design").pairs) is None:
        return
    span = subject.actions.span()
    rank, inside = span.shape[1], subject.table @ span
    solved = np.linalg.solve(span.T @ moment @ span + 1e-9 * np.eye(rank), inside.T)
    if (leverage := (inside * solved.T).sum(1).max()) > 1.25 * rank:
        raise subject.error(
            "design",
            f"leaves an action with Aᵀ E[A Aᵀ]⁺ A = {leverage:.3g}, where a Kiefer-Wolfowitz "
            f"design has at most the rank, {rank}. Leave it out, to have one searched for.",
        )


_CHECKS: dict[str, Callable[[Subject, np.ndarray], None]] = {
    "exponential_weights": _exponential_weights,
    "uniform": _uniform,
    "entropic_projection": _entropic_projection,
    "with_marginals": _with_marginals,
    "regularised_leader": _regularised_leader,
    "design": _design,
}


def check_distributions(subject: Subject) -> None:
    actions, costs = subject.actions, subject.costs[0].astype(float)
    for geometry, check in _CHECKS.items():
        if actions.offers(geometry):
            check(subject, costs)
    if actions.offers("entropic_projection"):  # the learners that project explore with this
        dist, mean = _examined(subject, "cover_distribution"), actions.cover().mean(0)
        _require_mean(subject, "cover_distribution", dist, mean, "the mean of the cover")
