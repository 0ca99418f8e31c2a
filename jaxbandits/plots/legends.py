"""Legends below the axes, in as many columns as fit. matplotlib's layout makes room for them."""

from collections.abc import Iterable
from typing import Any, cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, offset_copy

from jaxbandits.plots import style
from jaxbandits.support import labels
from jaxbandits.support.alerts import warn

MOST_ENTRIES = 120
MOST_SHARE = 1 / 3  # of a height that the user chose. Taller legends make the figure grow.
_SPACING = {"handlelength": 3, "columnspacing": 0.8, "labelspacing": 0.3, "handletextpad": 0.5}
_CLEARANCE = 0.08  # inches that the layout leaves around a legend
_PAD = 2  # font sizes around a tight layout, so that a title still fits
_ENTRIES = "jaxbandits_entries"  # an attribute of our legends. A user's own is left as it is.
_HEIGHT = "jaxbandits_height"  # an attribute of a figure: its height without legends

Entries = dict[str, Artist]


def entries_of(ax: Axes) -> Entries:
    return getattr(ax.get_legend(), _ENTRIES, {})


def add(ax: Axes, originals: Iterable[str] = (), lines: Iterable[Artist] | None = None) -> None:
    """One entry for each label of `lines`, by default those of `ax`.

    `originals` are the labels as the user gave them, and so tell which hold maths.
    """
    drawn = ax.lines if lines is None else lines
    shown = [line for line in drawn if not str(line.get_label()).startswith("_child")]
    names = labels.restored([str(x.get_label()) for x in shown], [*entries_of(ax), *originals])
    if len(entries := dict(zip(names, shown, strict=True))) > MOST_ENTRIES:
        warn(
            f"A legend takes at most {MOST_ENTRIES} entries, so these {len(entries):,} have none. "
            "Choose some with learners=, or plot result.best().",
            UserWarning,
        )
    elif entries:
        _place(ax, entries, MOST_SHARE)


def share(figure: Figure, axes: Iterable[Axes]) -> None:
    """Replace the legends of these axes with one for the figure, which `resize` then places."""
    entries: Entries = {}
    for ax in filter(entries_of, axes):
        entries |= entries_of(ax)
        cast(Legend, ax.get_legend()).remove()
    if entries:
        setattr(figure.legend([], []), _ENTRIES, entries)


def resize(figure: Figure, width: float, height: float, most_share: float = 0) -> None:
    """To so many inches, plus the legends' height if that is over `most_share` of `height`."""
    figure.set_size_inches(width, height)
    setattr(figure, _HEIGHT, height)
    found = [*figure.legends, *(ax.get_legend() for ax in figure.axes)]
    ours = [legend for legend in found if legend and hasattr(legend, _ENTRIES)]
    for legend in ours:
        legend.remove()
    if ours and _is_constrained(figure):
        cast(ConstrainedLayoutEngine, figure.get_layout_engine()).execute(figure)
    elif ours:
        figure.tight_layout(pad=_PAD)
    for legend in ours:
        _place(cast(Axes | Figure, legend.parent), getattr(legend, _ENTRIES), most_share)


def _is_constrained(figure: Figure) -> bool:
    return isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine)


def _place(owner: Axes | Figure, entries: Entries, most_share: float) -> None:
    figure = cast(Figure, owner.get_figure(root=True))
    if isinstance(owner, Figure):
        legend, rows = _fitted(owner, entries, owner.bbox.width, loc="outside lower center"), 1.0
    elif cell := owner.get_subplotspec():
        whole = cast(Bbox, owner.get_tightbbox(bbox_extra_artists=[], for_layout_only=True))
        legend = _fitted(owner, entries, whole.width, loc="upper center", borderaxespad=0.1)
        x, y = (whole.p0 - owner.bbox.p0) / figure.dpi  # the reach of the labels, in inches
        legend.set_bbox_to_anchor((0.5, 0), offset_copy(owner.transAxes, figure, x / 2, y))
        rows = cell.get_geometry()[0] / len(cell.rowspan)
    else:  # such as an inset, for which no room can be made
        _fitted(owner, entries, owner.bbox.width, loc="best")
        return
    height = vars(figure).setdefault(_HEIGHT, figure.get_figheight())
    needed = rows * (legend.get_window_extent().height / figure.dpi + _CLEARANCE)
    if needed > most_share * height:
        figure.set_figheight(max(figure.get_figheight(), height + needed))
    if not _is_constrained(figure):
        figure.tight_layout(pad=_PAD)


def _fitted(owner: Axes | Figure, entries: Entries, room: float, **options: Any) -> Legend:
    """In as many columns as fit in `room` pixels. Labels that are too long are wrapped."""

    options |= _SPACING

    def made(texts: list[str], columns: int) -> Legend:
        handles = list(entries.values())
        legend = owner.legend(handles, texts, ncols=columns, frameon=False, **options)
        style.as_labels(legend.get_texts(), texts)
        setattr(legend, _ENTRIES, entries)
        return legend

    def width(texts: list[str], columns: int) -> float:
        trial = made(texts, columns)
        pixels = trial.get_window_extent().width
        trial.remove()
        return pixels

    texts, letters = list(entries), max(map(len, entries))
    while (widest := width(texts, 1)) > room and letters > 12:
        letters = int(0.85 * letters)
        texts = [labels.wrapped(label, letters) for label in entries]
    columns = int(room / widest) + 2  # they differ in width, so a few more may fit
    while columns > 1 and width(texts, columns) > room:
        columns -= 1
    return made(texts, columns)
