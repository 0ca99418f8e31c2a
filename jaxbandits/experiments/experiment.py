"""Reads an experiment file, and runs it."""

import tomllib
from collections import Counter
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from jaxbandits import actions, contexts, learners, losses, text
from jaxbandits.environment import Environment
from jaxbandits.experiments import parts, schema, tunings
from jaxbandits.result import Result
from jaxbandits.runner import schedule
from jaxbandits.runner.study import Study

LARGEST_FILE = 5 * 2**20


class Cell(NamedTuple):
    """One environment under one tuning. `sizes` are its columns in the summary."""

    name: str
    tuning: str
    sizes: dict[str, Any]
    study: Study


class Experiment:
    """A checked experiment: every part is built, and every learner traced, before any runs."""

    def __init__(self, file: schema.ExperimentFile) -> None:
        self.file = file
        _refuse_repeats("tunings", file.tunings)
        named = {
            label: parts.build(table, learners, f"learners.{label}")
            for label, table in file.learners.items()
        }
        self.cells: list[Cell] = []
        for i, table in enumerate(file.environments):
            env = _environment(table, f"environments.{i}")
            sizes = _sizes(env)
            name = table.name or ", ".join(f"{key}={value}" for key, value in sizes.items())
            problem = env.problem(file.horizon)
            for tuning in file.tunings:
                tuned = {label: tunings.tuned(one, tuning, problem) for label, one in named.items()}
                study = Study(env, tuned, file.horizon, file.seeds, file.record)
                self.cells.append(Cell(name, tuning, sizes, study))
        _refuse_repeats("environments", (cell.name for cell in self.cells[:: len(file.tunings)]))
        self.figures = file.figures or _default_figures(file.tunings)
        self._check_figures()

    def _check_figures(self) -> None:
        _refuse_repeats("figures", (text.for_file_name(one.name).lower() for one in self.figures))
        for i, figure in enumerate(self.figures):
            for label in figure.learners or ():
                if label not in self.file.learners:
                    hint = text.nearest(label, self.file.learners)
                    raise ValueError(f"figures.{i}: there is no learner {label!r}. {hint}")
            if figure.tuning not in (None, *self.file.tunings):
                hint = text.nearest(str(figure.tuning), self.file.tunings)
                raise ValueError(f"figures.{i}: {figure.tuning!r} is not among tunings. {hint}")

    def run(self, workers: int | None = None, progress: bool | None = None) -> list[Result]:
        """A result for each of `cells`."""
        schedule.run([job for cell in self.cells for job in cell.study.jobs], workers, progress)
        return [cell.study.result() for cell in self.cells]


def bundled() -> dict[str, Path]:
    """The experiments that come with the package, by name."""
    folder = Path(str(resources.files("jaxbandits.experiments") / "bundled"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load(
    name_or_file: str | Path, *, horizon: int | None = None, seeds: int | None = None
) -> Experiment:
    """A bundled experiment or a TOML file, with its horizon and seeds replaced if given."""
    path = bundled().get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise ValueError(
            f"{str(name_or_file)!r} is neither a file nor a bundled experiment. "
            f"{text.nearest(str(name_or_file), bundled())}"
        )
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is past the limit of {LARGEST_FILE // 2**20} MiB.")
    replaced = {"horizon": horizon, "seeds": seeds}
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        given |= {key: value for key, value in replaced.items() if value is not None}
        return Experiment(schema.validated(given))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it again with that encoding.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _environment(table: schema.EnvironmentTable, where: str) -> Environment:
    built = (
        parts.build(table.contexts, contexts, f"{where}.contexts"),
        parts.build(table.actions, actions, f"{where}.actions"),
        parts.build(table.losses, losses, f"{where}.losses"),
    )
    try:
        return Environment(*built)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from None


def _sizes(env: Environment) -> dict[str, Any]:
    ones = {"s": env.contexts.s} if isinstance(env.contexts, contexts.MHot) else {}
    return {"d": env.contexts.d, **ones, "K": env.actions.K, "m": env.actions.m}


def _default_figures(names: Iterable[str]) -> list[schema.FigureTable]:
    names = list(names)
    return [
        schema.FigureTable(name=kind + f"-{tuning}" * (len(names) > 1), kind=kind, tuning=tuning)
        for tuning in names
        for kind in ("curves", "boxes")
    ]


def _refuse_repeats(key: str, names: Iterable[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{key}: {name!r} appears {count} times. Give each a name of its own.")
