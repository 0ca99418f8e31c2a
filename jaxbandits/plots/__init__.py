"""Plots of labelled arrays. Importing this loads matplotlib; importing jaxbandits does not."""

from jaxbandits.plots.regret import boxes, curves

__all__ = ["boxes", "curves"]
