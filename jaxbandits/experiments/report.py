"""The files that an experiment leaves: its summary and its figures."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from jaxbandits import plots, text
from jaxbandits.experiments.experiment import Cell, Experiment
from jaxbandits.experiments.schema import FigureTable
from jaxbandits.plots import style
from jaxbandits.result import Result

SUMMARY_FORMAT = 1
_PAPER_LOOK = {"font.size": 8, "pdf.fonttype": 42, "savefig.dpi": 200}


def summary(cells: Sequence[Cell], results: Sequence[Result]) -> pd.DataFrame:
    """A row for each cell, learner and tuning."""
    tables = []
    for cell, result in zip(cells, results, strict=True):
        table = result.summary()
        if result.hindsight_regret is not None:
            hindsight = result.summary("hindsight_regret")
            table = table.assign(
                hindsight_mean=hindsight["mean"], hindsight_median=hindsight["median"]
            )
        head = {"cell": cell.name, **cell.sizes, "learner": table.index, "tuning": cell.tuning}
        head["horizon"] = cell.study.rounds[-1]
        table = table.rename(columns={name: f"{name}_" for name in head})
        tables.append(pd.concat([pd.DataFrame(head, table.index), table], axis=1))
    whole = pd.concat(tables, ignore_index=True)
    return whole.assign(notes=whole.pop("notes"), format_version=SUMMARY_FORMAT)


def write(experiment: Experiment, results: Sequence[Result], out: Path) -> list[Path]:
    """Write the report into the folder `out`, and return its files."""
    written = [out / "summary.csv"]
    summary(experiment.cells, results).map(text.for_csv).to_csv(written[0], index=False)
    with matplotlib.rc_context(_PAPER_LOOK):  # type: ignore[arg-type]
        for table in experiment.figures:
            figure = _figure(table, experiment, results)
            for suffix in ("png", "pdf"):
                written.append(out / f"{text.for_file_name(table.name)}.{suffix}")
                figure.savefig(written[-1])
    return written


def _figure(table: FigureTable, experiment: Experiment, results: Sequence[Result]) -> Figure:
    """A panel for each environment."""
    tuning = table.tuning or experiment.file.tunings[0]
    order = list(experiment.file.learners)
    labels = table.learners or order
    panels = [
        pair for pair in zip(experiment.cells, results, strict=True) if pair[0].tuning == tuning
    ]
    columns = min(table.columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    legend_columns = 2 if columns == 1 else 4
    legend_height = 0.16 * math.ceil(len(labels) / legend_columns) * (table.kind == "curves")
    figure = Figure(
        (3.25 if columns == 1 else 6.75, 2.2 * rows + legend_height + 0.2), layout="constrained"
    )
    for i, (cell, result) in enumerate(panels):
        ax, values = (
            figure.add_subplot(rows, columns, i + 1),
            result.curves[table.metric].sel(learner=labels),
        )
        if table.kind == "boxes":
            plots.boxes(values, ax=ax, order=order)
        else:
            plots.curves(values, ax=ax, log=table.log, order=order).legend_.remove()
        style.as_text([ax.set_title(cell.name, fontsize="medium")])
        if i % columns:
            ax.set_ylabel("")
    if table.kind == "curves":
        style.legend(
            figure,
            ax.lines[: len(labels)],
            labels,
            loc="outside lower center",
            ncols=legend_columns,
        )
    if table.title:
        style.as_text([figure.suptitle(table.title)])
    return figure
