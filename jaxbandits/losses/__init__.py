"""Loss processes: what the environment hides."""

from jaxbandits.losses.adaptive import Adaptive, Past, Reactive
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.bernoulli import Bernoulli, RandomBernoulli
from jaxbandits.losses.gains import Gains
from jaxbandits.losses.linear import (
    Corrupted,
    Drifting,
    Function,
    Linear,
    Sequence,
    Shared,
    Switching,
)
from jaxbandits.losses.noise import Gaussian, StudentT
from jaxbandits.losses.piecewise import Piecewise
from jaxbandits.losses.prior import Prior
from jaxbandits.losses.redrawn import CoinFlips, Proportional
from jaxbandits.losses.table import Table
from jaxbandits.problem import LossBounds

__all__ = [
    "Adaptive",
    "Bernoulli",
    "CoinFlips",
    "Corrupted",
    "Drifting",
    "Function",
    "Gains",
    "Gaussian",
    "Linear",
    "LossBounds",
    "LossProcess",
    "Past",
    "Piecewise",
    "Prior",
    "Proportional",
    "RandomBernoulli",
    "Reactive",
    "Sequence",
    "Shared",
    "StudentT",
    "Switching",
    "Table",
]
