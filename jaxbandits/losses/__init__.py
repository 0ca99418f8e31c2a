"""Loss processes: what the environment hides."""

from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.bernoulli import Bernoulli, RandomBernoulli
from jaxbandits.losses.linear import Linear

__all__ = ["Bernoulli", "Linear", "LossProcess", "RandomBernoulli"]
