"""Chooses the rule for each array that moves, and applies those rules."""

from typing import Any, Literal, get_args

import numpy as np

from jaxbandits.gradients import differences, directions, score, smoothness, tangent
from jaxbandits.gradients.runs import Runs, Seeds, Slopes, Traced
from jaxbandits.support import checks

Rule = Literal["auto", "score", "differences", "directions", "tangent"]

MOST_DIFFERENCED = 16  # numbers
MOST_SLOPES = 2**28  # one is kept for each number and seed
_RULES = {"score": score, "differences": differences, "directions": directions, "tangent": tangent}


def checked(rule: Any) -> Rule:
    return checks.one_of("rule", rule, get_args(Rule))


def chosen(runs: Runs, places: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """The places that each rule takes. Arrays that no run reads are left out."""
    program, asked = runs.program, runs.method.rule
    moving = tuple(i for i in places if i in smoothness.used(program) and program.shapes[i].size)
    own = [i for i in moving if program.paths[i].startswith("learner.")]
    if asked in ("score", "tangent") and (others := [i for i in moving if i not in own]):
        refuse(asked, f"parameters of the learner, and {program.paths[others[0]]} is not one")
    if not moving or asked not in ("auto", "score"):
        return {asked: moving} if moving else {}
    smooth = []
    if own:
        found = smoothness.analysis(program, runs.method.metric)
        if asked == "score":
            for i in sorted(found.lacks.keys() & own):
                refuse(asked, found.lacks[i].format(program.paths[i].removeprefix("learner.")))
            return {asked: moving}
        smooth = [i for i in own if i not in found.lacks and i not in found.explosive]

    def are_few(some: Any) -> bool:
        return sum(program.shapes[i].size for i in some) <= MOST_DIFFERENCED

    if len(smooth) < len(moving) and are_few(moving):  # one program is enough
        smooth = []
    rest = [i for i in moving if i not in smooth]
    single = [i for i in rest if program.shapes[i].size == 1]
    few = rest if are_few(rest) else single if are_few(single) else []
    groups = {"score": smooth, "differences": few, "directions": [i for i in rest if i not in few]}
    return {rule: tuple(group) for rule, group in groups.items() if group}


def refuse(rule: str, lack: str) -> None:
    raise ValueError(f'rule="{rule}" needs {lack}. Leave rule out, and one that suits is chosen.')


@np.errstate(all="ignore")
def slopes(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> tuple[Any, Slopes]:
    """Each seed's value, and its slopes in the arrays that are `moving`."""
    xp, count = checks.namespace(traced, seeds), sum(traced[i].size for i in moving)
    if count * max(len(seeds), 8 * count * (runs.method.rule == "differences")) > MOST_SLOPES:
        raise ValueError(
            f"A gradient in {count:,} numbers on {len(seeds):,} seeds is past the limit of "
            f"{MOST_SLOPES:,} slopes. Average the gradients of smaller batches of seeds, and for "
            'so many numbers do not ask for rule="differences".'
        )
    traced = {i: xp.asarray(x) for i, x in traced.items()}
    values = None
    found: Slopes = {}
    for rule, places in chosen(runs, moving).items():
        own, some = _RULES[rule].slopes(runs, places, traced, seeds)
        values, found = values if own is None else own, found | some
    values = runs.within_range(traced, runs.values(traced, seeds) if values is None else values)
    # A seed that failed must not pass for one with a gradient of zero.
    blank = {i: 0 * values.reshape(-1, *[1] * traced[i].ndim) for i in moving}
    zeros = {i: xp.zeros_like(traced[i]) for i in moving}
    return values, {i: (x + (zeros | found)[i]).astype(traced[i].dtype) for i, x in blank.items()}
