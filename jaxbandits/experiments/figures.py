"""Draws the figures of a report, at the width of a column or a page."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.experiments.outline import Cell, Outline
from jaxbandits.experiments.schema import FigureTable
from jaxbandits.game.complexity import Complexity
from jaxbandits.plots import panels, style
from jaxbandits.result import Result
from jaxbandits.support import labels


def draw(table: FigureTable, outline: Outline, results: Sequence[Result | None]) -> Figure | None:
    """A panel for each environment, or each sweep along x. None if there is nothing to show."""
    file, shown = outline.file, defaultdict(list)
    for i in outline.panels(table):
        if (result := results[i]) is not None:
            shown[_panel_name(table, outline.cells[i])].append((outline.cells[i], result))
    if not shown:
        return None
    if len(shown) > panels.MOST_PANELS:
        raise ValueError(
            f"The figure {table.name!r} would have {len(shown)} panels, past the limit of "
            f"{panels.MOST_PANELS}. Name some in its key environments, and draw the report again."
        )
    order, figure = list(file.learners), Figure(layout="constrained")
    title = table.title and file.label(table.title)
    if not title and table.kind == "heatmap":
        (label,) = (one for one in table.learners or order if file.is_tuned(one))
        title = labels.joined(file.label(label), ": a star marks the best point")
    if title:
        style.as_labels([figure.suptitle(title)], [title])
    painters = {
        file.label(name): functools.partial(_panel, table, cells, order)
        for name, cells in shown.items()
    }
    return panels.filled(figure, painters, table.columns, table.kind != "scaling")


def _panel_name(table: FigureTable, cell: Cell) -> str:
    if table.along is None:
        return cell.name
    parts = cell.name.removeprefix(cell.group or "").split(", ")
    others = [part for part in parts if not part.startswith(f"{table.along}=")]
    return ", ".join(filter(None, [cell.group, *others]))


def _panel(
    table: FigureTable, shown: list[tuple[Cell, Result]], order: list[str], ax: Axes
) -> Axes:
    result, metric, x, learners = shown[0][1], table.metric, table.x or "", table.learners
    complexity = cast(Complexity, shown[0][0].complexity)
    match table.kind:
        case "scaling":
            sizes = Result.scaling({cell.sizes[x]: one for cell, one in shown}, metric)  # type: ignore[arg-type]
            return plots.scaling(sizes.loc[learners or order], x, ax=ax, order=order)
        case "errors":
            return plots.errors([one for _, one in shown], ax=ax, learners=learners, order=order)
        case "stopping_times":
            return plots.stopping_times(result, complexity, ax=ax, learners=learners, order=order)
        case "shares":
            return plots.shares(result, complexity, metric, ax=ax, learners=learners, order=order)
        case "boxes":
            return result.boxplot(metric, ax=ax, learners=learners, order=order)  # type: ignore[arg-type]
        case "heatmap" | "sensitivity":
            searched = {run.learner for run in result.runs}
            gridded = [label for label in learners or order if label in searched]
            if table.kind == "heatmap":
                return result.heatmap(gridded[0], metric, ax=ax)  # type: ignore[arg-type]
            return result.sensitivity(x, metric, ax=ax, learners=gridded, order=order)  # type: ignore[arg-type]
    return result.plot(
        metric, ax=ax, learners=learners, log=table.log, bounds=table.bounds, order=order
    )
