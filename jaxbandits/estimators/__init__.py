"""Estimators: how a learner turns one round's feedback into an estimate of Θ_t."""

from jaxbandits.estimators.base import Estimator, Policy, Resampling
from jaxbandits.estimators.exact import Exact
from jaxbandits.estimators.mgr import MGR
from jaxbandits.estimators.plug_in import PlugIn, resolved
from jaxbandits.estimators.summed import Summed, Support

__all__ = [
    "MGR",
    "Estimator",
    "Exact",
    "PlugIn",
    "Policy",
    "Resampling",
    "Summed",
    "Support",
    "resolved",
]
