"""Gradients of expected regret, and tuning by them."""

from jaxbandits.gradients.estimates import estimate
from jaxbandits.gradients.objective import expected_regret, rule_for
from jaxbandits.gradients.risks import CVaR
from jaxbandits.gradients.tuning import Tuned, tune

__all__ = ["CVaR", "Tuned", "estimate", "expected_regret", "rule_for", "tune"]
