"""Learners, and the records that one of your own needs."""

from jaxbandits.learners.base import Learner
from jaxbandits.learners.co2_ftrl import CO2FTRL
from jaxbandits.learners.comband import ComBand
from jaxbandits.learners.exp3_tensor import Exp3Tensor
from jaxbandits.learners.nc_ftrl import NCFTRL
from jaxbandits.learners.one_per_context import OnePerContext
from jaxbandits.learners.real_lin_exp3 import RealLinExp3
from jaxbandits.learners.uniform import Uniform
from jaxbandits.problem import Decision, Feedback, Problem, Round

__all__ = [
    "CO2FTRL",
    "NCFTRL",
    "ComBand",
    "Decision",
    "Exp3Tensor",
    "Feedback",
    "Learner",
    "OnePerContext",
    "Problem",
    "RealLinExp3",
    "Round",
    "Uniform",
]
