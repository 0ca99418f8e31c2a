"""Regret over the rounds, and its spread at the horizon."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes

from jaxbandits import statistics
from jaxbandits.plots import style


def curves(
    values: xr.DataArray,
    *,
    ax: Axes | None = None,
    band: Literal["ci", "quantiles"] | None = "ci",
    confidence: float = 0.95,
    log: bool = False,
    order: Sequence[str] | None = None,
) -> Axes:
    """A mean curve for each learner of `values[learner, seed, round]`, styled by `order`."""
    if band not in ("ci", "quantiles", None):
        raise ValueError(f'band must be "ci", "quantiles" or None, got {band!r}.')
    ax = style.axes_or_new(ax)
    labels, rounds = values["learner"].values.tolist(), values["round"].values
    values, lines = statistics.sound_seeds(values), []
    for i, label in enumerate(labels):
        own = values.sel(learner=label).dropna("seed")
        interval = statistics.mean_interval(own, confidence)
        look = style.line_style(label, order or labels)
        staggered = (0.15 * (i + 1) / len(labels), 0.15) if len(rounds) > 10 else None
        lines += ax.plot(rounds, interval["mean"], markevery=staggered, label=label, **look)
        if band and own.sizes["seed"] > 1:
            low, high = interval["ci_low"], interval["ci_high"]
            if band == "quantiles":
                low, high = own.quantile([0.05, 0.95], "seed")
            ax.fill_between(rounds, low, high, color=look["color"], alpha=0.2, linewidth=0)
    ax.set(xlabel="Round", ylabel=style.METRIC_NAMES.get(str(values.name), values.name))
    if log:
        ax.set_xscale("log")
        ax.set_yscale("log", nonpositive="mask")
    else:
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=5)
        style.with_thousands(ax.xaxis)
        style.with_thousands(ax.yaxis)
    style.legend(ax, lines, labels)
    return ax


def boxes(values: xr.DataArray, *, ax: Axes | None = None, order: Sequence[str] | None = None) -> Axes:
    """A box for each learner: the quartiles over seeds at the last round, with Tukey's whiskers."""
    ax = style.axes_or_new(ax)
    labels = values["learner"].values.tolist()
    finals = [row[np.isfinite(row)] for row in values.isel(round=-1).transpose("learner", "seed").values]
    drawn = ax.boxplot(
        finals, widths=0.6, patch_artist=True, medianprops={"color": "black"}, flierprops={"markersize": 3}
    )
    for box, label in zip(drawn["boxes"], labels, strict=True):
        colour = style.line_style(label, order or labels)["color"]
        box.set(facecolor=colors.to_rgba(colour, 0.45), edgecolor=colour)
    ax.set_xticks(range(1, len(labels) + 1), labels, rotation=30, ha="right", rotation_mode="anchor")
    style.as_text(ax.get_xticklabels())
    ax.grid(False, axis="x")
    ax.set_ylabel(style.METRIC_NAMES.get(str(values.name), str(values.name)))
    style.with_thousands(ax.yaxis)
    return ax
