"""Gradients of expected regret, and tuning by them."""

from jaxbandits.gradients.objective import estimate, expected_regret, rule_for
from jaxbandits.gradients.tuning import Tuned, tune

__all__ = ["Tuned", "estimate", "expected_regret", "rule_for", "tune"]
