"""Primitives that work entry by entry."""

import math
import operator
from collections.abc import Callable
from functools import partial

from jax import lax

from jaxbandits.engine.llvm.arrays import Array, Computed
from jaxbandits.engine.llvm.code import BOOL, Scalar
from jaxbandits.engine.llvm.frame import Frame
from jaxbandits.engine.llvm.graph import Node
from jaxbandits.engine.llvm.loops import Place
from jaxbandits.engine.llvm.plan import Reading, Rule
from jaxbandits.engine.llvm.rules import numbers, without_libm

_LIBM = "acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc lgamma sin sinh tan"
FROM_LIBM = frozenset([*_LIBM.split(), "pow"])


def _with_node(function: Callable[..., Scalar], cost: int = 1) -> Rule:
    """The rule for `function(node, *numbers)`, which takes about `cost` instructions."""

    def emit(frame: Frame, node: Node, *operands: Array) -> Array:
        shape = node.outputs[0].shape

        def entry(place: Place) -> Scalar:
            own = [x.at(place if x.shape == shape else _stretched(place, x)) for x in operands]
            return function(node, *own)

        return Computed(shape, entry, operands, cost, entrywise=True)

    return Rule(emit, Reading.ENTRYWISE)


def _stretched(place: Place, operand: Array) -> Place:
    return tuple(0 if length == 1 else i for i, length in zip(place, operand.shape, strict=False))


def _rule(function: Callable[..., Scalar], cost: int = 1) -> Rule:
    return _with_node(lambda node, *operands: function(*operands), cost)


def _promoting(function: Callable[..., Scalar], cost: int = 1) -> Rule:
    """For a primitive whose operands may have other dtypes than its result."""
    return _with_node(
        lambda node, *xs: function(*(numbers.converted(x, node.outputs[0].dtype) for x in xs)), cost
    )


def _intrinsic(name: str, flag: str = "") -> Rule:
    return _rule(lambda x: x.code.intrinsic(name, x, flag=flag))


def _round(node: Node, x: Scalar) -> Scalar:
    to_even = node.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return x.code.intrinsic("roundeven" if to_even else "round", x)


def _select(which: Scalar, chosen: Scalar, *others: Scalar) -> Scalar:
    for i, case in enumerate(others, start=1):
        chosen = which.code.select(which if which.dtype == BOOL else which >= i, case, chosen)
    return chosen


RULES = {
    "add": _rule(numbers.add),
    "add_any": _rule(numbers.add),
    "sub": _rule(operator.sub),
    "mul": _promoting(numbers.multiply),
    "div": _rule(numbers.divide),
    "rem": _rule(numbers.remainder, 8),
    "neg": _rule(operator.neg),
    "abs": _rule(numbers.absolute),
    "sign": _rule(numbers.sign, 5),
    "max": _rule(numbers.maximum, 3),
    "min": _rule(numbers.minimum, 3),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": _with_node(_round),
    "sqrt": _intrinsic("sqrt"),
    "exp": _rule(numbers.exp, 18),
    "log": _rule(numbers.log, 24),
    "pow": _promoting(partial(numbers.from_libm, "pow"), 60),
    **{name: _rule(partial(numbers.from_libm, name), 60) for name in _LIBM.split()},
    "is_finite": _rule(lambda x: numbers.absolute(x) < math.inf, 2),
    "eq": _rule(Scalar.equals),
    "ne": _rule(Scalar.differs),
    **{name: _rule(getattr(operator, name)) for name in ("lt", "le", "gt", "ge", "xor")},
    "and": _rule(operator.and_),
    "or": _rule(operator.or_),
    "not": _rule(operator.invert),
    "shift_left": _rule(partial(numbers.shift, "shl")),
    "shift_right_logical": _rule(partial(numbers.shift, "lshr")),
    "shift_right_arithmetic": _rule(partial(numbers.shift, "ashr")),
    "clz": _intrinsic("ctlz", "false"),
    "population_count": _intrinsic("ctpop"),
    "select_n": _rule(_select),
    "convert_element_type": _promoting(lambda x: x),
    "bitcast_convert_type": _with_node(
        lambda node, x: x.code.cast("bitcast", x, node.outputs[0].dtype)
    ),
}

FOR_THREADS = {
    "sin": _rule(partial(without_libm.sine, 0), 40),
    "cos": _rule(partial(without_libm.sine, 1), 40),
    "pow": _promoting(without_libm.power, 60),
}
"""What a GPU computes in place of a call to C's maths library."""
