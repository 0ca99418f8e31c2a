"""Plays a `FromNumPy` learner: Python chooses the actions, and the compiled game does the rest."""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbandits.game.play import Carry, Played, Shown
from jaxbandits.identity import reading
from jaxbandits.kernels import careful
from jaxbandits.kernels.lanes import vmap_last
from jaxbandits.problem import Decision
from jaxbandits.runner.guest import Visit
from jaxbandits.runner.program import Program, compiled


class Hosted:
    """One object for each seed of a batch. Calling it does what `program.advance` does."""

    def __init__(
        self, visit: Visit, program: Program, history_length: int, arrays: list[Any], seeds: Array
    ) -> None:
        self.learner, self.K = visit.learner, visit.problem.actions.K
        self.keeps_history = history_length > 0
        self.batch = (program, arrays, seeds)
        self.seen: set[tuple[str, str]] = set()
        with careful.eagerly(), reading.watched(self.seen):
            self.players = [
                self.learner.make(visit.problem, np.random.default_rng(seed), **own)
                for seed, own in zip(seeds.tolist(), visit.parameters, strict=True)
            ]

    def __call__(self, carry: Carry, stops: Int[np.ndarray, " slots"], used: np.int32) -> Any:
        readings, history = [], []
        shown = _show(*self.batch, stops[0] + 1, carry)
        for first, last in zip(stops[:used], stops[1:], strict=False):
            for t in range(first + 1, last + 1):
                xs, losses = np.asarray(shown.context.x), np.asarray(shown.losses)
                own = zip(self.players, xs.T.astype(float), losses.T.astype(float), strict=True)
                with careful.eagerly(), reading.watched(self.seen):
                    actions = np.stack([self._play(*each) for each in own], 1).astype(xs.dtype)
                carry, shown = _settle(*self.batch, np.int32(t), carry, shown, actions)
                history += [Played(xs, actions, losses)] * self.keeps_history  # type: ignore[arg-type]
            readings.append(_read(*self.batch[:2], last, carry))
        return carry, _stacked([readings[0], *readings]), _stacked(history) if history else None

    def _play(
        self, player: Any, x: Float[np.ndarray, " d"], losses: Float[np.ndarray, " K"]
    ) -> Float[np.ndarray, " K"]:
        choice = player.act(x)
        action = np.asarray(choice)
        if action.ndim == 0 and action.dtype.kind in "iu" and 0 <= choice < self.K:
            action = np.arange(self.K) == choice
        if action.shape != (self.K,):
            raise TypeError(
                f"{self.learner.name}.act must return a 0/1 vector of length K = {self.K}, or an "
                f"arm's number below K; got {choice!r}."
            )
        action = action.astype(float)
        player.update(
            x,
            action.copy(),
            action * losses if self.learner.feedback == "semi" else action @ losses,
        )
        return action


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *rows: np.stack(rows), *trees)


@compiled
def _show(program: Program, arrays: list[Any], seeds: Array, t: Array, carry: Carry) -> Shown:
    game = program.game(arrays)
    with jax.default_matmul_precision("highest"):
        return vmap_last(lambda seed, carry: game.show(t, carry, game.draw(seed, t)))(seeds, carry)


@compiled
def _settle(
    program: Program, arrays: list[Any], seeds: Array, t: Array, *round: Any
) -> tuple[Carry, Shown]:
    """Close round t, and show the next."""
    game = program.game(arrays)
    with jax.default_matmul_precision("highest"):
        carry = vmap_last(lambda carry, shown, action: game.settle(carry, shown, Decision(action)))(
            *round
        )
    return carry, _show(program, arrays, seeds, t + 1, carry)


@compiled
def _read(program: Program, arrays: list[Any], t: Array, carry: Carry) -> dict[str, Array]:
    with jax.default_matmul_precision("highest"):
        return vmap_last(functools.partial(program.game(arrays).read, t))(carry)
