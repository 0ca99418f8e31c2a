"""The warnings that a study can give."""


class AssumptionWarning(UserWarning):
    """The problem breaks an assumption of a learner's theorem. The run itself is still right."""


class RunWarning(RuntimeWarning):
    """A seed went non-finite, a task failed, a file was damaged, or a run will be very long."""
