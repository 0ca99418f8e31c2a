"""Legends that take nothing from the curves: in a free corner, or below in room of their own."""

import contextlib
import math
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation

from jaxbandits.plots import style
from jaxbandits.support import labels

MOST_ENTRIES = 120
_MOST_IN_A_CORNER = 8
_CORNERS: Any = ("upper left", "lower right", "upper right", "lower left")
_CLEARANCE = 0.04  # inches between a legend and anything else
_SPACING: dict[str, Any] = {
    "handlelength": 3,
    "columnspacing": 1.2,
    "labelspacing": 0.3,
    "handletextpad": 0.5,
}
_MARK = "jaxbandits_entries"  # an attribute of our legends. A user's own is left as it is.

Entries = dict[str, Artist]

_ADDED_INCHES: weakref.WeakKeyDictionary[Figure, float] = weakref.WeakKeyDictionary()
_UNFINISHED: weakref.WeakSet[Figure] = weakref.WeakSet()


def add(ax: Axes, originals: Iterable[str] = (), lines: Iterable[Artist] | None = None) -> None:
    """One entry for each label of `lines`, by default those of `ax`.

    `originals` are the labels as the user gave them, and so tell which hold maths.
    """
    drawn = ax.lines if lines is None else lines
    shown = [line for line in drawn if not str(line.get_label()).startswith("_child")]
    names = labels.restored([str(x.get_label()) for x in shown], [*_entries(ax), *originals])
    if len(entries := dict(zip(names, shown, strict=True))) > MOST_ENTRIES:
        warnings.warn(
            f"A legend takes at most {MOST_ENTRIES} entries, so these {len(entries):,} have none. "
            "Choose some with learners=, or plot result.best().",
            stacklevel=2,
        )
    elif entries:
        _made(ax, entries, loc="upper left")
        arrange(cast(Figure, ax.get_figure(root=True)))


def share(figure: Figure, axes: Iterable[Axes]) -> None:
    """Replace the legends of these axes with one for the figure."""
    entries: Entries = {}
    for ax in filter(_entries, axes):
        entries |= _entries(ax)
        cast(Legend, ax.get_legend()).remove()
    if entries:
        _made(figure, entries, loc="lower center")


@contextlib.contextmanager
def arranged_once(figure: Figure) -> Iterator[None]:
    _UNFINISHED.add(figure)
    try:
        yield
    finally:
        _UNFINISHED.remove(figure)
    arrange(figure)


def resize(figure: Figure, width: float, height: float) -> None:
    """To so many inches, and any more that its legends need."""
    figure.set_size_inches(width, height, forward=False)
    _ADDED_INCHES[figure] = 0
    arrange(figure)


def arrange(figure: Figure) -> None:
    """Place our legends for the figure's present size, and make it taller by those below."""
    shared = [legend for legend in figure.legends if hasattr(legend, _MARK)]
    own = {ax: _entries(ax) for ax in figure.axes if _entries(ax)}
    if figure in _UNFINISHED or not (shared or own):
        return
    for legend in [*shared, *(cast(Legend, ax.get_legend()) for ax in own)]:
        legend.remove()
    _make_room(figure, 0)
    if own and (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    beneath = [ax for ax, entries in own.items() if not _placed_inside(ax, entries)]
    is_managed = isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine)
    if beneath and not is_managed:
        figure.tight_layout()
    by_row: dict[Any, float] = defaultdict(float)
    for ax in beneath:
        row = cast(SubplotSpec, ax.get_subplotspec()).rowspan.stop
        by_row[row] = max(by_row[row], _below(ax, own[ax]))
    for legend in shared:
        room = figure.bbox.width - 4 * _CLEARANCE * figure.dpi
        made = _within(room, figure, getattr(legend, _MARK), loc="outside lower center")
        by_row[None] = made.get_window_extent().height
    if by_row:
        _make_room(figure, sum(by_row.values()) / figure.dpi + 2 * _CLEARANCE * len(by_row))
        if not is_managed:
            figure.tight_layout()


def _entries(ax: Axes) -> Entries:
    return getattr(ax.get_legend(), _MARK, {})


def _made(owner: Axes | Figure, entries: Entries, letters: int = 0, **options: Any) -> Legend:
    texts = [labels.wrapped(label, letters) if letters else label for label in entries]
    legend = owner.legend(list(entries.values()), texts, frameon=False, **_SPACING | options)
    style.as_labels(legend.get_texts(), texts)
    setattr(legend, _MARK, entries)
    return legend


def _make_room(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches - _ADDED_INCHES.get(figure, 0))
    _ADDED_INCHES[figure] = inches


def _placed_inside(ax: Axes, entries: Entries) -> bool:
    if ax.get_subplotspec() is None:  # such as an inset, for which no room can be made
        _made(ax, entries, loc="best")
        return True
    if len(entries) > _MOST_IN_A_CORNER or any(x.axes is not ax for x in entries.values()):
        return False
    ax.get_xlim()  # settles the limits, which matplotlib finds late
    legend = _made(ax, entries, borderaxespad=0.6, borderpad=0)
    for corner in _CORNERS:
        legend.set_loc(corner)
        box = legend.get_window_extent().padded(_CLEARANCE * ax.figure.dpi)
        if ax.bbox.count_contains(box.corners()) == 4 and not _meets_a_curve(ax, box):
            return True
    legend.remove()
    return False


def _meets_a_curve(ax: Axes, box: Bbox) -> bool:
    paths = [(line, line.get_path(), False) for line in ax.lines] + [
        (band, path, True) for band in ax.collections for path in band.get_paths()
    ]
    return any(
        artist.get_transform().transform_path(path).intersects_bbox(box, is_filled)
        for artist, path, is_filled in cast(Any, paths)
    )


def _below(ax: Axes, entries: Entries) -> float:
    """Under the axis' label, no wider than the axes with their labels. Returns its height."""
    under, beside = (axis.get_tightbbox() or ax.bbox for axis in (ax.xaxis, ax.yaxis))
    room, dpi = ax.bbox.x1 - min(beside.x0, ax.bbox.x0), ax.figure.dpi
    legend = _within(room, ax, entries, loc="upper center", borderaxespad=0.3, borderpad=0.1)
    box = legend.get_window_extent()
    left, down = max(box.width - ax.bbox.width, 0) / 2, max(ax.bbox.y0 - under.y0, 0)
    shift = ScaledTranslation(-left / dpi, -down / dpi, ax.figure.dpi_scale_trans)
    legend.set_bbox_to_anchor((0.5, 0), ax.transAxes + shift)
    return box.height


def _within(room: float, owner: Axes | Figure, entries: Entries, **options: Any) -> Legend:
    """With as many columns as fit in so many pixels. Labels that are too long are wrapped."""
    legend, longest = _made(owner, entries, **options), max(map(len, entries))
    while legend.get_window_extent().width > room and longest > 12:
        legend.remove()
        options["letters"] = longest = int(0.85 * longest)
        legend = _made(owner, entries, **options)
    # Columns differ in width, so a few more may fit than the widest suggests.
    most = min(len(entries), int(room / legend.get_window_extent().width) + 2)
    for rows in sorted({math.ceil(len(entries) / count) for count in range(1, most + 1)}):
        legend.remove()
        legend = _made(owner, entries, ncols=math.ceil(len(entries) / rows), **options)
        if legend.get_window_extent().width <= room:
            break
    return legend
