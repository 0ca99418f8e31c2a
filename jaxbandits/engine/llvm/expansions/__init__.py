"""Primitives that the compiler has no rule for, as JAX functions of those that it has.

An expansion takes a primitive's operands and parameters, and gives its result or list of results.
Seeds are the lanes of a vector, so a branch saves nothing, and an index that differs between seeds
is slow. Where XLA's own lowering is a JAX function, that function is the expansion.
"""

from collections.abc import Callable
from typing import Any

from jaxbandits.engine.llvm.expansions import (
    arithmetic,
    draws,
    elementary,
    linalg,
    ordering,
    special,
    structure,
)

EXPANSIONS: dict[str, Callable[..., Any]] = (
    arithmetic.EXPANSIONS
    | draws.EXPANSIONS
    | elementary.EXPANSIONS
    | linalg.EXPANSIONS
    | ordering.EXPANSIONS
    | special.EXPANSIONS
    | structure.EXPANSIONS
)
