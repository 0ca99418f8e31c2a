"""`simulate`: from an environment and learners to a result."""

import warnings
from collections.abc import Iterable

import numpy as np
import xarray as xr

from jaxbandits import checks
from jaxbandits.environment import Environment
from jaxbandits.result import Result, Run
from jaxbandits.rollout import Game
from jaxbandits.runner import arguments, schedule
from jaxbandits.runner.arguments import Learners
from jaxbandits.runner.jobs import Job

MOST_RESULT_BYTES = 8 * 2**30


class AssumptionWarning(UserWarning):
    """The problem breaks an assumption of a learner's theorem. The run itself is still right."""


class NonFiniteWarning(RuntimeWarning):
    """A seed's learner reached NaN or infinity, and is left out of all statistics."""


def simulate(
    env: Environment,
    learners: Learners,
    *,
    horizon: int,
    seeds: int | Iterable[int],
    workers: int | None = None,
    progress: bool | None = None,
    record: int | Iterable[int] = 100,
    history: bool = False,
    final_states: bool = False,
) -> Result:
    """Run each learner on each seed. All learners meet the same contexts and losses.

    Args:
        env: The environment.
        learners: A learner, a list of them, or a dict from labels to learners.
        horizon: The number of rounds, T.
        seeds: A count n, for seeds 0 to n − 1, or the seeds themselves.
        workers: The number of processes. By default every core, if the work is worth it.
        progress: Whether to show a progress bar. By default, in a terminal or a notebook.
        record: How many evenly spaced rounds to record, or the rounds themselves.
        history: Keep every round's context, action and losses, as `result.history`.
        final_states: Keep the learners' last states, as `result.final_states`.
    """
    study = Study(env, learners, horizon, seeds, record, history, final_states)
    for label, notes in study.notes.items():
        if notes:
            warnings.warn(f"{label}: {' '.join(notes)}", AssumptionWarning, stacklevel=2)
    schedule.run(study.jobs, workers, progress)
    result = study.result()
    for message in result.failures():
        warnings.warn(message, NonFiniteWarning, stacklevel=2)
    return result


class Study:
    """The checked jobs of one environment, and the result that they add up to."""

    def __init__(
        self,
        env: Environment,
        learners: Learners,
        horizon: int,
        seeds: int | Iterable[int],
        record: int | Iterable[int] = 100,
        history: bool = False,
        final_states: bool = False,
    ) -> None:
        checks.instance("env", env, Environment, "jb.Environment(contexts, actions, losses)")
        problem = env.problem(horizon)
        named = arguments.named_learners(learners)
        self.seeds = arguments.seed_numbers(seeds)
        self.rounds = arguments.recorded_rounds(record, int(problem.horizon))
        self._refuse_huge_result(env, len(named), history)
        resolved = {label: learner.resolve(problem) for label, learner in named.items()}
        self.notes = {label: one.broken_assumptions(problem) for label, one in resolved.items()}
        self.jobs = [
            Job(label, Game(env, problem, learner), self.seeds, self.rounds, history, final_states)
            for label, learner in resolved.items()
        ]

    def _refuse_huge_result(self, env: Environment, learners: int, history: bool) -> None:
        per_seed = 3 * 8 * len(self.rounds)
        if history:
            per_seed += 4 * int(self.rounds[-1]) * (env.contexts.d + 2 * env.actions.K)
        size = per_seed * len(self.seeds) * learners
        if size > MOST_RESULT_BYTES:
            fix = "history=False, a shorter horizon" if history else "a smaller record"
            raise ValueError(
                f"The result would take {size / 2**30:,.1f} GiB, past the limit of "
                f"{MOST_RESULT_BYTES // 2**30}. Use {fix} or fewer seeds."
            )

    def result(self) -> Result:
        jobs = self.jobs
        labels = {"learner": [job.label for job in jobs], "seed": self.seeds.astype(np.int64)}
        axes = ("learner", "seed", "round")
        curves = {
            name: (axes, np.stack([job.readings.pop(name) for job in jobs]))
            for name in list(jobs[0].readings)
        }
        history = None
        if jobs[0].keep_history:
            last_axes = {"context": "feature", "action": "sub_action", "loss": "sub_action"}
            played = {
                name: ((*axes, last), np.stack([job.history.pop(name) for job in jobs]))
                for name, last in last_axes.items()
            }
            history = xr.Dataset(played, {**labels, "round": np.arange(1, self.rounds[-1] + 1)})
        return Result(
            xr.Dataset(curves, {**labels, "round": self.rounds}),
            [Run(job.label, job.game.learner.hyperparameters(), self.notes[job.label]) for job in jobs],
            history,
            {job.label: job.states for job in jobs} if jobs[0].keep_states else None,
        )
