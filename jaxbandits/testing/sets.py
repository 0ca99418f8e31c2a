"""Checks the methods of an action set against each other, and on small sets by enumeration."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxbandits.actions import ActionSet
from jaxbandits.actions.base import MOST_LISTED_ACTIONS
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.trees import is_data
from jaxbandits.support import checks

Table = Float[np.ndarray, "n K"]

_PROBES = 64  # of each kind
_MOST_ENUMERATED = 12  # sub-actions
_FORBIDDING = 1e3


class ActionSetError(AssertionError):
    """What `check_actions` found, and how to fix it."""


class Subject:
    """A set under test, and the actions that it is known to have.

    Attributes:
        table: The actions that the set lists, or else all those that `minimise` has returned.
        is_whole: Whether `table` holds every action.
    """

    def __init__(self, actions: ActionSet) -> None:
        self.actions, self.rng = actions, np.random.default_rng(0)
        self.K, self.m = (self._size(name) for name in ("K", "m"))
        self.costs = self._probes()
        self.answers = self.minimise(self.costs)
        self.require_vectors("minimise", self.answers)
        self.table, self.is_whole = np.unique(self.answers, axis=0), False
        if actions.offers("listed") and self._is_small():
            self.table, self.is_whole = np.asarray(actions.listed(), float), True
            self.require_vectors("listed", self.table)
        elif self.K <= _MOST_ENUMERATED:  # an action is the cheapest under 1 − 2 × itself
            vectors = np.array(list(itertools.product((0.0, 1.0), repeat=self.K)))
            nearest = self.minimise(np.asarray(actions.admissible(jnp.asarray(1 - 2 * vectors))))
            self.require_vectors("minimise", nearest)
            self.table = np.unique(np.concatenate([self.table, nearest]), axis=0)
            self.is_whole = actions.negative_costs

    def _size(self, name: str) -> int:
        if not isinstance(size := getattr(self.actions, name), int) or size < 1:
            raise self.error(name, f"must be a Python int of at least 1, got {size!r}.")
        return size

    def _is_small(self) -> bool:
        return not self.actions.offers("count") or self.actions.count <= MOST_LISTED_ACTIONS

    def _probes(self) -> Table:
        """Test costs: of both signs, of one sign, with ties, and with forbidden sub-actions."""
        normal = self.rng.normal(size=(_PROBES, self.K))
        tied = self.rng.integers(-1, 3, normal.shape)
        forbidding = np.where(self.rng.random(normal.shape) < 0.2, _FORBIDDING, normal)
        even = np.outer([0, 1, -1], np.ones(self.K))
        probes = np.concatenate([normal, abs(normal), -abs(normal), tied, forbidding, even])
        return (probes if self.actions.negative_costs else abs(probes)).astype(np.float32)

    def error(self, method: str, what: str) -> ActionSetError:
        return ActionSetError(f"{type(self.actions).__name__}.{method} {what}")

    @contextlib.contextmanager
    def blaming(self, method: str) -> Iterator[None]:
        try:
            with checks.explaining_traces("it"):
                yield
        except (TypeError, ValueError, IndexError) as error:
            raise self.error(method, f"cannot be compiled: {error}") from error

    def traced(self, method: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(actions, *arguments)`, compiled with the set's arrays traced, as in a run."""
        data, rest = eqx.partition(self.actions, is_data)

        def call(data: Any, *given: Any) -> Any:
            return function(eqx.combine(data, rest), *given)

        with self.blaming(method), jax.default_matmul_precision("highest"):
            found = safe_jit.jit(safe_jit.retraced(call))(data, *arguments)
        return jax.tree.map(lambda x: np.asarray(x, float), found)

    def each(self, method: str, *rows: Table) -> Table:
        given = (jnp.asarray(one, float) for one in rows)
        return self.traced(method, lambda it, *at: jax.vmap(getattr(it, method))(*at), *given)

    def minimise(self, costs: Table) -> Table:
        return self.each("minimise", costs)

    def require_vectors(self, method: str, rows: Table) -> None:
        if rows.shape[1:] != (self.K,):
            raise self.error(
                method, f"must give actions of length K = {self.K}, got shape {rows.shape[1:]}."
            )
        if (is_odd := ((rows != 0) & (rows != 1)).any(1)).any():
            raise self.error(
                method,
                f"gave {shown(rows[is_odd][0])}, which is not a 0/1 vector. Give a 1 for each "
                f"sub-action chosen, and 0 for the rest. {self.actions.failure}".strip(),
            )
        if (size := rows.sum(1).max(initial=0)) > self.m:
            raise self.error(
                method,
                f"gave an action with {size:.0f} ones, and m is {self.m}. Make m the most that an "
                "action holds, or see that sub-actions which tie are not all taken.",
            )

    def holds(self, rows: Table) -> Bool[np.ndarray, " n"]:
        if not self.is_whole:
            return self.each("contains", rows) > 0
        known = {row.tobytes() for row in self.table != 0}
        return np.array([row.tobytes() in known for row in rows != 0])

    def require_actions(self, method: str, rows: Table) -> None:
        self.require_vectors(method, rows)
        distinct = np.unique(rows, axis=0)
        if len(strays := distinct[~self.holds(distinct)]):
            judge = "listed" if self.actions.offers("listed") and self.is_whole else "minimise"
            raise self.error(
                method,
                f"gave {shown(strays[0])}, which is not in the set according to {judge}. Fix "
                "whichever of the two is wrong.",
            )


def shown(values: np.ndarray) -> str:
    return np.array2string(values, precision=3, threshold=40, suppress_small=True)


def check_minimisers(subject: Subject) -> None:
    ties = subject.rng.random(subject.costs.shape)
    _require_least(subject, "minimise", subject.answers)
    subject.require_actions("minimise", subject.answers)
    at_random = subject.each("minimise_at_random", subject.costs, ties)
    subject.require_actions("minimise_at_random", at_random)
    _require_least(subject, "minimise_at_random", at_random)


def _require_least(subject: Subject, method: str, answers: Table) -> None:
    costs = subject.costs.astype(float)
    totals, paid = costs @ subject.table.T, (costs * answers).sum(1)
    rivals = subject.table[totals.argmin(1)]
    slack = 1e-5 * (abs(costs) * (answers + rivals)).sum(1)
    if len(wrong := np.flatnonzero(paid > totals.min(1) + slack)):
        i = wrong[0]
        is_signed = (costs[wrong] < 0).any(1).all()
        raise subject.error(
            method,
            f"is not exact. For the costs {shown(costs[i])} it gave {shown(answers[i])} at "
            f"{paid[i]:.4g}, but {shown(rivals[i])} costs {totals[i].min():.4g}. It must return an "
            "action of least total cost, as regret is measured against it."
            + " It fails only on negative costs: if it cannot take them, make negative_costs False."
            * bool(is_signed),
        )


def check_list(subject: Subject) -> None:
    table = subject.table
    if len(np.unique(table, axis=0)) < len(table):
        raise subject.error("listed", "gives an action twice. Give each once.")
    if subject.actions.offers("count"):
        count = subject.actions.count
        if count < len(table) or (subject.is_whole and count != len(table)):
            raise subject.error(
                "count", f"is {count:,}, but {len(table):,} actions were found. Count them all."
            )
    if len(refused := table[subject.each("contains", table) == 0]):
        raise subject.error(
            "contains",
            f"refuses the action {shown(refused[0])}. By default it asks whether minimise returns "
            "an action under the costs 1 − 2 × action: fix minimise, or the list.",
        )
    if subject.is_whole:
        flips = np.eye(subject.K)[subject.rng.integers(subject.K, size=len(table))]
        near = abs(table - flips)
        if len(taken := near[(subject.each("contains", near) > 0) & ~subject.holds(near)]):
            raise subject.error("contains", f"accepts {shown(taken[0])}, which is not an action.")


def check_cover_and_span(subject: Subject) -> None:
    actions, table = subject.actions, subject.table
    cover, span = np.asarray(actions.cover(), float), np.asarray(actions.span(), float)
    subject.require_actions("cover", cover)
    has_shape = span.ndim == 2 and len(span) == subject.K
    if not (has_shape and _is_near(span.T @ span, np.eye(span.shape[1]))):
        raise subject.error(
            "span", "must be [K, rank] with orthonormal columns, as scipy.linalg.orth gives."
        )
    if not (actions.negative_costs or actions.offers("listed")):
        return  # both may then miss something
    if len(missed := np.flatnonzero(table.max(0) > cover.max(0))):
        raise subject.error(
            "cover", f"leaves out sub-action {missed[0]}, which an action holds. Add that action."
        )
    if not _is_near(table @ span @ span.T, table):
        raise subject.error("span", "does not hold every action. Leave it out, to have it found.")
    if subject.is_whole and (rank := np.linalg.matrix_rank(table)) != span.shape[1]:
        raise subject.error(
            "span", f"has {span.shape[1]} columns, but the actions have the rank {rank}."
        )


def _is_near(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=0, atol=1e-5)
