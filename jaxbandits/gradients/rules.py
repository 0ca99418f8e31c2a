"""Chooses the rule for each array that moves, and applies those rules."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from jaxbandits.gradients import backstop, differences, directions, score, smoothness, tangent
from jaxbandits.gradients.runs import Found, Runs, Seeds, Slopes, Traced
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
    if len(smooth) < len(moving) and _are_few(runs, moving):  # one program is enough
        smooth = []
    rest = _paired(runs, [i for i in moving if i not in smooth])
    return {"score": tuple(smooth)} | rest if smooth else rest


def _are_few(runs: Runs, places: Sequence[int]) -> bool:
    return sum(runs.program.shapes[i].size for i in places) <= MOST_DIFFERENCED


def _paired(runs: Runs, places: Sequence[int]) -> dict[str, tuple[int, ...]]:
    """Shares the places between the two rules that are always valid."""
    single = [i for i in places if runs.program.shapes[i].size == 1]
    few = next((some for some in (places, single) if _are_few(runs, some)), [])
    groups = {"differences": few, "directions": [i for i in places if i not in few]}
    return {rule: tuple(group) for rule, group in groups.items() if group}


def refuse(rule: str, lack: str) -> None:
    raise ValueError(f'rule="{rule}" needs {lack}. Leave rule out, and one that suits is chosen.')


class Gradient(NamedTuple):
    """Each seed's value and slopes, and the rule for each place, as far as that is known."""

    values: Any
    slopes: Slopes
    rules: dict[int, str]


def _backed(
    runs: Runs, found: Found, traced: Traced, seeds: Seeds, values: Any
) -> dict[str, Found]:
    """What each of the two other rules makes of a score that the user did not ask for by name."""
    backed = {}
    for rule, places in _paired(runs, list(found.slopes)).items():
        if rule == "differences":
            paired = differences.slopes(runs, places, traced, seeds)
            backed[rule] = backstop.against_differences(found, paired)
        else:
            backed[rule] = backstop.against_directions(runs, found, places, traced, seeds, values)
    return backed


@np.errstate(all="ignore")
def gradient(runs: Runs, moving: tuple[int, ...], traced: Traced, seeds: Seeds) -> Gradient:
    """In the arrays that are `moving`."""
    xp, count = checks.namespace(traced, seeds), sum(traced[i].size for i in moving)
    if count * max(len(seeds), 8 * count * (runs.method.rule == "differences")) > MOST_SLOPES:
        raise ValueError(
            f"A gradient in {count:,} numbers on {len(seeds):,} seeds is past the limit of "
            f"{MOST_SLOPES:,} slopes. Average the gradients of smaller batches of seeds, and for "
            'so many numbers do not ask for rule="differences".'
        )
    traced = {i: xp.asarray(x) for i, x in traced.items()}
    groups = chosen(runs, moving)
    each = {rule: _RULES[rule].slopes(runs, own, traced, seeds) for rule, own in groups.items()}
    played = [one.values for one in each.values() if one.values is not None]
    values = runs.within_range(traced, played[0] if played else runs.values(traced, seeds))
    found = {i: x for one in each.values() for i, x in one.slopes.items()}
    used = {i: rule for rule, places in groups.items() for i in places}
    if runs.method.rule == "auto" and "score" in each:
        for rule, one in _backed(runs, each["score"], traced, seeds, values).items():
            found |= one.slopes
            used |= {i: rule for i, flag in one.is_replaced.items() if checks.holds(flag)}
    # A seed that failed must not pass for one with a gradient of zero.
    blank = {i: 0 * values.reshape(-1, *[1] * traced[i].ndim) for i in moving}
    zeros = {i: xp.zeros_like(traced[i]) for i in moving}
    slopes = {i: (x + (zeros | found)[i]).astype(traced[i].dtype) for i, x in blank.items()}
    return Gradient(values, slopes, used)
