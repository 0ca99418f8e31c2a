"""Each seed's regret in one game, with a derivative that JAX takes from one of the two rules."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, UInt32

from jaxbandits.engine.choice import Request
from jaxbandits.engine.devices import Hardware
from jaxbandits.game.play import Game
from jaxbandits.gradients import dispatch, programs
from jaxbandits.gradients.batches import Own
from jaxbandits.gradients.programs import Plan, Shared, Tangent
from jaxbandits.gradients.rules import Outcome
from jaxbandits.gradients.tunable import ceilings
from jaxbandits.kernels.trees import in_working_precision, is_data
from jaxbandits.runner.program import require_metric, split
from jaxbandits.support.checks import is_traced, namespace

Traced = dict[int, Array]
"""Some of a game's arrays, by their places among them all."""
Slopes = dict[int, Float[Array, "seeds *shape"]]


@dataclasses.dataclass(frozen=True)
class Method:
    """How regrets and their gradients are found.

    Attributes:
        calls: How often they will be asked for.
        x64: Whether runs are in float64. What JAX differentiates stays in the caller's precision.
        reversible: The latest reverse pass of each plain plan. Its program gives the plain values
            too, so a tuning compiles no second one.
    """

    horizon: int
    metric: str
    rule: str
    step: float
    engine: Request
    hardware: Hardware
    calls: int
    x64: bool
    reversible: dict[Plan, Tangent] = dataclasses.field(default_factory=dict)


def regrets(method: Method, game: Game, seeds: UInt32[Any, " seeds"]) -> Float[Array, " seeds"]:
    """A NumPy array if nothing is traced."""
    program, arrays = split(game, x64=method.x64)
    require_metric([program], method.metric)
    leaves = filter(is_data, jax.tree.leaves(game))
    traced = {i: in_working_precision(x) for i, x in enumerate(leaves) if is_traced(x)}
    runs = _Runs(
        method,
        Plan(program, method.metric),
        [None if i in traced else x for i, x in enumerate(arrays)],
        ceilings(game.learner, [path.removeprefix("learner.") for path in program.paths]),
    )
    return _regrets(runs, traced, seeds) if traced else runs.regrets({}, seeds)


@dataclasses.dataclass(frozen=True, eq=False)
class _Runs:
    """A game without its traced arrays."""

    method: Method
    plan: Plan
    arrays: list[Any]
    ceilings: list[float]

    def regrets(self, traced: Traced, seeds: Array) -> Float[Array, " seeds"]:
        tangent = self.method.reversible.get(self.plan)
        return self._at(_one_point(traced), seeds, tangent).value[0]

    def tangent(self, moving: tuple[int, ...], traced: Traced, seeds: Array) -> tuple[Any, Slopes]:
        known = self.method.reversible
        if self.plan not in known or known[self.plan].moving != moving:
            with self.plan.program.in_its_precision():
                known[self.plan] = programs.tangent_of(
                    self.plan.program, moving, self.method.horizon
                )
        finals, gradients, _ = self._at(_one_point(traced), seeds, known[self.plan], reverses=True)
        return finals[0], {i: one[0] for i, one in zip(moving, gradients, strict=True)}

    def differences(
        self, moving: tuple[int, ...], traced: Traced, seeds: Array
    ) -> tuple[Any, Slopes]:
        """Central differences on shared draws, between value·e^±step, or from 0 to step/10.

        A probability above 1/2, such as a discount, moves by that factor in its distance from 1.
        """
        xp, step = namespace(traced, seeds), self.method.step
        sizes = [traced[i].size for i in moving]

        def unflattened(rows: Float[Array, "n entries"]) -> dict[int, Array]:
            pieces = zip(moving, xp.split(rows, np.cumsum(sizes)[:-1], 1), strict=True)
            return {i: x.reshape(len(rows), *traced[i].shape) for i, x in pieces}

        flat = xp.concatenate([xp.asarray(traced[i]).ravel() for i in moving])
        ceiling = np.repeat([self.ceilings[i] for i in moving], sizes).astype(flat.dtype)
        upper = xp.minimum(xp.where(flat == 0, step / 10, flat * math.exp(step)), ceiling)
        lower, alone = flat * math.exp(-step), np.eye(len(flat), dtype=bool)
        is_high = (ceiling == 1) & (flat > 0.5) & (flat < 1)
        upper = xp.where(is_high, 1 - (1 - flat) * math.exp(-step), upper)
        lower = xp.where(is_high, xp.maximum(1 - (1 - flat) * math.exp(step), 0), lower)
        points = xp.vstack([flat, xp.where(alone, upper, flat), xp.where(alone, lower, flat)])
        finals = self._at(_one_point(traced) | unflattened(points), seeds).value
        above, below = finals[1 : 1 + len(flat)], finals[1 + len(flat) :]
        return finals[0], unflattened((above - below).T / (upper - lower))

    def _at(
        self, points: Traced, seeds: Array, tangent: Tangent | None = None, reverses: bool = False
    ) -> Outcome:
        """By point and seed. Each traced array has one row for all `points`, or a row for each."""
        program, real = self.plan.program, jax.dtypes.canonicalize_dtype(float)
        shared, own = program.parted(list(enumerate(self.arrays)))
        with program.in_its_precision():
            rows = [in_working_precision(points[i]) if x is None else x[None] for i, x in own]
            outcome = dispatch.run(
                dataclasses.replace(self.plan, tangent=tangent),
                self.method.engine,
                self.method.hardware,
                self.method.calls,
                Shared([x for _, x in shared], np.int32(self.method.horizon), np.bool_(reverses)),
                Own(namespace(seeds).asarray(seeds)[None], [x[:, None] for x in rows]),
            )
        return jax.tree.map(lambda x: x.astype(real), outcome)


def _one_point(traced: Traced) -> Traced:
    return {i: namespace(x).asarray(x)[None] for i, x in traced.items()}


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _regrets(runs: _Runs, traced: Traced, seeds: Array) -> Float[Array, " seeds"]:
    return jnp.asarray(runs.regrets(traced, seeds))


def _regrets_jvp(
    runs: _Runs, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Float[Array, " seeds"], Float[Array, " seeds"]]:
    changes = {i: one for i, one in tangents[0].items() if not isinstance(one, SymbolicZero)}
    value, slopes = _with_slopes(runs, tuple(changes), *primals)
    first, *others = (
        jnp.tensordot(slopes[i], change, jnp.ndim(change), precision="highest")
        for i, change in changes.items()
    )
    return value, sum(others, first)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_slopes(
    runs: _Runs, moving: tuple[int, ...], traced: Traced, seeds: Array
) -> tuple[Float[Array, " seeds"], Slopes]:
    rule = runs.tangent if runs.method.rule == "tangent" else runs.differences
    with np.errstate(all="ignore"):
        value, slopes = rule(moving, traced, seeds)
        # A seed that failed must not pass for one with a gradient of zero.
        return jax.tree.map(
            jnp.asarray, (value, {i: (x.T + 0 * value).T for i, x in slopes.items()})
        )


def _no_second_derivative(*_: Any) -> NoReturn:
    raise TypeError(
        "expected_regret has first derivatives only. For a second, take a difference of two "
        "gradients on the same seeds."
    )


_regrets.defjvp(_regrets_jvp, symbolic_zeros=True)
_with_slopes.defjvp(_no_second_derivative)
