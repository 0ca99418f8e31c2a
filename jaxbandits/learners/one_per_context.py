"""A separate copy of a learner for each context."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbandits.contexts import Context, FiniteContexts
from jaxbandits.contexts.finite import MOST_SUMMED_POINTS
from jaxbandits.identity.description import pickled_digest
from jaxbandits.kernels.trees import as_wide_as, path_name, row, with_row
from jaxbandits.learners.base import FeatureUse, Learner
from jaxbandits.learners.wrapper import Wrapper
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support.parameters import updated


class Copies(NamedTuple):
    """The base's states along a leading axis, and how many rounds each copy has played."""

    states: Any
    rounds: Int[Array, " contexts"]


class OnePerContext(Wrapper):
    """One copy of `base` for each of finitely many contexts (Zierahn et al. 2023, Section 6).

    A copy plays only the rounds that show its context, and counts only those whose feedback
    it has had. Since its context never changes, it is shown the constant context 1. What `base`
    leaves to theory is tuned for the copy's expected share of the horizon, and so differs by
    context when their weights do. It stops once every copy would.

    Attributes:
        base: The learner to copy. Once resolved, it is tuned for the commonest context.
        by_context: Set by `resolve`: the leaves of `base` that differ by context, as arrays.
    """

    by_context: Any
    _draws: int
    arm_features: ClassVar[FeatureUse] = "refused"

    def __init__(self, base: Learner) -> None:
        self.base, self.by_context, self._draws = base, None, 0

    @property
    def name(self) -> str:
        return f"{self.base.name}-OPC"

    def resolve(self, problem: Problem) -> Self:
        if not isinstance(problem.contexts, FiniteContexts):
            raise ValueError(f"OnePerContext needs finite contexts. Use {self.base.name} alone.")
        if problem.contexts.distinct > MOST_SUMMED_POINTS:
            raise ValueError(
                f"OnePerContext keeps a learner for each context, and its limit is "
                f"{MOST_SUMMED_POINTS:,} contexts. Use {self.base.name} alone."
            )
        shares, which = np.unique(problem.contexts.group_weights(), return_inverse=True)
        copies = [self.base.resolve(_share_of(problem, float(share))) for share in shares]
        by_context = _differences(copies, which)
        # An already resolved base no longer varies, and keeps the arrays that it had.
        fits = all(len(leaf) == len(which) for leaf in jax.tree.leaves(self.by_context))
        if fits and not jax.tree.leaves(by_context):
            by_context = self.by_context
        draws = max(copy.draws(problem.without_context()) for copy in copies)
        return updated(self, base=copies[-1], by_context=by_context, _draws=draws)

    def broken_assumptions(self, problem: Problem) -> list[str]:
        weights = cast(FiniteContexts, problem.contexts).group_weights()
        rarest = int(weights.argmin())
        return self._copy(rarest).broken_assumptions(_share_of(problem, float(weights[rarest])))

    def hyperparameters(self) -> dict[str, Any]:
        """The base's; one that differs by context is a tuple with a value for each."""
        counts = [len(leaf) for leaf in jax.tree.leaves(self.by_context)]
        copies = [self._copy(i).hyperparameters() for i in range(max(counts, default=1))]
        columns = {name: tuple(copy[name] for copy in copies) for name in copies[0]}
        return {name: each if len(set(each)) > 1 else each[0] for name, each in columns.items()}

    def draws(self, problem: Problem) -> int:
        return self._draws

    def _copy(self, number: Int[Array, ""] | int) -> Learner:
        if self.by_context is None:
            return self.base
        return eqx.combine(jax.tree.map(lambda leaf: leaf[number], self.by_context), self.base)

    @contextlib.contextmanager
    def _explaining_sizes(self) -> Iterator[None]:
        """A whole number that differs by context is traced, and so cannot be a size."""
        try:
            yield
        except TypeError as error:
            leaves = jax.tree.leaves_with_path(self.by_context)
            whole = [path for path, leaf in leaves if leaf.dtype.kind != "f"]
            if whole and ("concrete" in str(error) or isinstance(error, jax.errors.JAXTypeError)):
                raise _cannot_differ(self.base, whole[0], "as a size or in Python's if") from error
            raise

    def _local(self, problem: Problem, number: Int[Array, ""]) -> Problem:
        contexts = cast(FiniteContexts, problem.contexts)
        groups = contexts.group(jnp.arange(contexts.count))
        shares = jnp.zeros(contexts.distinct).at[groups].add(contexts.weights)
        return _share_of(problem, shares[number])

    def _turn(
        self, problem: Problem, state: Copies, round: Round
    ) -> tuple[Int[Array, ""], Any, Round]:
        """The number of the copy whose turn it is, its state, and the round as it sees it."""
        number = cast(FiniteContexts, problem.contexts).group(cast(Array, round.context.index))
        own, played = jax.tree.map(lambda leaf: leaf[number], state)
        t = (played + 1).astype(round.t.dtype)
        return number, own, dataclasses.replace(round.without_context(known=True), t=t)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Copies:
        def one(number: Int[Array, ""]) -> Any:
            local_key = jax.random.fold_in(key, number)
            return self._copy(number).init(self._local(problem, number), local_key)

        count = cast(FiniteContexts, problem.contexts).distinct
        with self._explaining_sizes():
            return Copies(jax.vmap(one)(jnp.arange(count)), jnp.zeros(count, jnp.int32))

    def act(self, problem: Problem, state: Copies, round: Round) -> Decision:
        number, own, local = self._turn(problem, state, round)
        with self._explaining_sizes():
            decision = self._copy(number).act(self._local(problem, number), own, local)
        if not problem.delay:
            return decision
        return dataclasses.replace(decision, memo=(decision.memo, local.t))

    def update(self, problem: Problem, state: Copies, round: Round, feedback: Feedback) -> Copies:
        number, own, local = self._turn(problem, state, round)
        observed = local.t
        if problem.delay:
            memo, drawn_at = feedback.memo
            feedback = dataclasses.replace(feedback, memo=memo)
            local = dataclasses.replace(local, t=drawn_at)
        with self._explaining_sizes():
            own = self._copy(number).update(self._local(problem, number), own, local, feedback)
        return with_row(state, number, as_wide_as(state, Copies(own, observed)))

    def trace(self, problem: Problem, state: Copies, t: Int[Array, ""]) -> dict[str, Any]:
        return {}

    def stop(self, problem: Problem, state: Copies, t: Int[Array, ""]) -> Any:
        def one(number: Int[Array, ""], own: Copies) -> Any:
            return self._copy(number).stop(self._local(problem, number), *own)

        return jnp.all(jax.vmap(one)(jnp.arange(len(state.rounds)), state) & (state.rounds > 0))

    def recommend(self, problem: Problem, state: Copies, context: Context) -> Float[Array, " K"]:
        number = cast(FiniteContexts, problem.contexts).group(cast(Array, context.index))
        own, one = row(state.states, number), Context(jnp.ones(1), jnp.int32(0))
        return self._copy(number).recommend(self._local(problem, number), own, one)

    stops = property(lambda self: self.base.stops)
    recommends = property(lambda self: self.base.recommends)


def _differences(copies: list[Learner], which: Int[np.ndarray, " contexts"]) -> Any:
    """A tree like a copy, with None where all agree, and elsewhere a value for each context."""

    def stacked(path: Any, *values: Any) -> Any:
        if getattr(path[-1], "name", "") == "_is_long":  # the longest run's precautions suit all
            return None
        if not all(map(eqx.is_array_like, values)):
            if len({pickled_digest(value) for value in values}) > 1:
                raise _cannot_differ(copies[0], path, "as text or as a function")
            return None
        if any(isinstance(value, jax.core.Tracer) for value in values):
            return None if all(x is values[0] for x in values) else jnp.stack(values)[which]
        if len({np.shape(value) for value in values}) > 1:
            raise _cannot_differ(copies[0], path, "with another shape")
        rows = np.array(values)
        return None if (rows == rows[0]).all() else rows[which]

    if len({jax.tree.structure(copy) for copy in copies}) > 1:
        raise _cannot_differ(copies[0], (), "as a static field")
    return jax.tree.map_with_path(stacked, *copies)


def _cannot_differ(base: Learner, path: Any, how: str) -> ValueError:
    name = path_name(path) or "a hyperparameter"
    return ValueError(
        f"{base.name}.resolve tunes {name} for each context's share of the horizon, but it is used "
        f"{how}, and the copies of OnePerContext can differ only in numbers. Give {base.name} one "
        "value for all contexts."
    )


def as_played(learner: Learner, problem: Problem) -> tuple[Learner, Problem]:
    """The learner that does the playing, and the problem that it is shown."""
    if isinstance(learner, OnePerContext):
        return learner.base, problem.without_context()
    return learner, problem


def _share_of(problem: Problem, share: Any) -> Problem:
    return dataclasses.replace(problem.without_context(), horizon=problem.horizon * share)
