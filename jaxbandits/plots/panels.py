"""A figure with a panel for each environment, and any figure at the size of a paper."""

import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from jaxbandits.plots import legends, style
from jaxbandits.support import labels

MOST_PANELS = 60
_TITLE_LETTERS = 32
_ROW_HEIGHT = 2.1  # inches, at 8 points

Painter = Callable[[Any], Axes]

_SHAPES: weakref.WeakKeyDictionary[Figure, tuple[int, int]] = weakref.WeakKeyDictionary()


def drawn(
    painters: Mapping[Any, Painter],
    ax: Axes | Iterable[Axes] | None = None,
    shares_legend: bool = True,
    columns: int | None = None,
) -> Any:
    """A figure with each painter's panel under its name; or for the one name None, its axes."""
    if None in painters:
        return painters[None](ax)
    if ax is None:
        from matplotlib import pyplot  # only here, so that reports need no display

        if len(painters) > MOST_PANELS:
            raise ValueError(
                f"The figure would have {len(painters)} panels, past the limit of {MOST_PANELS}. "
                "Draw one environment at a time, as result[name]."
            )
        columns = columns or (2 if len(painters) == 4 else 3)
        return filled(pyplot.figure(layout="constrained"), painters, columns, shares_legend)
    axes = np.ravel(np.array(ax, object))
    if len(axes) != len(painters) or not all(isinstance(one, Axes) for one in axes):
        raise ValueError(
            f"ax must hold {len(painters)} axes, one for each environment. To draw one alone, "
            f"pick it first: result[{next(iter(painters))!r}]."
        )
    figure, grid = axes[0].get_figure(root=True), axes[0].get_gridspec()
    if grid is not None:
        _SHAPES[figure] = grid.get_geometry()
        if figure.get_layout_engine() is None:
            figure.set_layout_engine("constrained")
    width, height = figure.get_size_inches()
    for (name, paint), own in zip(painters.items(), axes, strict=True):
        _entitle(paint(own), name)
    if shares_legend and isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine):
        legends.share(figure, axes)
    legends.resize(figure, width, height, legends.MOST_SHARE)
    return figure


def filled(
    figure: Figure, painters: Mapping[str, Painter], columns: int, shares_legend: bool
) -> Figure:
    """Fill an empty figure, and size it for the present font."""
    columns = min(columns, len(painters))
    _SHAPES[figure] = rows, _ = math.ceil(len(painters) / columns), columns
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(painters))]
    for i, ((name, paint), ax) in enumerate(zip(painters.items(), axes, strict=True)):
        _entitle(paint(ax), name)
        if columns > 2 and isinstance(ticks := ax.xaxis.get_major_locator(), MaxNLocator):
            ticks.set_params(nbins=3)
        if i % columns and ax.get_ylabel() == axes[i - i % columns].get_ylabel():
            ax.set_ylabel("")
            ax.tick_params("y", labelleft=not style.listed_rows(ax))
    if shares_legend:
        legends.share(figure, axes)
    return fitted(figure)


def page_wide() -> Axes:
    """The only axes of a new figure, which `save` makes as wide as a page."""
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(layout="constrained")
    _SHAPES[figure] = 1, 2
    return ax


def fitted(drawing: Axes | Figure) -> Figure:
    """Its figure, sized for the present font."""
    figure = cast(Figure, drawing.get_figure(root=True))
    scale = matplotlib.rcParams["font.size"] / style.PAPER_LOOK["font.size"]
    legends.resize(figure, *scale * np.array(_size(figure)))
    return figure


def _entitle(ax: Axes, name: str) -> None:
    title = labels.wrapped(name, _TITLE_LETTERS)
    style.as_labels([ax.set_title(title, fontsize="medium")], [title])


def _size(figure: Figure, width: float | None = None) -> tuple[float, float]:
    """In inches, at 8 points, without any legend below."""
    rows, columns = _SHAPES.get(figure, (0, 1))
    width = width or (style.COLUMN_WIDTH if columns == 1 else style.PAGE_WIDTH)
    row_height = min(_ROW_HEIGHT, 0.75 * width / columns + 0.3) if rows else 0.75 * width
    listed = max(map(style.listed_rows, figure.axes), default=0)
    return width, max(rows, 1) * max(row_height, style.height_of_rows(listed, 8))


def save(
    drawing: Axes | Figure,
    path: str | os.PathLike[str],
    width: float | None = None,
    height: float | None = None,
) -> None:
    """Write a plot for a paper, with 8-point text. A PDF is all vectors.

    `width` is in inches: by default a column's, or for a row of environments a page's. A legend
    goes below, and makes the figure taller. It stays within a `height` that you give, unless it
    would take over a third of it.
    """
    if not isinstance(drawing, Axes | Figure):
        raise TypeError(
            f"drawing must be a matplotlib Axes or Figure, such as result.plot(); got "
            f"{type(drawing).__name__}."
        )
    figure = cast(Figure, drawing.get_figure(root=True))
    width, usual_height = _size(figure, width)
    with matplotlib.rc_context(style.PAPER_LOOK):
        for ax in figure.axes:
            ax.tick_params(labelsize=style.PAPER_LOOK["font.size"], which="both")
        for words in figure.findobj(Text):
            words.set_fontsize(style.PAPER_LOOK["font.size"])
        legends.resize(figure, width, height or usual_height, legends.MOST_SHARE if height else 0)
        figure.savefig(path)
