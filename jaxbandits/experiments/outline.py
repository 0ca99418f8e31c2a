"""What a report needs to know of an experiment, kept in its folder as report.json."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic

from jaxbandits.experiments.schema import EnvironmentTable, ExperimentFile, FigureTable
from jaxbandits.game.complexity import Complexity
from jaxbandits.results import archive
from jaxbandits.support import disk, text
from jaxbandits.support.alerts import warn

FILE_NAME = "report.json"


class Cell(pydantic.BaseModel):
    """One environment under one tuning.

    Attributes:
        group: Its table's name in the file, which the cells of a sweep share.
        sizes: Its columns in the summary.
        search: The name in the store of the study that tries the grids, if there are any.
        study: Likewise for the final study, once it has begun.
        complexity: The environment's, if a figure shows it.
    """

    model_config = pydantic.ConfigDict(extra="forbid")

    name: str
    group: str | None
    tuning: str
    sizes: dict[str, Any]
    search: str | None = None
    study: str | None = None
    complexity: Complexity | None = None

    @classmethod
    def of(
        cls,
        table: EnvironmentTable,
        swept: dict[str, Any],
        sizes: dict[str, Any],
        horizon: int,
        tuning: str,
    ) -> "Cell":
        """`sizes` are the environment's d, K and so on, which name it if the file does not."""
        shown = swept if table.name else sizes | swept
        title = table.name or Path(str((table.data or {}).get("path", ""))).stem
        parts = [*filter(None, [title]), *(f"{key}={value}" for key, value in shown.items())]
        columns = sizes | swept | {"horizon": horizon}
        return cls(name=", ".join(parts), group=table.name, tuning=tuning, sizes=columns)


class Outline(pydantic.BaseModel):
    file: ExperimentFile
    cells: list[Cell]
    checksum: str | None = pydantic.Field(default=None, exclude=True)  # if it was read with one

    def save(self, folder: Path) -> None:
        try:
            archive.write_json(folder / FILE_NAME, self.model_dump(mode="json"))
        except disk.Unavailable as error:
            warn(f"{error.strerror} Until a run can, `jaxbandits report` does not see this one.")

    @classmethod
    def read(cls, folder: Path) -> "Outline":
        with archive.reading(folder / FILE_NAME):
            return cls.model_validate(archive.read_json(folder / FILE_NAME, cls.model_fields))

    @classmethod
    def load(cls, folder: Path) -> "Outline":
        """The outline from which to draw a report again."""
        try:
            outline = cls.read(folder)
        except FileNotFoundError:
            raise ValueError(
                f"{folder} has no {FILE_NAME}. Give the --out folder of an earlier run."
            ) from None
        with archive.reading(folder / FILE_NAME):
            outline.check()
        return outline

    def file_names(self) -> list[str]:
        """The files of the whole report."""
        learners = self.file.learners
        return [
            *["grid.csv"] * any(map(self.file.is_tuned, learners)),
            *["differences.csv"] * (len(learners) > 1),
            *("summary.csv", "table.tex", "table.md", "settings.json"),
            *(name for figure in self.figures() for name in figure.file_names()),
        ]

    def figures(self) -> list[FigureTable]:
        """The file's, or else curves and boxes for each tuning."""
        tunings = self.file.tunings
        return self.file.figures or [
            FigureTable(
                name=kind + f"-{tuning}" * (len(tunings) > 1),
                kind=kind,
                tuning=tuning,
                metric=self.file.metric,
            )
            for tuning in tunings
            for kind in ("curves", "boxes")
        ]

    def panels(self, figure: FigureTable) -> list[int]:
        """The places in `cells` that a figure shows."""
        tuning, wanted = figure.tuning or self.file.tunings[0], figure.environments
        return [
            i
            for i, cell in enumerate(self.cells)
            if cell.tuning == tuning and (wanted is None or {cell.name, cell.group} & {*wanted})
        ]

    def check(self) -> None:
        """Raise for a name that appears twice, or that names nothing."""
        file = self.file
        _refuse_repeats("tunings", file.tunings)
        environments = (cell.name for cell in self.cells if cell.tuning == file.tunings[0])
        _refuse_repeats("environments", environments)
        _refuse_repeats("figures", (text.for_file_name(one.name).lower() for one in self.figures()))
        titles = filter(None, (figure.title for figure in file.figures))
        for given in [*titles, *(cell.name for cell in self.cells)]:
            file.label(given)
        _known("baseline", "learner", [file.baseline], file.learners)
        for i, figure in enumerate(file.figures):
            where = f"figures.{i}"
            names = [name for cell in self.cells for name in (cell.name, cell.group) if name]
            _known(where, "learner", figure.learners, file.learners)
            _known(where, "tuning", [figure.tuning], file.tunings)
            _known(where, "environment", figure.environments, names)
            shown = figure.learners or file.learners
            # A search's axes are known only once it has begun, so its plot checks them.
            grids = [file.learners[label].get("grid") for label in shown if file.is_tuned(label)]
            if figure.kind == "scaling":
                x, along = figure.x or "", set()
                for place in self.panels(figure):
                    _known(where, "size for x", [x], self.cells[place].sizes)
                    along.add(self.cells[place].sizes[x])
                if len(along) < 2 and figure.x != "horizon":  # which --horizon makes all the same
                    raise ValueError(
                        f"{where}: {figure.x} has one value. Sweep it, or give x a key that varies."
                    )
            elif figure.kind == "sensitivity" and None not in grids:
                axes = [axis for grid in grids for axis in grid or ()]
                _known(where, "grid axis for x", [figure.x or ""], axes)
            elif figure.kind == "heatmap" and [not grid or len(grid) > 1 for grid in grids] != [
                True
            ]:
                raise ValueError(
                    f"{where}: a heatmap needs learners to name one learner, whose grid has two "
                    "axes."
                )


def _known(
    where: str, noun: str, names: Iterable[str | None] | None, choices: Iterable[str]
) -> None:
    for name in names or ():
        if name is not None and name not in choices:
            raise ValueError(f"{where}: there is no {noun} {name!r}. {text.nearest(name, choices)}")


def _refuse_repeats(key: str, names: Iterable[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{key}: {name!r} appears {count} times. Give each a name of its own.")
