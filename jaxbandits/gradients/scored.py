"""A game whose rounds give the log-probability of the learner's action."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt32

from jaxbandits.actions import distributions
from jaxbandits.actions.distributions import safe_log
from jaxbandits.game.play import Game
from jaxbandits.learners import Wrapper
from jaxbandits.problem import Decision, Feedback, Problem, Round
from jaxbandits.support.parameters import updated

DRAWN, DECLARED = "drawn_action", "declared_log_probability"
"""The scopes that mark those two values in a trace."""


class Scored(Wrapper):
    """`base`, with its draws from the random `stream`, and a log-probability if one is known."""

    stream: UInt32[Array, ""]

    def _round(self, round: Round) -> Round:
        source = round.source._replace(stream=self.stream)
        uniforms = source.uniforms(len(round.uniforms))
        return dataclasses.replace(round, uniforms=uniforms, source=source)

    def act(self, problem: Problem, state: Any, round: Round) -> Decision:
        with distributions.recording() as samples:
            decision = self.base.act(problem, state, self._round(round))
        sampled = next((one for one, action in samples[::-1] if action is decision.action), None)
        with jax.named_scope(DRAWN):
            action = lax.stop_gradient(jnp.asarray(decision.action, float))
        marginals, log_probability = decision.marginals, decision.log_probability
        if log_probability is not None:
            with jax.named_scope(DECLARED):
                log_probability = 1 * jnp.asarray(log_probability, float)
        elif sampled is not None and (log_probability := _of_sample(sampled, action)) is not None:
            marginals = sampled.mean()
        elif marginals is not None and problem.actions.m == 1:
            nothing = 1 - marginals.sum()  # some sets hold an empty action
            log_probability = safe_log(jnp.where(action.any(), action @ marginals, nothing))
        return Decision(action, marginals, decision.memo, log_probability)

    def update(self, problem: Problem, state: Any, round: Round, feedback: Feedback) -> Any:
        return self.base.update(problem, state, self._round(round), feedback)


def _of_sample(distribution: distributions.Distribution, action: Float[Array, " K"]) -> Any:
    try:
        return distribution.log_probability(action)
    except NotImplementedError:  # a mixture with a part that can only be sampled
        return None


def scored(game: Game, stream: UInt32[Array, ""]) -> Game:
    return updated(game, learner=Scored(game.learner, stream))
