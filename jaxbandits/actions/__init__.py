"""Action sets: what may be played."""

from jaxbandits.actions.base import ActionSet
from jaxbandits.actions.distributions import Distribution
from jaxbandits.actions.explicit import Explicit
from jaxbandits.actions.graph import grid_edges
from jaxbandits.actions.msets import Arms, MSets
from jaxbandits.actions.paths import Paths
from jaxbandits.actions.product import Product

__all__ = [
    "ActionSet",
    "Arms",
    "Distribution",
    "Explicit",
    "MSets",
    "Paths",
    "Product",
    "grid_edges",
]
