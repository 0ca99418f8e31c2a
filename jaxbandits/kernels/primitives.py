"""What the two rewriters of traced programs, `lanes` and `fusion`, share."""

from typing import Any

from jax.extend import core

ELEMENTWISE = frozenset(
    "abs add add_any and ceil clamp convert_element_type cos div eq erf_inv exp expm1 floor ge gt "  # noqa: SIM905
    "integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem rsqrt "
    "select_n shift_left shift_right_arithmetic shift_right_logical sign sin sqrt square "
    "stop_gradient sub tanh xor".split()
)


def bind(eqn: core.JaxprEqn, *arrays: Any) -> list[Any]:
    result = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
    return list(result) if eqn.primitive.multiple_results else [result]
