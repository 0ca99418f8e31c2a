"""The protocol of Section 2, with the Bernoulli losses of Section 6."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from jaxbandits.reference.setting import Setting


@runtime_checkable
class Learner(Protocol):
    """A mutable learner. A context is a row number of `Setting.points`."""

    def marginals(self, context: int) -> Float[np.ndarray, " K"]:
        """E[A | context] under the present policy, exploration included."""

    def sample(self, context: int, rng: np.random.Generator) -> Float[np.ndarray, " K"]:
        """Draw an action from the present policy."""

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        """Learn from a round, using only as much of `losses` as the feedback reveals."""


class Run(NamedTuple):
    """The final regrets of one seed, and its history.

    Both regrets compare the actions played with the best action for each context: `regret` (the
    pseudo-regret) under the mean losses, `hindsight_regret` under the losses that were drawn.
    A round's `marginals` are those before its update.
    """

    regret: float
    hindsight_regret: float
    contexts: Int[np.ndarray, " T"]
    actions: Float[np.ndarray, "T K"]
    losses: Float[np.ndarray, "T K"]
    marginals: Float[np.ndarray, "T K"]


def run(
    learner: Learner, setting: Setting, means: Float[np.ndarray, "d K"], horizon: int, seed: int
) -> Run:
    """Play `horizon` rounds with losses xᵀ Θ_t, where Θ_t has independent Bernoulli entries."""
    # Two streams, so that every learner meets the same contexts and losses under one seed.
    environment_rng, learner_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    contexts = environment_rng.choice(setting.C, size=horizon, p=setting.weights)
    actions, losses, marginals = np.empty((3, horizon, setting.K))
    for t, context in enumerate(contexts.tolist()):
        theta = environment_rng.random(means.shape) < means
        losses[t] = setting.points[context] @ theta
        marginals[t] = learner.marginals(context)
        actions[t] = learner.sample(context, learner_rng)
        learner.update(context, actions[t], losses[t])

    mean_losses = (setting.points @ means)[contexts]
    return Run(
        regret=_regret(setting, contexts, actions, mean_losses),
        hindsight_regret=_regret(setting, contexts, actions, losses),
        contexts=contexts,
        actions=actions,
        losses=losses,
        marginals=marginals,
    )


def _regret(
    setting: Setting,
    contexts: Int[np.ndarray, " T"],
    actions: Float[np.ndarray, "T K"],
    losses: Float[np.ndarray, "T K"],
) -> float:
    totals_by_context = np.zeros((setting.C, setting.K))
    np.add.at(totals_by_context, contexts, losses)
    best_policy_loss = (totals_by_context @ setting.actions.T).min(axis=1).sum()
    return float((actions * losses).sum() - best_policy_loss)
