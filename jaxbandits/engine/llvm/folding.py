"""Does now, in NumPy, what a program would do to its constant indices and masks."""

from collections.abc import Callable
from typing import Any

import numpy as np

_LARGEST = 2**16  # entries


def _broadcast(x: np.ndarray, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = x.transpose(np.argsort(broadcast_dimensions))
    return np.broadcast_to(x.reshape([lengths.get(a, 1) for a in range(len(shape))]), shape)


def _iota(*, shape: Any, dimension: int, **_: Any) -> np.ndarray:
    return _broadcast(np.arange(shape[dimension]), shape=shape, broadcast_dimensions=[dimension])


_FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "and": np.bitwise_and,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "convert_element_type": lambda x, **_: x,
    "eq": np.equal,
    "ge": np.greater_equal,
    "iota": _iota,
    "lt": np.less,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases, mode="clip"),
    "transpose": lambda x, permutation: x.transpose(permutation),
}


def folded(eqn: Any, operands: list[np.ndarray | None]) -> np.ndarray | None:
    """The result, if the operands are known and exact: floats are left to the kernel's rounding."""
    fold = _FOLDS.get(eqn.primitive.name)
    if fold is None or any(x is None for x in operands) or eqn.outvars[0].aval.size > _LARGEST:
        return None
    kinds = {getattr(var.aval.dtype, "kind", "") for var in (*eqn.invars, *eqn.outvars)}
    return fold(*operands, **eqn.params) if kinds <= {"b", "i"} else None
