"""The built-in learners that take part, each as it is before it is tuned."""

from jaxbandits import learners
from jaxbandits.leagues.suites import DELTA, Suite
from jaxbandits.learners import ChernoffStopping, EmpiricalBest, Learner

_FOR_REGRET = """
    UCB KLUCB CombUCB1 GaussianTS CombTS SlidingWindowUCB Exp3 TsallisINF FTPL Hybrid LBINFV NCFTRL
    ComBand CO2FTRL Exp3Tensor RealLinExp3 RobustLinExp3 ContextualFTPL FTRLLC CombinatorialFTRLLC
    AdaptiveRealLinExp3 MWULC BoBWRealLinExp3 BoBWMWULC LinUCB LinTS CombLinUCB CombLinTS CWOFUL
    DiscountedLinUCB SquareCB ECOLog LogisticTS NeuralLinear
"""


def _made(names: str) -> list[Learner]:
    return [getattr(learners, name)() for name in names.split()]


def of(suite: Suite) -> dict[str, Learner]:
    """By their labels, with uniform play first. Each plays those of the problems that it can."""
    others: list[Learner]
    if suite.uniform.stops:
        others = [learners.TrackAndStop(DELTA), learners.KLLUCB(DELTA), learners.LinGapE(DELTA)]
        others += [ChernoffStopping(one, DELTA) for one in _made("UCB GaussianTS")]
    elif suite.uniform.recommends:
        others = _made("SuccessiveRejects SequentialHalving")
        others += map(
            EmpiricalBest, _made("UCB KLUCB GaussianTS CombTS Exp3 TsallisINF CombLinUCB")
        )
    else:
        others = _made(_FOR_REGRET)
        others += map(learners.OnePerContext, _made("NCFTRL" * (suite.name != "arms")))
    return {"Uniform": suite.uniform} | {one.name: one for one in others}
