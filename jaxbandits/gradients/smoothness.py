"""Follows a game's arrays through its trace, to see for which the score-function rule is valid.

It is valid for a parameter that reaches the metric only through the probability of each action,
and reaches that probability without a jump.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import jax
from jaxtyping import Array

from jaxbandits.game.play import Carry
from jaxbandits.gradients.scored import DECLARED, DRAWN, scored
from jaxbandits.kernels import dataflow, safe_jit
from jaxbandits.kernels.dataflow import Value, upstream
from jaxbandits.runner.program import Program
from jaxbandits.runner.tracing import ROUND, SEED

_JUMPS = {"ceil", "floor", "round", "sign", "rem", "while", "custom_jvp_call", "custom_vjp_call"}
_COPIES = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "stop_gradient"}
_KEPT = 64

_UNKNOWN = (
    "a known probability for each action. On arms, give act's Decision its marginals. Otherwise "
    "play a sample of one of the action set's distributions, or give Decision a log_probability"
)
_JUMP = (
    "parameters that act smoothly, and {} passes through a comparison, an argmin, a rounding, a "
    "while_loop or a custom derivative"
)
_UNUSED = "parameters that act through the declared probabilities, and {} does not reach them"
_DIRECT = "a metric that depends on {} only through the actions"
_RANDOM = (
    "random numbers that serve only to draw the action, and this learner has other uses for them"
)
_UNDRAWN = "an action that is drawn with round.uniforms or round.key"


class Analysis(NamedTuple):
    """Of the learner's arrays, by their places among the game's.

    Attributes:
        lacks: What the rule needs and does not have, for each array for which it is not valid.
        explosive: Those that reach an importance weight, whose slopes multiply over the rounds.
        has_marginals: Whether the marginals are known, and smooth in all that is valid.
    """

    lacks: dict[int, str]
    explosive: frozenset[int]
    has_marginals: bool


class _Round(NamedTuple):
    """What a round gives. `direct` is all else through which the learner can move the metric."""

    carried: Any
    log_probability: Any
    marginals: Any
    direct: Any


def _carried(carry: Carry, metrics: Any) -> Any:
    return carry.learner, carry.pending, {name: carry.metrics[name] for name in metrics}


def _round(
    program: Program, metric: str, arrays: list[Array], stream: Array, *given: Any
) -> _Round:
    (seed, t, carry, (state, pending, own)), game = given, scored(program.game(arrays), stream)
    carry = carry._replace(learner=state, pending=pending, metrics=carry.metrics | own)
    env, uniforms = game.env, game.draw(seed, t)
    carry, step = game.respond(seed, carry, game.rounds.show(carry.world, t, uniforms), uniforms)
    own = {name: one.update(env, own[name], step) for name, one in env.metrics.items()}
    carry = carry._replace(metrics=carry.metrics | own)
    direct: list[Any] = [
        game.ending.metrics(carry.learner, carry.world, seed, t, carry.stopped_in).get(metric)
    ]
    direct += [env.metrics[metric].read(env, own[metric])] if metric in own else []
    direct += [game.ending.is_reached(game.metrics, carry.metrics, step)] if game.stops else []
    if metric == "capped_rounds":
        direct.append(carry.learner)
    decision = step.decision
    return _Round(_carried(carry, own), decision.log_probability, decision.marginals, direct)


@functools.lru_cache(maxsize=_KEPT)
def used(program: Program) -> frozenset[int]:
    """The places of the arrays that a run reads."""
    traces, arrays = program.traces(), dataflow.inputs(len(program.shapes))
    results = []
    for one in (traces.start, traces.round, traces.read):
        rest = dataflow.inputs(len(one.jaxpr.in_avals) - len(arrays))
        results += dataflow.follow(one.jaxpr, arrays + rest)
    return frozenset(_places(arrays, upstream(results)))


def _places(arrays: list[Value], among: set[Value]) -> Iterator[int]:
    return (i for i, array in enumerate(arrays) if array in among)


@functools.lru_cache(maxsize=_KEPT)
def analysis(program: Program, metric: str) -> Analysis:
    start, own = program.traces().start, program.game(program.shapes).env.metrics
    arguments = program.shapes, SEED, SEED, ROUND, start.shapes, _carried(start.shapes, own)
    with program.in_its_precision():
        function = safe_jit.retraced(functools.partial(_round, program, metric))
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    given = jax.tree.map(lambda _: Value(), arguments)
    arrays, stream, carried = list(given[0]), given[1], jax.tree.leaves(given[-1])
    first = _shaped(start.shapes, dataflow.follow(start.jaxpr, [*arrays, Value()]))
    round = _shaped(shapes, dataflow.follow(traced, jax.tree.leaves(given)))
    if round.log_probability is None:
        return Analysis(dict.fromkeys(range(len(arrays)), _UNKNOWN), frozenset(), False)

    one_round = upstream(jax.tree.leaves(round))
    actions = {copy for x in one_round if DRAWN in x.scope.split("/") for copy in _copies(x)}
    is_declared = any(DECLARED in x.scope.split("/") for x in one_round)
    # The user's log-probability answers for the jumps between the random numbers and the action.
    drawing = upstream(actions)
    draws = {x for x in drawing if is_declared and _jumps(x) and stream in upstream([x])}
    for earlier in (_carried(first, own), round.carried):
        dataflow.close_loop(carried, jax.tree.leaves(earlier))

    def reaching(values: Any) -> set[int]:
        return {*_places(arrays, upstream(jax.tree.leaves(values), actions | draws))}

    policy = upstream(jax.tree.leaves((round.log_probability, round.marginals)), actions | draws)
    lacks = dict.fromkeys({*range(len(arrays))} - reaching(round.log_probability), _UNUSED)
    if stream in upstream([*policy, *jax.tree.leaves(round.direct)], actions | draws):
        lacks = dict.fromkeys(range(len(arrays)), _RANDOM)
    if stream not in drawing:
        lacks = dict.fromkeys(range(len(arrays)), _UNDRAWN)
    lacks |= dict.fromkeys(reaching(round.direct), _DIRECT)
    lacks |= dict.fromkeys(reaching([x for x in policy if _jumps(x)]), _JUMP)
    weights = [
        x
        for x in policy
        if _divides(x) and x in upstream([cast(Value, x.divisor)], actions | draws)
    ]
    has_marginals = round.marginals is not None and not (
        upstream([round.marginals], carried) & (actions | draws)
    )
    return Analysis(lacks, frozenset(reaching(weights)), has_marginals)


def _copies(value: Value) -> Iterator[Value]:
    """A value and the earlier ones that say no more, such as an arm's number for its vector."""
    yield value
    if value.operation in _COPIES and value.operands[0].is_float <= value.is_float:
        yield from _copies(value.operands[0])
    elif value.operation == "eq":
        for one, other in (value.operands, value.operands[::-1]):
            if any(x.operation == "iota" for x in _copies(other)):
                yield from _copies(one)


def _jumps(value: Value) -> bool:
    if value.is_continuous or value.operation in ("is_finite", "carry", "scan", "cond"):
        return False
    is_discrete = not value.is_float and any(x.is_float for x in value.operands)
    is_permuted = value.operation == "sort" and len(value.operands) > 1
    is_opaque = "callback" in value.operation
    return is_discrete or is_permuted or is_opaque or value.operation in _JUMPS


def _divides(value: Value) -> bool:
    """Other than to normalise a softmax or a layer."""
    if value.divisor is None or value.is_continuous or value.operation == "rsqrt":
        return False
    *_, divisor = _copies(value.divisor)
    return not (divisor.operation == "reduce_sum" and divisor.operands[0].operation == "exp")


def _shaped(shapes: Any, values: list[Value]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(shapes), values)
