"""Context distributions: what is seen before acting."""

from jaxbandits.contexts.base import Context, Contexts
from jaxbandits.contexts.finite import Finite, FiniteContexts, MHot

__all__ = ["Context", "Contexts", "Finite", "FiniteContexts", "MHot"]
