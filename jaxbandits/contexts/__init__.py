"""Context distributions: what is seen before acting."""

from jaxbandits.contexts.arm_features import ArmFeatures
from jaxbandits.contexts.base import Context, Contexts
from jaxbandits.contexts.continuous import Ball, Sampler, Simplex, Sphere, TruncatedGaussian
from jaxbandits.contexts.finite import Finite, FiniteContexts, MHot
from jaxbandits.contexts.rows import Rows

__all__ = [
    "ArmFeatures",
    "Ball",
    "Context",
    "Contexts",
    "Finite",
    "FiniteContexts",
    "MHot",
    "Rows",
    "Sampler",
    "Simplex",
    "Sphere",
    "TruncatedGaussian",
]
