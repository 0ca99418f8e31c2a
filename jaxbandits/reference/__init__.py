"""Plain float64 NumPy versions of the learners, one seed at a time.

They follow Zierahn, van der Hoeven, Cesa-Bianchi and Neu, "Nonstochastic Contextual Combinatorial
Bandits" (AISTATS 2023), whose numbering the docstrings use. They share no code with the rest of
the package, so that agreement between the two is evidence for both.
"""

from jaxbandits.reference import mgr, tensors
from jaxbandits.reference.baselines import OnePerContext, Uniform
from jaxbandits.reference.full_bandit import ComBand, Exp3Tensor, RealLinExp3
from jaxbandits.reference.loop import Learner, Run, run
from jaxbandits.reference.semi_bandit import CO2FTRL, NCFTRL
from jaxbandits.reference.setting import Setting, m_hot

__all__ = [
    "CO2FTRL",
    "NCFTRL",
    "ComBand",
    "Exp3Tensor",
    "Learner",
    "OnePerContext",
    "RealLinExp3",
    "Run",
    "Setting",
    "Uniform",
    "m_hot",
    "mgr",
    "run",
    "tensors",
]
