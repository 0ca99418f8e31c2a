"""`simulate`: from an environment and learners to a result."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

from jaxbandits.engine import devices
from jaxbandits.engine.choice import Request
from jaxbandits.game.environment import Environment
from jaxbandits.game.precision import Precision, checked_precision
from jaxbandits.result import Result
from jaxbandits.results.records import Manifest
from jaxbandits.results.store import Store
from jaxbandits.runner import arguments
from jaxbandits.runner.arguments import Learners
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.study import Study, require_room, run_studies, saying_how_to_resume
from jaxbandits.runner.sweeps import Sweep
from jaxbandits.support import checks, text
from jaxbandits.support.alerts import AssumptionWarning, warn
from jaxbandits.support.closures import opened

_DIMENSIONS = "environment", "learner", "point", "seed", "round", "feature", "sub_action"


class _Plan(NamedTuple):
    """What to run in one environment. `swept` is its point in a sweep, if it has one."""

    env: Environment
    learners: Learners
    horizon: Any
    record: int | Iterable[int]
    swept: dict[str, Any]


def simulate(
    env: Environment | Mapping[str, Environment],
    learners: Learners,
    *,
    horizon: int | None = None,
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
        env: The environment, a dict from names to several, or a `sweep`.
        learners: A learner, a `grid` or a `search`; a list of them; or a dict from labels to them.
        horizon: The number of rounds, T. Leave it out only if a sweep gives it.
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
    envs = arguments.environments(env)
    if checks.is_traced(opened((list(envs.values()), learners))):
        raise TypeError(
            "simulate cannot take values that jax.grad, vmap or jit have traced. Use "
            "jb.expected_regret there."
        )
    record, plans = list(record) if isinstance(record, Iterator) else record, {}
    for name, one in envs.items():
        swept = env.points[name] if isinstance(env, Sweep) else {}
        if ("horizon" in swept) == (horizon is not None):
            raise TypeError(
                "Give the number of rounds once: as horizon=10_000 here, or in a sweep as "
                "horizon=[1_000, 10_000]."
            )
        plans[name] = _Plan(one, learners, swept.get("horizon", horizon), record, swept)
    options = {"traces": traces, "history": history, "final_states": final_states}
    return _simulate(plans, placement, seeds, options | {"precision": checked_precision(precision)})


def _simulate(
    plans: Mapping[Any, _Plan],
    placement: Placement,
    seeds: int | Iterable[int],
    options: dict[str, Any],
) -> Result:
    """`plans` go by their environments' names, or the only one by None."""
    studies: dict[Any, Study] = {}
    seeds = list(seeds) if isinstance(seeds, Iterator) else seeds
    for name, plan in plans.items():
        with arguments.blaming_environment(name):
            studies[name] = Study(
                plan.env, plan.learners, plan.horizon, seeds, plan.record, **options
            )
        _name_dimensions(studies[name], name is not None, plan.swept)
        require_room(studies.values())
    labels: dict[tuple[str, Any], dict[str, None]] = defaultdict(dict)
    for run in _manifest(studies).runs:
        for note in run.notes * (not run.trial):  # a search's other settings are not the user's
            labels[note, run.environment][run.learner] = None
    for (note, name), named in labels.items():
        where = "" if name is None else f" in {name}"
        warn(f"{', '.join(named)}{where}: {note}", AssumptionWarning)

    def register() -> None:
        if placement.store is not None:
            placement.store.register(_manifest(studies))

    try:
        with saying_how_to_resume(placement):
            run_studies(list(studies.values()), placement, register)
    except BaseException as error:
        error.result = _result(studies, plans, placement, options)  # type: ignore[attr-defined]
        raise
    result = _result(studies, plans, placement, options)
    for message in result.failures() + result.cautions():
        warn(message)
    return result


def _name_dimensions(study: Study, is_named: bool, swept: dict[str, Any]) -> None:
    axes = {axis for run in study.manifest.runs for axis in run.place}
    if is_named and "environment" in axes:
        raise ValueError("A grid's axis is called environment, as is a dimension. Rename it.")
    for name in swept.keys() & {*_DIMENSIONS, *axes, *text.METRIC_NAMES, *study.env.metrics}:
        raise ValueError(
            f"The sweep's {name} has the name of another dimension, a grid's axis or a metric. "
            f"Rename it, as in jb.sweep(lambda my_{name}: ..., my_{name}=[...])."
        )
    if swept:
        study.manifest.provenance["sweep"] = swept


def _manifest(studies: Mapping[Any, Study]) -> Manifest:
    return Manifest.joined({name: study.manifest for name, study in studies.items()})


def _result(
    studies: Mapping[Any, Study],
    plans: Mapping[Any, _Plan],
    placement: Placement,
    options: dict[str, Any],
) -> Result:
    filled = [job.record for study in studies.values() for job in study.jobs]
    winners = [
        (name, plans[name]._replace(learners=study.winner(place), record=study.manifest.rounds))
        for name, study in studies.items()
        for place in range(len(study.jobs))
    ]
    rerun = functools.partial(_rerun, winners, placement._replace(shard=None), options)
    return Result(_manifest(studies).with_makers(filled), filled, rerun)


def _rerun(
    winners: list[tuple[Any, Any]],
    placement: Placement,
    options: dict[str, Any],
    chosen: list[int],
    seeds: Iterable[int],
) -> Result:
    plans: dict[Any, Any] = {}
    for name, plan in (winners[i] for i in chosen):
        plans.setdefault(name, plan._replace(learners={})).learners.update(plan.learners)
    return _simulate(plans, placement, seeds, options)
