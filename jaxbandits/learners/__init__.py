"""Learners, and the records that one of your own needs."""

from jaxbandits.learners.adaptive_real_lin_exp3 import AdaptiveRealLinExp3
from jaxbandits.learners.adversarial_arms import Exp3, TsallisINF
from jaxbandits.learners.base import Learner
from jaxbandits.learners.baselines import BestPolicy, Uniform
from jaxbandits.learners.co2_ftrl import CO2FTRL
from jaxbandits.learners.comb_lin_ts import CombLinTS
from jaxbandits.learners.comb_ts import CombTS
from jaxbandits.learners.comb_ucb import CombUCB1
from jaxbandits.learners.comband import ComBand
from jaxbandits.learners.contextual_ftpl import ContextualFTPL
from jaxbandits.learners.corral import Corral
from jaxbandits.learners.data_dependent_corral import DataDependentCorral
from jaxbandits.learners.epochs import BoBWMWULC, BoBWRealLinExp3, Epochs
from jaxbandits.learners.exp3_tensor import Exp3Tensor
from jaxbandits.learners.exploring import LinearLeader, Tuning
from jaxbandits.learners.from_numpy import FromNumPy
from jaxbandits.learners.ftpl import FTPL
from jaxbandits.learners.ftrl_lc import FTRLLC, CombinatorialFTRLLC
from jaxbandits.learners.least_squares import LinTS, LinUCB
from jaxbandits.learners.mwu_lc import MWULC
from jaxbandits.learners.nc_ftrl import NCFTRL
from jaxbandits.learners.one_per_context import OnePerContext
from jaxbandits.learners.optimistic import CWOFUL, CombLinUCB, DiscountedLinUCB
from jaxbandits.learners.predictors import Predictor, Ridge
from jaxbandits.learners.real_lin_exp3 import RealLinExp3
from jaxbandits.learners.robust_lin_exp3 import RobustLinExp3
from jaxbandits.learners.schedules import Schedule, ScheduleOf
from jaxbandits.learners.separable import LBINFV, Hybrid
from jaxbandits.learners.square_cb import SquareCB
from jaxbandits.learners.stable import StableLearner
from jaxbandits.learners.wrapper import Wrapper
from jaxbandits.problem import Decision, Feedback, Problem, Round

__all__ = [
    "CO2FTRL",
    "CWOFUL",
    "FTPL",
    "FTRLLC",
    "LBINFV",
    "MWULC",
    "NCFTRL",
    "AdaptiveRealLinExp3",
    "BestPolicy",
    "BoBWMWULC",
    "BoBWRealLinExp3",
    "ComBand",
    "CombLinTS",
    "CombLinUCB",
    "CombTS",
    "CombUCB1",
    "CombinatorialFTRLLC",
    "ContextualFTPL",
    "Corral",
    "DataDependentCorral",
    "Decision",
    "DiscountedLinUCB",
    "Epochs",
    "Exp3",
    "Exp3Tensor",
    "Feedback",
    "FromNumPy",
    "Hybrid",
    "Learner",
    "LinTS",
    "LinUCB",
    "LinearLeader",
    "OnePerContext",
    "Predictor",
    "Problem",
    "RealLinExp3",
    "Ridge",
    "RobustLinExp3",
    "Round",
    "Schedule",
    "ScheduleOf",
    "SquareCB",
    "StableLearner",
    "TsallisINF",
    "Tuning",
    "Uniform",
    "Wrapper",
]
