"""Central differences along a random direction of each seed's own, for any number of parameters.

With z standard normal, E[z (f(x + σz) − f(x − σz)) / 2σ] is the gradient of f smoothed by N(0, σ²).
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Float, UInt32

from jaxbandits.gradients import rollouts, steps
from jaxbandits.gradients.programs import Plan, Shared
from jaxbandits.gradients.rollouts import Outcome
from jaxbandits.gradients.runs import Found, Runs, Seeds, Traced, weighted
from jaxbandits.gradients.scales import Scale
from jaxbandits.kernels import randomness
from jaxbandits.support.checks import is_traced, namespace

_DEVIATIONS = math.sqrt(3)  # in half an interval, so that it smooths as much as differences do
_MOST_DEVIATIONS = 8.0


class Spread(NamedTuple):
    """An array is tried at centre ± deviation · z, with z clipped to ± limit."""

    centre: Float[Any, "*shape"]
    deviation: Float[Any, "*shape"]
    limit: Float[Any, "*shape"]


@dataclasses.dataclass(frozen=True)
class Directions(Plan):
    """Its value is the metric at both ends, and its gradient the direction z."""

    cost: ClassVar[int] = 2
    value_shape: ClassVar[tuple[int, ...]] = (2,)

    def trial_settings(self) -> list[Spread]:
        shapes = (self.program.shapes[i] for i in self.moving)
        return [Spread(*(np.full(x.shape, v, x.dtype) for v in (0.25, 0.02, 4))) for x in shapes]

    def outcome(self, arrays: list[Array], seed: UInt32[Array, ""], shared: Shared) -> Outcome:
        sources = (randomness.source(seed, randomness.DIRECTIONS, i) for i in self.moving)
        normals = [
            randomness.normals(source.uniforms(one.centre.size)).reshape(one.centre.shape)
            for source, one in zip(sources, shared.settings, strict=True)
        ]

        def at(sign: Float[Array, ""]) -> Outcome:
            values = [
                one.centre + sign * one.deviation * jnp.clip(z, -one.limit, one.limit)
                for one, z in zip(shared.settings, normals, strict=True)
            ]
            moved = rollouts.with_values(arrays, self.moving, values)
            return self.plain(self.steps(moved, seed), shared.horizon)

        return lax.map(at, jnp.array([1.0, -1.0]))._replace(gradient=normals)


def _spread(x: Float[Any, "*shape"], scale: Scale, step: float) -> Spread:
    xp = namespace(x)
    lower, upper = steps.interval(x, scale, step)
    is_bare = lower == upper  # a single number at 0
    half = xp.where(is_bare, step / 20, abs(upper - lower) / 2)
    centre = xp.where(is_bare, half, (lower + upper) / 2)
    keeps_sign = scale.is_rate or scale.is_probability
    room = abs(centre) if keeps_sign else xp.where(is_bare, half, np.inf)
    room = xp.minimum(room, 1 - centre) if scale.is_probability else room
    deviation = half / _DEVIATIONS
    return Spread(centre, deviation, xp.minimum(room / deviation * (1 - 1e-6), _MOST_DEVIATIONS))


def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> Found:
    method = runs.method
    spreads = [_spread(traced[i], runs.scale(i), method.step) for i in moving]
    ends, normals, _ = runs.at(
        Directions(runs.program, method.metric, moving), traced, seeds, spreads
    )
    change = method.risk.contrast(*ends[0].T)
    erf = jax.scipy.special.erf if is_traced(spreads) else scipy.special.erf
    found = {
        i: weighted(z[0], change) / (2 * one.deviation * erf(one.limit / math.sqrt(2)))
        for i, z, one in zip(moving, normals, spreads, strict=True)
    }
    return Found(None, found)
