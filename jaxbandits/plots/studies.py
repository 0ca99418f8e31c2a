"""Final regret against hyperparameters and problem sizes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from jaxbandits.plots import legends, looks, panels, style
from jaxbandits.results import statistics
from jaxbandits.support import labels, text
from jaxbandits.support.alerts import warn
from jaxbandits.support.lazy import pd

_UPRIGHT_LETTERS = 12  # what fits side by side under a narrow panel


def heatmap(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """For `Result.heatmap`. A star marks the best point."""
    points = pd.DataFrame(list(table.point))
    if points.shape[1] < 2:
        raise ValueError(
            f"A heat map needs a grid with two axes. Use sensitivity({points.columns[0]!r})."
        )
    x, y = points.columns[:2]
    ranked = statistics.best_first(table.assign(x=points[x].values, y=points[y].values))
    means = (
        ranked.drop_duplicates(["x", "y"])
        .pivot(index="y", columns="x", values="mean")
        .reindex(index=np.unique(points[y]), columns=np.unique(points[x]))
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


def sensitivity(
    table: pd.DataFrame, name: str, *, ax: Axes | None = None, order: Sequence[str] | None = None
) -> Axes:
    """For `Result.sensitivity`."""
    rows = table.assign(size=[point.get(name) for point in table.point]).dropna(subset="size")
    if rows.empty:
        raise ValueError(
            f"No grid has the axis {name!r}. "
            f"{text.nearest(name, {axis for point in table.point for axis in point})}"
        )
    best = statistics.best_first(rows).drop_duplicates(["learner", "size"]).sort_index()
    ax = _against_size(best, name, table.columns.name, ax, order)
    sizes = best["size"]
    if pd.api.types.is_numeric_dtype(sizes) and sizes.max() > 8 * sizes.min() > 0:
        ax.set_xscale("log")
    style.with_thousands(ax.yaxis)
    legends.add(ax, table.attrs.get("labels", ()))
    return ax


def scaling(
    table: pd.DataFrame, xlabel: str, *, ax: Any = None, order: Sequence[str] | None = None
) -> Any:
    """The table of `Result.scaling` on logarithmic axes, with the exponents in the legend.

    It returns axes, or for several environments a figure.
    """
    if "environment" not in table.index.names:
        return _scaling(table, xlabel, order, ax)
    names = labels.restored(table.index.unique("environment"), table.attrs.get("labels", ()))
    painters = {name: functools.partial(_scaling, table.loc[name], xlabel, order) for name in names}
    return panels.drawn(painters, ax, shares_legend=False)


def _scaling(
    table: pd.DataFrame, xlabel: str, order: Sequence[str] | None, ax: Axes | None
) -> Axes:
    rows = table.reset_index()
    if len(hidden := rows.learner[rows["mean"] <= 0].unique()):
        warn(
            f"A logarithmic axis cannot show the means of {', '.join(hidden)} that are 0 or less.",
            UserWarning,
        )
    ax, fits = _against_size(rows, xlabel, table.columns.name, ax, order), rows.groupby("learner")
    names = labels.restored(rows.learner.unique(), table.attrs.get("labels", ()))
    entries = [
        labels.joined(name, f" (slope {fit:.2f})" * bool(np.isfinite(fit)))
        for name, fit in zip(names, fits.exponent.first()[names], strict=True)
    ]
    for line, entry in zip(ax.lines[-len(entries) :], entries, strict=True):
        line.set_label(entry)
    ax.set_xscale("log")
    ax.set_yscale("log", nonpositive="mask")
    ax.set_xticks(sizes := rows["size"].unique(), [f"{size:,.10g}" for size in sizes])
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    style.plain_log_ticks(ax.yaxis)
    legends.add(ax, entries)
    return ax


def _against_size(
    rows: pd.DataFrame, xlabel: str, metric: object, ax: Axes | None, order: Sequence[str] | None
) -> Axes:
    ax = style.axes_or_new(ax)
    styles = looks.of([*legends.entries_of(ax), *rows.learner.unique()], order)
    for label, own in rows.groupby("learner", sort=False):
        own, look = own.sort_values("size"), styles[str(label)]
        ax.plot(own["size"], own["mean"], label=label, **look)
        style.shade(ax, own["size"], own.ci_low, own.ci_high, look)
    style.as_labels([ax.set_xlabel(xlabel)], [xlabel])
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
