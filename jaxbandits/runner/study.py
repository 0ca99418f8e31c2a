"""`simulate`: from an environment and learners to a result."""

import contextlib
import functools
import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from jaxbandits.contexts import Rows
from jaxbandits.engine import devices
from jaxbandits.engine.choice import Request
from jaxbandits.game import declarations, environment, fit, regret
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Chooser, Precision, checked_precision, working_in
from jaxbandits.identity.description import describe
from jaxbandits.kernels import safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.learners import Learner
from jaxbandits.losses.log import BLOCKS
from jaxbandits.metrics import Last
from jaxbandits.problem import Problem
from jaxbandits.result import Result
from jaxbandits.results import faults, records
from jaxbandits.results.records import Manifest, Run
from jaxbandits.results.store import Store
from jaxbandits.runner import arguments, program, schedule
from jaxbandits.runner.arguments import Learners
from jaxbandits.runner.jobs import Job
from jaxbandits.runner.keys import Keys
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.setups import setup_of
from jaxbandits.support import checks
from jaxbandits.support.alerts import AssumptionWarning, warn
from jaxbandits.support.closures import opened

MOST_RESULT_BYTES = 8 * 2**30


def simulate(
    env: Environment | Mapping[str, Environment],
    learners: Learners,
    *,
    horizon: int,
    seeds: int | Iterable[int],
    workers: int | None = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    progress: bool | None = None,
    record: int | Iterable[int] = 100,
    traces: bool = False,
    history: bool = False,
    final_states: bool = False,
    precision: Precision = "auto",
    engine: Request = "auto",
    device: devices.Request = "auto",
) -> Result:
    """Run each learner on each seed. All learners meet the same contexts and losses.

    Args:
        env: The environment, or a dict from names to several.
        learners: A learner or a `grid`, a list of them, or a dict from labels to them.
        horizon: The number of rounds, T.
        seeds: A count n, for seeds 0 to n − 1, or the seeds themselves.
        workers: The number of threads, or of processes for a `FromNumPy` learner. By default one
            for each core; 1 runs in this thread. With an `executor`, how many tasks it is given
            at a time.
        executor: A `concurrent.futures.Executor` or a Dask client, to run the tasks on.
        store: A folder in which to keep the work as it is done. What it holds is not run again.
        shard: (i, n), to run only share i of n, counted from 0, into the store.
        progress: Whether to show a progress bar. By default, in a terminal or a notebook.
        record: How many evenly spaced rounds to record, or the rounds themselves.
        traces: Record the learners' inner quantities, as `result.traces`.
        history: Keep every round's context, action and losses, as `result.history`.
        final_states: Keep the learners' last states, as `result.final_states`.
        precision: "float32" or "float64". "auto" takes float64 if JAX is set to it, and for the
            runs whose horizon or losses could make float32 differ from it.
        engine: "kernel" compiles a run into one function, and "xla" runs any JAX code. "auto"
            picks the faster of those that can run it.
        device: "cpu" or "gpu". "auto" follows `jax.default_device` if that is set, and else takes
            the GPUs for the runs that they should finish sooner.

    If it is interrupted, the exception's `result` attribute holds what was done.
    """
    placement = Placement(
        workers, executor, None if store is None else Store(store), shard, progress, engine, device
    )
    placement.check()
    if checks.is_traced(opened((env, learners))):
        raise TypeError(
            "simulate cannot take values that jax.grad, vmap or jit have traced. Use "
            "jb.expected_regret there."
        )
    options = {"traces": traces, "history": history, "final_states": final_states}
    plans = {name: (one, learners) for name, one in arguments.environments(env).items()}
    chosen = options | {"precision": checked_precision(precision)}
    return _simulate(plans, placement, horizon, seeds, record, chosen)


def _simulate(
    plans: Mapping[Any, tuple[Environment, Learners]],
    placement: Placement,
    horizon: int,
    seeds: int | Iterable[int],
    record: int | Iterable[int],
    options: dict[str, Any],
) -> Result:
    """`plans` go by their environments' names, or the only one by None."""
    studies: dict[Any, Study] = {}
    seeds, record = (list(x) if isinstance(x, Iterator) else x for x in (seeds, record))
    for name, (env, learners) in plans.items():
        with arguments.blaming_environment(name):
            studies[name] = Study(env, learners, horizon, seeds, record, **options)
        require_room(studies.values())
    manifest = Manifest.joined({name: study.manifest for name, study in studies.items()})
    if None not in plans and any("environment" in run.point for run in manifest.runs):
        raise ValueError("A grid's axis is called environment, as is a dimension. Rename it.")
    labels: dict[tuple[str, Any], dict[str, None]] = defaultdict(dict)
    for run in manifest.runs:
        for note in run.notes:
            labels[note, run.environment][run.learner] = None
    for (note, name), named in labels.items():
        where = "" if name is None else f" in {name}"
        warn(f"{', '.join(named)}{where}: {note}", AssumptionWarning)
    if placement.store is not None:
        placement.store.register(manifest)
    try:
        run_studies(list(studies.values()), placement)
    except BaseException as error:
        error.result = _result(studies, placement)  # type: ignore[attr-defined]
        raise
    result = _result(studies, placement)
    for message in result.failures() + result.cautions():
        warn(message)
    return result


def require_room(studies: Iterable["Study"]) -> None:
    if sum(study.result_bytes for study in studies) > MOST_RESULT_BYTES:
        raise ValueError(
            f"The results would take over {MOST_RESULT_BYTES // 2**30} GiB. Use fewer seeds, or a "
            "smaller record."
        )


def run_studies(studies: Sequence["Study"], placement: Placement) -> None:
    try:
        schedule.run([job for study in studies for job in study.jobs], placement)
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
        self.entries, self._varying = arguments.entries(learners, env), varying
        self.kept = {name: bool(kept.get(name)) for name in ("traces", "history", "final_states")}
        numbers = arguments.seed_numbers(seeds)
        rounds = arguments.recorded_rounds(record, int(self.problem.horizon))
        chooser, self.precision = Chooser(env, self.problem, precision), precision
        widths = [chooser.needs_float64(entry.learner) for entry in self.entries]
        self.result_bytes = self._checked_size(len(numbers), len(rounds), any(widths))
        given = {
            "contexts": env.contexts,
            "actions": env.actions,
            "losses": env.losses,
        } | env.extras
        if self.problem.delay:
            given["delay"] = env.delay
        if env.available is not None:
            given["available"] = env.available
        conditions = {
            "environment": describe(given),
            "precision": "+".join(sorted({f"float{32 << x64}" for x64 in widths})),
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
        self.manifest = Manifest([], numbers, rounds, conditions | about | records.machine())
        jobs: dict[int, Job] = {}
        for x64 in sorted(set(widths)):
            own = {i: entry for i, entry in enumerate(self.entries) if widths[i] == x64}
            is_as_set = x64 == jax.config.values["jax_enable_x64"]
            with _in_precision(x64, env, [entry.learner for entry in own.values()]):
                problem = self.problem if is_as_set else env.problem(horizon)
                described = conditions["environment"] if is_as_set else describe(given)
                keys = Keys(
                    conditions | {"environment": described, "precision": _precision()}, rounds
                )
                jobs |= {i: self._job(problem, keys, *entry) for i, entry in own.items()}
                if x64 == max(widths) and not varying:
                    declarations.require_true(env, problem)
        self.jobs = [jobs[i] for i in sorted(jobs)]
        self.manifest.runs.extend(job.run for job in self.jobs)
        if len({run.name for run in self.manifest.runs}) < len(self.jobs):
            raise ValueError(
                "Two runs have the same name. Grid values must differ within six digits, and "
                "labels from one another."
            )
        self._add_own_metrics()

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
            self.result_bytes += 8 * entries * len(self.jobs)

    def _job(
        self, problem: Problem, keys: Keys, label: str, point: dict[str, Any], given: Learner
    ) -> Job:
        rounds = self.manifest.rounds
        with fit.offering_others(label, self.env):
            learner = given.resolve(problem)
            game = fit.game(self.env, problem, learner, rounds, self.kept["traces"])
            setup = setup_of(game, learner, self._varying)
        is_changed = problem.delay or self.env.log or self.env.extras.keys() & {"cost", "feedback"}
        has_bound = not (is_changed or problem.actions.is_single)
        bound = learner.regret_bound(problem, rounds.astype(float)) if has_bound else None
        run = Run(
            label,
            point,
            learner.hyperparameters(),
            fit.notes(learner, problem),
            describe(given),
            None if bound is None else bound.tolist(),
            keys.of(given, learner, game, setup),
            engine="",
            device="",
            theorem=learner.bound_source,
            precision=_precision(),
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
        if (size := per_seed * seeds * len(self.entries)) > MOST_RESULT_BYTES:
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

    def result(self, placement: Placement) -> Result:
        return _result({None: self}, placement)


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


def _result(studies: Mapping[Any, Study], placement: Placement) -> Result:
    """Of studies by their environments' names, or of one by None."""
    manifest = Manifest.joined({name: study.manifest for name, study in studies.items()})
    filled = [job.record for study in studies.values() for job in study.jobs]
    entries = [(name, one.env, entry) for name, one in studies.items() for entry in one.entries]
    first = next(iter(studies.values()))
    options = first.kept | {"precision": first.precision}
    rerun = functools.partial(_rerun, entries, manifest.rounds, options, placement)
    return Result(manifest.with_makers(filled), filled, rerun)


def _rerun(
    entries: list[tuple[Any, Environment, arguments.Entry]],
    rounds: np.ndarray,
    options: dict[str, Any],
    placement: Placement,
    chosen: list[int],
    seeds: Iterable[int],
) -> Result:
    plans: dict[Any, tuple[Environment, dict[str, Any]]] = {}
    for name, env, entry in (entries[i] for i in chosen):
        plans.setdefault(name, (env, {}))[1][entry.label] = entry.learner
    return _simulate(plans, placement._replace(shard=None), rounds[-1], seeds, rounds, options)
