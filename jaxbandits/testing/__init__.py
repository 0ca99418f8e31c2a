"""Tools for testing and debugging a learner."""

from jaxbandits.testing.checking import LearnerError, check_learner
from jaxbandits.testing.stepping import Step, replay, run_eagerly

__all__ = ["LearnerError", "Step", "check_learner", "replay", "run_eagerly"]
