"""Bandit problems from your own tables."""

from jaxbandits.data.evaluation import evaluate
from jaxbandits.data.files import from_csv, read_csv
from jaxbandits.data.logs import from_log
from jaxbandits.data.problems import from_labels, from_losses
from jaxbandits.data.roads import from_tntp

__all__ = [
    "evaluate",
    "from_csv",
    "from_labels",
    "from_log",
    "from_losses",
    "from_tntp",
    "read_csv",
]
