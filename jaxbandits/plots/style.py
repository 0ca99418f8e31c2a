"""One look for every plot: readable in grey and by the colour-blind, with labels left as text."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

# Okabe and Ito's palette, less its yellow, which is too faint for a line.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX*<>h"
_DASHES = ("-", "--", "-.", ":")

METRIC_NAMES = {"regret": "Regret", "hindsight_regret": "Hindsight regret", "loss": "Total loss"}


def line_style(label: str, order: Sequence[str]) -> dict[str, Any]:
    """The look of `label`, which depends only on its place in `order`."""
    i = list(order).index(label)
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


def legend(owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    as_text(owner.legend(handles, labels, frameon=False, handlelength=3, **options).get_texts())


def with_thousands(axis: Axis) -> None:
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
