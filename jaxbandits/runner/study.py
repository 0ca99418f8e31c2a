"""A study: the checked runs of one environment, which its searches add to in stages."""

import contextlib
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax

from jaxbandits.contexts import Rows
from jaxbandits.game import declarations, environment, fit, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Chooser, Precision, working_in
from jaxbandits.identity.description import describe
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.learners.grids import Grid
from jaxbandits.losses.log import BLOCKS
from jaxbandits.metrics import Last
from jaxbandits.problem import Problem
from jaxbandits.result import Result
from jaxbandits.results import faults, records
from jaxbandits.results.measurements import Measurements
from jaxbandits.results.records import Manifest, Run
from jaxbandits.results.store import Store
from jaxbandits.runner import arguments, program, schedule
from jaxbandits.runner.arguments import Learners
from jaxbandits.runner.jobs import Job
from jaxbandits.runner.keys import Keys
from jaxbandits.runner.lineup import Entry, Lineup
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.setups import setup_of

MOST_RESULT_BYTES = 8 * 2**30


def require_room(studies: Iterable["Study"]) -> None:
    if sum(study.result_bytes for study in studies) > MOST_RESULT_BYTES:
        raise ValueError(
            f"The results would take over {MOST_RESULT_BYTES // 2**30} GiB. Use fewer seeds, or a "
            "smaller record."
        )


def run_studies(
    studies: Sequence["Study"], placement: Placement, begin: Callable[[], None] = lambda: None
) -> None:
    """`begin` is called before each stage. A shard may have to leave a stage unfinished."""
    jobs = [job for study in studies for job in study.jobs]
    done: list[Job] = []
    while jobs:
        begin()
        schedule.run(jobs, placement, done)
        if any(job.record.reached.min() < job.horizon for job in jobs if not job.record.error):
            break
        done, jobs = done + jobs, [job for study in studies for job in study.next_stage()]


@contextlib.contextmanager
def saying_how_to_resume(placement: Placement) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        where = "in the exception's `result`. With store=, a study resumes"
        if placement.store is not None:
            where = f"kept in {placement.store.folder}: run the same again to resume"
        print(f"Stopped. What was done is {where}.", file=sys.stderr)
        raise


class Study:
    """The checked jobs of one environment, and the result that they add up to.

    With `varying`, it is one of many in a search. It can then share batches with the studies that
    differ from it only in the arrays under those paths, and leaves the declarations to the checks
    in each round.
    """

    @on_host()
    @safe_jit.eagerly()
    @program.code_unchanged()
    def __init__(
        self,
        env: Environment,
        learners: Learners,
        horizon: int,
        seeds: int | Iterable[int],
        record: int | Iterable[int] = 100,
        varying: Sequence[str] = (),
        precision: Precision = "auto",
        **kept: bool,
    ) -> None:
        self.env, self.problem = env, environment.checked(env).problem(horizon)
        self.lineup, self._varying = Lineup(learners, env, self.problem), varying
        self.kept = {name: bool(kept.get(name)) for name in ("traces", "history", "final_states")}
        numbers = arguments.seed_numbers(seeds)
        rounds = arguments.recorded_rounds(record, int(self.problem.horizon))
        self._chooser = Chooser(env, self.problem, precision)
        x64 = any(self._chooser.needs_float64(entry.learner) for entry in self.lineup.first)
        self.result_bytes = self._checked_size(len(numbers), len(rounds), x64)
        self._parts = given = {
            "contexts": env.contexts,
            "actions": env.actions,
            "losses": env.losses,
        } | env.extras
        if self.problem.delay:
            given["delay"] = env.delay
        if env.available is not None:
            given["available"] = env.available
        self._conditions = {
            "environment": describe(given),
            "precision": "",
            "numerics": 1,  # part of every stored key; a part's corrections are in its revision
            **self.kept,
        }
        about: dict[str, Any] = {"about": env.about, "stationary": bool(env.losses.stationary)}
        if (metric := regret.main_metric(env)) != "regret":
            about["metric"] = metric
        if env.metrics:
            about["higher_is_better"] = {
                k: bool(x.higher_is_better) for k, x in env.metrics.items()
            }
        if env.log is not None:
            about["log_rounds"] = env.log.rounds
        if isinstance(env.contexts, Rows) and env.contexts.replace:
            about["rows"] = env.contexts.count
        if failure := faults.of_set(env.actions):
            about["failure"] = failure
        if self.lineup.metric is not None:
            about["searched_for"] = self.lineup.metric
        self.manifest = Manifest([], numbers, rounds, self._conditions | about | records.machine())
        self.entries: list[Entry] = []
        self.jobs: list[Job] = []
        self._add(self.lineup.first)
        self._add_own_metrics()
        if self.lineup.metric is not None:
            self.require_metric(self.lineup.metric)

    @on_host()
    @safe_jit.eagerly()
    @program.code_unchanged()
    def next_stage(self) -> list[Job]:
        """Add the settings that the searches want next, now that all the jobs have run."""
        entries = self.lineup.following(self.measured())
        return self._add(entries) if entries else []

    def _add(self, entries: list[Entry]) -> list[Job]:
        env = self.env
        jobs: dict[int, Job] = {}
        widths = [self._chooser.needs_float64(entry.learner) for entry in entries]
        for x64 in sorted(set(widths)):
            own = {i: entry for i, entry in enumerate(entries) if widths[i] == x64}
            is_as_set = x64 == jax.config.values["jax_enable_x64"]
            with _in_precision(x64, env, [entry.learner for entry in own.values()]):
                problem = self.problem if is_as_set else env.problem(int(self.problem.horizon))
                conditions = self._conditions | {"precision": _precision()}
                conditions |= {} if is_as_set else {"environment": describe(self._parts)}
                keys = Keys(conditions, self.manifest.rounds)
                jobs |= {i: self._job(problem, keys, entry) for i, entry in own.items()}
                if x64 == max(widths) and not (self._varying or self.jobs):
                    declarations.require_true(env, problem)
        added = [jobs[i] for i in sorted(jobs)]
        places = {label: i for i, label in enumerate(self.lineup.sizes)}
        pairs = zip(self.entries + entries, self.jobs + added, strict=True)
        ordered = sorted(pairs, key=lambda pair: places[pair[0].label])
        self.entries, self.jobs = [x for x, _ in ordered], [job for _, job in ordered]
        runs = self.manifest.runs
        runs[:] = [job.run for job in self.jobs]
        self.manifest.provenance["precision"] = "+".join(sorted({run.precision for run in runs}))
        if len({run.name for run in runs}) < len(runs):
            raise ValueError(
                "Two runs have the same name. Grid values must differ within six digits, and "
                "labels from one another."
            )
        return added

    def winner(self, place: int) -> dict[str, Grid]:
        """That run's learner under its label, marked as the best of its grid or search."""
        entry = self.entries[place]
        count = self.lineup.sizes[entry.label]
        chosen_from = count if count > 1 else entry.chosen_from
        return {entry.label: Grid(entry.label, [({}, entry.learner)], chosen_from)}

    def _add_own_metrics(self) -> None:
        """Their shapes, and which are True or False, are known only from the traces."""
        for name, metric in self.env.metrics.items():
            state = self.jobs[0].setup.program.traces().start.shapes.metrics[name]
            if isinstance(metric, Last) and state.dtype == bool:
                self.manifest.provenance.setdefault("rates", []).append(name)
            shapes = {job.setup.program.traces().read.shapes[name].shape for job in self.jobs}
            if len(shapes) > 1 or any(name in run.point for run in self.manifest.runs):
                raise ValueError(
                    f"metrics[{name!r}] must have one shape for all learners, and a name that no "
                    f"grid's axis has. Its shapes are {sorted(shapes)}."
                )
            entries = len(self.manifest.seeds) * len(self.manifest.rounds) * math.prod(*shapes)
            self.result_bytes += 8 * entries * sum(self.lineup.sizes.values())

    def _job(self, problem: Problem, keys: Keys, entry: Entry) -> Job:
        rounds, label, given = self.manifest.rounds, entry.label, entry.learner
        with fit.offering_others(label, self.env):
            learner = given.resolve(problem)
            game = fit.game(self.env, problem, learner, rounds, self.kept["traces"])
            setup = setup_of(game, learner, self._varying)
        is_changed = problem.delay or self.env.log or self.env.extras.keys() & {"cost", "feedback"}
        has_bound = not (is_changed or problem.actions.is_single)
        bound = learner.regret_bound(problem, rounds.astype(float)) if has_bound else None
        run = Run(
            label,
            entry.point,
            learner.hyperparameters(),
            fit.notes(learner, problem),
            describe(given),
            None if bound is None else bound.tolist(),
            keys.of(given, learner, game, setup),
            engine="",
            device="",
            theorem=learner.bound_source,
            precision=_precision(),
            trial=entry.trial,
            chosen_from=entry.chosen_from,
        )
        return Job(run, game, setup, self.manifest, self._varying)

    def _checked_size(self, seeds: int, recorded: int, x64: bool) -> int:
        env = self.env
        if regret.needs_two_passes(env) and recorded > regret.MOST_COMPARATORS:
            raise ValueError(
                f"record must be at most {regret.MOST_COMPARATORS:,} rounds for changing losses "
                "on continuous contexts or with sleeping sub-actions, where each has a best policy "
                "of its own to follow."
            )
        most = environment.MOST_COMPARATOR_ENTRIES // math.prod(
            regret.comparator_shape(self.problem)
        )
        if self.problem.phases is not None and recorded > most:
            raise ValueError(
                f"record must be at most {most:,} rounds here, as available takes "
                f"{len(self.problem.phases):,} different values. {environment.FEWER_PHASES}"
            )
        metrics = 3 + (not env.losses.stationary) + self.problem.sleeping + BLOCKS * bool(env.log)
        per_seed = metrics * 8 * recorded + self.kept["history"] * (4 << x64) * int(
            self.problem.horizon
        ) * (math.prod(env.contexts.x_shape) + 2 * env.actions.K)
        if (size := per_seed * seeds * sum(self.lineup.sizes.values())) > MOST_RESULT_BYTES:
            fix = "history=False, a shorter horizon" if self.kept["history"] else "a smaller record"
            raise ValueError(
                f"The result would take {size / 2**30:,.1f} GiB, past the limit of "
                f"{MOST_RESULT_BYTES // 2**30}. Use {fix} or fewer seeds."
            )
        return size

    def require_metric(self, metric: str, or_trace: bool = False) -> None:
        if metric != regret.main_metric(self.env):  # which needs no trace to tell
            program.require_metric((job.setup.program for job in self.jobs), metric, or_trace)

    def register(self, store: Store | None) -> str | None:
        return None if store is None else store.register(self.manifest)

    def measured(self) -> Measurements:
        return Measurements(self.manifest, [job.record for job in self.jobs])

    def result(self) -> Result:
        filled = [job.record for job in self.jobs]
        return Result(self.manifest.with_makers(filled), filled)


def _precision() -> str:
    return str(jax.dtypes.canonicalize_dtype(float))


@contextlib.contextmanager
def _in_precision(x64: bool, *code: Any) -> Iterator[None]:
    is_raised = x64 and not jax.config.values["jax_enable_x64"]
    try:
        with working_in(x64, *code):
            yield
    except TypeError as error:
        if is_raised and re.search("(float|int|[fi])64", str(error)):
            raise TypeError(
                "This run is in float64. In your code, write float and int for float32 and int32, "
                f'or give precision="float32". JAX said: {error}'
            ) from error
        raise
