"""Action sets: what may be played."""

from jaxbandits.actions.base import ActionSet
from jaxbandits.actions.distributions import Distribution
from jaxbandits.actions.msets import Arms, MSets

__all__ = ["ActionSet", "Arms", "Distribution", "MSets"]
