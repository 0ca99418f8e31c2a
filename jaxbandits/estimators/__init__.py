"""Estimators: how a learner turns one round's feedback into an estimate of Θ_t."""

from jaxbandits.estimators.base import Estimator, Policy
from jaxbandits.estimators.exact import Exact

__all__ = ["Estimator", "Exact", "Policy"]
