"""`league`: plays the user's learners, and puts them beside the shipped results."""

import os
from collections.abc import Iterable, Mapping, Sequence

from jaxbandits.engine import devices
from jaxbandits.leagues import playing, shipped, suites
from jaxbandits.leagues.playing import Outcome
from jaxbandits.leagues.standings import League
from jaxbandits.learners import Learner
from jaxbandits.learners.searches import STAGES, Search, Trials, search
from jaxbandits.results.store import Store
from jaxbandits.runner import arguments
from jaxbandits.runner.placement import Placement
from jaxbandits.support import checks, labels, text
from jaxbandits.support.alerts import warn
from jaxbandits.support.progress import progress_bar

SUITES = (*suites.NAMES[:3], "identification", *suites.NAMES[3:])


def league(
    learner: Learner | Sequence[Learner] | Mapping[str, Learner] | None = None,
    suite: str = "arms",
    *,
    problems: Iterable[str] | None = None,
    workers: int | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    device: devices.Request = "auto",
) -> League:
    """Tune and run a learner on a fixed suite of problems, beside the built-in learners.

    On each problem, every learner gets the same `search` of 24 settings, and its best is then
    scored on fresh seeds. The built-in learners' results come with the package, so only yours runs.

    Args:
        learner: Your learner, a list of several, or a dict from labels to them. With None, the
            league has the built-in learners alone.
        suite: "arms", "contextual", "combinatorial" or "identification". The last stands for
            "fixed-budget" if your learner has no stopping rule, and otherwise "fixed-confidence".
        problems: The names of some of the suite's problems, to play only those.
        workers: As in `simulate`.
        store: As in `simulate`.
        progress: As in `simulate`.
        device: As in `simulate`.

    >>> import jaxbandits as jb
    >>> league = jb.league({"Mine": jb.learners.UCB()}, "arms", problems=["large gaps"])
    >>> league.scores.dims, league.scores.sel(learner="Uniform").item()
    (('problem', 'learner'), 1.0)
    """
    kept = None if store is None else Store(store)
    placement = Placement(workers, store=kept, progress=False, device=device)
    placement.check()
    entrants = {} if learner is None else _entrants(learner)
    chosen = _suite(checks.one_of("suite", suite, SUITES), entrants)
    names, rivals = _problems(chosen, problems), shipped.read(chosen)
    outcomes, seconds, yours = {}, {}, {}
    stages = len(entrants) * (STAGES + 2)
    with progress_bar("League", stages, progress if entrants else False) as advance:
        for given, one in entrants.items():
            label = labels.joined(given, " (yours)" * (given in rivals.outcomes))
            outcomes[label] = playing.play(one, chosen, names, placement, lambda: advance(1))
            first = chosen.problems[_first_played(label, one, chosen, outcomes[label])]
            seconds[label] = playing.seconds_a_round(one, first)
            yours[label] = Trials(search(one), first.env.problem(first.horizon)).names
    here = playing.seconds_a_round(chosen.uniform, next(iter(chosen.problems.values())))
    for label, own in rivals.outcomes.items():
        if any(own[name].finals is not None for name in names):
            outcomes[label] = {name: own[name] for name in names}
            seconds[label] = rivals.seconds[label] * here / rivals.seconds["Uniform"]
    return League(chosen.name, outcomes, seconds, yours)


def _entrants(given: Learner | Sequence[Learner] | Mapping[str, Learner]) -> dict[str, Learner]:
    if not isinstance(given, Mapping | list | tuple):
        arguments.learner("learner", given)
    found = {}
    for label, one in arguments.labelled(given).items():
        if isinstance(one, Search) or one.points[0][0]:
            raise TypeError(
                f"The league tunes every learner alike, so give {label} itself, and not a grid or "
                "a search. To choose its ranges, define its method search_space."
            )
        found[label] = one.points[0][1]
    return found


def _suite(name: str, entrants: dict[str, Learner]) -> suites.Suite:
    if name == "identification":
        name = "fixed-confidence" if all(x.stops for x in entrants.values()) else "fixed-budget"
    suite = suites.named(name)
    for label, one in entrants.items():
        if suite.uniform.recommends and not one.recommends:
            raise ValueError(
                f"{label} recommends no arm. Define its method recommend, or wrap it in "
                "jb.learners.EmpiricalBest or ChernoffStopping."
            )
        if one.stops != suite.uniform.stops:
            has, other = ("a", "fixed-confidence") if one.stops else ("no", "fixed-budget")
            raise ValueError(
                f"{label} has {has} stopping rule, unlike the other learners of {name!r}, "
                f"so their scores cannot be compared. Enter it in suite={other!r}."
            )
    return suite


def _problems(suite: suites.Suite, given: Iterable[str] | None) -> list[str]:
    names = list(suite.problems if given is None else [given] if isinstance(given, str) else given)
    for name in (name for name in names or [""] if name not in suite.problems):
        hint = text.nearest(str(name), suite.problems)
        raise ValueError(f"problems must name some of the suite's, and {name!r} is none. {hint}")
    return [name for name in suite.problems if name in names]


def _first_played(
    label: str, learner: Learner, suite: suites.Suite, outcomes: dict[str, Outcome]
) -> str:
    """It also says where the learner has no score."""
    if not (played := [name for name, one in outcomes.items() if one.finals is not None]):
        try:  # again, for the traceback
            playing.searching(learner, suite, suite.problems[next(iter(outcomes))])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{label} can play none of these problems. {error}") from error
    for name, one in outcomes.items():
        if one.finals is None:
            warn(
                f"{label} cannot play {name!r}, which is left out of its means. {one.note}",
                UserWarning,
            )
        elif one.note:
            warn(f"{label} has no score on {name!r}, and ranks last there. {one.note}")
    return played[0]
