"""The table from a primitive's name to the rule that writes its code."""

from jaxbandits.engine.llvm.rules import (
    algebra,
    control,
    elementwise,
    indexing,
    products,
    reductions,
    shapes,
)

RULES = (
    algebra.RULES
    | control.RULES
    | elementwise.RULES
    | indexing.RULES
    | products.RULES
    | reductions.RULES
    | shapes.RULES
)
