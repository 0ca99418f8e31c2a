"""One look for all axes, with labels left as text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text

from jaxbandits.support.labels import Math
from jaxbandits.support.text import metric_name

COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches, as at AISTATS and ICML
PAPER_LOOK: dict[Any, Any] = {"font.size": 8, "pdf.fonttype": 42, "savefig.dpi": 200}
_LISTED = "listed-rows"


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


def as_labels(texts: Iterable[Text], labels: Iterable[str]) -> None:
    """As text, but for those whose label is a `Math`."""
    for text, label in zip(texts, labels, strict=True):
        text.set(parse_math=isinstance(label, Math), usetex=False)


def label_metric(axis: Axis, metric: object, partial: bool = False) -> None:
    name = metric_name(str(metric))
    as_text([axis.set_label_text(name + " (partial)" * partial)])


def list_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Name the rows 1, 2 and so on, from the top down."""
    ax.set_yticks(range(1, len(labels) + 1), labels)
    as_labels(ax.get_yticklabels(), labels)
    ax.set(gid=_LISTED, ylim=(len(labels) + 0.5, 0.5))


def listed_rows(ax: Axes) -> int:
    """How many lines of text the rows need, if `list_rows` named them."""
    if ax.get_gid() != _LISTED:
        return 0
    ticks = ax.get_yticks().tolist()
    lines = [text.count("\n") + 1 for text in ax.yaxis.get_major_formatter().format_ticks(ticks)]
    return len(lines) * max(lines)


def height_of_rows(count: int, points: float) -> float:
    """In inches, with the axis below and a title above."""
    return (1.4 * count + 7) * points / 72


def shade(ax: Axes, x: Any, low: Any, high: Any, look: dict[str, Any]) -> None:
    ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)


def log_scale(ax: Axes, axis: Literal["x", "y"], values: Any) -> None:
    """A logarithmic scale that shows all the values: if any is 0 or less, it is linear near 0."""
    known, set_scale = np.asarray(values, float), getattr(ax, f"set_{axis}scale")
    if not (known <= 0).any():
        set_scale("log", nonpositive="mask")
    else:
        sizes = np.abs(known[np.isfinite(known) & (known != 0)])
        least = max(sizes.min(), sizes.max() / 1e4) if len(sizes) else 1
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        ax.autoscale(axis=axis)


def plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log":
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    elif sum(low <= tick <= high for tick in axis.get_majorticklocs()) < 3:
        axis.set_major_locator(ticker.MaxNLocator(4))
    axis.set_minor_formatter(ticker.NullFormatter())
    with_thousands(axis)


def with_thousands(axis: Axis) -> None:
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
