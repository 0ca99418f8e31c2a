"""Final regret against hyperparameters and problem sizes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from jaxbandits.plots import legends, looks, panels, style
from jaxbandits.results import statistics
from jaxbandits.support import labels, text
from jaxbandits.support.lazy import pd

_UPRIGHT_LETTERS = 12  # what fits side by side under a narrow panel
_MOST_TICKS = 8


def heatmap(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """For `Result.heatmap`. A star marks the best point."""
    points = pd.DataFrame(list(table.point))
    if points.shape[1] < 2:
        raise ValueError(
            f"A heat map needs a grid with two axes. Use sensitivity({points.columns[0]!r})."
        )
    x, y = points.columns[:2]
    rows = _placed(_placed(table.assign(x=points[x].values, y=points[y].values), "x"), "y")
    ranked = statistics.best_first(rows)
    means = (
        ranked.drop_duplicates(["x", "y"])
        .pivot(index="y", columns="x", values="mean")
        .reindex(index=np.unique(rows.y), columns=np.unique(rows.x))
        .rename_axis(index=y, columns=x)
    )
    ax, low, high = style.axes_or_new(ax), means.min().min(), means.max().max()
    is_log = high > 3 * low > 0
    shades = "viridis" if table.attrs.get("sign") == -1 else "viridis_r"
    norm = colors.LogNorm() if is_log else None
    image = ax.imshow(means, origin="lower", aspect="auto", cmap=shades, norm=norm)
    bar = ax.figure.colorbar(image, ax=ax, label=text.metric_name(str(table.columns.name)))
    if is_log:
        style.plain_log_ticks(bar.ax.yaxis)
    if pd.notna((best := ranked.iloc[0])["mean"]):
        place = means.columns.get_loc(best.x), means.index.get_loc(best.y)
        ax.plot(*place, "*", color="white", markeredgecolor="black", markersize=11)
    for axis, values in ((ax.xaxis, means.columns), (ax.yaxis, means.index)):
        places = range(0, len(values), 1 + (len(values) - 1) // 6)
        shown = (values[i] for i in places)
        ticks = [f"{float(f'{v:.3g}'):g}" if isinstance(v, float) else str(v) for v in shown]
        axis.set_ticks(places, ticks)
        style.as_text([axis.set_label_text(values.name), *axis.get_ticklabels()])
    if sum(len(label.get_text()) for label in ax.get_xticklabels()) > _UPRIGHT_LETTERS:
        ax.tick_params("x", rotation=90)
    ax.grid(False)
    return ax


def _placed(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Beside numbers, a text has no place: a search starts from LinUCB's "theory" if given it."""
    is_text = rows[column].map(lambda value: isinstance(value, str)).astype(bool)
    return rows if is_text.all() else rows[~is_text].infer_objects()


def sensitivity(
    table: pd.DataFrame, name: str, *, ax: Axes | None = None, order: Sequence[str] | None = None
) -> Axes:
    """For `Result.sensitivity`."""
    rows = table.assign(size=[point.get(name) for point in table.point]).dropna(subset="size")
    rows = _placed(rows, "size")
    if rows.empty:
        raise ValueError(
            f"No grid has the axis {name!r}. "
            f"{text.nearest(name, {axis for point in table.point for axis in point})}"
        )
    best = statistics.best_first(rows).drop_duplicates(["learner", "size"]).sort_index()
    ax = _against_size(best, name, table.columns.name, ax, order)
    scattered = best.learner[best.is_scattered].tolist()
    for line in (line for line in ax.lines if line.get_label() in scattered):
        line.set_linestyle("none")  # its points differ in the other hyperparameters too
    if _spans_a_decade(best["size"]):
        ax.set_xscale("log")
    style.with_thousands(ax.yaxis)
    legends.add(ax, table.attrs.get("labels", ()))
    return ax


def scaling(
    table: pd.DataFrame, xlabel: str, *, ax: Any = None, order: Sequence[str] | None = None
) -> Any:
    """The table of `Result.scaling` on logarithmic axes, with the exponents in the legend.

    If a mean is 0 or less, the axis is linear near 0, and that learner has no exponent. It returns
    axes, or for several environments a figure.
    """
    tables: dict[Any, pd.DataFrame] = {None: table}
    if "environment" in table.index.names:
        names = labels.restored(table.index.unique("environment"), table.attrs.get("labels", ()))
        tables = {name: table.loc[name] for name in names}
    return sweep(tables, xlabel, ax=ax, log=True, order=order)


def sweep(
    tables: Mapping[Any, pd.DataFrame],
    xlabel: str,
    *,
    ax: Any,
    log: bool,
    order: Sequence[str] | None,
) -> Any:
    """For `Result.plot_sweep`: a panel for each table, under its name."""
    paint = _scaling if log else _swept
    painters = {name: functools.partial(paint, one, xlabel, order) for name, one in tables.items()}
    return panels.drawn(painters, ax, shares_legend=not log)


def _swept(table: pd.DataFrame, xlabel: str, order: Sequence[str] | None, ax: Axes | None) -> Axes:
    rows = table.reset_index()
    ax = _against_size(rows, xlabel, table.columns.name, ax, order)
    if _spans_a_decade(rows["size"]):
        ax.set_xscale("log")
    _mark_sizes(ax, rows["size"])
    style.with_thousands(ax.yaxis)
    legends.add(ax, table.attrs.get("labels", ()))
    return ax


def _spans_a_decade(sizes: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(sizes) and sizes.max() > 8 * sizes.min() > 0


def _mark_sizes(ax: Axes, sizes: pd.Series) -> None:
    if pd.api.types.is_numeric_dtype(sizes) and len(values := np.unique(sizes)) <= _MOST_TICKS:
        ax.set_xticks(values, [f"{size:,.6g}" if size < 1e6 else f"{size:,.0f}" for size in values])
        ax.xaxis.set_minor_locator(ticker.NullLocator())


def _scaling(
    table: pd.DataFrame, xlabel: str, order: Sequence[str] | None, ax: Axes | None
) -> Axes:
    rows = table.reset_index()
    if not pd.api.types.is_numeric_dtype(rows["size"]):
        raise ValueError(f"Logarithmic axes need numbers, and the values of {xlabel} are text.")
    ax, fits = _against_size(rows, xlabel, table.columns.name, ax, order), rows.groupby("learner")
    names = labels.restored(rows.learner.unique(), table.attrs.get("labels", ()))
    entries = [
        labels.joined(name, f" (slope {fit:.2f})" * bool(np.isfinite(fit)))
        for name, fit in zip(names, fits.exponent.first()[names], strict=True)
    ]
    for line, entry in zip(ax.lines[-len(entries) :], entries, strict=True):
        line.set_label(entry)
    style.log_scale(ax, "x", rows["size"])
    _mark_sizes(ax, rows["size"])
    style.log_scale(ax, "y", rows["mean"])
    style.plain_log_ticks(ax.yaxis)
    legends.add(ax, entries)
    return ax


def _against_size(
    rows: pd.DataFrame, xlabel: str, metric: object, ax: Axes | None, order: Sequence[str] | None
) -> Axes:
    ax = style.axes_or_new(ax)
    styles = looks.of([*legends.entries_of(ax), *rows.learner.unique()], order)
    for label, own in rows.groupby("learner", sort=False):
        is_numeric = pd.api.types.is_numeric_dtype(own["size"])
        own, look = own.sort_values("size") if is_numeric else own, styles[str(label)]
        ax.plot(own["size"], own["mean"], label=label, **look)
        style.shade(ax, own["size"], own.ci_low, own.ci_high, look)
    style.as_labels([ax.set_xlabel(xlabel)], [xlabel])
    if not pd.api.types.is_numeric_dtype(rows["size"]):
        style.as_text(ax.get_xticklabels())
    style.label_metric(ax.yaxis, metric)
    return ax


def descent(history: pd.DataFrame, metric: str, *, ax: Axes | None = None) -> Axes:
    """For `Tuned.plot`. An array is shown by its mean: on a logarithmic axis, the geometric one."""
    ax, names = style.axes_or_new(ax), list(history.columns.drop(["regret", "skipped"]))
    ax.plot(history.index, history.regret, color="black", label=metric)
    ax.set_xlabel("Step")
    style.label_metric(ax.yaxis, metric)
    if not names:
        return ax
    values, rows = ax.twinx(), {name: np.stack(history[name].map(np.ravel)) for name in names}
    is_positive = all((each > 0).all() for each in rows.values())
    for name, each in rows.items():
        means = np.exp(np.log(each).mean(1)) if is_positive else each.mean(1)
        values.plot(history.index, means, label=name, **looks.of(names)[name])
    values.set(yscale="log" if is_positive else "linear", ylabel="Value")
    legends.add(ax, lines=[*ax.lines, *values.lines])
    return ax


def learning_curves(curve: pd.DataFrame, metric: str, *, ax: Axes | None = None) -> Axes:
    """For `Tuned.plot_curve`."""
    ax, labels = style.axes_or_new(ax), [f"Start {i}" for i in curve.start.unique()]
    for label, (_, own) in zip(labels, curve.groupby("start"), strict=True):
        ax.plot(own.step, own.regret, label=label, **(look := looks.of(labels)[label]))
        style.shade(ax, own.step, own.ci_low, own.ci_high, look)
    ax.set_xlabel("Step")
    style.label_metric(ax.yaxis, metric)
    if len(labels) > 1:
        legends.add(ax)
    return ax
