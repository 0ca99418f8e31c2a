"""A colour, a dash and a marker for each label. No two in a figure look alike in grey."""

import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# Okabe and Ito's palette, less its yellow, which is too faint for a line.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_PLAINLY_APART = 4  # the later colours are shades of these first ones
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vPX*<>h"


class _Look(NamedTuple):
    colour: int
    dash: int
    marker: int

    @classmethod
    def numbered(cls, number: int) -> "_Look":
        return cls(number % len(_COLOURS), number % len(_DASHES), number % len(_MARKERS))

    @property
    def in_grey(self) -> tuple[int, int]:
        return self.dash, self.marker

    def keywords(self) -> dict[str, Any]:
        return {
            "color": _COLOURS[self.colour],
            "linestyle": _DASHES[self.dash],
            "marker": _MARKERS[self.marker],
            "markersize": 4,
            "linewidth": 1.3,
        }


_GIVEN: dict[str, _Look] = {}


def of(labels: Sequence[str], order: Sequence[str] | None = None) -> Mapping[str, dict[str, Any]]:
    """matplotlib's keywords for the labels of one figure.

    With an `order`, a look depends only on the place in it, and other labels come after it. Without
    one, a label keeps the look that it first got in this process.
    """
    if order:
        looks = {label: _Look.numbered(i).keywords() for i, label in [*enumerate(order)][::-1]}
        return defaultdict(_Look.numbered(len(order)).keywords, looks)
    shown: dict[str, _Look] = {}
    greys: set[tuple[int, int]] = set()
    for label in sorted(set(labels), key=lambda label: (label not in _GIVEN, label)):
        look = _GIVEN.get(label)
        if look is None or (look.in_grey in greys and len(greys) < len(_DASHES) * len(_MARKERS)):
            look = _distinct(look, label, list(shown.values())[-100:])
        shown[label] = _GIVEN[label] = look
        greys.add(look.in_grey)
    return {label: look.keywords() for label, look in shown.items()}


def _distinct(earlier: _Look | None, label: str, beside: list[_Look]) -> _Look:
    """The least used of each kind, counted on from the label's hash.

    A look from `earlier` changes only its marker, if that is enough.
    """
    own = earlier or _Look.numbered(zlib.crc32(label.encode(errors="replace")))
    colours, dashes, markers = (Counter(look[i] for look in beside) for i in range(3))
    greys, elsewhere = Counter(x.in_grey for x in beside), {x.in_grey for x in _GIVEN.values()}

    def onwards(first: int, choices: Sequence[str]) -> list[int]:
        return [(first + step) % len(choices) for step in range(len(choices))]

    def cost(grey: tuple[int, int]) -> tuple[int, ...]:
        dash_cost = grey[0] != own.dash if earlier else dashes[grey[0]]
        return greys[grey], dash_cost, markers[grey[1]], grey in elsewhere

    colour = min(onwards(own.colour, _COLOURS), key=lambda i: (colours[i], i >= _PLAINLY_APART))
    pairs = itertools.product(onwards(own.dash, _DASHES), onwards(own.marker, _MARKERS))
    return _Look(own.colour if earlier else colour, *min(pairs, key=cost))
