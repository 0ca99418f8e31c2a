"""Loss processes: what the environment hides."""

from jaxbandits.losses.adaptive import Adaptive, Past, Reactive
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.bernoulli import Bernoulli, RandomBernoulli
from jaxbandits.losses.linear import Corrupted, Drifting, Function, Linear, Sequence, Switching
from jaxbandits.losses.table import Table
from jaxbandits.problem import LossBounds

__all__ = [
    "Adaptive",
    "Bernoulli",
    "Corrupted",
    "Drifting",
    "Function",
    "Linear",
    "LossBounds",
    "LossProcess",
    "Past",
    "RandomBernoulli",
    "Reactive",
    "Sequence",
    "Switching",
    "Table",
]
