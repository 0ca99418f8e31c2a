"""Feedback models: what an environment shows the learner after each round."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxbandits.actions import ActionSet, Matchings, Product
from jaxbandits.problem import Feedback, Problem, Step
from jaxbandits.support import checks

__all__ = ["Cascade", "Duel", "FeedbackModel", "FullInformation", "Graph", "SemiBandit", "Sum"]


class FeedbackModel(eqx.Module):
    """The base class of feedback models. Set `kinds`, and define `observe`.

    A learner names the kind of feedback that it needs in its attribute `feedback`. It can play only
    under a model whose `kinds` include that kind. A kind may be any string.
    """

    if TYPE_CHECKING:
        kinds: ClassVar[tuple[str, ...]]
    else:
        kinds: eqx.AbstractVar[tuple[str, ...]]

    def kinds_on(self, actions: ActionSet) -> tuple[str, ...]:
        """The kinds offered on this action set. Raises if the model does not fit the set."""
        return self.kinds

    def public(self, actions: ActionSet) -> Any:
        """What learners are told in advance, as `problem.feedback`. By default, nothing."""
        return None

    def draws(self, problem: Problem) -> int:
        """How many uniforms `observe` needs. They are independent of all other draws."""
        return 0

    @abc.abstractmethod
    def observe(
        self, problem: Problem, kind: str, step: Step, uniforms: Float[Array, " draws"]
    ) -> Feedback:
        """What a learner that asks for this `kind` sees of the round `step`."""


class SemiBandit(FeedbackModel):
    """The loss of each sub-action played. This is the default, also written "semi"."""

    kinds: ClassVar[tuple[str, ...]] = ("semi", "full")

    def observe(
        self, problem: Problem, kind: str, step: Step, uniforms: Float[Array, " draws"]
    ) -> Feedback:
        played = step.action * step.losses
        if kind == "full":
            return Feedback(step.action, played.sum())
        return Feedback(step.action, played, observed=step.action != 0)


class Sum(SemiBandit):
    """Only the sum of the losses played: full-bandit feedback, also written "full".

    If each action is a single sub-action, the model offers semi-bandit feedback too.
    """

    kinds: ClassVar[tuple[str, ...]] = ("full",)

    def kinds_on(self, actions: ActionSet) -> tuple[str, ...]:
        return self.kinds if actions.m > 1 else SemiBandit.kinds


class _SideObservations(SemiBandit):
    """Reveals extra losses. A learner that asks for "semi" or "full" sees only what it played."""

    @abc.abstractmethod
    def revealed(self, action: Float[Array, " K"]) -> Bool[Array, " K"]:
        """The sub-actions whose losses `action` reveals."""

    def observe(
        self, problem: Problem, kind: str, step: Step, uniforms: Float[Array, " draws"]
    ) -> Feedback:
        if kind in SemiBandit.kinds:
            return super().observe(problem, kind, step, uniforms)
        observed = self.revealed(step.action) & step.available
        return Feedback(step.action, jnp.where(observed, step.losses, 0), observed=observed)


class _CompleteGraph(eqx.Module):
    K: int

    @property
    def adjacency(self) -> Float[Array, "K K"]:
        return jnp.ones((self.K, self.K))


class FullInformation(_SideObservations):
    """The loss of every sub-action that is awake, played or not."""

    kinds: ClassVar[tuple[str, ...]] = ("full_information", "graph", "semi", "full")

    def revealed(self, action: Float[Array, " K"]) -> Bool[Array, " K"]:
        return jnp.ones(len(action), bool)

    def public(self, actions: ActionSet) -> Any:
        return _CompleteGraph(actions.K)


class Graph(_SideObservations):
    """Playing a sub-action reveals the losses of its neighbours (Mannor and Shamir 2011).

    A learner with `feedback = "graph"` gets those losses, and their mask as `feedback.observed`.
    It can read the graph from `problem.feedback.adjacency`. If every sub-action reveals its own
    loss, semi-bandit and full-bandit learners can play too.

    Args:
        adjacency: A K × K matrix, with a 1 at [i, j] if playing i reveals the loss of j, and
            otherwise a 0.
    """

    adjacency: Float[np.ndarray, "K K"]

    kinds: ClassVar[tuple[str, ...]] = ("graph",)

    def __init__(self, adjacency: Float[ArrayLike, "K K"] | list) -> None:
        self.adjacency = given = checks.finite_array("adjacency", adjacency, "K, K")
        checks.refuse_entries("adjacency", given, (given != 0) & (given != 1), "must be 0 or 1")

    def kinds_on(self, actions: ActionSet) -> tuple[str, ...]:
        if self.adjacency.shape != (actions.K, actions.K):
            raise ValueError(
                f"adjacency must have a row and a column for each of the K = {actions.K} "
                f"sub-actions, got shape {self.adjacency.shape}."
            )
        return self.kinds + SemiBandit.kinds * bool(self.adjacency.diagonal().all())

    def revealed(self, action: Float[Array, " K"]) -> Bool[Array, " K"]:
        return action @ self.adjacency > 0

    def public(self, actions: ActionSet) -> Any:
        return self


class Cascade(FeedbackModel):
    """The user reads a list from the top, and stops at the first item that has a loss of 0.

    The actions must be `Matchings(slots, items)`. A learner with `feedback = "cascade"` gets the
    losses of the items up to and including that click, and their mask as `feedback.observed`.
    """

    kinds: ClassVar[tuple[str, ...]] = ("cascade",)

    def kinds_on(self, actions: ActionSet) -> tuple[str, ...]:
        if not isinstance(actions, Matchings):
            raise ValueError(
                "Cascade needs ordered lists: give the actions Matchings(slots, items)."
            )
        return self.kinds

    def observe(
        self, problem: Problem, kind: str, step: Step, uniforms: Float[Array, " draws"]
    ) -> Feedback:
        shown, losses = (x.reshape(problem.actions.m, -1) for x in (step.action, step.losses))
        clicks = ((shown * losses).sum(1) == 0).astype(float)
        is_read = jnp.cumsum(clicks) - clicks == 0
        observed = ((shown > 0) & is_read[:, None]).ravel()
        return Feedback(step.action, jnp.where(observed, step.losses, 0), observed=observed)


class Duel(FeedbackModel):
    """Which of two arms won a duel, drawn with the probabilities of `jb.losses.Preferences`.

    The actions must be `Product([K, K])`. For a learner with `feedback = "duel"`, `feedback.loss`
    is 1 at the sub-action that lost, and 0 elsewhere.
    """

    kinds: ClassVar[tuple[str, ...]] = ("duel",)

    def kinds_on(self, actions: ActionSet) -> tuple[str, ...]:
        if not (isinstance(actions, Product) and actions.sizes == actions.sizes[:1] * 2):
            raise ValueError("Duel needs pairs of arms: give the actions Product([K, K]).")
        return self.kinds

    def draws(self, problem: Problem) -> int:
        return 1

    def observe(
        self, problem: Problem, kind: str, step: Step, uniforms: Float[Array, " draws"]
    ) -> Feedback:
        if not hasattr(step.instance, "wins"):
            raise ValueError("Duel needs the losses jb.losses.Preferences, or a Prior over those.")
        first, second = step.action.reshape(2, -1)
        first_wins = (
            uniforms[0] < jnp.asarray(step.instance.wins())[first.argmax(), second.argmax()]
        )
        loss = jnp.concatenate([first * ~first_wins, second * first_wins])
        return Feedback(step.action, loss, observed=step.action != 0)
