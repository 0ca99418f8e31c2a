"""A game whose traced arrays are left open, and its runs at any values of them."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, UInt32

from jaxbandits.engine.choice import Request
from jaxbandits.engine.devices import Hardware
from jaxbandits.game.play import Game
from jaxbandits.gradients import dispatch, scales, smoothness
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.programs import Plan, Shared
from jaxbandits.gradients.risks import Risk
from jaxbandits.gradients.rollouts import Outcome
from jaxbandits.kernels.trees import in_working_precision, is_data
from jaxbandits.runner.program import Program, require_metric, split
from jaxbandits.support.checks import is_traced, namespace

Traced = dict[int, Any]
"""Some of a game's arrays, by their places among them all."""
Slopes = dict[int, Float[Any, "seeds *shape"]]
"""Each seed's share of the gradient in those arrays. Their mean over the seeds is the gradient."""
Seeds = UInt32[Any, " seeds"]


class Found(NamedTuple):
    """What a rule gives.

    Attributes:
        values: Each seed's metric, if the rule has played the plain run.
        is_rare: Of differences: the entries whose usual step changed hardly any seed.
        is_replaced: Of a checked score: the arrays whose slopes are from another rule.
    """

    values: Float[Any, " seeds"] | None
    slopes: Slopes
    is_rare: Traced = {}  # noqa: RUF012 (never changed)
    is_replaced: Traced = {}  # noqa: RUF012


@dataclasses.dataclass(frozen=True)
class Method:
    """What is measured, and how its gradient is found.

    Attributes:
        calls: How often it will be asked for.
        x64: Whether runs are in float64. What JAX differentiates stays in the caller's precision.
        reversible: The latest tangent routine of each program. It gives plain values too, so a
            tuning compiles no second one.
    """

    horizon: int
    metric: str
    risk: Risk
    rule: str
    step: float
    engine: Request
    hardware: Hardware
    calls: int
    x64: bool
    reversible: dict[Program, Plan] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Runs:
    """`arrays` are the game's, with None for those that are traced."""

    method: Method
    program: Program
    arrays: list[Any]

    @staticmethod
    def of(method: Method, game: Game) -> tuple["Runs", Traced]:
        program, arrays = split(game, x64=method.x64)
        require_metric([program], method.metric)
        leaves = filter(is_data, jax.tree.leaves(game))
        traced = {i: in_working_precision(x) for i, x in enumerate(leaves) if is_traced(x)}
        fixed = [None if i in traced else x for i, x in enumerate(arrays)]
        return Runs(method, program, fixed), traced

    @functools.cached_property
    def outline(self) -> Game:
        """The game, with shapes for its arrays."""
        return self.program.game(self.program.shapes)

    def scale(self, place: int) -> scales.Scale:
        return scales.of(self.outline, self.program.paths[place])

    def values(self, traced: Traced, seeds: Seeds) -> Float[Any, " seeds"]:
        """Each seed's metric: a NumPy array if nothing is traced."""
        if (plan := self.method.reversible.get(self.program)) is None:
            return self.at(Plan(self.program, self.method.metric), traced, seeds).value[0]
        return self.at(plan, traced, seeds, np.False_).value[0]

    def within_range(self, traced: Traced, values: Float[Any, " seeds"]) -> Float[Any, " seeds"]:
        """NaN where a probability is none. Under `jit` or `vmap`, no constructor can refuse it."""
        for i, x in traced.items():
            if self.scale(i).is_probability and i in smoothness.used(self.program):
                values = namespace(values, x).where(((x < 0) | (x > 1)).any(), np.nan, values)
        return values

    def at(
        self,
        plan: Plan,
        traced: Traced,
        seeds: Seeds,
        settings: Any = None,
        points: Traced | None = None,
    ) -> Outcome:
        """By point and seed. The arrays in `points` have two more axes in front, for those two."""
        program, method, points = plan.program, self.method, points or {}
        real = jax.dtypes.canonicalize_dtype(float)
        with program.in_its_precision():
            given = jax.tree.map(in_working_precision, traced | points)
            shared, own = program.parted([(i, given.get(i, x)) for i, x in enumerate(self.arrays)])
            settings = jax.tree.map(in_working_precision, settings)
            outcome = dispatch.run(
                plan,
                method.engine,
                method.hardware,
                method.calls,
                Shared([x for _, x in shared], np.int32(method.horizon), settings),
                Own(
                    namespace(seeds).asarray(seeds)[None],
                    [x if i in points else x[None, None] for i, x in own],
                ),
            )
        return jax.tree.map(lambda x: x.astype(real), outcome)


def weighted(vectors: Float[Array, "seeds *shape"], weights: Float[Array, " seeds"]) -> Any:
    return (vectors.T * weights).T
