"""Experiments: a TOML file in, a report out."""

from jaxbandits.experiments.experiment import Experiment, bundled, load

__all__ = ["Experiment", "bundled", "load"]
