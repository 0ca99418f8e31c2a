"""The warnings that a study can give."""

import sys
import warnings


class AssumptionWarning(UserWarning):
    """The problem breaks an assumption of a learner's theorem. The run itself is still right."""


class RunWarning(RuntimeWarning):
    """A result needs a second look: a seed or a task failed, a file was damaged or
    locked, a grid's best point is on its edge, or a run cannot be stored or will be very long.
    """


def warn(message: str, kind: type[Warning] = RunWarning) -> None:
    """From the first line outside this package."""
    level, frame = 2, sys._getframe(1)
    inside = "jaxbandits.", "equinox.", "contextlib"
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(inside):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, kind, stacklevel=level)
