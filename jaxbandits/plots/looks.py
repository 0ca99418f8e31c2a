"""A colour, a dash and a marker for each label. No two of the first 44 look alike in grey."""

from collections.abc import Mapping, Sequence
from typing import Any

# Okabe and Ito's palette, less its yellow, which is too faint for a line.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vPX*<>h"


def of(labels: Sequence[str], order: Sequence[str] | None = None) -> Mapping[str, dict[str, Any]]:
    """matplotlib's keywords for each label, by its place in `order`. Other labels follow those."""
    return {
        label: {
            "color": _COLOURS[i % len(_COLOURS)],
            "linestyle": _DASHES[i % len(_DASHES)],
            "marker": _MARKERS[i % len(_MARKERS)],
            "markersize": 4,
            "linewidth": 1.3,
        }
        for i, label in enumerate(dict.fromkeys([*(order or ()), *labels]))
    }
