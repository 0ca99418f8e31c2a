"""The files that an experiment leaves, drawn from its store alone."""

import functools
import io
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import matplotlib
import pandas as pd

from jaxbandits.experiments import figures
from jaxbandits.experiments.outline import FILE_NAME, Cell, Outline
from jaxbandits.experiments.ownership import FIGURE_MARK
from jaxbandits.experiments.parts import blaming
from jaxbandits.plots import style
from jaxbandits.result import Result
from jaxbandits.results import archive, paper, statistics, tables
from jaxbandits.support import disk, labels

# The columns that a swept key must not take.
_RESERVED = {
    *("cell", "learner", "tuning", "mean", "ci_low", "ci_high", "std", "seeds", "failed_seeds"),
    *("unfinished_seeds", "exponent", "loss_per_round", "notes"),
    *map(statistics.quantile_name, statistics.QUANTILES),
    *("hindsight_mean", "hindsight_median", "dynamic_mean", "dynamic_median", "skipped_rounds"),
    *("metric", "difference", "significant", "baseline"),
    *("capped_rounds", "unstopped_seeds", "tuned", "format_version"),
}


class Report:
    """The results that `folder` holds for an outline, finished or not.

    Those `at_hand`, by their studies' names, are not read again.
    """

    def __init__(
        self, folder: Path, outline: Outline, at_hand: Mapping[str | None, Result] | None = None
    ) -> None:
        self.folder, self.outline, self._at_hand = folder, outline, at_hand or {}
        self.results = [self._result(cell, cell.study) for cell in outline.cells]
        self.searches = [self._result(cell, cell.search) for cell in outline.cells]

    def _result(self, cell: Cell, study: str | None) -> Result | None:
        if study is None or study in self._at_hand:
            return self._at_hand[study] if study else None
        with blaming(f"{self.folder / FILE_NAME}, cell {cell.name!r}"):
            result = Result.load(self.folder, study)
            if {run.learner for run in result.runs} - self.outline.file.learners.keys():
                raise ValueError(f"the study {study} has other learners, so the file is damaged.")
        return result

    def _present(self, results: list[Result | None]) -> list[tuple[Cell, Result]]:
        """The cells that have one of `results`, each with its own."""
        pairs = zip(self.outline.cells, results, strict=True)
        return [(cell, result) for cell, result in pairs if result is not None]

    @property
    def partial(self) -> bool:
        return any(result is None or result.partial for result in self.results)

    def summary(self) -> pd.DataFrame:
        """A row for each cell, learner and tuning."""
        return self._summary.copy()

    @functools.cached_property
    def _summary(self) -> pd.DataFrame:
        return self._joined(self.results, self._with_other_regrets)

    def _rows(self, result: Result) -> pd.DataFrame:
        metric = self.outline.file.metric
        return result.summary(metric).assign(**{"metric": metric} if metric != "regret" else {})

    def _with_other_regrets(self, result: Result) -> pd.DataFrame:
        table, measured = self._rows(result), result._parts[None]
        others: dict[str, bool] = {
            "hindsight_regret": result.hindsight_regret is not None,
            "dynamic_regret": measured.has_dynamic_regret and not measured.stationary,
        }
        for metric in (metric for metric, is_kept in others.items() if is_kept):
            other, name = result.summary(metric), metric.removesuffix("_regret")
            table[[f"{name}_mean", f"{name}_median"]] = other[["mean", "median"]].values
        return table

    def edges(self) -> Iterator[str]:
        """A line for each of the finished searches' `Result.edges`."""
        for cell, search in self._present(self.searches):
            if not search.partial:
                for line in search.edges(self.outline.file.metric):
                    yield f"{cell.name}: {line}"

    def _joined(
        self, results: list[Result | None], rows: Callable[[Result], pd.DataFrame]
    ) -> pd.DataFrame:
        parts = []
        sizes = {
            key: key + "_" * (key in _RESERVED) for cell in self.outline.cells for key in cell.sizes
        }
        renamed = {name: f"{name}_" for name in ("cell", "tuning", *sizes.values())}
        for cell, result in self._present(results):
            table = rows(result)
            head: dict[str, object] = {"cell": cell.name}
            for key, value in cell.sizes.items():
                head[sizes[key]] = str(value) if isinstance(value, dict | list) else value
            head |= {"learner": table.index.get_level_values("learner"), "tuning": cell.tuning}
            table = table.rename(columns=renamed).reset_index(drop=True)
            parts.append(pd.concat([pd.DataFrame(head), table], axis=1))
        whole = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        if "tuned" in whole:
            whole["tuned"] = whole.tuned.eq(True)
        last = {"notes": whole.pop("notes")} if "notes" in whole else {}
        return whole.assign(**last, format_version=archive.FORMAT)

    def _texts(self) -> Iterator[tuple[str, str]]:
        if any(self.searches):
            yield "grid.csv", tables.render(self._joined(self.searches, self._rows), "csv")
        if not any(self.results):
            return
        summary, file = self.summary(), self.outline.file
        yield "summary.csv", tables.render(summary, "csv")
        if len(file.learners) > 1:
            baseline = file.baseline or next(iter(file.learners))
            paired = self._joined(
                self.results,
                lambda result: result.compare(baseline, file.metric).assign(baseline=baseline),
            )
            yield "differences.csv", tables.render(paired, "csv")
        parts = {
            labels.joined(file.label(cell.name), f", {cell.tuning}" * (len(file.tunings) > 1)): one
            for cell, result in self._present(self.results)
            for one in result._parts.values()
        }
        yield "table.tex", paper.table(parts, "latex", file.metric, partial=self.partial)
        yield "table.md", paper.table(parts, "markdown", file.metric, partial=self.partial)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        yield from ((name, content.encode()) for name, content in self._texts())
        cells = [_settings(cell, result) for cell, result in self._present(self.results)]
        yield "settings.json", archive.json_text({"cells": cells}, indent=1).encode()
        for table in self.outline.figures():
            shown = self.searches if table.kind in ("heatmap", "sensitivity") else self.results
            if (figure := figures.draw(table, self.outline, shown)) is not None:
                for name in table.file_names():
                    image = io.BytesIO()
                    figure.savefig(image, format=name[-3:], metadata={"Creator": FIGURE_MARK})
                    yield name, image.getvalue()

    def write(self) -> list[Path]:
        """Write the tables, the figures and the settings, and return their files."""
        written, locked = [], []
        with matplotlib.rc_context(style.PAPER_LOOK):
            for name, content in self._contents():
                try:
                    disk.write_bytes(self.folder / name, content)
                    written.append(self.folder / name)
                except disk.Unavailable as error:
                    locked.append(str(error.strerror))
        if locked:
            raise disk.Unavailable(
                f"{' '.join(locked)} Such a file is out of date, and may be open in another "
                "program. The rest of the report is written. Close it, and run the same again."
            )
        return written


def _settings(cell: Cell, result: Result) -> dict[str, object]:
    learners = {
        run.name: {
            "given": run.settings,
            "resolved": run.hyperparameters,
            "notes": run.notes,
            "precision": run.precision,
            "engine": run.engine,
            "device": run.device,
        }
        for run in result.runs
    }
    return {
        "cell": cell.name,
        "tuning": cell.tuning,
        "horizon": int(result.rounds[-1]),
        "seeds": result.seeds.tolist(),
        **result.provenance,
        "learners": learners,
    }
