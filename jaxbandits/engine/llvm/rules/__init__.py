"""The table from a primitive's name to the rule that writes its code."""

from jaxbandits.engine.llvm.rules import (
    algebra,
    control,
    elementwise,
    indexing,
    lapack,
    products,
    reductions,
    shapes,
)

_EVERYWHERE = (
    algebra.RULES
    | control.RULES
    | elementwise.RULES
    | indexing.RULES
    | products.RULES
    | reductions.RULES
    | shapes.RULES
)
RULES = _EVERYWHERE | lapack.RULES
GPU_RULES = _EVERYWHERE | elementwise.FOR_THREADS
