"""One look for every plot: readable in grey and by the colour-blind, with labels left as text."""

import os
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import matplotlib
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxbandits.support.text import METRIC_NAMES

# Okabe and Ito's palette, less its yellow, which is too faint for a line.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX*<>h"
_DASHES = ("-", "--", "-.", ":")

COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches, as at AISTATS and ICML
PAPER_LOOK: dict[Any, Any] = {"font.size": 8, "pdf.fonttype": 42, "savefig.dpi": 200}
# How each of our legends was placed. A user's own is left as it is.
_OPTIONS: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def line_styles(order: Sequence[str]) -> Mapping[str, dict[str, Any]]:
    """The look of each label, which depends only on its place in `order`. Others come after it."""
    looks = {label: _look(i) for i, label in reversed(list(enumerate(order)))}
    return defaultdict(lambda: _look(len(order)), looks)


def line_style(label: str, order: Sequence[str]) -> dict[str, Any]:
    return line_styles(order)[label]


def _look(i: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[i % len(_COLOURS)],
        "marker": _MARKERS[i % len(_MARKERS)],
        "linestyle": _DASHES[i % len(_DASHES)],
        "markersize": 4,
        "linewidth": 1.3,
    }


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # only here, so that reports need no display

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    ax.set_axisbelow(True)
    return ax


def as_text(texts: Iterable[Text]) -> None:
    """Show `$`, `_` and the like as they were typed."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def legend(owner: Axes | Figure, lines: Iterable[Artist], **options: Any) -> None:
    """One entry for each label of `lines`."""
    by_label = {
        str(line.get_label()): line
        for line in lines
        if not str(line.get_label()).startswith("_child")
    }
    if by_label:
        made = owner.legend(by_label.values(), by_label, frameon=False, handlelength=3, **options)
        as_text(made.get_texts())
        _OPTIONS[made] = options


def label_metric(ax: Axes, metric: object, partial: bool = False) -> None:
    as_text([ax.set_ylabel(METRIC_NAMES.get(str(metric), str(metric)) + " (partial)" * partial)])


def shade(ax: Axes, x: Any, low: Any, high: Any, look: dict[str, Any]) -> None:
    ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)


def plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_minor_formatter(ticker.NullFormatter())
    with_thousands(axis)


def save(
    drawing: Axes | Figure,
    path: str | os.PathLike[str],
    width: float = COLUMN_WIDTH,
    height: float | None = None,
) -> None:
    """Write a plot for a paper, `width` inches wide with 8-point text. A PDF is all vectors."""
    if not isinstance(drawing, Axes | Figure):
        raise TypeError(
            f"drawing must be a matplotlib Axes or Figure, such as result.plot(); got "
            f"{type(drawing).__name__}."
        )
    figure = cast(Figure, drawing if isinstance(drawing, Figure) else drawing.figure)
    figure.set_size_inches(width, height or 0.75 * width)
    with matplotlib.rc_context(PAPER_LOOK):
        for ax in figure.axes:
            ax.tick_params(labelsize=PAPER_LOOK["font.size"], which="both")
            old = ax.get_legend()
            if old is not None and old in _OPTIONS:  # its spacing was fixed by the old size of text
                legend(ax, old.get_lines(), **_OPTIONS[old])
        for words in figure.findobj(Text):
            words.set_fontsize(PAPER_LOOK["font.size"])
        figure.savefig(path)


def with_thousands(axis: Axis) -> None:
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
