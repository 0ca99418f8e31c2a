"""The warnings that a study can give."""


class AssumptionWarning(UserWarning):
    """The problem breaks an assumption of a learner's theorem. The run itself is still right."""


class RunWarning(RuntimeWarning):
    """A result needs a second look: a seed or a task failed, a file was damaged or
    locked, a grid's best point is on its edge, or a run cannot be stored or will be very long.
    """
