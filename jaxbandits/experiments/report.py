"""The files that an experiment leaves, drawn from its store alone."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import matplotlib
import pandas as pd

from jaxbandits import archive, tables, text
from jaxbandits.experiments import figures
from jaxbandits.experiments.outline import Outline
from jaxbandits.plots import style
from jaxbandits.result import Result


class Report:
    """The results that `folder` holds for an outline, finished or not."""

    def __init__(self, folder: Path, outline: Outline) -> None:
        self.folder, self.outline = folder, outline
        self.results = [
            cell.study and Result.load(folder, cell.study) or None for cell in outline.cells
        ]
        self.searches = [
            cell.search and Result.load(folder, cell.search) or None for cell in outline.cells
        ]

    @property
    def partial(self) -> bool:
        return any(result is None or result.partial for result in self.results)

    def summary(self) -> pd.DataFrame:
        """A row for each cell, learner and tuning."""
        return self._summary.copy()

    @functools.cached_property
    def _summary(self) -> pd.DataFrame:
        return self._joined(self.results, _with_hindsight)

    def edges(self) -> Iterator[str]:
        """A line for each search whose best point ends an axis of three or more numbers."""
        for cell, search in zip(self.outline.cells, self.searches, strict=True):
            if search is None or search.partial:
                continue
            for best in (search.runs[place] for place in search.best_runs()):
                points = [run.point for run in search.runs if run.learner == best.learner]
                axes = {axis: sorted({one[axis] for one in points}) for axis in best.point}
                ends = [
                    f"{axis} = {value:g}"
                    for axis, value in best.point.items()
                    if not isinstance(value, str) and len(axes[axis]) > 2
                    if value in (axes[axis][0], axes[axis][-1])
                ]
                if ends:
                    yield f"{cell.name}: {best.learner}, {', '.join(ends)}"

    def _joined(
        self, results: list[Result | None], rows: Callable[[Result], pd.DataFrame]
    ) -> pd.DataFrame:
        parts = []
        for cell, result in zip(self.outline.cells, results, strict=True):
            if result is not None:
                table = rows(result)
                head = {
                    "cell": cell.name,
                    **cell.sizes,
                    "learner": table.index,
                    "tuning": cell.tuning,
                }
                table = table.rename(columns={name: f"{name}_" for name in head}).reset_index(
                    drop=True
                )
                parts.append(pd.concat([pd.DataFrame(head), table], axis=1))
        whole = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        last = {"notes": whole.pop("notes")} if "notes" in whole else {}
        return whole.assign(**last, format_version=archive.FORMAT)

    def _texts(self) -> Iterator[tuple[str, str]]:
        if any(self.searches):
            yield "grid.csv", tables.render(self._joined(self.searches, Result.summary), "csv")
        if not any(self.results):
            return
        summary, file = self.summary(), self.outline.file
        yield "summary.csv", tables.render(summary, "csv")
        if len(file.learners) > 1:
            baseline = file.baseline or next(iter(file.learners))
            paired = self._joined(
                self.results, lambda result: result.compare(baseline).assign(baseline=baseline)
            )
            yield "differences.csv", tables.render(paired, "csv")
        names = summary.cell + (", " + summary.tuning if len(file.tunings) > 1 else "")
        cells = pd.Series(
            map(tables.with_interval, summary["mean"], summary.ci_high),
            [summary.learner, names.rename("Environment")],
        )
        wide = cells.unstack(sort=False)
        wide = wide.T if wide.shape[1] > wide.shape[0] else wide.rename_axis("Learner")
        wide = wide.rename_axis(wide.index.name + " (partial)" * self.partial).reset_index(
            allow_duplicates=True
        )
        yield "table.tex", tables.render(wide, "latex")
        yield "table.md", tables.render(wide, "markdown")

    def write(self) -> list[Path]:
        """Write the tables, the figures and the settings, and return their files."""
        written = []
        for name, content in self._texts():
            written.append(self.folder / name)
            with archive.replacing(written[-1]) as file:
                file.write(content.encode())
        written.append(self.folder / "settings.json")
        archive.write_json(
            written[-1],
            {
                "cells": [
                    _settings(cell.name, cell.tuning, result)
                    for cell, result in zip(self.outline.cells, self.results, strict=True)
                    if result
                ]
            },
        )
        with matplotlib.rc_context(style.PAPER_LOOK):
            for table in self.outline.figures():
                figure = figures.draw(
                    table,
                    self.outline,
                    self.searches if table.kind in ("heatmap", "sensitivity") else self.results,
                )
                for suffix in ("png", "pdf") if figure is not None else ():
                    written.append(self.folder / f"{text.for_file_name(table.name)}.{suffix}")
                    with archive.replacing(written[-1]) as file:
                        figure.savefig(file, format=suffix)  # type: ignore[union-attr]
        return written


def _with_hindsight(result: Result) -> pd.DataFrame:
    if result.hindsight_regret is None:
        return result.summary()
    hindsight = result.summary("hindsight_regret")
    return result.summary().assign(
        hindsight_mean=hindsight["mean"], hindsight_median=hindsight["median"]
    )


def _settings(name: str, tuning: str, result: Result) -> dict[str, object]:
    learners = {
        run.name: {"given": run.settings, "resolved": run.hyperparameters, "notes": run.notes}
        for run in result.runs
    }
    return {
        "cell": name,
        "tuning": tuning,
        "horizon": int(result.rounds[-1]),
        "seeds": result.seeds.tolist(),
        **result.provenance,
        "learners": learners,
    }
