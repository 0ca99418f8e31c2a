"""Draws the figures of a report, at the width of a column or a page."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxbandits import plots
from jaxbandits.experiments.outline import Cell, Outline
from jaxbandits.experiments.schema import FigureTable
from jaxbandits.plots import style
from jaxbandits.results.result import Result

MOST_PANELS = 60
_TITLE_LETTERS = 32
_LEGEND_KEY, _LETTER = 0.65, 0.063  # inches, at 8 points


def draw(table: FigureTable, outline: Outline, results: Sequence[Result | None]) -> Figure | None:
    """A panel for each environment, or each sweep along x. None if there is nothing to show."""
    panels: dict[str, list[tuple[Cell, Result]]] = defaultdict(list)
    for i in outline.panels(table):
        if (result := results[i]) is not None:
            panels[_panel_name(table, outline.cells[i])].append((outline.cells[i], result))
    if not panels:
        return None
    if len(panels) > MOST_PANELS:
        raise ValueError(
            f"The figure {table.name!r} would have {len(panels)} panels, past the limit of "
            f"{MOST_PANELS}. Name some in its key environments, and draw the report again."
        )
    order = list(outline.file.learners)
    columns = min(table.columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width = style.COLUMN_WIDTH if columns == 1 else style.PAGE_WIDTH
    labels, shares_legend = table.learners or order, table.kind in ("curves", "sensitivity")
    entry_width = _LEGEND_KEY + _LETTER * max(map(len, labels))
    legend_columns = max(1, int(width / entry_width))
    height = 2.1 * rows + 0.2 + 0.16 * math.ceil(len(labels) / legend_columns) * shares_legend
    figure = Figure((width, height), layout="constrained")
    lines: list[Line2D] = []
    for i, (name, shown) in enumerate(panels.items()):
        ax = _panel(table, figure.add_subplot(rows, columns, i + 1), shown, order)
        style.as_text([ax.set_title(textwrap.fill(name, _TITLE_LETTERS), fontsize="medium")])
        if i % columns and table.kind != "heatmap":
            ax.set_ylabel("")
        if shares_legend and ax.legend_ is not None:
            ax.legend_.remove()
            lines += ax.lines
    style.legend(figure, lines, loc="outside lower center", ncols=legend_columns)
    if table.title:
        style.as_text([figure.suptitle(table.title)])
    elif table.kind == "heatmap":
        (label,) = (one for one in labels if "grid" in outline.file.learners[one])
        style.as_text([figure.suptitle(f"{label}: a star marks the best point")])
    return figure


def _panel_name(table: FigureTable, cell: Cell) -> str:
    if table.kind != "scaling":
        return cell.name
    others = [
        part
        for part in cell.name.removeprefix(cell.group or "").split(", ")
        if part and not part.startswith(f"{table.x}=")
    ]
    return ", ".join([*filter(None, [cell.group]), *others])


def _panel(
    table: FigureTable, ax: Axes, shown: list[tuple[Cell, Result]], order: list[str]
) -> Axes:
    result, metric, x, learners = shown[0][1], table.metric, table.x or "", table.learners
    match table.kind:
        case "scaling":
            sizes = Result.scaling({cell.sizes[x]: one for cell, one in shown}, metric)  # type: ignore[arg-type]
            return plots.scaling(sizes.loc[learners or order], x, ax=ax, order=order)
        case "boxes":
            return result.boxplot(metric, ax=ax, learners=learners, order=order)  # type: ignore[arg-type]
        case "heatmap" | "sensitivity":
            gridded = [
                label
                for label in learners or order
                if label in {run.learner for run in result.runs}
            ]
            if table.kind == "heatmap":
                return result.heatmap(gridded[0], metric, ax=ax)  # type: ignore[arg-type]
            return result.sensitivity(x, metric, ax=ax, learners=gridded, order=order)  # type: ignore[arg-type]
    return result.plot(
        metric, ax=ax, learners=learners, log=table.log, bounds=table.bounds, order=order
    )
