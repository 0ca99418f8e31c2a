"""The search for the losses on which a learner does worst."""

from jaxbandits.adversary.search import WorstCase, worst_case

__all__ = ["WorstCase", "worst_case"]
