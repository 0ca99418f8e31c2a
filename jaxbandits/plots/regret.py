"""Regret over the rounds, and its spread at the horizon."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
from matplotlib import colors, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.plots import legends, looks, style
from jaxbandits.results import statistics
from jaxbandits.results.measurements import Curves
from jaxbandits.support import checks
from jaxbandits.support.labels import joined, restored, wrapped
from jaxbandits.support.lazy import pd, xr

_MOST_SLANTED = 12  # past so many lines, slanted labels would run into one another
_SLANTED_LETTERS = 18


def curves(
    values: xr.DataArray | Curves,
    *,
    ax: Axes | None = None,
    band: Literal["ci", "quantiles"] | None = "ci",
    confidence: float = 0.95,
    log: bool = False,
    bounds: Mapping[str, Sequence[float] | None] | None = None,
    order: Sequence[str] | None = None,
    bound_labels: Mapping[str, str] | None = None,
) -> Axes:
    """A mean curve for each learner of `values[learner, seed, round]`, styled by `order`.

    `bounds` and `bound_labels` give some learners a dotted line, and its entry in the legend.
    """
    checks.one_of("band", band, ("ci", "quantiles", None))
    ax = style.axes_or_new(ax)
    metric, labels, rounds, by_learner, partial, missing, by_block, is_rate = _plain(values)
    if band == "ci" and getattr(values, "attrs", {}).get("replayed"):
        raise ValueError(
            "These seeds share one log, and this array does not hold its sampling error. Use "
            'result.plot(), or give band="quantiles" or None.'
        )
    styles, bound_labels = looks.of([*legends.entries_of(ax), *labels], order), bound_labels or {}
    # matplotlib rescales after each band, and would search all the earlier lines for sticky edges.
    sticky, ax.use_sticky_edges = ax.use_sticky_edges, False
    for i, label in enumerate(labels):
        own, look = by_learner[i], styles[label]
        if label in missing:
            ax.plot([], [], label=_noted(label, missing), **look)
        if label in missing or np.isnan(own).all():
            continue
        blocks = None if by_block is None else by_block[i]
        interval = statistics.mean_interval(own, confidence, blocks, 0, is_rate)
        staggered = (0.15 * (i + 1) / len(labels), 0.15) if len(rounds) > 10 else None
        ax.plot(rounds, interval["mean"], markevery=staggered, label=label, **look)
        low, high = interval["ci_low"], interval["ci_high"]
        if band == "quantiles":
            low, high = pd.DataFrame(own).quantile([0.05, 0.95]).values
        if band:
            if log and not (interval["mean"] <= 0).any():
                low = np.where(low > 0, low, np.nan)
            style.shade(ax, rounds, low, high, look)
        if bounds and label in bounds:
            bound, entry = np.array(bounds[label]), bound_labels.get(label, f"{label}: bound")
            ax.plot(rounds, bound, label=entry, color=look["color"], linestyle=(0, (1, 3)))
    ax.use_sticky_edges = sticky
    ax.autoscale_view()
    ax.set_xlabel("Round")
    style.label_metric(ax.yaxis, metric, partial)
    if log:
        ax.set_xscale("log")
        style.log_scale(ax, "y", np.concatenate([[], *(line.get_ydata() for line in ax.lines)]))
    else:
        ax.set_xlim(0, rounds[-1] if missing else None)
        ax.locator_params(axis="x", nbins=4)
        style.with_thousands(ax.xaxis)
        style.with_thousands(ax.yaxis)
    legends.add(ax, [*labels, *bound_labels.values(), *(_noted(x, missing) for x in missing)])
    return ax


def boxes(
    values: xr.DataArray | Curves,
    *,
    ax: Axes | None = None,
    order: Sequence[str] | None = None,
    whiskers: tuple[float, float] | None = None,
) -> Axes:
    """A box for each learner: the quartiles over seeds at the last round, with Tukey's whiskers.

    Given `whiskers`, they reach those two percentiles, and no seed is drawn beyond them. Many
    learners are listed downwards.
    """
    is_new, ax = ax is None, style.axes_or_new(ax)
    metric, labels, _, by_learner, partial, missing, *_ = _plain(values)
    noted = [_noted(label, missing) for label in labels]
    slanted = list(map(_in_short_lines, noted))
    is_crowded = len(labels) * max((x.count("\n") + 1 for x in slanted), default=1) > _MOST_SLANTED
    finals = [row[np.isfinite(row)] for row in by_learner[:, :, -1]]
    drawn = ax.boxplot(
        finals,
        orientation="horizontal" if is_crowded else "vertical",
        widths=0.6,
        whis=whiskers,
        showfliers=whiskers is None,
        patch_artist=True,
        medianprops={"color": "black"},
        flierprops={"markersize": 3},
    )
    styles = looks.of(labels, order)
    for box, label in zip(drawn["boxes"], labels, strict=True):
        colour = styles[label]["color"]
        box.set(facecolor=colors.to_rgba(colour, 0.45), edgecolor=colour)
    if is_crowded:
        style.list_rows(ax, noted if len(labels) > _MOST_SLANTED else slanted)
        if is_new:
            figure = cast(Figure, ax.figure)
            needed = style.height_of_rows(style.listed_rows(ax), rcParams["font.size"])
            figure.set_figheight(max(figure.get_figheight(), needed))
    else:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(1, len(labels) + 1), slanted, **slant)
        style.as_labels(ax.get_xticklabels(), slanted)
    names, numbers = (ax.yaxis, ax.xaxis) if is_crowded else (ax.xaxis, ax.yaxis)
    names.grid(False)
    style.label_metric(numbers, metric, partial)
    style.with_thousands(numbers)
    return ax


def _in_short_lines(label: str) -> str:
    """A word is broken only if it is very long."""
    longest = max(map(len, label.split()), default=0)
    letters = min(max(longest, _SLANTED_LETTERS), 2 * _SLANTED_LETTERS)
    return label if len(label) <= letters else wrapped(label, letters)


def _plain(values: xr.DataArray | Curves) -> Curves:
    """A result passes `Curves`, so that its plots need not wait for xarray to load."""
    if isinstance(values, Curves):
        return values
    labels = restored(values["learner"].values.tolist(), values.attrs.get("labels", ()))
    array = values.transpose("learner", "seed", "round").values
    partial, has_gaps = values.attrs.get("partial", False), np.isnan(array[..., -1])
    expects_gaps = partial or values.attrs.get("survivors")
    has_failed = has_gaps.any(1) & ~has_gaps.all(1) & (not expects_gaps)
    return Curves(
        str(values.name),
        labels,
        values["round"].values,
        np.where(has_failed[:, None, None], np.nan, array),
        partial,
        dict.fromkeys(itertools.compress(labels, has_failed), "failed"),
        is_rate=values.attrs.get("is_rate", False),
    )


def _noted(label: str, missing: Mapping[str, str]) -> str:
    return joined(label, f" ({missing[label]})") if label in missing else label
