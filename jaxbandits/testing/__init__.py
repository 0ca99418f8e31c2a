"""Tools for testing and debugging a learner, an environment or an action set."""

from jaxbandits.problem import Step
from jaxbandits.testing.checking import (
    LearnerError,
    check_actions,
    check_environment,
    check_learner,
)
from jaxbandits.testing.sets import ActionSetError
from jaxbandits.testing.stepping import replay, run_eagerly

__all__ = [
    "ActionSetError",
    "LearnerError",
    "Step",
    "check_actions",
    "check_environment",
    "check_learner",
    "replay",
    "run_eagerly",
]
