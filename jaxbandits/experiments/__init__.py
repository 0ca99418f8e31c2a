"""Experiments: a TOML file in, a report out. See docs/experiments.md."""

from jaxbandits.experiments.experiment import Experiment, load
from jaxbandits.experiments.files import bundled

__all__ = ["Experiment", "bundled", "load"]
