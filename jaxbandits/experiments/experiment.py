"""Builds the studies of an experiment file, and runs them."""

from pathlib import Path
from typing import Any, NamedTuple

from jaxbandits import contexts, learners
from jaxbandits.experiments import files, sweeps, tunings
from jaxbandits.experiments.outline import Cell, Outline
from jaxbandits.experiments.parts import Builder, blaming
from jaxbandits.experiments.schema import TUNING_KEYS, ExperimentFile
from jaxbandits.game import fit
from jaxbandits.game.environment import Environment
from jaxbandits.gradients.tuning import FIRST_TRAINING_SEED
from jaxbandits.learners import Learner
from jaxbandits.learners.grids import Grid, grid
from jaxbandits.learners.searches import Search, search
from jaxbandits.result import Result
from jaxbandits.runner import arguments
from jaxbandits.runner.arguments import Learners
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.study import Study, require_room, run_studies, saying_how_to_resume
from jaxbandits.support import checks


class Stages(NamedTuple):
    """A cell's search over the grids, and its final study with each grid at its first point."""

    search: Study | None
    final: Study


class Experiment:
    """A checked experiment: every part is built, and every learner traced, before any runs.

    Attributes:
        results: What `run` has given, by the studies' names in the store.
    """

    def __init__(self, file: ExperimentFile, folder: Path) -> None:
        sweeps.refuse_huge(file)
        self.file, builder = file, Builder(folder)
        self.results: dict[str | None, Result] = {}
        self._seeds = arguments.seed_numbers(file.seeds)
        self._learners, self._tuning = {}, {}
        for label, part in file.learners.items():
            with blaming(f"learners.{label}"):
                keys = [k for k in TUNING_KEYS if k == "grid" or not builder.takes(part, k)]
            self._tuning[label] = {k: part[k] for k in keys if k in part}
            own = {k: v for k, v in part.items() if k not in keys}
            self._learners[file.label(label)] = builder.part(f"learners.{label}", own, learners)
        cells, self.stages = [], []
        metrics = file.metric, *(figure.metric for figure in file.figures)
        for i, whole in enumerate(file.environments):
            with blaming(f"environments.{i}"):
                for values, table in sweeps.expanded(whole):
                    given = file.horizon if table.horizon is None else table.horizon
                    horizon = checks.whole_number("horizon", given)
                    env = builder.environment(table, horizon).measuring(*metrics)
                    for tuning in file.tunings:
                        cells.append(Cell.of(table, values, _sizes(env), horizon, tuning))
                        self.stages.append(self._stages(env, horizon, tuning))
                    require_room(self.studies())
        self.outline = Outline(file=file, cells=cells)
        self.outline.check()
        with blaming("metric"):
            for study in self.studies():
                study.require_metric(file.metric)
        for i, figure in enumerate(file.figures):
            with blaming(f"figures.{i}"):
                for place in self.outline.panels(figure):
                    study = self.stages[place].final
                    if figure.kind != "shares":
                        study.require_metric(figure.metric, figure.kind == "curves")
                    elif figure.metric not in study.env.metrics:
                        raise ValueError(
                            f'give the environment metrics.{figure.metric} = {{ kind = "Pulls" }}.'
                        )
                    if figure.needs_complexity:
                        self.outline.cells[place].complexity = study.env.complexity()

    def _stages(self, env: Environment, horizon: int, tuning: str) -> Stages:
        problem, first = env.problem(horizon), {}
        tuned: dict[str, Grid | Search] = {}
        for label, learner in self._learners.items():
            with blaming(f"learners.{label}"):
                fit.require(label, checks.instance("kind", learner, Learner, "CO2FTRL"), env)
                first[label] = tunings.tuned(learner, tuning, problem)
                axes, points = map(self._tuning[label].get, TUNING_KEYS)
                if axes is not None and points is not None:
                    raise ValueError("give a grid or a search, and not both.")
                if points is not None:
                    count = checks.whole_number("search, the number of settings,", points, 2)
                    tuned[label] = search(first[label], count, metric=self.file.metric)
                elif axes is not None:
                    checks.instance("grid", axes, dict, "{ eta = [0.01, 0.1] }")
                    tuned[label] = points = grid(first[label], **axes)
                    first[label] = points.points[0][1]
        tuning_study = None
        if tuned:
            count = self.file.search_seeds or len(self._seeds)
            seeds = range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + count)
            tuning_study = Study(env, tuned, horizon, seeds, 1, precision=self.file.precision)
        return Stages(tuning_study, self._final(env, first, horizon))

    def _final(self, env: Environment, chosen: Learners, horizon: int) -> Study:
        record, precision, traces = self.file.record, self.file.precision, self.file.traces
        return Study(env, chosen, horizon, self._seeds, record, precision=precision, traces=traces)

    def studies(self) -> list[Study]:
        return [study for stages in self.stages for study in stages if study is not None]

    def run(self, placement: Placement) -> list[Result]:
        """Search the grids, then run each learner's best point on the file's seeds, into the store.

        Returns the results of the stage reached: a shard may have to leave the search unfinished.
        """
        placement.check()
        searches = [stages.search for stages in self.stages if stages.search is not None]
        found = self._run_stage("search", searches, placement)
        if any(result.partial for result in found):
            return found
        finals = [stages.final for stages in self.stages]
        for i, (tried, result) in enumerate(zip(searches, found, strict=True)):
            chosen: dict[str, Any] = {entry.label: entry.learner for entry in finals[i].entries}
            for place in result.best_runs(self.file.metric):
                chosen |= tried.winner(place)
            finals[i] = self._final(tried.env, chosen, int(tried.problem.horizon))
        return self._run_stage("study", finals, placement)

    def _run_stage(self, key: str, studies: list[Study], placement: Placement) -> list[Result]:
        store = placement.store
        names: list[str | None] = []

        def register() -> None:
            names[:] = [study.register(store) for study in studies]
            for cell, name in zip(self.outline.cells, names, strict=False):
                setattr(cell, key, name)
            if store is not None and not store.read_only:
                self.outline.save(store.folder)

        with saying_how_to_resume(placement):
            run_studies(studies, placement, register)
        results = [study.result() for study in studies]
        self.results.update(zip(names, results, strict=True))
        return results


def load(
    name_or_file: str | Path, *, horizon: int | None = None, seeds: int | None = None
) -> Experiment:
    """A bundled experiment or a TOML file, with its horizon and seeds replaced if given."""
    path = files.located(name_or_file)
    given = {"horizon": horizon, "seeds": seeds}
    file = files.read(path, **{key: value for key, value in given.items() if value is not None})
    if horizon is not None:
        tables = []
        for table in file.environments:
            sweep = {key: [horizon] if key == "horizon" else v for key, v in table.sweep.items()}
            tables.append(table.model_copy(update={"horizon": None, "sweep": sweep}))
        file = file.model_copy(update={"environments": tables})
    with blaming(str(path)):
        return Experiment(file, path.parent)


def _sizes(env: Environment) -> dict[str, int]:
    ones = {"s": env.contexts.s} if isinstance(env.contexts, contexts.MHot) else {}
    return {"d": env.contexts.d, **ones, "K": env.actions.K, "m": env.actions.m}
