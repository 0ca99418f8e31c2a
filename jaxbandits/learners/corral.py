"""Corral: a candidate arm against a base learner, for the best of both worlds."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbandits.kernels import weights
from jaxbandits.learners.corral_base import CorralBase, Memo, Mode, State, Sums
from jaxbandits.learners.stable import StableLearner
from jaxbandits.problem import Problem


class Corral(CorralBase):
    """Algorithm 4 of Kuroki et al. (2023), around any `StableLearner`.

    With Z the base's estimated loss less the candidate's, η = 1/(√t + 8√c₁) and β = 1/(8c₂):

        q̄ = argmin  q (Z − B) − (2/η)(√q + √(1 − q)) − ln(q (1 − q)) / β
        q  = (1 − 1/(2t²)) q̄ + 1/(4t²)
        Z += (ℓ + 1)/q if the base is followed, and otherwise −(ℓ + 1)/(1 − q)
        B  = √(c₁ Σ 1/q) + c₂ / min q

    c₁ and c₂ default to the base's, and `scale` multiplies √c₁ and c₂. `scale=0.1` is practical,
    and voids the proof.

    Departures: with `mode="all"`, the default, the base may play the candidate too. As printed,
    `mode="exclude"`, regret is linear whenever the best arm varies with the context. The listing
    has 8√c₁ under the root with t, but stability needs η√c₁ ≤ 1/8.
    """

    def __init__(
        self,
        base: StableLearner,
        mode: Mode = "all",
        scale: float = 1.0,
        c1: float | None = None,
        c2: float | None = None,
        candidate: int = 0,
    ) -> None:
        self._set(base, mode, scale, c1, c2, candidate)
        self.predictor = None

    def leader(
        self, problem: Problem, state: State, t: Int[Array, ""], advantage: Float[Array, "*n"]
    ) -> weights.Pair:
        c1, c2 = self.constants()
        eta = 1 / (jnp.sqrt(t.astype(float)) + 8 * jnp.sqrt(c1))
        return weights.hybrid_pair(state.totals.difference - state.bonus, eta, 1 / (8 * c2))

    def terms(self, memo: Memo, error: Float[Array, ""], advantage: Float[Array, ""]) -> Sums:
        q, rest = memo.probabilities
        return Sums(
            difference=(error + 1) / jnp.where(memo.followed, q, -rest),
            variance=1 / q,
            error=jnp.zeros(()),
        )
