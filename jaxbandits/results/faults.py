"""Names the part of a game that went non-finite first."""

import numpy as np
from jaxtyping import Int

from jaxbandits.actions import ActionSet
from jaxbandits.game.play import ASLEEP, SPENT
from jaxbandits.identity import parts

FAULT = "fault"
"""The array of a watched run that holds, for each seed, a round and the number of a culprit."""

_ZERO = (
    "A uniform can be exactly 0, where log and ndtri are infinite: use jb.kernels.normals or "
    "jb.kernels.exponentials."
)
_LEARNER = (
    "A learner of your own may have played outside the action set: try jb.testing.check_learner. "
    "Otherwise a larger gamma, a smaller eta or float64 may help."
)
_OWN_SET = (
    "An action set of your own may have given something other than a 0/1 vector with at most m "
    "ones: try jb.testing.check_actions."
)
CULPRITS = {  # in the order of a round; the third is the learner's action
    1: f"The environment's contexts were not finite in round {{}}. {_ZERO}",
    2: f"The environment's losses were not finite in round {{}}. {_ZERO}",
    4: "The environment's losses overflowed when summed, or its action set's minimise was not "
    "finite, in round {}. Scale the losses down, or use float64.",
    SPENT: "The log had no event left in round {}. Shorten the horizon.",
}
_SLEEPER = (
    "It played a sleeping sub-action in round {}. Choose among round.available, as with "
    "problem.among_awake(costs, round.available)."
)


def _first(faults: Int[np.ndarray, "seeds 2"] | None, messages: dict[int, str]) -> str | None:
    found = [] if faults is None else [(t, part) for t, part in faults.tolist() if part in messages]
    return messages[min(found)[1]].format(f"{min(found)[0]:,}") if found else None


def of_environment(faults: Int[np.ndarray, "seeds 2"] | None) -> str | None:
    """What the environment did wrong first in these seeds, if anything."""
    return _first(faults, CULPRITS)


def of_sleeper(faults: Int[np.ndarray, "seeds 2"] | None) -> str | None:
    """When the learner first played a sleeping sub-action, if it did."""
    return _first(faults, {ASLEEP: _SLEEPER})


def of_set(actions: ActionSet) -> str:
    """How the action set can make a seed fail, if it can."""
    return actions.failure or _OWN_SET * (not parts.is_ours(type(actions)))


def explanation(faults: Int[np.ndarray, "seeds 2"] | None, by_set: str = "") -> str:
    """`by_set` is added unless the contexts, the losses or a sleeper are known to be the cause."""
    blame = of_environment(faults) or of_sleeper(faults) or _LEARNER
    is_known = faults is not None and np.isin(faults[:, 1], (1, 2, ASLEEP, SPENT)).any()
    return blame if is_known else f"{blame} {by_set}".strip()
