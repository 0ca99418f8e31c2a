"""A league's heat map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from matplotlib import colormaps, colors
from matplotlib.figure import Figure

from jaxbandits.plots import panels, style
from jaxbandits.support.lazy import pd

_LEAST_SHADED = 0.01  # lower scores, and any below 0, share its colour


def heatmap(
    scores: pd.DataFrame,
    plays: Bool[np.ndarray, "learners problems"],
    learners: Sequence[str],
    bold: Sequence[str],
    legend: str,
) -> Figure:
    """`scores` has a row for each learner. A cell is blank where it `plays` not."""
    ax = panels.page_wide()
    values, (rows, columns) = scores.values, scores.shape
    least = min(max(np.nanmin(values), _LEAST_SHADED), 0.5)
    norm, shades = colors.LogNorm(least, 1, clip=True), colormaps["viridis_r"]
    extent = -0.5, columns - 0.5, rows + 0.5, 0.5
    image = ax.imshow(
        np.maximum(values, least), shades, norm, aspect="auto", extent=extent, interpolation="none"
    )
    for (row, column), value in np.ndenumerate(values):
        if plays[row, column]:
            words = "failed" if np.isnan(value) else f"{value:.{3 - (abs(value) >= 0.0995)}f}"
            is_dark = value > least**0.5
            ax.text(
                column, row + 1, words, ha="center", va="center_baseline", color="wk"[not is_dark]
            )
    style.list_rows(ax, learners)
    for tick, label in zip(ax.get_yticklabels(), learners, strict=True):
        tick.set_fontweight("bold" if label in bold else "normal")
    ax.xaxis.tick_top()
    ax.set_xticks(range(columns), scores.columns, rotation=40, ha="left", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(
        image, ax=ax, location="bottom", label=legend, aspect=50, pad=0.3 / (rows + 7)
    )
    style.plain_log_ticks(bar.ax.xaxis)
    return panels.fitted(ax)
